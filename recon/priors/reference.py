"""Transfer (2.2): another picture of the scene as the smooth prior's template, so that only its gradients count."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from recon.common import Array
from recon.model.measurement import Measurement
from recon.model.prior import Trial
from recon.model.solve import Model, solve
from recon.priors.smooth import Smooth

GROUPS = 24  # stretches of held-back pixels whose votes count as independent
DOUBT = 3.0  # standard errors that a reference's gain must exceed


@dataclass(frozen=True, eq=False)
class Reference(Smooth):
    name = "reference"
    replaces = Smooth.name
    scale: float = 1.0  # of the data's units
    transfer: Array = field(default_factory=lambda: np.zeros((1, 1)))  # (channels, the reference's channels)

    def template(self, measurement: Measurement) -> Array:
        assert measurement.reference is not None
        return np.tensordot(self.transfer[: len(measurement.values)], measurement.reference, 1)

    @property
    def findings(self) -> dict[str, Any]:
        return super().findings | {"reference_gain": float(np.linalg.norm(self.transfer, 2)) * self.scale}

    def fit(self, trial: Trial) -> Self | None:
        if not trial.held.any() or not (transfer := _transfer(trial)).any():
            return None
        return Smooth.fit(replace(self, transfer=transfer), trial)


def _transfer(trial: Trial) -> Array:
    """The matrix that best turns the reference's detail into the image's.

    Detail is what the priors so far miss at the held-back pixels. The matrix shrinks to zero unless its gain is
    consistent across the image.
    """
    reference, errors = trial.training.reference, trial.errors
    assert reference is not None
    spreads = reference.std((1, 2)) + 1e-300
    scaled = (reference - reference.mean((1, 2), keepdims=True)) / spreads[:, None, None]
    sampled = replace(trial.training, values=(scaled * trial.training.known).astype("f4"))
    detail = (scaled - solve(Model(sampled, trial.members)).image)[:, trial.held]
    scatter = detail @ detail.T
    transfer = np.linalg.solve(scatter + (1e-3 * np.trace(scatter) + 1e-12) * np.eye(len(detail)), detail @ errors.T).T
    votes = np.array([each.sum() for each in np.array_split(np.sum(transfer @ detail * errors, axis=0), GROUPS)])
    significance = votes.mean() / (votes.std() / np.sqrt(GROUPS) + 1e-30)
    explained = votes.sum() / (np.sum(errors**2) + 1e-30)
    trust = 1.0 if explained > 0.5 else np.clip(2 * (1 - (DOUBT / max(significance, DOUBT)) ** 2), 0, 1)
    return np.asarray(trust * transfer / spreads)
