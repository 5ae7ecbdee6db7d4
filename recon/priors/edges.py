"""Edges from a reference: a Laplacian that is weak between neighbours which differ in another picture."""

from dataclasses import dataclass, field, replace

import numpy as np

from recon.common import Array
from recon.concepts import Concept, Laplacians
from recon.concepts.schemes import minimise
from recon.model.measurement import Measurement
from recon.model.prior import Answer, Prior, Trial
from recon.model.solve import TOLERANCE
from recon.priors.smooth import Smooth

FALL_OFF = 1.75  # power of 1 + the squared step in the reference, in units of its usual one
OWN_STEP = 0.2  # in standard deviations of the image; a step so high in the first solution halves its edge's weight
FLOOR, BEND = 1e-4, 1e-4  # of the stiffness; without them a speck in the reference would be free
STIFFNESSES = (0.01, 0.3, 3.0, 30.0)
WORTHWHILE = 0.05  # share of the absolute error that it must remove; squares would hang on a few edges
BESIDE_DETAIL, LENT = 0.25, 0.4  # the same, where the reference's detail has removed that share of the squared error


def _squared_steps(planes: Array) -> Array:
    return np.stack([np.sum(np.diff(planes, axis=axis, append=planes.take([-1], axis)) ** 2, 0) for axis in (1, 2)])


@dataclass(frozen=True, eq=False)
class Edges(Prior):
    """It stands in for the smooth prior `base`, and keeps its template if that helps."""

    name = "edges"
    base: Smooth = Smooth()
    replaces: str | None = None
    mixing: Array = field(default_factory=lambda: np.zeros((1, 1)))  # takes the reference to units of its usual step
    stiffness: float = STIFFNESSES[0]

    def _concept(self, measurement: Measurement, weights: Array) -> Concept:
        operator = Laplacians(0.0, 0.0, self.stiffness * BEND, self.stiffness * (weights + FLOOR))
        return Concept(self.base.template(measurement), operator)

    def _solved(self, measurement: Measurement, concept: Concept, start: Array) -> Array:
        return minimise([measurement.concept(), concept], start, 2 * TOLERANCE).x

    def answer(self, measurement: Measurement, h: Array, beta: float, state: None) -> Answer:
        """The weights fall again where a first solution shows a step of its own, so that the step stays one."""
        assert measurement.reference is not None
        steps = _squared_steps(np.tensordot(self.mixing, measurement.reference, 1)) / measurement.cell
        weights = (1 + steps) ** -FALL_OFF
        if measurement.known.any():
            first = self._solved(measurement, self._concept(measurement, weights), h)
            weights /= 1 + _squared_steps(first) / OWN_STEP**2
        own = self.base.answer(measurement, h, beta, None)
        findings = {**own.findings, "reference_edges": True}
        return replace(own, term=self._concept(measurement, weights), findings=findings)

    def fit(self, trial: Trial) -> "Edges | None":
        base, reference = trial.members[0].prior, trial.training.reference
        if not trial.held.any() or reference is None or not isinstance(base, Smooth):
            return None
        bases = [Smooth(base.weights), *[base] * (base.lent > LENT)]
        starts = (replace(self, base=each, replaces=base.name, mixing=_mixing(reference)) for each in bases)
        lowest, best = min((each._stiffened(trial) for each in starts), key=lambda tried: tried[0])
        needed = BESIDE_DETAIL if base.lent > LENT else WORTHWHILE
        return best if lowest < (1 - needed) * np.abs(trial.errors).sum() else None

    def _stiffened(self, trial: Trial) -> "tuple[float, Edges]":
        """The lowest absolute error, and the prior with the stiffness that gives it."""
        best, image, lowest = self, trial.image, np.inf
        for stiffness in STIFFNESSES:
            tried = replace(self, stiffness=stiffness)
            (concept,) = tried.answer(trial.training, image, 1.0, None).term.concepts(image)
            image = self._solved(trial.training, concept, image)
            if (error := np.abs(trial.truth - image[:, trial.held]).sum()) > lowest:
                break
            best, lowest = tried, error
        return lowest, best


def _mixing(reference: Array) -> Array:
    """Halfway to white, as a change of colour is a surer sign of an edge than one of brightness."""
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(reference.reshape(len(reference), -1))))
    mixing = (axes / (variances / (variances.max() + 1e-300) + 1e-3) ** 0.25).T
    steps = _squared_steps(np.tensordot(mixing, reference, 1))
    return np.asarray(mixing / np.sqrt(max(np.median(steps), 0.01 * steps.mean(), 1e-300)))
