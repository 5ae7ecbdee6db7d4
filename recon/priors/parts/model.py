"""What was learnt of a part, and its values at any point."""

from dataclasses import dataclass, field

import numpy as np

from recon.common import Array
from recon.model.filters import blur
from recon.pose.sampling import linear
from recon.priors.parts.features import Signature
from recon.priors.parts.library import Example, Part

# These constants are empirical, unless their comment gives a source.
SEARCH_MODES = 30  # This many modes are enough to judge a pose.
FEW = 8  # With at most this many examples, their mean predicts no better than the best of them.
TAPER = 0.12  # Correlations that are learnt from the examples fade over this fraction of the part's size.
MIRROR_TAPER = 0.9  # The taper between a point of a symmetric part and its mirror image.
# The columns take red, green and blue to their mean and two differences. They are orthogonal and equally long.
OPPONENT = np.array([[1, 1, 1], [1.5**0.5, 0, -(1.5**0.5)], [0.5**0.5, -(2**0.5), 0.5**0.5]], "f4").T / 3


def _blur_matrix(length: int, variance: float) -> Array:
    """Return the matrix that blurs a line. A negative `variance` sharpens it."""
    identity = np.eye(length, dtype="f4")
    if variance > 0:
        return np.asarray(blur(identity[:, None], np.sqrt(variance))[:, 0])
    steps = np.diff(identity, axis=0)
    return np.asarray(identity - np.float32(variance / 2) * steps.T @ steps)


def _blurred(planes: Array, variance: float) -> Array:
    if 0 <= variance < 1 / 36:  # So narrow a Gaussian ends before the next cell.
        return planes
    rows, columns = (_blur_matrix(length, variance) for length in planes.shape[:2])
    down = (rows @ planes.reshape(len(planes), -1)).reshape(*planes.shape[:2], -1)
    return np.asarray(columns @ down).reshape(planes.shape)


@dataclass(frozen=True, eq=False)
class PartModel:
    """Examples are learnt at zero mean and unit contrast: brightness and gain are free wherever a part is used."""

    part: Part
    width: float  # The width of the examples' box, in their pixels.
    aspect: float  # The box's height over its width.
    contrast: float  # The examples' median standard deviation, in their own units.
    brightness: float  # The examples' median brightness, in their own units.
    variants: list[str | None]
    examples: list[list[Example]]  # For each variant, the examples that it was learnt from.
    log_prior: Array  # (variants,)
    planes: Array  # (rows, columns, 1 or 3, variants + modes): the means, then the modes times their deviations.
    looks: Array  # (rows, columns, 1 or 3, count): some of the examples, small and in `OPPONENT` colours.
    origins: Array  # (count,). Looks that come from one file, such as a mirror image, have the same number.
    outline: Array  # (rows, columns)
    symmetric: bool  # Whether the part is symmetric from left to right.
    nested: bool = False  # Whether the part is a parent or a child.
    landmarks: "Array | None" = None  # If the part is a face, the mean of its examples' meshes, in its coordinates.
    sites: tuple[
        Array, ...
    ] = ()  # If it belongs on a face but has no parent, those meshes for each place it has there.
    signature: Signature | None = None  # If the part belongs to a symmetric layout, its features.
    _greys: dict[int, Array] = field(default_factory=dict, repr=False, init=False)

    @property
    def extent(self) -> complex:
        """The grid's width + i height, in widths of the box."""
        return complex(1, self.aspect) + 2 * self.part.margin * (1 + 1j)

    @property
    def is_facial(self) -> bool:
        """Whether the face mesh can find it."""
        return self.landmarks is not None or bool(self.sites)

    @property
    def few(self) -> bool:
        return sum(map(len, self.examples)) <= FEW

    @property
    def resolution(self) -> float:
        """The number of the grid's cells across the box."""
        return float(self.outline.shape[1] / self.extent.real)

    def blur(self, planes: Array, cells: float) -> Array:
        """Blur planes so that `sample` gives what a picture with so many `cells` across the box would show.

        A cell of side s blurs with the variance s²/12. The grid's own cells already add 1/12 and bilinear sampling 1/6,
        which may be too much; the planes are then sharpened.
        """
        return _blurred(planes, (max(self.resolution / cells, 1) ** 2 - 1) / 12 - 1 / 6)

    def grey(self, cells: float) -> Array:
        """Return the means and first modes in grey (rows, columns, planes), blurred to about `cells` across the box."""
        level = max(round(2 * np.log2(self.resolution / cells)), 0)
        if level not in self._greys:
            planes = self.planes[..., : len(self.variants) + SEARCH_MODES].mean(2)
            self._greys[level] = _blurred(planes, (2**level - 1) / 12)
        return self._greys[level]

    def sample(self, planes: Array, points: Array) -> Array:
        """Interpolate planes (rows, columns, ...) at points in the part's coordinates. Outside, the edge repeats."""
        across, down = points.real / self.extent.real + 0.5, points.imag / self.extent.imag + 0.5
        return linear(planes, across * planes.shape[1] + 1j * planes.shape[0] * down)

    def taper(self, a: Array, b: Array) -> Array:
        """Return a matrix that is 1 where points of `a` and `b` are close, or mirror images in a symmetric part.

        With few examples, distant pixels seem correlated by chance, so the sample covariance is multiplied by this.
        """
        u, v = ((each / (TAPER * np.sqrt(2 * self.aspect))).astype("c8") for each in (a, b))
        down, left, right = -np.square(u.imag[:, None] - v.imag), u.real[:, None], v.real
        near = np.exp(np.maximum(down - np.square(left - right), -20))
        if self.symmetric:
            near += MIRROR_TAPER * np.exp(np.maximum(down - np.square(left + right), -20))
            for across in (left, right):  # On the axis a point is its own mirror image, and must not count twice.
                near /= np.sqrt(1 + MIRROR_TAPER * np.exp(np.maximum(-4 * across**2, -20)))
        return np.asarray(near)

    def depth(self, points: Array) -> Array:
        """How far points lie inside the grid, in widths of the box."""
        return np.asarray(np.minimum(self.extent.real / 2 - abs(points.real), self.extent.imag / 2 - abs(points.imag)))

    def inside(self, points: Array) -> Array:
        """Whether points lie within the box and the outline."""
        boxed = (np.abs(points.real) < 0.5) & (np.abs(points.imag) < self.aspect / 2)
        return np.asarray(boxed if self.outline.min() > 0.5 else boxed & (self.sample(self.outline, points) > 0.5))
