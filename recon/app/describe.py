"""From what was chosen and solved to a report in the data's units."""

import itertools
import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from recon.app.report import Report
from recon.app.settings import Settings
from recon.common import Array
from recon.model.meaning import Meaning
from recon.model.prior import Expert
from recon.model.source import Source
from recon.selection.choose import Choice
from recon.tiling.complete import Piece


@dataclass
class Totals:
    findings: dict[str, Any]
    counts: Counter[str] = field(default_factory=Counter)
    clipped: int = 0
    tiles: int = 0
    misfit: float = 0.0
    converged: bool = True
    history: tuple[tuple[float, float], ...] = ()  # of the first tile

    def add(self, piece: Piece, clipped: int) -> None:
        self.clipped += clipped
        self.counts.update(piece.counts)
        self.tiles += 1
        self.misfit += piece.misfit
        self.converged &= piece.converged
        self.history = self.history or piece.history
        for key, value in piece.findings.items():
            self.findings[key] = self.findings.get(key, {}) | value if isinstance(value, dict) else value


def _weights(choice: Choice) -> dict[str, float]:
    """The shares of the plain priors' solution, and of the experts that speak everywhere."""
    odds = {choice.base: 1.0}
    odds |= {prior.name: weight for prior, weight in choice.members if isinstance(prior, Expert) and prior.everywhere}
    return {name: each / sum(odds.values()) for name, each in odds.items()}


def describe(source: Source, settings: Settings, meaning: Meaning, choice: Choice, totals: Totals) -> Report:
    bands, counted, columns = source.bands, source.bands.cropped(source.core), source.suspects["column"]
    outliers = int(
        np.sum((source.suspects["probability"] > 0.5)[(columns >= source.margin) & (columns < source.core[1].stop)])
    )

    def in_units(squares: "Array | float") -> float:
        return float(np.sqrt(np.mean(squares))) * bands.scale * meaning.slope(bands.offset)

    estimate, truth = (bands.restore(each[:, None])[0] for each in (choice.estimate, choice.truth))
    gaps = int(counted.gaps().sum())
    findings = {
        key: tuple(itertools.chain(*(value[number] for number in sorted(value)))) if isinstance(value, dict) else value
        for key, value in totals.findings.items()
    }
    return Report(
        observed=counted.observed + counted.huge,
        filled=max(gaps - counted.huge, 0),
        left=math.prod(counted.shape) - counted.observed - gaps,
        outliers=outliers + counted.huge * bool(source.denoise or settings.outliers),
        huge=counted.huge,
        clipped=totals.clipped,
        denoised=source.denoise,
        noise=in_units(source.noise.deviation**2)
        if settings.noise in (None, "poisson")
        else float(settings.noise or 0),
        weights=_weights(choice),
        dropped_priors=choice.dropped,
        training_error=in_units(totals.misfit / len(bands.channels) / max(counted.observed - outliers, 1)),
        held_out_pixels=len(truth),
        held_out_error=meaning.error(estimate, truth) if len(truth) else None,
        coverage=choice.coverage,
        converged=totals.converged,
        annealing=tuple((beta, change * bands.scale) for beta, change in totals.history),
        tiles=totals.tiles,
        **findings | totals.counts,  # type: ignore[arg-type]
    )
