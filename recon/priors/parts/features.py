"""Features in which things of one kind look alike, whatever their colour and light.

They are those of the first stage of a ResNet-18 (He et al. 2016), whitened. Correlation with a mean of such features is
linear discriminant analysis against clutter (Hariharan et al. 2012). tools/extract_features.py writes the weights.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from recon.common import Array
from recon.faces.layers import convolve, relu
from recon.model.filters import blur

WEIGHTS = Path(__file__).with_suffix(".npz")
STRIDE = 4  # Features lie this many pixels apart. The first is centred on the first pixel.
SIZE = 28.0  # A part is shown to the network at this size, the root of its area in pixels.
PARENT_SIZE = 64.0  # A parent is shown at this size, so that its children can still be told.
# These constants are empirical.
LIGHTING = 10.0  # Brightness and contrast are evened out over this many pixels.
FAINT = 0.25  # Contrast counts as at least this share of the picture's mean contrast, which keeps noise faint.


@dataclass(frozen=True, eq=False)
class Signature:
    """What a part's examples have in common."""

    template: Array  # (rows, columns, channels). Their mean features, with unit norm.
    usual: float  # The median correlation of an example with the mean of the others.


@functools.cache
def _weights() -> list[Array]:
    with np.load(WEIGHTS) as archive:
        return [archive[name].astype("f4") for name in archive]


def _evened(pictures: Array) -> Array:
    """Give pictures (count, height, width, 1 or 3) three channels of zero mean and unit contrast everywhere."""
    planes = np.moveaxis(pictures, 3, 1).astype("f4")
    detail = planes - blur(planes, LIGHTING)
    contrast = np.sqrt(blur(np.mean(detail**2, 1, keepdims=True), LIGHTING))
    detail /= contrast + FAINT * contrast.mean((2, 3), keepdims=True) + 1e-30
    return np.broadcast_to(np.moveaxis(detail, 1, 3), (*pictures.shape[:3], 3))


def _padded(x: Array, reach: int) -> Array:
    return np.pad(x, [(0, 0), (reach, reach), (reach, reach), (0, 0)], "edge")


def of(pictures: Array, weights: Sequence[Array] = ()) -> Array:
    """Return the features (count, rows, columns, 64) of pictures (count, height, width, 1 or 3) in any units."""
    remaining = iter(weights or _weights())

    def layer(x: Array, stride: int = 1) -> Array:
        kernel, bias = next(remaining), next(remaining)
        return convolve(_padded(x, len(kernel) // 2), kernel, bias, stride, same=False)

    x = _padded(relu(layer(_evened(pictures), stride=2)), 1)
    x = sliding_window_view(x, (3, 3), (1, 2))[:, ::2, ::2].max((4, 5))
    for _ in range(2):
        x = relu(x + layer(relu(layer(x))))
    return layer(x)
