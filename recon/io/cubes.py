"""Reading an NPY file, which does not say what its axes are, by what the user, its holes or the image say."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from recon.common import MAX_CHANNELS, Array, InputError, Message, warning
from recon.io import formats
from recon.io.axes import FEW, Axes, ChannelAxis, is_like_a_stack, is_plainly_a_stack, lacks_whole_spectra, missing
from recon.io.formats import npy
from recon.io.nodata import Nodata
from recon.io.raster import EVERYTHING, Limits, Raster


def _shape(path: Path) -> tuple[int, ...] | None:
    """Return the shape of a sound NPY file of real numbers. Any other file is left to `formats.read`."""
    try:
        stored = np.lib.format.open_memmap(path, "r")
    except Exception:  # A damaged header raises every kind of error.
        return None
    return tuple(stored.shape) if stored.size and stored.dtype.kind in "biuf" else None


def _slices(path: Path, shape: tuple[int, ...], limits: Limits) -> Iterator[Array]:
    """Yield the slices along the first of three axes. The limit on pixels holds for the reading that has fewest."""
    lenient = Limits(limits.pixels * shape[2], limits.in_memory)
    return (page[EVERYTHING][..., 0] for page in npy.read(path, lenient, Axes.of(shape, None)).pages)


def _has_spectra(
    path: Path, shape: tuple[int, ...], nodata: Nodata, mask: Path | None, invert: bool, limits: Limits
) -> bool:
    """Whether the mask's size, or else the holes, say that the last of three axes counts channels."""
    if mask and _shape(mask) != shape:
        fitting = (_shape(mask) or formats.read(mask, limits).pages[0].shape[:2])[:2]
        if shape[:2] != shape[1:] and fitting in (shape[:2], shape[1:]):
            return fitting == shape[:2]
        mask = None
    if is_plainly_a_stack(shape):
        return False
    holes = (missing(each, nodata) for each in _slices(path, shape, limits))
    if mask:
        holes = (own | ((marks != 0) != invert) for own, marks in zip(holes, _slices(mask, shape, limits)))
    return lacks_whole_spectra(holes)


def read_image(
    path: Path, limits: Limits, channel_axis: ChannelAxis, nodata: Nodata, mask: Path | None, invert: bool, inks: bool
) -> tuple[Raster, tuple[Message, ...]]:
    """Read an input of any format, with its palette. If its axes are ambiguous, a note says how they were taken."""
    shape = _shape(path)
    if shape and channel_axis != "auto":
        return npy.read(path, limits, Axes.stated(path, shape, channel_axis)), ()
    if not shape or len(shape) != 3 or shape[2] <= FEW:
        raster = formats.read(path, limits, indexed=True, inks=inks)
        as_stated = channel_axis == "none" if raster.channels == 1 else channel_axis in (-1, len(raster.shape) - 1)
        if channel_axis != "auto" and not as_stated:
            raise InputError(f"{path} states its own axes. --channel-axis applies to NPY files, so leave it out.")
        return raster, ()
    first, second, third = shape
    if not _has_spectra(path, shape, nodata, mask, invert, limits):
        reading = f"{first} pages of {third} x {second} pixels"
        ambiguous = warning(f"{path} is read as {reading}. If its last axis counts channels, give --channel-axis -1.")
        return formats.read(path, limits), () if is_like_a_stack(shape) else (ambiguous,)
    # A spectrum that is too long for channels becomes a series of pages.
    axes, entries = (Axes.of(shape, 2), "channels") if third <= MAX_CHANNELS else (Axes(shape, (0, 1)), "pages")
    reading = f"{third} {entries} of {second} x {first} pixels"
    note = f"By its holes, {path} is read as {reading}. If its first axis counts pages, give --channel-axis none."
    return npy.read(path, limits, axes), (Message(note),)


def read_beside(path: Path, limits: Limits, image: Raster) -> Raster:
    """Read a mask, noise map or reference, with its palette. An NPY file's axes are taken as those of the `image`."""
    own = None if image.stack else Axes.of(image.pages[0].shape, 2)
    own = image.axes if isinstance(image, npy.ArrayRaster) else own
    shape = _shape(path)
    axes = own.beside(shape) if own and shape else None
    return npy.read(path, limits, axes) if axes else formats.read(path, limits, indexed=True)
