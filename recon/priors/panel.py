"""The adapter between experts and the annealing loop."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recon.common import Array
from recon.concepts import Concept, Laplacians
from recon.concepts.terms import Model
from recon.priors.expert import Estimate, Expert
from recon.priors.observations import Observations
from recon.priors.smooth import Smooth

GRIP = 100.0  # of a fully supported estimate, in diagonals of the smooth operator: it pins its pixel
FADE = 8  # grip falls with this power of the support, since even a weak grip holds a smooth surface


@dataclass(frozen=True, eq=False)
class Settled:
    """An expert whose answer depends on neither guide nor temperature, and is already known."""

    estimate: Estimate

    def predict(self, observations: Observations, guide: Array, beta: float) -> Estimate:
        return self.estimate


@dataclass(frozen=True, eq=False)
class Panel(Model):
    """Blends experts, whose weights sum to 1, into one concept. `overlay` overrules them as far as its support goes.

    A step's state is the overlay's estimate, or else the first expert's.

    Experts have used the data already, so data and smoothness count only by 1 − support: otherwise the noise
    would come back. Where support fades, they carry the fill and hide the seam.
    """

    observations: Observations
    smooth: Smooth
    members: Sequence[tuple[float, Expert]]
    overlay: Expert | None = None

    def _expect(self, h: Array, beta: float) -> tuple[list[Concept], object]:
        estimates = [(weight, expert.predict(self.observations, h, beta)) for weight, expert in self.members]
        support: Array | float = sum(weight * each.support for weight, each in estimates)
        mean = estimates[0][1].mean
        if len(estimates) > 1:
            shares = [weight * (each.support + 1e-9) for weight, each in estimates]
            mean = np.asarray(sum(share * each.mean for share, (_, each) in zip(shares, estimates)) / sum(shares))
        top = self.overlay.predict(self.observations, h, beta) if self.overlay else None
        if top is not None:
            below = support * mean + (1 - support) * h
            mean = np.where(top.support > 0, below + top.support * (top.mean - below), mean)
            support = np.maximum(support, np.minimum(4 * top.support, 1))
        if np.all(support > 1 - 1e-6):
            return [Concept(mean, Laplacians(1.0))], top or estimates[0][1]
        support = np.minimum(support, 1, dtype="f8")
        advice = Concept(mean, Laplacians(GRIP * self.smooth.stiffness * support**FADE))
        return [
            advice,
            *self.smooth.concepts(self.observations, 1 - support + 1e-3 * (1 - self.observations.known)),
        ], top or estimates[0][1]
