"""What the mean leaves out of narrow holes: a fine pattern that repeats around them, and grain.

Both are shifted copies of known pixels nearby. They are added to the solution, as the mean holds neither.
"""

from dataclasses import dataclass

import numpy as np

from recon.common import SEED, Array
from recon.grids import windows
from recon.grids.morphology import dilate, erode
from recon.model.filters import blur
from recon.model.grain import missing_grain
from recon.model.measurement import Measurement
from recon.native import threads

# These constants are empirical, unless their comment gives a source.
BLOCK = 128  # A pattern is sought in squares of this many pixels a side.
AROUND = 24  # Each square has a margin of this many pixels, which is also the longest period.
MIN_PERIOD = 3  # Its shortest period has this many pixels.
MIN_AUTOCORRELATION = 0.45  # At a pattern's shifts, the autocorrelation exceeds this.
SHIFTS = 16  # So many of them are copied from.
NEARBY = 4.0  # Local means are taken over this many pixels.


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
            added[:, gaps] += (1 - explained[gaps]) * missing_grain(picture + added, measurement.known, gaps, rng)
        return added


def _periods(fine: Array, known: Array) -> list[tuple[int, int]]:
    """Return the shifts at the highest peaks of the autocorrelation. The ridge of a straight edge has none."""
    side = BLOCK + 4 * AROUND
    spectrum = np.fft.rfft2(fine * known, (side, side))
    lags = np.arange(-AROUND - 2, AROUND + 3)
    autocorrelation = np.fft.irfft2(spectrum.real**2 + spectrum.imag**2, (side, side))[np.ix_(lags, lags)]
    energy, inner = autocorrelation[AROUND + 2, AROUND + 2], autocorrelation[2:-2, 2:-2]
    down, across = np.meshgrid(lags[2:-2], lags[2:-2], indexing="ij")
    high = (inner > MIN_AUTOCORRELATION * energy) & (np.hypot(down, across) >= MIN_PERIOD)
    if not high.any():
        return []
    peaks = high & (inner >= np.lib.stride_tricks.sliding_window_view(autocorrelation, (5, 5)).max((2, 3)))
    best = np.argsort(-inner[peaks], kind="stable")[:SHIFTS]
    return list(zip(down[peaks][best].tolist(), across[peaks][best].tolist()))


def _repeated(picture: Array, known: Array, gaps: Array, shifts: list[tuple[int, int]]) -> tuple[Array, Array]:
    """Return the step from the picture to its shifted copies, and the fraction of it that the data support."""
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
