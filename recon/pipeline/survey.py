"""Trying the priors on a sample with pixels held back, to make the plan for the whole image."""

from dataclasses import dataclass, replace

import numpy as np

from recon.common import Array
from recon.concepts import Step, anneal
from recon.pipeline import holdout, noise, tuning, uncertainty
from recon.pipeline.settings import Effort, Settings
from recon.priors import outliers, reference, similar, spectral, symmetry
from recon.priors.expert import Estimate, Expert, near_data
from recon.priors.observations import Observations
from recon.priors.panel import Panel
from recon.priors.patches import Patches
from recon.priors.smooth import TOLERANCE, Smooth, rough_fill

LEAST_REACH = 8.0  # pixels from the data before the smooth prior gains tension
HOTTEST = 1 / 36  # β of the first pass: the self-similar prior's slack starts six times as wide as it ends


@dataclass(frozen=True, eq=False)
class Plan:
    """One set of choices, which serves every tile. All in normalised units."""

    texture: noise.Texture
    robust: bool  # whether outliers are discounted
    smooth: Smooth
    transfer: "Array | None"  # (channels, reference channels)
    nugget: Array  # (channels,): the variance that the smooth prior leaves out of each sample
    experts: dict[str, Expert]
    weights: dict[str, float]
    calibration: uncertainty.Calibration
    held: int = 0
    held_error: "Array | None" = None  # mean squares, (channels,)
    coverage: float | None = None


@dataclass(frozen=True, eq=False)
class Trial:
    """What a survey leaves for the real run, if its sample was the whole image."""

    guide: Array
    wild: Array  # each pixel's probability of being an outlier


def judge_outliers(observations: Observations, texture: noise.Texture, robust: bool) -> Array:
    if not (robust and observations.known.any()):
        return np.zeros(observations.shape, "f4")
    return outliers.find_outliers(observations, Patches(texture.gains, outliers.STRIDE), texture.outliers)


def with_reference(smooth: Smooth, transfer: "Array | None", picture: "Array | None") -> Smooth:
    if transfer is None or picture is None or not transfer.any():
        return smooth
    return replace(smooth, template=np.tensordot(transfer, reference.without_holes(picture), 1))


def cool(panel: Panel, start: Array, passes: int, hottest: float) -> list[Step]:
    """One step at each β from `hottest` to 1. Only the last step keeps its image, to save memory."""
    steps: list[Step] = []
    for step in anneal(panel, start, np.geomspace(1, hottest, passes)[::-1], steps=1, tolerance=TOLERANCE):
        steps = [*(replace(earlier, h=start, state=None) for earlier in steps), step]
    return steps


def settled(step: Step) -> Estimate:
    """A panel's estimate, with the image that the M-step made of it."""
    assert isinstance(step.state, Estimate)
    return replace(step.state, mean=step.h)


def survey(
    sample: Observations, allowed: Array, picture: "Array | None", settings: Settings, sigma: float | None, robust: bool
) -> tuple[Plan, Trial]:
    """`allowed` marks where pixels may be held back, `picture` is the reference, and `sigma` the noise if known."""
    texture = noise.measure(sample, sigma, robust)
    sample = replace(sample, noise=texture.noise)
    wild = judge_outliers(sample, texture, robust)
    sample = outliers.discounted(sample, texture.gains[0], wild)
    held = holdout.hold_back(sample, allowed & (wild < 0.2))
    training, truth = sample.without(held), sample.values[:, held]
    smooth, transfer = _choose_smooth(sample, training, held, picture, settings)
    model = with_reference(smooth, transfer, picture)
    image = model.solve(training).x
    growth, channels = uncertainty.variogram(image), len(image)
    untested = uncertainty.Calibration.untested(growth)
    plan = Plan(texture, robust, smooth, transfer, np.zeros(channels), {}, {"smooth": 1.0}, untested)
    if not held.any():
        return plan, Trial(image, wild)
    left = (training.values - image)[:, training.known]
    nugget = np.sqrt(np.mean(left**2, axis=1) * np.mean((truth - image[:, held]) ** 2, axis=1))
    plan, estimates = replace(plan, nugget=nugget), dict[str, Estimate]()
    if settings.effort:
        experts, weights, image, estimates = _try_experts(training, held, truth, model, image, texture, settings.effort)
        plan = replace(plan, experts=experts, weights=weights)
    errors = (truth - image[:, held]).astype("f8")
    signs = uncertainty.cues(training, image, growth, estimates)
    scatter = texture.noise[:, None] ** 2 / sample.weight[held]
    calibration = uncertainty.Calibration.fit(growth, np.array([sign[:, held] for sign in signs]), errors, scatter)
    expected = calibration.variance(training, signs)[0, held] + scatter[0]
    covered = errors[0] ** 2 <= uncertainty.Z95**2 * expected + 1e-12
    plan = replace(plan, calibration=calibration, held=int(held.sum()), held_error=np.mean(errors**2, axis=1))
    return replace(plan, coverage=float(covered.mean())), Trial(image, wild)


def _choose_smooth(
    sample: Observations, training: Observations, held: Array, picture: "Array | None", settings: Settings
) -> tuple[Smooth, "Array | None"]:
    truth, transfer = sample.values[:, held], None
    smooth = Smooth(settings.smoothness or tuning.weights_at(*tuning.first_guess(sample.noise[0])))
    if settings.symmetry:
        smooth = replace(smooth, symmetry=symmetry.find_symmetry(sample, rough_fill(sample), settings.symmetry))
    if not held.any():
        return smooth, transfer
    if picture is not None:
        plain = replace(smooth, symmetry=None)
        errors = truth - plain.solve(training).x[:, held]
        transfer = reference.fit_transfer(training, held, errors, reference.without_holes(picture), plain)
    if settings.smoothness is None:
        tuned = tuning.tune(with_reference(replace(smooth, symmetry=None), transfer, picture), training, held, truth)
        reach = max(float(np.quantile(training.distance[held], 0.99)), LEAST_REACH)
        smooth = replace(smooth, weights=tuned.weights, reach=reach)
    return smooth, transfer


def _try_experts(
    training: Observations,
    held: Array,
    truth: Array,
    smooth: Smooth,
    plain: Array,
    texture: noise.Texture,
    effort: Effort,
) -> tuple[dict[str, Expert], dict[str, float], Array, dict[str, Estimate]]:
    """The experts, their weights, their blend, and their own estimates."""
    experts: dict[str, Expert] = {"patches": Patches(texture.gains, effort.stride)}
    if spectral.has_peaks(training):
        experts["spectral"] = spectral.Spectral()
    estimates = {name: expert.predict(training, plain, 1.0) for name, expert in experts.items()}
    images = {"smooth": plain} | {name: plain + each.support * (each.mean - plain) for name, each in estimates.items()}

    def blend() -> tuple[dict[str, float], Array]:
        weights = holdout.mix({name: image[:, held] - truth for name, image in images.items()})
        return weights, np.asarray(sum(weight * images[name] for name, weight in weights.items()))

    weights, image = blend()
    near = np.broadcast_to(near_data(training), training.shape) > 0
    alike = similar.Similar(texture.gains, float(training.known[near].mean()), effort.radius, effort.growth)
    if alike.fits(training):
        experts["similar"] = alike
        last = cool(Panel(training, smooth, [(1.0, alike)]), image, effort.trial_passes, HOTTEST)[-1]
        images["similar"] = last.h
        weights, image = blend()
        if "similar" in weights:
            estimates["similar"] = settled(last)
    return experts, weights, image, estimates
