"""Sixteen small symmetric systems at once, one in each vector lane.

A system is the packed lower triangle of its n x n matrix, followed by its right sides as further rows of the
same triangle. Entry (i, j) of all sixteen starts at `base + entry(i, j)`.
"""

from recon.common import Array
from recon.native.jit import helper
from recon.native.simd import LANES, fma, load, maximum, splat, sqrt, store

LEAST_PIVOT = 1e-6  # Below this share of its diagonal entry, a pivot in float32 is only rounding error.


@helper
def entry(i: int, j: int) -> int:
    return (((i * (i + 1)) >> 1) + j) * LANES


@helper
def factorise(m: Array, base: int, n: int, rows: int) -> None:
    """Replace each matrix by its Cholesky factor L, with 1/Lᵢᵢ on the diagonal, and each right side y by L⁻¹y."""
    for j in range(n):
        pivot, scale = base + entry(j, 0), splat(0)
        for i in range(j, rows, 4):  # Four rows at a time share each load of row j.
            a, b = base + entry(i, 0), base + entry(min(i + 1, rows - 1), 0)
            c, d = base + entry(min(i + 2, rows - 1), 0), base + entry(min(i + 3, rows - 1), 0)
            sum_a = sum_b = sum_c = sum_d = splat(0)
            column = j * LANES
            for k in range(0, column, LANES):
                shared = load(m, pivot + k)
                sum_a, sum_b = fma(load(m, a + k), shared, sum_a), fma(load(m, b + k), shared, sum_b)
                sum_c, sum_d = fma(load(m, c + k), shared, sum_c), fma(load(m, d + k), shared, sum_d)
            if i == j:
                diagonal = load(m, a + column)
                scale = splat(1) / sqrt(maximum(diagonal - sum_a, diagonal * splat(LEAST_PIVOT)))
            sum_a, sum_b = load(m, a + column) - sum_a, load(m, b + column) - sum_b
            sum_c, sum_d = load(m, c + column) - sum_c, load(m, d + column) - sum_d
            store(m, a + column, sum_a * scale)
            store(m, b + column, sum_b * scale)
            store(m, c + column, sum_c * scale)
            store(m, d + column, sum_d * scale)
        store(m, pivot + j * LANES, scale)


@helper
def back_substitute(m: Array, base: int, n: int, row: int) -> None:
    """Replace the right side z in `row` by L⁻ᵀz."""
    side = base + entry(row, 0)
    for i in range(n - 1, -1, -1):
        factor = base + entry(i, 0)
        solved = load(m, side + i * LANES) * load(m, factor + i * LANES)
        store(m, side + i * LANES, solved)
        for k in range(0, i * LANES, LANES):
            store(m, side + k, load(m, side + k) - solved * load(m, factor + k))
