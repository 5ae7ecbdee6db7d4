"""Kernels of the patch mixture: each patch's observed pixels under each Gaussian component.

Brightness is free, so every component is conditioned as in ordinary kriging. With K the covariance of the n
observed values y, noise included, and Q = K⁻¹ − K⁻¹11ᵀK⁻¹ / 1ᵀK⁻¹1,

    ln p(y) = −½ (yᵀQy + ln det K + ln 1ᵀK⁻¹1) + const.

A patch's pixels are numbered outwards from its centre; `offsets` gives each one's place in the flat image.
"""

import numpy as np

from recon.common import Array
from recon.native.jit import helper, kernel
from recon.native.scratch import scratch
from recon.native.simd import LANES, fma, load, splat, sqrt, store
from recon.patches.lanes import back_substitute, entry, factorise

SIDE = 12  # A patch is this many pixels wide.
PIXELS = SIDE * SIDE
MAX_OBSERVED = 48  # Only this many observed pixels are used, the nearest to the centre: the cost grows with their cube.
JUDGED = 32  # Only this many are used where nothing but the likelihood is wanted.
GROUP_FLOATS = (MAX_OBSERVED + 2) * (MAX_OBSERVED + 3) // 2 * LANES  # The size of the systems of 16 components.
HOPELESS = 4.0  # Once a group of components is this many nats behind the best, those further out are not tried.
UNLIKELY = -1e30  # This log-likelihood stands in for −∞.


@helper
def _observed(noise: Array, corner: int, offsets: Array, pixels: Array) -> int:
    """List as many of a patch's observed pixels as `pixels` holds, and return their number."""
    n = 0
    for pixel in range(PIXELS):
        if n < len(pixels) and noise[corner + offsets[pixel]] > 0:
            pixels[n] = pixel
            n += 1
    return n


@helper
def _condition_group(
    table: Array, group: int, values: Array, noise: Array, corner: int, offsets: Array, pixels: Array, n: int,
    m: Array, out: Array,
) -> float:  # fmt: skip
    """Factorise 16 components: row n of each becomes L⁻¹(y − brightness), row n + 1 L⁻¹1. Returns the best ln p(y)."""
    components, first = out.shape[1], values[corner + offsets[pixels[0]]]
    base, lane = group * GROUP_FLOATS, group * LANES
    for i in range(n):
        source, target, at = group * table.shape[1] + entry(pixels[i], 0), base + entry(i, 0), offsets[pixels[i]]
        for j in range(i):
            store(m, target + j * LANES, load(table, source + pixels[j] * LANES))
        store(m, target + i * LANES, load(table, source + pixels[i] * LANES) + splat(noise[corner + at]))
        store(m, base + entry(n, i), splat(values[corner + at] - first))
        store(m, base + entry(n + 1, i), splat(1))
    factorise(m, base, n, n + 2)
    y, one, cross, ones, misfit = base + entry(n, 0), base + entry(n + 1, 0), splat(0), splat(0), splat(0)
    for k in range(0, n * LANES, LANES):
        cross, ones = fma(load(m, y + k), load(m, one + k), cross), fma(load(m, one + k), load(m, one + k), ones)
    brightness, root = cross / ones, splat(1)
    for i in range(n):
        white = load(m, y + i * LANES) - brightness * load(m, one + i * LANES)
        store(m, y + i * LANES, white)
        misfit = fma(white, white, misfit)
        root = root * sqrt(sqrt(load(m, base + entry(i, i))))  # Fourth roots keep the determinant in range.
    store(out, lane, misfit)
    store(out, components + lane, brightness + splat(first))
    store(out, 2 * components + lane, ones)
    store(out, 3 * components + lane, root / sqrt(sqrt(sqrt(ones))))
    best = UNLIKELY
    for k in range(lane, lane + LANES):
        out[0, k] = 4 * np.log(max(out[3, k], np.float32(1e-37))) - 0.5 * out[0, k]
        best = max(best, out[0, k])
    return best


@helper
def _condition(
    table: Array, start: int, margin: float, values: Array, noise: Array, corner: int, offsets: Array, pixels: Array,
    n: int, m: Array, out: Array,
) -> int:  # fmt: skip
    """Condition the groups of components outwards from `start`, until they fall `margin` nats behind the best.

    Groups are in order of contrast, so the likelihood has about one peak among them. Returns that group.
    `out` receives four rows: ln p(y), the brightness, 1ᵀK⁻¹1 and scratch.
    """
    best, peak = 2 * UNLIKELY, start
    for k in range(out.shape[1]):
        out[0, k] = 2 * UNLIKELY
    for direction in (1, -1):
        for group in range(start - (direction < 0), len(table) if direction > 0 else -1, direction):
            score = _condition_group(table, group, values, noise, corner, offsets, pixels, n, m, out)
            if score > best:
                best, peak = score, group
            if score < best - margin:
                break
    return peak


@helper
def _softmax(scores: Array, shares: Array) -> float:
    """Fill `shares` with exp(scores), normalised, and return the logarithm of the normaliser."""
    best, total = scores[0], 0.0
    for k in range(len(scores)):
        best = max(best, scores[k])
    for k in range(len(scores)):
        shares[k] = np.exp(scores[k] - best) if scores[k] > best - 20 else 0
        total += shares[k]
    for k in range(len(scores)):
        shares[k] /= total
    return float(best + np.log(total))


@kernel
def evidence(
    table: Array, prior: Array, values: Array, noise: Array, corners: Array, offsets: Array, out: Array
) -> None:
    """Write ln Σₖ p(k) p(y | k) of each patch to `out`."""
    m, fit = scratch(len(table) * GROUP_FLOATS, np.float32), scratch((4, len(prior)), np.float32)
    pixels, start = scratch(JUDGED, np.int64), len(table) // 2
    for patch in range(len(corners)):
        n = _observed(noise, corners[patch], offsets, pixels)
        if n:
            start = _condition(table, start, HOPELESS, values, noise, corners[patch], offsets, pixels, n, m, fit)
            for k in range(len(prior)):
                fit[0, k] += prior[k]
            out[patch] = _softmax(fit[0], fit[3])


@kernel
def leave_one_out(
    table: Array, prior: Array, values: Array, noise: Array, usual: Array, corners: Array, offsets: Array,
    window: Array, sums: Array,
) -> None:  # fmt: skip
    """Add the window, and the window times p(yᵢ | the patch's other pixels), to the rows of `sums`.

    The other pixels have the variances `noise`; pixel i itself is taken to have the variance `usual`. Where that
    is 0, it is not judged.
    """
    components = len(prior)
    m, fit = scratch(len(table) * GROUP_FLOATS, np.float32), scratch((4, components), np.float32)
    pixels, column = scratch(MAX_OBSERVED, np.int64), scratch(MAX_OBSERVED * LANES, np.float32)
    residual = scratch((MAX_OBSERVED, components), np.float32)
    precision = scratch((MAX_OBSERVED, components), np.float32)
    others, judged = scratch(components, np.float32), scratch(MAX_OBSERVED + 1, np.int64)
    for corner in corners:
        n, count = _observed(noise, corner, offsets, pixels), 0
        for j in range(n):
            judged[count] = j
            count += usual[corner + offsets[pixels[j]]] > 0
        if n < 4 or not count:
            continue
        _condition(table, len(table) // 2, np.inf, values, noise, corner, offsets, pixels, n, m, fit)
        for group in range(len(table)):
            base, lane = group * GROUP_FLOATS, group * LANES
            back_substitute(m, base, n, n)
            back_substitute(m, base, n, n + 1)
            for j in judged[:count]:  # The precision Qⱼⱼ comes from column j of L⁻¹.
                store(column, j * LANES, load(m, base + entry(j, j)))
                diagonal = load(column, j * LANES) * load(column, j * LANES)
                for i in range(j + 1, n):
                    row, total = base + entry(i, 0), splat(0)
                    for k in range(j * LANES, i * LANES, LANES):
                        total = fma(load(m, row + k), load(column, k), total)
                    total = (splat(0) - total) * load(m, row + i * LANES)
                    store(column, i * LANES, total)
                    diagonal = fma(total, total, diagonal)
                level = load(m, base + entry(n + 1, j))
                diagonal = diagonal - level * level / load(fit, 2 * components + lane)
                store(precision, j * components + lane, diagonal)
                store(residual, j * components + lane, load(m, base + entry(n, j)) / diagonal)
        for j in judged[:count]:
            at, density = corner + offsets[pixels[j]], 0.0
            for k in range(components):  # p(k, the others) = p(k, y) / p(yⱼ | k, the others)
                sharpness = max(precision[j, k], np.float32(1e-12))
                others[k] = prior[k] + fit[0, k] + 0.5 * (residual[j, k] ** 2 * sharpness - np.log(sharpness))
            _softmax(others, fit[3])
            for k in range(components):
                if fit[3, k] > 0 and precision[j, k] > 0:
                    variance = max(1 / precision[j, k] - noise[at], 0) + usual[at]
                    density += fit[3, k] * np.exp(-0.5 * residual[j, k] ** 2 / variance) / np.sqrt(2 * np.pi * variance)
            sums[0, at] += window[pixels[j]]
            sums[1, at] += window[pixels[j]] * density
