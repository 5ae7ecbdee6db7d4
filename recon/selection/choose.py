"""Greedy forward selection of priors: each in turn is weighed or dropped by its validation error (Lemm, 3.2)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recon.common import SEED, Array
from recon.model.filters import roughness
from recon.model.inputs import Frame
from recon.model.measurement import WIDE, Measurement, is_sparse
from recon.model.prior import Expert, Member, Prior, Validation, is_tried
from recon.model.sample import Sample
from recon.model.solve import Model, Solution, cooling, solve_in, tolerance_for
from recon.model.source import Source
from recon.selection.uncertainty import Z95, Calibration
from recon.selection.validation import importance_weights, validation_pixels

# All these constants are empirical, and were chosen by trial.
GROUPS = 96  # The bootstrap splits scattered validation pixels into this many groups, taken as independent.
PIECES = 24  # It uses this many groups if they lie in deep pieces, within which errors are correlated.
RESAMPLES = 24  # It draws this many resamples.
# On a very smooth field, experts drift between survey lines, though they do well on hidden stretches of those lines.
# So in deep pieces their weight rises from 0 to its full value between these two values of `_relative_error`.
SMOOTH_FIELD_ERRORS = (0.2, 0.35)
UNPROVEN_STEP = 0.6  # This is the prior mean of an expert's step (see `best_step`) when validated on deep pieces.
STEP_DEVIATION = 0.18  # This is the prior standard deviation of a step.
MIN_STEP = 0.1  # A step below this is rounded to 0, which drops the expert. One within this of 1 is rounded to 1.
BEYOND_VALIDATION = 1.25  # The held-out error holds up to this many times the depth of the deepest validation pixel.
CLEAR_GAIN = 0.1  # A quadratic prior is kept if it removes this fraction of the absolute error, which resists edges.
HARMLESS = 0.01  # It is also kept if it adds at most this fraction to the squared error, as it may help elsewhere.
GAIN_BESIDE_OTHERS = 0.25  # Where other pictures show the holes, an expert must remove this fraction of squared error.
WILD_ERROR = 10.0  # An error of over this many times the median comes from an edge, and not from the usual gap.
NEGLIGIBLE = 0.35  # The solver may be off by this fraction of the mean error at its worst pixel. Most are far closer.
MAX_OUTLIER_PROBABILITY = 0.2  # A pixel that is this likely to be an outlier is not used for validation.


@dataclass(frozen=True, eq=False)
class Choice:
    """The priors, weights and error bars that serve every tile. All is in normalised units."""

    members: tuple[Member, ...]
    restored: Array  # See `Model.restored`.
    calibration: Calibration
    dropped: tuple[str, ...]  # These priors did harm.
    findings: dict[str, Any]  # The quadratic priors found these during validation, even if they were dropped.
    gains: dict[str, float]  # The fraction by which each prior that was kept lowered the validation error.
    base: str  # This is the first candidate's name.
    truth: Array  # (channels, held): the values of the validation pixels
    estimate: Array  # (channels, held): the model's predictions of them
    coverage: float | None  # The 95% error bars hold this fraction of the validation errors.
    importance: Array  # (held,): the weights by which they stand for the real gaps
    deepest: float  # The held-out error does not speak for pixels that lie further from the data than this.
    is_sparse: bool  # Whether the data are scattered samples, rather than a picture with separate gaps.

    @property
    def shares(self) -> dict[str, float]:
        """The normalised weights of the quadratic priors' solution and of the experts that apply everywhere."""
        odds = {self.base: 1.0}
        odds |= {each.prior.name: each.weight for each in self.members if each.is_expert and not each.prior.regions()}
        return {name: each / sum(odds.values()) for name, each in odds.items()}

    def model(self, measurement: Measurement, frame: Frame) -> Model:
        """Return a tile's model. It is solved no more exactly than matters beside the held-out error."""
        schedule, errors = cooling(max(prior.passes for prior, _ in self.members)), np.abs(self.truth - self.estimate)
        if not self.is_sparse and errors.size:
            # Separate gaps differ widely, so a cliff in one must not loosen the tolerance in the others.
            tolerance = tolerance_for(np.minimum(errors, WILD_ERROR * np.median(errors[0])))
        else:
            usual = errors[0].mean() if errors.size and not measurement.holes.any() else 0.0
            tolerance = max(tolerance_for(errors), NEGLIGIBLE * usual)
        members = [Member(prior.cropped(frame), weight) for prior, weight in self.members]
        return Model(measurement, members, schedule, self.restored, tolerance)


def best_step(before: Array, after: Array, usual: float = 1.0, groups: int = GROUPS) -> float:
    """Return the s in [0, 1] that minimises ‖before + s (after − before)‖², for two solutions' errors (channels, held).

    A few edges hold most of the error, so s is noisy. A Bayesian bootstrap over `groups` of pixels gives its variance,
    by which it is shrunk towards the `usual` step.
    """
    change = (before - after).astype("f8")
    gains = [each.sum() for each in np.array_split(change * before, groups, 1)]
    sizes = [each.sum() for each in np.array_split(change * change, groups, 1)]
    draws = np.random.default_rng(SEED).exponential(size=(RESAMPLES, groups))
    steps = np.clip((draws @ gains + 1e-20) / (draws @ sizes + 1e-20), 0, 1)
    shrinkage = steps.var() / (steps.var() + STEP_DEVIATION**2)
    return float((1 - shrinkage) * steps.mean() + shrinkage * usual)


def _relative_error(validation: Validation, quadratic: Array) -> float:
    """Return the held-out error of the `quadratic` solution, over its usual change from the data to a gap's pixel."""
    squared_depth = np.mean(validation.training.distance[~validation.training.known] ** 2)
    change = 4 * roughness(quadratic[0]).mean() * squared_depth
    return float(np.sqrt(np.mean(validation.errors_of(quadratic)[0] ** 2) / (change + 1e-30)))


def _weigh(prior: Prior, validation: Validation, quadratic: Array, after: Array) -> tuple[float, float]:
    """Return the best step towards the solution with the prior at full weight, and the odds for it. 0 drops the prior.

    `after` holds that solution's errors. The expected step is 1, since a later prior builds on the earlier ones.
    It is 0 for an expert that follows a prior guided by another picture, which the expert does not see.
    """
    before = validation.errors_of(validation.image)
    after_guided = validation.members[0].prior.is_guided and isinstance(prior, Expert) and not prior.regions()
    in_pieces = validation.in_pieces and isinstance(prior, Expert)
    usual = UNPROVEN_STEP if in_pieces else 1.0
    if isinstance(prior, Expert):
        usual = 0.0 if after_guided else prior.usual_step or usual
    step = best_step(before, after, usual, PIECES if in_pieces else GROUPS)
    if in_pieces:
        step *= float(np.interp(_relative_error(validation, quadratic), SMOOTH_FIELD_ERRORS, (0, 1)))
    error_ratio = np.sum((before + step * (after - before)) ** 2) / (np.sum(before**2) + 1e-30)
    if after_guided and error_ratio > 1 - GAIN_BESIDE_OTHERS and not is_sparse(validation.training.known):
        return 0.0, 0.0
    if not isinstance(prior, Expert):
        kept = step > 0.5 or np.sum(after**2) <= (1 + HARMLESS) * np.sum(before**2)
        kept = kept or np.abs(after).sum() < (1 - CLEAR_GAIN) * np.abs(before).sum()
        return float(kept), float(kept)
    if 1 - error_ratio < prior.least_gain:
        return 0.0, 0.0
    least, most = (odds / (1 + odds) for odds in prior.odds)
    rounded = 0 if step < MIN_STEP else 1 if step > 1 - MIN_STEP else step
    weight = max(least, most * rounded)
    return weight / most, weight / (1 - weight)


def _restored(validation: Validation) -> Array:
    """Return each channel's Wiener gain for the quadratic priors' residuals: the fraction of them that is signal.

    Their variance is taken as the geometric mean of the mean squared training error and validation error.
    """
    training = validation.training
    if not validation.held.any():
        return np.zeros(len(training.values))
    residuals = (training.values - validation.image)[:, training.known]
    variance = np.sqrt(np.mean(residuals**2, axis=1) * np.mean(validation.errors**2, axis=1))
    return np.asarray(np.clip(1 - training.noise**2 / (variance + 1e-12), 0, 1))


def _try(
    prior: Prior, validation: Validation, quadratic: Array, before: Solution
) -> tuple[Validation | None, Solution]:
    """Return the validation with the prior at its best weight, or None if it harms, and the solution with it."""
    others = tuple(each for each in validation.members if each.prior.name != prior.replaces)
    earlier_weight = 1 + sum(each.weight for each in others if each.is_expert)
    full = Member(prior, earlier_weight * prior.odds[1] if isinstance(prior, Expert) else 1.0)
    if not is_tried(prior):
        return replace(validation, members=(*others, full)), before
    settled = {name: each for name, each in before.answers.items() if name != prior.replaces}
    model = Model(
        validation.training,
        (*others, full),
        cooling(prior.passes // 2),
        None,
        tolerance_for(validation.errors),
        settled,
    )
    after = solve_in(validation, model, before.image)
    errors = validation.errors_of(after.image)
    step, odds = _weigh(prior, validation, quadratic, errors) if validation.members else (1, 1)
    if isinstance(prior, Expert):
        prior, odds = prior.at_step(step, odds)
    if not odds:
        return None, after
    image, member = before.image + step * (after.image - before.image), Member(prior, earlier_weight * odds)
    training = (prior.name in after.answers and after.answers[prior.name].measurement) or validation.training
    return replace(validation, training=training, members=(*others, member), image=image), replace(after, image=image)


def choose(source: Source, candidates: Sequence[Prior]) -> Choice:
    """Choose on a sample of the image. The first candidate is always kept, and experts come last."""
    places = Sample.of(source.bands, [region for prior in candidates if is_tried(prior) for region in prior.regions()])
    sample = places.read(source.read)
    inliers = [(source.outlying(each) < MAX_OUTLIER_PROBABILITY) & ~source.is_extreme(each) for each in places.windows]
    held = validation_pixels(sample, places.away_from_seams() & places.join(inliers))
    sample = replace(sample, wanted=None if sample.wanted is None else held, chance=np.inf)
    training = sample.without(held)
    # `validation` has all priors kept so far, and `quadratic` has those before the first expert.
    validation = quadratic = Validation(
        training, held, sample.values[:, held], (), training.values, importance_weights(sample, held)
    )
    solution, dropped, findings = Solution(training.first_guess(), {}), [], dict[str, Any]()
    gains = dict[str, float]()
    for candidate in candidates:
        prior = candidate.cropped(places).fit(validation)
        better, tried = _try(prior, validation, quadratic.image, solution) if prior else (None, solution)
        if prior is None:
            dropped += [candidate.name] * bool(candidate.replaces)
            continue
        if better:
            if validation.members and validation.errors.any() and is_tried(prior):
                before, after = (np.linalg.norm(each.errors_of(each.image)) for each in (validation, better))
                gains[prior.name] = round(float(1 - after / before), 4)
            validation, solution = better, tried
            quadratic = quadratic if isinstance(prior, Expert) else validation
        else:
            dropped.append(prior.name)
        if not isinstance(prior, Expert) and (better or not prior.replaces):
            findings |= tried.answers[prior.name].findings if prior.name in tried.answers else {}
    calibration, coverage = Calibration.fit(sample, validation, solution), None
    if held.any():
        expected = (calibration.variance(training, solution) + sample.scatter * (sample.wanted is None))[0, held]
        coverage = float(np.mean(validation.importance * (validation.errors[0] ** 2 <= Z95**2 * expected + 1e-12)))
    deepest = max(BEYOND_VALIDATION * float(training.distance[held].max()), WIDE) if held.any() else np.inf
    return Choice(
        members=validation.members,
        restored=_restored(quadratic),
        calibration=calibration,
        dropped=tuple(dropped),
        findings=findings,
        gains=gains,
        base=candidates[0].name,
        truth=validation.truth,
        estimate=validation.image[:, held],
        coverage=coverage,
        importance=np.asarray(validation.importance),
        deepest=deepest,
        is_sparse=is_sparse(sample.known),
    )
