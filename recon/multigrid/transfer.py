"""The transfer between two levels: cell-centred bilinear prolongation P, restriction Pᵀ and the operator PᵀAP."""

import functools

import numpy as np

from recon.common import Array
from recon.multigrid.level import NEIGHBOURS, PAD, TOP, Level
from recon.native import threads
from recon.native.jit import helper, kernel
from recon.native.scratch import scratch

LEAST_FREEDOM = 1e-4  # No row of P is scaled by less, so P keeps its full rank where every pixel is pinned.


class Transfer:
    """Builds the level below `fine`, and moves vectors between the two.

    With `pinned`, each row of P is scaled by its pixel's freedom, 1 − mass/diagonal, so that corrections vanish at
    pixels which the data hold fast. That cuts the iterations on sparse data to a third.
    """

    def __init__(self, fine: Level, pinned: bool) -> None:
        height, width = fine.shape
        self.fine = fine
        self.coarse = coarse = Level(((height + 1) // 2, (width + 1) // 2), len(NEIGHBOURS))
        self.down, self.across = _shares(height), _shares(width)
        self.freedom = np.ones_like(fine.mass)
        if pinned:
            self.freedom -= fine.mass * fine.inverse
            np.maximum(self.freedom, LEAST_FREEDOM, out=self.freedom)
        operator = (fine.couplings, fine.rows, NEIGHBOURS, fine.mass, self.freedom, *fine.shape)
        threads.split(_galerkin, coarse.shape[0], 8 * fine.pixels, *operator, self.down, self.across, coarse.couplings)
        fine.x[:], fine.b[:] = self.freedom, 0  # The coarse mass is the row sums PᵀA(P1), and P1 is the freedom.
        self.restrict()
        np.negative(coarse.b, out=coarse.mass)
        coarse.invert_diagonal()

    def restrict(self) -> None:
        """coarse.b = Pᵀ(b − A x)."""
        self.fine.update_residual()
        height, width = self.coarse.shape
        threads.split(
            _restrict, height, self.fine.pixels, self.fine.r, self.freedom, self.down, self.across, width, self.coarse.b
        )

    def prolong(self) -> None:
        """fine.x += P coarse.x."""
        fine, coarse = self.fine, self.coarse
        threads.split(
            _prolong, fine.shape[0], fine.pixels, coarse.x, *coarse.shape, self.freedom, fine.shape[1], fine.x
        )


@functools.lru_cache(64)
def _shares(length: int) -> Array:
    """Return P along one axis. Entry [k, 2 + J] is the share of coarse cell J in fine cell 2J − 1 + k."""
    cells = (length + 1) // 2
    shares = np.repeat([[0.25], [0.75], [0.75], [0.25]], cells, axis=1)
    shares[1, 0] = 1
    if length % 2 == 0:
        shares[2, -1] = 1
    fine = 2 * np.arange(cells) - 1 + np.arange(4)[:, None]
    padded = np.zeros((4, cells + 4), "f4")
    padded[:, 2:-2] = shares * ((fine >= 0) & (fine < length))
    return padded


@kernel
def _restrict(
    first: int, last: int, r: Array, freedom: Array, down: Array, across: Array, width: int, b: Array
) -> None:
    line = scratch(r.shape[1], np.float32)
    for cell in range(first, last):
        i = 2 * cell - 1 + TOP
        r0, r1, r2, r3 = r[i], r[i + 1], r[i + 2], r[i + 3]
        f0, f1, f2, f3 = freedom[i], freedom[i + 1], freedom[i + 2], freedom[i + 3]
        p0, p1, p2, p3 = down[0, cell + 2], down[1, cell + 2], down[2, cell + 2], down[3, cell + 2]
        for j in range(len(line)):
            line[j] = p0 * f0[j] * r0[j] + p1 * f1[j] * r1[j] + p2 * f2[j] * r2[j] + p3 * f3[j] * r3[j]
        out = b[cell + TOP]
        for j in range(width):
            left = across[0, j + 2] * line[2 * j + 1] + across[1, j + 2] * line[2 * j + 2]
            out[j + PAD] = left + across[2, j + 2] * line[2 * j + 3] + across[3, j + 2] * line[2 * j + 4]


@kernel
def _prolong(first: int, last: int, coarse: Array, rows: int, cells: int, freedom: Array, width: int, x: Array) -> None:
    line, near, far = scratch(cells + 2, np.float32), np.float32(0.75), np.float32(0.25)
    for i in range(first, last):
        own, other = coarse[i // 2 + TOP], coarse[min(max(i // 2 + 2 * (i % 2) - 1, 0), rows - 1) + TOP]
        for j in range(cells):
            line[j + 1] = near * own[j + PAD] + far * other[j + PAD]
        line[0], line[cells + 1] = line[1], line[cells]
        row, scale = x[i + TOP], freedom[i + TOP]
        for j in range(cells):
            row[2 * j + 2] += scale[2 * j + 2] * (near * line[j + 1] + far * line[j])
            row[2 * j + 3] += scale[2 * j + 3] * (near * line[j + 1] + far * line[j + 2])
        row[width + PAD] = 0


@helper
def _full_row(
    i: int, width: int, a: Array, rows: Array, neighbours: Array, mass: Array, freedom: Array, out: Array
) -> None:
    """Write all 5 x 5 coefficients of FAF for each pixel of row `i`, where F is the diagonal matrix of freedoms."""
    centre, own, pull = out[2, 2], freedom[i, PAD:], mass[i, PAD:]
    for j in range(width):
        centre[j] = pull[j]
    for k in range(2 * len(a)):
        sign = 1 - 2 * (k % 2)
        dy, dx = sign * neighbours[k // 2, 0], sign * neighbours[k // 2, 1]
        source = a[k // 2, rows[i] + dy * (k % 2), PAD + dx * (k % 2) :]
        other, target = freedom[i + dy, PAD + dx :], out[2 + dy, 2 + dx]
        for j in range(width):
            centre[j] -= source[j]
            target[j] = np.float64(source[j]) * own[j] * other[j]
    for j in range(width):
        centre[j] *= np.float64(own[j]) * own[j]


@kernel
def _galerkin(
    first: int, last: int, a: Array, rows: Array, neighbours: Array, mass: Array, freedom: Array, height: int,
    width: int, down: Array, across: Array, out: Array,
) -> None:  # fmt: skip
    """Compute the Galerkin operator PᵀAP in float64, one coarse row at a time."""
    cells = (width + 1) // 2
    full = scratch((4, 5, 5, 2 * cells), np.float64)  # The four fine rows under a coarse row, indexed by row modulo 4.
    half = scratch((3, 5, 2, cells + 2), np.float64)  # Those rows, coarsened vertically; even and odd columns apart.
    line = scratch(2 * cells, np.float64)
    for cell in range(first, last):
        for i in range(max(2 * cell - 1 if cell == first else 2 * cell + 1, 0), min(2 * cell + 3, height)):
            _full_row(i + TOP, width, a, rows, neighbours, mass, freedom, full[i % 4])
        _down_the_columns(cell, len(a), full, down, line, half)
        _along_the_row(cell, neighbours, half, across, line[:cells], out)


@helper
def _down_the_columns(cell: int, couplings: int, full: Array, down: Array, line: Array, half: Array) -> None:
    """Coarsen `full` vertically into `half`. A fine level with few `couplings` has zeros, which are skipped."""
    cells = len(line) // 2
    for below in range(3):
        for dx in range(5):
            for j in range(2 * cells):
                line[j] = 0
            for own in range(4):
                for other in range(4):
                    dy = 2 * below + other - own
                    share = down[own, cell + 2] * down[other, cell + below + 2]
                    if share and abs(dy) <= 2 and (couplings > 6 or abs(dy) + abs(dx - 2) <= 1 + (couplings > 2)):
                        source = full[(2 * cell - 1 + own) % 4, dy + 2, dx]
                        for j in range(2 * cells):
                            line[j] += share * source[j]
            even, odd = half[below, dx, 0], half[below, dx, 1]
            for j in range(cells):
                even[j + 1], odd[j + 1] = line[2 * j], line[2 * j + 1]


@helper
def _along_the_row(cell: int, neighbours: Array, half: Array, across: Array, total: Array, out: Array) -> None:
    """Coarsen `half` horizontally into the couplings of one coarse row."""
    for k in range(len(neighbours)):
        below, right = neighbours[k, 0], neighbours[k, 1]
        for j in range(len(total)):
            total[j] = 0
        for own in range(4):
            for other in range(4):
                dx = 2 * right + other - own
                if abs(dx) <= 2:
                    source = half[below, dx + 2, (own + 1) % 2, (own + 1) // 2 :]
                    mine, theirs = across[own, 2:], across[other, 2 + right :]
                    for j in range(len(total)):
                        total[j] += mine[j] * theirs[j] * source[j]
        target = out[k, cell + TOP]
        for j in range(len(total)):
            target[j + PAD] = total[j]
