"""The smooth prior λ₀ + λ₁(−Δ) + λ₂Δ² (Eq. 97)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from recon.common import Array, Window
from recon.concepts import Concept, Laplacians
from recon.model.inputs import Context, Frame, Planes
from recon.model.measurement import Measurement
from recon.model.prior import Answer, Member, Prior, Validation
from recon.model.solve import TOLERANCE, Model, solve_in

# These constants are empirical, unless their comment gives a source.

# The weights are tuned on a grid, whose axes are the tension λ₁ / (λ₁ + λ₂) and the stiffness λ₁ + λ₂.
TENSIONS = (0.0, 0.02, 0.1, 0.35, 0.8, 1.0)
STIFFNESSES = (1e-4, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 10_000)
MIN_GAIN = 0.001  # A step on that grid must remove this fraction of the squared error.
NEAR_TIE = 0.002  # Grid points whose errors differ by about this fraction are averaged, so that the fill does not jump.
MIN_REACH = 8.0  # Tuning adds no tension within this many pixels of the data.
FADING = 200.0  # A page's departure from what was expected of it fades over this many pixels.

Weights = tuple[float, float, float]


def _weights_at(tension: float, stiffness: float) -> Weights:
    """Return (λ₀, λ₁, λ₂) at these indices of the grid, which may be fractional."""
    fraction = float(np.interp(tension, range(len(TENSIONS)), TENSIONS))
    total = float(np.exp(np.interp(stiffness, range(len(STIFFNESSES)), np.log(STIFFNESSES))))
    return 0.0, total * fraction, total * (1 - fraction)


def predicted_planes(context: Context) -> Planes | None:
    """Return the context's prediction in normalised units: its channels, and then their variances."""
    bands, prediction = context.source.bands, context.prediction
    if prediction is None:
        return None

    def read(window: Window) -> Array:
        deviations = prediction.deviation[window][..., bands.channels] / bands.scale
        variances = np.moveaxis(deviations**2 @ bands.basis**2, 2, 0)
        return np.concatenate([np.nan_to_num(bands.like(prediction.mean, window)), variances], dtype="f4")

    return Planes(read)


@dataclass(frozen=True, eq=False)
class Smooth(Prior):
    """The weights are tuned on validation pixels, unless they are `fixed`.

    Tension is added beyond `reach` pixels from the data, or Δ² would extrapolate gradients far into a wide hole.
    """

    name = "smooth"
    weights: Weights = _weights_at(1, 0)
    fixed: bool = False
    reach: float = np.inf
    close: bool = False  # Whether it must stay close to a hole's boundary values, which another quadratic prior uses.
    template_gain: float = 0.0  # The share of the held-out squared error that a subclass's template removed.
    predicted: Planes | None = None  # The channels of a `Prediction`, and then their variances.

    @classmethod
    def prepared(cls, context: Context) -> Sequence[Prior]:
        settings, predicted = context.settings, predicted_planes(context)
        if settings["smoothness"]:
            return [cls(settings["smoothness"], fixed=True, predicted=predicted)]
        has_other_quadratics = bool(context.terms or settings["symmetry"])
        return [cls(close=has_other_quadratics and not context.source.denoise, predicted=predicted)]

    def for_wide_holes(self) -> Self:
        """Return the prior with weights that suit wide holes without tuning, unless the user has fixed others."""
        return self if self.fixed else replace(self, weights=_weights_at(3, 0), fixed=True, reach=MIN_REACH)

    def cropped(self, frame: Frame) -> Self:
        return replace(self, predicted=self.predicted.cropped(frame)) if self.predicted else self

    def template(self, measurement: Measurement) -> "Array | float":
        return self.predicted.values[: len(measurement.values)] if self.predicted else 0.0

    def first_guess(self, measurement: Measurement) -> Array:
        if self.predicted is None:
            return measurement.first_guess()
        mean = self.predicted.values[: len(measurement.values)]
        return np.asarray(mean + measurement.less(mean).first_guess())

    def _deep_variance(self, measurement: Measurement) -> "Array | None":
        """Return the prediction's variance, plus its mean squared error at the observed pixels."""
        if self.predicted is None:
            return None
        mean, variance = (each[: len(measurement.values)] for each in np.split(self.predicted.values, 2))
        squares = (measurement.values - mean)[:, measurement.known] ** 2
        return np.asarray(variance + squares.sum(1)[:, None, None] / max(squares.shape[1], 1))

    def operator(self, measurement: Measurement) -> Laplacians:
        (l0, l1, l2), cell = self.weights, measurement.cell
        if self.predicted:  # Tension and a weak pull lead back to the template.
            l1 += l2 * (2 / MIN_REACH) ** 2
            l0 += l1 / FADING**2
        if np.isinf(self.reach) or measurement.distance.max() * cell <= self.reach:
            return Laplacians(l0 * cell**2, l1, l2 / cell**2)
        beyond = np.clip(measurement.distance * cell / self.reach - 1, 0, 1).astype("f8")
        return Laplacians(l0 * cell**2, l1 + l2 * (2 / self.reach) ** 2 * beyond, l2 / cell**2)

    def answer(self, measurement: Measurement, h: Array, beta: float, state: None) -> Answer:
        return Answer(
            Concept(self.template(measurement), self.operator(measurement)),
            findings={"smoothness": self.weights},
            is_guided=bool(self.predicted),
            deep_variance=self._deep_variance(measurement),
        )

    def fit(self, validation: Validation) -> Self | None:
        if self.fixed:
            return self
        start = (1, 3 if validation.training.noise[0] > 0.05 else 0)  # Noisy data start at a higher stiffness.
        if not validation.held.any():
            return replace(self, weights=_weights_at(*start))
        errors = self._walk(validation, start)
        excess = np.array(list(errors.values())) / (min(errors.values()) + 1e-30) - 1
        place = np.average(list(errors), axis=0, weights=np.exp(-np.maximum(excess, 0) / NEAR_TIE))
        reach = max(float(np.quantile(validation.training.distance[validation.held], 0.99)), MIN_REACH)
        return replace(self, weights=_weights_at(*place), reach=reach)

    def _walk(self, validation: Validation, start: tuple[int, int]) -> dict[tuple[int, int], float]:
        """Walk downhill on the grid, and return the first channel's error at each point that was tried."""
        first = replace(validation.training, values=validation.training.values[:1])
        errors, image = dict[tuple[int, int], float](), self.first_guess(first)
        stiffest = start[1] if self.close and validation.in_pieces else len(STIFFNESSES) - 1

        def error(tension: int, stiffness: int) -> float:
            nonlocal image
            if not (0 <= tension < len(TENSIONS) and 0 <= stiffness <= stiffest):
                return np.inf
            if (tension, stiffness) not in errors:
                probe = Member(replace(self, weights=_weights_at(tension, stiffness), reach=np.inf))
                image = solve_in(validation, Model(first, [probe], tolerance=2 * TOLERANCE), image).image
                errors[tension, stiffness] = float(np.mean(validation.errors_of(image) ** 2))
            return errors[tension, stiffness]

        tension, stiffness = start
        for tenser, stiffer in 2 * [(0, 2), (0, -2), (1, 0), (-1, 0), (0, 1), (0, -1)]:
            while error(tension, stiffness) * (1 - MIN_GAIN) > error(tension + tenser, stiffness + stiffer):
                tension, stiffness = tension + tenser, stiffness + stiffer
        return errors
