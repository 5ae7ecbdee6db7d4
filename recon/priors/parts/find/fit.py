"""Refining a pose by the marginal likelihood of the observed pixels (3.4), and weighing it against "absent".

Both sides take the kind of background that suits them best.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recon.common import Array
from recon.model.measurement import Measurement
from recon.pose.descent import Linearised, fit_pose
from recon.pose.pose import Pose, PosePrior
from recon.priors.parts.find.background import Background, unevenness
from recon.priors.parts.find.match import Match
from recon.priors.parts.find.points import Points, gather
from recon.priors.parts.model import PartModel

# These constants are empirical, unless their comment gives a source.
MIN_POINTS = 8  # A part with fewer points under it is not fitted.
CORRELATION_LENGTH = 0.3  # The background is correlated over this fraction of a part's size.
ROUGH_NOISES = (0.1, 0.005, 2.0)  # These noise variances are tried on a rough background, relative to its own.
# These are tried on a smooth background, without which any soft blob would pass for a part.
SMOOTH_NOISES = (0.002, 0.04)
LEARNT_WEIGHT = 0.8  # Under a part that is present, the examples' covariance has this weight in the background's.
LEARNT_NOISES = (0.15, 0.02, 0.8)  # These relative noise variances are tried on that background.
STRIDE = 0.05  # A Gauss-Newton step is damped to about this, in part widths, log size and radians.
OVERRELAXATION = 1.5  # That damping makes steps too short, so they are lengthened by this factor.
STEPS = 8  # A fit takes at most this many Gauss-Newton steps.
TOLERANCE = 0.05  # It ends sooner if a step gains fewer nats than this.


@dataclass(frozen=True, eq=False)
class Fit:
    pose: Pose
    variants: Array  # Their log posterior, up to a constant.
    deviation: float  # The posterior standard deviation of a point of the part, in pixels.
    points: int = 0
    gain: float = 0.0  # The factor from the examples' contrast to the picture's.
    evidence: float = 0.0  # ln p(y | present) − ln p(y | absent), if that was asked for.
    spanned: float = 0.0  # The fraction of the part's middle that has points.
    density: float = 0.0  # The fraction of its pixels that is observed.

    @classmethod
    def blind(cls, model: PartModel, pose_prior: PosePrior) -> "Fit":
        """Return the fit of a part of which nothing is seen."""
        return cls(pose_prior.centre, model.log_prior, min(pose_prior.spread.x, STRIDE * pose_prior.centre.width))

    def relaxed(self, start: Pose, fraction: float) -> "Fit":
        """Go only a `fraction` of the way from `start`. A fit keeps the start's background, so it overshoots."""
        return replace(self, pose=Pose(*(start + fraction * np.subtract(self.pose, start)).tolist()))


class _Likelihood:
    """The likelihood of a part near the pose `start`.

    The points stay fixed, so that poses are compared fairly. Their noise variance is proportional to 1/β.
    """

    def __init__(self, points: Points, model: PartModel, start: Pose, beta: float, blur: float) -> None:
        self.points, self.model, self.beta = points, model, beta
        self.planes = model.grey(start.width / max(points.cell, np.sqrt(12) * blur))
        near = ((points.places - points.places[0]) / (CORRELATION_LENGTH * start.width * np.sqrt(model.aspect))).astype(
            "c8"
        )
        self.apart = np.abs(near[:, None] - near)
        self.rough = np.exp(-self.apart)
        self.backgrounds = self._learnt(start) if self.planes.shape[2] > len(model.variants) else self._stationary

    @cached_property
    def _stationary(self) -> list[Background]:
        """The backgrounds that are alike everywhere. They also stand for "absent"."""
        smooth = (1 + 2 * self.apart) * self.rough**2  # This is Matérn's correlation of order 3/2.
        kinds = [(self.rough, noise) for noise in ROUGH_NOISES] + [(smooth, noise) for noise in SMOOTH_NOISES]
        return [Background(correlation, noise / self.beta, self.points) for correlation, noise in kinds]

    def _learnt(self, pose: Pose) -> list[Background]:
        """Return backgrounds that vary as the examples do."""
        places = pose.to_own(self.points.places)
        modes = self.model.sample(self.planes[..., len(self.model.variants) :], places)
        local = modes @ modes.T * self.model.taper(places, places)
        correlation = (
            np.float32(LEARNT_WEIGHT / (local.diagonal().mean() + 1e-12)) * local
            + np.float32(1 - LEARNT_WEIGHT) * self.rough
        )
        return [Background(correlation, noise / self.beta, self.points) for noise in LEARNT_NOISES]

    def match(self, pose: Pose, backgrounds: list[Background]) -> Match:
        sampled = self.model.sample(self.planes, pose.to_own(self.points.places))
        return max((Match(each, sampled, self.model.log_prior) for each in backgrounds), key=lambda each: each.score)

    def evidence(self, match: Match) -> float:
        """Return the nats by which the match beats "absent"."""
        nearness = np.tril(self.rough**4, -1)
        absent = max(each.log_likelihood + unevenness(each.y, nearness) for each in self._stationary)
        return match.score + unevenness(match.residual, nearness) - absent

    def _jacobian(self, match: Match, pose: Pose) -> Array:
        """Return how the part's values at the points change with the entries of its pose."""
        model, places = self.model, pose.to_own(self.points.places)
        appearance = self.planes[..., match.variant] + self.planes[..., len(model.variants) :] @ match.z.astype("f4")
        down, across = (
            model.sample(np.stack(np.gradient(appearance), axis=-1), places).T * model.resolution * match.gain
        )
        return pose.changes(places, across - 1j * down)

    def linearised(self, pose: Pose) -> Linearised:
        """Return the negative log likelihood at a pose, with its derivatives. The gain and z move along with it."""
        match = self.match(pose, self.backgrounds[:1])
        jacobian = match.background.whiten(self._jacobian(match, pose)) / match.s
        others = match.gain / match.s * match.design
        # Eliminating the gain and z from the normal equations leaves the Schur complement.
        normal = others.T @ others + np.diag([1e-6, *np.ones(len(match.z))])
        reduced = jacobian.T - np.linalg.solve(normal, others.T @ jacobian).T @ others.T
        damping = 1 / (STRIDE * np.array([pose.width, pose.width, 1, 1, 1, 1])) ** 2
        return Linearised(-match.score, -reduced @ match.background.y / match.s, reduced @ jacobian + np.diag(damping))


def under(measurement: Measurement, model: PartModel, pose: Pose, most: int) -> Points:
    """Return at `most` so many observations within the part's outline."""
    points = gather(measurement, model, pose, complex(1, model.aspect), most)
    return points.take(model.inside(pose.to_own(points.places))).thin(most)


def refine(
    points: Points, model: PartModel, start: Pose, pose_prior: PosePrior, beta: float = 1.0, blur: float = 0.0,
    judge: bool = False,
) -> Fit:  # fmt: skip
    """Find the most probable pose near `start` at β, with the part blurred by `blur` pixels.

    With `judge`, the evidence for the part is worked out too.
    """
    if len(points.places) < MIN_POINTS:
        return Fit.blind(model, pose_prior)
    likelihood = _Likelihood(points, model, start, beta, blur)
    pose, found = fit_pose(likelihood.linearised, start, pose_prior, STEPS, TOLERANCE, OVERRELAXATION)
    covariance = np.linalg.inv(found.hessian)
    best = likelihood.match(pose, likelihood.backgrounds)
    deviation = float(np.sqrt(covariance.diagonal() @ (0.5, 0.5, *[pose.width**2 / 12] * 4)))
    evidence = likelihood.evidence(best) if judge else 0.0
    count, density = len(points.places), float(points.weight.sum() / points.thinned / pose.box(model.aspect).area)
    spanned = _spanned(points, model, pose)
    return Fit(pose, best.variants, deviation, count, best.gain, evidence, spanned, density)


def _spanned(points: Points, model: PartModel, pose: Pose) -> float:
    """Return the share of the 3 x 3 squares in the part's middle that hold a point."""
    own = pose.to_own(points.places)
    return float(np.mean(np.histogram2d(own.real, own.imag / model.aspect, 3, [(-0.36, 0.36)] * 2)[0] > 0))
