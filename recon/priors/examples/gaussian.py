"""A patch's Gaussian, learnt from its best windows (Eq. 19, 20) and conditioned on its observed pixels (Eq. 59, 60)."""

import numpy as np

from recon.common import Array
from recon.priors.examples.bank import Points

# These were chosen by trial on print, handwriting and photographs.
FALL_OFF = 4.0  # The worst of a patch's windows has the weight exp(−FALL_OFF), where the best has 1.
GAIN_DEVIATION = 0.2  # The patch's contrast may differ from that of its windows' mean by about this share.
JITTER = 1e-5  # This share of a point's variance is added to it, which keeps the float32 solve sound.
BRIGHTNESS_VARIANCE = 10.0  # The brightness is all but free: its variance is this many times the pixels' own.


def weights_of(misfits: Array) -> Array:
    """Return the weights of each patch's windows, which sum to 1. `misfits` is (patches, windows), in rising order."""
    excess = misfits - misfits[:, :1]
    weights = np.exp(-FALL_OFF * excess / (excess[:, -1:] + 1e-12))
    return np.asarray(weights / weights.sum(1, keepdims=True), "f4")


def conditioned(windows: Array, weights: Array, points: Points, side: int, noise: Array, has_mean: bool) -> Array:
    """Return the posterior means (patches, side²) of one channel, given its `points` with the variances `noise`.

    `windows` is (patches, count, side²). A patch is a brightness, plus a gain times the windows' mean, plus a mixture
    of their deviations from it. The gain is about 1 if the channel `has_mean`, and otherwise is unknown.
    """
    used, pixels = points.used, points.rows * side + points.columns
    at_points = np.stack([own[:, chosen] for own, chosen in zip(windows, pixels)])
    levels = at_points @ (used / points.counts[:, None]).astype("f4")[..., None]
    at_points -= levels
    mean = weights[:, None] @ at_points
    gain, gain_deviation = (1.0, GAIN_DEVIATION) if has_mean else (0.0, 1.0)

    # The rows of `modes` are the ways in which the points vary together. Unused points take part in none.
    roots, level = np.sqrt(weights), np.sum(points.values * used, 1, keepdims=True) / points.counts[:, None]
    brightness = np.sqrt(BRIGHTNESS_VARIANCE * (noise.mean(1) + np.mean(mean**2, (1, 2))))[:, None]
    ones = np.broadcast_to(brightness[..., None], mean.shape)
    modes = np.concatenate([roots[..., None] * (at_points - mean), gain_deviation * mean, ones], 1) * used[:, None]
    covariance = modes.swapaxes(1, 2) @ modes
    diagonal = np.einsum("nii->ni", covariance)
    diagonal += np.where(used, noise + JITTER * diagonal, 1)
    residuals = ((points.values - level - gain * mean[:, 0]) * used).astype("f4")
    scores = (modes @ np.linalg.solve(covariance, residuals[..., None]))[..., 0]

    # The estimate is linear in the windows, so each one's factor is added up before the windows are touched.
    own, gains = roots * scores[:, :-2], gain + gain_deviation * scores[:, -2:-1]
    factors = (own + weights * (gains - own.sum(1, keepdims=True)))[:, None]
    return np.asarray((factors @ windows - factors @ levels)[:, 0] + brightness * scores[:, -1:] + level, "f4")
