"""The order of the network's layers, on arrays (..., height, width, channels). Training shares it.

Two streams run side by side. The signal passes only through linear filters and gates, so it changes sign with the
image. The context sees only the signal's magnitude, and sets the gates.
"""

from typing import Protocol

from recon.common import Array
from recon.priors.network.inputs import SIGNED

CELL = 4  # A cell of the coarse level is this many pixels wide, so heights and widths must be multiples of it.
FINE_CHANNELS = 32  # Each stream has this many channels at the fine level.
COARSE_CHANNELS = 64  # Each stream has this many channels at the coarse level.


class Layers(Protocol):
    """The two kinds of layer. Each call uses the next weights."""

    def linear(self, x: Array, side: int, channels: int, bias: bool) -> Array:
        """Convolve `x`, with zeros beyond the borders."""

    def gated(self, signal: Array, context: Array) -> tuple[Array, Array]:
        """With u = A signal and g = B (context + |u|), return signal + C (u σ(2g)) and context + max(g, 0) / 2."""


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
    """Return the correction to each pixel and the logarithm of its variance."""

    def linear(streams: list[Array], side: int, channels: int) -> list[Array]:
        return [layers.linear(x, side, channels, bias) for x, bias in zip(streams, (False, True))]

    def gated(streams: list[Array], blocks: int) -> list[Array]:
        for _ in range(blocks):
            streams = list(layers.gated(*streams))
        return streams

    fine = gated(linear([folded(inputs[..., :SIGNED]), folded(inputs[..., SIGNED:])], 3, FINE_CHANNELS), 2)
    coarse = gated(linear([folded(x) for x in fine], 1, COARSE_CHANNELS), 4)
    fine = gated([x + unfolded(more) for x, more in zip(fine, linear(coarse, 1, 4 * FINE_CHANNELS))], 3)
    correction, log_variance = (unfolded(x)[..., 0] for x in linear(fine, 3, 4))
    return correction, log_variance
