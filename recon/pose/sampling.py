"""Bilinear and bicubic interpolation of arrays (rows, columns, ...), with any channels last.

Points are complex numbers x + iy, and the centre of the top-left pixel is 0.5 + 0.5i. Points outside the array are
clamped to its edge. SciPy interpolates one channel at a time, and takes ten times as long.
"""

from collections.abc import Callable

import numpy as np

from recon.common import Array, Shape
from recon.native.jit import helper, kernel


def linear(planes: Array, points: Array) -> Array:
    return _sampled(_linear, planes, points)


def cubic(planes: Array, points: Array) -> Array:
    """Interpolate by Catmull and Rom's spline."""
    return _sampled(_cubic, planes, points)


def resized(planes: Array, shape: Shape) -> Array:
    """Resample (height, width, channels) to a grid of `shape`, in float32."""
    from PIL import Image

    def each(pixels: Array) -> Array:
        return np.asarray(Image.fromarray(np.ascontiguousarray(pixels)).resize(shape[::-1], Image.Resampling.BICUBIC))

    if planes.shape[:2] == shape:
        return planes.astype("f4")
    if planes.dtype == "u1" and planes.shape[2] == 3:
        return each(planes).astype("f4")
    return np.stack([each(plane.astype("f4")) for plane in planes.transpose(2, 0, 1)], axis=-1)


def dither(columns: Array, rows: Array) -> Array:
    """Return a dither threshold from 0 to 1 for each pixel, so that the pixels below any level are evenly spread.

    This is the R₂ low-discrepancy sequence. Its factors are 1/ρ and 1/ρ², where ρ is the plastic number.
    """
    return np.asarray((0.7548776662 * columns + 0.5698402910 * rows) % 1)


def _sampled(function: Callable[..., None], planes: Array, points: Array) -> Array:
    flat = np.require(planes, "f4", ["C", "W"]).reshape(*planes.shape[:2], -1)
    out = np.empty((points.size, flat.shape[2]), "f4")
    function(flat, np.ravel(points).astype("c16"), out)
    return out.reshape(*points.shape, *planes.shape[2:])


@helper
def _split(place: float, length: int) -> tuple[int, float]:
    """Return the pixel whose centre lies before `place`, and the share of the way from there to the next."""
    inside = min(max(place - 0.5, 0.0), length - 1.0)
    return int(inside), inside - int(inside)


@helper
def _spline(t: float, a: float, b: float, c: float, d: float) -> float:
    """Return the spline through four values at the share `t` of the way from b to c."""
    return b + 0.5 * t * (c - a + t * (2 * a - 5 * b + 4 * c - d + t * (3 * (b - c) + d - a)))


@helper
def _along_row(planes: Array, row: int, column: int, across: float, k: int) -> float:
    i, last = min(max(row, 0), len(planes) - 1), planes.shape[1] - 1
    before, after, beyond = max(column - 1, 0), min(column + 1, last), min(column + 2, last)
    return _spline(across, planes[i, before, k], planes[i, column, k], planes[i, after, k], planes[i, beyond, k])


@kernel
def _linear(planes: Array, points: Array, out: Array) -> None:
    for n in range(len(points)):
        (row, down), (column, across) = _split(points[n].imag, len(planes)), _split(points[n].real, planes.shape[1])
        below, beside = min(row + 1, len(planes) - 1), min(column + 1, planes.shape[1] - 1)
        for k in range(out.shape[1]):
            upper = planes[row, column, k] + np.float32(across) * (planes[row, beside, k] - planes[row, column, k])
            lower = planes[below, column, k] + np.float32(across) * (
                planes[below, beside, k] - planes[below, column, k]
            )
            out[n, k] = upper + np.float32(down) * (lower - upper)


@kernel
def _cubic(planes: Array, points: Array, out: Array) -> None:
    for n in range(len(points)):
        (row, down), (column, across) = _split(points[n].imag, len(planes)), _split(points[n].real, planes.shape[1])
        for k in range(out.shape[1]):
            a, b = _along_row(planes, row - 1, column, across, k), _along_row(planes, row, column, across, k)
            c, d = _along_row(planes, row + 1, column, across, k), _along_row(planes, row + 2, column, across, k)
            out[n, k] = _spline(down, a, b, c, d)
