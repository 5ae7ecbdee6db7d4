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
ERROR_SHARE = 0.05  # A smooth field needs a finer tolerance, which is this share of its error on held-back pixels.
FINEST_TOLERANCE = 2e-5  # float32 allows no finer tolerance.
HOTTEST = 1 / 36  # At this β of the first pass, every prior is six times as broad as it ends.
FAINT_WEIGHT = TOLERANCE / 40  # Plain priors with this weight on their diagonal move no estimate by the tolerance.


def cooling(passes: int) -> tuple[float, ...]:
    """Return β for each step. The first step makes the image that the priors adapt to in the others."""
    return (HOTTEST, *np.geomspace(1, HOTTEST, passes)[::-1].tolist()) if passes else (1.0,)


@dataclass(frozen=True, eq=False)
class Model:
    measurement: Measurement
    members: Sequence[Member]
    schedule: Sequence[float] = (1.0,)
    restored: "Array | None" = None  # (channels,). This share of what plain priors take out of a sample is put back.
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
class _Plain:
    """What the plain priors make of the data by themselves."""

    pooled: Measurement  # The model's measurement, with any samples that a plain prior has added.
    image: Array
    concepts: list[Concept]  # The priors' concepts, without the data's.
    converged: bool


def solve(model: Model, start: "Array | None" = None) -> Solution:
    """Run annealed EM. Each step has the three stages of docs/method.md: plain, estimate and slopes."""
    h = model.members[0].prior.first_guess(model.measurement) if start is None else start
    answers, history, converged = dict(model.settled), [], True
    plain: _Plain | None = None
    for step, beta in enumerate(progress(model.schedule, len(model.schedule), "step")):
        seen = plain.pooled if plain else model.measurement
        due = _due(model, seen, opening=not step)
        fresh = _ask([each for each in due if not each.is_expert], seen, answers, h, beta)
        answers |= fresh
        if fresh or plain is None:
            pooled = next((each.measurement for each in fresh.values() if each.measurement), seen)
            plain = _plain(model, pooled, answers, h, beta, plain.image if plain else h)
        due_experts = [each for each in due if each.is_expert]
        answers |= _ask(due_experts, plain.pooled, answers, h if step else plain.image, beta)
        experts = [each for each in model.members if each.is_expert and each.prior.name in answers]
        image, solved = plain.image, True
        if experts:
            estimate, slopes = _estimate(plain, experts, answers, h, beta)
            image, solved = _with_slopes(estimate, slopes, plain, h, model.tolerance)
        change = image - h
        history.append((beta, float(max(change.max(), -change.min()))))
        h, converged = image, converged and solved and plain.converged
    return Solution(h, answers, tuple(history), converged and all(each.solved for each in answers.values()))


def tolerance_for(errors: Array) -> float:
    """Return the tolerance for solves that will be judged by held-back `errors` of this size."""
    if not errors.size:
        return TOLERANCE
    return float(np.clip(ERROR_SHARE * np.sqrt(np.mean(errors[0] ** 2)), FINEST_TOLERANCE, TOLERANCE))


def solve_in(validation: Validation, model: Model, start: Array) -> Solution:
    """Solve as exactly as it takes to tell the error on the validation's held-back pixels."""
    while True:
        solution = solve(model, start)
        needed = tolerance_for(validation.errors_of(solution.image))
        if not needed < model.tolerance / 3:
            return solution
        model, start = replace(model, tolerance=needed), solution.image


def _due(model: Model, seen: Measurement, opening: bool) -> list[Member]:
    """Return the members that answer at this step. Experts answer only if there are data."""
    waiting = (each for each in model.members if each.prior.name not in model.settled)
    able = (each for each in waiting if not each.is_expert or seen.known.any())
    return [each for each in able if (each.prior.opens if opening else each.prior.passes)]


def _ask(due: list[Member], seen: Measurement, last: dict[str, Answer], h: Array, beta: float) -> dict[str, Answer]:
    answers = {}
    for prior, _ in due:
        state = last[prior.name].state if prior.name in last else None
        answers[prior.name] = prior.answer(seen, h, beta if prior.passes else 1.0, state)
    return answers


def _plain(
    model: Model, pooled: Measurement, answers: dict[str, Answer], h: Array, beta: float, start: Array
) -> _Plain:
    """Minimise the energy of the data and the plain priors, by multigrid."""
    heard = [each for each in model.members if not each.is_expert and each.prior.name in answers]
    concepts = weighed([answers[prior.name].term for prior, _ in heard], [each.weight for each in heard], h, beta)
    apart = concepts if model.pieces is None else [_decoupled(each, model.pieces) for each in concepts]
    solved = minimise([pooled.concept(), *apart], start, model.tolerance)
    if model.restored is not None:  # A stiff prior predicts gaps best, but takes more than the noise out of a sample.
        places = pooled.places
        weight = np.minimum(pooled.weight.take(places), 1)
        for channel, values, share in zip(solved.x, pooled.values, model.restored):
            smoothed = channel.take(places)
            channel.put(places, smoothed + share * weight * (values.take(places) - smoothed))
    return _Plain(pooled, solved.x, concepts, solved.converged)


def _decoupled(concept: Concept, pieces: Array) -> Concept:
    """Cut the concept's couplings between pixels with different labels, so that no piece feels its neighbours.

    A pixel on a piece's boundary loses its Laplacians, and is tied to its own piece's pixels by a membrane instead.
    """
    own = concept.operator.local()
    inner = dilate(pieces, 3) == -dilate(-pieces, 3)
    ties = (gradients(pieces) == 0) & (~inner | (gradients(inner.astype("i1")) != 0))
    return Concept(concept.template, Laplacians(own.l0, own.l1 * inner, own.l2 * inner, ties * (own.l1 + own.l2) / 2))


def _stiffness(plain: _Plain) -> "Array | float":
    return sum((each.operator.local() for each in plain.concepts), Laplacians()).diagonal()


def _estimate(
    plain: _Plain, experts: list[Member], answers: dict[str, Answer], h: Array, beta: float
) -> tuple[Concept, list[Concept]]:
    """Return the weighted mean of the plain image and the experts' as a concept, and the slopes that experts give.

    While it is hot, images that will not change count little, or they would hold back the experts that adapt.
    """
    fixed = beta**2 if any(prior.passes for prior, _ in experts) else 1.0
    shares = np.array([fixed, *(weight * (1 if prior.passes else fixed) for prior, weight in experts)])
    own, *others = (shares / shares.sum()).tolist()
    stiffness = _stiffness(plain)  # Where a plain prior is stronger than elsewhere, it has the greater say.
    weight = own * plain.pooled.in_reach * np.maximum(stiffness / np.median(stiffness), 1) ** 2
    total, heard = weight * plain.image, [answers[prior.name] for prior, _ in experts]
    for share, answer in zip(others, heard):
        if answer.image is not None:
            total += share * answer.weight * answer.image
            weight = weight + share * answer.weight
    total /= np.where(weight > 0, weight, 1)
    return Concept(total, Laplacians(weight)), weighed([each.term for each in heard], others, h, beta)


def _with_slopes(
    estimate: Concept, slopes: list[Concept], plain: _Plain, h: Array, tolerance: float
) -> tuple[Array, bool]:
    """Join the estimate with the slopes, and carry it across wide holes. Return the image, and whether it converged.

    The data have no second say, or their noise would come back. The plain priors count only where nothing else does.
    """
    if not slopes and np.all(estimate.operator.local().l0):
        return np.asarray(estimate.template), True
    faint = FAINT_WEIGHT / np.median(_stiffness(plain))
    solved = minimise([estimate, *slopes, *weighed(plain.concepts, [faint] * len(plain.concepts), h, 1)], h, tolerance)
    return solved.x, solved.converged
