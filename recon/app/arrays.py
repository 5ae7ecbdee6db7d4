"""The arrays that users pass, checked and brought into the form that the model reads."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from recon.common import MAX_CHANNELS, Array, InputError
from recon.grids.masked import MaskedImage
from recon.io.nodata import Nodata, equal_to, is_picture
from recon.io.raster import as_page

# The usual names of an array's axes.
TIMES = ("time", "t", "valid_time", "date", "frame")
DEPTHS = ("depth", "z", "lev", "level", "plev", "height_above_ground", "altitude", "pressure")
CHANNELS = ("band", "bands", "channel", "channels", "c", "rgb")


def numeric(what: str, values: ArrayLike) -> Array:
    if isinstance(values, str | Path):
        raise InputError(f"The {what} must be an array, not a path. `recon.fill_file` takes files.")
    try:
        array = np.asarray(np.ma.getdata(values))
    except ValueError as error:
        raise InputError(f"The {what} is no array: {error}") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"The {what} must be real numbers, not {array.dtype}.")
    return array


def page(what: str, image: ArrayLike) -> Array:
    """(height, width, channels)."""
    pixels = numeric(what, image)
    if pixels.ndim not in (1, 2, 3) or not pixels.size:
        raise InputError(f"The {what} must have the shape (height, width[, channels]), not {pixels.shape}.")
    if pixels.ndim == 3 and pixels.shape[2] > MAX_CHANNELS:
        raise InputError(f"The {what} has {pixels.shape[2]} channels on its last axis; the limit is {MAX_CHANNELS}.")
    return as_page(np.atleast_2d(pixels))


def masked(what: str, image: ArrayLike, mask: ArrayLike | None = None, nodata: Nodata = ()) -> MaskedImage:
    pixels = page(what, image)
    missing = as_page(np.atleast_2d(np.ma.getmaskarray(np.asanyarray(image))))
    if mask is not None:
        if (marked := numeric("mask", mask)).shape not in (np.shape(image), pixels.shape[:2]):
            raise InputError(f"The mask has shape {marked.shape}, but the image has {np.shape(image)}.")
        missing = missing | as_page(np.atleast_2d(marked.astype(bool)))
    for each in nodata:
        if len(each) not in (1, pixels.shape[2]):
            raise InputError(
                f"`nodata` holds a colour of {len(each)} values, but there are {pixels.shape[2]} channels."
            )
        missing = missing | equal_to(pixels, each, len(each) > 1 or is_picture(pixels.dtype, pixels.shape[2]))
    return MaskedImage(pixels, missing)


@dataclass(frozen=True, eq=False)
class NamedAxes:
    """How to read an xarray `DataArray`."""

    order: tuple[int, ...]  # Its axes in the order of pages, rows, columns and channels.
    stacked: bool
    positions: "Array | None"  # The pages' times or depths.

    def turned(self, array: ArrayLike) -> Array:
        """An array with all of the image's axes, in that order. One with fewer stays as it is."""
        return np.transpose(
            np.asanyarray(array), self.order if np.ndim(array) == len(self.order) else range(np.ndim(array))
        )


def named_axes(image: Any, series: bool | None) -> NamedAxes | None:
    """None unless the image names an axis of channels, times or depths. With `series`, the first axis counts pages."""
    names = [str(each).lower() for each in getattr(image, "dims", ())]
    if len(names) not in (3, 4):
        return None
    values = [np.asarray(image[name]) for name in image.dims]
    times = [axis for axis, name in enumerate(names) if name in TIMES or values[axis].dtype.kind in "Mm"]
    depths = [axis for axis, name in enumerate(names) if name in DEPTHS]
    channels = [axis for axis, name in enumerate(names) if name in CHANNELS][:1]
    pages = (times + depths + [0] * bool(series))[:1]
    if not pages + channels or pages == channels:
        return None
    order = (*pages, *(axis for axis in range(len(names)) if axis not in pages + channels), *channels)
    along = values[order[0]]
    steps = np.array([each.total_seconds() for each in along - along[0]]) if hasattr(along[0], "calendar") else along
    return NamedAxes(order, bool(pages), steps.astype("f8") if steps.dtype.kind in "iufMm" else None)
