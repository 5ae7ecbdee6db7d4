"""The observed pixels, as every prior sees them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recon.common import Array, Shape
from recon.native.jit import kernel


@dataclass(frozen=True, eq=False)
class Observations:
    """Normalised, decorrelated channels, the strongest first, which share one pattern of holes."""

    values: Array  # (channels, height, width) float32; 0 where missing
    weight: Array  # (height, width) float32: 0 where missing, else the number of samples averaged (Eq. 57)
    noise: Array  # (channels,): the standard deviation of a sample of weight 1
    wanted: "Array | None" = None  # where an estimate is needed; None for everywhere

    @property
    def shape(self) -> Shape:
        return self.weight.shape[0], self.weight.shape[1]

    @cached_property
    def known(self) -> Array:
        return self.weight > 0

    @cached_property
    def places(self) -> Array:
        """The observed pixels' flat indices."""
        return np.flatnonzero(self.known)

    @cached_property
    def distance(self) -> Array:
        """From each pixel to the nearest observed one, in pixels along the axes, diagonal steps counting one."""
        distance = np.where(self.known, np.float32(0), np.float32(sum(self.shape)))
        _spread(distance)
        return distance

    def noise_variance(self, channel: int, gain: float, floor: float) -> Array:
        """σ²/weight in units of `gain`, with σ at least `floor`; 0 marks a missing pixel."""
        variance = np.float32((self.noise[channel] / gain) ** 2 + floor**2)
        return np.divide(variance, self.weight, out=np.zeros_like(self.weight), where=self.known)

    def without(self, hidden: Array) -> "Observations":
        wanted = None if self.wanted is None else self.wanted | hidden
        return replace(self, values=self.values * ~hidden, weight=self.weight * ~hidden, wanted=wanted)


@kernel
def _spread(distance: Array) -> None:
    """The chessboard distance transform, down and then up. SciPy's takes a quarter of a fast fill's time."""
    height, width = distance.shape
    one = np.float32(1)
    for count in range(2 * height):
        down = count < height
        i = count if down else 2 * height - 1 - count
        row, before = distance[i], distance[max(i - 1, 0) if down else min(i + 1, height - 1)]
        for j in range(width):
            row[j] = min(row[j], before[j] + one)
        for j in range(width - 1):
            row[j] = min(row[j], before[j + 1] + one)
        for j in range(width - 1):
            row[j + 1] = min(row[j + 1], before[j] + one)
        last = row[0 if down else width - 1]
        for step in range(width):
            at = np.uintp(step if down else width - 1 - step)
            row[at] = last = min(row[at], last + one)
