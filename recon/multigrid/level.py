"""One grid of the hierarchy: its coefficients, its residual and its Gauss-Seidel smoother.

A level stores its symmetric operator in float32 as differences,

    (A x)ᵢ = massᵢ xᵢ + Σⱼ aᵢⱼ (xⱼ − xᵢ),

with one plane of aᵢⱼ for each neighbour that comes later in memory. Rounding then cannot give a constant any
energy, which would swamp the tiny eigenvalues of a wide hole. Planes have a border of zeros, so that no kernel
treats borders apart.
"""

import numpy as np

from recon.common import Array, Shape
from recon.multigrid.stencil import Stencil, nearest
from recon.native import threads
from recon.native.jit import helper, kernel
from recon.native.scratch import scratch
from recon.native.simd import LANES, fma, load, prefetch, splat, store

PAD = 2  # Planes have this many columns of zeros on each side, which is the reach of a stencil.
TOP = 3  # They have one more row of zeros above and below, since a vector at a row's end reaches into the next row.
BORDER_ROWS = 4  # In this many rows at the top and bottom, a pixel's or its neighbours' couplings feel the border.
PREFETCH_AHEAD = 128  # Planes are fetched this many floats ahead, as the processor cannot follow a dozen by itself.
STRIP_ROWS = 32  # One thread sweeps this many rows in order. Even and odd strips take turns, whatever the thread count.

# The later neighbours, as (rows down, columns right). A Laplacian needs the first 2, its square 6, a coarse level all.
NEIGHBOURS = np.array(
    [(0, 1), (1, 0), (0, 2), (2, 0), (1, 1), (1, -1), (1, 2), (1, -2), (2, 1), (2, -1), (2, 2), (2, -2)]
)


class Level:
    """An operator on a grid of `shape`, with room for a right side `b`, a solution `x` and a residual `r`."""

    def __init__(self, shape: Shape, neighbours: int, uniform: bool = False) -> None:
        """If the couplings are `uniform`, only those of the first, one middle and the last rows are stored."""
        self.shape, self.pixels = shape, shape[0] * shape[1]
        padded = (shape[0] + 2 * TOP, -(-(shape[1] + 2 * PAD) // LANES) * LANES)
        stored = min(padded[0], 2 * (TOP + BORDER_ROWS) + 1) if uniform else padded[0]
        row, left_out = np.arange(padded[0]), padded[0] - stored
        self.rows = np.maximum(np.minimum(row, stored // 2), row - left_out)  # Where each row's couplings are stored.
        self.couplings = np.zeros((neighbours, stored, padded[1]), "f4")
        self.mass, self.inverse, self.b, self.x, self.r = np.zeros((5, *padded), "f4")
        self.steps = NEIGHBOURS[:neighbours] @ (padded[1], 1)  # How far each neighbour lies ahead in a flat plane.
        self._operator = (self.couplings, self.rows, self.steps, self.mass)

    @classmethod
    def finest(cls, stencil: Stencil, shape: Shape) -> "Level":
        uniform = not any(map(np.ndim, stencil.weights[1:]))
        level = cls(shape, 6 if stencil.order == 2 else 2, uniform)
        mass, membrane, plate = stencil.planes(shape)
        height = level.couplings.shape[1] - 2 * TOP
        level.inside(level.mass)[:] = mass
        threads.split(_assemble, height, height * shape[1], membrane, plate, height, level.couplings)
        if isinstance(stencil.edges, np.ndarray):
            level.inside(level.couplings[0])[:, :-1] -= stencil.edges[1, :, :-1]
            level.inside(level.couplings[1])[:-1] -= stencil.edges[0, :-1]
        level.invert_diagonal()
        return level

    def inside(self, plane: Array) -> Array:
        """Return a view of a plane without its padding."""
        return plane[TOP : TOP + self.shape[0], PAD : PAD + self.shape[1]]

    def invert_diagonal(self) -> None:
        threads.split(_invert, self.shape[0], self.pixels, *self._operator, self.inverse)

    def smooth(self, backward: bool) -> None:
        """One Gauss-Seidel sweep on `x`. The backward sweep is the adjoint of the forward one."""
        strips = -(-self.shape[0] // STRIP_ROWS)
        arrays = (*self._operator, self.inverse, self.b, self.x)
        for parity in (0,) if strips == 1 else (1, 0) if backward else (0, 1):
            threads.split(_sweep, (strips + 1 - parity) // 2, self.pixels // 2, parity, backward, *self.shape, *arrays)

    def update_residual(self) -> None:
        """r = b − A x."""
        threads.split(_residual, self.shape[0], self.pixels, *self._operator, self.b, self.x, self.r)


@kernel
def _assemble(first: int, last: int, w1: Array, w2: Array, height: int, a: Array) -> None:
    """Write the couplings of DᵀW₁D + LᵀW₂L into `a`, one plane for each of `NEIGHBOURS`."""
    width = w1.shape[1]
    for i in range(first, last):
        membrane, membrane_below = w1[nearest(w1, i)], w1[nearest(w1, i + 1)]
        plate, plate_below = w2[nearest(w2, i)], w2[nearest(w2, i + 1)]
        row, vertical = i + TOP, (i > 0) + (i < height - 1)
        for j in range(width - 1):
            from_plate = plate[j] * (vertical + 1 + (j > 0)) + plate[j + 1] * (vertical + 1 + (j < width - 2))
            a[0, row, j + PAD] = -0.5 * (membrane[j] + membrane[j + 1]) - from_plate
        for j in range(width if i < height - 1 else 0):
            sides = (j > 0) + (j < width - 1)
            from_plate = plate[j] * (vertical + sides) + plate_below[j] * (1 + (i < height - 2) + sides)
            a[1, row, j + PAD] = -0.5 * (membrane[j] + membrane_below[j]) - from_plate
        if len(a) > 2:
            for j in range(width - 2):
                a[2, row, j + PAD] = plate[j + 1]
            for j in range(width if i < height - 2 else 0):
                a[3, row, j + PAD] = plate_below[j]
            for j in range(width - 1 if i < height - 1 else 0):
                a[4, row, j + PAD] = plate[j + 1] + plate_below[j]
                a[5, row, j + 1 + PAD] = plate[j] + plate_below[j + 1]


@kernel
def _invert(first: int, last: int, a: Array, rows: Array, steps: Array, mass: Array, inverse: Array) -> None:
    """Write the inverse of the diagonal, massᵢ − Σⱼ aᵢⱼ, or 0 where the diagonal vanishes."""
    stride = mass.shape[1]
    for i in range(first + TOP, last + TOP):
        for j in range(0, stride, LANES):
            at = i * stride + j
            diagonal = load(mass, at)
            for k in range(len(steps)):
                own = (k * a.shape[1] + rows[i]) * stride + j
                diagonal = diagonal - load(a, own) - load(a, own - steps[k])
            store(inverse, at, diagonal)
        row = inverse[i]
        for j in range(stride):
            row[j] = np.float32(1) / row[j] if row[j] > 1e-30 else np.float32(0)


@helper
def _row_residual(
    i: int, a: Array, rows: Array, steps: Array, mass: Array, b: Array, x: Array, out: Array, start: int, ahead: int
) -> None:
    """Write row `i` of b − A x into `out`, from the flat index `start` on."""
    stride, plane = x.shape[1], a.shape[1] * a.shape[2]
    for j in range(0, stride, LANES):
        at, own = i * stride + j, rows[i] * stride + j
        centre = load(x, at)
        later, earlier = load(b, at) - load(mass, at) * centre, splat(0)
        for k in range(len(steps)):
            step = steps[k]
            prefetch(a, k * plane + own + ahead)
            later = fma(load(a, k * plane + own), centre - load(x, at + step), later)
            earlier = fma(load(a, k * plane + own - step), centre - load(x, at - step), earlier)
        store(out, start + j, later + earlier)


@kernel
def _residual(
    first: int, last: int, a: Array, rows: Array, steps: Array, mass: Array, b: Array, x: Array, r: Array
) -> None:
    for i in range(first + TOP, last + TOP):
        _row_residual(i, a, rows, steps, mass, b, x, r, i * x.shape[1], PREFETCH_AHEAD)


@kernel
def _sweep(
    first: int, last: int, parity: int, backward: bool, height: int, width: int,
    a: Array, rows: Array, steps: Array, mass: Array, inverse: Array, b: Array, x: Array,
) -> None:  # fmt: skip
    """Sweep the strips of one `parity` by Gauss-Seidel.

    A row's residual is computed in vectors. Only each pixel's couplings to the two that changed just before it,
    `near` and `far`, are applied one pixel at a time.
    """
    stride, plane = x.shape[1], a.shape[1] * a.shape[2]
    lines = scratch((3, stride), np.float32)
    change, near, far = lines[0], lines[1], lines[2]
    for strip in range(2 * first + parity, 2 * last + parity, 2):
        top, bottom = strip * STRIP_ROWS + TOP, min((strip + 1) * STRIP_ROWS, height) + TOP
        for count in range(bottom - top):
            i = bottom - 1 - count if backward else top + count
            _row_residual(i, a, rows, steps, mass, b, x, lines, 0, PREFETCH_AHEAD - backward * PAD * stride)
            for j in range(0, stride, LANES):
                scale, own = load(inverse, i * stride + j), rows[i] * stride + j
                store(change, j, scale * load(change, j))
                store(near, j, scale * load(a, own - (0 if backward else 1)))
                store(far, j, scale * load(a, 2 * plane + own - (0 if backward else 2)) if len(a) > 2 else splat(0))
            previous = before = np.float32(0)
            for j in range(width):
                at = np.uintp(PAD + (width - 1 - j if backward else j))
                previous, before = (change[at] - far[at] * before) - near[at] * previous, previous
                change[at] = previous
            for j in range(0, stride, LANES):
                store(x, i * stride + j, load(x, i * stride + j) + load(change, j))
