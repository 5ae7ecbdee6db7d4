"""The smooth prior λ₀ + λ₁(−Δ) + λ₂Δ² (Eq. 97)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from recon.common import Array
from recon.concepts import Concept, Laplacians
from recon.model.measurement import Measurement
from recon.model.prior import Answer, Member, Prior, Trial
from recon.model.solve import TOLERANCE, Model, solve_in

TENSIONS = (0.0, 0.02, 0.1, 0.35, 0.8, 1.0)  # λ₁ / (λ₁ + λ₂)
STIFFNESSES = (1e-4, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 10_000)  # λ₁ + λ₂
WORTHWHILE = 0.001  # share of the error that a step on that grid must remove
ALIKE = 0.002  # settings whose errors differ by about this share are averaged, so that the fill does not jump
LEAST_REACH = 8.0  # pixels
FADING = 200.0  # A page's departure from what was expected of it fades over this many pixels.

Weights = tuple[float, float, float]


def _weights_at(tension: float, stiffness: float) -> Weights:
    """At a place on the grid, or between its points."""
    share = float(np.interp(tension, range(len(TENSIONS)), TENSIONS))
    total = float(np.exp(np.interp(stiffness, range(len(STIFFNESSES)), np.log(STIFFNESSES))))
    return 0.0, total * share, total * (1 - share)


@dataclass(frozen=True, eq=False)
class Smooth(Prior):
    """Unless they are `fixed`, the weights are tuned.

    Further than `reach` from the data, tension is added: Δ² alone would carry the slopes at a wide hole's rim
    far into it.
    """

    name = "smooth"
    weights: Weights = _weights_at(1, 0)
    fixed: bool = False
    reach: float = np.inf
    lent: float = 0.0  # the share of the held-out squared error that its template removed

    def template(self, measurement: Measurement) -> "Array | float":
        return 0.0 if measurement.expected is None else measurement.expected

    def operator(self, measurement: Measurement) -> Laplacians:
        (l0, l1, l2), cell = self.weights, measurement.cell
        if measurement.expected is not None:  # Tension and a weak pull lead back to the template.
            l1 += l2 * (2 / LEAST_REACH) ** 2
            l0 += l1 / FADING**2
        if np.isinf(self.reach) or measurement.distance.max() * cell <= self.reach:
            return Laplacians(l0 * cell**2, l1, l2 / cell**2)
        beyond = np.clip(measurement.distance * cell / self.reach - 1, 0, 1).astype("f8")
        return Laplacians(l0 * cell**2, l1 + l2 * (2 / self.reach) ** 2 * beyond, l2 / cell**2)

    def answer(self, measurement: Measurement, h: Array, beta: float, state: None) -> Answer:
        findings = {"smoothness": self.weights}
        return Answer(Concept(self.template(measurement), self.operator(measurement)), findings=findings)

    def fit(self, trial: Trial) -> Self | None:
        if self.fixed:
            return self
        start = (1, 3 if trial.training.noise[0] > 0.05 else 0)
        if not trial.held.any():
            return replace(self, weights=_weights_at(*start))
        errors = self._walk(trial, start)
        excess = np.array(list(errors.values())) / (min(errors.values()) + 1e-30) - 1
        place = np.average(list(errors), axis=0, weights=np.exp(-np.maximum(excess, 0) / ALIKE))
        reach = max(float(np.quantile(trial.training.distance[trial.held], 0.99)), LEAST_REACH)
        return replace(self, weights=_weights_at(*place), reach=reach)

    def _walk(self, trial: Trial, at: tuple[int, int]) -> dict[tuple[int, int], float]:
        """Downhill over tension and stiffness. Returns the first channel's error at each point that was tried."""
        expected = trial.training.expected
        first = replace(trial.training, values=trial.training.values[:1])
        first = first if expected is None else replace(first, expected=expected[:1])
        errors, image = dict[tuple[int, int], float](), first.first_guess()

        def error(point: tuple[int, int]) -> float:
            nonlocal image
            if not (0 <= point[0] < len(TENSIONS) and 0 <= point[1] < len(STIFFNESSES)):
                return np.inf
            if point not in errors:
                probe = Member(replace(self, weights=_weights_at(*point), reach=np.inf))
                image = solve_in(trial, Model(first, [probe], tolerance=2 * TOLERANCE), image).image
                errors[point] = float(np.mean(trial.errors_of(image) ** 2))
            return errors[point]

        for step in 2 * [(0, 2), (0, -2), (1, 0), (-1, 0), (0, 1), (0, -1)]:
            while error(at) * (1 - WORTHWHILE) > error(onward := (at[0] + step[0], at[1] + step[1])):
                at = onward
        return errors


FOR_WIDE_HOLES = Smooth(_weights_at(3, 0), fixed=True, reach=LEAST_REACH)
