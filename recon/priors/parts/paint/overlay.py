"""Blending the paintings of a family of parts with each other, and with what the other priors make of the image."""

from dataclasses import dataclass

import numpy as np

from recon.common import Array
from recon.concepts import Concept, Laplacians
from recon.concepts.terms import mixture_weights
from recon.model.filters import blur, roughness
from recon.model.measurement import REACH, Measurement
from recon.pose.pose import centres
from recon.priors.parts.find.instance import Instance, suiting
from recon.priors.parts.find.judge import OVERCONFIDENCE
from recon.priors.parts.paint.painting import Painting

# These constants are empirical, unless their comment gives a source.
# An estimate's weight is its variance to minus this power. It exceeds 1 as the errors are correlated.
WEIGHT_EXPONENT = 1.5
CHILD_IN_HOLE = 0.35  # In a hole, a child keeps this fraction of its weight.
# From this many pixels from the data, the other priors' variance is raised, as they cannot predict a part.
BLIND_FROM = 1.5
BLIND_AT = 4.5  # At this many pixels it is raised in full.
MAX_ODDS = 300.0  # A part outweighs the other experts by at most this factor.
OUTWEIGHING_POINTS = 50  # From so many points a child soon outweighs its parent, whose errors are less local.
HOLE_DENSITY = 0.2  # Below this fraction of observed pixels, a gap must be the wider to count as a hole.
HIDDEN_CHILD = ((0.1, 0.35), (0.0, 1.0))  # If these shares of a part lie deep in a hole, its examples count so much.
OVAL = (0.5, 0.75)  # They fade out between these radii, in the part's widths and heights.
MIN_WEIGHT = 0.15  # A part contributes to a hole where its weight exceeds this.
# In a hole, a part's values have this weight relative to its gradients. A step at the boundary then fades in about
# 1/√0.05 ≈ 5 pixels.
LEVEL_WEIGHT = 0.05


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
    if not instance.well_seen:  # A boundary says little of what it encloses, though its many pixels seem to say much.
        energies = energies / OVERCONFIDENCE
    return mixture_weights(energies, log_prior + instance.variant_odds, beta)


def _needed(painted: list[tuple[Instance, Painting]], distance: Array) -> Array:
    """Return where a face's holes need the examples, from 0 to 1.

    Examples that do not suit the visible face predict its skin worse than the other priors do. But only they can draw
    a hidden part.
    """
    needed = np.full(distance.shape, suiting(painted[0][0].fit), "f4")
    for child, painting in painted[1:]:
        hidden = np.sum(painting.fade * (distance[painting.window] > BLIND_AT)) / (painting.fade.sum() + 1e-9)
        own = child.pose.to_own(centres(painting.window))
        oval = np.interp(np.hypot(own.real, own.imag / child.model.aspect), OVAL, (1, 0))
        needed[painting.window] = np.maximum(needed[painting.window], np.interp(hidden, *HIDDEN_CHILD) * oval)
    return needed


def blend(
    painted: list[tuple[Instance, Painting]],
    distance: Array,
    baseline: Array,
    baseline_variance: Array,
    beta: float,
    step: float,
) -> Overlay:
    """Parts overrule the `baseline` image where their variance is smaller than `baseline_variance`.

    Outside wide holes, their share is multiplied by the `step` that validation found.
    """
    total, presence = np.zeros((2, *distance.shape), "f4")
    # A child's pose was fitted to few points, which then always support it. So it takes its parent's trust.
    trust = step * painted[0][1].trust if painted else 0.0
    mean, moment = np.zeros((2, *baseline.shape))
    spacing = np.sqrt(HOLE_DENSITY / np.clip(np.mean(distance == 0), 1e-6, HOLE_DENSITY))
    blind, in_hole = (np.clip((distance / each - BLIND_FROM) / (BLIND_AT - BLIND_FROM), 0, 1) for each in (1, spacing))
    for instance, painting in painted:
        weights, at = variant_weights(instance, painting, beta), painting.window
        own = np.tensordot(weights, painting.means, 1)
        variance = painting.variance + np.tensordot(weights, (painting.means - own) ** 2, 1)
        weight = painting.fade * (variance.sum(0) + 1e-9) ** -WEIGHT_EXPONENT
        if instance.model.part.relation:  # In a hole a child has only the boundary, and its parent has more data.
            near = (1 + (instance.fit.points / OUTWEIGHING_POINTS) ** 4 * painting.fade**2) * (1 - in_hole[at]) ** 2
            weight *= CHILD_IN_HOLE + (1 - CHILD_IN_HOLE) * near
        weight = weight.astype("f4")
        total[at] += weight
        presence[at] = np.maximum(presence[at], instance.presence(beta) * painting.fade)
        mean[:, *at] += weight * own
        moment[:, *at] += weight * (variance + own**2)
    deep = in_hole
    if painted and painted[0][0].is_anchored and painted[0][0].children:
        in_hole = in_hole * _needed(painted, distance)
    covered = total > 0
    total[~covered] = 1
    mean = np.where(covered, mean / total, baseline)
    variance = np.maximum(moment / total - mean**2, 1e-12)
    squared_difference = (mean - baseline) ** 2
    baseline_variance = blur(baseline_variance + blind * (2 * variance.sum(0) + 4 * squared_difference.sum(0)), 1)
    odds = (baseline_variance / np.where(covered, variance.sum(0), 1)) ** WEIGHT_EXPONENT
    return Overlay(
        mean,
        variance + (1 - presence) * squared_difference,
        presence * odds / (1 + odds) * np.maximum(trust * (1 - deep + in_hole), in_hole),
    )


def odds(share: Array, measurement: Measurement) -> Array:
    """Return the parts' odds against the other experts, where those answer too."""
    return np.asarray(np.minimum(share / (1 - share + 1e-9), MAX_ODDS) * measurement.in_reach)


def in_holes(image: Array, share: Array, measurement: Measurement) -> list[Concept]:
    """Beyond the other experts' reach, the parts' image gives mainly gradients, so that it leaves no seam."""
    alone = (share > MIN_WEIGHT) & (measurement.distance >= REACH)
    if measurement.area is not None:
        alone &= measurement.area
    operator = Laplacians(LEVEL_WEIGHT * alone, 1.0 * alone * (measurement.nearness == 0))
    return [Concept(image, operator)] if alone.any() else []
