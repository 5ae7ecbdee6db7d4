"""Filters over the last two axes. Importing SciPy's would take longer than all the work of a small fill."""

from typing import Literal

import numpy as np

from recon.common import Array
from recon.grids.windows import block_means
from recon.native import threads
from recon.native.jit import kernel
from recon.native.scratch import scratch

Border = Literal["constant", "symmetric", "reflect", "wrap"]  # These are the modes of `np.pad`.

MIRRORED: tuple[Border, Border] = ("symmetric", "symmetric")


def gradients(planes: Array) -> Array:
    """Return the forward differences down and to the right, as (2, ..., height, width)."""
    return np.stack([np.diff(planes, axis=axis, append=planes.take([-1], axis)) for axis in (-2, -1)])


def roughness(planes: Array) -> Array:
    """Return half the mean of each pixel's two squared `gradients`."""
    return np.asarray(np.sum(gradients(planes) ** 2, axis=0) / 4)


def box_mean(planes: Array, side: int, borders: tuple[Border, Border] = MIRRORED) -> Array:
    """Return the mean over the square of odd `side` about each pixel."""
    rows, columns = (
        np.pad(np.arange(1, length + 1), side // 2 + 1, border) - 1
        for length, border in zip(planes.shape[-2:], borders)
    )
    source, sums = np.require(planes, "f8", ["C", "W"]), np.empty(planes.shape)
    for index in np.ndindex(planes.shape[:-2]):
        _box_sums(source[index], side, rows, columns, sums[index])
    return np.asarray(sums / side**2, planes.dtype)


def blur(planes: Array, sigma: float, borders: tuple[Border, Border] = MIRRORED, truncate: float = 3.0) -> Array:
    """Blur by a Gaussian of `sigma` pixels, which ends at `truncate` standard deviations. The result is float32."""
    reach = int(truncate * sigma + 0.5)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    rows, columns = (np.pad(np.arange(length), reach, border) for length, border in zip(planes.shape[-2:], borders))
    source, result = np.require(planes, "f4", ["C", "W"]), np.zeros(planes.shape, "f4")
    for index in np.ndindex(planes.shape[:-2]):
        arguments = (source[index], (taps / taps.sum()).astype("f4"), rows, columns, result[index])
        threads.split(_blur, planes.shape[-2], result[index].size, *arguments)
    return result


def local_mean(planes: Array, weight: Array, sigma: float) -> Array:
    """Return the weighted mean of the pixels within about `sigma`. It is 0 where none of them has any weight."""
    return np.asarray(blur(planes * weight, sigma) / (blur(weight, sigma) + 1e-6))


def spread_in(planes: Array, known: Array) -> Array:
    """Fill the unknown pixels of planes (count, height, width) from ever coarser means of the known ones."""
    if known.all() or max(known.shape) < 2:
        return planes
    means, counts = block_means(planes, known, 2)
    coarse = spread_in(means, counts > 0).repeat(2, 1).repeat(2, 2)
    return np.where(known, planes, blur(coarse[:, : known.shape[0], : known.shape[1]], 1.0))


@kernel
def _blur(first: int, last: int, plane: Array, taps: Array, rows: Array, columns: Array, out: Array) -> None:
    """Filter down and across. `rows` and `columns` give the source of each row and column of the padded plane."""
    line, padded = scratch(plane.shape[1], np.float32), scratch(len(columns), np.float32)
    for i in range(first, last):
        for j in range(len(line)):
            line[j] = 0
        for k in range(len(taps)):
            tap, source = taps[k], plane[rows[i + k]]
            for j in range(len(line)):
                line[j] += tap * source[j]
        for j in range(len(padded)):
            padded[j] = line[np.uintp(columns[j])]
        for k in range(len(taps)):
            tap, source, target = taps[k], padded[k:], out[i]
            for j in range(len(line)):
                target[j] += tap * source[j]


@kernel
def _box_sums(plane: Array, side: int, rows: Array, columns: Array, out: Array) -> None:
    """Sum by differences of running sums. `rows` and `columns` are as for `_blur`, with −1 for a padding of zeros."""
    width = plane.shape[1]
    ahead, behind, across = scratch(width, np.float64), scratch(width, np.float64), scratch(len(columns), np.float64)
    for i in range(len(plane) + side):
        for j in range(width if rows[i] >= 0 else 0):
            ahead[j] += plane[rows[i], j]
        if i >= side:
            for j in range(width if rows[i - side] >= 0 else 0):
                behind[j] += plane[rows[i - side], j]
            total = 0.0
            for j in range(len(columns)):
                if columns[j] >= 0:
                    total += ahead[columns[j]] - behind[columns[j]]
                across[j] = total
            for j in range(width):
                out[i - side, j] = across[j + side] - across[j]
