"""The operator that multigrid solves, applied from its weights alone."""

from dataclasses import dataclass

import numpy as np

from recon.common import Array, Shape
from recon.native import threads
from recon.native.jit import helper, kernel
from recon.native.scratch import scratch


@dataclass(frozen=True, eq=False)
class Stencil:
    """W₀ + DᵀW₁D + LᵀW₂L, with differences D, the five-point Laplacian L and reflecting borders.

    W₀ is the `mass`. W₁ penalises gradients, as a `membrane` does, and W₂ penalises curvature, as a thin `plate` does.
    Each weight is a number or one number a pixel. A difference weighs the mean W₁ of its two pixels, plus its own
    entry in `edges`: (2, height, width), from each pixel to the one below it and to the one on its right.
    """

    mass: "Array | float" = 0.0
    membrane: "Array | float" = 0.0
    plate: "Array | float" = 0.0
    edges: "Array | float" = 0.0

    @property
    def weights(self) -> "tuple[Array | float, ...]":
        return self.mass, self.membrane, self.plate, self.edges

    def __add__(self, other: "Stencil") -> "Stencil":
        return Stencil(*map(_add, self.weights, other.weights))

    def scaled(self, factor: "Array | float") -> "Stencil":
        return Stencil(*(0.0 if _absent(weight) else weight * factor for weight in self.weights))

    @property
    def order(self) -> int:
        """The highest power of the Laplacian in it."""
        return 2 if np.any(self.plate) else int(np.any(self.membrane) or np.any(self.edges))

    def planes(self, shape: Shape) -> tuple[Array, ...]:
        """Return mass, membrane and plate for the kernels. Each is (height, width), or one row that serves all rows."""
        return tuple(
            np.require(weight, "f8", ["C", "W"]).reshape(shape)
            if np.ndim(weight)
            else np.full((1, shape[1]), weight, "f8")
            for weight in self.weights[:3]
        )

    def apply(self, x: Array) -> Array:
        """Return the operator times `x`, of shape (height, width), in float64."""
        x = np.require(x, "f8", ["C", "W"])
        product = np.empty_like(x)
        threads.split(_apply, len(x), x.size, *self.planes(x.shape), x, product)
        if np.ndim(self.edges) and self.order:
            threads.split(_add_edges, len(x), x.size, np.require(self.edges, "f8", ["C", "W"]), x, product)
        return product


def _absent(weight: "Array | float") -> bool:
    return np.ndim(weight) == 0 and not weight


def _add(a: "Array | float", b: "Array | float") -> "Array | float":
    return b if _absent(a) else a if _absent(b) else a + b


@helper
def nearest(plane: Array, row: int) -> int:
    """Return the nearest row that exists. This reflects a plane at its borders, and repeats a single row."""
    return min(max(row, 0), len(plane) - 1)


@helper
def _plate_row(plate: Array, x: Array, row: int, out: Array) -> None:
    """Write a row of W₂Lx into `out`, with one mirrored entry at each end."""
    width, row = x.shape[1], nearest(x, row)
    up, here, down, weight = x[nearest(x, row - 1)], x[row], x[nearest(x, row + 1)], plate[nearest(plate, row)]
    for j in range(width - 2):
        out[j + 2] = weight[j + 1] * (up[j + 1] + down[j + 1] + here[j] + here[j + 2] - 4 * here[j + 1])
    for j in (0, width - 1):
        out[j + 1] = weight[j] * (up[j] + down[j] + here[max(j - 1, 0)] + here[min(j + 1, width - 1)] - 4 * here[j])
    out[0], out[width + 1] = out[1], out[width]


@kernel
def _apply(first: int, last: int, mass: Array, membrane: Array, plate: Array, x: Array, out: Array) -> None:
    """Write (W₀ + DᵀW₁D + LᵀW₂L) x into `out`. `above`, `level` and `below` hold three rows of W₂Lx."""
    width = x.shape[1]
    lines = scratch((4, width + 2), np.float64)
    above, level, below, flux = lines[0], lines[1], lines[2], lines[3]
    _plate_row(plate, x, first - 1, level)
    _plate_row(plate, x, first, below)
    for i in range(first, last):
        above, level, below = level, below, above
        _plate_row(plate, x, i + 1, below)
        up, here, down, pull, result = x[nearest(x, i - 1)], x[i], x[nearest(x, i + 1)], mass[nearest(mass, i)], out[i]
        w_up, w_here, w_down = (
            membrane[nearest(membrane, i - 1)],
            membrane[nearest(membrane, i)],
            membrane[nearest(membrane, i + 1)],
        )
        for j in range(width - 1):
            flux[j + 1] = (w_here[j] + w_here[j + 1]) * (here[j + 1] - here[j])
        for j in range(width):
            vertical = (w_here[j] + w_up[j]) * (here[j] - up[j]) + (w_here[j] + w_down[j]) * (here[j] - down[j])
            result[j] = pull[j] * here[j] + 0.5 * (vertical + flux[j] - flux[j + 1])
        for j in range(width):
            result[j] += above[j + 1] + below[j + 1] + level[j] + level[j + 2] - 4 * level[j + 1]


@kernel
def _add_edges(first: int, last: int, edges: Array, x: Array, out: Array) -> None:
    for i in range(first, last):
        up, here, down, result = x[nearest(x, i - 1)], x[i], x[nearest(x, i + 1)], out[i]
        above, below, beside = edges[0, nearest(x, i - 1)], edges[0, i], edges[1, i]
        for j in range(len(here)):
            result[j] += above[j] * (here[j] - up[j]) + below[j] * (here[j] - down[j])
        for j in range(len(here) - 1):
            result[j] += beside[j] * (here[j] - here[j + 1])
        for j in range(len(here) - 1):
            result[j + 1] += beside[j] * (here[j + 1] - here[j])
