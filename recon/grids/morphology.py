"""Growing and shrinking masks, over their last two axes."""

from recon.common import Array


def dilate(mask: Array, side: int) -> Array:
    """True where the square of `side` about a pixel holds a True. An even square reaches further up and left."""
    grown = mask.copy()
    for lines in (grown.swapaxes(-2, 0), grown.swapaxes(-1, 0)):
        for view, reach in ((lines, side // 2), (lines[::-1], (side - 1) // 2)):
            done = 0
            while step := min(done + 1, reach - done):
                view[step:] |= view[:-step]
                done += step
    return grown


def erode(mask: Array, side: int) -> Array:
    return ~dilate(~mask, side)
