"""The arrays that users pass, checked and brought into the form that the model reads."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from recon.common import MAX_CHANNELS, Array, InputError
from recon.grids.masked import MaskedImage
from recon.io.axes import Axes
from recon.io.nodata import Nodata, equal_to, is_picture
from recon.io.raster import as_page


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
        advice = " If another axis counts channels, or none does, give `channel_axis`." if what == "image" else ""
        raise InputError(f"The {what} has {pixels.shape[2]} channels; the limit is {MAX_CHANNELS}.{advice}")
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


def pages(image: Any, mask: Any, nodata: Nodata, axes: Axes) -> list[MaskedImage]:
    """Split an array into pages with their holes. The mask may lack the channels, the pages, or both."""
    stack = axes.turned(np.asanyarray(image))
    marks = None if mask is None else _spread(mask, getattr(image, "dims", ()), axes)
    return [masked("image", stack[at], None if marks is None else marks[at], nodata) for at in np.ndindex(axes.stack)]


def _spread(mask: Any, dims: tuple[Any, ...], axes: Axes) -> Array:
    """Return a view of a mask that has the shape of the image's pages, (*stack, height, width, channels)."""
    marks, every = numeric("mask", mask), range(len(axes.shape))
    left_out = [(), (axes.channel,), axes.pages, (*axes.pages, axes.channel)]
    choices = [[axis for axis in every if axis not in each] for each in left_out]
    if hasattr(mask, "dims") and set(mask.dims) <= set(dims):
        choices = [[dims.index(name) for name in mask.dims]]
    if len(axes.plane) == 1:  # A signal's mask may be an image of one row.
        marks = marks[0] if marks.shape == axes.page_shape[:2] else marks
    for own in choices:
        if marks.shape == tuple(axes.shape[axis] for axis in own):
            lengths = [axes.shape[axis] if axis in own else 1 for axis in every]
            return axes.turned(np.broadcast_to(marks.transpose(np.argsort(own)).reshape(lengths), axes.shape))
    raise InputError(f"The mask has shape {marks.shape}, but the image has {axes.shape}.")


def beside(array: Any, image: Any, axes: Axes) -> Any:
    """Turn an area, a noise map or a reference as the pages of the `image` are turned."""
    dims = getattr(image, "dims", ())
    if hasattr(array, "dims") and set(array.dims) <= set(dims):
        return array.transpose(*(dims[axis] for axis in axes.order if dims[axis] in array.dims))
    own = axes.beside(array.shape) if getattr(array, "ndim", 0) == 3 else None
    return own.turned(np.asanyarray(array)) if own and not own.pages else array
