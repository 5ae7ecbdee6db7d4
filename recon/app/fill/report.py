"""Adding up the reports of tiles, channels and pages, and writing a report as JSON."""

import json
import math
from collections import Counter
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numba
import numpy
import scipy

import recon
from recon.grids.views import View
from recon.model.report import COUNTS, FoundPart, Report
from recon.tiling.complete import Piece

FORMAT = 1  # The version of the JSON report's layout.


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
        """Return the report. A finding or a count with the name of one of its fields goes there."""
        found: dict[str, Any] = self.findings | self.counts
        named = {each.name: found.pop(each.name) for each in fields(Report) if each.name in found}
        return Report(
            **named, **measured, clipped=self.clipped, tiles=self.tiles, converged=self.converged, findings=found
        )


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
    counts["marks"] = tuple(sorted((mark for each in reports for mark in each.marks), key=lambda mark: -mark.area))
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
