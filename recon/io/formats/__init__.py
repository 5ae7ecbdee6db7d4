"""The image formats. Each module offers `read(path, limits)` and `write(file, raster)`.

A file is read by what it holds and written by its suffix. A module is imported only when its format is met.
"""

import importlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from recon.common import MAX_CHANNELS, InputError
from recon.io import atomic
from recon.io.raster import Limits, Raster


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
            advice = f"Write a TIFF, or choose --dtype {types}, which rounds and clips the values."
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
_FITS_TYPES = (*(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")), "float32", "float64")
FORMATS = (
    Format(
        "PNG",
        "png",
        (".png",),
        (b"\x89PNG",),
        ("uint8", "uint16", "bool"),
        (1, 2, 3, 4),
        _PHOTO | {"png_chunks", "placement"},
    ),
    Format(
        "TIFF",
        "tiff",
        (".tif", ".tiff"),
        (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
        None,
        stacks=True,
        metadata=frozenset({"profile", "dpi", "xmp", "nodata", "placement", "georeferencing", "tiff_tags"}),
    ),
    Format(
        "FITS",
        "fits",
        (".fits", ".fit", ".fts"),
        (b"SIMPLE  =", b"\x1f\x8b"),
        _FITS_TYPES,
        stacks=True,
        metadata=frozenset({"fits", "nodata", "placement"}),
    ),
    Format("NPY", "npy", (".npy",), (b"\x93NUMPY",), None, stacks=True),
    Format("JPEG", "pillow", (".jpg", ".jpeg"), (b"\xff\xd8\xff",), ("uint8",), (1, 3), _PHOTO, longest=65500),
    Format("WebP", "pillow", (".webp",), (b"RIFF",), ("uint8",), (1, 2, 3, 4), _PHOTO - {"dpi"}, longest=16383),
    Format("BMP", "pillow", (".bmp",), (b"BM",), ("uint8", "bool"), (1, 3), frozenset({"dpi"})),
    Format("GIF", "pillow", (".gif",), (b"GIF8",), ()),
    Format(
        "PNM",
        "pnm",
        (".pnm", ".pgm", ".ppm", ".pbm"),
        tuple(b"P%d" % kind for kind in range(1, 7)),
        ("uint8", "uint16", "bool"),
        (1, 3),
        frozenset({"largest"}),
    ),
)
BY_SUFFIX = {suffix: each for each in FORMATS for suffix in each.suffixes}


def is_image(path: Path) -> bool:
    """Whether a file met in a folder is meant as an image."""
    return path.suffix.lower() in BY_SUFFIX and not path.name.startswith(".") and path.is_file()


def _module(of: Format) -> Any:
    return importlib.import_module(f"{__name__}.{of.module}")


def read(path: Path, limits: Limits = Limits()) -> Raster:  # noqa: B008  (frozen)
    try:
        with path.open("rb") as file:
            start = file.read(16)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    found = next((each for each in FORMATS if start.startswith(each.signatures)), None)
    if found is None:
        names = ", ".join(each.name for each in FORMATS)
        raise InputError(f"{path} is empty." if not start else f"{path} is not an image in a known format ({names}).")
    try:
        raster: Raster = _module(found).read(path, limits)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # decoders raise every kind of error on damaged files
        raise InputError(
            f"{path} cannot be read as {found.name}: {' '.join(str(error).split()).rstrip('.')}."
        ) from error
    if raster.dtype.kind not in "biuf":
        raise InputError(f"{path} holds values of type {raster.dtype}, which are not real numbers.")
    return raster


def for_output(path: Path) -> Format:
    found = BY_SUFFIX.get(path.suffix.lower())
    if found is None or found.dtypes == ():
        suffixes = ", ".join(each.suffixes[0] for each in FORMATS if each.dtypes != ())
        raise InputError(f"Cannot write {path}: its suffix must name a format ({suffixes}).")
    _module(found)  # a missing extra is an error now, not after the work
    return found


def write(path: Path, raster: Raster) -> list[str]:
    """Returns the names of the metadata that the format could not hold."""
    chosen = for_output(path)
    chosen.check(path, raster.pages[0].shape, raster.dtype, len(raster.pages))
    options = {"name": chosen.name} if chosen.module == "pillow" else {}
    with atomic.writing(path) as file:
        _module(chosen).write(file, raster, **options)
    return raster.metadata.dropped(chosen.metadata)
