"""Approximate mirror symmetry (Eq. 14, 15), with the axis and the strength read from the image."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy

from recon.common import Array
from recon.concepts import Concept, Laplacians, Mirror
from recon.priors.observations import Observations

Direction = Literal["left-right", "up-down"]

EDGE_SCALE = 1.5  # pixels of blur before gradients are compared, since no real symmetry holds to a pixel
MOST_LIKENESS = 0.95  # keeps the system as well conditioned as the smooth prior's


@dataclass(frozen=True)
class Symmetry:
    """`likeness` is the correlation ρ between the gradients and their mirror image."""

    direction: Direction
    position: float
    likeness: float

    def concept(self, smoothness: Laplacians) -> Concept:
        """Beside `smoothness`, this weight makes a hidden side ρ times the visible one: its best linear guess."""
        weight = self.likeness / (1 - self.likeness) / 2
        return Concept(0.0, Mirror(self.direction, self.position, smoothness.scaled(weight)))


def find_symmetry(observations: Observations, guide: Array, direction: Direction) -> Symmetry:
    """The axis about which the gradients near the data agree most significantly."""
    spacing = np.median(observations.distance[scipy.ndimage.binary_dilation(observations.known, iterations=4)])
    image, trusted = guide[0], (observations.distance <= 2 * spacing).astype("f8")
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
    return Symmetry(direction, (best + 1) / 2, float(np.clip(likeness[best], 0, MOST_LIKENESS)))
