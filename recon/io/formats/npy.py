"""NumPy arrays, read and written in strips."""

import functools
import math
from pathlib import Path
from typing import BinaryIO

import numpy as np

from recon.common import Array, InputError, strips
from recon.io.disk import OnDisk
from recon.io.raster import Limits, Raster, native

MOST_CHANNELS = 16  # If the last of three axes is longer than this, it is the width of a stack's pages.


def read(path: Path, limits: Limits) -> Raster:
    mapped = np.load(path, mmap_mode="r")
    shape, fortran = mapped.shape, not mapped.flags.c_contiguous
    if not 1 <= len(shape) <= 4:
        raise InputError(f"{path} has shape {shape}; an image has 1 to 4 axes.")
    channel_axis = len(shape) == 4 or (len(shape) == 3 and shape[2] <= MOST_CHANNELS)
    full = (1, *shape) if len(shape) == 1 else shape  # It becomes ([pages,] height, width, channels).
    full = full if channel_axis else (*full, 1)
    stack = full[:-3]
    limits.check(path, full[-3], full[-2], full[-1], math.prod(stack))

    def view(page: tuple[int, ...], stored: Array) -> Array:
        return np.asarray((stored.T if fortran else stored).reshape(full)[page])

    if mapped.nbytes <= limits.in_memory:
        return Raster(list(native(np.array(mapped)).reshape(-1, *full[-3:])), stack=stack, channel_axis=channel_axis)
    stored = (path, shape[::-1] if fortran else shape, mapped.dtype, mapped.offset)
    pages = [OnDisk(*stored, functools.partial(view, page)) for page in np.ndindex(stack)]
    return Raster(pages, stack=stack, channel_axis=channel_axis)


def write(file: BinaryIO, raster: Raster, suffix: str) -> None:
    header = {"descr": raster.dtype.str, "fortran_order": False, "shape": raster.shape}
    np.lib.format.write_array_header_1_0(file, header)
    for page in raster.pages:
        for window in strips(page.shape):
            file.write(np.ascontiguousarray(page[window]).data)
