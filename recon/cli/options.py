"""Option types, and the options that several commands share."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from recon.common import MAX_PIXELS, Box

Command = TypeVar("Command", bound=Callable[..., Any])
PATH = click.Path(path_type=Path, readable=False)


class Parsed(click.ParamType):  # type: ignore[type-arg, unused-ignore]  # generic only in newer releases
    """A value that `parse` makes from text, raising ValueError unless the text is of the `form`."""

    def __init__(self, form: str, parse: Callable[[str], Any], rule: str = "") -> None:
        self.name, self.parse, self.rule = form, parse, rule

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return self.name

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self.parse(value) if isinstance(value, str) else value
        except (ValueError, OverflowError):
            self.fail(f"{value!r} is not {self.name}{self.rule}.", param, ctx)


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def numbers(text: str, *counts: int, least: float = -math.inf) -> tuple[float, ...]:
    """Finite numbers above `least`, with commas or `x` between them."""
    values = tuple(map(float, re.split("[,xX×]", text)))
    _require(len(values) in counts and all(least < each < math.inf for each in values))
    return values


def _exact(text: str) -> float:
    """A float would round the largest integers."""
    return int(text) if re.fullmatch(r"\s*[-+]?\d+\s*", text) else float(text)


def _noise(text: str) -> float | str | Path:
    if text.lower() == "poisson":
        return "poisson"
    try:
        float(text)
    except ValueError:
        return Path(text)
    return numbers(text, 1, least=-5e-324)[0]


def _bounds(text: str) -> tuple[float, ...]:
    values = tuple(map(float, text.split(",")))
    _require(len(values) == 2 and values[0] < values[1])
    return values


def _box(text: str) -> Box:
    box = Box(*numbers(text, 4))
    _require(min(box.width, box.height) > 0)
    return box


def _size(text: str) -> tuple[int, ...]:
    values = numbers(text, 2, least=0)
    _require(all(each.is_integer() for each in values))
    return tuple(map(int, values))


def _extent(text: str) -> tuple[float, ...]:
    values = numbers(text, 4)
    _require(values[0] < values[2] and values[1] < values[3])
    return values


def _bytes(text: str) -> int:
    number, unit = re.split(r"(?=[KMGT]?$)", re.sub("I?B$", "", text.upper()), maxsplit=1)
    return int(float(number) * 1024 ** " KMGT".index(unit or " "))


def _placed(text: str) -> tuple[str, Box]:
    name, _, box = text.rpartition("=")
    _require(name)
    return name, _box(box)


BOX = Parsed("X,Y,W,H", _box, " with a positive width and height")
BYTES = Parsed("SIZE", _bytes, ", such as 2G")
NOISE = Parsed("SIGMA|FILE|poisson", _noise, "; SIGMA is 0 or more")
BOUNDS = Parsed("LO,HI", _bounds, " with the lower bound first")
NON_NEGATIVE = Parsed("NUMBER", lambda text: numbers(text, 1, least=-5e-324)[0], " of 0 or more")


def _group(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


overwrite = click.option("--overwrite", is_flag=True, help="Replace outputs that exist.")
encoding = click.option("--encoding", metavar="NAME", help="Of a table that is not UTF-8, such as cp1252 or utf-16.")
reading = _group(
    click.option(
        "--mask",
        type=PATH,
        help="An image that marks the holes: white or a colour on black, a painted layer, or flags.",
    ),
    click.option("--invert-mask", is_flag=True, help="Black means missing instead."),
    click.option("--grow", type=click.IntRange(0), default=0, metavar="N", help="Widen the mask by N pixels."),
    click.option(
        "--nodata",
        type=Parsed("VALUE", lambda t: tuple(map(_exact, t.split(","))), ", such as 0, or 255,0,0 for red"),
        multiple=True,
        help="A value, or a colour R,G,B, that means missing. Repeatable.",
    ),
    click.option("--size", type=Parsed("WxH", _size), help="The grid for a table of points."),
    click.option(
        "--pixel-size",
        type=Parsed("SIZE", lambda t: numbers(t, 1, 2, least=0), " above 0"),
        help="In the table's units; one number, or X,Y.",
    ),
    click.option(
        "--extent", type=Parsed("XMIN,YMIN,XMAX,YMAX", _extent), help="The grid's outer edges, in the table's units."
    ),
    click.option("--y-up", is_flag=True, help="The table's y grows upwards."),
    click.option(
        "--columns",
        type=Parsed("X,Y,VALUE", lambda t: tuple(t.split(","))),
        help="The table's columns, by name or by number from 1.",
    ),
    click.option(
        "--crs", metavar="CRS", help="The table's coordinate system, such as EPSG:32633; the result is a GeoTIFF."
    ),
    encoding,
    click.option(
        "--max-pixels",
        type=Parsed("N", lambda t: int(numbers(t, 1, least=0)[0])),
        default=MAX_PIXELS,
        show_default=True,
        help="Refuse larger inputs.",
    ),
)
searching = _group(
    click.option(
        "--adapt",
        type=click.Choice(["none", "translate", "scale"]),
        help="Parts stay put, move, or move and scale (the default).",
    ),
    click.option(
        "--scale-range",
        type=Parsed("LO,HI", lambda t: numbers(t, 2, least=0)),
        help="Sizes to search, as multiples of the examples' size.",
    ),
    click.option(
        "--count",
        type=Parsed("N|any", lambda t: "any" if t.lower() == "any" else int(t)),
        help="At most so many of each top-level part. The default is 1, or any if the directory has no layout.",
    ),
)
place = click.option(
    "--place", type=Parsed("NAME=X,Y,W,H", _placed), multiple=True, help="Put a part here. Repeatable."
)
threads = click.option(
    "--threads", type=click.IntRange(1, 1024), metavar="N", help="Threads for one image; all cores by default."
)


def check_search(options: dict[str, Any]) -> None:
    given = [name for name in ("adapt", "scale_range", "count", "place") if options.get(name) not in (None, ())]
    if given and options["templates"] is None:
        raise click.UsageError(f"--{given[0].replace('_', '-')} needs --templates.")
