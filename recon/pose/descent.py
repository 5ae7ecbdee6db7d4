"""Gauss-Newton minimisation, for poses and for the shifts of many patches at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from recon.common import Array
from recon.pose.pose import Pose, PosePrior

SHORTENING = 3.0  # A step that raises the energy is tried once more, this many times shorter.


class Linearised(NamedTuple):
    """An energy near a point, as E + gradientᵀ d + ½ dᵀ hessian d. Leading axes count independent problems."""

    energy: "Array | float"
    gradient: Array  # (..., parameters)
    hessian: Array  # (..., parameters, parameters). This is JᵀJ plus any damping, and so is positive definite.


def gauss_newton(
    linearise: Callable[[Array, Array], Linearised], start: Array, steps: int, tolerance: float,
    moved: Callable[[Array, Array], Array] = np.add, stride: float = 1.0,
) -> tuple[Array, Linearised]:  # fmt: skip
    """Minimise the energies of many problems from `start` (problems, parameters). Return the minima, linearised.

    `linearise(points, numbers)` is asked only about the problems with these numbers. `moved(points, steps)` may
    constrain a step, which is `stride` times the Gauss-Newton one. A problem is done after so many `steps`, or once
    a step changes its energy by less than `tolerance`.
    """
    points, active = start.astype("f8"), np.arange(len(start))
    energy, gradient, hessian = (np.array(each, "f8") for each in linearise(points, active))
    lengths = np.full(len(start), stride)
    active = active[np.isfinite(energy)]
    for _ in range(steps):
        if not len(active):
            break
        step = -np.linalg.solve(hessian[active], gradient[active, :, None])[..., 0]
        tried = moved(points[active], lengths[active, None] * step)
        found = linearise(tried, active)
        gain = energy[active] - found.energy
        better, chosen = gain > 0, active[gain > 0]
        for kept, new in zip((points, energy, gradient, hessian), (tried, *found)):
            kept[chosen] = np.asarray(new)[better]
        goes_on = (np.abs(gain) >= tolerance) & (better | (lengths[active] == stride))
        lengths[active] = np.where(better, stride, stride / SHORTENING)
        active = active[goes_on]
    return points, Linearised(energy, gradient, hessian)


def fit_pose(
    linearise: Callable[[Pose], Linearised],
    start: Pose,
    prior: PosePrior,
    steps: int,
    tolerance: float,
    stride: float = 1.0,
) -> tuple[Pose, Linearised]:
    """Return the pose near `start` at which an energy plus that of its `prior` is least, and that sum linearised."""
    precision = prior.precision()

    def with_prior(points: Array, numbers: Array) -> Linearised:
        pose = Pose(*points[0].tolist())
        energy, gradient, hessian = linearise(pose)
        gradient = gradient + precision * np.subtract(pose, prior.centre)
        return Linearised(np.array([energy + prior.energy(pose)]), gradient[None], (hessian + np.diag(precision))[None])

    def moved(points: Array, step: Array) -> Array:
        return np.array([prior.moved(Pose(*points[0].tolist()), step[0])])

    points, found = gauss_newton(
        with_prior, np.array([start]), steps if any(prior.spread) else 0, tolerance, moved, stride
    )
    return Pose(*points[0].tolist()), Linearised(*(np.asarray(each)[0] for each in found))
