"""Matching patches by shifts, and letting them vote. Planes are (height, width, features).

Patches lie on a grid of `stride`, whose first has its top-left corner at `corner`. Each has a source, the corner of a
patch of known pixels, or a row of −1 if it does not touch the hole.
"""

import numpy as np

from recon.common import Array
from recon.native.jit import helper, kernel, reduction

SIDE = 8  # A patch has this many pixels a side.
FEATURES = 6  # Each pixel has this many features: three of colour, and three of detail.
# Neighbours with one shift copy a whole piece, which looks sharper than many small ones.
STAYING = 0.9  # A random shift must therefore cost less than this times the best so far. The value is empirical.
JOINING = 1.05  # A neighbour's shift may cost up to this times the best so far. The value is empirical.


@reduction
def _cost(features: Array, weights: Array, top: int, left: int, row: int, column: int, enough: float) -> float:
    """Sum two patches' weighted squared differences, up to `enough`. The arrays are (height, width · features)."""
    total, length = np.float32(0), SIDE * FEATURES
    for i in range(SIDE):
        own, weight, other = features[top + i, left:], weights[top + i, left:], features[row + i, column:]
        for j in range(length):
            total += weight[j] * (own[j] - other[j]) ** 2
        if total > enough:
            break
    return float(total)


@helper
def _drawn(state: int) -> int:
    """Return the next state of a linear congruential generator."""
    return (state * 1103515245 + 12345) % 2**31


@kernel
def match(
    features: Array, weights: Array, usable: Array, corner: Array, stride: int, sources: Array, costs: Array,
    radius: int, seed: int, far: float,
) -> None:  # fmt: skip
    """A sweep of Barnes's PatchMatch: each patch tries its neighbours' shifts, and random ones within `radius`.

    Its direction alternates with `seed`. A cost grows by the share `far` for each pixel of shift.
    """
    rows, columns = costs.shape
    state, step = _drawn(_drawn(seed)), 1 - 2 * (seed % 2)
    for count in range(rows * columns):
        i, j = divmod(count if step > 0 else rows * columns - 1 - count, columns)
        if sources[i, j, 0] < 0:
            continue
        top, left, lowest, reach = corner[0] + i * stride, corner[1] + j * stride, np.inf, 2 * radius
        # Attempt 0 is its own shift, 1 to 4 are its neighbours', and the rest are random within a shrinking reach.
        for attempt in range(99):
            row, column, bar = sources[i, j, 0], sources[i, j, 1], JOINING
            if 0 < attempt < 5:
                down, across = (attempt == 3) - (attempt == 1), (attempt == 4) - (attempt == 2)
                a, b = i - step * down, j - step * across
                if not (0 <= a < rows and 0 <= b < columns) or sources[a, b, 0] < 0:
                    continue
                row, column = sources[a, b, 0] + (i - a) * stride, sources[a, b, 1] + (j - b) * stride
                if row == sources[i, j, 0] and column == sources[i, j, 1]:
                    continue
                bar = JOINING if attempt > 2 else 1.0
            elif attempt:
                reach, bar = reach // 2, STAYING
                if not reach:
                    break
                state = _drawn(state)
                row += (state >> 8) % (2 * reach + 1) - reach
                state = _drawn(state)
                column += (state >> 8) % (2 * reach + 1) - reach
            if 0 <= row < usable.shape[0] and 0 <= column < usable.shape[1] and usable[row, column]:
                toll = 1 + far * np.sqrt((row - top) ** 2 + (column - left) ** 2)
                cost = toll * _cost(
                    features, weights, top, left * FEATURES, row, column * FEATURES, bar * lowest / toll
                )
                if cost < bar * lowest:
                    lowest, sources[i, j, 0], sources[i, j, 1] = cost, row, column
        costs[i, j] = lowest


@kernel
def vote(planes: Array, stride: int, sources: Array, says: Array, window: Array, sums: Array, totals: Array) -> None:
    """Add each patch's source to `sums`, and its weight to `totals`. Both start at the grid's corner."""
    for i in range(sources.shape[0]):
        for j in range(sources.shape[1]):
            row, column = sources[i, j, 0], sources[i, j, 1]
            for a in range(SIDE if row >= 0 else 0):
                for b in range(SIDE):
                    weight, y, x = says[i, j] * window[a, b], i * stride + a, j * stride + b
                    totals[y, x] += weight
                    for k in range(planes.shape[2]):
                        sums[y, x, k] += weight * planes[row + a, column + b, k]
