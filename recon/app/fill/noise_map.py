"""Turning a map of each pixel's noise into weights for the data term."""

import functools
from dataclasses import replace

import numpy as np

from recon.common import Array, InputError, Window, strips
from recon.grids.mapped import Computed
from recon.grids.masked import MaskedImage

# A pixel of the usual noise has the weight 1.
MAX_NOISY_WEIGHT = 1e4  # No pixel with any noise weighs more than this.
EXACT_WEIGHT = 10_001.0  # A pixel without noise has this weight, by which it is later recognised.
MIN_WEIGHT = 1e-12  # A pixel that weighs no more than this counts as missing.


def _weights(deviations: MaskedImage, usual: float, window: Window) -> Array:
    """Turn a window of a noise map into weights: (usual / deviation)². A pixel without one has the usual noise."""
    stated, absent = deviations.read(window)
    filled = np.where(absent & (stated != np.inf), usual, stated.astype("f8"))
    with np.errstate(divide="ignore", over="ignore"):
        weights = usual**2 / np.mean(filled**2, axis=2)
    weights = np.where(np.isinf(weights), EXACT_WEIGHT, np.minimum(weights, MAX_NOISY_WEIGHT))
    return np.asarray(np.where(weights > MIN_WEIGHT, weights, 0), "f4")


def weighed(image: MaskedImage, deviations: MaskedImage) -> tuple[MaskedImage, float]:
    """Weigh an image by a noise map. Also return the map's geometric mean, which is the usual noise."""
    if image.weight is not None:
        raise InputError("Points carry their noise in a column `sigma`, so --noise cannot name a map.")
    logarithms, count = 0.0, 0
    for window in strips(deviations.shape):
        observed = deviations.floats(window)[:, ~image.read(window)[1].all(2)]
        if np.any(observed < 0):
            raise InputError(
                f"The noise map holds {np.nanmin(observed):g}, but a standard deviation is never negative."
            )
        usable = observed[np.isfinite(observed) & (observed > 0)].astype("f8")
        logarithms, count = logarithms + float(np.log(usable).sum()), count + usable.size
    usual = float(np.exp(logarithms / count)) if count else 0.0
    return replace(image, weight=Computed(image.shape, functools.partial(_weights, deviations, usual or 1.0))), usual
