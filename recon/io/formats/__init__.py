"""The image formats. Each module offers `read(path, limits)` and `write(file, raster, suffix)`.

A file is read by what it holds and written by its suffix. A module is imported only when its format is met.
"""

import importlib
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from recon.common import MAX_CHANNELS, Advice, InputError
from recon.io import atomic
from recon.io.formats.sidecars import sidecars
from recon.io.raster import Limits, Metadata, Raster, from_inks, in_colours

_NONE = Metadata()


@dataclass(frozen=True)
class Format:
    name: str
    module: str  # The module of this package that reads and writes it.
    suffixes: tuple[str, ...]
    signatures: tuple[bytes, ...]  # A file starts with one of these.
    dtypes: tuple[str, ...] | None  # None for any; empty if it is only read
    channels: tuple[int, ...] = tuple(range(1, MAX_CHANNELS + 1))
    metadata: frozenset[str] = frozenset()  # The entries of `Metadata` that it holds.
    stacks: bool = False
    longest: int = 2**31 - 1  # The longest side that it holds, in pixels.
    selects: bool = False  # Whether FILE[...] picks one of its images, which `read` then takes as a third argument.
    brands: tuple[bytes, ...] = ()  # A file that starts with an ftyp box names one of these in it.
    inks: bool = False  # Whether it holds CMYK.

    def holds(self, dtype: np.dtype[Any]) -> bool:
        return self.dtypes is None or dtype.name in self.dtypes

    def check(
        self, path: Path, shape: tuple[int, ...], dtype: np.dtype[Any], pages: int, metadata: Metadata = _NONE
    ) -> None:
        """Refuse pages of `shape` (height, width, channels) that this format would have to cut."""
        if not self.holds(dtype):
            types = " or ".join(each for each in self.dtypes or () if each != "bool")
            other = "" if self.module == "gdal" else " Write a TIFF instead."
            rounding = Advice(f"--dtype {types} would round and clip the values.", ("--dtype",))
            raise InputError(f"{path}: {self.name} cannot hold {dtype}.{other}", rounding)
        if shape[2] - metadata.inks not in self.channels:  # Four inks take the place of three colours.
            excess = f"{shape[2]} channels"
        elif pages > 1 and not self.stacks and not (metadata.animation and "animation" in self.metadata):
            excess = f"a stack of {pages} pages"
        elif max(shape[:2]) > self.longest:
            excess = f"more than {self.longest} pixels a side"
        else:
            return
        raise InputError(f"{path}: {self.name} cannot hold {excess}. Write a TIFF instead.")


_PHOTO = frozenset({"profile", "dpi", "exif", "xmp"})
_ANIMATED = _PHOTO - {"dpi"} | {"animation"}
_CAPTIONED = _PHOTO | {"iptc", "photoshop"}
_GEO = frozenset({"nodata", "placement", "georeferencing", "bands", "gdal_tags", "palette"})
_NUMBERS = (*(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")), "float32", "float64")
_PLAIN = ("uint8", "uint16", "bool")
_FITS = (".fits", ".fit", ".fts")
PNG = Format(
    "PNG",
    "png",
    (".png",),
    (b"\x89PNG",),
    _PLAIN,
    (1, 2, 3, 4),
    _PHOTO | {"png_chunks", "placement", "palette", "animation"},
)
TIFF = Format(
    "TIFF",
    "tiff",
    (".tif", ".tiff", ".btf", ".tf8", ".gtiff"),
    (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
    None,
    stacks=True,
    metadata=_CAPTIONED | {"tiff_tags", "axes", "described", "palette", "largest"},
    inks=True,
    selects=True,
)
GEOTIFF = replace(TIFF, name="GeoTIFF", module="gdal", dtypes=_NUMBERS, metadata=_GEO | {"dpi", "largest"}, inks=False)
JPEG = Format(
    "JPEG",
    "jpeg",
    (".jpg", ".jpeg", ".jpe", ".jfif"),
    (b"\xff\xd8\xff",),
    ("uint8",),
    (1, 3),
    _CAPTIONED | {"comment"},
    longest=65500,
    inks=True,
)
AVIF = Format(
    "AVIF",
    "pictures",
    (".avif",),
    (),
    ("uint8", "uint16"),
    (1, 2, 3, 4),
    _ANIMATED,
    longest=32768,
    brands=(b"avif", b"avis"),
)
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx")
_ELEVATION_MODELS = (".hgt", ".dem", ".dt0", ".dt1", ".dt2")
_RAW_BANDS = (".bil", ".bip", ".bsq", ".flt")
GDAL = Format(
    "a GDAL raster", "gdal", (".asc", ".grd", ".img", ".jp2", ".j2k", *_ELEVATION_MODELS, *_RAW_BANDS), (), ()
)
NETCDF = Format(
    "NetCDF",
    "netcdf",
    (".nc", ".nc4", ".cdf"),
    (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF"),
    None,
    stacks=True,
    metadata=frozenset({"netcdf", "georeferencing", "bands"}),
    selects=True,
)
FORMATS = (
    PNG,
    TIFF,
    Format(
        "FITS",
        "fits",
        (*_FITS, *(each + packing for packing in (".gz", ".fz") for each in _FITS)),
        (b"SIMPLE  =", b"\x1f\x8b"),
        _NUMBERS,
        stacks=True,
        metadata=frozenset({"fits", "nodata", "placement"}),
        selects=True,
    ),
    NETCDF,
    Format("NPY", "npy", (".npy",), (b"\x93NUMPY",), None, stacks=True),
    JPEG,
    Format("WebP", "pictures", (".webp",), (b"RIFF",), ("uint8",), (1, 2, 3, 4), _ANIMATED, longest=16383),
    AVIF,
    Format("HEIC", "heic", (".heic", ".heif", ".hif"), (), (), brands=_HEIC_BRANDS),
    Format("BMP", "pictures", (".bmp",), (b"BM",), ("uint8", "bool"), (1, 3), frozenset({"dpi"})),
    Format("GIF", "pictures", (".gif",), (b"GIF8",), ()),
    Format("PNM", "pnm", (".pnm", ".ppm"), (b"P3", b"P6"), _PLAIN, (1, 3), frozenset({"largest"})),
    Format("PGM", "pnm", (".pgm",), (b"P2", b"P5"), _PLAIN, (1,), frozenset({"largest"})),
    Format("PBM", "pictures", (".pbm",), (b"P1", b"P4"), ("bool", "uint8"), (1,)),
    GDAL,
)
VIDEOS = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".mts")  # These are refused.
# Cameras' raw files are refused by their suffix, as most would pass for a TIFF that holds only their preview.
CAMERA_RAW = (
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".iiq", ".kdc", ".mef", ".mos", ".mrw", ".nef"),
    *(".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".x3f"),
)
# These suffixes name pictures too. In a folder they are tried, so that one which cannot be read is a named failure.
OTHER_PICTURES = (
    *(".apng", ".avifs", ".czi", ".dcm", ".dds", ".dib", ".exr", ".heics", ".jpf", ".jpx", ".jxl", ".jxr", ".lif"),
    *(".lsm", ".mpo", ".nd2", ".pam", ".pcx", ".pfm", ".psb", ".psd", ".qoi", ".tga", ".xcf", ".xisf"),
)
BY_SUFFIX = {suffix: each for each in FORMATS for suffix in each.suffixes}


def split(path: Path) -> tuple[Path, str | None]:
    """Split `FILE[NAME]` into the file, and the name of a page, extension or variable."""
    match = re.fullmatch(r"(.+)\[([^\[\]]+)\]", str(path))
    return (Path(match[1]), match[2].strip()) if match and not os.path.lexists(path) else (path, None)


def suffix(path: Path) -> str:
    """Return the suffix in lower case. That of a compressed FITS file has two parts."""
    name = split(path)[0]
    double = "".join(name.suffixes[-2:]).lower()
    return double if double in BY_SUFFIX else name.suffix.lower()


def stem(path: Path) -> str:
    name = split(path)[0].name
    return name[: len(name) - len(suffix(path))]


def is_image(path: Path) -> bool:
    """Whether a file met in a folder is meant as an image."""
    known = suffix(path) in (*BY_SUFFIX, *CAMERA_RAW, *OTHER_PICTURES)
    return known and not path.name.startswith(".") and path.is_file()


def _module(of: Format) -> Any:
    return importlib.import_module(f"{__name__}.{of.module}")


def _format_of(path: Path) -> Format:
    with atomic.os_errors("read", path), path.open("rb") as file:
        start = file.read(64)
    if suffix(path) in VIDEOS:
        advice = f"Turn it into frames, as in `ffmpeg -i {path.name} frames/%05d.png`, and fill those with --series."
        raise InputError(f"{path} is a video, which recon does not decode.", Advice(advice, ("--series",)))
    if suffix(path) in CAMERA_RAW:
        raise InputError(f"{path} is a camera's raw file, which recon does not develop. Export it as a TIFF.")
    brands = start[8 : int.from_bytes(start[:4])] if start[4:8] == b"ftyp" else b""
    raw = suffix(path) in (*GDAL.suffixes, ".txt")  # Its first two bytes may be another format's by chance.
    for each in FORMATS:
        if any(start.startswith(signature) and (len(signature) > 2 or not raw) for signature in each.signatures):
            return each
        if any(brand in brands for brand in each.brands):
            return each
    if not raw:
        names = ", ".join(each.name for each in FORMATS)
        raise InputError(f"{path} is empty." if not start else f"{path} is not an image in a known format ({names}).")
    return GDAL


def _identified(path: Path) -> tuple[Path, Format, list[str]]:
    """Return the file, its format, and the page or extension that the path names in brackets, if any."""
    path, chosen = split(path)
    found = _format_of(path)
    if chosen and not found.selects:
        raise InputError(f"{path} is not a TIFF, FITS or NetCDF file, so it has no page or extension [{chosen}].")
    return path, found, [chosen] if chosen else []


@contextmanager
def _decoder_errors(path: Path, found: Format) -> Iterator[None]:
    """Turn a decoder's error into an `InputError`. Decoders raise every kind of error on damaged files."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error.__cause__ or error).split()).rstrip(".")
        raise InputError(f"{path} cannot be read as {found.name}: {cause}.") from error


def _decoded(path: Path, found: Format, limits: Limits, chosen: list[str]) -> Raster:
    """Read a file and its sidecars. Those add to the metadata, and never change how the pixels are read."""
    if found is TIFF and _module(TIFF).needs_gdal(path, *chosen):
        found = GEOTIFF
    raster: Raster = _module(found).read(path, limits, *chosen)
    # GDAL reads no sidecar for a page that is named.
    if (found.module in ("tiff", "png", "jpeg", "pictures", "pnm") or (found is GEOTIFF and chosen)) and sidecars(path):
        raster = _module(GDAL).with_sidecars(raster, path)
    return raster


def read(path: Path, limits: Limits = Limits(), indexed: bool = False, inks: bool = False) -> Raster:  # noqa: B008
    """Read an image file. A palette's indices become colours unless `indexed` is set, and CMYK unless `inks` is."""
    path, found, chosen = _identified(path)
    with _decoder_errors(path, found):
        raster = _decoded(path, found, limits, chosen)
    if raster.dtype.kind not in "biuf":
        raise InputError(f"{path} holds values of type {raster.dtype}, which are not real numbers.")
    raster = raster if inks and not _needs_geotiff(raster.metadata) else from_inks(raster)
    return raster if indexed else in_colours(raster)


def pixel_count(path: Path) -> int:
    """Return how many pixels an image file has, by its header. No pixel is decoded."""
    path, found, chosen = _identified(path)
    with _decoder_errors(path, found):
        return int(_module(found).pixel_count(path, *chosen))


def _needs_geotiff(metadata: Metadata) -> bool:
    return metadata.masked or any(getattr(metadata, name) is not None for name in _GEO - {"palette"})


def for_output(path: Path, metadata: Metadata = Metadata()) -> Format:  # noqa: B008  (frozen)
    """Choose the format by the suffix. A TIFF becomes a GeoTIFF if the `metadata` need one."""
    found = BY_SUFFIX.get(suffix(path))
    if found is None or found.dtypes == () or suffix(path).endswith(".fz"):
        suffixes = ", ".join(each.suffixes[0] for each in FORMATS if each.dtypes != ())
        raise InputError(f"Cannot write {path}: its suffix must name a format ({suffixes}).")
    if found is TIFF and _needs_geotiff(metadata):
        found = GEOTIFF
    _module(found)  # A missing extra must be an error now, not after the work.
    return found


def _is_depth(largest: int, dtype: np.dtype[Any]) -> bool:
    """Whether `largest` is 2ⁿ − 1, for a depth of n > 1 bits that a TIFF reader would read into `dtype`."""
    return not largest & (largest + 1) and largest > 1 and np.min_scalar_type(largest) == dtype


def write(path: Path, raster: Raster) -> list[str]:
    """Write an image file, and return the names of the metadata that the format could not hold."""
    chosen = for_output(path, raster.metadata)
    raster = raster if chosen.inks else from_inks(raster)
    metadata, held = raster.metadata, chosen.metadata
    chosen.check(path, raster.pages[0].shape, raster.dtype, len(raster.pages), metadata)
    if chosen is JPEG:
        metadata = _module(JPEG).fitted(metadata)
    if chosen is AVIF and raster.dtype == "u2":  # The library that writes more than 8 bits takes no metadata.
        held = frozenset()
    if chosen is NETCDF and not metadata.netcdf:
        raise InputError(f"Cannot write {path}: a NetCDF result is its NetCDF input, filled. Write a TIFF instead.")
    if metadata.profile and metadata.profile[16:20] == b"GRAY" and suffix(path) in (".webp", ".avif", ".ppm"):
        metadata = replace(metadata, profile=None).losing("grey ICC profile")
    if metadata.palette is not None and raster.dtype != "u1":
        metadata = replace(metadata, palette=None).losing("palette")
    if metadata.largest and chosen.module != "pnm" and not _is_depth(metadata.largest, raster.dtype):
        metadata = replace(metadata, largest=None).losing("bit depth")
    if metadata.rgb is not None and raster.channels in (2, 4) and not (raster.alpha or chosen.stacks or metadata.inks):
        metadata = metadata.losing("extra sample, which becomes transparency")
    if raster.invalid is not None and chosen is not GEOTIFF:
        metadata = metadata.losing("mask band")
    with atomic.writing(path) as file:
        _module(chosen).write(file, replace(raster, metadata=metadata), suffix(path))
    return metadata.dropped(held)


def can_copy(source: Path, path: Path) -> bool:
    """Whether `source` is a whole picture file, with nothing beside it, in the format that `path` names."""
    chosen = for_output(path)
    is_picture = chosen.module in ("png", "jpeg", "pictures", "tiff")
    return is_picture and source.is_file() and not sidecars(source) and _format_of(source) is chosen


def copy(source: Path, path: Path) -> None:
    with atomic.writing(path) as file, source.open("rb") as original:
        shutil.copyfileobj(original, file)
