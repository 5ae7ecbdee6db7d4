"""The patch prior: an OR of Gaussian concepts on every patch, learnt from photographs."""

from dataclasses import dataclass

import numpy as np

from recon.common import Array
from recon.model.filters import blur, roughness
from recon.model.measurement import Measurement
from recon.model.prior import Answer, Cue, Expert, estimate
from recon.priors import mixture


@dataclass(frozen=True)
class Patches(Expert):
    name = "patches"
    stride: int = 4  # between patches

    def answer(self, measurement: Measurement, h: Array, beta: float, state: None) -> Answer:
        mean, variance = mixture.posterior(measurement, self.stride)
        return Answer(estimate(mean, measurement), (mean, variance))

    def cues(self, state: tuple[Array, Array], image: Array) -> list[Cue]:
        """Its posterior variance, its disagreement with the image, and that variance again where there are edges."""
        mean, variance = state
        at_edges = np.sqrt(variance * blur(roughness(image), 1))
        return [(0.35, variance), (0.2, blur((image - mean) ** 2, 1.5)), (0.4, at_edges)]
