"""The whole job: measure, choose the model, solve it, and write the result."""

import itertools
import math
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from recon.app.output import Output
from recon.app.report import Report, merged
from recon.app.settings import Settings
from recon.common import Array, InputError, strips
from recon.grids.masked import MaskedImage
from recon.model.bands import Bands
from recon.model.prior import Expert
from recon.model.source import Source
from recon.native import threads
from recon.native.mapper import Mapper, here
from recon.selection.choose import Choice, choose
from recon.selection.measure import measure
from recon.selection.sample import Sample
from recon.tiling.complete import Piece, budget, complete
from recon.tiling.layout import pixel_budget


def run(
    image: MaskedImage, settings: Settings, output: Output, reference: MaskedImage | None = None, mapper: Mapper = here
) -> Report:
    """Fill `image` into `output`. Channels with different holes are filled apart."""
    if reference is not None and reference.shape != image.shape:
        sizes = ["{1} x {0}".format(*each.shape) for each in (reference, image)]
        raise InputError(f"The reference is {sizes[0]} pixels, but the image is {sizes[1]}. They must match.")
    with threads.using(None):
        groups = Bands.all_of(image)
        for bands in groups:
            if not bands.observed:
                where = "" if len(groups) == 1 else f" of channel {bands.channels[0] + 1}"
                raise InputError(f"Every pixel{where} is missing, so there is nothing to fill from.")
        sparse = np.mean([bands.density for bands in groups]) < 0.5
        denoise = bool(sparse or settings.noise) if settings.denoise is None else settings.denoise
        outliers = denoise if settings.outliers is None else settings.outliers
        texture = settings.texture_for(image.pixels.dtype)
        settings = replace(settings, denoise=denoise, outliers=outliers, texture=texture)
        return merged([_fill(bands, settings, output, reference, mapper) for bands in groups])


def _fill(bands: Bands, settings: Settings, output: Output, reference: MaskedImage | None, mapper: Mapper) -> Report:
    source = measure(bands, Sample.of(bands), settings.noise, bool(settings.outliers), mapper)
    denoise = bool(settings.denoise and (source.noise.deviation.any() or settings.smoothness))
    source = replace(source, denoise=denoise, reference=reference)

    candidates = settings.candidates(source, pixel_budget(settings.max_memory, len(bands.channels), True), mapper)
    pixels = budget(source, candidates, settings.max_memory)
    sample = Sample.of(bands, [region for prior in candidates if prior.tried for region in prior.regions()])
    unsuspected = sample.join([source.outlying(window) < 0.2 for window in sample.windows])
    choice = choose(sample.read(source.read), sample.away_from_seams() & unsuspected, candidates)

    totals = _Totals(dict(choice.findings), clipped=0 if denoise else _keep_known(source, output))
    for piece in complete(source, choice, pixels, output.deviation is not None, mapper):
        totals.add(piece, _store(piece, source, output, bool(settings.outliers)))
        del piece  # before the next one is solved
    return _report(source, settings, choice, totals)


def _keep_known(source: Source, output: Output) -> int:
    """Start from the observed pixels, whose error bars are the noise. Returns how many values were clipped."""
    bands = source.bands
    for window in strips(bands.shape) if output.deviation is not None else ():
        output.put_deviation(window, bands.channels, bands.deviation(source.noise.added_to(bands.read(window)).scatter))
    return output.copy(bands.image, bands.channels)


def _store(piece: Piece, source: Source, output: Output, discounting: bool) -> int:
    """Returns how many values were clipped."""
    bands, core, owned = source.bands, piece.tile.core, piece.tile.owned()
    changed = owned if source.denoise else owned & ~piece.trusted
    if bands.huge and not (source.denoise or discounting):  # they had no say, but they are kept like any other
        changed &= bands.image.read(core)[1][..., bands.channels[0]]
    if piece.variance is not None:
        output.put_deviation(core, bands.channels, bands.deviation(piece.variance), owned)
    return output.put(core, bands.channels, bands.restore(piece.image), changed)


@dataclass
class _Totals:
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
    base = choice.members[0].prior
    odds = {base.replaces or base.name: 1.0}
    odds |= {prior.name: weight for prior, weight in choice.members if isinstance(prior, Expert) and prior.everywhere}
    return {name: each / sum(odds.values()) for name, each in odds.items()}


def _report(source: Source, settings: Settings, choice: Choice, totals: _Totals) -> Report:
    bands, outliers = source.bands, int(np.sum(source.suspects["probability"] > 0.5))

    def in_units(squares: "Array | float") -> float:
        return float(np.sqrt(np.mean(squares))) * bands.scale

    findings = {
        key: tuple(itertools.chain(*(value[number] for number in sorted(value)))) if isinstance(value, dict) else value
        for key, value in totals.findings.items()
    }
    return Report(
        observed=bands.observed + bands.huge,
        filled=math.prod(bands.shape) - bands.observed - bands.huge,
        outliers=outliers + bands.huge * bool(source.denoise or settings.outliers),
        huge=bands.huge,
        clipped=totals.clipped,
        denoised=source.denoise,
        noise=in_units(source.noise.deviation**2) if settings.noise is None else settings.noise,
        weights=_weights(choice),
        dropped_priors=choice.dropped,
        training_error=in_units(totals.misfit / len(bands.channels) / max(bands.observed - outliers, 1)),
        held_out_pixels=choice.held,
        held_out_error=None if choice.held_error is None else in_units(choice.held_error),
        coverage=choice.coverage,
        converged=totals.converged,
        annealing=tuple((beta, change * bands.scale) for beta, change in totals.history),
        tiles=totals.tiles,
        **findings | totals.counts,  # type: ignore[arg-type]
    )
