"""What the network that finds damage sees, and the order of its layers. Training shares both."""

import numpy as np

from recon.common import Array
from recon.grids.windows import block_sums
from recon.model.filters import blur
from recon.priors.network.layout import Layers, folded, unfolded

# The channels of the U-Net's levels, whose cells are 2, 4, 8 and 16 pixels wide.
WIDTHS = (32, 48, 64, 48)
# The residual blocks of each level, on the way down and on the way up.
BLOCKS_DOWN = (1, 2, 1, 1)
BLOCKS_UP = (2, 1, 1)
# Heights and widths are multiples of this many pixels.
CELL = 2 ** len(WIDTHS)
# The rows turn red, green and blue into grey, red against blue, and purple against green.
OPPONENTS = np.array([[1 / 3, 1 / 3, 1 / 3], [1, 0, -1], [0.5, -1, 0.5]], "f4")
# Detail counts as at least this share of the picture's range, so that a flat ground divides nothing by zero.
FAINTEST = 0.0005
# A faint scratch is summed along this many pixels of its row or column.
RUN = 49
# Tones and detail are multiplied by these, so that the network's inputs are of the order of 1.
TONE_GAIN = 6.4
DETAIL_GAIN = 40


def _usual_size(detail: Array) -> Array:
    """Return the typical length of the colour vectors nearby, by a mean of roots, which the damage hardly moves."""
    roots = np.sqrt(np.sqrt(np.square(detail).sum(0)))
    cells = blur(block_sums(roots, 4) / 16, 2.0) ** 2 + np.float32(FAINTEST)
    return np.asarray(cells.repeat(4, 0).repeat(4, 1))


def _along_columns(plane: Array) -> Array:
    """Return the mean of the `RUN` pixels above and below each pixel."""
    sums = np.cumsum(np.pad(plane, [(RUN // 2 + 1, RUN // 2), (0, 0)], "symmetric"), 0)
    return np.asarray((sums[RUN:] - sums[:-RUN]) / RUN)


def inputs(picture: Array) -> Array:
    """Return the network's view (height, width, 13) of a `picture` (3, height, width) that lies within about 0 to 1.

    Detail is shown as it is, and divided by its usual size nearby, which brings out faint marks on calm ground.
    """
    planes = np.tensordot(OPPONENTS, picture.astype("f4"), 1)
    planes[0] -= 0.5
    softened = blur(planes, 1.5)
    fine, coarse = planes - softened, softened[0] - blur(softened[0], 5.0)
    grain = _usual_size(fine)
    relative = [*fine / (2 * grain), coarse / (_usual_size(coarse[None]) + grain)]
    streaks = np.clip(relative[0], -1.5, 1.5)
    lines = 3 * _along_columns(streaks), 3 * _along_columns(streaks.T).T
    tones, details = np.clip(TONE_GAIN * planes, -5, 5), np.arcsinh(DETAIL_GAIN * fine)
    return np.stack([*tones, *details, *np.arcsinh(relative), *lines, np.log(100 * grain) / 2], axis=-1)


def forward(x: Array, layers: Layers) -> Array:
    """Return the log odds (..., height, width, 2) that a pixel needs mending, for a light mark and a dark one."""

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
    return unfolded(layers.linear(x, 3, 8, True)) - 3  # Most pixels are clean.
