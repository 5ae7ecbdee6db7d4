"""The whole job: measure, choose the model, solve it, and write the result."""

from dataclasses import dataclass, replace

import numpy as np

from recon.app.describe import Totals, describe
from recon.app.job import Job
from recon.app.output import Output
from recon.app.report import Report, merged, seen_from, summed
from recon.app.settings import Settings
from recon.common import InputError, Window, strips
from recon.model.bands import Bands
from recon.model.meaning import Meaning
from recon.model.source import Source
from recon.native import threads
from recon.native.mapper import Mapper, here
from recon.selection.choose import choose
from recon.selection.measure import measure
from recon.selection.noise import looks_like_counts
from recon.selection.sample import Sample
from recon.tiling.complete import Piece, budget, complete
from recon.tiling.layout import pixel_budget


def run(job: Job, output: Output, mapper: Mapper = here) -> Report:
    """Fill the image into `output`."""
    if not (views := job.views()):
        return _run(job, output, mapper, 0)
    reports = [seen_from(view, _run(job.through(view), output.through(view), mapper, view.margin)) for view in views]
    return summed(reports)


def _run(job: Job, output: Output, mapper: Mapper, margin: int) -> Report:
    """Channels with different holes are filled apart."""
    with threads.using(None):
        meaning = job.meaning(output.image.dtype)
        coded = meaning.coded(job.image)
        groups = meaning.bands(coded)
        for bands in groups:
            if not bands.observed:
                where = "" if len(groups) == 1 else f" of channel {bands.channels[0] + 1}"
                raise InputError(f"Every pixel{where} is missing, so there is nothing to fill from.")
        groups = [bands.within(job.area().of(coded, bands.channels[0])) for bands in groups]
        job = replace(job, settings=_with_defaults(job, groups))
        return merged([_Run(job, meaning, bands, output, margin).fill(mapper) for bands in groups])


def _with_defaults(job: Job, groups: list[Bands]) -> Settings:
    settings = job.settings
    if settings.classes:  # what photographs look like says nothing of labels
        return replace(settings, denoise=False, outliers=False, texture=False, quality="fast")
    sparse = np.mean([bands.density for bands in groups]) < 0.5
    denoise = (
        bool(settings.noise or (sparse and settings.noise is None)) if settings.denoise is None else settings.denoise
    )
    outliers = denoise and settings.noise != 0 if settings.outliers is None else settings.outliers
    return replace(settings, denoise=denoise, outliers=outliers, texture=settings.texture_for(job.image.pixels.dtype))


@dataclass(frozen=True, eq=False)
class _Run:
    """Of one group of channels."""

    job: Job
    meaning: Meaning
    bands: Bands
    output: Output
    margin: int

    @property
    def channels(self) -> list[int]:
        return self.meaning.channels(self.bands.channels)

    def fill(self, mapper: Mapper) -> Report:
        bands, settings = self.bands, self.job.settings
        noise = (
            self.meaning.noise
            if settings.noise in (None, "poisson")
            else float(settings.noise or 0) / (self.meaning.slope(bands.offset) or 1)
        )
        source = measure(bands, Sample.of(bands), noise, bool(settings.outliers), mapper)
        denoise = bool(settings.denoise and (source.noise.deviation.any() or settings.smoothness))
        source = replace(source, denoise=denoise, reference=self.job.reference, margin=self.margin)

        candidates = settings.candidates(source, pixel_budget(settings.max_memory, len(bands.channels), True), mapper)
        pixels = budget(source, candidates, settings.max_memory)
        sample = Sample.of(bands, [region for prior in candidates if prior.tried for region in prior.regions()])
        unsuspected = sample.join([source.outlying(window) < 0.2 for window in sample.windows])
        choice = choose(sample.read(source.read), sample.away_from_seams() & unsuspected, candidates)

        totals = Totals(dict(choice.findings))
        if not denoise or bands.image.area is not None or bands.image.weight is not None:
            totals.clipped = self._keep_known(source)
        for piece in complete(source, choice, pixels, self.output.deviation is not None, mapper):
            totals.add(piece, self._store(piece, source))
            del piece  # before the next one is solved
        report = describe(source, settings, self.meaning, choice, totals)
        return report if noise is not None else replace(report, like_counts=self._like_counts(sample.windows[0]))

    def _like_counts(self, window: Window) -> bool:
        pixels, missing = (each[..., self.channels[0]] for each in self.job.image.read(window))
        return looks_like_counts(pixels, ~missing)

    def _keep_known(self, source: Source) -> int:
        """Start from the observed pixels, whose error bars are the noise. Returns how many values were clipped."""
        bands = self.bands
        for window in strips(bands.image.pixels.shape) if self.output.deviation is not None else ():
            seen = source.noise.added_to(bands.read(window))
            deviation = self.meaning.deviation(bands.restore(seen.values), bands.deviation(seen.scatter))
            self.output.put_deviation(window, self.channels, deviation)
        return self.output.copy(replace(self.job.image, area=bands.image.area), self.channels)

    def _store(self, piece: Piece, source: Source) -> int:
        """Returns how many values were clipped."""
        bands, core = self.bands, piece.tile.core
        owned, coded = piece.tile.owned() & bands.image.changeable(core), bands.restore(piece.image)
        changed = owned if source.denoise else owned & ~piece.trusted
        changed = (
            changed & ~(self.job.exact(core) & ~bands.image.read(core)[1][..., bands.channels[0]])
            if bands.image.weight is not None
            else changed
        )
        if bands.huge and not (source.denoise or self.job.settings.outliers):  # they had no say, but they are kept
            changed &= bands.image.read(core)[1][..., bands.channels[0]]
        if piece.variance is not None:
            deviation = self.meaning.deviation(coded, bands.deviation(piece.variance))
            self.output.put_deviation(core, self.channels, deviation, owned)
        return self.output.put(core, self.channels, self.meaning.values(coded), changed)
