"""The order of the network's layers, on arrays (..., height, width, channels). Training shares it.

Two streams run side by side. The signal passes only through linear filters and gates, so it changes sign with the
image. The context sees only the signal's magnitude, and sets the gates.
"""

from typing import Protocol

from recon.common import Array
from recon.priors.network.inputs import SIGNED

CELL = 4  # pixels in the side of a cell of the coarser level; heights and widths are multiples of it
FINE, COARSE = 32, 64  # channels of each stream


class Layers(Protocol):
    """Each call uses the next weights."""

    def linear(self, x: Array, side: int, channels: int, bias: bool) -> Array:
        """A convolution, with zeros beyond the borders."""

    def gated(self, signal: Array, context: Array) -> tuple[Array, Array]:
        """With u = A signal and g = B (context + |u|): signal + C (u σ(2g)), and context + max(g, 0) / 2."""


def folded(x: Array) -> Array:
    """Each square of four cells becomes one, with four times the channels."""
    *batch, height, width, channels = x.shape
    squares = x.reshape(*batch, height // 2, 2, width // 2, 2 * channels).swapaxes(-3, -2)
    return squares.reshape(*batch, height // 2, width // 2, 4 * channels)


def unfolded(x: Array) -> Array:
    *batch, height, width, channels = x.shape
    squares = x.reshape(*batch, height, width, 2, channels // 2).swapaxes(-3, -2)
    return squares.reshape(*batch, 2 * height, 2 * width, channels // 4)


def forward(inputs: Array, layers: Layers) -> tuple[Array, Array]:
    """The correction to each pixel and the logarithm of its variance."""

    def linear(streams: list[Array], side: int, channels: int) -> list[Array]:
        return [layers.linear(x, side, channels, bias) for x, bias in zip(streams, (False, True))]

    def gated(streams: list[Array], blocks: int) -> list[Array]:
        for _ in range(blocks):
            streams = list(layers.gated(*streams))
        return streams

    fine = gated(linear([folded(inputs[..., :SIGNED]), folded(inputs[..., SIGNED:])], 3, FINE), 2)
    coarse = gated(linear([folded(x) for x in fine], 1, COARSE), 4)
    fine = gated([x + unfolded(more) for x, more in zip(fine, linear(coarse, 1, 4 * FINE))], 3)
    correction, log_variance = (unfolded(x)[..., 0] for x in linear(fine, 3, 4))
    return correction, log_variance
