"""The M-step, and the iteration schemes h ← h + η A⁻¹(t − K h) of Eq. 136."""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from recon.common import Array, Window
from recon.concepts.operators import Laplacians
from recon.concepts.terms import Concept
from recon.grids import windows
from recon.multigrid import Iterate, Multigrid, solve

# These constants are empirical. They serve to solve only the parts of an image that need it.
CROP_MARGIN = 4  # A solve on part of the image includes a margin of this many pinned pixels around the free ones.
APART = 48  # Free pixels that lie more than this many pixels apart are solved separately.
MAX_CROP_SHARE = 0.8  # If those parts are a larger fraction of the image than this, the whole image is solved.


def _average(concepts: Sequence[Concept], whole: Laplacians, start: Array, tolerance: float) -> tuple[Array, Array]:
    """Return the templates' mean at each pixel, weighed by their λ₀, and the free pixels, which still need a solve.

    A pixel is pinned if its λ₀ outweighs its couplings to other pixels. It is free if it is not pinned, or if those
    couplings could move it from the mean by the tolerance. Where the mean would save little, all pixels are free.
    """
    non_local = [each.operator.local() for each in concepts if not isinstance(each.operator, Laplacians)]
    coupling = replace(whole, l0=0.0).diagonal() + sum(each.l0 for each in non_local)
    pinned = np.broadcast_to(whole.l0 > coupling, start.shape[-2:])
    if not pinned.all() and (non_local or pinned.mean() < 0.5):
        return start, np.ones(pinned.shape, bool)
    total = np.zeros(start.shape)
    for each in concepts:
        if isinstance(each.operator, Laplacians) and np.any(each.operator.l0):
            total += each.operator.l0 * each.template
    total /= np.where(pinned, whole.l0, np.inf)
    value_range = np.ptp(total) + max(np.ptp(each.template) for each in concepts) if np.any(coupling) else 0
    return total, ~pinned | (coupling * value_range > 2 * tolerance * whole.l0)


def _cropped(concept: Concept, window: Window, shape: tuple[int, ...]) -> Concept:
    template = np.broadcast_to(concept.template, shape)[..., *window] if np.ndim(concept.template) else concept.template
    return Concept(template, concept.operator.local().cropped(window))


def minimise(concepts: Sequence[Concept], start: Array, tolerance: float) -> Iterate:
    """The template average (Σ K)⁻¹ Σ K t (Eq. 46), to about `tolerance` at each pixel."""
    whole = functools.reduce(operator.add, (each.operator.local() for each in concepts))
    average, free = _average(concepts, whole, start, tolerance)
    crops = [windows.widened(each, CROP_MARGIN, free.shape) for each in windows.clusters(free, APART)]
    is_local = all(isinstance(each.operator, Laplacians) for each in concepts)
    if crops and (sum(map(windows.area, crops)) > MAX_CROP_SHARE * free.size or not is_local):
        return _iterate(concepts, start, tolerance)
    converged = True
    for crop in crops:
        inner = _iterate([_cropped(each, crop, start.shape) for each in concepts], start[..., *crop], tolerance)
        average[..., *crop], converged = inner.x, converged and inner.converged
    return Iterate(average, converged)


def _iterate(concepts: Sequence[Concept], start: Array, tolerance: float) -> Iterate:
    """Solve Σ K h = Σ K t for each channel by conjugate gradients. Multigrid sees only local stand-ins for the K."""
    operators = [concept.operator for concept in concepts]
    whole = functools.reduce(operator.add, (each.local() for each in operators))
    non_local = [each for each in operators if not isinstance(each, Laplacians)]
    local = sum((each for each in operators if isinstance(each, Laplacians)), Laplacians()) if non_local else whole
    pulling = [concept for concept in concepts if np.ndim(concept.template) or concept.template]

    def apply(h: Array) -> Array:
        product: Array = sum((each.apply(h) for each in non_local), local.apply(h))
        return product

    def right_side(channel: tuple[int, ...]) -> Array:
        pulls = (each.operator.apply(np.broadcast_to(each.template, start.shape)[channel]) for each in pulling)
        return np.asarray(functools.reduce(operator.add, pulls) if pulling else np.zeros(start.shape[-2:]), "f8")

    channels = list(np.ndindex(start.shape[:-2]))
    multigrid = Multigrid(whole._stencil, (start.shape[-2], start.shape[-1]))
    solved = [solve(apply, right_side(channel), multigrid, start[channel], tolerance) for channel in channels]
    h = (np.stack([each.x for each in solved]) if len(solved) > 1 else solved[0].x).reshape(start.shape)
    return Iterate(h, all(each.converged for each in solved))


class Scheme(ABC):
    @abstractmethod
    def _propose(self, concepts: Sequence[Concept], h: Array, tolerance: float) -> Iterate:
        """h + A⁻¹(t − K h)."""


def _descent(concepts: Sequence[Concept], h: Array) -> Array:
    """t − K h, which is the direction of steepest descent."""
    return -sum((concept.gradient(h) for concept in concepts), np.zeros(h.shape))


@dataclass(frozen=True)
class EM(Scheme):
    """A = K: each step solves the E-step's concepts by multigrid."""

    def _propose(self, concepts: Sequence[Concept], h: Array, tolerance: float) -> Iterate:
        return minimise(concepts, h, tolerance)


@dataclass(frozen=True)
class Gradient(Scheme):
    """A = I."""

    def _propose(self, concepts: Sequence[Concept], h: Array, tolerance: float) -> Iterate:
        return Iterate(h + _descent(concepts, h), True)


@dataclass(frozen=True)
class Gaussian(Scheme):
    """A⁻¹ blurs with a Gaussian of `sigma` pixels, which stands in for the correlations that K⁻¹ spreads."""

    sigma: float = 1.0

    def _propose(self, concepts: Sequence[Concept], h: Array, tolerance: float) -> Iterate:
        from scipy.ndimage import gaussian_filter

        return Iterate(h + gaussian_filter(_descent(concepts, h), self.sigma, axes=(-2, -1), truncate=8), True)
