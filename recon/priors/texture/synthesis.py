"""Annealing an OR over shifts for each patch of a hole, from coarse to fine (Wexler et al., 2007).

The E-step matches each patch with the known ones. In the M-step the overlapping patches vote: hot they are averaged,
and cold the nearest and best decides.
"""

from dataclasses import dataclass

import numpy as np

from recon.common import SEED, Array, Shape, Window
from recon.grids import windows
from recon.grids.morphology import dilate
from recon.model.filters import blur
from recon.native import threads
from recon.patches.grid import gaussian_window
from recon.priors.texture import kernels
from recon.priors.texture.kernels import FEATURES, SIDE
from recon.priors.texture.levels import Level
from recon.priors.texture.lines import with_lines

# These constants are empirical, unless their comment gives a source.
RUNS = 8  # So many runs start at random, and their mean stands for the hot solution.
DIRECTIONS, QUICK_DIRECTIONS = 40, 12  # Edges that cross the hole are sought in so many directions.
COARSE_LEVELS = 2  # On so many of the coarsest levels, a patch may come from anywhere.
NEAR = 4  # On the finer ones, its source moves by at most this many cells.
# Matching and voting take turns so many times: on the first level, on other coarse ones, and on the rest.
ROUNDS = (8, 4, 2)
GUESS_WEIGHT = 0.2  # In a match, a guessed pixel has this weight beside a known one.
FAR = 0.01  # Near things are more alike, so a cost grows by this fraction for each coarsest cell of shift.
DEPTH_DECAY = 0.45  # A patch's vote falls by this many nats for each cell from the boundary.
# A voting patch is weighed by a Gaussian of so many pixels: wide where votes blend, narrow where the nearest decides.
HOT_WINDOW = 2.5
COLD_WINDOW = 0.6
SEAM = 3.0  # What is coarser than this many pixels is always blended, or steps would show between patches.


@dataclass(frozen=True, eq=False)
class Shifts:
    """Where the patches of one level come from."""

    window: Window  # The patches span this window, on a grid of `stride`.
    stride: int
    sources: Array  # (rows, columns, 2): the corner of each patch's source, or −1 if it does not touch the hole.
    costs: Array  # (rows, columns): how badly each source fits.

    @classmethod
    def start(cls, level: Level, stride: int, rng: np.random.Generator, coarser: "Shifts | None") -> "Shifts":
        """Take over the shifts of the `coarser` level, doubled. Patches that get no usable one start at random."""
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

    def voted(self, planes: Array, level: Level, spread: float) -> Array:
        """Return `planes` in the window, with the patches' vote in the hole and on its boundary.

        Patches that fit well, and those near the boundary, have more weight.
        """
        touching = self.sources[..., 0] >= 0
        middles = level.depth[self.window][SIDE // 2 :: self.stride, SIDE // 2 :: self.stride]
        usual = np.quantile(self.costs[touching], 0.75) + 1e-12
        depth = middles[: touching.shape[0], : touching.shape[1]]
        says = np.exp(-np.minimum(self.costs / usual, 20) - DEPTH_DECAY * np.minimum(depth, 40)).astype("f4")
        own, hole = planes[self.window], level.hole[self.window]
        sums, totals = np.zeros(own.shape, "f4"), np.zeros(own.shape[:2], "f4")
        kernels.vote(planes, self.stride, self.sources, says, gaussian_window(SIDE, spread), sums, totals)
        vote = np.divide(sums, totals[..., None], out=own.copy(), where=totals[..., None] > 0)
        boundary = dilate(hole, 3) & level.known[self.window]
        return np.where((hole | boundary)[..., None], vote, own)


def _corner(window: Window) -> Array:
    return np.array([window[0].start, window[1].start])


def _annealed(levels: list[Level], shifts: Shifts | None, seed: int, done: int = 0) -> Shifts:
    """Match and vote on each level after the first `done`, and return the shifts of the last."""
    rng = np.random.default_rng([SEED, seed, done])
    for index, level in list(enumerate(levels))[done:]:
        features, first = level.features.copy(), shifts is None
        shifts = Shifts.start(level, 1 if first else 2, rng, shifts)
        weights = np.where(level.known, np.float32(1), np.float32(GUESS_WEIGHT) * level.hole).repeat(FEATURES, 1)
        radius = max(level.hole.shape) if index < COARSE_LEVELS else NEAR
        for round_ in range(ROUNDS[0 if first else 1 if index < COARSE_LEVELS else 2]):
            if round_ or not first:
                vote = shifts.voted(features, level, HOT_WINDOW)
                np.copyto(features[shifts.window], vote, where=level.hole[shifts.window][..., None])
            grid = (_corner(shifts.window), shifts.stride, shifts.sources, shifts.costs)
            for sweep in 2 * int(rng.integers(2**29)) + np.arange(2):
                flat = features.reshape(len(features), -1)
                kernels.match(flat, weights, level.usable, *grid, radius, int(sweep), FAR / 2**index)
    assert shifts is not None
    return shifts


def synthesise(levels: list[Level], shape: Shape, seed: int, is_quick: bool = False) -> tuple[Window, Array, Array]:
    """Return a window about the hole, and in it one sharp completion and the mean of several.

    The several go through the coarse levels only. The one nearest to their mean is carried on to the finest.
    If it `is_quick` there is only one, and fewer directions are tried for edges.
    """
    levels, count = (
        [with_lines(levels[0], QUICK_DIRECTIONS if is_quick else DIRECTIONS), *levels[1:]],
        1 if is_quick else RUNS,
    )
    coarse, finest = levels[: min(max(len(levels) - 1, 1), COARSE_LEVELS)], levels[-1]
    runs = list(threads.each(lambda run: _annealed(coarse, None, RUNS * seed + run), range(count)))
    completions = np.repeat(coarse[-1].planes[None], count, 0)
    for completion, run in zip(completions, runs):
        completion[run.window] = run.voted(coarse[-1].planes, coarse[-1], HOT_WINDOW)
    usual = int(np.argmin(np.sum((completions - completions.mean(0)) ** 2, axis=(1, 2, 3))))
    shifts = _annealed(levels, runs[usual], RUNS * seed + usual, len(coarse))

    soft = np.ascontiguousarray(np.moveaxis(blur(np.moveaxis(finest.planes, 2, 0), SEAM), 0, 2))
    sharp = shifts.voted(finest.planes - soft, finest, COLD_WINDOW) + shifts.voted(soft, finest, HOT_WINDOW)
    whole, factor = finest.planes.copy(), 2 ** (len(levels) - len(coarse))
    whole[shifts.window] = sharp
    whole = np.moveaxis(whole, 2, 0)
    # The mean at full size is the sharp completion, with its coarse shape replaced by the mean's.
    lack = _mean(np.moveaxis(completions, 3, 1), coarse[-1]) - windows.block_sums(whole, factor) / factor**2
    window = windows.shared(shifts.window, windows.whole(shape)) or shifts.window
    enlarged = lack[:, *np.ix_(*(np.arange(span.start, span.stop) // factor for span in window))]
    return window, whole[:, *window], whole[:, *window] + blur(enlarged, factor / 2)


def _mean(completions: Array, level: Level) -> Array:
    """Return the completions' mean where they agree, and the smooth fill where they do not."""
    smooth = np.moveaxis(level.planes, 2, 0)
    change = completions.mean(0) - smooth
    spread, apart = blur(np.stack([completions.var(0).sum(0), np.sum(change**2, axis=0)]), 1.5)
    return np.asarray(smooth + apart / (apart + spread + 1e-12) * change)
