"""The marginal likelihood of a part's variants at one pose (Remark 11).

    y = brightness + gain · (mean + modes · z) + s · background,   z ~ N(0, I)

z is integrated out. The contrast (gain / s)² is tried on a grid, and for each one the best s has a closed form.
"""

import numpy as np

from recon.common import Array
from recon.priors.parts.find.background import Background

CONTRASTS = np.geomspace(1e-2, 1e4, 40)[:, None]  # These values of (gain / s)² are tried.


class Match:
    """`sampled` holds the means and then the modes at the background's points, in columns."""

    def __init__(self, background: Background, sampled: Array, log_prior: Array) -> None:
        white = background.whiten(sampled)
        means, modes = white[:, : len(log_prior)], white[:, len(log_prior) :]

        # On the axes that make the modes orthogonal, Woodbury's identity inverts I + contrast · modes modesᵀ.
        strengths, axes = np.linalg.eigh(modes.T @ modes)
        data_on_axes, means_on_axes = background.y @ modes @ axes, means.T @ modes @ axes
        shrink = CONTRASTS / (1 + CONTRASTS * np.maximum(strengths, 0))
        log_determinant = -np.log(shrink / CONTRASTS).sum(1, keepdims=True)

        # These are products under that inverse, each (contrasts, variants). The mean is in units of s.
        data_data = np.maximum(background.energy - shrink @ data_on_axes[:, None] ** 2, 1e-7 * background.energy)
        data_mean = np.sqrt(CONTRASTS) * (background.y @ means - shrink @ (means_on_axes * data_on_axes).T)
        mean_mean = CONTRASTS * (np.sum(means**2, axis=0) - shrink @ (means_on_axes**2).T)

        # n ln(1/s) − ½ |y/s − mean|² peaks at the root of a quadratic in 1/s.
        count = background.degrees_of_freedom
        inverse_s = (data_mean + np.sqrt(data_mean**2 + 4 * data_data * count)) / (2 * data_data)
        misfit = data_data * inverse_s**2 - 2 * data_mean * inverse_s + mean_mean
        scores = count * np.log(inverse_s) - (misfit + log_determinant) / 2 + background.normaliser + log_prior

        level, self.variant = np.unravel_index(scores.argmax(), scores.shape)
        self.background, self.score = background, float(scores.max())
        self.variants = scores.max(0)  # This is their log posterior, up to a constant.
        self.s = 1 / float(inverse_s[level, self.variant])
        self.gain = float(np.sqrt(CONTRASTS[level, 0])) * self.s
        self.z = axes @ (shrink[level] * (data_on_axes / self.gain - means_on_axes[self.variant]))
        self.design = np.column_stack([means[:, self.variant], modes])
        self.residual = background.y - self.gain * self.design @ np.append(1, self.z)
