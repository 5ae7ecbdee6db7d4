"""What the network that finds damage sees, and the order of its layers. Training shares both."""

import numpy as np

from recon.common import Array
from recon.model.filters import blur
from recon.priors.network.layout import Layers, folded, unfolded

WIDTHS = (32, 48, 64, 48)  # channels of the levels, whose cells are 2, 4, 8 and 16 pixels wide
BLOCKS_DOWN, BLOCKS_UP = (1, 2, 1, 1), (2, 1, 1)
CELL = 2 ** len(WIDTHS)  # heights and widths are multiples of it
OPPONENTS = np.array([[1 / 3, 1 / 3, 1 / 3], [1, 0, -1], [0.5, -1, 0.5]], "f4")  # grey, red to blue, purple to green


def inputs(picture: Array) -> Array:
    """(height, width, 6): grey and colour, and the fine detail of each. `picture` is (3, height, width), in 0..1."""
    planes = np.tensordot(OPPONENTS, picture.astype("f4"), 1)
    planes[0] -= 0.5
    detail = np.arcsinh(25 * (planes - blur(planes, 1.5)))
    return np.stack([*(4 * planes), *detail], axis=-1)


def forward(x: Array, layers: Layers) -> Array:
    """(..., height, width, 2): the log odds that a pixel is damaged by something light, and by something dark."""

    def refined(x: Array, blocks: int) -> Array:
        for _ in range(blocks):
            hidden = layers.linear(x, 3, x.shape[-1], True).clip(min=0)
            x = x + layers.linear(hidden, 3, x.shape[-1], False)
        return x

    levels: list[Array] = []
    for width, blocks in zip(WIDTHS, BLOCKS_DOWN):
        x = refined(layers.linear(folded(x), 1 if levels else 3, width, True), blocks)
        levels.append(x)
    for finer, blocks in reversed(list(zip(levels, BLOCKS_UP))):
        x = refined(finer + unfolded(layers.linear(x, 1, 4 * finer.shape[-1], False)), blocks)
    return unfolded(layers.linear(x, 3, 8, True)) - 3  # most pixels are clean
