"""A model, and the one loop that solves it: for a whole image, a tile or a trial alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from recon.common import Array
from recon.concepts import Concept, Laplacians
from recon.concepts.schemes import minimise
from recon.concepts.terms import weighed
from recon.model.measurement import Measurement
from recon.model.prior import Answer, Member, Trial
from recon.native.progress import progress

TOLERANCE = 4e-3  # of every solve, in standard deviations of the image: a fifth of a grey level in a photograph
# A smooth field needs a finer one: this share of its held-out error, down to what float32 allows.
BESIDE_ERROR = 0.05
FINEST = 2e-5
HOTTEST = 1 / 36  # β of the first pass: every prior starts six times as broad as it ends


def cooling(passes: int) -> tuple[float, ...]:
    """β at each step. The first makes the image that the priors adapt to in the others."""
    return (HOTTEST, *np.geomspace(1, HOTTEST, passes)[::-1].tolist()) if passes else (1.0,)


@dataclass(frozen=True, eq=False)
class Model:
    measurement: Measurement
    members: Sequence[Member]
    schedule: Sequence[float] = (1.0,)
    restored: "Array | None" = None  # (channels,): the share of what plain priors take out of a sample that is no noise
    tolerance: float = TOLERANCE
    settled: Mapping[str, Answer] = field(default_factory=dict)  # answers that are known, and are not asked for again


@dataclass(frozen=True, eq=False)
class Solution:
    image: Array  # (channels, height, width)
    answers: dict[str, Answer]  # each prior's last, by its name
    history: tuple[tuple[float, float], ...] = ()  # β and the largest change, for each step
    converged: bool = True


@dataclass(frozen=True, eq=False)
class _Plain:
    """What the plain priors make of the data by themselves."""

    image: Array
    concepts: list[Concept]  # theirs, without the data
    converged: bool


def solve(model: Model, start: "Array | None" = None) -> Solution:
    """Annealed EM. Each step has the three stages of docs/method.md: plain, estimate and slopes."""
    h = model.measurement.first_guess() if start is None else start
    answers, history, converged, plain = dict(model.settled), [], True, None
    for step, beta in enumerate(progress(model.schedule, len(model.schedule), "step")):
        due = _due(model, opening=not step)
        answers |= (fresh := _ask([each for each in due if not each.is_expert], model, answers, h, beta))
        if fresh or plain is None:
            brought = (each.measurement for each in fresh.values() if each.measurement)
            model = replace(model, measurement=next(brought, model.measurement))
            plain = _plain(model, answers, h, beta, plain.image if plain else h)
        answers |= _ask([each for each in due if each.is_expert], model, answers, h if step else plain.image, beta)
        image, solved = plain.image, True
        if experts := [each for each in model.members if each.is_expert and each.prior.name in answers]:
            estimate, slopes = _estimate(model.measurement, plain, experts, answers, h, beta)
            image, solved = _carried(estimate, slopes, plain, h, model.tolerance)
        change = image - h
        history.append((beta, float(max(change.max(), -change.min()))))
        h, converged = image, converged and solved and plain.converged
    return Solution(h, answers, tuple(history), converged and all(each.solved for each in answers.values()))


def tolerance_for(errors: Array) -> float:
    """That of solves which are to be judged by such held-out `errors`."""
    return (
        float(np.clip(BESIDE_ERROR * np.sqrt(np.mean(errors[0] ** 2)), FINEST, TOLERANCE)) if errors.size else TOLERANCE
    )


def solve_in(trial: Trial, model: Model, start: Array) -> Solution:
    """As exactly as it takes to tell the error on the trial's held-back pixels."""
    solution = solve(model, start)
    while (finer := tolerance_for(trial.errors_of(solution.image))) < model.tolerance / 3:
        model = replace(model, tolerance=finer)
        solution = solve(model, solution.image)
    return solution


def _due(model: Model, opening: bool) -> list[Member]:
    """Those that answer at this step. Experts need data."""
    waiting = (each for each in model.members if each.prior.name not in model.settled)
    able = (each for each in waiting if not each.is_expert or model.measurement.known.any())
    return [each for each in able if (each.prior.opens if opening else each.prior.passes)]


def _ask(members: list[Member], model: Model, last: dict[str, Answer], h: Array, beta: float) -> dict[str, Answer]:
    answers = {}
    for prior, _ in members:
        state = last[prior.name].state if prior.name in last else None
        answers[prior.name] = prior.answer(model.measurement, h, beta if prior.passes else 1.0, state)
    return answers


def _plain(model: Model, answers: dict[str, Answer], h: Array, beta: float, start: Array) -> _Plain:
    """minimise(data & smooth & ...), by multigrid."""
    heard = [each for each in model.members if not each.is_expert and each.prior.name in answers]
    concepts = weighed([answers[prior.name].term for prior, _ in heard], [each.weight for each in heard], h, beta)
    solved = minimise([model.measurement.concept(), *concepts], start, model.tolerance)
    if model.restored is not None:  # a stiff prior predicts gaps best, but takes more than the noise out of a sample
        places = model.measurement.places
        weight = np.minimum(model.measurement.weight.take(places), 1)
        for channel, values, share in zip(solved.x, model.measurement.values, model.restored):
            smoothed = channel.take(places)
            channel.put(places, smoothed + share * weight * (values.take(places) - smoothed))
    return _Plain(solved.x, concepts, solved.converged)


def _stiffness(plain: _Plain) -> "Array | float":
    return sum((each.operator.local() for each in plain.concepts), Laplacians()).diagonal()


def _estimate(
    measurement: Measurement, plain: _Plain, experts: list[Member], answers: dict[str, Answer], h: Array, beta: float
) -> tuple[Concept, list[Concept]]:
    """The weighted mean of the plain image and the experts', with its weight; and the slopes that experts give.

    While it is hot, images that will not change count little, or they would hold back the experts that adapt.
    """
    fixed = beta**2 if any(prior.passes for prior, _ in experts) else 1.0
    shares = np.array([fixed, *(weight * (1 if prior.passes else fixed) for prior, weight in experts)])
    own, *others = (shares / shares.sum()).tolist()
    stiffness = _stiffness(plain)  # where a plain prior is stronger than elsewhere, it has the greater say
    weight = own * measurement.in_reach * np.maximum(stiffness / np.median(stiffness), 1) ** 2
    total, heard = weight * plain.image, [answers[prior.name] for prior, _ in experts]
    for share, answer in zip(others, heard):
        if answer.image is not None:
            total += share * answer.weight * answer.image
            weight = weight + share * answer.weight
    total /= np.where(weight > 0, weight, 1)
    return Concept(total, Laplacians(weight)), weighed([each.term for each in heard], others, h, beta)


def _carried(estimate: Concept, slopes: list[Concept], plain: _Plain, h: Array, tolerance: float) -> tuple[Array, bool]:
    """minimise(estimate & slopes & smooth): by multigrid across wide holes and under slopes, and else the estimate.

    The data have no second say, or their noise would come back. The plain priors count only where nothing else does.
    """
    if not slopes and np.all(estimate.operator.local().l0):
        return np.asarray(estimate.template), True
    faint = TOLERANCE / 40 / np.median(_stiffness(plain))  # they then move no other pixel by the tolerance
    solved = minimise([estimate, *slopes, *weighed(plain.concepts, [faint] * len(plain.concepts), h, 1)], h, tolerance)
    return solved.x, solved.converged
