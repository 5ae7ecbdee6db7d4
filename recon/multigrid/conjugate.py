"""Preconditioned conjugate gradients, in float64 around the float32 cycle."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from recon.common import Array
from recon.multigrid.cycle import Multigrid
from recon.multigrid.level import PAD, TOP
from recon.native import threads
from recon.native.jit import kernel, reduction


@dataclass(frozen=True)
class Iterate:
    x: Array
    converged: bool


def solve(
    apply: Callable[[Array], Array], b: Array, multigrid: Multigrid, start: Array, tolerance: float, limit: int = 200
) -> Iterate:
    """Solve A x = b, for a symmetric positive semi-definite A that `apply` multiplies by.

    The iteration stops after `limit` steps, or when the preconditioned residual is within `tolerance` at every pixel.
    That residual estimates the error, and is added as a last correction. The plain residual would not do: inside a
    wide hole it is small long before the error is.
    """
    x = np.array(start, "f8", order="C")
    residual = apply(x)
    np.subtract(b, residual, out=residual)
    finest, direction, rows = multigrid.levels[0], np.zeros_like(x), len(x)
    sums, peaks = np.empty(rows), np.empty(rows)  # Each row has its own, so the thread count changes no sum.
    previous = np.inf  # The energy of the last step. With infinity, the first direction is the correction alone.
    unit = max(residual.max(), -residual.min()) or 1.0  # Dividing by it keeps any problem within float32's range.
    np.divide(residual, unit, out=finest.inside(finest.b), casting="same_kind")
    for _ in range(limit):
        multigrid.cycle()
        threads.split(_measure, rows, x.size, residual, finest.x, sums, peaks)
        energy = sums.sum() * unit
        converged = bool(peaks.max() * unit <= tolerance)
        if converged or not energy > 0:
            if multigrid.transfers:  # Without coarser levels the cycle only divides, and may be far from A's inverse.
                threads.split(_turn, rows, x.size, finest.x, unit, 1.0, x)
            return Iterate(x, converged)
        threads.split(_turn, rows, x.size, finest.x, unit, energy / previous, direction)
        product = apply(direction)
        threads.split(_dot, rows, x.size, direction, product, sums)
        threads.split(_advance, rows, x.size, energy / sums.sum(), direction, product, 1 / unit, x, residual, finest.b)
        previous = energy
        del product  # Otherwise two products would be in memory during the next `apply`.
    return Iterate(x, False)


@reduction
def _measure(first: int, last: int, residual: Array, correction: Array, sums: Array, peaks: Array) -> None:
    """Find each row's sum of residual · correction, and its largest absolute correction."""
    for i in range(first, last):
        total, peak, r, z = 0.0, np.int32(0), residual[i], correction[i + TOP]
        for j in range(len(r)):
            total += r[j] * z[j + PAD]
        for j in range(len(r)):  # Positive floats order as their bits do, and maxima of integers are vectorised.
            peak = max(peak, np.float32(abs(z[j + PAD])).view(np.int32))
        sums[i], peaks[i] = total, np.int32(peak).view(np.float32)


@reduction
def _dot(first: int, last: int, a: Array, b: Array, sums: Array) -> None:
    for i in range(first, last):
        total, left, right = 0.0, a[i], b[i]
        for j in range(len(left)):
            total += left[j] * right[j]
        sums[i] = total


@kernel
def _turn(first: int, last: int, correction: Array, unit: float, memory: float, direction: Array) -> None:
    """direction ← unit · correction + memory · direction."""
    for i in range(first, last):
        z, p = correction[i + TOP], direction[i]
        for j in range(len(p)):
            p[j] = unit * z[j + PAD] + memory * p[j]


@kernel
def _advance(
    first: int,
    last: int,
    step: float,
    direction: Array,
    product: Array,
    scale: float,
    x: Array,
    residual: Array,
    b: Array,
) -> None:
    """Move `x` a `step` along the direction, update its residual, and hand that to the next cycle in `b`."""
    for i in range(first, last):
        p, q, solution, r, right = direction[i], product[i], x[i], residual[i], b[i + TOP]
        for j in range(len(p)):
            solution[j] += step * p[j]
            r[j] -= step * q[j]
            right[j + PAD] = r[j] * scale
