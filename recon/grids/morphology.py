"""Growing and shrinking masks, over their last two axes."""

import numpy as np

from recon.common import Array


def dilate(mask: Array, side: int) -> Array:
    """Give each pixel the largest value in its square of `side`. An even square reaches further up and left."""
    grown = mask.copy()
    for lines in (grown.swapaxes(-2, 0), grown.swapaxes(-1, 0)):
        for view, reach in ((lines, side // 2), (lines[::-1], (side - 1) // 2)):
            done = 0
            while done < reach:
                step = min(done + 1, reach - done)  # Each pass doubles the length of a mark.
                np.maximum(view[step:], view[:-step], out=view[step:])
                done += step
    return grown


def erode(mask: Array, side: int) -> Array:
    return ~dilate(~mask, side)
