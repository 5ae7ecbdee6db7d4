"""An image file's pixels and metadata, whatever its format."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from recon.common import MAX_CHANNELS, MAX_PIXELS, Advice, Array, Grid, InputError
from recon.grids.casting import Storage
from recon.grids.mapped import Reindexed, mapped
from recon.grids.units import Units
from recon.options import Settings

EVERYTHING = (slice(None), slice(None))


@dataclass(frozen=True)
class Limits:
    pixels: int = MAX_PIXELS  # All pages together may have this many.
    in_memory: int = 2**28  # An array of more bytes stays on disk, where the format allows.

    @classmethod
    def of(cls, settings: Settings) -> "Limits":
        return cls(settings["max_pixels"], int(settings["max_memory"]) // 32)

    def check(self, path: Path | str, height: int, width: int, channels: int = 1, pages: int = 1) -> None:
        """Refuse an image that is too large or empty. Call this with the header's figures, before decoding."""
        if height * width * pages > self.pixels:
            size = f"{width} x {height}" + (f" x {pages}" if pages > 1 else "")
            size = size if len(size) < 60 else "far too many"
            advice = Advice("Raise it with --max-pixels.", ("--max-pixels",))
            raise InputError(f"{path} has {size} pixels, past the limit of {self.pixels}.", advice)
        if channels > MAX_CHANNELS:
            raise InputError(f"{path} has {channels} channels; the limit is {MAX_CHANNELS}.")
        if not height * width * channels * pages:
            raise InputError(f"{path} holds no pixels.")


@dataclass(frozen=True)
class Placement:
    """The coordinates of the image's top-left corner, and their change from one column and one row to the next."""

    x: float
    y: float
    step_x: float
    step_y: float


@dataclass(frozen=True)
class Packing:
    """How a file stores the values that were read from it: value = stored · scale + offset."""

    dtype: np.dtype[Any]
    scale: float = 1.0
    offset: float = 0.0
    valid: tuple[float, float] = (-math.inf, math.inf)  # These are stored values, before unpacking.
    fill_values: tuple[float, ...] = ()  # These are stored values, before unpacking.

    def within(self, low: float, high: float) -> tuple[float, float]:
        """Return the least and the largest value from `low` to `high` that the file can store."""
        first, last = sorted((each - self.offset) / self.scale for each in (low, high))
        if self.dtype.kind != "f":  # A bound that can be stored exactly must not be lost to rounding.
            first, last = first - 1e-6, last + 1e-6
        ends = Storage(self.dtype, (max(first, self.valid[0]), min(last, self.valid[1])), self.fill_values).ends
        least, largest = sorted(each * self.scale + self.offset for each in ends)
        return least, largest


@dataclass(frozen=True)
class Animation:
    durations: tuple[float, ...]  # Each frame is shown for this many milliseconds.
    plays: int = 0  # It is played this many times, or for ever if this is 0.


def spans_globe(width: int, step: float) -> bool:
    """Whether `width` columns of `step` degrees go round the globe. The last may repeat the first."""
    return -0.1 < width - 360 / (abs(step) or math.nan) < 1.1


def _named(name: str) -> Any:
    """Declare an entry of `Metadata` that a warning calls `name` if the output cannot hold it."""
    return field(default=None, metadata={"name": name})


@dataclass(frozen=True)
class Metadata:
    """What a file holds besides its pixels. An entry is None if it is absent. A format writes those that it can."""

    profile: bytes | None = _named("ICC profile")
    dpi: tuple[float, float] | None = _named("resolution")
    exif: bytes | None = _named("EXIF")
    xmp: bytes | None = _named("XMP")
    iptc: bytes | None = _named("IPTC")
    photoshop: bytes | None = _named("Photoshop's paths and rights")  # These are resources, as a file holds them.
    comment: bytes | None = _named("comment")
    animation: Animation | None = _named("frame durations")
    nodata: float | None = _named("nodata value")
    placement: Placement | None = _named("pixel size")
    georeferencing: dict[str, Any] | None = _named("georeferencing")  # It has crs, transform, gcps and rpcs.
    bands: dict[str, list[Any]] | None = _named("scales, units or names of the bands")  # The keys are rasterio's.
    gdal_tags: list[dict[str, str]] | None = _named("GDAL tags")  # The file's come first, then each band's.
    palette: "Array | None" = _named("palette")  # (entries, 4) in 8 bits. The pixels are then indices.
    tiff_tags: tuple[Any, ...] | None = _named("descriptive TIFF tags")
    axes: dict[str, Any] | None = _named("axes and spacing")  # These are keywords of `tifffile.imwrite`.
    png_chunks: tuple[tuple[bytes, bytes], ...] | None = _named("PNG text and colour chunks")
    fits: Any = _named("FITS header and other units")
    netcdf: Any = _named("NetCDF attributes and other variables")
    described: dict[str, Any] | None = _named("description")  # tifffile stores these entries as JSON.
    largest: int | None = _named("bit depth")  # The largest value, where the file's depth is less than its type's.
    later: tuple["Metadata", ...] = ()  # The later pages' metadata, if each page has a place and tags of its own.
    rgb: bool | None = None  # Whether the first three channels are colours, if the file says.
    inks: bool = False  # Whether the first four channels are cyan, magenta, yellow and black, with 0 for no ink.
    jpeg: bytes | None = field(default=None, repr=False)  # The JPEG that was read, whose blocks a result can keep.
    planar: bool = False  # Whether a TIFF stores each channel as a plane of its own.
    inverted: str | None = None  # The type of a TIFF's values, if it has white at 0 and they were inverted on reading.
    mosaic: int = 1  # The side of the square in which a camera's colour filter repeats.
    labels: bool = False  # Whether the file says that its values are classes.
    wraps: bool = False  # Whether it spans 360° of longitude.
    packing: "Packing | None" = None
    lost: tuple[str, ...] = ()  # What no output can hold, or what describes the old pixels.
    compression: str | None = None  # The name of a TIFF's compression, in lower case.
    lossy: bool = False
    masked: bool = False  # Whether a mask band marks what is missing.

    def of_page(self, page: int) -> "Metadata":
        return self.later[page - 1] if page and self.later else self

    def losing(self, *names: str) -> "Metadata":
        return replace(self, lost=(*self.lost, *names))

    def dropped(self, held: frozenset[str]) -> list[str]:
        """Name what is lost in a format that holds only the entries in `held`."""
        present = [each for each in fields(self) if each.metadata and getattr(self, each.name) is not None]
        names = [each.metadata["name"] for each in present if each.name not in held]
        return list(dict.fromkeys([*names, *self.lost]))


@dataclass(frozen=True, eq=False)
class Raster:
    pages: Sequence[Grid]  # Each is (height, width, channels), upright, in native byte order.
    alpha: bool = False  # Whether the last channel is opacity.
    metadata: Metadata = Metadata()
    stack: tuple[int, ...] = ()  # The shape of the axes that number the pages.
    channel_axis: bool = False  # Whether the file has one even for a single channel.
    invalid: Sequence[Grid] | None = None  # What GDAL takes as missing on each page, (height, width, 1 or channels).
    stack_axes: str = ""  # The file may name them: T is time, Z depth, C channels, R places, and Q unknown.
    orientation: int = 1  # The stored pixels were turned upright by this EXIF orientation.
    coordinates: Mapping[int, Sequence[float]] = field(default_factory=dict)  # Each axis may have times or depths.

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.pages[0].dtype

    @property
    def channels(self) -> int:
        return self.pages[0].shape[2]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape as NumPy users know it, without a channel axis if there is only one channel."""
        return self.stack + self.pages[0].shape[: 3 if self.channels > 1 or self.channel_axis else 2]

    @property
    def place(self) -> dict[str, Any]:
        """The georeferencing, which is empty if there is none."""
        return self.metadata.georeferencing or {}

    @property
    def row_step(self) -> float:
        """The change of the northing from one row to the next; 0 if the raster has no place."""
        transform = self.place.get("transform")
        return transform[4] if transform else 0.0

    @property
    def _along(self) -> int | None:
        """The axis on which pages are neighbours: time if there is such an axis, or else the longest."""
        letters = self.stack_axes if len(self.stack_axes) == len(self.stack) else "Q" * len(self.stack)
        axes = [axis for axis, letter in enumerate(letters) if letter not in "CR"]
        return max(axes, key=lambda a: (self.stack[a] > 1, letters[a] == "T", self.stack[a]), default=None)

    def lines(self) -> list[list[int]]:
        """Group the pages' numbers into series of neighbours."""
        if self._along is None:
            return [[page] for page in range(len(self.pages))]
        numbers = np.moveaxis(np.arange(len(self.pages)).reshape(self.stack), self._along, -1)
        return list(numbers.reshape(-1, self.stack[self._along]).tolist())

    def position(self, page: int) -> float | None:
        """Return a page's time or depth among its neighbours, if the file gives it."""
        if self._along is None or self._along not in self.coordinates:
            return None
        return float(self.coordinates[self._along][int(np.unravel_index(page, self.stack)[self._along])])

    def units(self, page: int) -> Units:
        metadata = self.metadata.of_page(page)
        bands, plain = metadata.bands or {}, Units()
        scales = tuple(each or 1.0 for each in bands.get("scales", plain.scales))[: self.channels]
        offsets = tuple(bands.get("offsets", plain.offsets))[: self.channels]
        is_picture = self.dtype.kind == "u" and set(scales) == {1} and not metadata.georeferencing and not metadata.fits
        return Units(scales, offsets, metadata.largest or float(np.iinfo(self.dtype).max) if is_picture else None)

    def array(self) -> Array:
        return np.reshape([page[EVERYTHING] for page in self.pages], self.shape)


def placed_apart(first: Raster, second: Raster) -> bool:
    """Whether their georeferencing differs by more than rounding."""
    own, theirs = first.place, second.place
    if own.keys() != theirs.keys() or own.get("crs") != theirs.get("crs") or own.get("rpcs") != theirs.get("rpcs"):
        return True
    points = [[(each.row, each.col, each.x, each.y) for each in place.get("gcps", ())] for place in (own, theirs)]
    size = max(first.pages[0].shape[:2])
    corners = np.array([(0, size, 0), (0, 0, size), (1, 1, 1)])
    ours, other = (np.reshape(place.get("transform", np.eye(2, 3)), (2, 3)) for place in (own, theirs))
    back = np.linalg.lstsq(ours[:2, :2], (other - ours)[:2] @ corners)[0]  # The corners' shifts, in pixels.
    return points[0] != points[1] or bool(np.abs(back).max() > 1e-3)


def rows_like(raster: Raster, other: Raster) -> Raster:
    """Turn `raster` upside down if one of the two runs from north to south, and the other from south to north."""
    return upside_down(raster) if raster.row_step * other.row_step < 0 else raster


def upside_down(raster: Raster) -> Raster:
    """Reverse the rows of a georeferenced raster, so that each keeps its place on the map."""
    height, width = raster.pages[0].shape[:2]
    a, b, c, d, e, f = raster.place["transform"][:6]

    def turned(pages: Sequence[Grid]) -> list[Grid]:
        return [Reindexed(page, np.arange(height)[::-1], np.arange(width)) for page in pages]

    place = raster.place | {"transform": (a, -b, c + b * height, d, -e, f + e * height)}
    metadata = replace(raster.metadata, georeferencing=place)
    invalid = raster.invalid and turned(raster.invalid)
    return replace(raster, pages=turned(raster.pages), invalid=invalid, metadata=metadata)


def in_colours(raster: Raster) -> Raster:
    """Replace the indices of a raster that has a palette by their colours."""
    palette = raster.metadata.palette
    if palette is None:
        return raster
    alpha = raster.invalid is None and bool(palette[:, 3].min() < 255)
    table = np.pad(palette[:, : 3 + alpha], ((0, 2 ** (8 * raster.dtype.itemsize)), (0, 0)))
    pages = [mapped(page, lambda indices: table[indices[..., 0].astype(int)]) for page in raster.pages]
    return replace(raster, pages=pages, alpha=alpha, metadata=replace(raster.metadata, palette=None, nodata=None))


def from_inks(raster: Raster) -> Raster:
    """Replace a raster's inks, if it has some, by RGB. No colour profile is applied."""
    metadata = raster.metadata
    if not metadata.inks:
        return raster
    largest = metadata.largest or np.iinfo(raster.dtype).max

    def colours(inks: Array) -> Array:
        light = np.rint((largest - inks[..., :3]) * (1 - inks[..., 3:4] / largest)).astype(inks.dtype)
        return np.dstack([light, inks[..., 4:]])

    metadata = metadata.losing("CMYK inks", *["CMYK profile"] * bool(metadata.profile))
    metadata = replace(metadata, inks=False, profile=None, jpeg=None)
    return replace(raster, pages=[mapped(page, colours) for page in raster.pages], metadata=metadata)


def animated(raster: Raster, animation: Animation) -> Raster:
    """Make a raster's pages, if there are several, the frames of an animation."""
    if len(raster.pages) == 1:
        return raster
    starts = np.cumsum([0, *animation.durations[:-1]]).tolist()
    metadata = replace(raster.metadata, animation=animation)
    return replace(raster, metadata=metadata, stack=(len(raster.pages),), coordinates={0: starts})


def opaque_value(largest: float, dtype: np.dtype[Any]) -> float:
    """Guess full opacity from an alpha channel's `largest` value: 12 bits may be stored in 16, and 8 in floats."""
    if dtype.kind in "fb":
        return 1.0 if largest <= 1 else 255.0 if largest <= 255 else largest
    return largest if largest in (255, 1023, 4095, 16383) else float(np.iinfo(dtype).max)


def native(array: Array) -> Array:
    """Convert to the machine's byte order."""
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def as_page(array: Array) -> Array:
    return native(array if array.ndim == 3 else array[..., None])


def upright(page: Array, orientation: int) -> Array:
    """Turn a page as an EXIF or TIFF orientation of 1 to 8 asks."""
    turned = page.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else page
    row_step = -1 if orientation in (3, 4, 7, 8) else 1
    column_step = -1 if orientation in (2, 3, 6, 7) else 1
    return turned[::row_step, ::column_step]


def as_stored(page: Array, orientation: int) -> Array:
    """Undo `upright`. The two quarter turns undo each other, and every other orientation undoes itself."""
    return upright(page, {6: 8, 8: 6}.get(orientation, orientation))
