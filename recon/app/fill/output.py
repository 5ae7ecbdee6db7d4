"""Writing results into an array of the output's type."""

from dataclasses import dataclass

import numpy as np

from recon.common import Array, Grid, InputError, Window, strips
from recon.grids.casting import Storage, convert
from recon.grids.masked import MaskedImage
from recon.grids.views import View

MAX_DEVIATION = 3e38  # Error bars are stored as float32, which holds little more than this.


@dataclass(frozen=True, eq=False)
class Output:
    """The arrays that receive one page's result. Their shape is (height, width, channels)."""

    image: Grid
    storage: Storage
    deviation: Grid | None = None  # It receives each value's standard deviation.
    left: Grid | None = None  # It marks the values that stay missing.
    filled: Grid | None = None  # It marks the pixels that were filled, and has one channel.

    def through(self, view: View) -> "Output":
        optional = (None if each is None else view.of(each) for each in (self.deviation, self.left, self.filled))
        return Output(view.of(self.image), self.storage, *optional)

    def copy(self, image: MaskedImage, channels: list[int]) -> int:
        """Write the observed pixels, and those that stay missing. Return how many values were clipped."""
        clipped, chosen = 0, slice(None) if len(channels) == self.image.shape[2] else channels
        for window in strips(image.pixels.shape):
            pixels, missing = (each[..., chosen] for each in image.read(window))
            stays = np.False_ if image.area is None else missing & ~image.area[window][..., None]
            # What a hole holds is overwritten later. It is cleared only if it could trouble the conversion.
            harmless = pixels.dtype == self.image.dtype
            values = pixels if harmless or not missing.any() else np.where(missing, pixels.dtype.type(0), pixels)
            stored, over = self.storage.store(values)
            if stays.any():
                if self.image.dtype.kind != "f" and not np.isfinite(pixels[stays]).all():
                    raise InputError(f"Pixels that stay missing are NaN, which {self.image.dtype} cannot hold.")
                stored = np.where(stays, convert(np.where(stays, pixels, values), self.image.dtype)[0], stored)
                self._leave(window, channels, np.asarray(stays))
            written = self.image[window]
            written[..., chosen] = stored
            if stored is not values and self.storage.colours:
                self.storage.avoid_colours(written, np.asarray(~missing.any(2)))
            self.image[window] = written
            clipped += int(np.count_nonzero(over & ~missing)) if over.any() else 0
        return clipped

    def _leave(self, window: Window, channels: list[int], stays: Array) -> None:
        self.put_deviation(window, channels, np.array(np.nan), np.asarray(stays.any(2)))
        if self.left is not None:
            left = self.left[window]
            left[..., channels] = stays
            self.left[window] = left

    def put(self, window: Window, channels: list[int], values: Array, changed: Array) -> int:
        """Write `values` (height, width, channels) where `changed` is True. Return how many were clipped."""
        stored, clipped = self.storage.store(values)
        pixels = self.image[window]
        for index, channel in enumerate(channels):
            np.copyto(pixels[..., channel], stored[..., index], where=changed)
        self.storage.avoid_colours(pixels, changed)
        self.image[window] = pixels
        return int(clipped[changed].sum()) if clipped.any() else 0

    def mark_filled(self, window: Window, where: Array) -> None:
        if self.filled is not None:
            self.filled[window] = self.filled[window] | where[..., None]

    def put_deviation(self, window: Window, channels: list[int], values: Array, where: "Array | bool" = True) -> None:
        if self.deviation is not None:
            pixels = self.deviation[window]
            values = np.minimum(values, MAX_DEVIATION)
            pixels[..., channels] = np.where(np.expand_dims(where, -1), values, pixels[..., channels])
            self.deviation[window] = pixels
