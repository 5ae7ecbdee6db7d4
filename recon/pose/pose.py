"""Where a picture, such as a part, lies in an image, and how its own coordinates map there."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recon.common import Array, Box, Shape, Window
from recon.model.filters import blur
from recon.pose.sampling import cubic


class Pose(NamedTuple):
    """The picture's own coordinates have their origin at its centre and its width as their unit.

    Points are complex numbers x + iy, with pixel centres at halves. The tilt is in radians, clockwise.
    An own point z lies at x + iy + exp(log_width + i tilt) (z + (stretch + i shear) z̄), which is any affine map.
    """

    x: float
    y: float
    log_width: float
    tilt: float = 0.0
    stretch: float = 0.0  # The picture is wider by this fraction, and shorter by as much.
    shear: float = 0.0

    @classmethod
    def of(cls, box: Box, aspect: float) -> "Pose":
        """The pose with the box's centre and area, for a part whose height is `aspect` times its width."""
        return cls(box.x + box.width / 2, box.y + box.height / 2, float(np.log(box.area / aspect)) / 2)

    @property
    def width(self) -> float:
        return float(np.exp(self.log_width))

    @property
    def centre(self) -> complex:
        return complex(self.x, self.y)

    @property
    def _factors(self) -> tuple[complex, complex]:
        """The factors of z and of z̄ in the map to the image."""
        turn = complex(np.exp(complex(self.log_width, self.tilt)))
        return turn, turn * complex(self.stretch, self.shear)

    @classmethod
    def _from_factors(cls, centre: complex, turn: complex, skew: complex) -> "Pose":
        size, shape = complex(np.log(turn)), skew / turn
        return cls(centre.real, centre.imag, size.real, size.imag, shape.real, shape.imag)

    def box(self, aspect: float) -> Box:
        """Return the picture's box before it is tilted."""
        width, height = self.width * (1 + self.stretch), aspect * self.width * (1 - self.stretch)
        return Box(self.x - width / 2, self.y - height / 2, width, height)

    def bounds(self, aspect: float) -> Box:
        """Return the upright box about the tilted picture."""
        corners = self.to_image(np.array([1 + 1j * aspect, 1 - 1j * aspect]) / 2) - self.centre
        right, below = float(abs(corners.real).max()), float(abs(corners.imag).max())
        return Box(self.x - right, self.y - below, 2 * right, 2 * below)

    def to_image(self, points: Array) -> Array:
        turn, skew = self._factors
        return np.asarray(self.centre + turn * points + (skew * points.conj() if skew else 0))

    def to_own(self, points: Array) -> Array:
        return self.inverse().to_image(points)

    def inverse(self) -> "Pose":
        turn, skew = self._factors
        turn, skew = (each / (abs(turn) ** 2 - abs(skew) ** 2) for each in (turn.conjugate(), -skew))
        return self._from_factors(-turn * self.centre - skew * self.centre.conjugate(), turn, skew)

    def carry(self, inner: "Pose") -> "Pose":
        """The pose in the image of a picture whose pose in this one's coordinates is `inner`."""
        (a, b), (c, d) = self._factors, inner._factors
        centre = complex(self.to_image(np.array(inner.centre)))
        return self._from_factors(centre, a * c + b * d.conjugate(), a * d + b * c.conjugate())

    def relative(self, child: "Pose") -> "Pose":
        """The inverse of `carry`."""
        return self.inverse().carry(child)

    def mirrored(self) -> "Pose":
        """Return the pose of the mirrored picture in an image that is mirrored about x = 0."""
        return self._replace(x=-self.x, tilt=-self.tilt, shear=-self.shear)

    def changes(self, own: Array, gradient: Array) -> Array:
        """The Jacobian (points, 6) of the values at `own` points by the pose. `gradient` is ∂/∂x − i ∂/∂y."""
        turn, skew = self._factors
        back, back_skew = self.inverse()._factors
        in_image = gradient * back + (gradient * back_skew).conj()
        offsets, mirrored = turn * own + skew * own.conj(), turn * own.conj()
        moves = in_image[:, None] * np.column_stack([np.ones(len(own)), offsets, mirrored])
        return -np.stack([moves.real, -moves.imag], axis=-1).reshape(-1, 6)

    def seen_from(self, window: Window) -> "Pose":
        return self._replace(x=self.x - window[1].start, y=self.y - window[0].start)

    def window(self, extent: complex, shape: Shape) -> Window:
        """The pixels of an image of `shape` under a rectangle about the centre, of `extent` in its own units."""
        corners = self.to_image(np.array([extent, -extent, extent.conjugate(), -extent.conjugate()]) / 2)
        rows, columns = (
            slice(int(np.clip(np.floor(along.min()), 0, length)), int(np.clip(np.ceil(along.max()), 0, length)))
            for along, length in zip((corners.imag, corners.real), shape)
        )
        return rows, columns


@dataclass(frozen=True)
class PosePrior:
    """A Gaussian prior about the pose `centre`. Its `spread` is in the pose's units, and 0 holds an entry fixed."""

    centre: Pose
    spread: Pose = Pose(0, 0, 0)
    log_widths: tuple[float, float] = (-np.inf, np.inf)

    def precision(self) -> Array:
        return np.asarray(1 / np.maximum(self.spread, 1e-7) ** 2)

    def energy(self, pose: Pose) -> float:
        return float(self.precision() @ np.subtract(pose, self.centre) ** 2) / 2

    def moved(self, pose: Pose, move: Array) -> Pose:
        moved = Pose(*(pose + move * np.not_equal(self.spread, 0)).tolist())
        return moved._replace(log_width=float(np.clip(moved.log_width, *self.log_widths)))


def centres(window: Window) -> Array:
    """Return the centres of a window's pixels."""
    down, across = (np.arange(span.start, span.stop) + 0.5 for span in window)
    return np.asarray(across + 1j * down[:, None])


def lattice(shape: Shape, extent: complex) -> Array:
    """The centres of a grid's cells, where the grid spans `extent` about the origin."""
    down, across = ((np.arange(length) + 0.5) / length - 0.5 for length in shape)
    return np.asarray(across * extent.real + 1j * extent.imag * down[:, None])


def cut_out(image: Array, pose: Pose, extent: complex, shape: Shape) -> Array:
    """What lies in `image` (height, width, channels) under `extent`, upright, on a grid of `shape`."""
    step = pose.width * extent.real / shape[1]
    window = pose.window(extent + (8 + 4 * step) * (1 + 1j) / pose.width, (image.shape[0], image.shape[1]))
    near = image[window].astype("f4")
    if step > 1.05:  # The image is reduced, so it is blurred first against aliasing.
        near = np.moveaxis(blur(np.moveaxis(near, 2, 0), np.sqrt((step**2 - 1) / 10)), 0, 2)
    return cubic(near, pose.seen_from(window).to_image(lattice(shape, extent)))
