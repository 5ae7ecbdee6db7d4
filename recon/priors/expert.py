"""Experts: priors with a dense covariance, which solve against the observed pixels by themselves (Remark 11)."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from recon.common import Array
from recon.priors.observations import Observations

# Patches are trusted up to the first distance from the data, in pixels, and not at all beyond the second.
FULL_REACH, LAST_REACH = 5.0, 9.0


@dataclass(frozen=True, eq=False)
class Estimate:
    """An adaptive template (§2.2)."""

    mean: Array  # (channels, height, width)
    support: "Array | float" = 1.0  # (height, width), from 0 where the expert knows nothing to 1
    variance: "Array | None" = None  # (channels, height, width), if the expert can tell


class Expert(Protocol):
    def predict(self, observations: Observations, guide: Array, beta: float) -> Estimate:
        """Mix the alternatives by their likelihood at inverse temperature β. `guide` is the image so far."""


def near_data(observations: Observations) -> "Array | float":
    """The support of a prior that sees one patch at a time."""
    if observations.distance.max() <= FULL_REACH:
        return 1.0
    return np.clip((LAST_REACH - observations.distance) / (LAST_REACH - FULL_REACH), 0, 1)
