"""Values in another type."""

from typing import Any

import numpy as np

from recon.common import Array


def convert(values: Array, dtype: np.dtype[Any]) -> tuple[Array, Array]:
    """`values` rounded and clipped to `dtype`, and which of them were clipped."""
    if values.dtype == dtype:
        return values, np.zeros(values.shape, bool)
    if dtype.kind == "b":
        return values > 0.5, np.zeros(values.shape, bool)
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    rounded = values.astype("f8", copy=False) if dtype.kind == "f" else np.rint(values, dtype="f8")
    low, high = float(limits.min), float(limits.max)
    high = high if high <= limits.max else np.nextafter(high, 0)  # 2⁶³ − 1 rounds up in float64
    clipped = (rounded < low) | (rounded > high)
    return (np.clip(rounded, low, high) if clipped.any() else rounded).astype(dtype), clipped
