"""The one description of `fill`'s options. Importing this loads no numerical library.

Each entry below gives the command its flag and help, the Python functions a keyword with its type and check, and the
report a setting.
"""

# mypy: disable-error-code="misc"
# That check would forbid `Settings` to narrow the types that it inherits.

import functools
import inspect
import os
import pathlib
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, TypedDict, TypeVar, cast, get_args

from recon.common import MAX_MEMORY, MAX_PIXELS, Array, Box, InputError
from recon.options import kinds
from recon.options.kinds import FLAG, IMAGE, PATH, choice, integer, number, positive, several

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike
else:
    ArrayLike = DTypeLike = Any

Path = str | os.PathLike[str]
Region = Sequence[float] | ArrayLike | Path  # A region is a box or a mask.
Quality = Literal["fast", "balanced", "best"]
Adapt = Literal["none", "translate", "scale"]
Direction = Literal["left-right", "up-down"]
Function = TypeVar("Function", bound=Callable[..., Any])


class Option(NamedTuple):
    kind: kinds.Kind
    section: str  # The heading under which the help lists it.
    help: str
    default: Any = None
    off: str = ""  # The flag that switches it off, for an option whose default depends on the input.


MAIN = "Main options"
WRITTEN = "What else is written"
WHERE = "What is missing, and where to fill"
VALUES = "What the values are"
KNOWN = "What you know of the picture"
FINDING = "Finding templates"
TABLES = "Tables of points"
LARGE = "Batches and large images"
SECTIONS = (MAIN, WRITTEN, WHERE, VALUES, KNOWN, FINDING, TABLES, LARGE)  # The help's headings, in order.


# fmt: off
class Searching(TypedDict, total=False):
    """The options that `fill` shares with `detect`."""

    nodata: Annotated[float | Sequence[float | Sequence[float]] | None, Option(
        kinds.NODATA, MAIN, "A value, or a colour R,G,B, that means missing. Repeatable.", ())]
    adapt: Annotated[Adapt | None, Option(
        choice(*get_args(Adapt)), FINDING, "Parts stay put, move, or move and scale (the default).", "scale")]
    scale_range: Annotated[tuple[float, float] | None, Option(
        several("LO,HI", "two positive numbers, the lower first", lambda low, high: 0 < low <= high < 1e9),
        FINDING, "Sizes to search, as multiples of the examples' size.")]
    count: Annotated[int | Literal["any"] | None, Option(
        kinds.COUNT, FINDING, "At most so many of each top-level part. The default is any.")]
    threads: Annotated[int | None, Option(
        integer(1), LARGE, "Threads for one image; all cores by default.")]


class Options(Searching, total=False):
    """The options of every fill."""

    quality: Annotated[Quality, Option(
        choice(*get_args(Quality)), MAIN, "How long to work. The default is balanced.", "balanced")]
    templates: Annotated[Path | None, Option(
        kinds.FOLDER, MAIN, "A template directory, or `face` for the built-in one.")]
    find_damage: Annotated[bool, Option(
        FLAG, MAIN, "Find dust, scratches, creases and hot pixels, and fill them too.", False)]
    sensitivity: Annotated[float, Option(
        number("0..1", 0, 1, "a number from 0 to 1"), WHERE, "Of --find-damage. The default is 0.5.", 0.5)]
    hole: Annotated[Sequence[float] | Sequence[Sequence[float]] | None, Option(
        kinds.BOXES, MAIN, "A box that is missing. Repeatable.", ())]
    avoid: Annotated[Region | Sequence[Region] | None, Option(
        kinds.REGIONS, WHERE, "Known pixels that stay as they are, and that the fill does not use. Repeatable.", ())]
    dtype: Annotated[DTypeLike | None, Option(
        kinds.DTYPE, WRITTEN, "The result's type, such as uint16 or float32. Values are not rescaled.")]
    within: Annotated[ArrayLike | Path | None, Option(
        IMAGE, WHERE, "Fill only where this mask is set.")]
    enclosed: Annotated[bool, Option(
        FLAG, WHERE, "Fill only holes that do not touch the border.", False)]
    max_distance: Annotated[float | None, Option(
        number("N", 1, rule="at least 1 pixel"), WHERE, "Fill only within N pixels of data.")]
    noise: Annotated[float | ArrayLike | Path | None, Option(
        kinds.NOISE, VALUES, "Its standard deviation, a file of them, or photon counts. Else it is estimated.")]
    denoise: Annotated[bool | None, Option(
        FLAG, VALUES, "Whether observed pixels may change. They do if under half are observed, or --noise is positive.",
        off="--keep-known")]
    outliers: Annotated[bool | None, Option(
        FLAG, VALUES,
        "Discount every stray value. By default, only widespread strays are discounted, and a rare extreme is kept.",
        off="--no-outliers")]
    bounds: Annotated[tuple[float, float] | None, Option(
        several("LO,HI", "two numbers, the lower first", lambda low, high: low < high),
        VALUES, "The result lies within them; inf is allowed.")]
    classes: Annotated[bool | None, Option(
        FLAG, VALUES, "Values are labels; only those that occur are filled in.")]
    period: Annotated[float | None, Option(
        number("P", 1e-300, rule="a positive number"), VALUES, "Values are angles or phases, as in 360.")]
    texture: Annotated[bool | None, Option(
        FLAG, KNOWN, "Plausible detail and grain instead of the mean. By default for 8 bits, except at --quality fast.",
        off="--no-texture")]
    seed: Annotated[int, Option(
        integer(0), KNOWN, "Another number invents another texture. The default is 0.", 0)]
    reference: Annotated[ArrayLike | Path | Sequence[ArrayLike | Path] | None, Option(
        kinds.IMAGES, KNOWN, "Another picture of the scene, in any framing. Lends detail or edges. Repeatable.", ())]
    series: Annotated[bool | None, Option(
        FLAG, KNOWN, "The pages, or the INPUTS, are neighbours in time or depth. By default one file's pages are.",
        off="--no-series")]
    wrap: Annotated[bool | None, Option(
        FLAG, KNOWN, "The left and right edges meet. By default if a map spans 360°.", off="--no-wrap")]
    symmetry: Annotated[Direction | None, Option(
        choice(*get_args(Direction)), KNOWN, "The picture is about mirror symmetric.")]
    smoothness: Annotated[tuple[float, float, float] | None, Option(
        several("L0,L1,L2", "three weights of 0 or more, not all 0",
                lambda a, b, c: min(a, b, c) >= 0 and positive(a + b + c)),
        KNOWN, "Fixed weights of I, −Δ and Δ², instead of tuned ones.")]
    place: Annotated[Mapping[str, Sequence[float]] | None, Option(
        kinds.PLACES, FINDING, "Put a PART or PART/VARIANT here, tilted by so many degrees clockwise. Repeatable.", ())]
    max_memory: Annotated[int, Option(
        kinds.BYTES, LARGE, "For each job; larger images are tiled. The default is 4G.", MAX_MEMORY)]


class Points(TypedDict, total=False):
    """The options that lay a grid over points."""

    size: Annotated[tuple[int, int] | None, Option(
        several("WxH", "a width and a height in whole pixels", lambda w, h: positive(w, h) and not (w % 1 or h % 1),
                lambda sides: tuple(map(int, sides))),
        TABLES, "The grid for a table of points.")]
    pixel_size: Annotated[float | tuple[float, float] | None, Option(
        several("SIZE", "one or two positive numbers", lambda x, y=1: positive(x, y)),
        TABLES, "In the table's units; one number, or X,Y.")]
    extent: Annotated[tuple[float, float, float, float] | None, Option(
        several("XMIN,YMIN,XMAX,YMAX", "the least x and y, then the largest",
                lambda a, b, c, d: positive(c - a, d - b)),
        TABLES, "The grid's outer edges, in the table's units.")]
    y_up: Annotated[bool, Option(
        FLAG, TABLES, "The table's y grows upwards.", False)]


class Layout(TypedDict, total=False):
    """The option that says what an array's axes are."""

    channel_axis: Annotated[int | Literal["auto", "none"] | None, Option(
        kinds.AXIS, VALUES, "The axis of an NPY file that counts channels. Else its shape and holes say.", "auto")]


class Reading(Points, Layout, total=False):
    """The options that say how a file is read."""

    mask: Annotated[ArrayLike | Path | None, Option(
        IMAGE, MAIN, "An image that marks the holes: white or a colour on black, a painted layer, or flags.")]
    invert_mask: Annotated[bool, Option(
        FLAG, WHERE, "Black means missing instead.", False)]
    grow: Annotated[int, Option(
        integer(0), WHERE, "Widen the mask, or found damage, by N pixels.", 0)]
    crs: Annotated[str | None, Option(
        kinds.TEXT, TABLES, "The table's coordinate system, such as EPSG:32633; the result is a GeoTIFF.")]
    columns: Annotated[Sequence[str | int] | None, Option(
        kinds.COLUMNS, TABLES, "The table's columns, by name or by number from 1.")]
    encoding: Annotated[str | None, Option(
        kinds.TEXT, TABLES, "Of a table that is not UTF-8, such as cp1252 or utf-16.")]
    max_pixels: Annotated[int, Option(
        integer(1), LARGE, f"Refuse larger inputs. The default is {MAX_PIXELS}.", MAX_PIXELS)]


class FileOptions(Options, Reading, total=False):
    uncertainty: Annotated[Path | None, Option(
        PATH, WRITTEN, "Write each pixel's standard deviation, as TIFF, FITS or NPY.")]
    save_mask: Annotated[Path | None, Option(
        PATH, WRITTEN, "Write what was filled, white on black, as --mask takes it.")]
    figure: Annotated[Path | None, Option(
        PATH, WRITTEN, "Draw input, result, parts, uncertainty and annealing.")]
# fmt: on


class ArrayOptions(Options, Layout, total=False):
    pass


class PointOptions(Options, Points, total=False):
    pass


class DetectOptions(Searching, Reading, total=False):
    pass


class Settings(FileOptions):
    """Every option, checked, with its default if it was not given.

    Only the options whose kind converts what the user gave are repeated here, with the type that they then have.
    """

    nodata: tuple[tuple[float, ...], ...]
    adapt: Adapt
    channel_axis: int | Literal["auto", "none"]
    hole: tuple[Box, ...]
    avoid: "tuple[Box | Array | pathlib.Path, ...]"
    templates: str | pathlib.Path | None
    dtype: str | None
    noise: "float | Literal['poisson'] | Array | pathlib.Path | None"
    reference: "tuple[Array | pathlib.Path, ...]"
    place: tuple[tuple[str, tuple[float, ...]], ...]
    mask: pathlib.Path | None
    uncertainty: pathlib.Path | None
    save_mask: pathlib.Path | None
    figure: pathlib.Path | None


def described(group: type) -> dict[str, Option]:
    """Return the options of one of the groups above, by their names."""
    return {name: hint.__metadata__[0] for name, hint in group.__annotations__.items()}


OPTIONS = described(FileOptions)
# Each of these options is refused without the one that it maps to.
NEEDS = {"invert_mask": "mask", "sensitivity": "find_damage"}
NEEDS |= dict.fromkeys(("adapt", "scale_range", "count", "place"), "templates")
# Each of these options maps to what it does, and to the options that are therefore refused with it.
EXCLUDES = {
    "classes": (
        "takes the values as labels",
        ("noise", "denoise", "outliers", "bounds", "period", "texture", "templates", "find_damage"),
    ),
    "period": ("puts the values on a circle", ("bounds", "find_damage")),
}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def checked(given: Mapping[str, Any], group: type, **more: Any) -> Settings:
    """Check the `given` options of a `group`, and `more` of any group. One that is absent or None has its default."""
    if unknown := given.keys() - described(group).keys():
        raise InputError(f"There is no option `{min(unknown)}`.")
    values, given = {}, {**given, **more}
    for name, option in OPTIONS.items():
        try:
            values[name] = option.default if given.get(name) is None else option.kind.check(given[name])
        except (ValueError, TypeError, OverflowError):
            raise InputError(f"`{name}`, or {flag(name)}, must be {option.kind.rule}; not {given[name]!r}.") from None
    _refuse_contradictions(values, given)
    return cast(Settings, values)


def as_in_scikit_image(keywords: Mapping[str, Any]) -> Mapping[str, Any]:
    """Take `channel_axis=None` to say that there are no channels. For other options, None asks for the default."""
    return {**keywords, "channel_axis": "none"} if keywords.get("channel_axis", "auto") is None else keywords


def is_given(settings: Mapping[str, Any], name: str) -> bool:
    """Whether an option asks for something: it is an array, or it is neither at its default nor switched off."""
    value, default = settings[name], OPTIONS[name].default
    return hasattr(value, "shape") or (value != default if default else value not in (None, False, default))


def _refuse_contradictions(settings: Mapping[str, Any], stated: Mapping[str, Any]) -> None:
    given = functools.partial(is_given, settings)
    for name, needed in NEEDS.items():
        # To choose a default by name, as in `--adapt scale`, asks for something too.
        if (given(name) or isinstance(stated.get(name), str)) and not given(needed):
            raise InputError(f"{flag(name)} needs {flag(needed)}.")
    for name, (reason, others) in EXCLUDES.items():
        for other in others:
            if given(name) and given(other):
                raise InputError(f"{flag(name)} {reason}, so it does not go with {flag(other)}. Give only one.")


def with_keywords(group: type) -> Callable[[Function], Function]:
    """Show a function's `**options` to `help` and `inspect` as the keywords that they are."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        for name, hint in group.__annotations__.items():
            annotation, option = get_args(hint)
            own.append(Parameter(name, Parameter.KEYWORD_ONLY, default=option.default, annotation=annotation))
        vars(function)["__signature__"] = signature.replace(parameters=own)
        return function

    return decorate
