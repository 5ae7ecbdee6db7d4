"""The one model of grain: a fill's finest detail is topped up with copies of the known pixels nearby."""

import numpy as np

from recon.common import Array
from recon.model.filters import blur, spread_in

LOG_SQUARE = 1.27  # This is log E x² − E log x² of a normal variable, which is Euler's γ + ln 2.

# The other constants are empirical, and were chosen by trial.
NEARBY = 4.0  # The grain's strength is a mean over this many pixels.
CELL = 8  # Grain is copied in squares of this many pixels a side.
DRAWS = 12  # Each square tries this many random shifts.
FARTHEST = 20  # A shift is at most this many pixels along each axis.
FINEST = 1.0  # The grain's strength is measured on what a Gaussian blur of this many pixels removes.
COARSEST = 2.0  # What a blur of this many pixels removes is copied.
SPIKE = 2.5  # A copied value is cut off at this many standard deviations, as more would be detail.
TONE_TOLERANCE = 30  # A source's tone starts to count as different at this many times the grain's variance.
MISSING_COST = 6  # A source that is wholly missing costs this much, where an e-fold error in variance costs 1.


def missing_grain(picture: Array, known: Array, gaps: Array, rng: np.random.Generator, reach: int = FARTHEST) -> Array:
    """Return grain (channels, gaps). Each square copies what its fill lacks, from a place of similar tone and grain."""
    rows, columns = np.nonzero(gaps)
    _, cells, counts = np.unique(
        rows // CELL * known.shape[1] + columns // CELL, return_inverse=True, return_counts=True
    )

    def means(values: Array) -> Array:
        return np.asarray(np.bincount(cells, values) / counts)

    tone, finest = blur(picture, COARSEST), (picture[0] - blur(picture[0], FINEST)) ** 2
    detail, floor = picture - tone, 0.01 * np.median(finest[::3, ::3]) + 1e-12
    nearby = blur(np.stack([np.log(finest + floor) * known, known]), NEARBY)
    logarithms, count = (nearby if nearby[1, gaps].all() else spread_in(nearby, nearby[1] > 0))[:, gaps]
    # The grain's variance nearby is found by a geometric mean, which edges sway little.
    level = np.exp(means(logarithms) / means(count + 1e-9) + LOG_SQUARE)
    lowest, chosen = np.full(len(counts), np.inf), np.zeros((2, len(rows)), int)
    for shift in rng.integers(-reach, reach + 1, (DRAWS, 2, len(counts))):
        at = (
            np.clip(rows + shift[0, cells], 0, len(known) - 1),
            np.clip(columns + shift[1, cells], 0, known.shape[1] - 1),
        )
        strength, whole = means(finest[at]) + floor, means(detail[0][at] ** 2) + floor
        tone_cost = np.log1p(means((tone[0][at] - tone[0, rows, columns]) ** 2) / (TONE_TOLERANCE * level))
        # A good source is as grainy, has no coarser detail, has a similar tone, and is known.
        cost = np.abs(np.log(strength / level)) + 0.5 * np.log(whole / strength) + 0.5 * tone_cost
        cost += MISSING_COST * means(~known[at])
        chosen, lowest = np.where((cost < lowest)[cells], at, chosen), np.minimum(cost, lowest)
    at = (chosen[0], chosen[1])
    copy, strength = detail[:, *at] * known[at], means(finest[at]) + floor
    lack = np.clip(level - means(finest[rows, columns]), 0, None)
    spike = np.abs(copy[0]) / (SPIKE * np.sqrt(means(copy[0] ** 2)[cells]) + 1e-12)
    return np.asarray(copy * np.sqrt(np.minimum(lack / strength, 1))[cells] / np.maximum(spike, 1))
