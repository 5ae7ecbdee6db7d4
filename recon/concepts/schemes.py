"""The M-step, and the iteration schemes h ← h + η A⁻¹(t − K h) of Eq. 136."""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recon.common import Array
from recon.concepts.operators import Laplacians
from recon.concepts.terms import Concept
from recon.multigrid import Multigrid, Solution, solve


def _average(
    concepts: Sequence[Concept], whole: Laplacians, shape: tuple[int, ...], tolerance: float
) -> "Array | None":
    """The short cut: a division, if all that is off the diagonal could not move a pixel by the tolerance."""
    coupling = Laplacians(0.0, whole.l1, whole.l2).diagonal()
    distant = [each.operator.local() for each in concepts if not isinstance(each.operator, Laplacians)]
    coupling = coupling + sum(each.l0 for each in distant)
    if not np.all(whole.l0 > coupling):
        return None
    total = np.zeros(shape)
    for each in concepts:
        if isinstance(each.operator, Laplacians) and np.any(each.operator.l0):
            total += each.operator.l0 * each.template
    total /= whole.l0
    reach = np.ptp(total) + max(np.ptp(each.template) for each in concepts) if np.any(coupling) else 0
    return total if np.all(coupling * reach <= 2 * tolerance * whole.l0) else None


def minimise(concepts: Sequence[Concept], start: Array, tolerance: float) -> Solution:
    """The template average (Σ K)⁻¹ Σ K t (Eq. 46), to about `tolerance` at each pixel."""
    operators = [concept.operator for concept in concepts]
    whole = functools.reduce(operator.add, (each.local() for each in operators))
    if (average := _average(concepts, whole, start.shape, tolerance)) is not None:
        return Solution(average, 0, True)
    distant = [each for each in operators if not isinstance(each, Laplacians)]
    local = sum((each for each in operators if isinstance(each, Laplacians)), Laplacians()) if distant else whole
    pulling = [concept for concept in concepts if np.ndim(concept.template) or concept.template]

    def apply(h: Array) -> Array:
        product: Array = sum((each.apply(h) for each in distant), local.apply(h))
        return product

    def right_side(channel: tuple[int, ...]) -> Array:
        pulls = (each.operator.apply(np.broadcast_to(each.template, start.shape)[channel]) for each in pulling)
        return np.asarray(functools.reduce(operator.add, pulls) if pulling else np.zeros(start.shape[-2:]), "f8")

    channels = list(np.ndindex(start.shape[:-2]))
    multigrid = Multigrid(whole._stencil, (start.shape[-2], start.shape[-1]))
    solved = [solve(apply, right_side(channel), multigrid, start[channel], tolerance) for channel in channels]
    h = (np.stack([each.x for each in solved]) if len(solved) > 1 else solved[0].x).reshape(start.shape)
    return Solution(h, max(each.iterations for each in solved), all(each.converged for each in solved))


class Scheme(ABC):
    @abstractmethod
    def _propose(self, concepts: Sequence[Concept], h: Array, tolerance: float) -> Solution:
        """h + A⁻¹(t − K h)."""


def _descent(concepts: Sequence[Concept], h: Array) -> Array:
    return -sum((concept.gradient(h) for concept in concepts), np.zeros(h.shape))


@dataclass(frozen=True)
class EM(Scheme):
    """A = K: each step solves the E-step's concepts by multigrid."""

    def _propose(self, concepts: Sequence[Concept], h: Array, tolerance: float) -> Solution:
        return minimise(concepts, h, tolerance)


@dataclass(frozen=True)
class Gradient(Scheme):
    """A = I."""

    def _propose(self, concepts: Sequence[Concept], h: Array, tolerance: float) -> Solution:
        return Solution(h + _descent(concepts, h), 0, True)


@dataclass(frozen=True)
class Gaussian(Scheme):
    """A⁻¹ blurs with a Gaussian of `sigma` pixels, which stands in for the correlations that K⁻¹ spreads."""

    sigma: float = 1.0

    def _propose(self, concepts: Sequence[Concept], h: Array, tolerance: float) -> Solution:
        from scipy.ndimage import gaussian_filter

        return Solution(h + gaussian_filter(_descent(concepts, h), self.sigma, axes=(-2, -1), truncate=8), 0, True)
