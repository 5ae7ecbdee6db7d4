"""Optical flow: a dense field of displacements. Planes are (height, width), with NaN where nothing was observed.

From coarse to fine, each patch tries its neighbours' shifts and none at all, and refines the best by Gauss-Newton
steps (Kroeger et al., 2016). The field's energy is a Laplacian: multigrid weighs it against the patches' shifts, and
so carries it across holes and flat places.
"""

import numpy as np

from recon.common import Array
from recon.concepts import Concept, Laplacians
from recon.concepts.schemes import minimise
from recon.grids import windows
from recon.model.filters import blur, local_mean, spread_in
from recon.native.jit import helper, kernel
from recon.native.scratch import scratch
from recon.pose.descent import Linearised, gauss_newton
from recon.pose.pose import centres
from recon.pose.sampling import cubic, linear

# These constants are empirical, unless their comment gives a source.
STEPS = 3  # Each patch takes at most this many Gauss-Newton steps.
TOLERANCE = 0.01  # It stops sooner if a step changes its root mean square misfit by less than this fraction.
LONGEST_STEP = 1.5  # A step goes at most this many pixels, since the gradients hold no further.
DAMPING = 0.01  # This fraction of the squared gradient damps a step, or a patch would slide along a straight edge.
SAME_SHIFT = 0.3  # A neighbour's shift within this many pixels is not tried, as the steps will reach it.
HIDDEN_COST = 0.2  # The misfit grows by this times the hidden share of a patch, or patches would drift into holes.
MIN_VISIBLE = 0.3  # Both planes must show this fraction of a patch.
STILL_COST = 0.9  # The cost of no motion is multiplied by this, so that it wins a near tie.
SMOOTHNESS = 0.3  # The field's smoothness term has this weight, relative to the patches' mean confidence.
HALF_CONFIDENCE = 2.0  # A patch has confidence 1/2 if its squared gradient is this many times its misfit.


@helper
def _cut(plane: Array, top: float, left: float, out: Array) -> None:
    """Interpolate the patch with that corner into `out`. What lies outside the plane is NaN."""
    row, column = int(np.floor(top)), int(np.floor(left))
    down, across = np.float32(top - row), np.float32(left - column)
    below, beside = int(down > 0), int(across > 0)
    first, last = max(-column, 0), min(len(out), plane.shape[1] - beside - column)
    for i in range(len(out)):
        line = out[i]
        for j in range(len(line)):
            line[j] = np.nan
        if 0 <= row + i < len(plane) - below:
            upper, lower = plane[row + i], plane[row + i + below]
            for j in range(first, last):
                at = np.uintp(column + j)
                a, b = upper[at] + down * (lower[at] - upper[at]), upper[at + np.uintp(beside)]
                line[j] = a + across * (b + down * (lower[at + np.uintp(beside)] - b) - a)


@helper
def _compare(
    first: Array, second: Array, fraction: float, corner: complex, shift: complex, cuts: Array, out: Array
) -> None:
    """Compare a patch of both planes under a `shift`, free of brightness.

    `out` receives the variance of the difference, its products with the gradients across and down, and the
    gradients' own products xx, xy and yy. `cuts` is room for the two patches.
    """
    a, b = cuts[0], cuts[1]
    _cut(first, corner.imag - fraction * shift.imag, corner.real - fraction * shift.real, a)
    _cut(second, corner.imag + (1 - fraction) * shift.imag, corner.real + (1 - fraction) * shift.real, b)
    n = e = ee = x = y = xx = xy = yy = xe = ye = np.float32(0)
    for i in range(1, len(a) - 1):
        for j in range(1, len(a) - 1):
            error = b[i, j] - a[i, j]
            across = np.float32(0.25) * (a[i, j + 1] - a[i, j - 1] + b[i, j + 1] - b[i, j - 1])
            down = np.float32(0.25) * (a[i + 1, j] - a[i - 1, j] + b[i + 1, j] - b[i - 1, j])
            if not np.isnan(error + across + down):
                n, e, ee, x, y = n + np.float32(1), e + error, ee + error * error, x + across, y + down
                xx, xy, yy = xx + across * across, xy + across * down, yy + down * down
                xe, ye = xe + across * error, ye + down * error
    visible, n = n / (len(a) - 2) ** 2, n + np.float32(n == 0)
    cost = (1 + HIDDEN_COST * (1 - visible)) * (STILL_COST if shift == 0 else 1.0)
    out[0] = max(float(ee - e * e / n), 0) / n * cost if visible >= MIN_VISIBLE else np.inf
    out[1], out[2] = (xe - x * e / n) / n, (ye - y * e / n) / n
    out[3], out[4], out[5] = (xx - x * x / n) / n, (xy - x * y / n) / n, (yy - y * y / n) / n


@kernel
def _propagate(
    first: Array, second: Array, fraction: float, corners: Array, sweep: int, shifts: Array, cuts: Array
) -> None:
    """Give each patch in turn the best of its own shift, those of the two patches before it, and none at all."""
    (rows, columns), found = shifts.shape, scratch(6, np.float64)
    for count in range(rows * columns):
        i, j = divmod(count if sweep > 0 else rows * columns - 1 - count, columns)
        lowest, best = np.inf, shifts[i, j]
        for candidate in range(4):
            row = min(max(i - sweep * (candidate == 1), 0), rows - 1)
            column = min(max(j - sweep * (candidate == 2), 0), columns - 1)
            shift = 0j if candidate == 3 else shifts[row, column]
            if not candidate or abs(shift - best) >= (SAME_SHIFT if candidate < 3 else 1e-9):
                _compare(first, second, fraction, corners[i, j], shift, cuts, found)
                if found[0] < lowest:
                    lowest, best = found[0], shift
        shifts[i, j] = best


@kernel
def _compare_all(
    first: Array, second: Array, fraction: float, corners: Array, shifts: Array, cuts: Array, out: Array
) -> None:
    for patch in range(len(corners)):
        _compare(first, second, fraction, corners[patch], shifts[patch], cuts, out[patch])


def _matched(first: Array, second: Array, fraction: float, side: int, shifts: Array) -> tuple[Array, Array]:
    """Improve the `shifts` of patches half a `side` apart. Also return each patch's confidence, from 0 to 1."""
    corners = centres(windows.whole(shifts.shape)) * side / 2 - (side / 2 + 1) * (1 + 1j)
    cuts = np.empty((2, side + 2, side + 2), "f4")

    def linearise(points: Array, numbers: Array) -> Linearised:
        """The energy is the logarithm of the misfit, so that every patch settles at the same relative gain."""
        sums = np.empty((len(numbers), 6))
        _compare_all(first, second, fraction, corners.ravel()[numbers], points @ (1, 1j), cuts, sums)
        misfit, products = sums[:, :1] + 1e-12, sums[:, [3, 4, 4, 5]]
        damping = DAMPING * (sums[:, 3:4] + sums[:, 5:] + np.minimum(misfit, 1e30) / side) + 1e-14
        hessian = (products + damping * (1, 0, 0, 1)) / misfit
        return Linearised(np.log(misfit[:, 0]) / 2, sums[:, 1:3] / misfit, hessian.reshape(-1, 2, 2))

    def limited_step(points: Array, steps: Array) -> Array:
        return np.asarray(points + steps / np.maximum(np.linalg.norm(steps, axis=1, keepdims=True) / LONGEST_STEP, 1))

    for sweep in (1, -1):
        _propagate(first, second, fraction, corners, sweep, shifts, cuts)
        points, found = gauss_newton(linearise, shifts.reshape(-1, 1).view("f8"), STEPS, TOLERANCE, limited_step)
        shifts = (points @ (1, 1j)).reshape(shifts.shape)
    steepness = np.trace(found.hessian, axis1=1, axis2=2).reshape(shifts.shape)
    return shifts, steepness / (steepness + HALF_CONFIDENCE)


def _halved(plane: Array) -> Array:
    known = np.isfinite(plane)
    means, counts = windows.block_means(local_mean(np.where(known, plane, 0), known, 0.7), blur(known, 0.7), 2)
    return np.where(counts > 2, means, np.nan).astype("f4")


def pyramid(plane: Array, side: int) -> list[Array]:
    """Return the plane at full size and then ever halved, as `flow` needs it for patches of that side."""
    levels = [np.ascontiguousarray(plane, "f4")]
    while min(levels[-1].shape) >= 4 * side:
        levels.append(_halved(levels[-1]))
    return levels


def _enlarged(shifts: Array, shape: tuple[int, ...], factor: float) -> Array:
    planes = linear(np.dstack([shifts.real, shifts.imag]), centres(windows.whole((shape[0], shape[1]))) / factor)
    return np.asarray(planes[..., 0] + 1j * planes[..., 1].astype("f8"))


def flow(first: list[Array], second: list[Array], side: int, fraction: float = 0.0) -> Array:
    """Return the field u, as x + iy, for which first(x − fraction u) ≈ second(x + u − fraction u)."""
    shifts = np.zeros((1, 1), complex)
    for a, b in zip(first[::-1], second[::-1]):
        shifts = 2 * _enlarged(shifts, (-(-2 * len(a) // side), -(-2 * a.shape[1] // side)), 2)
        shifts, confidence = _matched(a, b, float(fraction), side, shifts)
        planes = spread_in(np.stack([shifts.real, shifts.imag]) * (confidence > 0), confidence > 0)
        if a is first[0]:
            concepts = [
                Concept(planes, Laplacians(confidence + 1e-5)),
                Concept(0.0, Laplacians(0.0, SMOOTHNESS * confidence.mean())),
            ]
            planes = minimise(concepts, planes, 0.05).x
        shifts = planes[0] + 1j * planes[1].astype("f8")
    return _enlarged(shifts, first[0].shape, side / 2)


def moved(planes: Array, field: Array) -> Array:
    """Return planes (channels, height, width) at x + field(x), with NaN where that is in a hole or outside."""
    height, width = field.shape
    places, known = centres(windows.whole((height, width))) + field, np.asarray(np.isfinite(planes).all(0))
    whole = planes if known.all() else spread_in(np.where(known, planes, 0), known)
    valid = (abs(places.real / width - 0.5) < 0.5) & (abs(places.imag / height - 0.5) < 0.5)
    valid &= True if known.all() else linear(known, places) > 0.9
    return np.where(valid, np.moveaxis(cubic(np.moveaxis(whole, 0, 2), places), 2, 0), np.nan)
