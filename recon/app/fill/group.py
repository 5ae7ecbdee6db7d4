"""The fill of one group of channels: measure the noise, choose the model, solve it, and write the result."""

import math
from dataclasses import dataclass, replace

import numpy as np

from recon.app.fill.job import Job
from recon.app.fill.output import Output
from recon.app.fill.report import Totals
from recon.common import Array, Window, strips
from recon.grids import windows
from recon.model.bands import Bands
from recon.model.inputs import Context
from recon.model.meaning import Meaning
from recon.model.report import Report
from recon.model.sample import Sample
from recon.model.source import Source
from recon.native.mapper import Mapper
from recon.priors import candidates
from recon.selection.choose import Choice, choose
from recon.selection.counts import looks_like_counts
from recon.selection.measure import measure
from recon.tiling import layout
from recon.tiling.complete import Piece, complete, refuse_if_too_large


@dataclass(frozen=True, eq=False)
class GroupFill:
    """The fill of one group of channels that share their holes."""

    job: Job
    meaning: Meaning
    bands: Bands
    output: Output
    margin: int  # This many columns on either side are only there for wrapping.

    @property
    def channels(self) -> list[int]:
        return self.meaning.channels(self.bands.channels)

    @property
    def unit(self) -> float:
        """The size of one unit of the coded values, in the data's units."""
        return self.meaning.slope(self.bands.offset)

    def fill(self, mapper: Mapper) -> Report:
        job, bands = self.job, self.bands
        source = self._measured(mapper)

        budget = layout.pixel_budget(job.settings, len(bands.channels), len(job.companions))
        context = Context(source, job.settings, self.meaning, budget, mapper, job.companions, job.prediction, job.terms)
        priors = candidates.prepared(context)
        refuse_if_too_large(source, priors, budget)
        choice = choose(source, priors)

        totals = Totals(dict(choice.findings))
        if self._keeps_some_known(source):
            totals.clipped = self._keep_known(source)
        finishes = [prior.finish for prior in priors if prior.finish]
        for piece in complete(source, choice, finishes, budget, self.output.deviation is not None, mapper):
            totals.add(piece, self._store(piece, source))
            del piece  # This frees its memory before the next one is solved.

        report = self._report(source, choice, totals)
        for prior in priors:
            report = prior.reported(report, context)
        return report

    def _measured(self, mapper: Mapper) -> Source:
        """Estimate the noise, unless it is given, and find the outliers."""
        settings, given = self.job.settings, self.job.given_noise
        noise = self.meaning.noise if given is None else given / (self.unit or 1)
        robust, keep_rare = settings["outliers"] is not False, settings["outliers"] is None
        source = measure(self.bands, Sample.of(self.bands), noise, robust, mapper, keep_rare)
        denoise = bool(settings["denoise"] and (source.noise.deviation.any() or settings["smoothness"]))
        return replace(source, denoise=denoise, margin=self.margin)

    def _keeps_some_known(self, source: Source) -> bool:
        """Whether some observed pixels may reach the output as they are.

        Even denoising keeps extreme values, pixels outside the area, and pixels that a noise map gives as exact.
        """
        image, has_extremes = self.bands.image, bool(self.bands.huge or len(source.extremes))
        return not source.denoise or has_extremes or image.area is not None or image.weight is not None

    def _keep_known(self, source: Source) -> int:
        """Start from the observed pixels, whose error bars are the noise. Return how many values were clipped."""
        bands = self.bands
        for window in strips(bands.image.pixels.shape) if self.output.deviation is not None else ():
            measurement = source.noise.added_to(bands.read(window))
            deviation = self.meaning.deviation(bands.restore(measurement.values), bands.deviation(measurement.scatter))
            self.output.put_deviation(window, self.channels, deviation)
        return self.output.copy(replace(self.job.image, area=bands.image.area), self.channels)

    def _replaces_huge(self) -> bool:
        """Values too large to take part in the fill are kept, except that denoising replaces markers such as 10³⁷."""
        settings = self.job.settings
        return bool(settings["outliers"] or (settings["denoise"] and self.bands.has_markers))

    def _extremes(self, source: Source) -> tuple[tuple[int, int], ...]:
        """Return the x and y of the values that look stray, but are kept."""
        places = source.extremes
        if self.bands.huge and not (self.bands.has_markers or self._replaces_huge()):
            places = np.vstack([self.bands.huge_places(), places])
        return tuple((x, y) for y, x in places.tolist() if source.core[1].start <= x < source.core[1].stop)

    def _store(self, piece: Piece, source: Source) -> int:
        """Write a solved piece into the output. Return how many values were clipped."""
        bands, clipped = self.bands, 0
        for core, place in piece.cores:
            owned, trusted = piece.owned[place] & bands.image.changeable(core), piece.trusted[place]
            # Gaps and outliers always change. Other observed pixels change if they are denoised and not exact.
            changed = owned & ~np.asarray(self.job.exact(core)) & (source.denoise | ~trusted)
            if bands.huge and not self._replaces_huge():
                changed &= bands.known(core) | bands.image.read(core)[1][..., bands.channels[0]]
            if len(source.extremes):
                changed &= ~source.is_extreme(core)
            coded = bands.restore(piece.image[:, *place])
            self.output.mark_filled(core, changed & ~trusted)
            if piece.variance is not None:
                deviation = self.meaning.deviation(coded, bands.deviation(piece.variance[:, *place]))
                self.output.put_deviation(core, self.channels, deviation, owned)
            clipped += self.output.put(core, self.channels, self.meaning.values(coded), changed)
        return clipped

    def _report(self, source: Source, choice: Choice, totals: Totals) -> Report:
        bands, counted, given = self.bands, self.bands.cropped(source.core), self.job.given_noise
        gaps, outliers, avoided = int(counted.gaps().sum()), source.outliers, self._avoided(source.core)
        estimate, truth = (bands.restore(each[:, None])[0] for each in (choice.estimate, choice.truth))

        def in_units(squares: "Array | float") -> float:
            return float(np.sqrt(np.mean(squares))) * bands.scale * self.unit

        return totals.report(
            observed=counted.observed + counted.huge + avoided,
            filled=max(gaps - counted.huge, 0),
            left=math.prod(counted.shape) - counted.observed - gaps - avoided,
            outliers=outliers + counted.huge * self._replaces_huge(),
            extremes=self._extremes(source),
            huge=counted.huge,
            denoised=source.denoise,
            noise=in_units(source.noise.deviation**2) if given is None else float(given),
            like_counts=self.job.settings["noise"] is None and self.meaning.noise is None and self._like_counts(),
            weights=choice.shares,
            gains=choice.gains,
            dropped_priors=choice.dropped,
            training_error=in_units(totals.misfit / len(bands.channels) / max(counted.observed - outliers, 1)),
            held_out_pixels=len(truth),
            held_out_error=self.meaning.error(estimate, truth, choice.importance) if len(truth) else None,
            coverage=choice.coverage,
            annealing=tuple((beta, change * bands.scale) for beta, change in totals.history),
        )

    def _avoided(self, core: Window) -> int:
        """Count the known pixels that --avoid hid from the model."""
        avoided = self.job.area.avoided
        if avoided is None:
            return 0
        pieces = (windows.shared(each, core) for each in strips(self.bands.shape))
        return sum(int(np.sum(avoided[at] & ~self.job.image.read(at)[1][..., self.channels[0]])) for at in pieces if at)

    def _like_counts(self) -> bool:
        pixels, missing = self.job.image.read(Sample.of(self.bands).windows[0])
        return looks_like_counts(pixels[..., self.channels[0]], ~missing[..., self.channels[0]])
