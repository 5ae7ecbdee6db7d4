"""A test of whether an image's noise is that of photon counts, whose variance equals their mean."""

import numpy as np

from recon.common import Array

# These limits are empirical.
MAX_SPAN = 6  # Three known pixels of a row form a triple if the outer two are at most this many pixels apart.
MIN_TRIPLES = 300  # With fewer triples, the test is not made.
MIN_LEVEL = 0.3  # A local mean is raised to this many counts, so that black places do not divide by zero.
MIN_CONTRAST = 2  # The bright third must be this many times the dark one, or constant noise would pass too.
MAX_RATIO = 6  # A squared residual is clipped at this many times its expected value, so that edges count little.
MEAN_RATIO = (0.7, 1.35)  # Poisson noise gives a mean ratio of 1, and this range about it is accepted.
# Gaussian residuals give a median ratio of 0.45, that of χ² with one degree of freedom. A clean photograph gives far
# less, as it has residuals only at its edges.
MIN_MEDIAN_RATIO = 1 / 3


def looks_like_counts(pixels: Array, known: Array) -> bool:
    """Whether the values are whole numbers whose local variance equals their local mean, in dark and bright places."""
    rows, columns = np.nonzero(known)
    values = pixels[known].astype("f8")
    starts = np.flatnonzero((rows[2:] == rows[:-2]) & (columns[2:] - columns[:-2] <= MAX_SPAN))
    if len(starts) < MIN_TRIPLES or values.min() < 0 or np.any(values % 1):
        return False
    triples = starts + np.arange(3)[:, None]
    level, variance = _local_moments(values[triples], columns[triples])
    ratios = np.minimum(variance / np.maximum(level, MIN_LEVEL), MAX_RATIO)
    dark, _, bright = np.array_split(np.argsort(level, kind="stable"), 3)
    return bool(
        level[bright].mean() > MIN_CONTRAST * level[dark].mean()
        and all(MEAN_RATIO[0] < ratios[third].mean() < MEAN_RATIO[1] for third in (dark, bright))
        and np.median(ratios[bright]) > MIN_MEDIAN_RATIO
    )


def _local_moments(values: Array, columns: Array) -> tuple[Array, Array]:
    """Return each triple's mean and an estimate of its noise variance. Both arguments are (3, triples).

    The estimate is the middle value's squared residual from the line through the outer two, divided by the variance
    that unit noise would give that residual.
    """
    left, middle, right = values
    along = (columns[1] - columns[0]) / (columns[2] - columns[0])
    residual = middle - left - along * (right - left)
    return (left + middle + right) / 3, residual**2 / (1 + along**2 + (1 - along) ** 2)
