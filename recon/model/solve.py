"""A model, and the one loop that solves it: for a whole image, a tile or a trial alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from recon.common import Array
from recon.concepts import And, Concept, Laplacians, anneal
from recon.concepts.schemes import minimise
from recon.concepts.terms import Annealable, weighed
from recon.model.measurement import Measurement
from recon.model.prior import FADE, Answer, Prior, near_data
from recon.native.progress import progress

TOLERANCE = 4e-3  # of every solve, in standard deviations of the image: a fifth of a grey level in a photograph
HOTTEST = 1 / 36  # β of the first pass: every prior starts six times as broad as it ends
GRIP = 1e4  # an expert's weight, in diagonals of the plain priors' operator: what they still change is under TOLERANCE


class Member(NamedTuple):
    prior: Prior
    weight: float = 1.0  # an expert's is relative to the plain priors' own solution


def cooling(passes: int) -> tuple[float, ...]:
    """β at each step. The first makes the image that the priors adapt to in the others."""
    return (HOTTEST, *np.geomspace(1, HOTTEST, passes)[::-1].tolist()) if passes else (1.0,)


@dataclass(frozen=True, eq=False)
class Model:
    measurement: Measurement
    members: Sequence[Member]
    schedule: Sequence[float] = (1.0,)
    grain: "Array | None" = None  # (channels,): the share of what plain priors take out of a sample that is no noise
    tolerance: float = TOLERANCE
    settled: Mapping[str, Answer] = field(default_factory=dict)  # answers that are known, and are not asked for again


@dataclass(frozen=True, eq=False)
class Solution:
    image: Array  # (channels, height, width)
    answers: dict[str, Answer]  # each prior's last, by its name
    history: tuple[tuple[float, float], ...]  # β and the largest change, for each step
    converged: bool

    def states(self, members: Sequence[Member]) -> list[tuple[Prior, Any]]:
        """Those of the priors that answered, each with its last state."""
        return [(prior, self.answers[prior.name].state) for prior, _ in members if prior.name in self.answers]


def solve(model: Model, start: "Array | None" = None) -> Solution:
    """Annealed EM: every prior answers at β, multigrid solves their sum, and β rises."""
    loop, history, solved = _Loop(model), [], True
    h = model.measurement.first_guess() if start is None else start
    steps = anneal(loop, h, model.schedule, steps=1, tolerance=model.tolerance)
    for step in progress(steps, len(model.schedule), "step"):
        h, solved = step.h, solved and step.solved
        history.append((step.beta, step.change))
    solved = solved and all(answer.solved for answer in loop.answers.values())
    return Solution(h if loop.plain else _with_grain(h, model), loop.answers, tuple(history), solved)


def _with_grain(image: Array, model: Model) -> Array:
    """A stiff prior predicts gaps best, but it takes more than the noise out of each sample. Give the rest back."""
    places = model.measurement.places
    weight = np.minimum(model.measurement.weight.take(places), 1)
    for channel, values, share in zip(image, model.measurement.values, () if model.grain is None else model.grain):
        smoothed = channel.take(places)
        channel.put(places, smoothed + share * (values.take(places) - smoothed) * weight)
    return image


class _Loop(Annealable):
    """A model's E-step, which carries the priors' states from one step to the next."""

    def __init__(self, model: Model) -> None:
        self.model, self.answers, self.opening = model, dict(model.settled), True
        self.plain: Answer | None = None  # what the plain priors and the data make by themselves, once experts answer

    def _expect(self, h: Array, beta: float) -> tuple[list[Concept], object]:
        asked = [prior for prior, _ in self.model.members if self._is_due(prior)]
        opening, self.opening = self.opening, False
        heard = [each for each in self.model.members if each.prior in asked or each.prior.name in self.answers]
        self._ask([prior for prior in asked if not prior.uses_data], h, beta)
        terms = self._concepts([each for each in heard if not each.prior.uses_data], h, beta)
        concepts = And([self.model.measurement.concept(), *terms]).concepts(h, beta)
        if experts := [each for each in heard if each.prior.uses_data]:
            stiffness = sum((each.operator.local() for each in terms), Laplacians()).diagonal()
            if self.plain is None or not all(prior.uses_data for prior in asked):
                self.plain = self._plain(concepts, h, stiffness)
            self._ask([prior for prior in asked if prior.uses_data], self.plain.state if opening else h, beta)
            # Fixed templates wait for the cold end, or they would hold back the experts that adapt.
            waiting = beta**2 if any(prior.passes for prior, _ in experts) else 1.0
            experts = [Member(prior, weight * (1 if prior.passes else waiting)) for prior, weight in experts]
            total = waiting + sum(each.weight for each in experts)
            grip = GRIP * (np.median(stiffness) + self.model.measurement.weight.astype("f8")) / total
            for each in [*weighed([self.plain.term], [waiting], h, beta), *self._concepts(experts, h, beta)]:
                concepts.append(Concept(each.template, each.operator.local().scaled(grip)))
        return concepts, None

    def _is_due(self, prior: Prior) -> bool:
        if prior.name in self.model.settled or (prior.uses_data and not self.model.measurement.known.any()):
            return False
        return prior.opens if self.opening else prior.passes > 0

    def _ask(self, priors: list[Prior], h: Array, beta: float) -> None:
        for prior in priors:
            state = self.answers[prior.name].state if prior.name in self.answers else None
            self.answers[prior.name] = prior.answer(self.model.measurement, h, beta if prior.passes else 1.0, state)

    def _concepts(self, members: list[Member], h: Array, beta: float) -> list[Concept]:
        terms = [self.answers[each.prior.name].term for each in members]
        return weighed(terms, [each.weight for each in members], h, beta)

    def _plain(self, concepts: list[Concept], h: Array, stiffness: "Array | float") -> Answer:
        """Their solution, as one more expert. Where a prior is stronger than elsewhere, it has the greater say."""
        start = h if self.plain is None else self.plain.state
        solution = minimise(concepts, start, self.model.tolerance)
        image = _with_grain(solution.x, self.model)
        say = near_data(self.model.measurement) ** FADE * np.maximum(stiffness / np.median(stiffness), 1) ** 2
        return Answer(Concept(image, Laplacians(say)), image, solution.converged)
