"""What a page's stored numbers stand for, so that the pages of a series can meet in physical units."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from recon.common import Array
from recon.grids.mapped import mapped
from recon.grids.masked import MaskedImage


def _linear(scale: Array, offset: Array, pixels: Array) -> Array:
    return np.asarray(pixels * scale + offset)


@dataclass(frozen=True)
class Units:
    """A physical value is stored · scale + offset. There is one of each for all channels, or one for each."""

    scales: tuple[float, ...] = (1.0,)
    offsets: tuple[float, ...] = (0.0,)
    white: float | None = None  # A picture states no scale, and its values are shares of this one.

    def converted(self, image: MaskedImage, target: "Units") -> MaskedImage:
        """An image in these units, as the `target` would store it. It is the same object if nothing changes."""
        scale = np.divide(self.scales, target.scales) * (
            target.white / self.white if self.white and target.white else 1
        )
        offset = np.subtract(self.offsets, target.offsets) / target.scales
        if np.all(scale == 1) and not offset.any():
            return image
        return replace(image, pixels=mapped(image.pixels, functools.partial(_linear, scale, offset)))
