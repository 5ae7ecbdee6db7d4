"""The search over all shifts: masked cross-correlation by Fourier transforms (Padfield, 2012)."""

from functools import cached_property

import numpy as np
import scipy

from recon.common import Array, Shape
from recon.grids.morphology import dilate


class Search:
    """Planes x (..., height, width) with weights w, ready to be compared with templates of up to `largest` pixels.

    Each method returns a sum under a template, at [i, j] for the template's pixel [rows // 2, columns // 2] on the
    planes' pixel [i, j]. The sums run over any leading axes too. What lies outside the planes has no weight.
    """

    def __init__(self, planes: Array, weight: Array, largest: Shape) -> None:
        self.planes, self.weight, self.shape = planes, weight, planes.shape[-2:]
        lengths = (length + reach // 2 + 1 for length, reach in zip(self.shape, largest))
        self.padded = tuple(scipy.fft.next_fast_len(max(each), real=True) for each in zip(lengths, largest))

    def _transformed(self, planes: Array) -> Array:
        return np.asarray(scipy.fft.rfft2(planes.astype("f4"), self.padded))

    @cached_property
    def _values(self) -> Array:
        return self._transformed(self.weight * self.planes)

    @cached_property
    def _squares(self) -> Array:
        return self._transformed(self.weight * self.planes**2)

    @cached_property
    def _weights(self) -> Array:
        return self._transformed(self.weight)

    def _summed(self, spectrum: Array, template: Array) -> Array:
        product = spectrum * self._transformed(template[..., ::-1, ::-1])
        sums = scipy.fft.irfft2(product.reshape(-1, *product.shape[-2:]).sum(0), self.padded)
        top, left = ((length - 1) // 2 for length in template.shape[-2:])
        return np.asarray(sums[top : top + self.shape[0], left : left + self.shape[1]])

    def products(self, template: Array) -> Array:
        """Σ w x t."""
        return self._summed(self._values, template)

    def energy(self, mask: Array) -> Array:
        """Σ w x² m, the planes' energy under a template's mask."""
        return np.maximum(self._summed(self._squares, mask), 0)

    def weighted(self, template: Array) -> Array:
        """Σ w t, for t ≥ 0. For a mask this is the overlap, and for a template's squares its energy there."""
        return np.maximum(self._summed(self._weights, template), 0)


def peaks(scores: Array, side: int, least: float = -np.inf) -> Array:
    """Return the rows and columns (peaks, 2) of the scores above `least` that are the highest in a square of `side`."""
    return np.argwhere((scores > least) & (scores >= dilate(scores, side)))
