"""Kernels of the self-similar prior: find a patch's matches, learn their Gaussian, condition them on the data."""

from typing import Any

import numpy as np

from recon.common import Array
from recon.native.jit import helper, kernel
from recon.native.simd import LANES, fma, load, splat, store
from recon.priors.patches.lanes import back_substitute, entry, factorise

SPAN = 2 * LANES  # columns searched at once
STACKS = 8  # a column of distances is dealt into so many stacks; only those with a small least one are looked through


@helper
def _compare(guide: Array, row: int, column: int, side: int, at: int, lower: int, found: Array, to: int) -> None:
    """Squared distances from one patch to `SPAN` patches at the flat place `at`, and to those `lower` after them."""
    channels, height, stride = guide.shape
    a = b = c = d = splat(0)
    for channel in range(channels):
        for i in range(side):
            own, line = guide[channel, row + i], at + (channel * height + i) * stride
            for j in range((2 * i + i // 2) & 3, side, 4):
                value = splat(own[np.uintp(column + j)])
                p, q = load(guide, line + j) - value, load(guide, line + j + LANES) - value
                r, s = load(guide, line + lower + j) - value, load(guide, line + lower + j + LANES) - value
                a, b, c, d = fma(p, p, a), fma(q, q, b), fma(r, r, c), fma(s, s, d)
    store(found, to, a)
    store(found, to + LANES, b)
    store(found, to + found.shape[1], c)
    store(found, to + found.shape[1] + LANES, d)


@helper
def _bound(values: Array, count: int) -> float:
    """A value that `count` of them do not exceed, and few more."""
    low, high = np.float32(1e-12), np.float32(1e12)
    for _ in range(10):
        middle, below = np.sqrt(low * high), np.int32(0)
        for k in range(len(values)):
            below = np.int32(below + np.int32(values[k] <= middle))
        low, high = (low, middle) if below >= count else (middle, high)
    return high  # type: ignore[return-value]


@kernel
def match(guide: Array, width: int, corners: Array, side: int, radius: int, places: Array, distances: Array) -> None:
    """For each corner, the flat places of the nearest patches within `radius`, and their distances, in order.

    A distance is the mean squared difference at a quarter of the pixels, which ranks about as well as at all.
    `guide` is (channels, height, width + SPAN). Where too few patches exist, the distances end in infinity.
    """
    _, height, stride = guide.shape
    span, count = (2 * radius + SPAN) // SPAN * SPAN, places.shape[1]
    found, least = np.empty((2 * radius + 2, span), np.float32), np.empty(STACKS * span, np.float32)
    for patch in range(len(corners)):
        row, column = corners[patch, 0], corners[patch, 1]
        top, left = max(row - radius, 0), max(column - radius, 0)
        rows, columns = min(row + radius, height - side) + 1 - top, min(column + radius, width - side) + 1 - left
        for y in range(0, rows, 2):
            for x in range(0, columns, SPAN):
                at, lower = (top + y) * stride + left + x, stride if y + 1 < rows else 0
                _compare(guide, row, column, side, at, lower, found, y * span + x)
        found[row - top, column - left] = -1  # the patch itself comes first, even among equals
        for k in range(len(least)):
            least[k] = np.inf
        for y in range(rows):
            for x in range(columns):
                stack = np.uintp(y % STACKS * span + x)
                least[stack] = min(least[stack], found[y, x])
        high, place, distance, filled = _bound(least, count), places[patch], distances[patch], 0
        for k in range(count):
            place[k], distance[k] = row * width + column, np.inf
        for k in range(len(least)):
            if least[k] <= high:
                for y in range(k // span, rows, STACKS):
                    value = found[y, k % span]
                    if value <= high and value < distance[count - 1]:
                        slot = min(filled, count - 1)
                        while slot and distance[slot - 1] > value:
                            place[slot], distance[slot] = place[slot - 1], distance[slot - 1]
                            slot -= 1
                        place[slot], distance[slot] = (top + y) * width + left + k % span, value
                        filled += 1
        for k in range(count):
            distance[k] = max(distance[k], 0) * 4 / side**2


@helper
def _learn(
    guide: Array, places: Array, weights: Array, side: int, width: int, samples: Array, mean: Array, covariance: Array
) -> None:
    """The weighted mean and covariance of the patches at `places` (Eq. 19, 20)."""
    pixels, size = side * side, len(mean)
    for p in range(size):
        mean[p] = 0
    for k in range(len(places)):
        for row in range(side):  # each row overwrites what the one before copied too much
            for p in range(0, side, LANES):
                store(samples, k * size + row * side + p, load(guide, places[k] + row * width + p))
        for p in range(0, size, LANES):
            store(mean, p, fma(splat(weights[k]), load(samples, k * size + p), load(mean, p)))
    for k in range(len(places)):
        root = splat(np.sqrt(weights[k]))
        for p in range(0, size, LANES):
            store(samples, k * size + p, (load(samples, k * size + p) - load(mean, p)) * root)
    for i in range(0, pixels, 4):
        for p in range(0, i + 4, LANES):
            a = b = c = d = splat(0)
            for k in range(len(places)):
                shared, q = load(samples, k * size + p), np.uintp(i)
                a = fma(splat(samples[k, q]), shared, a)
                b = fma(splat(samples[k, q + np.uintp(1)]), shared, b)
                c = fma(splat(samples[k, q + np.uintp(2)]), shared, c)
                d = fma(splat(samples[k, q + np.uintp(3)]), shared, d)
            store(covariance, i * size + p, a)
            store(covariance, (i + 1) * size + p, b)
            store(covariance, (i + 2) * size + p, c)
            store(covariance, (i + 3) * size + p, d)
    for i in range(pixels):
        for j in range(i // LANES * LANES):
            covariance[j, i] = covariance[i, j]


@helper
def _add(sums: Array, row: int, at: int, vector: Any) -> None:
    store(sums, row * sums.shape[1] + at, load(sums, row * sums.shape[1] + at) + vector)


@kernel
def condition(
    guide: Array, values: Array, noise: Array, places: Array, weights: Array, offsets: Array, slack: Array,
    sharing: Array, window: Array, trust: Array, sums: Array,
) -> None:  # fmt: skip
    """Add the posterior means of each group's first 16 patches, times `window` and `trust`, to `sums`.

    Images are flat, with a vector's room after the last patch. The rows of `window` are filled up to whole
    vectors with zeros. A channel's covariance is the sum of all channels' own, times that channel's row of `sharing`,
    plus `slack` (groups, channels) on the diagonal. `sums` has a row for each channel's means, one for
    each one's squared means, and a last for the weights.
    """
    channels, pixels, size = len(guide), len(offsets), -(-len(offsets) // LANES) * LANES
    side, width = len(window), offsets[len(window)]
    samples, means = np.zeros((places.shape[1] + 1, size), np.float32), np.zeros((channels, size), np.float32)
    own, covariance = np.zeros((channels, size, size), np.float32), np.zeros((size, size), np.float32)
    m, patch = np.empty(entry(pixels + 1, 0), np.float32), np.zeros((1, size + LANES), np.float32)
    seen, counts, flat = np.empty((LANES, pixels + 1), np.int64), np.empty(LANES, np.int64), covariance.reshape(-1)
    for group in range(len(places)):
        place, n = places[group], 0
        for channel in range(channels):
            _learn(guide[channel], place, weights[group], side, width, samples, means[channel], own[channel])
        for lane in range(LANES):
            count = 0
            for p in range(pixels):
                seen[lane, count] = p
                count += noise[0, np.uintp(place[lane] + offsets[p])] > 0
            counts[lane], n = count, max(n, count)
        for channel in range(channels):
            mean, value = means[channel], values[channel]
            for p in range(0, pixels * size, LANES):
                mixed = splat(0)
                for other in range(channels):
                    mixed = fma(splat(sharing[channel, other]), load(own, other * size * size + p), mixed)
                store(covariance, p, mixed)
            for p in range(pixels):
                covariance[p, p] += slack[group, channel]
            for p in range(0, entry(n + 1, 0), LANES):
                store(m, p, splat(0))
            for i in range(n):  # lanes with fewer observations are filled up with the identity
                store(m, entry(i, i), splat(1))
            for lane in range(LANES):
                chosen = seen[lane]
                for i in range(counts[lane]):
                    source, target, at = chosen[i] * size, entry(i, 0) + lane, place[lane] + offsets[chosen[i]]
                    for j in range(i):
                        m[np.uintp(target + j * LANES)] = flat[np.uintp(source + chosen[j])]
                    m[target + i * LANES] = flat[source + chosen[i]] + noise[channel, at]
                    m[entry(n, i) + lane] = value[at] - mean[chosen[i]]
            factorise(m, 0, n, n + 1)
            back_substitute(m, 0, n, n)
            for lane in range(LANES):
                for p in range(0, size, LANES):
                    estimate = load(mean, p)
                    for i in range(counts[lane]):
                        pull = splat(m[np.uintp(entry(n, i) + lane)])
                        estimate = fma(pull, load(covariance, seen[lane, i] * size + p), estimate)
                    store(patch, p, estimate)
                for row in range(side):
                    for p in range(0, side, LANES):
                        at, line = place[lane] + row * width + p, load(patch, row * side + p)
                        share = splat(trust[group]) * load(window, row * window.shape[1] + p)
                        _add(sums, channel, at, share * line)
                        _add(sums, channels + channel, at, share * line * line)
                        if channel == 0:
                            _add(sums, 2 * channels, at, share)
