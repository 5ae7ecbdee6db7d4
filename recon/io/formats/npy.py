"""NumPy arrays, read and written in strips."""

import functools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from recon.common import Array, InputError, strips
from recon.io.axes import FEW, Axes
from recon.io.disk import OnDisk
from recon.io.raster import Limits, Raster, native


@dataclass(frozen=True, eq=False, kw_only=True)
class ArrayRaster(Raster):
    """A raster that remembers the order of its file's axes, so that an NPY result has that order too."""

    axes: Axes


def usual_axes(shape: tuple[int, ...]) -> Axes:
    """The last of four axes counts channels, and so does the last of three if it is short."""
    has_channels = len(shape) == 4 or (len(shape) == 3 and shape[2] <= FEW)
    return Axes.of(shape, len(shape) - 1 if has_channels else None)


def pixel_count(path: Path) -> int:
    axes = usual_axes(np.load(path, mmap_mode="r").shape)
    return math.prod((*axes.stack, *axes.page_shape[:2]))


def read(path: Path, limits: Limits, axes: Axes | None = None) -> Raster:
    mapped = np.load(path, mmap_mode="r")
    shape, fortran = mapped.shape, not mapped.flags.c_contiguous
    if not 1 <= len(shape) <= 4:
        raise InputError(f"{path} has shape {shape}; an image has 1 to 4 axes.")
    roles = axes or usual_axes(shape)
    limits.check(path, *roles.page_shape, math.prod(roles.stack))
    raster = functools.partial(ArrayRaster, stack=roles.stack, channel_axis=roles.channel is not None, axes=roles)

    def view(page: tuple[int, ...], stored: Array) -> Array:
        return np.asarray(roles.turned(stored.T if fortran else stored)[page])

    if mapped.nbytes <= limits.in_memory:
        return raster(list(native(np.array(roles.turned(mapped), order="C")).reshape(-1, *roles.page_shape)))
    stored = (path, shape[::-1] if fortran else shape, mapped.dtype, mapped.offset)
    return raster([OnDisk(*stored, functools.partial(view, page)) for page in np.ndindex(roles.stack)])


def write(file: BinaryIO, raster: Raster, suffix: str) -> None:
    axes = raster.axes if isinstance(raster, ArrayRaster) else None
    if axes and (axes.stack, axes.page_shape) != (raster.stack, raster.pages[0].shape):  # It has been reshaped since.
        axes = None
    header = {"descr": raster.dtype.str, "fortran_order": False, "shape": axes.shape if axes else raster.shape}
    np.lib.format.write_array_header_1_0(file, header)
    if axes and axes.order != tuple(sorted(axes.order)):
        _write_in_order(file, raster, axes)
        return
    for page in raster.pages:
        for window in strips(page.shape):
            file.write(np.ascontiguousarray(page[window]).data)


def _write_in_order(file: BinaryIO, raster: Raster, axes: Axes) -> None:
    """Write an array whose values lie in another order than the pages', by mapping the file."""
    start, size = file.tell(), math.prod(axes.shape) * raster.dtype.itemsize
    for done in range(0, size, 2**24):  # A full disk must fail here: in a mapping it would be a crash.
        file.write(bytes(min(2**24, size - done)))
    file.flush()
    for page, index in zip(raster.pages, np.ndindex(axes.stack)):
        for window in strips(page.shape):
            axes.turned(np.memmap(file.name, raster.dtype, "r+", start, axes.shape))[index][window] = page[window]
