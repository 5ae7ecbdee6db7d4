"""Georeferenced rasters, through rasterio. What is valid, and what the bands mean, is what GDAL says."""

import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.windows import Window

from recon.common import InputError, strips
from recon.io.raster import Limits, Metadata, Raster, allocate

PLAIN_BAND = {"scales": 1.0, "offsets": 0.0, "units": None, "descriptions": None}
LOSSLESS = ("lzw", "deflate", "zstd", "packbits", "lzma")
CACHE = 64  # MiB of blocks


@contextmanager
def _gdal(path: Path | str, **options: Any) -> Iterator[str]:
    """The name that GDAL takes for a local file, never for an address."""
    name = os.path.abspath(path)  # noqa: PTH100
    if name != name.encode(errors="replace").decode():
        raise InputError(f"GDAL cannot open {path}, as its name is not UTF-8. Rename it.")
    with warnings.catch_warnings(), rasterio.Env(GDAL_CACHEMAX=CACHE << 20, **options):
        warnings.simplefilter("ignore")  # of a file without a place, or with both a nodata value and alpha
        yield name


def _metadata(file: Any, order: list[int]) -> Metadata:
    (points, their_crs), moved = file.gcps, not file.transform.is_identity
    place = {"crs": file.crs or their_crs, "transform": moved and file.transform, "gcps": points, "rpcs": file.rpcs}
    bands = {name: [getattr(file, name)[band - 1] for band in order] for name in (*PLAIN_BAND, "colorinterp")}
    telling = any(set(bands[name]) != {plain} for name, plain in PLAIN_BAND.items()) or len(order) > 1
    every_tag, indexed = [file.tags(band) for band in (0, *order)], file.colorinterp[0] == ColorInterp.palette
    tags = [{key: value for key, value in each.items() if not key.startswith("STATISTICS_")} for each in every_tag]
    lost = {
        "statistics": tags != every_tag,
        "overviews": file.overviews(1),
        "ICC profile": file.tags(ns="COLOR_PROFILE"),
        "XMP": "xml:XMP" in file.tag_namespaces(),
        "EXIF": "EXIF" in file.tag_namespaces(),
    }
    return Metadata(
        nodata=file.nodata,
        georeferencing={key: value for key, value in place.items() if value} or None,
        bands=bands if telling else None,
        gdal_tags=tags if any(each.keys() - {"AREA_OR_POINT"} or "Point" in each.values() for each in tags) else None,
        palette=np.array(list(file.colormap(1).values()), "u1") if indexed and file.count == 1 else None,
        lost=tuple(name for name, present in lost.items() if present),
        compression=file.compression and file.compression.name,
        masked=[MaskFlags.per_dataset] in file.mask_flag_enums,
    )


def read(path: Path, limits: Limits) -> Raster:
    with _gdal(path) as name, ExitStack() as stack:
        first = stack.enter_context(rasterio.open(name))
        limits.check(path, first.height, first.width, max(first.count, 1), max(len(first.subdatasets), 1))
        files = [stack.enter_context(rasterio.open(each)) for each in first.subdatasets] or [first]
        if len({(each.shape, each.count, dtype) for each in files for dtype in each.dtypes}) > 1:
            raise InputError(f"{path} holds images of different sizes or types. Save each to a file of its own.")
        order = sorted(first.indexes, key=lambda band: first.colorinterp[band - 1] == ColorInterp.alpha)
        marked = any(not {MaskFlags.all_valid, MaskFlags.alpha} & set(flags) for flags in first.mask_flag_enums)
        shape = (len(files), *first.shape, first.count)
        pages, invalid = allocate(shape, first.dtypes[0], limits), allocate(shape, bool, limits) if marked else None
        for number, file in enumerate(files):
            for window in strips(shape[1:]):
                pages[number][window] = np.moveaxis(file.read(order, window=Window.from_slices(*window)), 0, 2)
                if invalid:
                    masks = file.read_masks(order, window=Window.from_slices(*window))
                    invalid[number][window] = np.moveaxis(masks == 0, 0, 2)
        alpha, pile = ColorInterp.alpha in first.colorinterp, (len(files),) * (len(files) > 1)
        return Raster(pages, alpha, _metadata(first, order), pile, invalid=invalid)


def _describe(file: Any, raster: Raster) -> None:
    metadata, colours = raster.metadata, raster.channels - raster.alpha
    plain = [ColorInterp.red, ColorInterp.green, ColorInterp.blue] if colours == 3 and raster.dtype.kind == "u" else []
    for name, values in ({"colorinterp": plain} | (metadata.bands or {})).items():
        if len(values) >= colours and ColorInterp.palette not in values:
            setattr(file, name, [*values[:colours], *[PLAIN_BAND.get(name, ColorInterp.alpha)] * raster.alpha])
    for band, tags in enumerate((metadata.gdal_tags or [])[: raster.channels + 1]):
        file.update_tags(band, **tags)
    if metadata.palette is not None:
        file.write_colormap(1, dict(enumerate(map(tuple, metadata.palette.tolist()))))


def write(file: BinaryIO, raster: Raster, suffix: str) -> None:
    metadata, (height, width, channels) = raster.metadata, raster.pages[0].shape
    options = {
        "dtype": raster.dtype,
        "nodata": metadata.nodata,
        "bigtiff": "if_safer",
        **(metadata.georeferencing or {}),
    }
    if where := metadata.placement:
        options["transform"] = rasterio.Affine(where.step_x, 0, where.x, 0, where.step_y, where.y)
    if metadata.compression:
        options["compress"] = metadata.compression if metadata.compression in LOSSLESS else "deflate"
    if channels == 4 and not raster.alpha:  # GDAL would take the fourth for alpha
        options["photometric"] = "minisblack"
    with _gdal(file.name, GDAL_PAM_ENABLED=False, GDAL_TIFF_INTERNAL_MASK=True) as name:
        for number, page in enumerate(raster.pages):
            options["append_subdataset"] = "yes" if number else "no"
            with rasterio.open(name, "w", "GTiff", width, height, channels, **options) as out:
                _describe(out, raster)
                for window in strips(page.shape):
                    out.write(np.moveaxis(page[window], 2, 0), window=Window.from_slices(*window))
                    if raster.invalid is not None:
                        out.write_mask(~raster.invalid[number][window].any(2), Window.from_slices(*window))


def coordinate_system(text: str) -> Any:
    try:
        with rasterio.Env():
            return rasterio.crs.CRS.from_user_input(text)
    except rasterio.errors.CRSError as error:
        raise InputError(
            f"--crs {text} is not a coordinate system that GDAL knows. An example is EPSG:4326."
        ) from error
