"""The halo of a mark's colour. JPEG and scanners blur colour more than brightness, so it reaches past the mark.

A fill would take its colour from that halo, and leave a grey scar on a brown print.
"""

import numpy as np

from recon.common import Array, strips
from recon.damage.layout import OPPONENTS
from recon.grids import windows
from recon.grids.masked import MaskedImage
from recon.grids.morphology import dilate
from recon.model.filters import blur, local_mean

# These constants are empirical.
WIDEST = 3  # A halo reaches at most this many pixels past its mark.
GROUND = 4.0  # The ground's colour is a mean over this many pixels, from beyond that.
ALONG = 1.5  # A tint is averaged over this many pixels, which takes out the grain.
VISIBLE = 0.08  # It shows if it is this share of the ground's brightness,
BEYOND_USUAL = 3.0  # and this many times the usual departure from the ground's colour nearby.
TINTED_SHARE = 0.15  # A mark has a halo where this share of the pixels beside it is tinted.
MARGIN = 24  # A strip is read with this many more rows on either side.


def _halos(planes: Array, known: Array, marks: Array) -> Array:
    """`planes` are a brightness and two differences of colour."""
    near = dilate(marks, 2 * WIDEST + 1)
    clear, ring = known & ~near, known & near & ~marks
    ground = local_mean(planes, clear, GROUND)
    tint, usual = (np.hypot(*local_mean(planes[1:] - ground[1:], each, ALONG)) for each in (ring, clear))
    least = np.maximum(VISIBLE * abs(ground[0]), BEYOND_USUAL * local_mean(usual, clear, 2 * GROUND))
    is_tinted = (tint > least) & (blur(clear, GROUND) > 0.05)
    # A halo goes whole, since what is left of one would lie right on the fill's boundary.
    return np.asarray(ring & (local_mean(is_tinted, ring, GROUND) > TINTED_SHARE))


def halos(image: MaskedImage, marks: Array) -> Array:
    """Return the pixels beside the `marks` of a colour picture that are tinted against their surroundings."""
    found = np.zeros(marks.shape, bool)
    for strip in filter(lambda each: marks[each].any(), strips(image.pixels.shape)):
        window = windows.widened(strip, MARGIN, image.shape)
        planes, counts = image.reduced(1, window, [0, 1, 2])
        found[strip] = _halos(np.tensordot(OPPONENTS, planes, 1), counts > 0, marks[window])[
            windows.within(strip, window)
        ]
    return found
