"""Kernels of the self-similar prior: find a patch's matches, learn their Gaussian, condition them on the data."""

from typing import Any

import numpy as np

from recon.common import Array
from recon.native.jit import helper, kernel
from recon.native.scratch import scratch
from recon.native.simd import LANES, fma, load, minimum, splat, spread, store
from recon.patches.lanes import back_substitute, entry, factorise

SPAN = 2 * LANES  # This many columns are searched at once.
SUMS = 6  # So many rows of a covariance are summed at once, which is as many as the registers of AVX2 hold.
STACKS = 8  # A column of distances is dealt into this many stacks. Only those with a small minimum are looked through.


@helper
def _compare(guide: Array, row: int, column: int, side: int, at: int, lower: int, found: Array, span: int) -> None:
    """Store the squared distances from one patch to `SPAN` patches at the flat index `at`, and at `at + lower`."""
    channels, height, stride = guide.shape
    a = b = c = d = splat(0)
    for channel in range(channels):
        for i in range(side):
            own, line = guide[channel, row + i], at + (channel * height + i) * stride
            for j in range((2 * i + i // 2) & 3, side, 4):  # Every fourth pixel counts, staggered from row to row.
                value = splat(own[np.uintp(column + j)])
                p, q = load(guide, line + j) - value, load(guide, line + j + LANES) - value
                r, s = load(guide, line + lower + j) - value, load(guide, line + lower + j + LANES) - value
                a, b, c, d = fma(p, p, a), fma(q, q, b), fma(r, r, c), fma(s, s, d)
    store(found, 0, a)
    store(found, LANES, b)
    store(found, span, c)
    store(found, span + LANES, d)


@helper
def _bounds(values: Array, count: int) -> tuple[Any, Any]:
    """Bisect for two close bounds: fewer than `count` values lie below the first, and no fewer below the second."""
    low, high = np.float32(1e-12), np.float32(1e12)
    for _ in range(10):
        middle, below = np.sqrt(low * high), np.int32(0)
        for k in range(len(values)):
            below = np.int32(below + np.int32(values[k] < middle))
        low, high = (low, middle) if below >= count else (middle, high)
    return low * np.float32(low > 1e-11), high


@helper
def _shortlist(found: Array, least: Array, count: int, stacks: Array, values: Array, spots: Array) -> int:
    """List the `count` smallest of `found`, and a few more, in `values` and `spots`, and return their number.

    `least` holds each stack's minimum. Every step writes, because the processor could not predict a branch.
    """
    (low, high), promising, filled = _bounds(least, count), np.uintp(0), np.uintp(0)
    for stack in range(len(least)):
        stacks[promising] = stack
        promising += np.uintp(least[stack] < high)
    for k in range(promising):
        limit = high if filled < 2 * count else low  # In a flat place, all distances would tie.
        for spot in range(stacks[k], len(found), len(least)):
            values[filled], spots[filled] = found[np.uintp(spot)], spot
            filled += np.uintp(found[np.uintp(spot)] < limit)
    return np.intp(filled)  # type: ignore[return-value]


@helper
def _rank(values: Array, length: int, index: int) -> int:
    """Return how many values come before `values[index]` in a stable sort."""
    own, before = values[index], np.int32(0)
    for k in range(-(-length // 32) * 32):  # The loop runs over whole vectors; infinities follow the values.
        before = np.int32(before + np.int32((values[k] < own) | (values[k] == own) & (np.int32(k) < np.int32(index))))
    return before  # type: ignore[return-value]


@kernel
def match(guide: Array, width: int, corners: Array, side: int, radius: int, places: Array, distances: Array) -> None:
    """For each corner, write the flat indices of the most alike patches within `radius`, and their rising distances.

    A distance is the mean squared difference at a quarter of the pixels, which ranks about as well as at all.
    `guide` is (channels, height, width + SPAN). Where too few patches exist, the distances end in infinity.
    """
    _, height, stride = guide.shape
    span, count = (2 * radius + SPAN) // SPAN * SPAN, places.shape[1]
    found, least = scratch((2 * radius + 2) * span, np.float32), scratch(STACKS * span, np.float32)
    values = scratch(len(found) + 2 * LANES, np.float32)
    stacks, spots = scratch(len(values), np.int32), scratch(len(values), np.int32)
    for patch in range(len(corners)):
        row, column = corners[patch, 0], corners[patch, 1]
        top, left = max(row - radius, 0), max(column - radius, 0)
        rows, columns = min(row + radius, height - side) + 1 - top, min(column + radius, width - side) + 1 - left
        for y in range(0, rows, 2):
            for x in range(0, columns, SPAN):
                at, lower = (top + y) * stride + left + x, stride if y + 1 < rows else 0
                _compare(guide, row, column, side, at, lower, found[y * span + x :], span)
        found[(row - top) * span + column - left] = -1  # The patch itself comes first, even among equals.
        for y in range(rows):
            for x in range(columns, span):
                found[np.uintp(y * span + x)] = np.inf
        for k in range(0, len(least), LANES):
            lowest = splat(np.inf)
            for spot in range(k, rows * span, len(least)):
                lowest = minimum(lowest, load(found, spot))
            store(least, k, lowest)
        filled = _shortlist(found[: rows * span], least, count, stacks, values, spots)
        store(values, filled, splat(np.inf))
        store(values, filled + LANES, splat(np.inf))
        for k in range(filled, count):
            places[patch, k], distances[patch, k] = row * width + column, np.inf
        for k in range(filled):
            rank = _rank(values, filled, k)
            if rank < count:
                y, x = spots[k] // span, spots[k] % span
                places[patch, rank] = (top + y) * width + left + x
                distances[patch, rank] = max(values[k], 0) * 4 / side**2


@helper
def _learn(
    guide: Array, places: Array, weights: Array, side: int, width: int, samples: Array, mean: Array, covariance: Array
) -> None:
    """Write the weighted mean and covariance of the patches at `places` (Eq. 19, 20)."""
    pixels, size = side * side, len(mean)
    for k in range(len(places)):
        for row in range(side):  # A whole vector is copied, and the next row overwrites the excess.
            store(samples, k * size + row * side, load(guide, places[k] + row * width))
    for p in range(0, pixels, LANES):
        total = splat(0)
        for k in range(len(places)):
            total = fma(splat(weights[k]), load(samples, k * size + p), total)
        store(mean, p, total)
    for k in range(len(places)):
        root = splat(np.sqrt(weights[k]))
        for p in range(0, pixels, LANES):
            store(samples, k * size + p, (load(samples, k * size + p) - load(mean, p)) * root)
    for i in range(0, pixels, SUMS):
        for p in range(0, min(i + SUMS, pixels), LANES):
            a = b = c = d = e = f = splat(0)
            for at in range(0, len(places) * size, size):
                shared, q = load(samples, at + p), at + i
                a, b = fma(spread(samples, q), shared, a), fma(spread(samples, q + 1), shared, b)
                c, d = fma(spread(samples, q + 2), shared, c), fma(spread(samples, q + 3), shared, d)
                e, f = fma(spread(samples, q + 4), shared, e), fma(spread(samples, q + 5), shared, f)
            at = i * size + p
            for total in (a, b, c, d, e, f):
                store(covariance, at, total)
                at += size
    for i in range(pixels):
        for j in range(i // LANES * LANES):
            covariance[np.uintp(j * size + i)] = covariance[np.uintp(i * size + j)]


@helper
def _add(sums: Array, row: int, at: int, vector: Any) -> None:
    store(sums, row * sums.shape[1] + at, load(sums, row * sums.shape[1] + at) + vector)


@kernel
def condition(
    guide: Array, values: Array, noise: Array, places: Array, weights: Array, offsets: Array, slack: Array,
    sharing: Array, window: Array, trust: Array, sums: Array,
) -> None:  # fmt: skip
    """Add the posterior means of each group's first 16 patches, times `window` and `trust`, to `sums`.

    Images are flat, with a vector's room after the last patch. A patch is at most a vector wide, and the rows of
    `window` are filled up to one with zeros. A channel's covariance is the sum of all channels' own, times that
    channel's row of `sharing`, plus `slack` (groups, channels) on the diagonal. `sums` has a row for each channel's
    means, one for each one's squared means, and a last for the weights.
    """
    channels, pixels = len(guide), len(offsets)
    # Rows lie an odd number of cache lines apart, or a column's entries would all compete for one place in the cache.
    size = (-(-(pixels + SUMS) // LANES) | 1) * LANES
    side, width = len(window), offsets[len(window)]
    samples, means = scratch((places.shape[1] + 1) * size, np.float32), scratch(channels * size, np.float32)
    own = scratch(channels * size * size, np.float32)
    covariance = scratch(size * size, np.float32) if channels > 1 else own
    m, patch = scratch(entry(pixels + 1, 0), np.float32), scratch(size + LANES, np.float32)
    seen, counts = scratch((LANES, pixels + 1), np.int64), scratch(LANES, np.int64)
    for group in range(len(places)):
        place, n = places[group], 0
        for channel in range(channels):
            mean, learnt = means[channel * size : (channel + 1) * size], own[channel * size * size :]
            _learn(guide[channel], place, weights[group], side, width, samples, mean, learnt)
        for lane in range(LANES):
            count = 0
            for p in range(pixels):
                seen[lane, count] = p
                count += noise[0, np.uintp(place[lane] + offsets[p])] > 0
            counts[lane], n = count, max(n, count)
        for channel in range(channels):
            mean, value = means[channel * size :], values[channel]
            for p in range(0, pixels * size if channels > 1 else 0, LANES):
                mixed = splat(0)
                for other in range(channels):
                    mixed = fma(splat(sharing[channel, other]), load(own, other * size * size + p), mixed)
                store(covariance, p, mixed)
            for p in range(pixels):
                covariance[p * size + p] += slack[group, channel]
            for p in range(0, entry(n + 1, 0), LANES):
                store(m, p, splat(0))
            for i in range(n):  # Lanes with fewer observations are padded with the identity.
                store(m, entry(i, i), splat(1))
            for lane in range(LANES):
                chosen = seen[lane]
                for i in range(counts[lane]):
                    source, target, at = chosen[i] * size, entry(i, 0) + lane, place[lane] + offsets[chosen[i]]
                    for j in range(i):
                        m[np.uintp(target + j * LANES)] = covariance[np.uintp(source + chosen[j])]
                    m[target + i * LANES] = covariance[source + chosen[i]] + noise[channel, at]
                    m[entry(n, i) + lane] = value[at] - mean[chosen[i]]
            factorise(m, 0, n, n + 1)
            back_substitute(m, 0, n, n)
            for lane in range(LANES):
                for p in range(0, pixels, LANES):
                    estimate = load(mean, p)
                    for i in range(counts[lane]):
                        pull = splat(m[np.uintp(entry(n, i) + lane)])
                        estimate = fma(pull, load(covariance, seen[lane, i] * size + p), estimate)
                    store(patch, p, estimate)
                for row in range(side):
                    at, line = place[lane] + row * width, load(patch, row * side)
                    share = splat(trust[group]) * load(window, row * LANES)
                    _add(sums, channel, at, share * line)
                    _add(sums, channels + channel, at, share * line * line)
                    if channel == 0:
                        _add(sums, 2 * channels, at, share)
