"""The physical units of a page's stored numbers, so that the pages of a series can be compared."""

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
    """A physical value is stored · scale + offset. The channels share one scale and offset, or have one each."""

    scales: tuple[float, ...] = (1.0,)
    offsets: tuple[float, ...] = (0.0,)
    white: float | None = None  # A picture states no scale, so its values are fractions of this value.

    def converted(self, image: MaskedImage, target: "Units") -> MaskedImage:
        """Convert an image from these units to the `target` ones. Return the same object if nothing changes."""
        white_ratio = target.white / self.white if self.white and target.white else 1
        scale = np.divide(self.scales, target.scales) * white_ratio
        offset = np.subtract(self.offsets, target.offsets) / target.scales
        if np.all(scale == 1) and not offset.any():
            return image
        return replace(image, pixels=mapped(image.pixels, functools.partial(_linear, scale, offset)))
