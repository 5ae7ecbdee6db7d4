"""Small copies of whole images, on which they are aligned and compared."""

import math

import numpy as np

from recon.common import Array
from recon.grids import windows
from recon.grids.masked import MaskedImage


def thumbnail(image: MaskedImage, channels: "list[int] | slice", pixels: int) -> tuple[Array, Array, int]:
    """Return a copy (channels, height, width) with 0 in its holes, its known pixels, and the factor of reduction."""
    factor = math.ceil(math.sqrt(math.prod(image.shape) / pixels))
    means, counts = image.reduced(factor, windows.whole(image.shape), channels)
    return means, counts > 0, factor


def standardised(plane: Array, known: Array) -> Array:
    """Give the known pixels zero mean and unit variance. The others become 0."""
    values = plane[known] if known.any() else plane
    return np.asarray((plane - values.mean()) / (values.std() or 1) * known, "f4")
