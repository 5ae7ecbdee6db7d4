"""A model, and the one loop that solves it: for a whole image, a tile or a validation alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from recon.common import Array
from recon.concepts import Concept, Laplacians
from recon.concepts.schemes import minimise
from recon.concepts.terms import weighed
from recon.grids.morphology import dilate
from recon.model.filters import gradients
from recon.model.measurement import Measurement
from recon.model.prior import Answer, Member, Validation
from recon.native.progress import progress

TOLERANCE = 4e-3  # A solve's usual error in the image's standard deviations: a fifth of a grey level in a photograph.
ERROR_SHARE = 0.05  # A smooth field needs a finer tolerance: this fraction of its validation error, found by trial.
FINEST_TOLERANCE = 2e-5  # float32 allows no finer tolerance.
HOTTEST = 1 / 36  # At this β of the first pass, every prior is six times as broad as it ends. Chosen by trial.
FAINT_WEIGHT = TOLERANCE / 40  # With this on their diagonal, quadratic priors move no estimate by the tolerance.


def cooling(passes: int) -> tuple[float, ...]:
    """Return β for each step. The first step makes the image that the priors adapt to in the others."""
    return (HOTTEST, *np.geomspace(1, HOTTEST, passes)[::-1].tolist()) if passes else (1.0,)


@dataclass(frozen=True, eq=False)
class Model:
    measurement: Measurement
    members: Sequence[Member]
    schedule: Sequence[float] = (1.0,)
    restored: "Array | None" = None  # (channels,). This fraction of the quadratic priors' residual is put back.
    tolerance: float = TOLERANCE
    settled: Mapping[str, Answer] = field(default_factory=dict)  # These answers are known, and are not asked for again.
    pieces: "Array | None" = None  # (height, width). Labels of unrelated windows, if several lie side by side.


@dataclass(frozen=True, eq=False)
class Solution:
    image: Array  # (channels, height, width)
    answers: dict[str, Answer]  # Each prior's last answer, by its name.
    history: tuple[tuple[float, float], ...] = ()  # Each step's β and largest change of a pixel.
    converged: bool = True


@dataclass(frozen=True, eq=False)
class _Quadratic:
    """The solution with the data and the quadratic priors alone."""

    pooled: Measurement  # The model's measurement, with any samples that a quadratic prior has added.
    image: Array
    concepts: list[Concept]  # The priors' concepts, without the data's.
    converged: bool


def solve(model: Model, start: "Array | None" = None) -> Solution:
    """Run annealed EM, in which each step has the three stages of docs/method.md.

    The quadratic priors are solved with the data. That image is averaged with the experts' images. The average is then
    joined with any gradients that experts give, and extended across wide holes.
    """
    h = model.members[0].prior.first_guess(model.measurement) if start is None else start
    answers, history, converged = dict(model.settled), [], True
    quadratic: _Quadratic | None = None
    for step, beta in enumerate(progress(model.schedule, len(model.schedule), "step")):
        measurement = quadratic.pooled if quadratic else model.measurement
        due = _due(model, measurement, opening=not step)
        fresh = _ask([each for each in due if not each.is_expert], measurement, answers, h, beta)
        answers |= fresh
        if fresh or quadratic is None:
            pooled = next((each.measurement for each in fresh.values() if each.measurement), measurement)
            quadratic = _solve_quadratic(model, pooled, answers, h, beta, quadratic.image if quadratic else h)
        due_experts = [each for each in due if each.is_expert]
        answers |= _ask(due_experts, quadratic.pooled, answers, h if step else quadratic.image, beta)
        experts = [each for each in model.members if each.is_expert and each.prior.name in answers]
        image, solved = quadratic.image, True
        if experts:
            estimate, gradient_terms = _estimate(quadratic, experts, answers, h, beta)
            image, solved = _with_gradients(estimate, gradient_terms, quadratic, h, model.tolerance)
        change = image - h
        history.append((beta, float(max(change.max(), -change.min()))))
        h, converged = image, converged and solved and quadratic.converged
    return Solution(h, answers, tuple(history), converged and all(each.solved for each in answers.values()))


def tolerance_for(errors: Array) -> float:
    """Return the tolerance for solves that will be judged by validation `errors` of this size."""
    if not errors.size:
        return TOLERANCE
    return float(np.clip(ERROR_SHARE * np.sqrt(np.mean(errors[0] ** 2)), FINEST_TOLERANCE, TOLERANCE))


def solve_in(validation: Validation, model: Model, start: Array) -> Solution:
    """Solve as exactly as it takes to tell the error on the validation pixels."""
    while True:
        solution = solve(model, start)
        needed = tolerance_for(validation.errors_of(solution.image))
        if not needed < model.tolerance / 3:
            return solution
        model, start = replace(model, tolerance=needed), solution.image


def _due(model: Model, measurement: Measurement, opening: bool) -> list[Member]:
    """Return the members that answer at this step. Experts answer only if there are data."""
    waiting = (each for each in model.members if each.prior.name not in model.settled)
    able = (each for each in waiting if not each.is_expert or measurement.known.any())
    return [each for each in able if (each.prior.opens if opening else each.prior.passes)]


def _ask(
    due: list[Member], measurement: Measurement, last: dict[str, Answer], h: Array, beta: float
) -> dict[str, Answer]:
    answers = {}
    for prior, _ in due:
        state = last[prior.name].state if prior.name in last else None
        answers[prior.name] = prior.answer(measurement, h, beta if prior.passes else 1.0, state)
    return answers


def _solve_quadratic(
    model: Model, pooled: Measurement, answers: dict[str, Answer], h: Array, beta: float, start: Array
) -> _Quadratic:
    """Minimise the energy of the data and the quadratic priors, by multigrid."""
    answered = [each for each in model.members if not each.is_expert and each.prior.name in answers]
    concepts = weighed([answers[prior.name].term for prior, _ in answered], [each.weight for each in answered], h, beta)
    apart = concepts if model.pieces is None else [_decoupled(each, model.pieces) for each in concepts]
    solved = minimise([pooled.concept(), *apart], start, model.tolerance)
    if model.restored is not None:  # A stiff prior predicts gaps best, but removes signal from the samples too.
        places = pooled.places
        weight = np.minimum(pooled.weight.take(places), 1)
        for channel, values, fraction in zip(solved.x, pooled.values, model.restored):
            smoothed = channel.take(places)
            channel.put(places, smoothed + fraction * weight * (values.take(places) - smoothed))
    return _Quadratic(pooled, solved.x, concepts, solved.converged)


def _decoupled(concept: Concept, pieces: Array) -> Concept:
    """Cut the concept's couplings between pixels with different labels, so that no piece feels its neighbours.

    A pixel on a piece's boundary loses its Laplacians, and is tied to its own piece's pixels by a membrane instead.
    """
    own = concept.operator.local()
    inner = dilate(pieces, 3) == -dilate(-pieces, 3)
    ties = (gradients(pieces) == 0) & (~inner | (gradients(inner.astype("i1")) != 0))
    return Concept(concept.template, Laplacians(own.l0, own.l1 * inner, own.l2 * inner, ties * (own.l1 + own.l2) / 2))


def _stiffness(quadratic: _Quadratic) -> "Array | float":
    """Return the diagonal of the quadratic priors' summed operators."""
    return sum((each.operator.local() for each in quadratic.concepts), Laplacians()).diagonal()


def _estimate(
    quadratic: _Quadratic, experts: list[Member], answers: dict[str, Answer], h: Array, beta: float
) -> tuple[Concept, list[Concept]]:
    """Return the weighted mean of the quadratic solution and the experts' images, and the experts' gradient terms.

    At low β, images that will not change count little, or they would hold back the experts that adapt.
    """
    fixed = beta**2 if any(prior.passes for prior, _ in experts) else 1.0
    weights = np.array([fixed, *(weight * (1 if prior.passes else fixed) for prior, weight in experts)])
    own, *others = (weights / weights.sum()).tolist()
    stiffness = _stiffness(quadratic)  # Where a quadratic prior is stronger than elsewhere, it has the greater weight.
    weight = own * quadratic.pooled.in_reach * np.maximum(stiffness / np.median(stiffness), 1) ** 2
    total, answered = weight * quadratic.image, [answers[prior.name] for prior, _ in experts]
    for expert_weight, answer in zip(others, answered):
        if answer.image is not None:
            total += expert_weight * answer.weight * answer.image
            weight = weight + expert_weight * answer.weight
    total /= np.where(weight > 0, weight, 1)
    return Concept(total, Laplacians(weight)), weighed([each.term for each in answered], others, h, beta)


def _with_gradients(
    estimate: Concept, gradient_terms: list[Concept], quadratic: _Quadratic, h: Array, tolerance: float
) -> tuple[Array, bool]:
    """Join the estimate with the gradient terms, and extend it across holes. Return it, and whether it converged.

    The data are not used again, or their noise would come back. Quadratic priors count only where nothing else does.
    """
    if not gradient_terms and np.all(estimate.operator.local().l0):
        return np.asarray(estimate.template), True
    faint = FAINT_WEIGHT / np.median(_stiffness(quadratic))
    regularisers = weighed(quadratic.concepts, [faint] * len(quadratic.concepts), h, 1)
    solved = minimise([estimate, *gradient_terms, *regularisers], h, tolerance)
    return solved.x, solved.converged
