"""Blending the paintings of a family of parts with each other, and with what the other priors make of the image."""

from dataclasses import dataclass

import numpy as np

from recon.common import Array
from recon.concepts import Concept, Laplacians
from recon.concepts.terms import mixture_weights
from recon.model.filters import blur, roughness
from recon.model.measurement import REACH, Measurement
from recon.priors.parts.find.instance import Instance
from recon.priors.parts.paint.painting import Painting

SHARPNESS = 1.5  # Estimates weigh their variance to minus this power, and not to −1, since their errors overlap.
CHILD_IN_HOLE = 0.35  # In a hole, a child keeps this share of its weight.
BLIND_FROM = 1.5  # Other priors begin to go blind to a part at this many pixels from the data,
BLIND_AT = 4.5  # and are blind at this many.
MAX_ODDS = 300.0  # A part outweighs the other experts by at most this factor.
OUTWEIGHING_POINTS = 50  # From so many points a child soon outweighs its parent, whose errors are less local.
HOLE_DENSITY = 0.2  # Below this share of observed pixels, a gap must be the wider to count as a hole.
MIN_SHARE = 0.15  # A part has a say in a hole from this share.
LEVEL_WEIGHT = 0.05  # In a hole, a part's values have this weight beside its slopes: a rim's step fades in 5 pixels.


@dataclass(frozen=True, eq=False)
class Overlay:
    mean: Array  # (channels, height, width)
    variance: Array
    share: Array  # (height, width): its weight, where the other priors have the rest


def usual_error(image: Array, measurement: Measurement) -> Array:
    """Return a plane to which the other priors' squared error is about proportional."""
    rough = blur(roughness(image).sum(0), 2)
    return np.asarray((rough + 0.2 * rough.mean() + 1e-12) * np.maximum(measurement.distance, 1))


def variant_weights(instance: Instance, painting: Painting | None, beta: float) -> Array:
    """Weigh the variants (Eq. 88). A painting scores them on more points than the fit, and in all channels."""
    log_prior = instance.model.log_prior
    energies = -painting.log_likelihood if painting else log_prior - instance.fit.variants
    return mixture_weights(energies, log_prior + instance.leaning * instance.model.widest, beta)


def blend(
    painted: list[tuple[Instance, Painting]], distance: Array, baseline: Array, doubt: Array, beta: float
) -> Overlay:
    """Parts overrule the `baseline` image where their variance is smaller than its `doubt`."""
    total, presence = np.zeros((2, *distance.shape), "f4")
    # A child's pose was fitted to few points, which then always bear it out. So its parent's test counts for it.
    trust = painted[0][1].trust if painted else 0.0
    mean, moment = np.zeros((2, *baseline.shape))
    spacing = np.sqrt(HOLE_DENSITY / np.clip(np.mean(distance == 0), 1e-6, HOLE_DENSITY))
    blind, in_hole = (np.clip((distance / each - BLIND_FROM) / (BLIND_AT - BLIND_FROM), 0, 1) for each in (1, spacing))
    for instance, painting in painted:
        weights, at = variant_weights(instance, painting, beta), painting.window
        own = np.tensordot(weights, painting.means, 1)
        variance = painting.variance + np.tensordot(weights, (painting.means - own) ** 2, 1)
        weight = painting.fade * (variance.sum(0) + 1e-9) ** -SHARPNESS
        if instance.model.part.relation:  # In a hole a child has only the rim to go by, while its parent sees more.
            near = (1 + (instance.fit.points / OUTWEIGHING_POINTS) ** 4 * painting.fade**2) * (1 - in_hole[at]) ** 2
            weight *= CHILD_IN_HOLE + (1 - CHILD_IN_HOLE) * near
        weight = weight.astype("f4")
        total[at] += weight
        presence[at] = np.maximum(presence[at], instance.presence(beta) * painting.fade)
        mean[:, *at] += weight * own
        moment[:, *at] += weight * (variance + own**2)
    covered = total > 0
    total[~covered] = 1
    mean = np.where(covered, mean / total, baseline)
    variance = np.maximum(moment / total - mean**2, 1e-12)
    apart = (mean - baseline) ** 2
    doubt = blur(doubt + blind * (2 * variance.sum(0) + 4 * apart.sum(0)), 1)
    odds = (doubt / np.where(covered, variance.sum(0), 1)) ** SHARPNESS
    return Overlay(mean, variance + (1 - presence) * apart, presence * odds / (1 + odds) * np.maximum(trust, in_hole))


def odds(share: Array, measurement: Measurement) -> Array:
    """Return the parts' odds against the other experts, where those answer too."""
    return np.asarray(np.minimum(share / (1 - share + 1e-9), MAX_ODDS) * measurement.in_reach)


def in_holes(image: Array, share: Array, measurement: Measurement) -> list[Concept]:
    """Beyond the other experts' reach, the parts' image gives mainly slopes, so that it leaves no seam."""
    alone = (share > MIN_SHARE) & (measurement.distance >= REACH)
    if measurement.area is not None:
        alone &= measurement.area
    operator = Laplacians(LEVEL_WEIGHT * alone, 1.0 * alone * (measurement.nearness == 0))
    return [Concept(image, operator)] if alone.any() else []
