"""FITS. Rows keep their stored order, and the file's other units are carried along."""

import math
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from recon.common import Array, InputError
from recon.io.raster import Limits, Metadata, Raster, native

try:
    from astropy.io import fits
except ImportError as error:
    raise InputError("FITS files need astropy. Install recon with its extra: pip install '.[fits]'.") from error

STALE = ("BZERO", "BSCALE", "BLANK", "CHECKSUM", "DATASUM", "DATAMIN", "DATAMAX")


def _shift(dtype: np.dtype[Any]) -> int:
    """The BZERO by which FITS stores this type as the one of the other signedness."""
    return -128 if dtype == "i1" else 2 ** (8 * dtype.itemsize - 1) if dtype.kind == "u" and dtype.itemsize > 1 else 0


def _physical(stored: Array, header: Any) -> tuple[Array, float | None]:
    """The values, and the one that marks blank pixels. astropy would turn integers with blanks into floats."""
    scale, zero = header.get("BSCALE", 1), header.get("BZERO", 0)
    blank = header.get("BLANK") if stored.dtype.kind != "f" else None
    if scale == 1 and zero == 0:
        return stored, blank
    other = np.dtype(f"{'i' if stored.dtype.kind == 'u' else 'u'}{stored.dtype.itemsize}")
    if scale == 1 and stored.dtype.kind != "f" and zero == _shift(other):
        return stored.view(other) + other.type(zero), None if blank is None else blank + zero
    values = (stored * np.float64(scale) + zero).astype("f4" if stored.dtype.itemsize <= 2 else "f8")
    return (values if blank is None else np.where(stored == blank, np.nan, values)), None


def read(path: Path, limits: Limits) -> Raster:
    with fits.open(path, memmap=False, do_not_scale_image_data=True) as units:
        index = next((i for i, unit in enumerate(units) if unit.is_image and unit.header.get("NAXIS", 0) >= 2), None)
        if index is None:
            raise InputError(f"{path} holds no image.")
        *stack, height, width = units[index].shape
        limits.check(path, height, width, pages=math.prod(stack))
        header = units[index].header.copy()
        values, blank = _physical(native(np.array(units[index].data)), header)
    metadata = Metadata(nodata=blank, fits=(header, path, index))
    return Raster(list(values.reshape(-1, height, width, 1)), metadata=metadata, stack=tuple(stack))


def write(file: BinaryIO, raster: Raster) -> None:
    metadata, data = raster.metadata, raster.array()
    header, source, index = metadata.fits or (fits.Header(), None, 0)
    header = fits.Header([card for card in header.copy().cards if card.keyword not in STALE])
    data = np.moveaxis(data, -1, -3) if raster.channels > 1 else data
    unit = (fits.ImageHDU if index else fits.PrimaryHDU)(data, header)
    if metadata.nodata is not None and data.dtype.kind != "f":
        unit.header["BLANK"] = int(metadata.nodata) - _shift(data.dtype)
    if where := metadata.placement:
        for axis, corner, step in ((1, where.x, where.step_x), (2, where.y, where.step_y)):
            unit.header.update({f"CRPIX{axis}": 0.5, f"CRVAL{axis}": corner, f"CDELT{axis}": step})
    with fits.open(source, do_not_scale_image_data=True) if source else fits.HDUList([unit]) as units:
        fits.HDUList([unit if i == index else each for i, each in enumerate(units)]).writeto(
            file, output_verify="silentfix+ignore"
        )
