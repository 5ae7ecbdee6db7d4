"""Pages that are neighbours in time or depth: the order in which they are filled, and those that have no data."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recon.app.fill.job import Job
from recon.app.fill.output import Output
from recon.app.fill.report import Report
from recon.app.fill.run import run
from recon.common import Array, InputError, Window, strips
from recon.grids import windows
from recon.grids.masked import MaskedImage
from recon.model.area import Area
from recon.model.filters import blur
from recon.native import threads
from recon.native.mapper import Mapper
from recon.pose import flow
from recon.priors.presets import Page

POOLED, FOLLOWED, FARTHEST = 4, 2, 40  # pages each way: that are pooled, followed in their motion, and looked through
ALIKE = 10  # far pages that are asked
PIECE, MARGIN = 2**20, 60  # pixels of a lost page that are made at once, and those around them
SIDE, REACH = 8, 3.0  # pixels: of the patches that follow its motion, and over which their misfit is averaged


@dataclass(frozen=True)
class Series:
    """Each function takes one of the `pages`. Only a window of pages is held at a time."""

    pages: Sequence[int]
    name: Callable[[int], str]
    job: Callable[[int], Job]
    output: Callable[[int], Output]


def _has_data(image: MaskedImage) -> bool:
    return any(not image.read(window)[1].all() for window in strips(image.pixels.shape))


def fill_series(series: Series, mapper: Mapper) -> Iterator[tuple[int, Report]]:
    """Each page once it is filled. One without data waits for the next that has some."""
    pages = series.pages

    def by_place(function: Callable[[int], Any]) -> Callable[[int], Any]:
        return lambda index: function(pages[index])

    own = Series(range(len(pages)), by_place(series.name), by_place(series.job), by_place(series.output))
    return ((pages[index], report) for index, report in _in_order(own, mapper))


def _in_order(series: Series, mapper: Mapper) -> Iterator[tuple[int, Report]]:
    held = functools.lru_cache(2 * POOLED + ALIKE + 2)
    job = held(series.job)
    page = held(lambda index: Page(series.name(index), job(index).seen))

    @functools.lru_cache(2 * FARTHEST + 2)
    def gist(index: int) -> "Array | None":
        return page(index).gist() if _has_data(job(index).image) else None

    finished, waiting = list[tuple[int, MaskedImage]](), list[int]()
    for index in series.pages:
        if gist(index) is None:
            waiting.append(index)
            continue
        output, fast = series.output(index), job(index).settings["quality"] == "fast"
        chosen = _neighbours(index, len(series.pages), gist, page(index).sparse, fast)
        neighbours, earlier = tuple((page(each), near) for each, near in chosen), finished[-1][1] if finished else None
        try:
            report = run(replace(job(index), neighbours=neighbours, earlier=earlier), output, mapper)
        except InputError as error:
            raise InputError(f"{series.name(index)}: {error}") from error
        finished = [*finished[-1:], (index, MaskedImage(output.image, output.left))]
        if len(finished) > 1:
            yield from ((each, _made(each, job(each), finished, series, report)) for each in waiting)
            waiting = []
        yield index, report
    if not finished:
        raise InputError("Every pixel of every page is missing, so there is nothing to fill from.")
    yield from ((each, _made(each, job(each), finished, series, report)) for each in waiting)


def _promise(own: Array, other: Array) -> float:
    """Of two gists: their squared correlation, counted for less if the other lacks the same places."""
    both, gaps = np.isfinite(own + other), np.isnan(own)
    a, b, seen = own[both], other[both], np.isfinite(other[gaps]).mean() if gaps.any() else 1
    return float((a @ b) ** 2 / ((a @ a) * (b @ b) + 1e-30) * np.sqrt(seen * both.sum()))


def _neighbours(
    index: int, count: int, gist: Callable[[int], "Array | None"], sparse: bool, fast: bool
) -> list[tuple[int, bool]]:
    """Each with whether it is near. Sparse pages have no others; else the far ones that are most alike join."""
    near, far, reach = list[int](), list[tuple[float, int]](), (POOLED if sparse else FOLLOWED) // (1 + fast)
    for side in (range(index - 1, -1, -1), range(index + 1, count)):
        pages = (each for each in side[:FARTHEST] if gist(each) is not None)
        near += itertools.islice(pages, reach)
        far += [] if sparse else [(_promise(np.asarray(gist(index)), np.asarray(gist(each))), each) for each in pages]
    best = sorted(far, reverse=True)[: ALIKE // (1 + fast)]
    return [(each, True) for each in near] + [(each, False) for promise, each in best if promise > 0]


def _between(first: Array, second: Array, share: float) -> tuple[Array, Array]:
    """The picture `share` of the way from one to the other, and how far the two differ there."""
    seen = np.isfinite(first) & np.isfinite(second)
    level, unit = (first[seen].mean(), first[seen].std() or 1) if seen.any() else (0, 1)
    a, b = (((each - level) / unit).astype("f4") for each in (first, second))
    field = flow.flow(flow.pyramid(a.mean(0), SIDE), flow.pyramid(b.mean(0), SIDE), SIDE, share)
    total, squares, weights = np.zeros((3, *a.shape))
    for one, other, favour in ((a, b, 0.3), (flow.moved(a, -share * field), flow.moved(b, (1 - share) * field), 1)):
        one, other = np.where(np.isnan(one), other, one), np.where(np.isnan(other), one, other)
        apart = np.nan_to_num(one - other)
        misfit = blur(np.sum((apart - blur(apart, 4 * REACH)) ** 2, 0), REACH)
        weight = favour * np.isfinite(one) / (misfit + 0.05 * misfit.mean() + 1e-12) ** 2
        total, squares = total + weight * np.nan_to_num(one - share * apart), squares + weight * blur(apart**2, REACH)
        weights += weight
    with np.errstate(invalid="ignore"):
        mean, apart = total / weights, np.sqrt(squares / weights + 0.3 * blur(np.nan_to_num(a - b) ** 2, REACH))
    return level + unit * mean, unit * apart


def _lost_piece(index: int, sides: list[tuple[int, MaskedImage]], window: Window, blends: bool) -> tuple[Array, Array]:
    """Its values and their deviations, each (channels, height, width). At an end it repeats the nearest page."""
    (start, first), (end, second) = sides[0], sides[-1]
    a, b = first.floats(window), second.floats(window)
    share = (index - start) / max(end - start, 1)
    if 0 < share < 1 and blends:
        values, apart = _between(a, b, share)
        return values, apart * np.sqrt(share * (1 - share))
    apart = np.sqrt(blur(np.nan_to_num(a - b) ** 2, REACH)) if end > start else np.full(a.shape, np.nanstd(a))
    return a if share < 0.5 else b, apart * np.sqrt(min(abs(index - start), abs(index - end)) / max(end - start, 1))


def _made(index: int, job: Job, sides: list[tuple[int, MaskedImage]], series: Series, like: Report) -> Report:
    """A page without data, from the filled pages on either side."""
    image, output, channels = job.image, series.output(index), list(range(job.image.pixels.shape[2]))
    area = Area(job.area.within).of(image, 0)
    wanted, clipped = np.zeros(image.shape, bool), 0
    blends = not (job.settings["classes"] or job.settings["period"] or job.mosaic)
    with threads.using(job.settings["threads"]):
        for core in windows.cut(image.shape, PIECE, MARGIN):
            window = windows.widened(core, MARGIN, image.shape)
            pieces = _lost_piece(index, sides, window, blends)
            values, deviation = (np.moveaxis(each[:, *windows.within(core, window)], 0, 2) for each in pieces)
            wanted[core] = np.isfinite(values).all(2) & (True if area is None else area[core])
            clipped += output.put(core, channels, np.nan_to_num(values), wanted[core])
            output.put_deviation(core, channels, deviation)
            output.mark_filled(core, wanted[core])
    output.leave(replace(image, area=wanted))
    filled, inside = int(wanted.sum()), sides[0][0] < index < sides[-1][0]
    used = sides if inside and blends else [min(sides, key=lambda side: abs(side[0] - index))]
    plain = Report(0, filled, 0, clipped, False, like.noise, like.smoothness, {}, 0.0, 0, None, None, True, (), 0)
    return replace(plain, left=wanted.size - filled, made_from=tuple(series.name(number) for number, _ in used))
