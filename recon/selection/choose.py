"""Trying candidate priors one after another with pixels held back, to weigh or drop each (3.2)."""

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

GROUPS = 96  # So many stretches of scattered held-back pixels count as independent,
PIECES = 24  # but only so many if they lie in deep pieces.
RESAMPLES = 24  # The stretches are resampled this many times.
# On a very smooth field, experts drift between survey lines, though they do well on held-back stretches of those.
# So in deep pieces they go from no say to their full one between these two values of `_bending`.
BENDING = (0.2, 0.35)
UNPROVEN_STEP = 0.6  # Where a few pieces cannot tell, an expert gets this share of its say.
STEP_DEVIATION = 0.18  # The best step usually differs by this much from the expected one.
MIN_STEP = 0.1  # An expert with a smaller step is dropped, and one within this of a whole step gets all its say.
BEYOND_TESTS = 1.25  # A test speaks for pixels up to this many times as far from the data as its own.
CLEAR_GAIN = 0.1  # A plain prior is kept if it removes this share of the absolute error, which edges sway less.
HARMLESS = 0.01  # It may raise the squared error by this share, as it may help where no error was measured.
GAIN_BESIDE_OTHERS = 0.25  # In holes that other pictures saw, an expert must remove this share of the squared error.
WILD_ERROR = 10.0  # An error of over this many times the median comes from an edge, and not from the usual gap.
NEGLIGIBLE = 0.35  # The solver may be off by this share of the mean error at its worst pixel. Most are far closer.


@dataclass(frozen=True, eq=False)
class Choice:
    """The priors, weights and error bars that serve every tile. All is in normalised units."""

    members: tuple[Member, ...]
    restored: Array  # see `Model`
    calibration: Calibration
    dropped: tuple[str, ...]  # These priors did harm.
    findings: dict[str, Any]  # The plain priors found these in their trials, even if they were dropped.
    base: str  # This is the first candidate's name.
    truth: Array  # (channels, held): the values of the held-back pixels
    estimate: Array  # (channels, held): what the model made of them
    coverage: float | None
    importance: Array  # (held,): the weights by which they stand for the real gaps
    deepest: float  # The held-out error does not speak for pixels that lie further from the data than this.
    is_sparse: bool  # Whether the data are scattered samples, rather than a picture with separate gaps.

    @property
    def shares(self) -> dict[str, float]:
        """The shares of the plain priors' solution, and of the experts that speak everywhere."""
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
    """How far to go from one solution to the other, from 0 to 1, given their errors (channels, held).

    A few edges hold most of the error, so a small sample chooses partly by chance. As far as resampling shows
    that, the step leans towards the `usual` one.
    """
    change = (before - after).astype("f8")
    gains, sizes = ([each.sum() for each in np.array_split(change * other, groups, 1)] for other in (before, change))
    draws = np.random.default_rng(SEED).exponential(size=(RESAMPLES, groups))
    steps = np.clip((draws @ gains + 1e-20) / (draws @ sizes + 1e-20), 0, 1)
    chance = steps.var() / (steps.var() + STEP_DEVIATION**2)
    return float((1 - chance) * steps.mean() + chance * usual)


def _bending(validation: Validation, plain: Array) -> float:
    """The `plain` image's held-out error, over its usual change between the data and a missing pixel."""
    squared_depth = np.mean(validation.training.distance[~validation.training.known] ** 2)
    change = 4 * roughness(plain[0]).mean() * squared_depth
    return float(np.sqrt(np.mean(validation.errors_of(plain)[0] ** 2) / (change + 1e-30)))


def _weigh(prior: Prior, validation: Validation, plain: Array, after: Array) -> tuple[float, float]:
    """The step towards the solution with the prior at its most, and the odds that give that step; 0 drops it.

    A later prior has usually built on the earlier ones. But an expert lacks what a reference has told them.
    """
    before = validation.errors_of(validation.image)
    informed = validation.members[0].prior.is_guided and isinstance(prior, Expert) and not prior.regions()
    in_pieces = validation.in_pieces and isinstance(prior, Expert)
    step = best_step(
        before, after, 0.0 if informed else UNPROVEN_STEP if in_pieces else 1.0, PIECES if in_pieces else GROUPS
    )
    if in_pieces:
        step *= float(np.interp(_bending(validation, plain), BENDING, (0, 1)))
    left = np.sum((before + step * (after - before)) ** 2) / (np.sum(before**2) + 1e-30)
    if informed and left > 1 - GAIN_BESIDE_OTHERS and not is_sparse(validation.training.known):
        return 0.0, 0.0
    if not isinstance(prior, Expert):
        kept = step > 0.5 or np.sum(after**2) <= (1 + HARMLESS) * np.sum(before**2)
        kept = kept or np.abs(after).sum() < (1 - CLEAR_GAIN) * np.abs(before).sum()
        return float(kept), float(kept)
    least, most = (odds / (1 + odds) for odds in prior.odds)
    share = max(least, most * (0 if step < MIN_STEP else 1 if step > 1 - MIN_STEP else step))
    return share / most, share / (1 - share)


def _restored(validation: Validation) -> Array:
    """Return the share of what plain priors leave out of a sample that is no noise.

    What they leave out has about the geometric mean of their variances at the samples and at the held-back pixels.
    """
    training = validation.training
    if not validation.held.any():
        return np.zeros(len(training.values))
    left = (training.values - validation.image)[:, training.known]
    variance = np.sqrt(np.mean(left**2, axis=1) * np.mean(validation.errors**2, axis=1))
    return np.asarray(np.clip(1 - training.noise**2 / (variance + 1e-12), 0, 1))


def _try(prior: Prior, validation: Validation, plain: Array, before: Solution) -> tuple[Validation | None, Solution]:
    """The validation with the prior at its best weight, or None if it harms; and the solution with it."""
    others = tuple(each for each in validation.members if each.prior.name != prior.replaces)
    against = 1 + sum(each.weight for each in others if each.is_expert)
    full = Member(prior, against * prior.odds[1] if isinstance(prior, Expert) else 1.0)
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
    step, odds = _weigh(prior, validation, plain, validation.errors_of(after.image)) if validation.members else (1, 1)
    if not odds:
        return None, after
    image, member = before.image + step * (after.image - before.image), Member(prior, against * odds)
    training = (prior.name in after.answers and after.answers[prior.name].measurement) or validation.training
    return replace(validation, training=training, members=(*others, member), image=image), replace(after, image=image)


def choose(source: Source, candidates: Sequence[Prior]) -> Choice:
    """Choose on a sample of the image. The first candidate is always kept, and experts come last."""
    places = Sample.of(source.bands, [region for prior in candidates if is_tried(prior) for region in prior.regions()])
    sample = places.read(source.read)
    unsuspected = places.join([(source.outlying(each) < 0.2) & ~source.is_extreme(each) for each in places.windows])
    held = validation_pixels(sample, places.away_from_seams() & unsuspected)
    sample = replace(sample, wanted=None if sample.wanted is None else held, chance=np.inf)
    training = sample.without(held)
    validation = plain = Validation(
        training, held, sample.values[:, held], (), training.values, importance_weights(sample, held)
    )
    solution, dropped, findings = Solution(training.first_guess(), {}), [], dict[str, Any]()
    for candidate in candidates:
        prior = candidate.cropped(places).fit(validation)
        better, tried = _try(prior, validation, plain.image, solution) if prior else (None, solution)
        if prior is None:
            dropped += [candidate.name] * bool(candidate.replaces)
            continue
        if better:
            validation, solution = better, tried
            plain = plain if isinstance(prior, Expert) else validation
        else:
            dropped.append(prior.name)
        if not isinstance(prior, Expert) and (better or not prior.replaces):
            findings |= tried.answers[prior.name].findings if prior.name in tried.answers else {}
    calibration, coverage = Calibration.fit(sample, validation, solution), None
    if held.any():
        expected = (calibration.variance(training, solution) + sample.scatter * (sample.wanted is None))[0, held]
        coverage = float(np.mean(validation.importance * (validation.errors[0] ** 2 <= Z95**2 * expected + 1e-12)))
    deepest = max(BEYOND_TESTS * float(training.distance[held].max()), WIDE) if held.any() else np.inf
    held_out = (
        validation.truth,
        validation.image[:, held],
        coverage,
        np.asarray(validation.importance),
        deepest,
        is_sparse(sample.known),
    )
    return Choice(
        validation.members, _restored(plain), calibration, tuple(dropped), findings, candidates[0].name, *held_out
    )
