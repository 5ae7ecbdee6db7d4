"""The whole job: measure, choose the model, solve it, and write the result."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from recon.app.fill.job import Job
from recon.app.fill.output import Output
from recon.app.fill.report import Report, Totals, merged, seen_from, summed, with_others
from recon.common import Array, InputError, Window, strips
from recon.grids import windows
from recon.grids.mapped import Computed
from recon.grids.masked import MaskedImage
from recon.model.bands import Bands
from recon.model.meaning import Meaning
from recon.model.source import Source
from recon.native import threads
from recon.native.mapper import Mapper, here
from recon.options import Settings
from recon.priors import presets
from recon.selection.choose import Choice, choose
from recon.selection.measure import measure
from recon.selection.noise import looks_like_counts
from recon.selection.sample import Sample
from recon.tiling import layout
from recon.tiling.complete import Piece, complete, refuse_if_too_large


def run(job: Job, output: Output, mapper: Mapper = here) -> Report:
    """Fill the image into `output`."""
    with threads.using(job.settings["threads"]):
        if not (views := job.views()):
            return replace(_run(job, output, mapper, 0), specks=job.specks)
        seen = [seen_from(each, _run(job.through(each), output.through(each), mapper, each.margin)) for each in views]
        return replace(summed(seen), specks=job.specks)


def _run(job: Job, output: Output, mapper: Mapper, margin: int) -> Report:
    """Channels with different holes are filled apart."""
    meaning = job.meaning(output.image.dtype)
    coded, groups = meaning.coded(job.image), meaning.bands(meaning.coded(job.seen))
    for bands in groups:
        if not bands.observed:
            where = "" if len(groups) == 1 else f" of channel {bands.channels[0] + 1}"
            avoided = " or avoided" * (job.area.avoided is not None)
            raise InputError(f"Every pixel{where} is missing{avoided}, so there is nothing to fill from.")
    groups = [bands.within(job.area.of(coded, bands.channels[0])) for bands in groups]
    job = replace(job, settings=_decided(job, groups))
    return merged([_Run(job, meaning, bands, output, margin).fill(mapper) for bands in groups])


def wants_texture(settings: Settings, dtype: "np.dtype[np.generic]") -> bool:
    """8-bit images are usually pictures, and others measurements."""
    return bool(dtype == "u1" and settings["quality"] != "fast" if settings["texture"] is None else settings["texture"])


def _decided(job: Job, groups: list[Bands]) -> Settings:
    """With the defaults that depend on the image."""
    settings, noise = job.settings, job.settings["noise"]
    if settings["classes"]:  # what photographs look like says nothing of labels
        return {**settings, "denoise": False, "outliers": False, "texture": False, "quality": "fast"}
    sparse = np.mean([bands.density for bands in groups]) < 0.5
    denoise = bool(sparse if noise is None else noise) if settings["denoise"] is None else settings["denoise"]
    outliers = denoise and noise != 0 if settings["outliers"] is None else settings["outliers"]
    return {
        **settings,
        "denoise": denoise,
        "outliers": outliers,
        "texture": wants_texture(settings, job.image.pixels.dtype),
    }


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

    @property
    def unit(self) -> float:
        """Of the coded values, in the data's."""
        return self.meaning.slope(self.bands.offset)

    def fill(self, mapper: Mapper) -> Report:
        job, bands, settings = self.job, self.bands, self.job.settings
        references = [
            presets.Reference.of(f"reference {number}", each, bands, Sample.of(bands).windows)
            for number, each in enumerate(job.references, 1)
        ]
        source = self._beside(self._measured(mapper), references)
        pixels = layout.pixel_budget(
            settings["max_memory"], len(bands.channels), presets.has_experts(settings), len(source.others)
        )
        candidates = presets.candidates(source, settings, job.query, job.terms, pixels, mapper)
        refuse_if_too_large(source, candidates, pixels)
        choice = choose(source, candidates)
        totals = Totals(dict(choice.findings))
        if not source.denoise or bands.image.area is not None or bands.image.weight is not None:
            totals.clipped = self._keep_known(source)
        grain = presets.grain(source, settings)
        for piece in complete(source, choice, grain, pixels, self.output.deviation is not None, mapper):
            totals.add(piece, self._store(piece, source))
            del piece  # before the next one is solved
        report = with_others(self._report(source, choice, totals), references, bands.scale)
        if job.query and report.wide > report.under_parts:
            from recon.parts.find.rims import uncovered

            report = replace(report, uncovered=uncovered(source, job.query, report.parts))
        return report

    def _measured(self, mapper: Mapper) -> Source:
        settings, given = self.job.settings, self.job.settings["noise"]
        noise = self.meaning.noise if given in (None, "poisson") else given / (self.unit or 1)
        source = measure(self.bands, Sample.of(self.bands), noise, settings["outliers"], mapper)
        denoise = bool(settings["denoise"] and (source.noise.deviation.any() or settings["smoothness"]))
        return replace(source, denoise=denoise, margin=self.margin)

    def _beside(self, source: Source, references: list[presets.Reference]) -> Source:
        job, coded = self.job, self.meaning.coded
        pages = [functools.partial(page.seen, coded(page.image), self.bands, near) for page, near in job.neighbours]
        return replace(
            source,
            others=(*(each.seen for each in references), *pages),
            reference=MaskedImage(Computed(self.bands.shape, references[0].moved.read)) if references else None,
            earlier=coded(job.earlier) if job.earlier and job.settings["texture"] else None,
        )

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
        changed = owned & ~np.asarray(self.job.exact(core)) & (source.denoise | ~piece.trusted)
        if bands.huge and not (source.denoise or self.job.settings["outliers"]):  # they had no say, but they are kept
            changed &= bands.image.read(core)[1][..., bands.channels[0]]
        self.output.mark_filled(core, changed & ~piece.trusted)
        if piece.variance is not None:
            deviation = self.meaning.deviation(coded, bands.deviation(piece.variance))
            self.output.put_deviation(core, self.channels, deviation, owned)
        return self.output.put(core, self.channels, self.meaning.values(coded), changed)

    def _report(self, source: Source, choice: Choice, totals: Totals) -> Report:
        bands, counted, given = self.bands, self.bands.cropped(source.core), self.job.settings["noise"]
        gaps, outliers, avoided = int(counted.gaps().sum()), source.outliers, self._avoided(source.core)
        estimate, truth = (bands.restore(each[:, None])[0] for each in (choice.estimate, choice.truth))

        def in_units(squares: "Array | float") -> float:
            return float(np.sqrt(np.mean(squares))) * bands.scale * self.unit

        return totals.report(
            observed=counted.observed + counted.huge + avoided,
            filled=max(gaps - counted.huge, 0),
            left=math.prod(counted.shape) - counted.observed - gaps - avoided,
            outliers=outliers + counted.huge * bool(source.denoise or self.job.settings["outliers"]),
            huge=counted.huge,
            denoised=source.denoise,
            noise=in_units(source.noise.deviation**2) if given in (None, "poisson") else float(given),
            like_counts=given is None and self.meaning.noise is None and self._like_counts(),
            weights=choice.shares,
            dropped_priors=choice.dropped,
            training_error=in_units(totals.misfit / len(bands.channels) / max(counted.observed - outliers, 1)),
            held_out_pixels=len(truth),
            held_out_error=self.meaning.error(estimate, truth, choice.importance) if len(truth) else None,
            coverage=choice.coverage,
            annealing=tuple((beta, change * bands.scale) for beta, change in totals.history),
        )

    def _avoided(self, core: Window) -> int:
        """How many known pixels the model did not see."""
        if (avoided := self.job.area.avoided) is None:
            return 0
        pieces = (windows.shared(each, core) for each in strips(self.bands.shape))
        return sum(int(np.sum(avoided[at] & ~self.job.image.read(at)[1][..., self.channels[0]])) for at in pieces if at)

    def _like_counts(self) -> bool:
        pixels, missing = (
            each[..., self.channels[0]] for each in self.job.image.read(Sample.of(self.bands).windows[0])
        )
        return looks_like_counts(pixels, ~missing)
