"""What was learnt of a part, and its values at any point."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from recon.common import Array
from recon.model.filters import blur
from recon.parts.library import Example, Part
from recon.pose.pose import lattice
from recon.pose.sampling import linear

SEARCH_MODES = 30  # enough to judge a pose
FEW = 8  # examples; their mean knows no better than the best of them
TAPER = 0.12  # in part sizes
MIRRORED = 0.9  # the taper between a point of a symmetric part and its mirror image


def _blurring(length: int, variance: float) -> Array:
    """The matrix that blurs a line; a negative `variance` sharpens."""
    same = np.eye(length, dtype="f4")
    if variance > 0:
        return np.asarray(blur(same[:, None], np.sqrt(variance))[:, 0])
    steps = np.diff(same, axis=0)
    return np.asarray(same - np.float32(variance / 2) * steps.T @ steps)


def _blurred(planes: Array, variance: float) -> Array:
    rows, columns = (_blurring(length, variance) for length in planes.shape[:2])
    down = (rows @ planes.reshape(len(planes), -1)).reshape(*planes.shape[:2], -1)
    return np.asarray(columns @ down).reshape(planes.shape)


@dataclass(frozen=True, eq=False)
class PartModel:
    """Examples are learnt at zero mean and unit contrast: brightness and gain are free wherever a part is used."""

    part: Part
    width: float  # of the examples' box, in their pixels
    aspect: float  # the box's height over its width
    contrast: float  # the examples' usual one, in their own units
    brightness: float  # the same
    variants: list[str | None]
    examples: list[list[Example]]  # for each variant, those that it was learnt from
    log_prior: Array  # (variants,)
    planes: Array  # (rows, columns, 1 or 3, variants + modes): the means, then the modes times their deviations
    outline: Array  # (rows, columns)
    symmetric: bool  # left to right
    nested: bool = False  # whether it is a parent or a child
    _greys: dict[int, Array] = field(default_factory=dict, repr=False, init=False)

    @property
    def extent(self) -> complex:
        """Width + i height of the grid, in widths of the box."""
        return complex(1, self.aspect) + 2 * self.part.margin * (1 + 1j)

    @property
    def few(self) -> bool:
        return sum(map(len, self.examples)) <= FEW

    @property
    def resolution(self) -> float:
        """Cells of the grid across the box."""
        return float(self.outline.shape[1] / self.extent.real)

    @cached_property
    def widest(self) -> Array:
        """For each variant, whether its detail reaches furthest from the middle, as a laughing mouth's does."""
        means = np.moveaxis(self.planes[..., : len(self.variants)].mean(2), 2, 0)
        places = lattice((means.shape[1], means.shape[2]), self.extent)
        detail = (means - blur(means, self.resolution / 12)) ** 2 * self.inside(places)
        reach = np.sum(detail * abs(places) ** 2, axis=(1, 2)) / (detail.sum((1, 2)) + 1e-20)
        return np.asarray(reach == reach.max())

    def blur(self, planes: Array, cells: float) -> Array:
        """So that `sample` gives what a picture with `cells` across the box would show.

        Its cells blur by their area. The grid's own cells and the bilinear sampling do some of that, or too much.
        """
        return _blurred(planes, (max(self.resolution / cells, 1) ** 2 - 1) / 12 - 1 / 6)

    def grey(self, cells: float) -> Array:
        """The means and the first modes in grey, at about that resolution: (rows, columns, variants + modes)."""
        level = max(round(2 * np.log2(self.resolution / cells)), 0)
        if level not in self._greys:
            planes = self.planes[..., : len(self.variants) + SEARCH_MODES].mean(2)
            self._greys[level] = _blurred(planes, (2**level - 1) / 12)
        return self._greys[level]

    def sample(self, planes: Array, points: Array) -> Array:
        """Planes (rows, columns, ...) at points in the part's coordinates, bilinearly; the rim goes on outside."""
        across, down = points.real / self.extent.real + 0.5, points.imag / self.extent.imag + 0.5
        return linear(planes, across * planes.shape[1] + 1j * planes.shape[0] * down)

    def taper(self, a: Array, b: Array) -> Array:
        """Between two sets of points: 1 where they, or in a symmetric part their mirror images, are close.

        Few examples show far pixels as correlated by chance, so the sample covariance is multiplied by this.
        """
        u, v = ((each / (TAPER * np.sqrt(2 * self.aspect))).astype("c8") for each in (a, b))
        down, left, right = -np.square(u.imag[:, None] - v.imag), u.real[:, None], v.real
        near = np.exp(np.maximum(down - np.square(left - right), -20))
        if self.symmetric:
            near += MIRRORED * np.exp(np.maximum(down - np.square(left + right), -20))
            for across in (left, right):  # on the axis, a point is its own mirror image
                near /= np.sqrt(1 + MIRRORED * np.exp(np.maximum(-4 * across**2, -20)))
        return np.asarray(near)

    def depth(self, points: Array) -> Array:
        """How far points lie inside the grid, in widths of the box."""
        return np.asarray(np.minimum(self.extent.real / 2 - abs(points.real), self.extent.imag / 2 - abs(points.imag)))

    def inside(self, points: Array) -> Array:
        """Whether points lie within the box and the outline."""
        boxed = (np.abs(points.real) < 0.5) & (np.abs(points.imag) < self.aspect / 2)
        return np.asarray(boxed if self.outline.min() > 0.5 else boxed & (self.sample(self.outline, points) > 0.5))
