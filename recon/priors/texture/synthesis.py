"""Annealing an OR over shifts for each patch of a hole, from coarse to fine (Wexler et al., 2007).

The E-step matches each patch with the known ones. In the M-step the overlapping patches vote: hot they are averaged,
and cold the nearest and best decides.
"""

from dataclasses import dataclass

import numpy as np

from recon.common import SEED, Array, Window
from recon.grids import windows
from recon.grids.morphology import dilate
from recon.model.filters import blur, spread_in
from recon.native import threads
from recon.priors.patches.grid import gaussian_window
from recon.priors.texture import kernels
from recon.priors.texture.kernels import FEATURES, SIDE
from recon.priors.texture.levels import Level
from recon.priors.texture.lines import with_lines

RUNS, COARSE_LEVELS = 8, 2  # from different random starts; their mean is the hot one
FIRST_ROUNDS, ROUNDS, LAST_ROUNDS = 8, 4, 2
NEAR = 4  # cells; past the coarse levels, shifts are only refined
UNSURE = 0.2  # weight of a guessed pixel beside a known one
FAR = 0.01  # share by which a cost grows for each cell of shift at the coarsest level
HOT_WINDOW, COLD_WINDOW = 2.5, 0.6  # deviations of the weights within a voting patch
SEAM = 3.0  # pixels; what is coarser is always averaged, or steps in brightness would show between patches
CALM = 0.015  # a rim with this share of detail, beside what the completions would change, counts as half smooth


@dataclass(frozen=True, eq=False)
class Shifts:
    """Where the patches of one level come from."""

    window: Window
    stride: int
    sources: Array  # (rows, columns, 2)
    costs: Array

    @classmethod
    def start(cls, level: Level, stride: int, rng: np.random.Generator, coarser: "Shifts | None") -> "Shifts":
        """From the level before, or at random."""
        window, touching = level.grid(stride)
        places = np.flatnonzero(level.usable)
        sources = np.stack(np.divmod(rng.choice(places, touching.shape), level.usable.shape[1]), axis=-1)
        if coarser:
            corners = np.moveaxis(np.indices(touching.shape), 0, 2) * stride + _corner(window)
            cells = np.rint(((corners - SIDE / 2) / 2 - _corner(coarser.window)) / coarser.stride).astype(int)
            cells = np.clip(cells, 0, np.subtract(coarser.costs.shape, 1))
            theirs = coarser.sources[cells[..., 0], cells[..., 1]]
            shifted = corners + 2 * (theirs - cells * coarser.stride - _corner(coarser.window))
            shifted = np.clip(shifted, 0, np.subtract(level.usable.shape, 1))
            usable = (theirs[..., 0] >= 0) & level.usable[shifted[..., 0], shifted[..., 1]]
            sources[usable] = shifted[usable]
            costs = np.where(usable, coarser.costs[cells[..., 0], cells[..., 1]], 1e9).astype("f4")
        else:
            costs = np.zeros(touching.shape, "f4")
        sources[~touching] = -1
        return cls(window, stride, sources, costs)

    def voted(self, planes: Array, level: Level, spread: float, relit: bool = False) -> Array:
        """`planes` in the window, with the patches' vote in the hole and on its rim. Outer and good ones say more.

        If `relit`, the vote's error on the rim is spread inwards and taken off.
        """
        touching = self.sources[..., 0] >= 0
        middles = level.depth[self.window][SIDE // 2 :: self.stride, SIDE // 2 :: self.stride]
        usual = np.quantile(self.costs[touching], 0.75) + 1e-12
        depth = middles[: touching.shape[0], : touching.shape[1]]
        says = np.exp(-np.minimum(self.costs / usual, 20) - 0.25 * np.minimum(depth, 40)).astype("f4")
        own, hole = planes[self.window], level.hole[self.window]
        sums, totals = np.zeros(own.shape, "f4"), np.zeros(own.shape[:2], "f4")
        kernels.vote(planes, self.stride, self.sources, says, gaussian_window(SIDE, spread), sums, totals)
        vote = np.divide(sums, totals[..., None], out=own.copy(), where=totals[..., None] > 0)
        rim = dilate(hole, 3) & level.known[self.window]
        if relit:
            vote += np.moveaxis(blur(spread_in(np.moveaxis(own - vote, 2, 0) * rim, rim), 1.5), 0, 2)
        return np.where((hole if relit else hole | rim)[..., None], vote, own)


def _corner(window: Window) -> Array:
    return np.array([window[0].start, window[1].start])


def _annealed(levels: list[Level], shifts: Shifts | None, seed: int, done: int = 0) -> Shifts:
    """Through the levels after the first `done`."""
    rng = np.random.default_rng([SEED, seed, done])
    for index, level in list(enumerate(levels))[done:]:
        features, first = level.features.copy(), shifts is None
        shifts = Shifts.start(level, 1 if first else 2, rng, shifts)
        weights = np.where(level.known, np.float32(1), np.float32(UNSURE) * level.hole).repeat(FEATURES, 1)
        radius = max(level.hole.shape) if index < COARSE_LEVELS else NEAR
        for round_ in range(FIRST_ROUNDS if first else ROUNDS if index < COARSE_LEVELS else LAST_ROUNDS):
            if round_ or not first:
                vote = shifts.voted(features, level, HOT_WINDOW)
                np.copyto(features[shifts.window], vote, where=level.hole[shifts.window][..., None])
            grid = (_corner(shifts.window), shifts.stride, shifts.sources, shifts.costs)
            for sweep in 2 * int(rng.integers(2**29)) + np.arange(2):
                flat = features.reshape(len(features), -1)
                kernels.match(flat, weights, level.usable, *grid, radius, int(sweep), FAR / 2**index)
    assert shifts is not None
    return shifts


def synthesise(levels: list[Level], picture: Array, seed: int) -> tuple[Window, Array, Array]:
    """In a window about the hole: one sharp completion, and the mean of several; each (channels, height, width).

    The several go through the coarse levels only. The most usual of them is carried on to the finest.
    """
    levels = [with_lines(levels[0]), *levels[1:]]
    coarse, finest = levels[: min(max(len(levels) - 1, 1), COARSE_LEVELS)], levels[-1]
    runs = list(threads.each(lambda run: _annealed(coarse, None, RUNS * seed + run), range(RUNS)))
    completions = np.repeat(coarse[-1].planes[None], RUNS, 0)
    for completion, run in zip(completions, runs):
        completion[run.window] = run.voted(coarse[-1].planes, coarse[-1], HOT_WINDOW, relit=True)
    usual = int(np.argmin(np.sum((completions - completions.mean(0)) ** 2, axis=(1, 2, 3))))
    shifts = _annealed(levels, runs[usual], RUNS * seed + usual, len(coarse))

    soft = np.ascontiguousarray(np.moveaxis(blur(np.moveaxis(finest.planes, 2, 0), SEAM), 0, 2))
    sharp = shifts.voted(finest.planes - soft, finest, COLD_WINDOW) + shifts.voted(soft, finest, HOT_WINDOW)
    whole, factor = finest.planes.copy(), 2 ** (len(levels) - len(coarse))
    whole[shifts.window] = sharp
    whole = np.moveaxis(whole, 2, 0)
    lack = _mean(np.moveaxis(completions, 3, 1), coarse[-1]) - windows.block_sums(whole, factor) / factor**2
    window = windows.shared(shifts.window, windows.whole(picture.shape[1:])) or shifts.window
    enlarged = lack[:, *np.ix_(*(np.arange(span.start, span.stop) // factor for span in window))]
    return window, whole[:, *window], whole[:, *window] + blur(enlarged, factor / 2)


def _mean(completions: Array, level: Level) -> Array:
    """The smooth fill is as good a guess where the completions disagree, and a better one if all around is smooth."""
    smooth = np.moveaxis(level.planes, 2, 0)
    change = completions.mean(0) - smooth
    spread, apart = blur(np.stack([completions.var(0).sum(0), np.sum(change**2, axis=0)]), 1.5)
    busy = np.sum((smooth - blur(smooth, 1.0)) ** 2, axis=0)[dilate(level.hole, 9) & ~level.hole].mean()
    structure = (busy / (apart[level.hole].mean() + 1e-12)) ** 2
    return np.asarray(smooth + structure / (structure + CALM**2) * apart / (apart + spread + 1e-12) * change)
