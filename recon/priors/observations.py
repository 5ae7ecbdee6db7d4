"""The observed pixels, as every prior sees them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from recon.common import Array, Shape, Window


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
    def distance(self) -> Array:
        """From each pixel to the nearest observed one, in pixels along the axes, diagonal steps counting one."""
        return np.asarray(ndimage.distance_transform_cdt(~self.known), "f4")

    def noise_variance(self, channel: int, gain: float, floor: float) -> Array:
        """σ²/weight in units of `gain`, with σ at least `floor`; 0 marks a missing pixel."""
        variance = np.float32((self.noise[channel] / gain) ** 2 + floor**2)
        return np.divide(variance, self.weight, out=np.zeros_like(self.weight), where=self.known)

    def without(self, hidden: Array) -> "Observations":
        wanted = None if self.wanted is None else self.wanted | hidden
        return replace(self, values=self.values * ~hidden, weight=self.weight * ~hidden, wanted=wanted)

    def crop(self, window: Window) -> "Observations":
        wanted = None if self.wanted is None else self.wanted[window]
        return Observations(self.values[:, *window].copy(), self.weight[window].copy(), self.noise, wanted)
