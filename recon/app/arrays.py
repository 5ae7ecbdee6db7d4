"""The arrays that users pass, checked and brought into the form that the model reads."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from recon.common import MAX_CHANNELS, Array, InputError
from recon.grids.masked import MaskedImage
from recon.io.nodata import Nodata, equal_to, is_picture
from recon.io.raster import as_page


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
