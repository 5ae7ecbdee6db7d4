"""The freest alignment: a field of displacements. Planes are (height, width), with NaN where nothing was seen.

From coarse to fine, each patch tries its neighbours' shifts and none at all, and refines the best by Gauss-Newton
steps (Kroeger et al., 2016). The field's energy is a Laplacian: multigrid weighs it against the patches' shifts, and
so carries it across holes and flat places.
"""

import numpy as np

from recon.common import Array
from recon.concepts import Concept, Laplacians
from recon.concepts.schemes import minimise
from recon.grids import windows
from recon.model.filters import blur, spread_in
from recon.native.jit import helper, kernel
from recon.pose.pose import centres
from recon.pose.sampling import cubic, linear

STEPS = 3  # Each patch takes at most this many Gauss-Newton steps.
MIN_SEEN = 0.3  # Both planes must show this share of a patch.
STILL_COST = 0.9  # The cost of no motion is multiplied by this, so that it wins a near tie.
STIFFNESS = 0.3  # The field's smoothness has this weight, where a patch that is sure of its shift has 1.
HALF_SURE = 2.0  # A patch is half sure of its shift if its squared slope is this many times its misfit.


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
def _compare(a: Array, b: Array) -> tuple[float, complex, float]:
    """Return the variance of b − a, the move of b's place that would lower it, and the mean squared slope."""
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
    if n < MIN_SEEN * (len(a) - 2) ** 2:
        return np.inf, 0j, 0.0
    misfit, xe, ye, xy = (ee - e * e / n) / n, xe - x * e / n, ye - y * e / n, xy - x * y / n
    damping = 0.3 * misfit + 0.01 * (xx + yy) + 1e-12
    p, q = xx - x * x / n + damping, yy - y * y / n + damping
    move = complex(xy * ye - q * xe, xy * xe - p * ye) / float(p * q - xy * xy)
    return float(misfit * (1 + 0.2 * (1 - n / (len(a) - 2) ** 2))), move, float((p + q - 2 * damping) / n)


@kernel
def _match(first: Array, second: Array, share: float, side: int, sweep: int, shifts: Array, sure: Array) -> None:
    """One sweep over patches half a `side` apart, which lie `share` of the way from one plane to the other."""
    a, b = np.empty((side + 2, side + 2), np.float32), np.empty((side + 2, side + 2), np.float32)
    rows, columns = sure.shape
    for count in range(rows * columns):
        i, j = divmod(count if sweep > 0 else rows * columns - 1 - count, columns)
        top, left = i * side / 2 - side / 4 - 1, j * side / 2 - side / 4 - 1
        lowest, best, move, slope = np.inf, shifts[i, j], 0j, 0.0
        # The trials are its own shift, two neighbours' shifts, no shift, and then Gauss-Newton steps from the best.
        for trial in range(4 + STEPS):
            if trial < 4:
                row = min(max(i - sweep * (trial == 1), 0), rows - 1)
                column = min(max(j - sweep * (trial == 2), 0), columns - 1)
                shift = 0j if trial == 3 else shifts[row, column]
                if trial and abs(shift - best) < (0.3 if trial < 3 else 1e-9):
                    continue
            else:
                shift = best + move
                if abs(move) < 0.03:
                    break
            if share or not trial:
                _cut(first, top - share * shift.imag, left - share * shift.real, a)
            _cut(second, top + (1 - share) * shift.imag, left + (1 - share) * shift.real, b)
            misfit, onward, steepness = _compare(a, b)
            misfit *= STILL_COST if shift == 0 else 1.0
            if misfit < lowest:
                lowest, best, move, slope = misfit, shift, onward / max(abs(onward) / 1.5, 1.0), steepness
            elif trial >= 4:
                break
        shifts[i, j], sure[i, j] = best, slope / (slope + HALF_SURE * lowest + 1e-12)


def _halved(plane: Array) -> Array:
    seen = np.isfinite(plane)
    total, share = windows.block_sums(blur(np.stack([np.where(seen, plane, 0), seen]), 0.7), 2)
    return np.where(share > 2, total / np.maximum(share, 1), np.nan).astype("f4")


def pyramid(plane: Array, side: int) -> list[Array]:
    """Return the plane at full size and then ever halved, as `flow` needs it for patches of that side."""
    levels = [np.ascontiguousarray(plane, "f4")]
    while min(levels[-1].shape) >= 4 * side:
        levels.append(_halved(levels[-1]))
    return levels


def _enlarged(shifts: Array, shape: tuple[int, ...], factor: float) -> Array:
    planes = linear(np.dstack([shifts.real, shifts.imag]), centres(windows.whole((shape[0], shape[1]))) / factor)
    return np.asarray(planes[..., 0] + 1j * planes[..., 1].astype("f8"))


def flow(first: list[Array], second: list[Array], side: int, share: float = 0.0) -> Array:
    """Return the field u, as x + iy, for which the pyramids have first(x − share u) ≈ second(x + u − share u)."""
    shifts = np.zeros((1, 1), complex)
    for a, b in zip(first[::-1], second[::-1]):
        shifts = 2 * _enlarged(shifts, (-(-2 * len(a) // side), -(-2 * a.shape[1] // side)), 2)
        sure = np.zeros(shifts.shape)
        for sweep in (1, -1):
            _match(a, b, float(share), side, sweep, shifts, sure)
        planes = spread_in(np.stack([shifts.real, shifts.imag]) * (sure > 0), sure > 0)
        if a is first[0]:
            concepts = [
                Concept(planes, Laplacians(sure + 1e-5)),
                Concept(0.0, Laplacians(0.0, STIFFNESS * sure.mean())),
            ]
            planes = minimise(concepts, planes, 0.05).x
        shifts = planes[0] + 1j * planes[1].astype("f8")
    return _enlarged(shifts, first[0].shape, side / 2)


def moved(planes: Array, field: Array) -> Array:
    """Return planes (channels, height, width) at x + field(x), with NaN where that is in a hole or outside."""
    height, width = field.shape
    places, seen = centres(windows.whole((height, width))) + field, np.asarray(np.isfinite(planes).all(0))
    whole = planes if seen.all() else spread_in(np.where(seen, planes, 0), seen)
    valid = (abs(places.real / width - 0.5) < 0.5) & (abs(places.imag / height - 0.5) < 0.5)
    valid &= True if seen.all() else linear(seen, places) > 0.9
    return np.where(valid, np.moveaxis(cubic(np.moveaxis(whole, 0, 2), places), 2, 0), np.nan)
