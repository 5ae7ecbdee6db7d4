"""The smooth prior λ₀ + λ₁(−Δ) + λ₂Δ² (Eq. 97), and the data concept that it is weighed against."""

from dataclasses import dataclass

import numpy as np

from recon.common import Array
from recon.concepts import Concept, Laplacians
from recon.concepts.schemes import minimise
from recon.multigrid import Solution
from recon.priors.observations import Observations
from recon.priors.symmetry import Symmetry

TOLERANCE = 4e-3  # of every solve, in standard deviations of the image: a fifth of a grey level in a photograph


@dataclass(frozen=True, eq=False)
class Smooth:
    """Weights are relative to that of one observed sample.

    Further than `reach` from the data, tension is added: Δ² alone would carry the slopes at a wide hole's rim
    far into it. The gradients follow `template`'s, if there is one (§2.2). `symmetry` is measured with
    this prior's operator. `anchor` ties a tile to the whole image.
    """

    weights: tuple[float, float, float]
    reach: float = np.inf
    template: "Array | float" = 0.0
    symmetry: Symmetry | None = None
    anchor: Concept | None = None

    @property
    def stiffness(self) -> float:
        """The operator's diagonal."""
        return float(np.dot(self.weights, (1, 4, 20)))

    def _operator(self, observations: Observations) -> Laplacians:
        l0, l1, l2 = self.weights
        if np.isinf(self.reach) or observations.distance.max() <= self.reach:
            return Laplacians(l0, l1, l2)
        beyond = np.clip(observations.distance / self.reach - 1, 0, 1)
        return Laplacians(l0, l1 + l2 * (2 / self.reach) ** 2 * beyond.astype("f8"), l2)

    def concepts(self, observations: Observations, share: "Array | float" = 1.0) -> list[Concept]:
        """The data and the priors, each weighed by `share`."""
        operator = self._operator(observations).scaled(share)
        data = Concept(observations.values, Laplacians(np.multiply(observations.weight, share, dtype="f8")))
        concepts = [data, Concept(self.template, operator)]
        if self.symmetry:
            concepts.append(self.symmetry.concept(operator))
        if self.anchor:
            concepts.append(Concept(self.anchor.template + self.template, self.anchor.operator.scaled(self.stiffness)))
        return concepts

    def solve(self, observations: Observations, start: "Array | None" = None, tolerance: float = TOLERANCE) -> Solution:
        return minimise(self.concepts(observations), observations.values if start is None else start, tolerance)


def rough_fill(observations: Observations) -> Array:
    """A quick smooth fill with nothing tuned, for searching in."""
    return Smooth((0.0, 0.03, 0.03)).solve(observations, tolerance=0.03).x
