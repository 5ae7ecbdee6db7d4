"""What a run found and guessed."""

from dataclasses import dataclass, replace
from typing import Any

from recon.grids.views import View
from recon.priors.parts.query import FoundPart

COUNTS = ("filled", "left", "outliers", "huge", "wide", "under_parts", "textured")


@dataclass(frozen=True)
class Report:
    """Errors and noise are root mean squares in the data's units. Counts are of pixels; `clipped` is of values."""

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
    huge: int = 0
    wide: int = 0  # in wide holes
    under_parts: int = 0  # in those of them that a part covers
    textured: int = 0  # given sharp detail, which is plausible but invented
    left: int = 0  # missing, and not to be filled
    reference_edges: bool = False
    like_counts: bool = False  # whether the noise, which was not given, looks like that of photon counts


def merged(reports: list[Report]) -> Report:
    """Of all bands. The choices are those of the first; counts and errors are the worst of any."""
    worst = {
        name: max((value for each in reports if (value := getattr(each, name)) is not None), default=None)
        for name in (*COUNTS, "denoised", "noise", "training_error", "held_out_error")
    }
    return replace(
        reports[0],
        observed=min(each.observed for each in reports),
        clipped=sum(each.clipped for each in reports),
        converged=all(each.converged for each in reports),
        **worst,  # type: ignore[arg-type]
    )


def summed(reports: list[Report]) -> Report:
    """Of views that share no pixel."""
    counts: dict[str, Any] = {name: sum(getattr(each, name) for each in reports) for name in ("observed", *COUNTS)}
    return replace(merged(reports), **counts)


def seen_from(view: View, report: Report) -> Report:
    """With its places in the image's own coordinates."""

    def moved(part: FoundPart) -> FoundPart:
        history = tuple(replace(stage, box=view.box_out(stage.box)) for stage in part.history)
        return replace(part, box=view.box_out(part.box), history=history)

    own = (each for each in report.parts if view.core[1].start <= each.box.x + each.box.width / 2 < view.core[1].stop)
    return replace(report, parts=tuple(map(moved, own)))
