"""FITS. Rows keep their stored order, and the file's other units are carried along."""

import gzip
import math
import re
import warnings
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from recon.common import Array, InputError
from recon.io.raster import Limits, Metadata, Raster, native

try:
    from astropy.io import fits
except ImportError as error:
    raise InputError("FITS files need astropy. Install recon with its extra: pip install '.[fits]'.") from error

SCALING = ("BZERO", "BSCALE", "BLANK")  # These keywords say how values are stored, and are written anew.
# These keywords describe the old pixels, and are dropped.
STALE = ("CHECKSUM", "DATASUM", "DATAMIN", "DATAMAX", "DATAMEAN", "GOODMIN", "GOODMAX", "GOODMEAN")
# This matches the keywords of the world coordinates and the unit.
PLACE = re.compile(
    r"(WCSAXES|WCSNAME|C(TYPE|UNIT|RPIX|RVAL|DELT|ROTA)\d|(CD|PC|PV|PS)\d_\d+|L(ON|AT)POLE|RADE?SYS|RADECSYS|EQUINOX|EPOCH"
    r"|SPECSYS|RESTFRQ|RESTWAV)[A-Z]?|[AB]P?_(ORDER|\d+_\d+)|LT[VM]\d(_\d)?|BUNIT"
)


def _shift(dtype: np.dtype[Any]) -> int:
    """Return the BZERO by which FITS stores this type as the one of the other signedness, or 0 if it needs none."""
    if dtype == "i1":
        return -128
    return 2 ** (8 * dtype.itemsize - 1) if dtype.kind == "u" and dtype.itemsize > 1 else 0


def _physical(stored: Array, header: Any) -> tuple[Array, float | None]:
    """Return the scaled values and their nodata value. astropy would turn integers with blanks into floats."""
    scale, zero = header.get("BSCALE", 1), header.get("BZERO", 0)
    blank = header.get("BLANK") if stored.dtype.kind != "f" else None
    if scale == 1 and zero == 0:
        return stored, blank
    other = np.dtype(f"{'i' if stored.dtype.kind == 'u' else 'u'}{stored.dtype.itemsize}")
    if scale == 1 and stored.dtype.kind != "f" and zero == _shift(other):
        return stored.view(other) + other.type(zero), None if blank is None else blank + zero
    resolved = stored.dtype.itemsize <= 2 and abs(zero) < 2**17 * abs(scale)  # float32 then keeps all digits.
    values = (stored * np.float64(scale) + zero).astype("f4" if resolved else "f8")
    return (values if blank is None else np.where(stored == blank, np.nan, values)), None


def _index(path: Path, units: Any, extension: str | None) -> int:
    """Find an image's unit. `extension` is a name, a name and a version as in SCI,2, or a number from 0."""
    images = [i for i, unit in enumerate(units) if unit.is_image and unit.header.get("NAXIS", 0) >= 2]
    if not images:
        raise InputError(f"{path} holds no image.")
    name, _, version = (extension or str(images[0])).rpartition(",")
    keys = [extension, (name.strip(), int(version)) if version.strip().isdigit() else None]
    for key in (int(version) if not name and version.isdigit() else None, *keys):
        with suppress(KeyError, IndexError):
            if key is not None and (index := int(units.index_of(key))) in images:
                return index
    names = ", ".join(units[index].name or str(index) for index in images)
    raise InputError(f"{path} has no image extension {extension}; it has {names}.")


def other_images(metadata: Metadata) -> list[str]:
    """Return the names of the file's other images."""
    _, source, index = metadata.fits
    with fits.open(source) as units:
        return [unit.name or str(i) for i, unit in enumerate(units) if i != index and unit.is_image and unit.shape]


def place_only(metadata: Metadata) -> tuple[Any, None, int]:
    """Return a value for `Metadata.fits` whose header holds only the world coordinates and the unit."""
    return fits.Header([card for card in metadata.fits[0].cards if PLACE.fullmatch(card.keyword)]), None, 0


def pixel_count(path: Path, extension: str | None = None) -> int:
    with warnings.catch_warnings(action="ignore"), fits.open(path, lazy_load_hdus=False) as units:
        return math.prod(map(int, units[_index(path, units, extension)].shape))


def read(path: Path, limits: Limits, extension: str | None = None) -> Raster:
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        with fits.open(path, memmap=False, do_not_scale_image_data=True, lazy_load_hdus=False) as units:
            index = _index(path, units, extension)
            *stack, height, width = units[index].shape
            limits.check(path, height, width, pages=math.prod(stack))
            header = units[index].header.copy()
            values, blank = _physical(native(np.array(units[index].data)), header)
            if any("truncated" in str(each.message) for each in said):  # The file may lack only its padding.
                units[-1].data  # noqa: B018  (raises if that is cut off)
    lost = [key for key in STALE if key in header]
    if any("validating header" in str(each.message) for each in said):
        lost.append("last unit, which is cut off or damaged")
    pattern = str(header.get("BAYERPAT", "")).strip().upper()
    mosaic = math.isqrt(len(pattern)) if re.fullmatch("[RGBCMYW]+", pattern) and stack != [3] else 1
    metadata = Metadata(nodata=blank, fits=(header, path, index), lost=tuple(lost), mosaic=mosaic)
    return Raster(list(values.reshape(-1, height, width, 1)), metadata=metadata, stack=tuple(stack))


def write(file: BinaryIO, raster: Raster, suffix: str) -> None:
    metadata, data = raster.metadata, raster.array()
    header, source, index = metadata.fits or (fits.Header(), None, 0)
    header = fits.Header([card for card in header.copy().cards if card.keyword not in SCALING + STALE])
    data = np.moveaxis(data, -1, -3) if raster.channels > 1 else data
    unit = (fits.ImageHDU if index else fits.PrimaryHDU)(data, header)
    if metadata.nodata is not None and data.dtype.kind != "f":
        unit.header["BLANK"] = int(metadata.nodata) - _shift(data.dtype)
    if where := metadata.placement:
        for axis, corner, step in ((1, where.x, where.step_x), (2, where.y, where.step_y)):
            unit.header.update({f"CRPIX{axis}": 0.5, f"CRVAL{axis}": corner, f"CDELT{axis}": step})
    packed = gzip.GzipFile("", "wb", fileobj=file, mtime=0) if suffix.endswith(".gz") else nullcontext(file)
    with fits.open(source, do_not_scale_image_data=True) if source else fits.HDUList([unit]) as units, packed as target:
        changed = fits.HDUList([unit if i == index else each for i, each in enumerate(units)])
        changed.writeto(target, output_verify="silentfix+ignore")
