"""Writing results into an array of the output's type."""

from dataclasses import dataclass

import numpy as np

from recon.common import Array, Grid, InputError, Window, strips
from recon.grids.casting import convert
from recon.grids.masked import MaskedImage


def _avoid(values: Array, exact: Array, nodata: float) -> None:
    """Move values that equal `nodata` to the next number of their type, on the side where they really lie."""
    hit = values == nodata
    if hit.any() and values.dtype.kind != "b":
        limits = np.finfo(values.dtype) if values.dtype.kind == "f" else np.iinfo(values.dtype)
        up = ((exact[hit] >= nodata) & (nodata < limits.max)) | (nodata <= limits.min)
        if values.dtype.kind == "f":
            values[hit] = np.nextafter(values[hit], np.where(up, np.inf, -np.inf).astype(values.dtype))
        else:
            values[hit] = np.where(up, values[hit] + 1, values[hit] - 1)


@dataclass(frozen=True, eq=False)
class Output:
    image: Grid  # (height, width, channels)
    deviation: Grid | None = None  # the same shape
    nodata: tuple[float, ...] = ()  # values that no computed pixel may take
    left: Grid | None = None  # (height, width, 1): receives the pixels that stay missing

    def copy(self, image: MaskedImage, channels: list[int], bounds: tuple[float, float] | None) -> int:
        """Start from the observed pixels, and those that stay missing. Returns how many values were clipped."""
        clipped, chosen = 0, slice(None) if len(channels) == self.image.shape[2] else channels
        for window in strips(image.pixels.shape):
            pixels, missing = (each[..., chosen] for each in image.read(window))
            stays = missing & ~np.expand_dims(image.changeable(window), -1)
            values = np.where(missing ^ stays, pixels.dtype.type(0), pixels) if missing.any() else pixels
            if self.image.dtype.kind != "f" and stays.any() and not np.isfinite(values).all():
                raise InputError(f"Pixels that stay missing are NaN, which {self.image.dtype} cannot hold.")
            if bounds and (outside := ~missing & ((values < bounds[0]) | (values > bounds[1]))).any():
                values, clipped = np.where(outside, np.clip(values, *bounds), values), clipped + int(outside.sum())
            written = self.image[window]
            written[..., chosen], over = convert(values, self.image.dtype)
            self.image[window] = written
            clipped += int(np.count_nonzero(over))
            if stays.any():
                self._leave(window, channels, stays.any(2))
        return clipped

    def _leave(self, window: Window, channels: list[int], stays: Array) -> None:
        self.put_deviation(window, channels, np.array(np.nan), stays)
        if self.left is not None:
            self.left[window] = self.left[window] | stays[..., None]

    def put(self, window: Window, channels: list[int], values: Array, changed: Array) -> int:
        """Write `values` (height, width, channels) where `changed` is True. Returns how many were clipped."""
        converted, clipped = convert(values, self.image.dtype)
        for nodata in (*sorted(self.nodata), *sorted(self.nodata, reverse=True)[1:]):  # a step may land on another
            _avoid(converted, values, nodata)
        pixels = self.image[window]
        for index, channel in enumerate(channels):
            np.copyto(pixels[..., channel], converted[..., index], where=changed)
        self.image[window] = pixels
        return int(clipped[changed].sum()) if clipped.any() else 0

    def put_deviation(self, window: Window, channels: list[int], values: Array, where: "Array | bool" = True) -> None:
        if self.deviation is not None:
            pixels = self.deviation[window]
            pixels[..., channels] = np.where(np.expand_dims(where, -1), np.minimum(values, 3e38), pixels[..., channels])
            self.deviation[window] = pixels
