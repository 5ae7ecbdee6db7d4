"""Terms: concepts and their combinations, each with an exact energy."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recon.common import Array, InputError
from recon.concepts.operators import Operator

NULL_EIGENVALUE = 1e-13  # An eigenvalue below this fraction of the largest is a rounded zero, and constrains nothing.


class Term(ABC):
    """An energy E(h) whose gradient at `h` is that of the quadratic concepts it returns. Combine by `&`, `|`, `*`."""

    @abstractmethod
    def energy(self, h: Array, beta: float = 1.0) -> float:
        """E(h) at inverse temperature β."""

    @abstractmethod
    def concepts(self, h: Array, beta: float = 1.0) -> list["Concept"]:
        """Concepts whose sum has the stationarity equation K(h) h = t(h) (Eq. 135)."""

    def _normalised_by(self, h: Array, beta: float) -> list[Operator]:
        """The operators whose determinants normalise exp(−βE)."""
        return [concept.operator for concept in self.concepts(h, beta)]

    def __and__(self, other: "Term") -> "And":
        return And([self, other])

    def __or__(self, other: "Term") -> "Or":
        return Or([self, other])

    def __mul__(self, other: "Term") -> "Product":
        return Product([self, other])


@dataclass(frozen=True, eq=False)
class Concept(Term):
    """A template t and an operator K, with energy ½ (h − t)ᵀ K (h − t) (Def. 3)."""

    template: "Array | float"
    operator: Operator

    def energy(self, h: Array, beta: float = 1.0) -> float:
        return float(np.sum((h - self.template) * self.gradient(h))) / 2

    def gradient(self, h: Array) -> Array:
        """K (h − t)."""
        apply, difference = self.operator.apply, h - self.template
        return apply(difference) if difference.ndim == 2 else np.stack([apply(channel) for channel in difference])

    def concepts(self, h: Array, beta: float = 1.0) -> list["Concept"]:
        return [self]


def weighed(terms: Sequence[Term], weights: Sequence[float], h: Array, beta: float) -> list[Concept]:
    """The concepts of all terms at `h`, each scaled by its term's weight."""
    return [
        concept if weight == 1 else Concept(concept.template, concept.operator.scaled(weight))
        for term, weight in zip(terms, weights)
        for concept in term.concepts(h, beta)
    ]


@dataclass(frozen=True, eq=False)
class And(Term):
    """The sum Σᵢ Eᵢ (Prop. 6)."""

    terms: Sequence[Term]

    def energy(self, h: Array, beta: float = 1.0) -> float:
        return sum(term.energy(h, beta) for term in self.terms)

    def concepts(self, h: Array, beta: float = 1.0) -> list[Concept]:
        return [concept for term in self.terms for concept in term.concepts(h, beta)]

    def _normalised_by(self, h: Array, beta: float) -> list[Operator]:
        return [operator for term in self.terms for operator in term._normalised_by(h, beta)]


def mixture_weights(energies: Array, log_prior: "Array | float", beta: float) -> Array:
    """Responsibilities aᵢ ∝ p(i) exp(−β Eᵢ) along the last axis (Eq. 88)."""
    scores = log_prior - beta * energies
    weights: Array = np.exp(scores - np.logaddexp.reduce(scores, axis=-1, keepdims=True))
    return weights


@dataclass(frozen=True, eq=False)
class Or(Term):
    """The mixture −(1/β) ln Σᵢ p(i) exp(−β Eᵢ + cᵢ) (Thm. 10). `prior` gives p(i), up to a factor.

    The normalisers cᵢ (Eq. 86) keep the softest alternative from always winning.
    """

    alternatives: Sequence[Term]
    prior: Sequence[float] | None = None

    def __post_init__(self) -> None:
        count = len(self.alternatives)
        if not count or (self.prior is not None and (len(self.prior) != count or min(self.prior) <= 0)):
            raise InputError(f"Or needs alternatives, and a positive prior for each; got {count} and {self.prior}.")

    def __or__(self, other: Term) -> "Or":
        """`a | b | c` makes three equally likely alternatives."""
        return Or([*self.alternatives, other] if self.prior is None else [self, other])

    def weights(self, h: Array, beta: float = 1.0) -> Array:
        """The probability of each alternative at `h` (Eq. 88)."""
        return mixture_weights(self._energies(h, beta), self._log_prior(h, beta), beta)

    def energy(self, h: Array, beta: float = 1.0) -> float:
        return -float(np.logaddexp.reduce(self._log_prior(h, beta) - beta * self._energies(h, beta))) / beta

    def concepts(self, h: Array, beta: float = 1.0) -> list[Concept]:
        return weighed(self.alternatives, self.weights(h, beta).tolist(), h, beta)

    def _normalised_by(self, h: Array, beta: float) -> list[Operator]:
        return self.alternatives[0]._normalised_by(h, beta)

    def _energies(self, h: Array, beta: float) -> Array:
        return np.array([term.energy(h, beta) for term in self.alternatives])

    def _log_prior(self, h: Array, beta: float) -> Array:
        """ln p(i) + cᵢ − c₀."""
        prior = np.ones(len(self.alternatives)) if self.prior is None else np.array(self.prior, "f8")
        groups = [term._normalised_by(h, beta) for term in self.alternatives]
        normalisers = np.zeros(len(groups))
        for index, group in enumerate(groups):
            own, first = list(group), []
            for operator in groups[0]:
                if operator in own:  # Equal operators cancel, so their determinants are never needed.
                    own.remove(operator)
                else:
                    first.append(operator)
            normalisers[index] = _log_normaliser(own, h, beta) - _log_normaliser(first, h, beta)
        return np.asarray(np.log(prior / prior.sum()) + normalisers)


def _log_normaliser(operators: list[Operator], h: Array, beta: float) -> float:
    """Σ ½ ln det(βK/2π) over the operators K and all channels, in the directions that each K constrains."""
    terms = []
    for operator in operators:
        spectrum = operator.spectrum((h.shape[-2], h.shape[-1]))
        constrained = spectrum[spectrum > NULL_EIGENVALUE * spectrum.max()]
        terms.append(float(np.log(beta * constrained / (2 * np.pi)).sum()) / 2 * (h.size // spectrum.size))
    return sum(terms)


@dataclass(frozen=True, eq=False)
class Product(Term):
    """The Landau-Ginzburg OR ½ βᴺ⁻¹ Πⱼ dⱼ², where dⱼ² = 2Eⱼ (Thm. 15)."""

    factors: Sequence[Term]

    def __mul__(self, other: Term) -> "Product":
        return Product([*self.factors, other])

    def energy(self, h: Array, beta: float = 1.0) -> float:
        return math.prod(2 * beta * factor.energy(h, beta) for factor in self.factors) / (2 * beta)

    def concepts(self, h: Array, beta: float = 1.0) -> list[Concept]:
        """Each factor, weighed by the product of the others (Eq. 108)."""
        distances = [2 * beta * factor.energy(h, beta) for factor in self.factors]
        others = [math.prod(distances[:index] + distances[index + 1 :]) for index in range(len(distances))]
        return weighed(self.factors, others, h, beta)

    def _normalised_by(self, h: Array, beta: float) -> list[Operator]:
        raise InputError("A Product is no likelihood (Remark 16), so it cannot be an alternative of an Or.")
