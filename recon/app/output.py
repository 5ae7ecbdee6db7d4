"""Writing results into an array of the output's type."""

from dataclasses import dataclass

import numpy as np

from recon.common import Array, Grid, Window, strips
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

    def copy(self, image: MaskedImage, channels: list[int]) -> int:
        """Start from the observed pixels. Returns how many values were clipped."""
        clipped, chosen = 0, slice(None) if len(channels) == self.image.shape[2] else channels
        for window in strips(image.shape):
            pixels, missing = (each[..., chosen] for each in image.read(window))
            written = self.image[window]
            written[..., chosen], over = convert(np.where(missing, pixels.dtype.type(0), pixels), self.image.dtype)
            self.image[window] = written
            clipped += int(np.count_nonzero(over))
        return clipped

    def put(self, window: Window, channels: list[int], values: Array, changed: Array) -> int:
        """Write `values` (height, width, channels) where `changed` is True. Returns how many were clipped."""
        converted, clipped = convert(values, self.image.dtype)
        for nodata in self.nodata:
            _avoid(converted, values, nodata)
        pixels = self.image[window]
        for index, channel in enumerate(channels):
            np.copyto(pixels[..., channel], converted[..., index], where=changed)
        self.image[window] = pixels
        return int(clipped[changed].sum()) if clipped.any() else 0

    def put_deviation(self, window: Window, channels: list[int], values: Array, where: "Array | bool" = True) -> None:
        if self.deviation is not None:
            pixels = self.deviation[window]
            pixels[..., channels] = np.where(np.expand_dims(where, -1), values, pixels[..., channels])
            self.deviation[window] = pixels
