"""What the mean leaves out of narrow holes: a fine pattern that repeats around them, and grain.

Both are shifted copies of known pixels nearby. They are added to the solution, as the mean holds neither.
"""

from dataclasses import dataclass

import numpy as np

from recon.common import SEED, Array
from recon.grids import windows
from recon.grids.morphology import dilate, erode
from recon.model.filters import blur
from recon.model.measurement import Measurement
from recon.native import threads

BLOCK = 128  # A pattern is sought in squares of this many pixels a side,
AROUND = 24  # with a margin of this many, which is also its longest period.
MIN_PERIOD = 3  # Its shortest period has this many pixels.
REPEATS = 0.45  # At a pattern's shifts, the autocorrelation exceeds this.
SHIFTS = 16  # So many of them are copied from.
NEARBY = 4.0  # Local means are taken over this many pixels.
CELL = 8  # Grain is copied in squares of this many pixels a side.
DRAWS = 12  # Each square tries so many random shifts,
FARTHEST = 20  # of up to this many pixels.
FINEST = 1.0  # The grain's strength is measured on what is finer than this many pixels,
COARSEST = 2.0  # and what is finer than this many is copied.
SPIKE = 2.5  # A copied value is cut off at this many standard deviations, as more would be detail.
LOG_SQUARE = 1.27  # This is log E x² − E log x² of a normal variable.


@dataclass(frozen=True)
class Grain:
    seed: int

    def __call__(self, measurement: Measurement, h: Array, taken: Array) -> Array:
        """Return what to add to `h`. Holes that are `taken` have detail already, and lone pixels need none."""
        gaps = ~measurement.known & ~taken & (True if measurement.area is None else measurement.area)
        gaps &= dilate(erode(gaps, 2), 5)
        added = np.zeros(h.shape, "f4")
        if gaps.any():
            picture = measurement.picture(h).astype("f4")
            added, explained = _pattern(picture, measurement.known, gaps)
            rng = np.random.default_rng([SEED, self.seed, *measurement.origin])
            added[:, gaps] += (1 - explained[gaps]) * _grain(picture + added, measurement.known, gaps, rng)
        return added


def _periods(fine: Array, known: Array) -> list[tuple[int, int]]:
    """Return the shifts at the highest peaks of the autocorrelation. The ridge of a straight edge has none."""
    side = BLOCK + 4 * AROUND
    spectrum = np.fft.rfft2(fine * known, (side, side))
    lags = np.arange(-AROUND - 2, AROUND + 3)
    alike = np.fft.irfft2(spectrum.real**2 + spectrum.imag**2, (side, side))[np.ix_(lags, lags)]
    energy, inner = alike[AROUND + 2, AROUND + 2], alike[2:-2, 2:-2]
    down, across = np.meshgrid(lags[2:-2], lags[2:-2], indexing="ij")
    high = (inner > REPEATS * energy) & (np.hypot(down, across) >= MIN_PERIOD)
    if not high.any():
        return []
    peaks = high & (inner >= np.lib.stride_tricks.sliding_window_view(alike, (5, 5)).max((2, 3)))
    best = np.argsort(-inner[peaks], kind="stable")[:SHIFTS]
    return list(zip(down[peaks][best].tolist(), across[peaks][best].tolist()))


def _repeated(picture: Array, known: Array, gaps: Array, shifts: list[tuple[int, int]]) -> tuple[Array, Array]:
    """Return the step from the picture to its shifted copies, and the share of it that known pixels bear out."""
    padded, there = np.pad(picture, [(0, 0), *[(AROUND, AROUND)] * 2]), np.pad(known, AROUND)
    total, weights, misfits = np.zeros(picture.shape, "f4"), *np.zeros((2, *known.shape), "f4")
    floor = 1e-3 * picture[0, known].var() + 1e-9
    for down, across in shifts:
        at = windows.moved(windows.whole(known.shape), AROUND + down, AROUND + across)
        step, both = padded[:, *at] - picture, known & there[at]
        squares, count = blur(np.stack([np.sum(step**2, axis=0) * both, both]), NEARBY)
        misfit = squares / (count + 1e-6)
        weight = (there[at] & (count > 0.02)) * (floor / (misfit + floor)) ** 2
        total, weights, misfits = total + weight * step, weights + weight, misfits + weight * misfit
    step, misfit = gaps * total / (weights + 1e-30), misfits / (weights + 1e-30)
    squares, count = blur(np.stack([np.sum(step**2, axis=0), gaps]), NEARBY)
    return step, np.clip(1 - misfit * count / (squares + 1e-12), 0, 1) * (weights > 0)


def _pattern(picture: Array, known: Array, gaps: Array) -> tuple[Array, Array]:
    """Return the pattern to add, and the share of the lacking detail that this explains."""
    fine = picture[0] - blur(picture[0], NEARBY)
    added, explained = np.zeros(picture.shape, "f4"), np.zeros(known.shape, "f4")

    def continue_in(block: list[int]) -> None:
        core = windows.scaled(windows.moved(windows.whole((1, 1)), *block), BLOCK, known.shape)
        at = windows.widened(core, AROUND, known.shape)
        if shifts := _periods(fine[at], known[at]):
            repeated = _repeated(picture[:, *at], known[at], gaps[at], shifts)
            step, share = (each[..., *windows.within(core, at)] for each in repeated)
            added[:, *core], explained[core] = share * step, share

    list(threads.each(continue_in, np.argwhere(windows.block_sums(gaps, BLOCK)).tolist()))
    return added, explained


def _grain(picture: Array, known: Array, gaps: Array, rng: np.random.Generator) -> Array:
    """Return grain (channels, gaps). Each square copies what its fill lacks, from a place of like tone and grain."""
    rows, columns = np.nonzero(gaps)
    _, cells, counts = np.unique(
        rows // CELL * known.shape[1] + columns // CELL, return_inverse=True, return_counts=True
    )

    def means(values: Array) -> Array:
        return np.asarray(np.bincount(cells, values) / counts)

    tone, finest = blur(picture, COARSEST), (picture[0] - blur(picture[0], FINEST)) ** 2
    detail, floor = picture - tone, 0.01 * np.median(finest[::3, ::3]) + 1e-12
    logarithms, count = blur(np.stack([np.log(finest + floor) * known, known]), NEARBY)[:, gaps]
    # The grain's variance nearby is found by a geometric mean, which edges sway little.
    level = np.exp(means(logarithms) / means(count + 1e-9) + LOG_SQUARE)
    lowest, chosen = np.full(len(counts), np.inf), np.zeros((2, len(rows)), int)
    for shift in rng.integers(-FARTHEST, FARTHEST + 1, (DRAWS, 2, len(counts))):
        at = (
            np.clip(rows + shift[0, cells], 0, len(known) - 1),
            np.clip(columns + shift[1, cells], 0, known.shape[1] - 1),
        )
        strength, whole = means(finest[at]) + floor, means(detail[0][at] ** 2) + floor
        unlike = np.log1p(means((tone[0][at] - tone[0, rows, columns]) ** 2) / (30 * level))
        # A good source is as grainy, has no coarser detail, has a like tone, and is known.
        cost = np.abs(np.log(strength / level)) + 0.5 * np.log(whole / strength) + 0.5 * unlike + 6 * means(~known[at])
        chosen, lowest = np.where((cost < lowest)[cells], at, chosen), np.minimum(cost, lowest)
    at = (chosen[0], chosen[1])
    copy, strength = detail[:, *at] * known[at], means(finest[at]) + floor
    lack = np.clip(level - means(finest[rows, columns]), 0, None)
    spike = np.abs(copy[0]) / (SPIKE * np.sqrt(means(copy[0] ** 2)[cells]) + 1e-12)
    return np.asarray(copy * np.sqrt(np.minimum(lack / strength, 1))[cells] / np.maximum(spike, 1))
