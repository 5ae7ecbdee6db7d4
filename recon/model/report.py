"""What a fill found and guessed. These names are public."""

import shlex
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from recon.common import Box

# These fields of a report count pixels, and so add up over pages.
COUNTS = ("filled", "left", "outliers", "huge", "wide", "under_parts", "textured", "grained", "untested")


class Place(NamedTuple):
    name: str
    box: Box
    tilt: float = 0.0  # degrees, clockwise

    @property
    def option(self) -> str:
        return "--place " + shlex.quote(f"{self.name}=" + ",".join(f"{each:g}" for each in self.box))


@dataclass(frozen=True)
class Stage:
    """A part at one β of the annealing. `variants` holds their weights."""

    beta: float
    probability: float
    box: Box
    tilt: float
    variants: dict[str, float]


@dataclass(frozen=True)
class FoundPart:
    """A part judged present. `observed` is the fraction of its box that had data; `tilt` is in degrees, clockwise."""

    name: str
    box: Box
    tilt: float
    variant: str | None
    probability: float
    observed: float
    invented: bool
    history: tuple[Stage, ...] = field(default=(), repr=False, compare=False)
    source: str | None = None  # Its borrowed detail is from "twin: NAME at X,Y,W,H", "example: FILE" or "reference".


@dataclass(frozen=True)
class Mark:
    """A mark that `find_damage` mended, or left as doubtful. It has `odds` to 1 of being damage, and `area` pixels."""

    box: Box
    odds: float
    area: int
    mended: bool

    @property
    def place(self) -> str:
        """The box as --avoid and --hole take it."""
        return ",".join(f"{each:.0f}" for each in self.box)


@dataclass(frozen=True)
class Report:
    """What a fill found and guessed.

    Errors and noise are root mean squares in the data's units. `clipped` counts values, and other counts are of pixels.
    """

    observed: int
    filled: int
    outliers: int
    clipped: int
    denoised: bool
    noise: float
    smoothness: tuple[float, float, float]
    weights: dict[str, float]
    training_error: float
    held_out_pixels: int
    held_out_error: float | None
    coverage: float | None
    converged: bool
    annealing: tuple[tuple[float, float], ...]
    tiles: int
    parts: tuple[FoundPart, ...] = ()
    reference_gain: float | None = None
    symmetry_axis: float | None = None
    symmetry_likeness: float | None = None
    dropped_priors: tuple[str, ...] = ()
    huge: int = 0  # Pixels so far larger than the rest that they were ignored.
    wide: int = 0  # Pixels in wide holes.
    under_parts: int = 0  # Pixels in those wide holes that a part covers.
    textured: int = 0  # Pixels given sharp detail, which is plausible but invented.
    left: int = 0  # Missing pixels that were not to be filled.
    reference_edges: bool = False
    like_counts: bool = False  # Whether the noise, which was not given, looks like that of photon counts.
    uncovered: tuple[Place, ...] = ()  # Wide holes that no part covers, each with the part that has its shape.
    references: tuple[dict[str, Any], ...] = ()  # Each reference's `pose` and `share`.
    neighbours: dict[str, float] = field(
        default_factory=dict
    )  # The weights of the pages that were used, by their names.
    made_from: tuple[str, ...] = ()  # The pages that a page with next to no data was made from.
    pages: tuple["Report", ...] = ()  # The report of each page, for a series in one array.
    findings: dict[str, Any] = field(default_factory=dict)  # What priors report that has no field of its own.
    grained: int = 0  # Pixels in narrow holes that were given the grain or the pattern around them.
    specks: int | None = None  # How many specks `find_damage` found.
    empty_channels: tuple[int, ...] = ()  # The channels without any data, counted from 1.
    doubtful: int = 0  # Marks that `find_damage` left, though they may be damage.
    untested: int = 0  # Pixels that lie deeper in a gap than any validation pixel did.
    extremes: tuple[tuple[int, int], ...] = ()  # The x and y of each value that looks stray, but was kept.
    marks: tuple[Mark, ...] = field(default=(), repr=False)  # The mended and the doubtful ones, the largest first.
    nearest_miss: FoundPart | None = None  # If no part was found, the likeliest place that was turned down.
    gains: dict[str, float] = field(default_factory=dict)  # The fraction of the held-out error that each prior removed.

    def record(self) -> dict[str, Any]:
        """Return the report as the JSON file holds it."""

        def fields(*names: str) -> dict[str, Any]:
            return {name: getattr(self, name) for name in names}

        steps = [{"beta": beta, "change": change} for beta, change in self.annealing]
        reference = {"gain": self.reference_gain, "edges": self.reference_edges}
        symmetry = {"axis": self.symmetry_axis, "likeness": self.symmetry_likeness}
        return {
            "counts": fields("observed", *COUNTS, "clipped"),
            **fields("denoised", "noise", "like_counts", "smoothness", "weights", "dropped_priors"),
            **fields("training_error", "held_out_error", "held_out_pixels", "coverage"),
            "convergence": {"converged": self.converged, "steps": steps},
            "tiles": self.tiles,
            "reference": None if self.reference_gain is None else reference,
            "symmetry": None if self.symmetry_axis is None else symmetry,
            "parts": [asdict(part) for part in self.parts],
            "uncovered": [{"box": each.box, "shaped_like": each.name} for each in self.uncovered],
            **fields("references", "neighbours", "made_from", "empty_channels", "specks", "doubtful", "findings"),
            "marks": [asdict(mark) for mark in self.marks],
            **fields("extremes", "gains"),
            "nearest_miss": self.nearest_miss and asdict(self.nearest_miss),
        }


# The report of a page in which nothing could be filled.
NOTHING = Report(0, 0, 0, 0, False, 0.0, (0.0, 0.0, 0.0), {}, 0.0, 0, None, None, True, (), 0)
