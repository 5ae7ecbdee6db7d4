"""The whole job: measure, choose the model, solve it, and write the result."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from recon.app.fill.job import Job
from recon.app.fill.output import Output
from recon.app.fill.report import NOTHING, Report, Totals, merged, seen_from, summed, with_others
from recon.common import Array, Grid, InputError, Window, strips
from recon.grids import windows
from recon.grids.mapped import Computed
from recon.grids.masked import MaskedImage
from recon.io.disk import allocate
from recon.io.raster import Limits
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
    job = job.without_damage()
    with threads.using(job.settings["threads"]):
        views = job.views()
        seen = [seen_from(each, _run(job.through(each), output.through(each), mapper, each.margin)) for each in views]
        report = summed(seen) if views else _run(job, output, mapper, 0)
    return replace(report, specks=job.specks, doubtful=job.doubtful)


def with_areas(job: Job, coded: MaskedImage, groups: list[Bands]) -> list[Bands]:
    """Give each group of channels the pixels that may change in it."""
    return [bands.within(job.area.of(coded, bands.channels[0], not job.alone)) for bands in groups]


def _run(job: Job, output: Output, mapper: Mapper, margin: int) -> Report:
    """Fill each group of channels that share their holes. `margin` columns on either side are only for wrapping."""
    meaning = job.meaning(output.image.dtype)
    groups = meaning.bands(meaning.coded(job.seen))
    if job.alone and not any(bands.observed for bands in groups):
        avoided = " or avoided" * (job.area.avoided is not None)
        raise InputError(f"Every pixel is missing{avoided}, so there is nothing to fill from.")
    groups = with_areas(job, meaning.coded(job.image), [*_scant_apart(job, meaning, groups)])
    job, expected = replace(job, settings=_decided(job, groups)), _expected(job, meaning)
    reports, empty = [], list[int]()
    for index, bands in enumerate(groups):
        channels = meaning.channels(bands.channels)
        empty += [] if bands.observed else channels
        if expected and set(channels) & set(job.scant):
            plain = replace(job, settings={**job.settings, "texture": False})
            report = _GroupFill(plain, meaning, bands.in_units_of(expected[0]), output, margin, expected).fill(mapper)
            names = tuple(side.name for side in presets.nearest(job.sides))
            reports.append(replace(report, made_from=names if report.filled else ()))
        elif bands.observed:
            reports.append(_GroupFill(job, meaning, bands, output, margin).fill(mapper))
        else:
            groups[index] = bands.within(np.broadcast_to(False, bands.shape))
            output.copy(replace(job.image, area=groups[index].image.area), channels)
    core = slice(0, job.image.shape[0]), slice(margin, job.image.shape[1] - margin)
    report = replace(merged(reports or [NOTHING]), empty_channels=tuple(channel + 1 for channel in sorted(empty)))
    if len(groups) == len(reports) == 1:
        return report
    areas = [(meaning.channels(bands.channels)[0], bands.image) for bands in groups]
    filled, left = _count_gaps(job.image, areas, core)
    return replace(report, filled=filled, left=left, observed=windows.area(core) - filled - left)


def _scant_apart(job: Job, meaning: Meaning, groups: list[Bands]) -> Iterator[Bands]:
    """Split the channels that only this page lacks from those that every page lacks."""
    for bands in groups:
        scant = np.array([meaning.channels([channel])[0] in job.scant for channel in bands.channels])
        if scant.any() and not scant.all():
            yield from (Bands.of(bands.image, np.compress(each, bands.channels).tolist()) for each in (scant, ~scant))
        else:
            yield bands


def _count_gaps(image: MaskedImage, groups: list[tuple[int, MaskedImage]], core: Window) -> tuple[int, int]:
    """How many pixels were filled in any group of channels, and how many others stay missing in any."""
    filled = left = 0
    for window in filter(None, (windows.shared(strip, core) for strip in strips(image.pixels.shape))):
        missing = image.read(window)[1]
        mended = np.any([missing[..., channel] & group.changeable(window) for channel, group in groups], axis=0)
        filled, left = filled + int(mended.sum()), left + int(np.sum(missing.any(2) & ~mended))
    return filled, left


def _expected(job: Job, meaning: Meaning) -> tuple[MaskedImage, Grid] | None:
    """For a page with scant data, predict the coded values and their deviations from the pages on either side."""
    if not (job.scant and job.sides):
        return None
    sides = [side._replace(image=meaning.coded(side.image)) for side in job.sides]
    values, deviations = allocate((2, *sides[0].image.pixels.shape), "f8", Limits.of(job.settings))
    presets.interpolate(sides, values, deviations)
    return MaskedImage(values), deviations


def wants_texture(settings: Settings, pixels: Grid) -> bool:
    """Whether to invent detail. The default is to do so in pictures, but not in measurements.

    Images of 8 bits are usually pictures, and so are colour scans of 16 bits.
    """
    if settings["texture"] is not None:
        return bool(settings["texture"])
    is_scan = settings["find_damage"] and pixels.dtype == "u2" and pixels.shape[2] in (3, 4)
    return bool((pixels.dtype == "u1" or is_scan) and settings["quality"] != "fast" and not settings["classes"])


def _decided(job: Job, groups: list[Bands]) -> Settings:
    """Return the settings with those defaults decided that depend on the image."""
    settings, noise = job.settings, job.settings["noise"]
    if settings["classes"]:  # What photographs look like says nothing of labels.
        return {**settings, "denoise": False, "outliers": False, "texture": False, "quality": "fast"}
    densities = (each.density_near_data for each in groups if each.observed)
    sparse = np.mean(list(densities)) < 0.5 if job.sparse is None else job.sparse
    denoise = bool(sparse if noise is None else noise) if settings["denoise"] is None else settings["denoise"]
    # Left at None, only widespread outliers are discounted. Pixels that may not change have none.
    outliers = settings["outliers"] if denoise and noise != 0 else bool(settings["outliers"])
    texture = wants_texture(settings, job.image.pixels)
    return {**settings, "denoise": denoise, "outliers": outliers, "texture": texture}


@dataclass(frozen=True, eq=False)
class _GroupFill:
    """The fill of one group of channels that share their holes."""

    job: Job
    meaning: Meaning
    bands: Bands
    output: Output
    margin: int
    expected: tuple[MaskedImage, Grid] | None = None

    @property
    def channels(self) -> list[int]:
        return self.meaning.channels(self.bands.channels)

    @property
    def unit(self) -> float:
        """The size of one unit of the coded values, in the data's units."""
        return self.meaning.slope(self.bands.offset)

    def fill(self, mapper: Mapper) -> Report:
        job, bands, settings = self.job, self.bands, self.job.settings
        references = [
            presets.Reference.of(f"reference {number}", each, placed, bands, Sample.of(bands).windows)
            for number, (each, placed) in enumerate(job.references, 1)
        ]
        source = self._with_other_pictures(self._measured(mapper), references)
        pixels = layout.pixel_budget(
            settings["max_memory"], len(bands.channels), presets.has_experts(settings), len(source.others)
        )
        candidates = presets.candidates(source, settings, job.query, job.terms, pixels, mapper)
        refuse_if_too_large(source, candidates, pixels)
        choice = choose(source, candidates)
        totals = Totals(dict(choice.findings))
        keeps_some = not source.denoise or bands.huge or len(source.extremes)
        if keeps_some or bands.image.area is not None or bands.image.weight is not None:
            totals.clipped = self._keep_known(source)
        grain = presets.grain(source, settings)
        for piece in complete(source, choice, grain, pixels, self.output.deviation is not None, mapper):
            totals.add(piece, self._store(piece, source))
            del piece  # This frees its memory before the next one is solved.
        report = with_others(self._report(source, choice, totals), references, bands.scale)
        if job.query and report.wide > report.under_parts:
            from recon.parts.find.rims import uncovered

            report = replace(report, uncovered=uncovered(source, job.query, report.parts))
        return report

    def _measured(self, mapper: Mapper) -> Source:
        settings, given = self.job.settings, self.job.given_noise
        noise = self.meaning.noise if given is None else given / (self.unit or 1)
        robust, keep_rare = settings["outliers"] is not False, settings["outliers"] is None
        source = measure(self.bands, Sample.of(self.bands), noise, robust, mapper, keep_rare)
        denoise = bool(settings["denoise"] and (source.noise.deviation.any() or settings["smoothness"]))
        return replace(source, denoise=denoise, margin=self.margin)

    def _with_other_pictures(self, source: Source, references: list[presets.Reference]) -> Source:
        job, coded = self.job, self.meaning.coded
        pages = [functools.partial(page.seen, coded(page.image), self.bands, near) for page, near in job.neighbours]
        return replace(
            source,
            others=(*(each.seen for each in references), *pages),
            reference=MaskedImage(Computed(self.bands.shape, references[0].moved.read)) if references else None,
            earlier=coded(job.sides[-1].image) if job.sides and job.settings["texture"] else None,
            expected=self.expected,
        )

    def _keep_known(self, source: Source) -> int:
        """Start from the observed pixels, whose error bars are the noise. Return how many values were clipped."""
        bands = self.bands
        for window in strips(bands.image.pixels.shape) if self.output.deviation is not None else ():
            seen = source.noise.added_to(bands.read(window))
            deviation = self.meaning.deviation(bands.restore(seen.values), bands.deviation(seen.scatter))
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
