"""TIFF without a place, through tifffile. imageio's plugin for it neither streams nor gives a file's axes."""

import functools
import itertools
import logging
import math
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from recon.common import Array, Grid, InputError
from recon.grids.mapped import Mapped
from recon.io.formats import microscopy, orientation
from recon.io.raster import EVERYTHING, Limits, Metadata, OnDisk, Raster, allocate, native, upright

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # it logs what it then raises, or what is handled here

ORIENTATION, XMP, PROFILE, EXIF, DESCRIPTION, LERC = 274, 700, 34675, 34665, 270, 34887
GDAL_TAGS = (33550, 33922, 34264, 34735, 42112, 42113, 50844)  # the place, GDAL's own metadata, nodata, RPCs
DESCRIPTIVE = (269, 270, 271, 272, 285, 306, 315, 33432)  # names, description, camera, date, artist, copyright
LOSSLESS = ("lzw", "zstd", "packbits", "lzma")
TILE = 256


def needs_gdal(path: Path) -> bool:
    """tifffile knows no mask band, and reads absent tiles and LERC's NaN as 0."""
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        masked = any(each.keyframe.is_mask for each in tiff.series) or not all(page.databytecounts)
        return masked or page.compression == LERC or any(code in page.tags for code in GDAL_TAGS)


def _metadata(tiff: Any, page: Any, turn: int) -> Metadata:
    structural, inks = page.is_shaped or page.is_imagej or page.is_ome, page.photometric == PHOTOMETRIC.SEPARATED
    tags = [tag for code in DESCRIPTIVE if (tag := page.tags.get(code)) and not (code == DESCRIPTION and structural)]
    dpi: Any = page.get_resolution(tifffile.RESUNIT.INCH) if page.resolutionunit > 1 and 282 in page.tags else (0, 0)
    axes, left_out = microscopy.axes(tiff, turn > 4)
    lost = {
        "EXIF": EXIF in page.tags,
        "overviews": tiff.series[0].is_pyramidal,
        "CMYK profile": inks and PROFILE in page.tags,
    }
    colours = page.colormap if page.photometric == PHOTOMETRIC.PALETTE else None
    palette = None if colours is None else np.vstack([colours >> 8 * (colours.max() > 255), 255 + 0 * colours[:1]]).T
    return Metadata(
        profile=None if inks else page.tags.valueof(PROFILE),
        dpi=dpi[:: -1 if turn > 4 else 1] if min(dpi) > 0 else None,
        xmp=orientation.upright_xmp(page.tags.valueof(XMP), turn),
        palette=None if palette is None else palette.astype("u1"),
        tiff_tags=tuple((tag.code, "s", 0, str(tag.value).encode(), True) for tag in tags) or None,
        axes=axes,
        lost=(*(name for name, present in lost.items() if present), *left_out),
        compression=page.compression.name.lower() if page.compression != 1 else None,
        lossy=page.compression in (6, 7),
    )


def _plain(key: Any, stored: Array) -> Array:
    """Grey or RGB with black at 0, then any further channels, then alpha that is not premultiplied."""
    largest, colours = 2**key.bitspersample - 1, key.samplesperpixel - len(key.extrasamples)
    own, extra = stored[..., :colours], stored[..., colours:]
    if key.photometric == PHOTOMETRIC.MINISWHITE and key.dtype.kind in "ub":
        own = key.dtype.type(largest) ^ own
    if key.photometric == PHOTOMETRIC.SEPARATED:
        own = np.rint((largest - own[..., :3]) * (1 - own[..., 3:4] / largest)).astype(key.dtype)
    extra = extra[..., np.argsort(np.array(key.extrasamples) > 0, kind="stable")]
    if EXTRASAMPLE.ASSOCALPHA in key.extrasamples:
        full = own / np.maximum(extra[..., -1:] / (1 if key.dtype.kind == "f" else largest), 1e-9)
        own = (full if key.dtype.kind == "f" else np.rint(full).clip(0, largest)).astype(key.dtype)
    return np.dstack([own, extra])


def _upright(number: int, turn: int, stored: Array) -> Array:
    page = stored[number]  # (planes, height, width, samples)
    return upright(np.moveaxis(page[..., 0], 0, 2) if len(page) > 1 else page[0], turn)


def _pages(path: Path, series: Any, turn: int, large: bool) -> list[Grid]:
    """A `large` series stays on disk: in its own file if it lies there plainly, or else decoded piece by piece."""
    key = series.keyframe
    shape = (series.size * key.imagedepth // key.size, key.shaped[0], *key.shaped[2:])
    views = [functools.partial(_upright, number, turn) for number in range(shape[0])]
    if not large or key.imagedepth > 1:
        whole = native(series.asarray()).reshape(shape)
        return [view(whole) for view in views]
    stored: Any = OnDisk(path, shape, np.dtype(series.parent.byteorder + key.dtype.char), series.dataoffset)
    if series.dataoffset is None:
        (stored,) = allocate((1, *shape), key.dtype, Limits(in_memory=0))
        for number, frame in enumerate(series.pages):
            for piece, (plane, _, top, left, _), _ in frame.segments(maxworkers=1, buffersize=2**24):
                piece = piece[0, : shape[2] - top, : shape[3] - left]
                stored[number, plane, top : top + len(piece), left : left + piece.shape[1]] = piece
    return [replace(stored, view=view) for view in views]


def read(path: Path, limits: Limits) -> Raster:
    with tifffile.TiffFile(path) as tiff:
        series: list[Any] = [each for each in tiff.series if not each.keyframe.is_reduced] or tiff.series
        key = series[0].keyframe
        if any((each.keyframe.shape, each.dtype) != (key.shape, key.dtype) for each in series):
            raise InputError(f"{path} holds images of different sizes or types. Save each to a file of its own.")
        inks = key.photometric == PHOTOMETRIC.SEPARATED and key.samplesperpixel >= 4 and key.dtype.kind == "u"
        if key.photometric > PHOTOMETRIC.PALETTE and not inks and key.compression not in (6, 7):
            raise InputError(
                f"{path} is in the colour space {key.photometric!r}, which is not supported. Save it as RGB."
            )
        count = sum(each.size for each in series) * key.imagedepth // max(key.size, 1)
        turn = int(key.tags.valueof(ORIENTATION, 1))
        limits.check(path, key.imagelength, key.imagewidth, key.samplesperpixel, count)
        pages = [page for each in series for page in _pages(path, each, turn, count * key.nbytes > limits.in_memory)]
        if inks or key.photometric == PHOTOMETRIC.MINISWHITE or any(key.extrasamples):
            pages = [Mapped(page, functools.partial(_plain, key)) for page in pages]
        stack = tuple(n for n, axis in zip(series[0].shape, series[0].axes) if axis not in "YXS")
        stack = stack if math.prod(stack) == count else (count,)
        return Raster(pages, any(key.extrasamples), _metadata(tiff, key, turn), stack)


def _options(raster: Raster) -> dict[str, Any]:
    metadata, colours = raster.metadata, raster.channels - raster.alpha
    tags = {tag[0]: tag for tag in metadata.tiff_tags or ()}
    if metadata.xmp:
        tags[XMP] = (XMP, "B", len(metadata.xmp), metadata.xmp, True)
    extra = ["unspecified"] * (0 if colours == 3 else colours - 1) + ["unassalpha"] * raster.alpha
    options: dict[str, Any] = {
        "photometric": "rgb" if colours == 3 else "minisblack",
        "planarconfig": "contig" if raster.channels > 1 else None,
        "extrasamples": extra or None,
        "compression": metadata.compression and (metadata.compression if metadata.compression in LOSSLESS else "zlib"),
        "description": tags.pop(DESCRIPTION)[3] if DESCRIPTION in tags else None,
        "extratags": list(tags.values()),
        "iccprofile": metadata.profile,
        "metadata": {} if len(raster.stack) > 1 else None,
        "bigtiff": math.prod(raster.shape) * raster.dtype.itemsize > 2**32 - 2**25,
    }
    if metadata.dpi:
        options |= {"resolution": metadata.dpi, "resolutionunit": "inch"}
    if metadata.palette is not None:
        options |= {"photometric": "palette", "colormap": np.resize(metadata.palette, (256, 4)).T[:3] * np.uint16(257)}
    return options | microscopy.options(metadata.axes, raster)


def write(file: BinaryIO, raster: Raster, suffix: str) -> None:
    """Pages that are on disk are written in tiles, so that they need not be in memory whole."""
    height, width, channels = raster.pages[0].shape
    data: Any = (page[EVERYTHING] for page in raster.pages)
    tile = None
    if raster.dtype.kind == "b":
        data = raster.array()
    elif isinstance(raster.pages[0], OnDisk):
        tile, corners = (TILE, TILE), list(itertools.product(range(0, height, TILE), range(0, width, TILE)))
        data = (page[top : top + TILE, left : left + TILE] for page in raster.pages for top, left in corners)
    shape = raster.stack + (height, width) + (channels,) * (channels > 1)
    tifffile.imwrite(file, data, shape=shape, dtype=raster.dtype, tile=tile, software="recon", **_options(raster))
