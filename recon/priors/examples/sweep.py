"""One pass over an image: each patch finds its best windows, is estimated from them, and the patches are averaged."""

from dataclasses import dataclass

import numpy as np

from recon.common import Array
from recon.model.measurement import Measurement
from recon.native import threads
from recon.native.progress import progress
from recon.patches.grid import gaussian_window
from recon.priors.examples import gaussian
from recon.priors.examples.bank import Bank, Points
from recon.priors.examples.patches import points_of, priorities

# These were chosen by trial on print, handwriting and photographs.
NEIGHBOURS = 144  # A patch's Gaussian is learnt from this many windows.
SEARCH_POINTS = 56  # The search compares at most this many pixels, and its time grows with them.
FIT_POINTS = 144  # The Gaussian is conditioned on at most this many.
MIN_POINTS = 6  # A patch with fewer observed pixels is passed over.
GAIN_STIFFNESS = 2.0  # In the search, a gain 1 + g costs this many times g² times the patch's own variance.
GUESSED_POINTS = 0.45  # For each observed pixel, a later pass compares this many pixels of the image so far.
NUGGET = 0.07  # This share of the windows' misfit counts as noise, beside the measurement's own.
NOISE_CEILING = 0.25  # The noise's variance counts as at most this share of the best window's misfit.
MIN_MISFIT = 0.02  # A misfit counts as at least this share of the contrast, squared.
GUESS_REACH = 2  # Only pixels within this distance of the data count, since deeper ones would only confirm the guess.
WINDOW = 0.26  # A patch's weight falls off like a Gaussian whose deviation is this share of its side.
BATCH = 32  # One thread's job estimates this many patches.


@dataclass(frozen=True, eq=False)
class Sweep:
    """`bank` is in the measurement's units. If it has one channel, that lends its shapes to the others."""

    bank: Bank
    measurement: Measurement
    side: int
    guess: "Array | None" = None  # (height, width). The first channel of the image so far, if the search may use it.
    half_trust: float = np.inf  # A patch is half trusted if this share of its variance is unexplained.

    def _search_points(self, points: Points, corners: Array) -> Points:
        """Return the observed `points`, preceded by a few pixels of the guess if there is one."""
        if self.guess is None:
            return points
        count = round(GUESSED_POINTS * min(points.counts.mean(), SEARCH_POINTS))
        # These are the first points of the R₂ low-discrepancy sequence.
        spots = (np.outer((0.7548776662, 0.5698402910), np.arange(1, count + 1)) % 1 * self.side).astype(int)
        down, across = (np.broadcast_to(each, (len(corners), count)) for each in spots)
        at = corners[:, :1] + down, corners[:, 1:] + across
        rows, columns, values = (np.hstack(each) for each in zip((down, across, self.guess[at]), points))
        used = np.hstack([self.measurement.distance[at] <= GUESS_REACH, points.used])
        order = np.argsort(~used, axis=1, kind="stable")
        rows, columns, values = (np.take_along_axis(each, order, 1) for each in (rows, columns, values))
        return Points(rows, columns, values, used.sum(1))

    def estimated(self, corners: Array, priority: Array) -> tuple[Array, Array]:
        """Return the means (patches, channels, side²) of the patches with these top-left `corners`.

        Also return the share of each patch's variance that its best window leaves unexplained.
        """
        measurement, contrast = self.measurement, self.measurement.contrast
        points = points_of(measurement.values[0], priority, corners, self.side, FIT_POINTS)
        sought = self._search_points(points, corners)
        places, misfits = self.bank.nearest(sought, GAIN_STIFFNESS, NEIGHBOURS, SEARCH_POINTS)
        weights = gaussian.weights_of(misfits)
        misfit = (np.sum(weights * misfits, 1) / sought.counts + (MIN_MISFIT * contrast[0]) ** 2).astype("f4")

        at = corners[:, :1] + points.rows, corners[:, 1:] + points.columns
        variances = np.divide(1, measurement.weight[at], out=np.zeros(at[0].shape, "f4"), where=points.used)
        # Print and other fine detail may have been taken for noise. But a close match proves that there is less.
        ceiling = NOISE_CEILING * misfits[:, :1] / sought.counts[:, None]
        variances *= np.minimum(ceiling / (measurement.noise[0] ** 2 + 1e-30), 1)
        means, shapes = [], self.bank.cut(places, 0, self.side)
        for channel, (plane, deviation) in enumerate(zip(measurement.values, measurement.noise)):
            ratio, has_own = np.float32(contrast[channel] / contrast[0]), channel < len(self.bank.planes)
            windows = self.bank.cut(places, channel, self.side) if channel and has_own else shapes
            noise = np.float32(deviation**2) * variances + NUGGET * ratio**2 * misfit[:, None]
            unit = 1 if has_own else ratio
            own = points._replace(values=plane[at] / unit)
            means.append(unit * gaussian.conditioned(windows, weights, own, self.side, noise / unit**2, has_own))
        level = np.sum(points.values * points.used, 1, keepdims=True) / points.counts[:, None]
        variance = np.sum((points.values - level) ** 2 * points.used, 1) / points.counts
        unexplained = misfits[:, 0] / sought.counts / (variance + (MIN_MISFIT * contrast[0]) ** 2)
        return np.stack(means, 1), unexplained

    def sums(self, corners: Array) -> Array:
        """Return sums over patches that each hold `MIN_POINTS`: the weighted means, squares and trust, and weights."""
        (channels, *shape), side, priority = self.measurement.values.shape, self.side, priorities(self.measurement)
        window, sums = gaussian_window(side, WINDOW * side), np.zeros((2 * channels + 2, *shape), "f4")
        batches = [corners[first : first + BATCH] for first in range(0, len(corners), BATCH)]

        def terms(batch: Array) -> Array:
            means, unexplained = self.estimated(batch, priority)
            trust = 1 / (1 + (unexplained / self.half_trust) ** 2)
            means, ones = means.reshape(len(batch), channels, side, side), np.ones((len(batch), 1, side, side), "f4")
            return np.asarray(np.concatenate([means, means**2, ones * trust[:, None, None, None], ones], 1) * window)

        for batch, found in zip(batches, progress(threads.each(terms, batches), len(batches), "batch")):
            for (top, left), planes in zip(batch.tolist(), found):
                sums[:, top : top + side, left : left + side] += planes
        return sums
