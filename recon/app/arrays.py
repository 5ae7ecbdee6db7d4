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


def numeric(what: str, values: ArrayLike | Path) -> Array:
    if isinstance(values, str | Path):
        raise InputError(f"The {what} must be an array, not a path. `recon.fill_file` takes files.")
    try:
        array = np.asarray(np.ma.getdata(values))
    except ValueError as error:
        raise InputError(f"The {what} is no array: {error}") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"The {what} must be real numbers, not {array.dtype}.")
    return array


def page(what: str, image: ArrayLike | Path) -> Array:
    """Return an image with the shape (height, width, channels). A refusal calls it `what`."""
    pixels = numeric(what, image)
    if pixels.ndim not in (1, 2, 3) or not pixels.size:
        raise InputError(f"The {what} must have the shape (height, width[, channels]), not {pixels.shape}.")
    if pixels.ndim == 3 and pixels.shape[2] > MAX_CHANNELS:
        raise InputError(f"The {what} has {pixels.shape[2]} channels on its last axis; the limit is {MAX_CHANNELS}.")
    return as_page(np.atleast_2d(pixels))


def masked(what: str, image: Any, mask: Any = None, nodata: Nodata = ()) -> MaskedImage:
    """Return an image with its holes: its own masked entries, where `mask` is true, and values equal to `nodata`."""
    pixels = page(what, image)
    missing = as_page(np.atleast_2d(np.ma.getmaskarray(np.asanyarray(image))))
    if mask is not None:
        marked = numeric("mask", mask)
        if marked.shape not in (np.shape(image), pixels.shape[:2]):
            raise InputError(f"The mask has shape {marked.shape}, but the image has {np.shape(image)}.")
        missing = missing | as_page(np.atleast_2d(marked.astype(bool)))
    for each in nodata:
        if len(each) not in (1, pixels.shape[2]):
            raise InputError(
                f"`nodata` holds a colour of {len(each)} values, but there are {pixels.shape[2]} channels."
            )
        whole_colour = len(each) > 1 or is_picture(pixels.dtype, pixels.shape[2])
        missing = missing | equal_to(pixels, each, whole_colour)
    return MaskedImage(pixels, missing)


@dataclass(frozen=True, eq=False)
class NamedAxes:
    """How to read an xarray `DataArray`."""

    order: tuple[int, ...]  # Its axes in the order of pages, rows, columns and channels.
    stacked: bool  # Whether one of the axes counts pages.
    positions: "Array | None"  # The pages' times or depths.

    def turned(self, array: ArrayLike) -> Array:
        """Put an array's axes in that order. One with fewer axes than the image stays as it is."""
        array = np.asanyarray(array)
        return array.transpose(self.order) if array.ndim == len(self.order) else array


def named_axes(image: Any, series: bool | None) -> NamedAxes | None:
    """Find an axis of channels, times or depths by its name. Failing those, a `series` has its pages first."""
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
    if hasattr(along[0], "calendar"):  # These are cftime's dates, which NumPy holds as objects.
        along = np.array([each.total_seconds() for each in along - along[0]])
    return NamedAxes(order, bool(pages), along.astype("f8") if along.dtype.kind in "iufMm" else None)
