"""Choosing the pages that a page of a series borrows from."""

from collections.abc import Callable

import numpy as np

from recon.common import Array
from recon.grids.masked import MaskedImage
from recon.model.filters import local_mean
from recon.model.inputs import Role
from recon.model.thumbnails import standardised, thumbnail

# These values were chosen by trial. More pages cost more time.
POOLED = 4  # A sparse page pools the samples of this many pages each way.
FOLLOWED = 2  # Any other page follows the motion of this many pages each way.
SIMILAR = 10  # Such a page also borrows from this many farther pages, those most like it.
FARTHEST = 40  # Those are sought among this many pages each way.
THUMBNAIL_PIXELS = 2**12  # Pages are compared on copies of about this many pixels.
LIGHTING_BLUR = 3.0  # What is smoother than this many of a copy's pixels is lighting, and is not compared.


def descriptor(image: MaskedImage) -> Array:
    """Return the detail of a thumbnail, with NaN in its holes. That is enough to tell which pages are alike."""
    planes, known, _ = thumbnail(image, slice(None), THUMBNAIL_PIXELS)
    grey = standardised(planes.mean(0), known)
    return np.where(known, grey - local_mean(grey, known, LIGHTING_BLUR), np.nan)


def _similarity(own: Array, other: Array) -> float:
    """The squared correlation of two thumbnails, weighted by their overlap and by the gaps that `other` shows."""
    both, gaps = np.isfinite(own + other), np.isnan(own)
    a, b = own[both], other[both]
    gaps_shown = np.isfinite(other[gaps]).mean() if gaps.any() else 1
    squared_correlation = (a @ b) ** 2 / ((a @ a) * (b @ b) + 1e-30)
    return float(squared_correlation * np.sqrt(gaps_shown * both.sum()))


def neighbours(
    page: int, ways: list[list[int]], descriptor_of: Callable[[int], Array], sparse: bool, fast: bool
) -> list[tuple[int, Role]]:
    """Choose the pages to borrow from. The two `ways` list the earlier and the later pages, the nearest first."""
    divisor = 2 if fast else 1  # A fast fill uses half as many pages.
    reach = (POOLED if sparse else FOLLOWED) // divisor
    near = [each for way in ways for each in way[:reach]]
    far = [] if sparse else [each for way in ways for each in way[reach:FARTHEST]]
    ranked = sorted(((_similarity(descriptor_of(page), descriptor_of(each)), each) for each in far), reverse=True)
    similar = [each for similarity, each in ranked[: SIMILAR // divisor] if similarity > 0]
    return [(each, Role.NEAR_PAGE) for each in near] + [(each, Role.FAR_PAGE) for each in similar]
