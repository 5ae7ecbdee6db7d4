"""An image with holes as the user gave it, read a window at a time."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from recon.common import Array, Grid, Shape, Window, strips
from recon.grids.atlas import Atlas
from recon.grids.mapped import Computed
from recon.grids.windows import block_means, moved, size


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
        """Return the pixels and the mask of the missing ones, both as (height, width, channels)."""
        pixels = self.pixels[window]
        missing = self._marked(window, pixels)
        return pixels, missing if missing.shape == pixels.shape else np.broadcast_to(missing, pixels.shape)

    def _marked(self, window: Window, pixels: Array) -> Array:
        """Return the mask of missing pixels. It has one channel if all channels share their holes by construction."""
        marks = [~np.isfinite(pixels)] if pixels.dtype.kind == "f" else []
        if self.mask is not None:
            marks.append(self.mask[window])
        if self.weight is not None:
            marks.append(self.weight[window][..., None] == 0)
        return np.asarray(functools.reduce(np.logical_or, marks)) if marks else np.zeros((*pixels.shape[:2], 1), bool)

    def without(self, hidden: Grid) -> "MaskedImage":
        """Return the image with the pixels that `hidden` (height, width) marks missing too."""
        return replace(self, mask=Computed(self.shape, functools.partial(_either, self.mask, hidden)))

    def on_atlas(self, atlas: Atlas) -> "MaskedImage":
        """Return the atlas's windows of this image, laid side by side in memory."""

        def joined(grid: Grid) -> Array:
            pieces = [grid[each] for each in atlas.inside()]
            if len(grid.shape) == 2:
                return atlas.joined(pieces)
            planes = atlas.joined([piece.transpose(2, 0, 1) for piece in pieces])
            return np.ascontiguousarray(planes.transpose(1, 2, 0))

        return MaskedImage(**{name: joined(grid) for name, grid in vars(self).items() if grid is not None})

    def changeable(self, window: Window) -> "Array | bool":
        return True if self.area is None else self.area[window]

    def floats(self, window: Window) -> Array:
        """Return the pixels as float64 (channels, height, width), with NaN where they are missing."""
        pixels, missing = self.read(window)
        return np.where(missing, np.nan, pixels.astype("f8")).transpose(2, 0, 1)

    def reduced(self, factor: int, window: Window, channels: "list[int] | slice" = slice(None)) -> tuple[Array, Array]:
        """Return the means (channels, rows, columns) of squares of side `factor`, and their counts of known pixels.

        A square without known pixels has the mean 0.
        """
        if factor == 1:
            pixels, missing = (np.moveaxis(each, 2, 0)[channels] for each in self.read(window))
            known = np.asarray(~missing.any(0))
            return np.where(known, pixels, np.float64(0)), known.astype(int)
        pieces = []
        for strip in strips((*size(window), 16 * self.pixels.shape[2]), factor):
            in_image = moved(strip, window[0].start, window[1].start)
            pixels, missing = (each[..., channels] for each in self.read(in_image))
            known = np.asarray(~missing.any(2)) if missing.any() else np.ones(missing.shape[:2], bool)
            pieces.append(block_means(np.where(known, np.moveaxis(pixels, 2, 0), np.float64(0)), known, factor))
        means, counts = (np.concatenate(each, axis=-2) for each in zip(*pieces))
        return means, counts

    def groups(self) -> list[list[int]]:
        """Group the channels that have the same holes."""
        labels = [0] * self.pixels.shape[2]
        for window in strips(self.shape) if len(labels) > 1 else ():
            missing = self._marked(window, self.pixels[window])
            if missing.shape[2] > 1:  # Channels keep a common label only if they also agree in this strip.
                label_of: dict[tuple[int, bytes], int] = {}
                keys = ((label, missing[..., channel].tobytes()) for channel, label in enumerate(labels))
                labels = [label_of.setdefault(key, len(label_of)) for key in keys]
        return [[c for c, label in enumerate(labels) if label == group] for group in sorted(set(labels))]
