"""Edges from a reference: a Laplacian that is weak between neighbours which differ in another picture."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from recon.common import Array
from recon.concepts import Concept, Laplacians
from recon.concepts.schemes import minimise
from recon.model.filters import gradients
from recon.model.inputs import Frame, Planes
from recon.model.measurement import Measurement
from recon.model.prior import Answer, Prior, Validation
from recon.model.solve import TOLERANCE
from recon.priors.others.pictures import Moved
from recon.priors.smooth import Smooth

# These constants are empirical, unless their comment gives a source.
FALL_OFF = 1.75  # An edge's weight is (1 + s²) to minus this power; s is the reference's step, in its usual steps.
OWN_STEP = 0.2  # A step of this many standard deviations in the first solution halves the weight of its edge.
MIN_WEIGHT = 1e-4  # Every edge keeps this fraction of the stiffness, or a speck in the reference would come loose.
BENDING = 1e-4  # For the same reason, curvature costs this fraction of the stiffness.
STIFFNESSES = (0.01, 0.3, 3.0, 30.0)  # These are tried in turn, until the error rises.
MIN_GAIN = 0.05  # The prior must remove this fraction of the absolute error. A few edges would rule squared errors.
GOOD_TEMPLATE = 0.4  # A template from the reference is good if it has removed this fraction of the squared error.
MIN_GAIN_OVER_TEMPLATE = 0.25  # To replace a good template, the prior must remove this fraction of the absolute error.


def _squared_steps(planes: Array) -> Array:
    return np.asarray(np.sum(gradients(planes) ** 2, axis=1))


@dataclass(frozen=True, eq=False)
class Edges(Prior):
    """A replacement for the smooth prior `base`. It keeps that prior's template if the template helps."""

    name = "edges"
    reference: Planes  # Its channels as they are, on the image's grid and without holes.
    base: Smooth = Smooth()
    replaces: str | None = None
    mixing: Array = field(default_factory=lambda: np.zeros((1, 1)))  # The matrix that `_mixing` returns.
    stiffness: float = STIFFNESSES[0]

    @classmethod
    def of(cls, reference: Moved) -> "Edges":
        return cls(Planes(lambda window: _without_holes(np.moveaxis(reference.read(window), 2, 0))))

    def cropped(self, frame: Frame) -> Self:
        return replace(self, reference=self.reference.cropped(frame), base=self.base.cropped(frame))

    @property
    def is_guided(self) -> bool:
        return True

    def _concept(self, measurement: Measurement, weights: Array) -> Concept:
        operator = Laplacians(0.0, 0.0, self.stiffness * BENDING, self.stiffness * (weights + MIN_WEIGHT))
        return Concept(self.base.template(measurement), operator)

    def _solved(self, measurement: Measurement, concept: Concept, start: Array) -> Array:
        return minimise([measurement.concept(), concept], start, 2 * TOLERANCE).x

    def answer(self, measurement: Measurement, h: Array, beta: float, state: None) -> Answer:
        """Weaken the reference's edges, and then those of a first solution too, so that its steps stay sharp."""
        squares = _squared_steps(np.tensordot(self.mixing, self.reference.values, 1)) / measurement.cell
        weights = (1 + squares) ** -FALL_OFF
        if measurement.known.any():
            first = self._solved(measurement, self._concept(measurement, weights), h)
            weights /= 1 + _squared_steps(first) / OWN_STEP**2
        own = self.base.answer(measurement, h, beta, None)
        findings = {**own.findings, "reference_edges": True}
        return replace(own, term=self._concept(measurement, weights), findings=findings, is_guided=True)

    def fit(self, validation: Validation) -> "Edges | None":
        base, reference = validation.members[0].prior, self.reference.values
        if not validation.held.any() or not isinstance(base, Smooth):
            return None
        bases, needed = [Smooth(base.weights, predicted=base.predicted)], MIN_GAIN
        if base.template_gain > GOOD_TEMPLATE:
            bases, needed = [*bases, base], MIN_GAIN_OVER_TEMPLATE
        starts = (replace(self, base=each, replaces=base.name, mixing=_mixing(reference)) for each in bases)
        lowest, best = min((each._tune_stiffness(validation) for each in starts), key=lambda tried: tried[0])
        return best if lowest < (1 - needed) * np.abs(validation.errors).sum() else None

    def _tune_stiffness(self, validation: Validation) -> "tuple[float, Edges]":
        """Return the lowest absolute error, and the prior with the stiffness that gives it."""
        best, image, lowest = self, validation.image, np.inf
        for stiffness in STIFFNESSES:
            tried = replace(self, stiffness=stiffness)
            (concept,) = tried.answer(validation.training, image, 1.0, None).term.concepts(image)
            image = self._solved(validation.training, concept, image)
            error = np.abs(validation.truth - image[:, validation.held]).sum()
            if error > lowest:
                break
            best, lowest = tried, error
        return lowest, best


def _mixing(reference: Array) -> Array:
    """Return the matrix that takes the reference's channels to units of their usual step.

    It also half whitens them, because a change of colour is a surer sign of an edge than a change of brightness.
    """
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(reference.reshape(len(reference), -1))))
    mixing = (axes / (variances / (variances.max() + 1e-300) + 1e-3) ** 0.25).T
    squares = _squared_steps(np.tensordot(mixing, reference, 1))
    return np.asarray(mixing / np.sqrt(max(np.median(squares), 0.01 * squares.mean(), 1e-300)))


def _without_holes(planes: Array) -> Array:
    """Fill the holes of planes (channels, height, width) smoothly and in place, so that they lend no edges."""
    for channel in planes:
        known = np.isfinite(channel)
        if not known.any():
            channel[:] = 0
        elif not known.all():
            level, spread = channel[known].mean(), channel[known].std() or 1.0
            values = np.where(known, channel - level, 0)[None] / spread
            sparse = Measurement(values.astype("f4"), known.astype("f4"), np.zeros(1))
            channel[~known] = level + spread * sparse.rough_fill()[0, ~known]
    return planes
