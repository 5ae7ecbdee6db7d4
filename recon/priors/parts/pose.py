"""Where a part lies in an image, and how its own coordinates map there."""

from typing import NamedTuple

import numpy as np

from recon.common import Array, Box, Shape, Window
from recon.model.filters import blur
from recon.priors.parts.sampling import cubic


class Pose(NamedTuple):
    """A part's own coordinates have their origin at its centre and its width as their unit.

    Points are complex numbers x + iy, with pixel centres at halves. The tilt is in radians, clockwise.
    """

    x: float
    y: float
    log_width: float
    tilt: float = 0.0

    @classmethod
    def of(cls, box: Box, aspect: float) -> "Pose":
        """The pose with the box's centre and area, for a part whose height is `aspect` times its width."""
        return cls(box.x + box.width / 2, box.y + box.height / 2, float(np.log(box.area / aspect)) / 2)

    @property
    def width(self) -> float:
        return float(np.exp(self.log_width))

    def box(self, aspect: float) -> Box:
        return Box(self.x - self.width / 2, self.y - aspect * self.width / 2, self.width, aspect * self.width)

    def to_part(self, points: Array) -> Array:
        return np.asarray((points - complex(self.x, self.y)) * np.exp(-complex(self.log_width, self.tilt)))

    def to_image(self, points: Array) -> Array:
        return np.asarray(points * np.exp(complex(self.log_width, self.tilt)) + complex(self.x, self.y))

    def carry(self, inner: "Pose") -> "Pose":
        """The pose in the image of a child whose pose in this part's coordinates is `inner`."""
        centre = complex(self.to_image(np.array(complex(inner.x, inner.y))))
        return Pose(centre.real, centre.imag, self.log_width + inner.log_width, self.tilt + inner.tilt)

    def relative(self, child: "Pose") -> "Pose":
        """The inverse of `carry`."""
        centre = complex(self.to_part(np.array(complex(child.x, child.y))))
        return Pose(centre.real, centre.imag, child.log_width - self.log_width, child.tilt - self.tilt)

    def seen_from(self, window: Window) -> "Pose":
        return self._replace(x=self.x - window[1].start, y=self.y - window[0].start)

    def window(self, extent: complex, shape: Shape) -> Window:
        """The pixels of an image of `shape` under a rectangle about the centre, of `extent` in the part's units."""
        corners = self.to_image(np.array([extent, -extent, extent.conjugate(), -extent.conjugate()]) / 2)
        rows, columns = (
            slice(int(np.clip(np.floor(along.min()), 0, length)), int(np.clip(np.ceil(along.max()), 0, length)))
            for along, length in zip((corners.imag, corners.real), shape)
        )
        return rows, columns


def lattice(shape: Shape, extent: complex) -> Array:
    """The centres of a grid's cells, where the grid spans `extent` about the origin."""
    down, across = ((np.arange(length) + 0.5) / length - 0.5 for length in shape)
    return np.asarray(across * extent.real + 1j * extent.imag * down[:, None])


def cut_out(image: Array, pose: Pose, extent: complex, shape: Shape) -> Array:
    """The part of `image` (height, width, channels) under `extent`, upright, on a grid of `shape`."""
    step = pose.width * extent.real / shape[1]
    window = pose.window(extent + (8 + 4 * step) * (1 + 1j) / pose.width, (image.shape[0], image.shape[1]))
    near = image[window].astype("f4")
    if step > 1.05:
        near = np.moveaxis(blur(np.moveaxis(near, 2, 0), np.sqrt((step**2 - 1) / 10)), 0, 2)
    return cubic(near, pose.seen_from(window).to_image(lattice(shape, extent)))
