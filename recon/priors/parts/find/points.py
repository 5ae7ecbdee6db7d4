"""A bounded set of observations under a part."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recon.common import Array
from recon.model.measurement import Measurement
from recon.pose.pose import Pose
from recon.pose.sampling import dither
from recon.priors.parts.model import PartModel

# A tilted part fills only some of its window. So the window counts as at most this many times the part's area.
MAX_WINDOW_RATIO = 1.25
FULL_CELL = 3.4  # A cell needs this many samples for their mean to be that of the whole cell.


@dataclass(frozen=True, eq=False)
class Points:
    places: Array  # (n,): x + iy in the image.
    values: Array  # (channels, n)
    weight: Array  # (n,)
    cell: int  # Each point is the mean of the samples in a square of this side.
    thinned: float  # This fraction of such points was kept.

    @cached_property
    def scatter(self) -> Array:
        """Each point's noise variance, relative to a usual one's."""
        return np.asarray(np.median(self.weight) / self.weight)

    def take(self, chosen: Array) -> "Points":
        return Points(self.places[chosen], self.values[:, chosen], self.weight[chosen], self.cell, self.thinned)

    def thin(self, most: int, preference: "Array | float" = 1.0) -> "Points":
        """Keep an even spread of points, which changes little as the part moves. `preference` scales their chance."""
        if len(self.places) <= most:
            return self
        cells = self.places / self.cell
        rank = dither(np.floor(cells.real), np.floor(cells.imag))
        kept = self.take(np.sort(np.argsort(rank / preference, kind="stable")[:most]))
        return Points(kept.places, kept.values, kept.weight, self.cell, self.thinned * most / len(self.places))


def gather(measurement: Measurement, model: PartModel, pose: Pose, extent: complex, enough: float = np.inf) -> Points:
    """Return the samples under `extent`, averaged to the model's resolution, or further while `enough` remain."""
    window = pose.window(extent, measurement.shape)
    rows, columns = np.nonzero(measurement.known[window])
    area = measurement.known[window].size
    own_area = min(area, MAX_WINDOW_RATIO * extent.real * extent.imag * pose.width**2)
    cell, coarse = max(int(pose.width / model.resolution), 1), round(np.sqrt(own_area / enough))
    if coarse > cell and len(rows) * coarse**2 >= FULL_CELL * area:
        cell = coarse
    weight, values = measurement.weight[window][rows, columns], measurement.values[:, *window][:, rows, columns]
    rows, columns = rows + window[0].start, columns + window[1].start
    if cell > 1 and len(rows):
        labels = (rows // cell - rows[0] // cell) * (measurement.shape[1] // cell + 1) + columns // cell
        total = np.bincount(labels, weight)
        means = np.array([np.bincount(labels, weight * each)[total > 0] for each in (rows, columns, *values)])
        weight = total[total > 0]
        (rows, columns), values = means[:2] / weight, means[2:] / weight
    points = Points(columns + 0.5 + 1j * (rows + 0.5), values, weight, cell, 1.0)
    own = pose.to_own(points.places)
    return points.take((abs(own.real) < extent.real / 2) & (abs(own.imag) < extent.imag / 2))
