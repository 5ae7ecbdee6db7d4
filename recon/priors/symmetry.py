"""Approximate mirror symmetry (Eq. 14, 15), with the axis and the strength read from the image."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import scipy

from recon.common import Array, Shape, Window
from recon.concepts import Concept, Laplacians, Mirror
from recon.grids.windows import whole
from recon.model.measurement import Measurement
from recon.model.prior import Answer, Prior
from recon.model.trial import Trial
from recon.priors.smooth import Smooth

Direction = Literal["left-right", "up-down"]

EDGE_SCALE = 3.0  # pixels of blur before gradients are compared, since no real symmetry holds to a pixel
MOST_LIKENESS = 0.95  # keeps the system as well conditioned as the smooth prior's


@dataclass(frozen=True)
class Symmetry(Prior):
    """`likeness` is the correlation ρ between the gradients and their mirror image about `position`."""

    name = "symmetry"
    direction: Direction
    shape: Shape
    position: float = 0.0
    likeness: float = 0.0
    metric: Smooth = Smooth()

    def answer(self, measurement: Measurement, h: Array, beta: float, state: None) -> Answer:
        """The weight makes a hidden side about ρ times the visible one, which is its best linear guess.

        It lies on the gradients alone, so that coarse shapes are mirrored more faithfully than fine detail.
        """
        smooth = self.metric.operator(measurement)
        metric = Laplacians(0.0, (smooth.l1 + smooth.l2 / EDGE_SCALE**2) * self.likeness / (1 - self.likeness))
        return Answer(Concept(0.0, Mirror(self.direction, self.position, metric)))

    def fit(self, trial: Trial) -> "Symmetry":
        position, likeness = _axis(trial.training, trial.image, self.direction)
        smooth = next((prior for prior, _ in trial.members if isinstance(prior, Smooth)), Smooth())
        return replace(self, position=position, likeness=likeness, metric=smooth)

    def regions(self) -> list[Window]:
        return [whole(self.shape)]

    def findings(self, state: None) -> dict[str, Any]:
        return {"symmetry_axis": self.position, "symmetry_likeness": self.likeness}


def _axis(measurement: Measurement, guide: Array, direction: Direction) -> tuple[float, float]:
    """The axis about which the gradients near the data agree most significantly."""
    spacing = np.median(measurement.distance[scipy.ndimage.binary_dilation(measurement.known, iterations=4)])
    image, trusted = guide[0], (measurement.distance <= 2 * spacing).astype("f8")
    if direction == "up-down":
        image, trusted = image.T, trusted.T
    down, across = (scipy.ndimage.gaussian_filter(image, EDGE_SCALE, order) * trusted for order in ((1, 0), (0, 1)))
    length = scipy.fft.next_fast_len(2 * image.shape[1])

    def paired(a: Array, b: Array) -> Array:
        """Entry s is Σ a(y, x) b(y, s − x)."""
        return np.asarray(scipy.fft.irfft((scipy.fft.rfft(a, length) * scipy.fft.rfft(b, length)).sum(0), length))

    energy = paired(down**2 + across**2, trusted)
    likeness = (paired(down, down) - paired(across, across)) / (energy + 0.01 * energy.max() + 1e-30)
    best = int(np.argmax(likeness * np.sqrt(np.maximum(energy, 0))))
    return (best + 1) / 2, float(np.clip(likeness[best], 0, MOST_LIKENESS))
