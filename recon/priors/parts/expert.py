"""The parts expert: an OR over each instance's variants and "absent", blended with its relatives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from recon.common import Array, Window
from recon.concepts.terms import mixture_weights
from recon.priors.expert import Estimate
from recon.priors.observations import Observations

SHARPNESS = 1.5  # estimates weigh variance to minus this power, not to −1, since their errors overlap
CHILD_IN_HOLE = 0.1  # of its usual weight
BLIND_FROM, BLIND_AT = 1.5, 4.5  # distances from the data, in pixels, over which other priors go blind to a part


@dataclass(frozen=True, eq=False)
class Painting:
    """One instance's estimate of the pixels in `window`."""

    window: Window
    means: Array  # (variants, channels, height, width)
    variance: Array  # (channels, height, width)
    fade: Array  # (height, width), from 0 at the part's rim to 1
    log_likelihood: Array  # (variants,)
    log_prior: Array  # (variants,)
    probability: float
    is_child: bool

    def variant_weights(self, beta: float) -> Array:
        return mixture_weights(-self.log_likelihood, self.log_prior, beta)

    def seen_from(self, window: Window) -> "Painting | None":
        """The piece inside `window`, in that window's coordinates."""
        shared = [(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(self.window, window)]
        if any(start >= stop for start, stop in shared):
            return None
        own, (rows, columns) = (
            tuple(slice(start - span.start, stop - span.start) for (start, stop), span in zip(shared, frame))
            for frame in (self.window, window)
        )
        return replace(
            self,
            window=(rows, columns),
            means=self.means[:, :, own[0], own[1]],
            variance=self.variance[:, *own],
            fade=self.fade[own],
        )


@dataclass(frozen=True, eq=False)
class PartsExpert:
    """`rival` is what the other priors made of the image. Parts overrule it where their variance is the smaller."""

    paintings: Sequence[Painting]
    rival: Estimate

    def predict(self, observations: Observations, guide: Array, beta: float) -> Estimate:
        assert self.rival.variance is not None
        total, presence = np.zeros((2, *observations.shape))
        mean, moment = np.zeros((2, *guide.shape))
        blind = np.clip((observations.distance - BLIND_FROM) / (BLIND_AT - BLIND_FROM), 0, 1)
        for each in self.paintings:
            weights, at = each.variant_weights(beta), each.window
            own = np.tensordot(weights, each.means, 1)
            variance = each.variance + np.tensordot(weights, (each.means - own) ** 2, 1)
            weight = each.fade * (variance.sum(0) + 1e-9) ** -SHARPNESS
            if each.is_child:  # in a hole it has only the rim to go by, while its parent also sees its siblings
                weight *= CHILD_IN_HOLE + (1 - CHILD_IN_HOLE) * (1 - blind[at]) ** 2
            total[at] += weight
            presence[at] = np.maximum(presence[at], each.probability * each.fade)
            mean[:, *at] += weight * own
            moment[:, *at] += weight * (variance + own**2)
        covered = total > 0
        total[~covered] = 1
        mean = np.where(covered, mean / total, self.rival.mean)
        variance = np.maximum(moment / total - mean**2, 1e-12)
        apart = (mean - self.rival.mean) ** 2
        doubt = self.rival.variance.sum(0) + blind * (2 * variance.sum(0) + 4 * apart.sum(0))
        odds = (scipy.ndimage.gaussian_filter(doubt, 1) / np.where(covered, variance.sum(0), 1)) ** SHARPNESS
        return Estimate(mean, presence * odds / (1 + odds), variance + (1 - presence) * apart)
