"""Concept operators K: symmetric and positive semi-definite."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from recon.common import Array, InputError, Shape, Window
from recon.multigrid import Stencil

DENSE_LIMIT = 2500  # A spectrum that has no closed form is computed from the dense matrix, on up to this many pixels.


class Operator(ABC):
    @abstractmethod
    def apply(self, h: Array) -> Array:
        """K h, for `h` of shape (height, width)."""

    @abstractmethod
    def scaled(self, factor: float) -> "Operator":
        """factor · K."""

    @abstractmethod
    def local(self) -> "Laplacians":
        """K itself, or a stand-in for multigrid where K is not local."""

    def spectrum(self, shape: Shape) -> Array:
        """The eigenvalues of K on a grid of `shape`."""
        size = shape[0] * shape[1]
        if size > DENSE_LIMIT:
            raise InputError(
                f"The determinant of this operator is out of reach on {size} pixels (the limit is {DENSE_LIMIT}). "
                "Give the alternatives of the Or equal operators, or weights that do not vary by pixel."
            )
        return np.linalg.eigvalsh([self.apply(unit.reshape(shape)).ravel() for unit in np.eye(size)])


@dataclass(frozen=True, eq=False)
class Laplacians(Operator):
    """λ₀ + λ₁(−Δ) + λ₂Δ² with reflecting borders (Eq. 97). Each λ ≥ 0 is a number or a (height, width) array.

    `edges` adds a Laplacian with a weight for each two neighbours: (2, height, width), from each pixel to the one below
    it and to the one on its right.
    """

    l0: "Array | float" = 0.0
    l1: "Array | float" = 0.0
    l2: "Array | float" = 0.0
    edges: "Array | float" = 0.0

    def __post_init__(self) -> None:
        if np.shape(self.edges)[:-2] != (2,) and np.any(self.edges):
            raise InputError(f"The edges' weights have shape {np.shape(self.edges)}, not (2, height, width).")

    @property
    def _stencil(self) -> Stencil:
        return Stencil(self.l0, self.l1, self.l2, self.edges)

    def __add__(self, other: "Laplacians") -> "Laplacians":
        return Laplacians(*(self._stencil + other._stencil).weights)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Laplacians) and all(map(np.array_equal, self._stencil.weights, other._stencil.weights))

    def apply(self, h: Array) -> Array:
        return self._stencil.apply(h) if self._stencil.order else self.l0 * h

    def scaled(self, factor: "Array | float") -> "Laplacians":
        return Laplacians(*self._stencil.scaled(factor).weights)

    def local(self) -> "Laplacians":
        return self

    def diagonal(self) -> "Array | float":
        """The diagonal of K, away from the borders and from changes of the weights. All edges count as the largest."""
        return self.l0 + 4 * (self.l1 + float(np.max(self.edges))) + 20 * self.l2

    def cropped(self, window: Window) -> "Laplacians":
        return Laplacians(
            *(np.asarray(each)[..., *window] if np.ndim(each) else each for each in self._stencil.weights)
        )

    def spectrum(self, shape: Shape) -> Array:
        if self._stencil.order and any(map(np.ndim, self._stencil.weights)):
            return super().spectrum(shape)
        down, across = (2 - 2 * np.cos(np.pi * np.arange(length) / length) for length in shape)
        waves = np.add.outer(down, across)
        return np.ravel(self.l0 + self.l1 * waves + self.l2 * waves**2)


@dataclass(frozen=True)
class Mirror(Operator):
    """(I − S)ᵀ K (I − S): the distance, under K, of an image from its mirror image (Eq. 14, 15).

    The mirror line lies `position` pixels from the left or top edge, rounded to half a pixel. Pixels whose
    partner is outside the image are free.
    """

    direction: Literal["left-right", "up-down"]
    position: float
    metric: Laplacians = field(default_factory=lambda: Laplacians(1.0))

    def apply(self, h: Array) -> Array:
        axis, twice = {"up-down": 0, "left-right": 1}[self.direction], round(2 * self.position)
        span = slice(max(twice - h.shape[axis], 0), max(min(twice, h.shape[axis]), 0))
        paired = (slice(None), span) if axis else (span, slice(None))  # These pixels have a partner in the image.
        result = np.zeros(h.shape)
        if result[paired].size:
            pull = self.metric.cropped(paired).apply(h[paired] - np.flip(h[paired], axis))
            result[paired] = pull - np.flip(pull, axis)
        return result

    def scaled(self, factor: float) -> "Mirror":
        return replace(self, metric=self.metric.scaled(factor))

    def local(self) -> Laplacians:
        return self.metric.scaled(2.0)
