"""Pages that are neighbours in time or depth: what holds for all of them, and the order in which they are filled."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from recon.app.fill.damage import Marks, without_damage
from recon.app.fill.job import Job
from recon.app.fill.output import Output
from recon.app.fill.run import fill, fill_alone
from recon.app.series.neighbours import FARTHEST, POOLED, SIMILAR, descriptor, neighbours
from recon.app.series.prediction import Side, nearest, predict
from recon.common import Array, InputError
from recon.grids.masked import MaskedImage
from recon.grids.units import Units
from recon.model.bands import Bands
from recon.model.inputs import Companion, Role
from recon.model.meaning import least_value
from recon.model.report import Report
from recon.native.mapper import Mapper
from recon.native.progress import progress

PAGES_HELD = 2 * POOLED + SIMILAR + 2  # This many pages stay open, which is enough for one page and all its neighbours.
# In either of two cases, a page has too few data to fit its neighbours' weights. The limits were chosen by trial.
MIN_BLOCK_FRACTION = 0.25  # Its data touch under this fraction of the blocks that the best page's do.
MIN_PIXEL_FRACTION = 0.1  # Or it has under this fraction of the best page's pixels, and under ENOUGH_PIXELS.
ENOUGH_PIXELS = 1000  # This many known pixels are enough to set some aside for validation.


@dataclass(frozen=True, eq=False)
class Page:
    """A job, with what relates it to the other pages."""

    job: Job
    units: Units = Units()
    position: float | None = None  # Its time or depth, if the file gives one.


@dataclass(frozen=True)
class Series:
    """Pages to fill. Each function takes a page's number, so that only some pages need be held at a time."""

    lines: Sequence[Sequence[int]]  # Each lists pages that are neighbours, such as the dates of one depth.
    page: Callable[[int], Page]
    output: Callable[[int], Output]
    name: Callable[[int], str] = lambda page: f"page {page + 1}"


@dataclass(frozen=True, eq=False)
class _Survey:
    """What a first look at one page shows."""

    counts: Array  # The known pixels of each channel.
    blocks: Array  # The blocks that hold some of them.
    density: float
    has_negatives: bool
    position: float | None

    @classmethod
    def of(cls, page: Page) -> "_Survey":
        job = page.job
        groups = job.with_areas(job.image, Bands.all_of(job.usable))
        counts, blocks = np.zeros((2, job.image.pixels.shape[2]))
        for bands in groups:
            counts[bands.channels], blocks[bands.channels] = bands.observed, np.count_nonzero(bands.counts)
        density = float(np.mean([bands.density_near_data for bands in groups if bands.observed] or 0))
        return cls(counts, blocks, density, bool(job.settings["period"]) and least_value(job.image) < 0, page.position)


@dataclass(frozen=True)
class _Shared:
    """What the survey decides once for all pages."""

    sparse: bool  # Whether under half of the pixels are known, which by default has them denoised.
    signed: bool  # Whether any angle is negative.
    has_data: set[int]
    scant: dict[int, tuple[int, ...]]  # The channels of each page that have next to no data.


def fill_stack(series: Series, mapper: Mapper) -> list[Report]:
    """Fill the one or more pages of an array or a file. Return their reports in the order of the pages."""
    count = sum(map(len, series.lines))
    if count == 1:
        return [fill_alone(series.page(0).job, series.output(0), mapper)]
    reports = dict(progress(fill_series(series, mapper), count, "page"))
    return [reports[page] for page in range(count)]


def fill_series(series: Series, mapper: Mapper) -> Iterator[tuple[int, Report]]:
    """Survey all pages, and return an iterator that fills them and gives each one's number and report."""
    surveys = {page: _Survey.of(series.page(page)) for line in series.lines for page in line}
    if not any(each.counts.any() for each in surveys.values()):
        raise InputError("Every pixel of every page is missing, so there is nothing to fill from.")
    scant = dict[int, Array]()
    for line in series.lines:
        counts, blocks = np.array([(surveys[page].counts, surveys[page].blocks) for page in line]).swapaxes(0, 1)
        few = counts < np.minimum(MIN_PIXEL_FRACTION * counts.max(0), ENOUGH_PIXELS)
        scant |= zip(line, few | (blocks < MIN_BLOCK_FRACTION * blocks.max(0)))
    densities = [each.density for page, each in surveys.items() if each.counts.any() and not scant[page].all()]
    shared = _Shared(
        sparse=bool(np.mean(densities) < 0.5),
        signed=any(each.has_negatives for each in surveys.values()),
        has_data={page for page, each in surveys.items() if each.counts.any()},
        scant={page: tuple(np.flatnonzero(channels).tolist()) for page, channels in scant.items()},
    )
    lines = (_Line(series, _positions(line, surveys), shared, mapper) for line in series.lines)
    return itertools.chain.from_iterable(line.filled() for line in lines)


def _positions(line: Sequence[int], surveys: dict[int, _Survey]) -> dict[int, float]:
    """The pages in order, each with its time or depth. They are evenly spaced unless each states one of its own."""
    stated = np.array([surveys[page].position for page in line], "f8")
    if not np.isfinite(stated).all() or len(set(stated)) < len(line):
        stated = np.arange(len(line), dtype="f8")
    return {line[index]: float(stated[index]) for index in np.argsort(stated)}


class _Line:
    """One line of neighbouring pages. It gives each page its companions, and hands it to the one fill."""

    def __init__(self, series: Series, positions: dict[int, float], shared: _Shared, mapper: Mapper) -> None:
        self.series, self.positions, self.shared, self.mapper = series, positions, shared, mapper
        self.order = list(positions)
        self.finished = list[tuple[int, Units, MaskedImage]]()  # The last two pages filled from data of their own.
        self.given = functools.lru_cache(4)(series.page)
        self.cleaned = functools.lru_cache(PAGES_HELD)(self._without_damage)
        self.companion = functools.lru_cache(PAGES_HELD)(self._companion)
        self.descriptor = functools.lru_cache(2 * FARTHEST + 2)(lambda number: descriptor(self.companion(number).image))

    def filled(self) -> Iterator[tuple[int, Report]]:
        """Fill the pages in order. A page with scant data waits until the pages on either side of it are filled."""
        waiting = list[int]()
        for number in self.order:
            if self.shared.scant[number]:
                waiting.append(number)
                continue
            yield self._fill(number)
            if len(self.finished) > 1:
                yield from map(self._fill, waiting)
                waiting.clear()
        yield from map(self._fill, waiting)

    def _ways(self, number: int) -> tuple[list[int], list[int]]:
        """Return the earlier pages and the later ones, the nearest first."""
        at = self.order.index(number)
        return self.order[:at][::-1], self.order[at + 1 :]

    def _without_damage(self, number: int) -> tuple[Page, Marks]:
        page = self.given(number)
        beside = [self.given(way[0]) for way in self._ways(number) if way and page.job.settings["find_damage"]]
        job, marks = without_damage(page.job, [each.units.converted(each.job.image, page.units) for each in beside])
        return replace(page, job=job), marks

    def _companion(self, number: int) -> Companion:
        return Companion(self.series.name(number), self.cleaned(number)[0].job.usable, Role.NEAR_PAGE)

    def _neighbours(self, number: int, page: Page) -> Iterator[Companion]:
        if number not in self.shared.has_data:
            return
        ways = [[each for each in way if each in self.shared.has_data] for way in self._ways(number)]
        is_fast = page.job.settings["quality"] == "fast"
        for other, role in neighbours(number, ways, self.descriptor, self.companion(number).sparse, is_fast):
            theirs = self.companion(other)
            converted = theirs.showing(self.cleaned(other)[0].units.converted(theirs.image, page.units))
            yield converted if role is converted.role else replace(converted, role=role)

    def _fill(self, number: int) -> tuple[int, Report]:
        (page, marks), output = self.cleaned(number), self.series.output(number)
        sides = [
            Side(
                self.series.name(each),
                units.converted(image, page.units),
                self.positions[each] - self.positions[number],
            )
            for each, units, image in self.finished
        ]
        companions = (*page.job.companions, *self._neighbours(number, page))
        companions += tuple(Companion(side.name, side.image, Role.PREVIOUS_RESULT) for side in sides[-1:])
        job, scant = replace(page.job, companions=companions), self.shared.scant[number]
        if job.settings["denoise"] is None and job.settings["noise"] is None:
            job = replace(job, settings={**job.settings, "denoise": self.shared.sparse})
        try:
            meaning = job.meaning(output.image.dtype, [side.image for side in sides if scant], self.shared.signed)
            if scant and sides:
                job = replace(job, prediction=predict(job, meaning, sides, scant))
            report = fill(job, meaning, output, self.mapper)
        except InputError as error:
            raise error.about(self.series.name(number)) from error
        if job.prediction and report.filled:
            report = replace(report, made_from=tuple(side.name for side in nearest(sides)))
        if not scant:
            result = job.hiding_avoided(MaskedImage(output.image, output.left))
            self.finished = [*self.finished[-1:], (number, page.units, result)]
        return number, marks.reported(report)
