"""Pages that are neighbours in time or depth: what holds for all of them, and the order in which they are filled."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from recon.app.fill.job import Job
from recon.app.fill.output import Output
from recon.app.fill.report import Report
from recon.app.fill.run import run, with_areas
from recon.common import Array, InputError
from recon.grids.masked import MaskedImage
from recon.model.bands import Bands
from recon.model.meaning import least_value
from recon.native.mapper import Mapper
from recon.native.progress import progress
from recon.priors.presets import Page, Side

POOLED = 4  # A sparse page pools the samples of this many pages each way.
FOLLOWED = 2  # Any other page follows the motion of this many pages each way.
ALIKE = 10  # Such a page also borrows from this many farther pages, those most like it.
FARTHEST = 40  # Those are sought among this many pages each way.
PAGES_HELD = 2 * POOLED + ALIKE + 2  # This many pages stay open, which is enough for one page and all its neighbours.
# A page has scant data, and cannot tell what its neighbours are worth, in either of two cases.
LEAST_GROUND = 0.25  # Its data touch under this share of the blocks that the best page's do.
LEAST_SHARE = 0.1  # Or it has under this share of the best page's pixels, and too few to hold some back.
ENOUGH_PIXELS = 1000  # This many known pixels are enough to hold some back.


@dataclass(frozen=True)
class Series:
    """Pages to fill. Each function takes a page's number, so that only some pages need be held at a time."""

    lines: Sequence[Sequence[int]]  # Each lists pages that are neighbours, such as the dates of one depth.
    job: Callable[[int], Job]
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
    def of(cls, job: Job) -> "_Survey":
        groups = with_areas(job, job.image, Bands.all_of(job.seen))
        counts, blocks = np.zeros((2, job.image.pixels.shape[2]))
        for bands in groups:
            counts[bands.channels], blocks[bands.channels] = bands.observed, np.count_nonzero(bands.counts)
        density = float(np.mean([bands.density_near_data for bands in groups if bands.observed] or 0))
        return cls(counts, blocks, density, bool(job.settings["period"]) and least_value(job.image) < 0, job.position)


def fill_stack(series: Series, mapper: Mapper) -> list[Report]:
    """Fill the one or more pages of an array or a file. Return their reports in the order of the pages."""
    count = sum(map(len, series.lines))
    if count == 1:
        return [run(series.job(0), series.output(0), mapper)]
    reports = dict(progress(fill_series(series, mapper), count, "page"))
    return [reports[page] for page in range(count)]


def fill_series(series: Series, mapper: Mapper) -> Iterator[tuple[int, Report]]:
    """Survey all pages, and return an iterator that fills them and gives each one's number and report."""
    surveys = {page: _Survey.of(replace(series.job(page), alone=False)) for line in series.lines for page in line}
    if not any(each.counts.any() for each in surveys.values()):
        raise InputError("Every pixel of every page is missing, so there is nothing to fill from.")
    scant = dict[int, Array]()
    for line in series.lines:
        counts, blocks = np.array([(surveys[page].counts, surveys[page].blocks) for page in line]).swapaxes(0, 1)
        few = counts < np.minimum(LEAST_SHARE * counts.max(0), ENOUGH_PIXELS)
        scant |= zip(line, few | (blocks < LEAST_GROUND * blocks.max(0)))
    densities = [each.density for page, each in surveys.items() if each.counts.any() and not scant[page].all()]
    sparse = bool(np.mean(densities) < 0.5)
    centred = any(each.has_negatives for each in surveys.values())

    def job(page: int) -> Job:
        decided = replace(series.job(page), alone=False, sparse=sparse, centred=centred)
        return replace(decided, scant=tuple(np.flatnonzero(scant[page]).tolist()))

    lines = (_positions(line, surveys) for line in series.lines)
    return itertools.chain.from_iterable(_in_order(replace(series, job=job), each, surveys, mapper) for each in lines)


def _positions(line: Sequence[int], surveys: dict[int, _Survey]) -> dict[int, float]:
    """The pages in order, each with its time or depth. They are evenly spaced unless each states one of its own."""
    stated = np.array([surveys[page].position for page in line], "f8")
    if not np.isfinite(stated).all() or len(set(stated)) < len(line):
        stated = np.arange(len(line), dtype="f8")
    return {line[index]: float(stated[index]) for index in np.argsort(stated)}


def _in_order(
    series: Series, positions: dict[int, float], surveys: dict[int, _Survey], mapper: Mapper
) -> Iterator[tuple[int, Report]]:
    """Fill one line of pages. A page with scant data waits until the pages on either side of it are filled."""
    pages, held = list(positions), functools.lru_cache(PAGES_HELD)
    given = functools.lru_cache(4)(series.job)

    @held
    def job(page: int) -> Job:
        own, at = given(page), pages.index(page)
        beside = map(given, pages[max(at - 1, 0) : at] + pages[at + 1 : at + 2] if own.settings["find_damage"] else ())
        return own.without_damage([each.units.converted(each.image, own.units) for each in beside])

    picture = held(lambda page: Page(series.name(page), job(page).seen))
    gist = functools.lru_cache(2 * FARTHEST + 2)(lambda page: picture(page).gist())
    finished = list[tuple[int, Job, MaskedImage]]()  # The last two pages that were filled from data of their own.
    waiting = list[int]()

    def fill(page: int) -> tuple[int, Report]:
        own, output, at = job(page), series.output(page), pages.index(page)
        ways = [[each for each in way if surveys[each].counts.any()] for way in (pages[:at][::-1], pages[at + 1 :])]
        chosen = _neighbours(page, ways, gist, picture(page).sparse, own) if surveys[page].counts.any() else []
        neighbours = tuple((picture(each).converted(job(each).units, own.units), near) for each, near in chosen)
        sides = [
            Side(series.name(each), theirs.units.converted(image, own.units), positions[each] - positions[page])
            for each, theirs, image in finished
        ]
        try:
            report = run(replace(own, neighbours=neighbours, sides=tuple(sides)), output, mapper)
        except InputError as error:
            raise InputError(f"{series.name(page)}: {error}") from error
        if not own.scant:
            finished[:] = [*finished[-1:], (page, own, own.hiding_avoided(MaskedImage(output.image, output.left)))]
        return page, report

    for page in pages:
        if job(page).scant:
            waiting.append(page)
            continue
        yield fill(page)
        if len(finished) > 1:
            yield from map(fill, waiting)
            waiting.clear()
    yield from map(fill, waiting)


def _likeness(own: Array, other: Array) -> float:
    """The squared correlation of two pages' thumbnails. It counts for less if the other lacks the same places."""
    both, gaps = np.isfinite(own + other), np.isnan(own)
    a, b = own[both], other[both]
    seen = np.isfinite(other[gaps]).mean() if gaps.any() else 1
    return float((a @ b) ** 2 / ((a @ a) * (b @ b) + 1e-30) * np.sqrt(seen * both.sum()))


def _neighbours(
    page: int, ways: list[list[int]], gist: Callable[[int], Array], sparse: bool, job: Job
) -> list[tuple[int, bool]]:
    """Choose the pages to borrow from, and say of each whether it is near.

    The two `ways` list the earlier and the later pages that have data, the nearest first.
    """
    thrift = 2 if job.settings["quality"] == "fast" else 1  # A fast fill uses half as many pages.
    reach = (POOLED if sparse else FOLLOWED) // thrift
    near = [each for way in ways for each in way[:reach]]
    far = [] if sparse else [(_likeness(gist(page), gist(each)), each) for way in ways for each in way[reach:FARTHEST]]
    best = sorted(far, reverse=True)[: ALIKE // thrift]
    return [(each, True) for each in near] + [(each, False) for likeness, each in best if likeness > 0]
