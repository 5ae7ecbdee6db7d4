"""An image with holes as the user gave it, read a window at a time."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from recon.common import Array, Grid, Shape, Window, strips
from recon.grids.mapped import Computed
from recon.grids.windows import block_sums, moved, size


def _either(mask: Grid | None, hidden: Grid, window: Window) -> Array:
    return np.asarray(hidden[window][..., None] | (False if mask is None else mask[window]))


@dataclass(frozen=True, eq=False)
class MaskedImage:
    pixels: Grid  # (height, width, channels); NaN and infinity are missing
    mask: Grid | None = None  # (height, width, 1 or channels); True is missing
    weight: Grid | None = None  # (height, width): samples in each pixel, or their inverse variance
    area: Grid | None = None  # (height, width): the pixels that may change; None for all

    @property
    def shape(self) -> Shape:
        return self.pixels.shape[0], self.pixels.shape[1]

    def read(self, window: Window) -> tuple[Array, Array]:
        """The pixels, and which of them are missing; both (height, width, channels)."""
        pixels = self.pixels[window]
        missing = ~np.isfinite(pixels)
        if self.mask is not None:
            missing |= self.mask[window]
        if self.weight is not None:
            missing |= self.weight[window][..., None] == 0
        return pixels, missing

    def without(self, hidden: Grid) -> "MaskedImage":
        """With more pixels missing: `hidden` is (height, width)."""
        return replace(self, mask=Computed(self.shape, functools.partial(_either, self.mask, hidden)))

    def changeable(self, window: Window) -> "Array | bool":
        return True if self.area is None else self.area[window]

    def floats(self, window: Window) -> Array:
        """(channels, height, width) in float64, with NaN where missing."""
        pixels, missing = self.read(window)
        return np.where(missing, np.nan, pixels.astype("f8")).transpose(2, 0, 1)

    def reduced(self, factor: int, window: Window, channels: "list[int] | slice" = slice(None)) -> tuple[Array, Array]:
        """The means (channels, rows, columns) of a window's squares of side `factor`, and their known pixels' number.

        A square without known pixels has the mean 0.
        """
        sums = []
        for strip in strips((*size(window), 16 * self.pixels.shape[2]), factor):
            pixels, missing = (
                each[..., channels] for each in self.read(moved(strip, window[0].start, window[1].start))
            )
            known = np.asarray(~missing.any(2)) if missing.any() else np.ones(missing.shape[:2], bool)
            planes = np.where(known, np.moveaxis(pixels, 2, 0), np.float64(0))
            sums.append(np.concatenate([block_sums(known[None], factor), block_sums(planes, factor)]))
        whole = np.concatenate(sums, axis=1)
        return whole[1:] / np.maximum(whole[0], 1), whole[0]

    def groups(self) -> list[list[int]]:
        """The channels, grouped by their pattern of holes."""
        labels = [0] * self.pixels.shape[2]
        for window in strips(self.shape) if len(labels) > 1 else ():
            missing, seen = self.read(window)[1], dict[tuple[int, bytes], int]()
            labels = [seen.setdefault((label, missing[..., c].tobytes()), len(seen)) for c, label in enumerate(labels)]
        return [[c for c, label in enumerate(labels) if label == group] for group in sorted(set(labels))]
