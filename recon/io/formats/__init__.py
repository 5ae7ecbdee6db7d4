"""The image formats. Each module offers `read(path, limits)` and `write(file, raster, suffix)`.

A file is read by what it holds and written by its suffix. A module is imported only when its format is met.
"""

import importlib
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from recon.common import MAX_CHANNELS, InputError
from recon.io import atomic
from recon.io.raster import Limits, Metadata, Raster, in_colours


@dataclass(frozen=True)
class Format:
    name: str
    module: str
    suffixes: tuple[str, ...]
    signatures: tuple[bytes, ...]
    dtypes: tuple[str, ...] | None  # None for any; empty if it is only read
    channels: tuple[int, ...] = tuple(range(1, MAX_CHANNELS + 1))
    metadata: frozenset[str] = frozenset()
    stacks: bool = False
    longest: int = 2**31 - 1  # side, in pixels

    def holds(self, dtype: np.dtype[Any]) -> bool:
        return self.dtypes is None or dtype.name in self.dtypes

    def check(self, path: Path, shape: tuple[int, ...], dtype: np.dtype[Any], pages: int) -> None:
        """Refuse pages of `shape` (height, width, channels) that this format would have to cut."""
        if not self.holds(dtype):
            types = " or ".join(each for each in self.dtypes or () if each != "bool")
            advice = (
                "Write a TIFF instead. " * (self.module != "gdal") + f"--dtype {types} would round and clip the values."
            )
            raise InputError(f"{path}: {self.name} cannot hold {dtype}. {advice}")
        if shape[2] not in self.channels:
            raise InputError(f"{path}: {self.name} cannot hold {shape[2]} channels. Write a TIFF instead.")
        if pages > 1 and not self.stacks:
            raise InputError(f"{path}: {self.name} cannot hold a stack of {pages} pages. Write a TIFF instead.")
        if max(shape[:2]) > self.longest:
            raise InputError(
                f"{path}: {self.name} cannot hold more than {self.longest} pixels a side. Write a TIFF instead."
            )


_PHOTO = frozenset({"profile", "dpi", "exif", "xmp"})
_GEO = frozenset({"nodata", "placement", "georeferencing", "bands", "gdal_tags", "palette"})
_FITS_TYPES = (*(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")), "float32", "float64")
_PLAIN = ("uint8", "uint16", "bool")
_FITS = (".fits", ".fit", ".fts")
PNG = Format(
    "PNG", "png", (".png",), (b"\x89PNG",), _PLAIN, (1, 2, 3, 4), _PHOTO | {"png_chunks", "placement", "palette"}
)
TIFF = Format(
    "TIFF",
    "tiff",
    (".tif", ".tiff"),
    (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
    None,
    stacks=True,
    metadata=frozenset({"profile", "dpi", "xmp", "tiff_tags", "axes", "palette"}),
)
GEOTIFF = replace(TIFF, name="GeoTIFF", module="gdal", dtypes=_FITS_TYPES, metadata=_GEO)
GDAL = Format("a GDAL raster", "gdal", (".asc", ".img", ".jp2", ".hgt", ".dem", ".bil"), (), ())
FORMATS = (
    PNG,
    TIFF,
    Format(
        "FITS",
        "fits",
        (*_FITS, *(each + packing for packing in (".gz", ".fz") for each in _FITS)),
        (b"SIMPLE  =", b"\x1f\x8b"),
        _FITS_TYPES,
        stacks=True,
        metadata=frozenset({"fits", "nodata", "placement"}),
    ),
    Format("NPY", "npy", (".npy",), (b"\x93NUMPY",), None, stacks=True),
    Format("JPEG", "pictures", (".jpg", ".jpeg"), (b"\xff\xd8\xff",), ("uint8",), (1, 3), _PHOTO, longest=65500),
    Format("WebP", "pictures", (".webp",), (b"RIFF",), ("uint8",), (1, 2, 3, 4), _PHOTO - {"dpi"}, longest=16383),
    Format("BMP", "pictures", (".bmp",), (b"BM",), ("uint8", "bool"), (1, 3), frozenset({"dpi"})),
    Format("GIF", "pictures", (".gif",), (b"GIF8",), ()),
    Format("PNM", "pnm", (".pnm", ".ppm"), (b"P3", b"P6"), _PLAIN, (1, 3), frozenset({"largest"})),
    Format("PGM", "pnm", (".pgm",), (b"P2", b"P5"), _PLAIN, (1,), frozenset({"largest"})),
    Format("PBM", "pictures", (".pbm",), (b"P1", b"P4"), ("bool", "uint8"), (1,)),
    GDAL,
)
BY_SUFFIX = {suffix: each for each in FORMATS for suffix in each.suffixes}
SIDECARS = (".tfw", ".tifw", ".tiffw", ".pgw", ".pngw", ".jgw", ".jpgw", ".bpw", ".wld")
APPENDED = (".aux.xml", ".msk")  # sidecars that follow the whole name


def split(path: Path) -> tuple[Path, str | None]:
    """The file, and the FITS extension that `FILE[NAME]` names."""
    match = re.fullmatch(r"(.+)\[([^\[\]]+)\]", path.name)
    return (path.with_name(match[1]), match[2]) if match and not os.path.lexists(path) else (path, None)


def suffix(path: Path) -> str:
    """In lower case. That of a packed FITS file has two parts."""
    name = split(path)[0]
    double = "".join(name.suffixes[-2:]).lower()
    return double if double in BY_SUFFIX else name.suffix.lower()


def stem(path: Path) -> str:
    name = split(path)[0].name
    return name[: len(name) - len(suffix(path))]


def sidecars(path: Path) -> list[Path]:
    """The files beside it from which GDAL takes its place or its mask."""
    names = [*(path.stem + each for each in SIDECARS), *(path.name + each for each in APPENDED)]
    names += [path.stem + each.upper() for each in SIDECARS]
    return [path.parent / name for name in names if os.path.isfile(path.parent / name)]  # noqa: PTH113  (never raises)


def is_image(path: Path) -> bool:
    """Whether a file met in a folder is meant as an image."""
    return suffix(path) in BY_SUFFIX and not path.name.startswith(".") and path.is_file()


def _module(of: Format) -> Any:
    return importlib.import_module(f"{__name__}.{of.module}")


def _format_of(path: Path) -> Format:
    try:
        with path.open("rb") as file:
            start = file.read(16)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    found = next((each for each in FORMATS if start.startswith(each.signatures)), None)
    if found is None and suffix(path) not in GDAL.suffixes:
        names = ", ".join(each.name for each in FORMATS)
        raise InputError(f"{path} is empty." if not start else f"{path} is not an image in a known format ({names}).")
    return found or GDAL


def read(path: Path, limits: Limits = Limits(), indexed: bool = False) -> Raster:  # noqa: B008  (frozen)
    """A palette's colours stand for its indices, unless those are asked for."""
    path, extension = split(path)
    found = _format_of(path)
    if extension and found.name != "FITS":
        raise InputError(f"{path} is not a FITS file, so it has no extension [{extension}].")
    try:
        geographic = found.module in ("tiff", "png", "pictures") and sidecars(path)
        if geographic or (found is TIFF and _module(TIFF).needs_gdal(path)):
            found = GDAL
        raster: Raster = _module(found).read(path, limits, *[extension] * bool(extension))
    except (InputError, MemoryError):
        raise
    except Exception as error:  # decoders raise every kind of error on damaged files
        cause = " ".join(str(error.__cause__ or error).split()).rstrip(".")
        raise InputError(f"{path} cannot be read as {found.name}: {cause}.") from error
    if raster.dtype.kind not in "biuf":
        raise InputError(f"{path} holds values of type {raster.dtype}, which are not real numbers.")
    return raster if indexed else in_colours(raster)


def for_output(path: Path, metadata: Metadata = Metadata()) -> Format:  # noqa: B008  (frozen)
    found = BY_SUFFIX.get(suffix(path))
    if found is None or found.dtypes == () or suffix(path).endswith(".fz"):
        suffixes = ", ".join(each.suffixes[0] for each in FORMATS if each.dtypes != ())
        raise InputError(f"Cannot write {path}: its suffix must name a format ({suffixes}).")
    if found is TIFF and (metadata.masked or any(getattr(metadata, name) is not None for name in _GEO - {"palette"})):
        found = GEOTIFF
    _module(found)  # a missing extra is an error now, not after the work
    return found


def write(path: Path, raster: Raster) -> list[str]:
    """Returns the names of the metadata that the format could not hold."""
    chosen, metadata = for_output(path, raster.metadata), raster.metadata
    chosen.check(path, raster.pages[0].shape, raster.dtype, len(raster.pages))
    if metadata.profile and metadata.profile[16:20] == b"GRAY" and suffix(path) in (".webp", ".ppm"):
        metadata = replace(metadata, profile=None).losing("grey ICC profile")
    if metadata.palette is not None and raster.dtype != "u1":
        metadata = replace(metadata, palette=None).losing("palette")
    if raster.invalid is not None and chosen is not GEOTIFF:
        metadata = metadata.losing("mask band")
    with atomic.writing(path) as file:
        _module(chosen).write(file, replace(raster, metadata=metadata), suffix(path))
    return metadata.dropped(chosen.metadata)
