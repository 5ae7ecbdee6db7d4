"""Scoring and refining a pose by the marginal likelihood of the observed pixels (Remark 11, §3.4).

    present:  y = brightness + gain · (mean + modes · z) + s · ground,   z ~ N(0, I)
    absent:   y = brightness + s · ground

The ground is a stationary Gaussian field with noise. Each side takes the kind of ground, and the s, that suit it best.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from recon.common import Array
from recon.priors.observations import Observations
from recon.priors.parts.model import Model
from recon.priors.parts.points import Points, gather
from recon.priors.parts.pose import Pose

LEAST_POINTS = 8
REACH = 0.3  # correlation length of the ground, in part sizes
GROUNDS = ((False, 0.1), (False, 0.005), (False, 2.0), (True, 0.002), (True, 0.04))  # differentiable?, noise variance
OWN = 0.8  # share of a present part's ground that varies where and how its examples do
OWN_NOISES = (0.15, 0.02, 0.8)
CONTRASTS = np.geomspace(1e-2, 1e4, 40)[:, None]  # the values of (gain / s)² that are tried
STRIDE = 0.05  # a Gauss-Newton step is damped to about this, in part widths, log size and radians
SETTLED = 0.05  # nats; a smaller gain ends the refinement


@dataclass(frozen=True)
class PosePrior:
    """A Gaussian about `centre`, with deviations in the pose's own units. A deviation of 0 holds that entry fixed."""

    centre: Pose
    spread: Pose
    log_widths: tuple[float, float] = (-np.inf, np.inf)

    def precision(self) -> Array:
        return np.asarray(1 / np.maximum(self.spread, 1e-7) ** 2)

    def energy(self, pose: Pose) -> float:
        return float(self.precision() @ np.subtract(pose, self.centre) ** 2) / 2


@dataclass(frozen=True, eq=False)
class Fit:
    pose: Pose
    evidence: float  # ln p(y | present) − ln p(y | absent)
    variants: Array  # their log posterior, up to a constant
    gain: float
    contrast: float  # (gain / s)²
    points: int
    thinned: float
    wobble: float  # the posterior deviation of a point of the part, in pixels


class _Ground:
    """One kind of ground on fixed points. Whitening also projects the free brightness out."""

    def __init__(self, correlation: Array, noise: float, points: Points) -> None:
        covariance = correlation.copy()
        covariance.flat[:: len(covariance) + 1] += noise * np.median(points.weight) / points.weight
        self.factor = lapack.spotrf(covariance.T, lower=True, overwrite_a=True, clean=False)[0]
        level = blas.strsv(self.factor, np.ones(len(covariance), "f4"), lower=True)
        self.level = level / np.linalg.norm(level)
        self.normaliser = -float(np.log(self.factor.diagonal()).sum() + np.log(np.linalg.norm(level)))
        self.y = self.whiten((points.values[0] - points.values[0].mean())[:, None])[:, 0]
        self.size, self.freedom = float(self.y @ self.y) + 1e-12, len(covariance) - 1
        self.absent = self.normaliser - self.freedom * (np.log(self.size / self.freedom) + 1) / 2

    def whiten(self, columns: Array) -> Array:
        white = blas.strsm(1.0, self.factor, columns.astype("f4"), lower=True)
        return np.asarray(white - np.outer(self.level, self.level @ white), "f8")


class _Match:
    """The likelihood of each variant at one pose, with z integrated out and gain and s at their best."""

    def __init__(self, ground: _Ground, sampled: Array, log_prior: Array) -> None:
        white, count = ground.whiten(sampled), len(log_prior)
        means, modes = white[:, :count], white[:, count:]
        strengths, axes = np.linalg.eigh(modes.T @ modes)
        y, m = ground.y @ modes @ axes, means.T @ modes @ axes
        shrink = CONTRASTS / (1 + CONTRASTS * np.maximum(strengths, 0))
        yy = np.maximum(ground.size - shrink @ y[:, None] ** 2, 1e-7 * ground.size)
        ym = np.sqrt(CONTRASTS) * (ground.y @ means - shrink @ (m * y).T)
        mm = CONTRASTS * (np.sum(means**2, axis=0) - shrink @ (m**2).T)
        sharpness = (ym + np.sqrt(ym**2 + 4 * yy * ground.freedom)) / (2 * yy)  # 1/s
        scores = ground.freedom * np.log(sharpness) - (yy * sharpness**2 - 2 * ym * sharpness + mm) / 2
        scores += ground.normaliser + log_prior + np.log(shrink / CONTRASTS).sum(1, keepdims=True) / 2
        level, self.variant = np.unravel_index(scores.argmax(), scores.shape)
        self.ground, self.variants, self.score = ground, scores.max(0), float(scores.max())
        self.contrast, self.s = float(CONTRASTS[level, 0]), 1 / float(sharpness[level, self.variant])
        self.gain = np.sqrt(self.contrast) * self.s
        self.z = axes @ (shrink[level] * (y / self.gain - m[self.variant]))
        self.design = np.column_stack([means[:, self.variant], modes])
        self.residual = ground.y - self.gain * self.design @ np.append(1, self.z)

    def step(self, model: Model, planes: Array, own: Array, pose: Pose, prior: PosePrior) -> tuple[Array, Array]:
        """The Gauss-Newton move of the pose, and the pose's posterior covariance."""
        look = planes[..., self.variant] + planes[..., len(self.variants) :] @ self.z.astype("f4")
        down, across = model.sample(np.stack(np.gradient(look), axis=-1), own).T * model.resolution * self.gain
        slope = across - 1j * down  # a move d of the points changes the look by Re(slope · d)
        turned = slope * np.exp(-complex(pose.log_width, pose.tilt))
        moves = -np.column_stack([turned.real, -turned.imag, (slope * own).real, -(slope * own).imag])
        design = np.column_stack([self.ground.whiten(moves), self.gain * self.design]) / self.s
        normal = design.T @ design + np.diag(np.concatenate([prior.precision(), [1e-6], np.ones(len(self.z))]))
        right = design.T @ self.ground.y / self.s
        right[:4] -= prior.precision() * np.subtract(pose, prior.centre)
        damping = np.zeros(len(right))
        damping[:4] = 1 / (STRIDE * np.array([pose.width, pose.width, 1, 1])) ** 2
        inverse = np.linalg.inv(normal + np.diag(damping))
        return inverse[:4] @ right, inverse[:4, :4]


def _unevenness(innovations: Array, earlier: Array) -> float:
    """The nats gained by letting each innovation be heavy-tailed, with the variance of the `earlier` ones near it.

    Real pictures are calm here and busy there. Without this, any part that is so too would be found in them.
    """
    squares = (innovations**2 / (np.mean(innovations**2) + 1e-30)).astype("f4")
    local = 0.8 * (earlier @ squares + 0.1) / (earlier.sum(1) + 0.1) + 1e-3
    student = np.log(3 / 8) - np.log(local) / 2 - 2.5 * np.log1p(squares / (4 * local))  # four degrees of freedom
    return max(float(student.sum()) + len(squares) * np.log(2 * np.pi * np.e) / 2, 0.0)


def under(observations: Observations, model: Model, pose: Pose, most: int) -> Points:
    points = gather(observations, model, pose, complex(1, model.aspect), most)
    return points.take(model.inside(pose.to_part(points.places))).thin(most)


def refine(points: Points, model: Model, start: Pose, prior: PosePrior, steps: int) -> Fit:
    """Climb from `start` to the most probable pose. The points stay fixed, so that poses are compared fairly."""
    count, pose = len(points.places), start
    if count < LEAST_POINTS:
        return Fit(pose, 0.0, model.log_prior, 0.0, 0.0, count, 1.0, min(prior.spread.x, STRIDE * pose.width))
    near = ((points.places - points.places[0]) / (REACH * start.width * np.sqrt(model.aspect))).astype("c8")
    apart = np.abs(near[:, None] - near)
    rough = np.exp(-apart)
    smooth = (1 + 2 * apart) * rough**2
    grounds = [_Ground(smooth if differentiable else rough, noise, points) for differentiable, noise in GROUNDS]
    earlier, planes = np.tril(rough**4, -1), model.grey(start.width / points.cell)
    absent = max(ground.absent + _unevenness(ground.y, earlier) for ground in grounds)
    if planes.shape[2] > len(model.variants):
        own = start.to_part(points.places)
        modes = model.sample(planes[..., len(model.variants) :], own)
        local = modes @ modes.T * model.taper(own, own)
        local = np.float32(OWN / (local.diagonal().mean() + 1e-12)) * local + np.float32(1 - OWN) * rough
        grounds = [_Ground(local, noise, points) for noise in OWN_NOISES]

    def match(at: Pose, among: list[_Ground]) -> _Match:
        sampled = model.sample(planes, at.to_part(points.places))
        return max((_Match(ground, sampled, model.log_prior) for ground in among), key=lambda each: each.score)

    best, covariance = match(pose, grounds[:1]), np.zeros((4, 4))
    for _ in range(steps):
        move, covariance = best.step(model, planes, pose.to_part(points.places), pose, prior)
        before = best.score - prior.energy(pose)
        for length in (1.5, 0.5):
            moved = Pose(*(pose + length * move).tolist())
            moved = moved._replace(log_width=float(np.clip(moved.log_width, *prior.log_widths)))
            if (trial := match(moved, [best.ground])).score - prior.energy(moved) > before:
                pose, best = moved, trial
                break
        if best.score - prior.energy(pose) < before + SETTLED:
            break
    best = match(pose, grounds)
    wobble = np.sqrt(covariance.diagonal() @ (0.5, 0.5, pose.width**2 / 12, pose.width**2 / 12))
    evidence = best.score + _unevenness(best.residual, earlier) - absent
    return Fit(pose, evidence, best.variants, float(best.gain), best.contrast, count, points.thinned, float(wobble))
