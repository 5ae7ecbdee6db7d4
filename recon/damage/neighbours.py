"""In a series, dirt is what the neighbouring pages lack."""

import numpy as np

from recon.common import Array
from recon.grids import windows
from recon.grids.masked import MaskedImage
from recon.grids.morphology import dilate
from recon.model.filters import spread_in
from recon.pose import flow

# So many pixels are compared at once, with a margin of so many in which their motion is followed.
PIECE = 2**20
MARGIN = 60
# The side in pixels of the patches that follow the motion.
SIDE = 12
# A neighbour shows a mark if it has this share of the mark's contrast at that place.
SHOWN = 0.5


def _contrast(planes: Array, marks: Array) -> Array:
    """How far the marked pixels stand out from their surroundings."""
    seen = np.isfinite(planes).all(0)
    planes = np.where(seen, planes, 0)
    return np.asarray((planes - spread_in(planes, seen & ~dilate(marks, 3))) * seen)


def shown_by(neighbour: MaskedImage, image: MaskedImage, labels: Array, count: int) -> Array:
    """For each of the `count` labelled marks, whether the neighbour shows it too, once it is moved to fit."""
    shared, own = np.zeros((2, count + 1))
    for core in windows.cut(image.shape, PIECE, MARGIN):
        window = windows.widened(core, MARGIN, image.shape)
        first, second, inner = image.floats(window), neighbour.floats(window), windows.within(core, window)
        if not labels[core].any() or not np.isfinite(second).any():
            continue
        level, unit = np.nanmean(first), np.nanstd(first) or 1
        first, second = (first - level) / unit, (second - level) / unit
        field = flow.flow(flow.pyramid(first.mean(0), SIDE), flow.pyramid(second.mean(0), SIDE), SIDE)
        ours, theirs = (_contrast(each, labels[window] > 0)[:, *inner] for each in (first, flow.moved(second, field)))
        shared += np.bincount(labels[core].ravel(), np.sum(ours * theirs, 0).ravel(), count + 1)
        own += np.bincount(labels[core].ravel(), np.sum(ours**2, 0).ravel(), count + 1)
    return np.asarray(shared > SHOWN * own)[1:]
