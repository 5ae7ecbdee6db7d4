"""Choosing the pixels on which a patch is compared with the examples."""

import numpy as np

from recon.common import Array
from recon.grids.morphology import dilate
from recon.model.measurement import Measurement
from recon.pose.sampling import dither
from recon.priors.examples.bank import Points

# A pixel tells more of a gap the nearer it lies. Within each of these distances, its chance to be chosen doubles.
NEAR_GAP = (1, 2, 5)


def priorities(measurement: Measurement, near_gap: tuple[int, ...] = NEAR_GAP) -> Array:
    """Return a plane by which the observed pixels are chosen, the lowest first. Missing pixels have infinity."""
    rows, columns = np.indices(measurement.shape)
    chance = 2.0 ** sum(dilate(~measurement.known, 2 * each + 1) for each in near_gap)
    with np.errstate(divide="ignore"):
        return np.asarray((dither(columns, rows) + 1e-3) / (chance * np.minimum(measurement.weight, 1)), "f4")


def squares(plane: Array, corners: Array, side: int) -> Array:
    """Return the pixels (patches, side²) of the patches with these top-left `corners`."""
    view = np.lib.stride_tricks.sliding_window_view(plane, (side, side))
    return view[corners[:, 0], corners[:, 1]].reshape(len(corners), side * side)


def points_of(plane: Array, priority: Array, corners: Array, side: int, most: int) -> Points:
    """Return at `most` so many of each patch's pixels, those of the lowest finite `priority` first."""
    ranks = squares(priority, corners, side)
    counts = np.minimum(np.isfinite(ranks).sum(1), most)
    chosen = np.argsort(ranks, axis=1, kind="stable")[:, : counts.max(initial=1)]
    rows, columns = np.divmod(chosen, side)
    return Points(rows, columns, plane[corners[:, :1] + rows, corners[:, 1:] + columns], counts)
