"""Converting values to another type, so that they stay within bounds and never mean "missing"."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from recon.common import Array, InputError


def convert(values: Array, dtype: np.dtype[Any]) -> tuple[Array, Array]:
    """Round and clip `values` to `dtype`. Return the result, and a mask of the values that were clipped."""
    if values.dtype == dtype:
        return values, np.zeros(values.shape, bool)
    if dtype.kind == "b":
        return values > 0.5, np.zeros(values.shape, bool)
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    rounded = values.astype("f8", copy=False) if dtype.kind == "f" else np.rint(values, dtype="f8")
    low, high = float(limits.min), float(limits.max)
    high = high if high <= limits.max else np.nextafter(high, 0)  # 2⁶³ − 1 rounds up in float64.
    clipped = (rounded < low) | (rounded > high)
    return (np.clip(rounded, low, high) if clipped.any() else rounded).astype(dtype), clipped


def _extremes(dtype: np.dtype[Any]) -> tuple[Any, Any]:
    if dtype.kind == "f":
        return float(np.finfo(dtype).min), float(np.finfo(dtype).max)
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def _next(value: Any, dtype: np.dtype[Any], direction: int) -> Any:
    """Return the next number of `dtype` above (+1) or below (−1) `value`, as a Python number."""
    if dtype.kind != "f":
        return int(value) + direction
    with np.errstate(over="ignore"):
        return float(np.nextafter(dtype.type(value), dtype.type(direction * math.inf)))


@dataclass(frozen=True)
class Storage:
    """The values that a result may take: those of `dtype` within `bounds`, other than `nodata` and `colours`."""

    dtype: np.dtype[Any]
    bounds: tuple[float, float] = (-math.inf, math.inf)
    nodata: tuple[float, ...] = ()  # No channel may have one of these values.
    colours: tuple[tuple[float, ...], ...] = ()  # The first channels together may not have one of these colours.

    @cached_property
    def _markers(self) -> list[Any]:
        """The nodata values that lie in the type's range, rounded as the type would store them."""
        least, most = _extremes(self.dtype)
        held = [each for each in self.nodata if least <= each <= most and self.dtype.kind != "b"]
        return [float(self.dtype.type(each)) for each in held] if self.dtype.kind == "f" else held

    @cached_property
    def ends(self) -> tuple[Any, Any]:
        """The least value allowed, and the largest."""
        least, most = _extremes(self.dtype)
        low, high = max(self.bounds[0], least), min(self.bounds[1], most)
        if low <= high:
            low, high = self._first_allowed(low, 1), self._first_allowed(high, -1)
        if low > high:
            has_nodata = any(self.bounds[0] <= each <= self.bounds[1] for each in self.nodata)
            but = " but the nodata value" if has_nodata else ""
            raise InputError(
                f"No value of {self.dtype}{but} lies within the --bounds {self.bounds[0]:g},{self.bounds[1]:g}. "
                "Widen them, or name another --dtype."
            )
        return low, high

    def _first_allowed(self, start: Any, direction: int) -> Any:
        """Return the type's first value that is not `nodata`, going up (+1) or down (−1) from `start`."""
        value = float(self.dtype.type(start)) if self.dtype.kind == "f" else round(start)
        while (value - start) * direction < 0 or value in self._markers:
            value = _next(value, self.dtype, direction)
        return value

    def store(self, values: Array) -> tuple[Array, Array]:
        """Return the nearest allowed values, and a mask of those that were clipped."""
        stored, clipped = convert(values, self.dtype)
        if self.ends != _extremes(self.dtype):
            clipped |= (values < np.float64(self.bounds[0])) | (values > np.float64(self.bounds[1]))
            stored = np.clip(stored, *np.array(self.ends, self.dtype))
        for marker in self._markers:
            hit = stored == marker
            if hit.any():
                below, above = np.array([self._first_allowed(marker, way) for way in (-1, 1)], self.dtype)
                stored = np.where(hit, np.where(values >= marker, above, below), stored)
        return stored, clipped

    def avoid_colours(self, pixels: Array, changed: Array) -> None:
        """Where a `changed` pixel has one of the `colours`, move its first channel to the next value, in place."""
        for colour in self.colours:
            with np.errstate(over="ignore"):
                hit = changed & np.all(pixels[..., : len(colour)] == np.array(colour), axis=-1)
            if hit.any():
                taken = (*self.nodata, *(each[0] for each in self.colours))
                pixels[hit, 0] = Storage(self.dtype, self.bounds, taken).store(pixels[hit, 0])[0]
