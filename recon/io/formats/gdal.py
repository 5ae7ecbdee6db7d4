"""Georeferenced rasters, through rasterio. What is valid, and what the bands mean, is what GDAL says."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.windows import Window

from recon.common import Array, InputError, strips
from recon.grids.mapped import mapped
from recon.io.disk import allocate
from recon.io.formats.sidecars import sidecars
from recon.io.raster import Limits, Metadata, Raster, spans_globe, upright, upside_down

# None of these follows a name in the file to another one's pixels, as VRT and the web services do.
DRIVERS = (
    *("GTiff", "PNG", "JPEG", "BMP", "GIF", "WEBP", "PNM", "JP2OpenJPEG", "HFA", "SRTMHGT", "USGSDEM", "DTED"),
    *("AAIGrid", "GRASSASCIIGrid", "XYZ", "GSAG", "GSBG", "GS7BG", "ENVI", "EHdr", "ROI_PAC"),
)
PLAIN_BAND = {"scales": 1.0, "offsets": 0.0, "units": None, "descriptions": None}  # These are a band's defaults.
LOSSLESS = ("lzw", "deflate", "zstd", "packbits", "lzma")  # These compressions are kept. Others become deflate.
# Metadata in GDAL's other namespaces is dropped. A warning calls these by plainer names.
OTHER_METADATA = {"COLOR_PROFILE": "ICC profile", "xml:XMP": "XMP", "xml:ESRI": "ESRI metadata"}
STRUCTURE = ("IMAGE_STRUCTURE", "DERIVED_SUBDATASETS", "SUBDATASETS", "RPC")  # These namespaces need no warning.
CACHE_BYTES = 2**26  # GDAL may cache this much of a file's blocks.


@contextmanager
def _gdal(path: Path | str, **options: Any) -> Iterator[str]:
    """Set up GDAL, and yield a name that it takes for a local file, never for an address."""
    name = os.path.abspath(path)  # noqa: PTH100
    if name != name.encode(errors="replace").decode():
        raise InputError(f"GDAL cannot open {path}, as its name is not UTF-8. Rename it.")
    with warnings.catch_warnings(), rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES, **options):
        warnings.simplefilter("ignore")  # rasterio warns of files without a place, or with both nodata and alpha.
        yield name


@contextmanager
def _opened(path: Path, page: str | None = None, **options: Any) -> Iterator[Any]:
    """Open a file with the safe `DRIVERS`. GDAL would open masks and overviews with any, so they are checked first."""
    with _gdal(path, **options) as name:
        for each in sidecars(Path(name)):
            if each.suffix.lower() in (".msk", ".ovr"):
                rasterio.DatasetReader(str(each), driver=["GTiff", "HFA"]).close()
        with rasterio.DatasetReader(f"GTIFF_DIR:{page}:{name}" if page else name, driver=list(DRIVERS)) as file:
            if any(key.upper() == "OVERVIEW_FILE" for key in file.tags(ns="OVERVIEWS")):
                raise InputError(f"{path} names another file for its overviews, which recon does not open.")
            yield file


def _place(file: Any) -> dict[str, Any] | None:
    (points, their_crs), moved = file.gcps, not file.transform.is_identity
    place = {"crs": file.crs or their_crs, "transform": moved and file.transform[:6], "gcps": points, "rpcs": file.rpcs}
    return {key: value for key, value in place.items() if value} or None


def _band_order(file: Any) -> list[int]:
    """Return the bands' numbers, with alpha last."""
    return sorted(file.indexes, key=lambda band: file.colorinterp[band - 1] == ColorInterp.alpha)


def _metadata(file: Any) -> Metadata:
    order = _band_order(file)
    bands = {name: [getattr(file, name)[band - 1] for band in order] for name in (*PLAIN_BAND, "colorinterp")}
    telling = any(set(bands[name]) != {plain} for name, plain in PLAIN_BAND.items()) or len(order) > 1
    indexed = file.colorinterp[0] == ColorInterp.palette
    every_tag = [file.tags(band) for band in (0, *order)]
    tags = [{key: value for key, value in each.items() if not key.startswith("STATISTICS_")} for each in every_tag]
    lost = [name for name, present in (("statistics", tags != every_tag), ("overviews", file.overviews(1))) if present]
    lost += [OTHER_METADATA.get(name, name) for name in file.tag_namespaces() if name and name not in STRUCTURE]
    bits = int(file.tags(1, "IMAGE_STRUCTURE").get("NBITS", 0)) if file.dtypes[0].startswith("uint") else 0
    return Metadata(
        nodata=file.nodata,
        georeferencing=_place(file),
        bands=bands if telling else None,
        gdal_tags=tags if any(each.keys() - {"AREA_OR_POINT"} or "Point" in each.values() for each in tags) else None,
        palette=np.array(list(file.colormap(1).values()), "u1") if indexed and file.count == 1 else None,
        largest=2**bits - 1 if bits > 1 and not indexed else None,
        lost=tuple(lost),
        compression=file.compression and file.compression.name,
        masked=[MaskFlags.per_dataset] in file.mask_flag_enums,
        wraps=bool(file.crs and file.crs.is_geographic) and spans_globe(file.width, file.transform.a),
    )


def _page_numbers(file: Any) -> list[str]:
    return [match[1] for each in file.subdatasets if (match := re.match(r"GTIFF_DIR:(\d+):", each, re.IGNORECASE))]


def _page(file: Any, limits: Limits) -> Raster:
    order, shape = _band_order(file), (1, *file.shape, file.count)
    marked = any(not {MaskFlags.all_valid, MaskFlags.alpha} & set(flags) for flags in file.mask_flag_enums)
    pages = allocate(shape, file.dtypes[0], limits)
    invalid = allocate(shape, bool, limits) if marked else None
    for window in strips(shape[1:]):
        pages[0][window] = np.moveaxis(file.read(order, window=Window.from_slices(*window)), 0, 2)
        if invalid:
            invalid[0][window] = np.moveaxis(file.read_masks(order, window=Window.from_slices(*window)) == 0, 0, 2)
    return Raster(pages, ColorInterp.alpha in file.colorinterp, _metadata(file), invalid=invalid)


def _ascii_grid(path: Path, limits: Limits, whole: bool) -> Raster:
    """Read an ASCII grid in 64 bits, as GDAL's default of 32 loses digits. `whole` numbers become int32 if they fit."""
    with _opened(path, AAIGRID_DATATYPE="Float64", GRASSASCIIGRID_DATATYPE="Float64") as file:
        raster = _page(file, limits)
    (page,) = raster.pages
    if whole and all(np.abs(page[window]).max() < 2**31 for window in strips(page.shape)):
        return replace(raster, pages=[mapped(page, lambda values: values.astype("i4"))])
    return raster


def _stack(path: Path, numbers: list[str], limits: Limits) -> Raster:
    """Read the pages of a GeoTIFF. They share the limit on memory, and must all be stored alike."""
    rasters, per_page = list[Raster](), replace(limits, in_memory=limits.in_memory // len(numbers))
    for number in numbers:
        with _opened(path, number) as file:
            limits.check(path, file.height, file.width, file.count, len(numbers))
            rasters.append(_page(file, per_page))
    kinds = {
        (each.shape, each.dtype, str(each.metadata.nodata), np.asarray(each.metadata.palette).tobytes())
        for each in rasters
    }
    if len(kinds) > 1:
        advice = f"Name one, as in '{path}[1]'."
        raise InputError(f"The pages of {path} differ in size, type, palette or nodata value. {advice}")
    nothing = np.broadcast_to(False, rasters[0].pages[0].shape)
    invalid = [each.invalid[0] if each.invalid else nothing for each in rasters]
    metadata = replace(rasters[0].metadata, later=tuple(each.metadata for each in rasters[1:]))
    pages, marked = [each.pages[0] for each in rasters], any(each.invalid for each in rasters)
    return Raster(pages, rasters[0].alpha, metadata, (len(pages),), invalid=invalid if marked else None)


def pixel_count(path: Path) -> int:
    with _opened(path) as file:
        return int(file.height * file.width)


def read(path: Path, limits: Limits, page: str | None = None) -> Raster:
    with _opened(path, page) as file:
        limits.check(path, file.height, file.width, file.count)
        if file.driver in ("AAIGrid", "GRASSASCIIGrid"):
            return _ascii_grid(path, limits, file.dtypes[0] == "int32")
        numbers = [] if page else _page_numbers(file)
        raster = _stack(path, numbers, limits) if numbers else _page(file, limits)
    width, first = raster.pages[0].shape[1], raster.metadata
    later = tuple(_with_projection(_with_place_of(first, each), path, width) for each in first.later)
    return replace(raster, metadata=replace(_with_projection(first, path, width), later=later))


def _with_place_of(first: Metadata, page: Metadata) -> Metadata:
    """Give a later page without a place that of the first. GDAL applies a world file to the first page alone."""
    return page if page.georeferencing else replace(page, georeferencing=first.georeferencing)


def _with_projection(metadata: Metadata, path: Path, width: int) -> Metadata:
    """Add a world file's coordinate system from the .prj file, which GDAL reads only for some formats."""
    place = metadata.georeferencing or {}
    files = [each for each in sidecars(path) if each.suffix.lower() == ".prj"]
    if not files or "crs" in place or "transform" not in place:
        return metadata
    try:
        with rasterio.Env():
            crs = rasterio.CRS.from_wkt(files[0].read_text("utf-8-sig"))
    except ValueError:
        return metadata.losing(files[0].name)
    wraps = crs.is_geographic and spans_globe(width, place["transform"][0])
    return replace(metadata, georeferencing=place | {"crs": crs}, wraps=wraps)


def _upright_place(metadata: Metadata, shape: tuple[int, int], turn: int) -> Metadata:
    """Turn the georeferencing upright. GDAL places the stored pixels, of `shape`, and ignores their orientation."""
    place = metadata.georeferencing
    if turn == 1 or not place:
        return metadata
    if "gcps" in place or "rpcs" in place or "transform" not in place:
        return replace(metadata, georeferencing=None).losing("control points or RPCs of the unturned picture")
    corners = upright(np.stack(np.meshgrid([0, shape[1]], [0, shape[0]]), axis=-1), turn)
    across, down = np.sign(corners[0, 1] - corners[0, 0]), np.sign(corners[1, 0] - corners[0, 0])
    to_stored = rasterio.Affine(*np.column_stack([across, down, corners[0, 0]]).ravel().tolist())
    transform = np.reshape(place["transform"], (2, 3)) @ np.reshape(to_stored, (3, 3))
    return replace(metadata, georeferencing=place | {"transform": tuple(transform.ravel().tolist())}, wraps=False)


def with_sidecars(raster: Raster, path: Path) -> Raster:
    """Add what GDAL learns from the files beside `path` to a raster that another library has read."""
    with _opened(path, GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR", GDAL_PAM_ENABLED=False) as file:
        alone = _metadata(file)
    with _opened(path) as file:
        whole = _upright_place(_with_projection(_metadata(file), path, file.width), file.shape, raster.orientation)
        hidden = upright(file.read_masks(1)[..., None] == 0, raster.orientation) if whole.masked else None
    names = ("nodata", "georeferencing", "bands", "gdal_tags", "palette", "masked", "wraps")
    added = {
        name: getattr(whole, name) for name in names if not np.array_equal(getattr(whole, name), getattr(alone, name))
    }
    metadata = raster.metadata.losing(*(name for name in whole.lost if name not in alone.lost))
    if added.keys() == {"gdal_tags"}:  # Tags alone are no reason to write a GeoTIFF, which would lose more.
        return replace(raster, metadata=metadata.losing("GDAL tags"))
    if added and metadata.tiff_tags:
        added |= {"gdal_tags": whole.gdal_tags, "tiff_tags": None}
    invalid = raster.invalid if hidden is None else [hidden] * len(raster.pages)
    return replace(raster, metadata=replace(metadata, **added), invalid=invalid)


def _describe(file: Any, raster: Raster, metadata: Metadata) -> None:
    colours = raster.channels - raster.alpha
    rgb = colours == 3 and raster.dtype.kind == "u" if metadata.rgb is None else metadata.rgb
    plain = [ColorInterp.red, ColorInterp.green, ColorInterp.blue, *[ColorInterp.undefined] * colours] if rgb else []
    for name, values in ({"colorinterp": plain} | (metadata.bands or {})).items():
        if len(values) >= colours and not any(each is ColorInterp.palette for each in values):
            setattr(file, name, [*values[:colours], *[PLAIN_BAND.get(name, ColorInterp.alpha)] * raster.alpha])
    if metadata.dpi:
        across, down = metadata.dpi
        file.update_tags(TIFFTAG_XRESOLUTION=across, TIFFTAG_YRESOLUTION=down, TIFFTAG_RESOLUTIONUNIT=2)
    for band, tags in enumerate((metadata.gdal_tags or [])[: raster.channels + 1]):
        file.update_tags(band, **tags)
    if metadata.palette is not None:
        file.write_colormap(1, dict(enumerate(map(tuple, metadata.palette.tolist()))))


def _options(raster: Raster, own: Metadata) -> dict[str, Any]:
    """Return the keywords of `rasterio.open` for writing the page whose metadata are `own`."""
    metadata = raster.metadata
    options = {"dtype": raster.dtype, "nodata": metadata.nodata, "bigtiff": "if_safer", **(own.georeferencing or {})}
    if where := metadata.placement:
        options["transform"] = (where.step_x, 0, where.x, 0, where.step_y, where.y)
    if "transform" in options:
        options["transform"] = rasterio.Affine(*options["transform"])
    if metadata.compression:
        options["compress"] = metadata.compression if metadata.compression in LOSSLESS else "deflate"
    if metadata.largest:
        options["nbits"] = metadata.largest.bit_length()
    if raster.channels == 4 and not raster.alpha:  # GDAL would take the fourth for alpha.
        options["photometric"] = "minisblack"
    return options


def _pieces(raster: Raster, number: int) -> Iterator[tuple[Window, Array, "Array | None"]]:
    """Yield a page's strips, each with its bands and its mask."""
    for window in strips(raster.pages[number].shape):
        valid = None if raster.invalid is None else np.asarray(~raster.invalid[number][window].any(2))
        yield Window.from_slices(*window), np.moveaxis(raster.pages[number][window], 2, 0), valid


def _holds(path: Path, raster: Raster) -> bool:
    """Whether the written file holds all of the raster's pages, pixels and masks."""
    with _opened(path) as file:
        numbers = _page_numbers(file) or ["1"]
    for index, number in enumerate(numbers):
        with _opened(path, number if index else None) as file:
            for window, bands, valid in _pieces(raster, index):
                if not np.array_equal(file.read(window=window), bands, equal_nan=True):
                    return False
                if valid is not None and not np.array_equal(file.read_masks(1, window=window) > 0, valid):
                    return False
    return len(numbers) == len(raster.pages)


def write(file: BinaryIO, raster: Raster, suffix: str) -> None:
    """Write a GeoTIFF and read it back, since GDAL may only log a write that fails."""
    raster = upside_down(raster) if raster.metadata.netcdf and raster.row_step > 0 else raster
    height, width, channels = raster.pages[0].shape
    try:
        with _gdal(file.name, GDAL_PAM_ENABLED=False, GDAL_TIFF_INTERNAL_MASK=True) as name:
            for number in range(len(raster.pages)):
                own = raster.metadata.of_page(number)
                options = _options(raster, own) | {"append_subdataset": "yes" if number else "no"}
                with rasterio.open(name, "w", "GTiff", width, height, channels, **options) as out:
                    _describe(out, raster, own)
                    for window, bands, valid in _pieces(raster, number):
                        out.write(bands, window=window)
                        if valid is not None:
                            out.write_mask(valid, window)
        whole = _holds(Path(name), raster)
    except (rasterio.errors.RasterioError, rasterio._err.CPLE_BaseError) as error:
        raise OSError(f"GDAL failed; the disk may be full ({error.__cause__ or error})") from error
    if not whole:
        raise OSError("GDAL did not store all of it; the disk may be full")


def coordinate_system(text: str) -> Any:
    try:
        with rasterio.Env():
            return rasterio.crs.CRS.from_user_input(text)
    except rasterio.errors.CRSError as error:
        advice = "An example is EPSG:4326."
        raise InputError(f"--crs {text} is not a coordinate system that GDAL knows. {advice}") from error
