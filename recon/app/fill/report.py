"""What a run found and guessed, as a value and as JSON."""

import itertools
import json
import math
from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numba
import numpy
import scipy

import recon
from recon.grids.views import View
from recon.parts.query import FoundPart, Place
from recon.pose.pose import Pose
from recon.priors.presets import Reference
from recon.tiling.complete import Piece

FORMAT = 1  # The version of the JSON report's layout.
MIN_SHARE = 0.01  # A neighbouring page with a smaller share of the fill is not listed.
LENDING_SHARE = 0.3  # If references have a larger share of the fill, they are named as the source of invented parts.
# These fields of a report count the pixels that priors have marked.
MARKS = ("wide", "under_parts", "textured", "grained", "untested")
# These fields count pixels, and so add up over pages.
COUNTS = ("filled", "left", "outliers", "huge", *MARKS)
# These findings of priors have fields of their own.
FOUND = ("smoothness", "parts", "reference_edges", "symmetry_axis", "symmetry_likeness", *MARKS)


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
    huge: int = 0  # Pixels so far larger than the rest that they had no say.
    wide: int = 0  # Pixels in wide holes.
    under_parts: int = 0  # Pixels in those wide holes that a part covers.
    textured: int = 0  # Pixels given sharp detail, which is plausible but invented.
    left: int = 0  # Missing pixels that were not to be filled.
    reference_edges: bool = False
    like_counts: bool = False  # Whether the noise, which was not given, looks like that of photon counts.
    uncovered: tuple[Place, ...] = ()  # Wide holes that no part covers, each with the part that has its shape.
    references: tuple[dict[str, Any], ...] = ()  # Each reference's `pose` and `share`.
    neighbours: dict[str, float] = field(default_factory=dict)  # The shares of the pages that had one, by their names.
    made_from: tuple[str, ...] = ()  # The pages that a page with next to no data was made from.
    pages: tuple["Report", ...] = ()  # The report of each page, for a series in one array.
    findings: dict[str, Any] = field(default_factory=dict)  # What priors report that has no field of its own.
    grained: int = 0  # Pixels in narrow holes that were given the grain or the pattern around them.
    specks: int | None = None  # How many specks `find_damage` found.
    empty_channels: tuple[int, ...] = ()  # The channels without any data, counted from 1.
    doubtful: int = 0  # Marks that `find_damage` left, though they may be damage.
    untested: int = 0  # Pixels that lie deeper in a gap than any held-back pixel did.
    extremes: tuple[tuple[int, int], ...] = ()  # The x and y of each value that looks stray, but was kept.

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
            **fields("extremes"),
        }


# The report of a page in which nothing could be filled.
NOTHING = Report(0, 0, 0, 0, False, 0.0, (0.0, 0.0, 0.0), {}, 0.0, 0, None, None, True, (), 0)


@dataclass
class Totals:
    """What the tiles of one fill add up to."""

    findings: dict[str, Any]
    counts: Counter[str] = field(default_factory=Counter)
    clipped: int = 0
    tiles: int = 0
    misfit: float = 0.0
    converged: bool = True
    history: tuple[tuple[float, float], ...] = ()  # The first tile's β and largest change at each step.

    def add(self, piece: Piece, clipped: int) -> None:
        self.counts.update(piece.counts)
        self.clipped += clipped
        self.tiles += 1
        self.misfit += piece.misfit
        self.converged &= piece.converged
        self.history = self.history or piece.history
        for key, value in piece.findings.items():
            self.findings[key] = self.findings.get(key, {}) | value if isinstance(value, dict) else value

    def report(self, **measured: Any) -> Report:
        found: dict[str, Any] = self.findings | self.counts
        if parts := found.pop("parts", None):
            found["parts"] = tuple(itertools.chain(*(parts[number] for number in sorted(parts))))
        named = {name: found.pop(name) for name in FOUND if name in found}
        return Report(
            **named, **measured, clipped=self.clipped, tiles=self.tiles, converged=self.converged, findings=found
        )


def with_others(report: Report, references: list[Reference], scale: float) -> Report:
    """Add the shares that references and neighbouring pages had. `scale` is that of the normalised values."""
    findings, listed = dict(report.findings), list[dict[str, Any]]()
    shares = {name: round(share, 3) for name, share in findings.pop("shares", {}).items()}
    for each in references:
        corner, (height, width) = each.moved.pose, each.moved.reference.shape
        pose = corner.carry(Pose(width / 2, height / 2, 0))
        place = {"x": pose.x, "y": pose.y, "scale": pose.width, "tilt": math.degrees(pose.tilt)}
        place |= {"stretch": pose.stretch, "shear": pose.shear}
        rounded = {key: round(value, 4) for key, value in place.items()}
        listed.append({"pose": rounded, "share": shares.pop(each.name, 0.0)})
    gains = [abs(entry["share"]) * each.gain * scale for entry, each in zip(listed, references)]
    gain = sum(gains) if gains else None
    if sum(entry["share"] for entry in listed) > LENDING_SHARE:
        parts = (
            replace(each, source="reference") if each.invented and not each.source else each for each in report.parts
        )
        report = replace(report, parts=tuple(parts))
    neighbours = {name: share for name, share in shares.items() if abs(share) >= MIN_SHARE}
    return replace(report, findings=findings, references=tuple(listed), reference_gain=gain, neighbours=neighbours)


def merged(reports: list[Report]) -> Report:
    """Join the reports of an image's groups of channels. Choices are the first's; counts and errors are the worst."""
    worst: dict[str, Any] = {
        name: max((value for each in reports if (value := getattr(each, name)) is not None), default=None)
        for name in (*COUNTS, "denoised", "noise", "training_error", "held_out_error")
    }
    return replace(
        reports[0],
        observed=min(each.observed for each in reports),
        clipped=sum(each.clipped for each in reports),
        converged=all(each.converged for each in reports),
        made_from=max(each.made_from for each in reports),
        extremes=tuple(dict.fromkeys(place for each in reports for place in each.extremes)),
        **worst,
    )


def summed(reports: list[Report]) -> Report:
    """Join the reports of views or pages that share no pixel, so that their counts add up."""
    counts: dict[str, Any] = {
        name: sum(getattr(each, name) for each in reports) for name in ("observed", "doubtful", *COUNTS)
    }
    held = sum(each.held_out_pixels for each in reports)
    specks = [each.specks for each in reports if each.specks is not None]
    return replace(merged(reports), **counts, held_out_pixels=held, specks=sum(specks) if specks else None)


def seen_from(view: View, report: Report) -> Report:
    """Move the boxes in a view's report into the image's own coordinates."""

    def moved(part: FoundPart) -> FoundPart:
        history = tuple(replace(stage, box=view.box_out(stage.box)) for stage in part.history)
        return replace(part, box=view.box_out(part.box), history=history)

    own = (each for each in report.parts if view.core[1].start <= each.box.x + each.box.width / 2 < view.core[1].stop)
    uncovered = tuple(each._replace(box=view.box_out(each.box)) for each in report.uncovered)
    extremes = tuple(view.pixel_out(*each) for each in report.extremes)
    return replace(report, parts=tuple(map(moved, own)), uncovered=uncovered, extremes=extremes)


def opening() -> dict[str, Any]:
    """The entries with which every JSON report begins."""
    return {"format": FORMAT, "versions": {each.__name__: each.__version__ for each in (recon, numpy, scipy, numba)}}


def _finite(value: Any) -> Any:
    """Turn infinity and NaN into text, since JSON has neither."""
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(each) for each in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def to_json(record: dict[str, Any], indent: int | None = None) -> str:
    return json.dumps(_finite(record), indent=indent, default=_plain) + "\n"


def _plain(value: Any) -> Any:
    return _finite(value.tolist()) if isinstance(value, numpy.generic | numpy.ndarray) else str(value)
