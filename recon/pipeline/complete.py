"""Carrying out a plan on one tile, which is often the whole image."""

from dataclasses import dataclass, replace

import numpy as np

from recon.common import Array
from recon.concepts import Concept, Step
from recon.pipeline import uncertainty
from recon.pipeline.survey import HOTTEST, Plan, Trial, cool, judge_outliers, settled, with_reference
from recon.priors import outliers
from recon.priors.expert import Estimate, near_data
from recon.priors.observations import Observations
from recon.priors.panel import Panel, Settled
from recon.priors.parts.expert import Painting, PartsExpert
from recon.priors.smooth import TOLERANCE, Smooth

COLD_START = 1  # further passes where there is no trial's image to start from
WARM = 1 / 16  # β from which a trial's image is annealed again, now with the held-back pixels


@dataclass(frozen=True, eq=False)
class Job:
    observations: Observations
    plan: Plan
    passes: int
    with_variance: bool
    reference: "Array | None" = None
    anchor: Concept | None = None
    paintings: tuple[Painting, ...] = ()
    trial: Trial | None = None


@dataclass(frozen=True, eq=False)
class Completed:
    image: Array  # (channels, height, width)
    variance: "Array | None"  # of the estimate at each pixel, before that pixel's own sample is counted
    wild: Array  # (height, width): the outliers
    history: tuple[tuple[float, float], ...]  # β and the largest change, for each step of the annealing
    converged: bool


def complete(job: Job) -> Completed:
    plan, observations = job.plan, replace(job.observations, noise=job.plan.texture.noise)
    if not observations.known.any():  # a tile inside a hole
        plan = replace(plan, experts={}, weights={"smooth": 1.0})
    wild = job.trial.wild if job.trial else judge_outliers(observations, plan.texture, plan.robust)
    observations = outliers.discounted(observations, plan.texture.gains[0], wild)
    smooth = replace(with_reference(plan.smooth, plan.transfer, job.reference), anchor=job.anchor)
    tolerance = TOLERANCE / 8 if job.anchor else TOLERANCE  # in a wide hole, a small step between tiles would show
    solution = smooth.solve(observations, job.trial.guide if job.trial else None, tolerance)
    image = _restore_detail(solution.x, observations, plan)
    needs_variance = job.with_variance or bool(job.paintings)
    estimates, steps = _consult(job, plan, observations, smooth, image, needs_variance)
    members = [(weight, Settled(estimates[name])) for name, weight in plan.weights.items()]
    if list(plan.weights) != ["smooth"]:
        blended = cool(Panel(observations, smooth, members), steps[-1].h if steps else image, 1, 1.0)[-1]
        image, steps = blended.h, [*steps, blended]
    variance = None
    if needs_variance:
        signs = uncertainty.cues(observations, image, plan.calibration.growth, estimates)
        variance = plan.calibration.variance(observations, signs)
        variance = np.maximum(variance, uncertainty.hidden_edges(observations, image))
    if job.paintings and variance is not None:
        parts = PartsExpert(job.paintings, Estimate(image, variance=variance))
        steps += cool(Panel(observations, smooth, [(1.0, Settled(Estimate(image)))], parts), image, 1, 1.0)
        image, painted = steps[-1].h, settled(steps[-1])
        assert painted.variance is not None
        variance = variance + painted.support * (painted.variance - variance)
    converged = solution.converged and all(step.solved for step in steps)
    history = tuple((float(step.beta), step.change) for step in steps)
    return Completed(image, variance if job.with_variance else None, wild > 0.5, history, converged)


def _restore_detail(image: Array, observations: Observations, plan: Plan) -> Array:
    """A stiff prior predicts gaps best, but it takes more than the noise out of each sample. Give the rest back."""
    detail = np.clip(1 - observations.noise**2 / (plan.nugget + 1e-12), 0, 1)
    places = observations.places
    weight = np.minimum(observations.weight.take(places), 1)
    for channel, values, share in zip(image, observations.values, detail):
        smoothed = channel.take(places)
        channel.put(places, smoothed + share * (values.take(places) - smoothed) * weight)
    return image


def _consult(
    job: Job, plan: Plan, observations: Observations, smooth: Smooth, plain: Array, needs_variance: bool
) -> tuple[dict[str, Estimate], list[Step]]:
    """The estimate of each prior that the plan uses, and the steps of the self-similar one."""
    estimates = {"smooth": Estimate(plain, near_data(observations) if plan.experts else 1.0)}
    for name, expert in plan.experts.items():
        starts_similar = "similar" in plan.weights and not job.trial
        if name != "similar" and (name in plan.weights or (name == "patches" and (needs_variance or starts_similar))):
            estimates[name] = expert.predict(observations, plain, 1.0)
    if "similar" not in plan.weights:
        return estimates, []
    if job.trial:
        start, hottest, passes = job.trial.guide, WARM, job.passes
    else:
        best = estimates["spectral" if plan.weights.get("spectral", 0) > 0.3 else "patches"]
        start, hottest, passes = plain + best.support * (best.mean - plain), HOTTEST, job.passes + COLD_START
    steps = cool(Panel(observations, smooth, [(1.0, plan.experts["similar"])]), start, passes, hottest)
    estimates["similar"] = settled(steps[-1])
    return estimates, steps
