"""Adding up what the tiles and layers did, for the report."""

import math
from dataclasses import dataclass, replace

import numpy as np

from recon.common import Array
from recon.pipeline.report import Report
from recon.pipeline.scene import Layer
from recon.pipeline.settings import Settings
from recon.pipeline.survey import Plan
from recon.priors.parts.query import FoundPart


@dataclass(frozen=True)
class Tally:
    tiles: int = 0
    outliers: int = 0
    clipped: int = 0
    misfit: float = 0.0  # the summed squared change of the observed pixels, outliers aside
    converged: bool = True
    history: tuple[tuple[float, float], ...] = ()  # of the first tile that was annealed

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.tiles + other.tiles,
            self.outliers + other.outliers,
            self.clipped + other.clipped,
            self.misfit + other.misfit,
            self.converged and other.converged,
            self.history or other.history,
        )

    def report(self, layer: Layer, settings: Settings, plan: Plan, parts: tuple[FoundPart, ...]) -> Report:
        def in_units(squares: "Array | float") -> float:
            return float(np.sqrt(np.mean(squares))) * layer.scale

        symmetry = plan.smooth.symmetry
        return Report(
            observed=layer.observed,
            filled=math.prod(layer.scene.shape) - layer.observed,
            outliers=self.outliers,
            clipped=self.clipped,
            denoised=bool(settings.denoise),
            noise=in_units(plan.texture.noise**2) if settings.noise is None else settings.noise,
            smoothness=plan.smooth.weights,
            weights=plan.weights,
            training_error=in_units(self.misfit / len(layer.channels) / max(layer.observed - self.outliers, 1)),
            held_out_pixels=plan.held,
            held_out_error=None if plan.held_error is None else in_units(plan.held_error),
            coverage=plan.coverage,
            converged=self.converged,
            annealing=tuple((beta, change * layer.scale) for beta, change in self.history),
            tiles=self.tiles,
            parts=parts,
            reference_gain=None if plan.transfer is None else float(np.linalg.norm(plan.transfer, 2)) * layer.scale,
            symmetry_axis=symmetry.position if symmetry else None,
            symmetry_likeness=symmetry.likeness if symmetry else None,
        )


def merged(reports: list[Report], clipped: int) -> Report:
    """The choices are those of the first layer; counts and errors are the worst of any. `clipped` is added."""
    worst = {
        name: max((value for each in reports if (value := getattr(each, name)) is not None), default=None)
        for name in ("filled", "outliers", "noise", "training_error", "held_out_error")
    }
    return replace(
        reports[0],
        observed=min(each.observed for each in reports),
        clipped=clipped + sum(each.clipped for each in reports),
        converged=all(each.converged for each in reports),
        **worst,  # type: ignore[arg-type]
    )
