"""TIFF and GeoTIFF, read and written in strips."""

import functools
import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC

from recon.common import Array, Grid, InputError, strips
from recon.io.raster import Limits, Metadata, OnDisk, Placement, Raster, allocate, native, upright

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # it logs what it then raises, or what is handled here

ORIENTATION, XMP, PROFILE, EXIF, NODATA = 274, 700, 34675, 34665, 42113
PIXEL_SCALE, TIE_POINT, TRANSFORMATION = 33550, 33922, 34264
GEOREFERENCING = (PIXEL_SCALE, TIE_POINT, TRANSFORMATION, 34735, 34736, 34737, 42112, 50844)
DESCRIPTIVE = (269, 270, 271, 272, 285, 306, 315, 33432)  # names, description, camera, date, artist, copyright
PLAIN = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
STRIP_BYTES = 2**18


def _nodata(text: str, dtype: np.dtype[Any]) -> float | None:
    """In the raster's own type. Some writers round the float32 minimum to a number beyond it."""
    value = float(text.replace(",", "."))
    if dtype.kind != "f":
        return int(value) if value.is_integer() else None
    largest = float(np.finfo(dtype).max)
    return float(dtype.type(np.clip(value, -largest, largest) if math.isfinite(value) else value))


def _copied(page: Any, codes: tuple[int, ...]) -> tuple[Any, ...] | None:
    tags = [tag for code in codes if (tag := page.tags.get(code))]
    values = [tag.value.encode() if isinstance(tag.value, str) else tag.value for tag in tags]
    return tuple((tag.code, tag.dtype, tag.count, value, True) for tag, value in zip(tags, values)) or None


def _metadata(tiff: Any, page: Any, turned: bool) -> Metadata:
    structural = page.is_shaped or page.is_imagej or page.is_ome  # such a description would be wrong in the output
    lost = {
        "EXIF": EXIF in page.tags,
        "ImageJ or OME description": page.is_imagej or page.is_ome,
        "overviews": any(series.is_pyramidal for series in tiff.series),
        "CMYK profile": page.photometric == PHOTOMETRIC.SEPARATED and PROFILE in page.tags,
    }
    dpi: Any = page.get_resolution(tifffile.RESUNIT.INCH) if page.resolutionunit > 1 and 282 in page.tags else (0, 0)
    xmp = page.tags.valueof(XMP)
    return Metadata(
        profile=None if lost["CMYK profile"] else page.tags.valueof(PROFILE),
        dpi=dpi[:: -1 if turned else 1] if min(dpi) > 0 else None,
        xmp=xmp.encode() if isinstance(xmp, str) else xmp,
        nodata=_nodata(text, page.dtype) if (text := page.tags.valueof(NODATA)) else None,
        georeferencing=_copied(page, GEOREFERENCING),
        tiff_tags=_copied(page, tuple(code for code in DESCRIPTIVE if code != 270 or not structural)),
        lost=tuple(name for name, present in lost.items() if present),
        compressed=page.compression != 1,
    )


def _colours(path: Path, page: Any) -> Callable[[Array], Array] | None:
    """What turns stored samples into grey or RGB, if they are not that already."""
    if page.photometric in PLAIN or (page.photometric == PHOTOMETRIC.YCBCR and page.compression in (6, 7)):
        return None
    largest, colours = 2**page.bitspersample - 1, page.samplesperpixel - len(page.extrasamples)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        if page.dtype.kind not in "ub":  # there is no white to count down from
            return None
        return lambda stored: np.dstack([page.dtype.type(largest) ^ stored[..., :colours], stored[..., colours:]])
    if page.photometric == PHOTOMETRIC.PALETTE:
        table = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype("u1")
        if text := page.tags.valueof(NODATA):  # an index, which becomes transparency
            table = np.column_stack([table, np.where(np.arange(len(table)) == float(text), 0, 255).astype("u1")])
        return lambda stored: table[stored[..., 0].astype(int)]
    if page.photometric == PHOTOMETRIC.SEPARATED and colours == 4 and page.dtype.kind == "u":
        return lambda ink: np.rint((largest - ink[..., :3]) * (1 - ink[..., 3:4] / largest)).astype(page.dtype)
    raise InputError(f"{path} is in the colour space {page.photometric!r}, which is not supported. Save it as RGB.")


def _interleaved(stored: Array) -> Array:
    """From tifffile's (planes, depth, height, width, samples) to (height, width, channels)."""
    return np.moveaxis(stored[:, 0, :, :, 0], 0, -1) if len(stored) > 1 else stored[0, 0]


def _decode_into(frame: Any, target: Grid, colours: Callable[[Array], Array] | None) -> None:
    """Strip by strip or tile by tile, so that the page is never in memory whole."""
    key = frame.keyframe
    for segment, (plane, _, top, left, _), shape in frame.segments(maxworkers=1, buffersize=2**24):
        window = (slice(top, min(top + shape[1], key.imagelength)), slice(left, min(left + shape[2], key.imagewidth)))
        block = np.full(shape[1:], key.nodata, key.dtype) if segment is None else segment[0]
        block = block[: window[0].stop - top, : window[1].stop - left]
        if key.shaped[0] > 1:
            block, single = target[window], block
            block[..., plane] = single[..., 0]
        target[window] = colours(block) if colours else block


def _on_disk(path: Path, tiff: Any, frames: list[Any], limits: Limits, orientation: int) -> list[Grid]:
    key, pages = frames[0].keyframe, list[Grid]()
    colours = _colours(path, key)
    if key.is_final and colours is None:
        stored = np.dtype(tiff.byteorder + key.dtype.char)
        return [
            OnDisk(path, key.shaped, stored, each.dataoffsets[0], lambda a: upright(_interleaved(a), orientation))
            for each in frames
        ]
    probe = np.zeros((1, 1, key.samplesperpixel), key.dtype)
    probe = colours(probe) if colours else probe
    shape = (len(frames), key.imagelength, key.imagewidth, probe.shape[2])
    for frame, page in zip(frames, allocate(shape, probe.dtype, Limits(limits.pixels, 0))):
        _decode_into(frame, page, colours)
        assert isinstance(page, OnDisk)
        pages.append(replace(page, view=functools.partial(upright, orientation=orientation)))
    return pages


def read(path: Path, limits: Limits) -> Raster:
    with tifffile.TiffFile(path) as tiff:
        series: list[Any] = [
            each for each in tiff.series if not (each.keyframe.is_reduced or each.keyframe.is_mask)
        ] or tiff.series
        key = series[0].keyframe
        if any((each.keyframe.shape, each.dtype) != (key.shape, key.dtype) for each in series):
            raise InputError(f"{path} holds images of different sizes or types. Save each to a file of its own.")
        height, width, samples = key.imagelength, key.imagewidth, key.samplesperpixel
        count = sum(each.size for each in series) // max(height * width * samples, 1)
        limits.check(path, height, width, samples, count)
        orientation, colours = int(key.tags.valueof(ORIENTATION, 1)), _colours(path, key)
        frames = [frame for each in series for frame in each.pages]
        if count * key.nbytes > limits.in_memory and len(frames) == count and not (colours and key.shaped[0] > 1):
            pages = _on_disk(path, tiff, frames, limits, orientation)
        else:
            stored = [
                _interleaved(page)
                for each in series
                for page in native(each.asarray()).reshape(-1, key.shaped[0], 1, *key.shaped[2:])
            ]
            pages = [upright(colours(page) if colours else page, orientation) for page in stored]
        metadata, channels = _metadata(tiff, key, orientation > 4), pages[0].shape[2]
        stack = tuple(n for n, axis in zip(series[0].shape, series[0].axes) if axis not in "YXS")
    indexed = key.photometric == PHOTOMETRIC.PALETTE
    alpha = channels in (2, 4) and (indexed or (len(key.extrasamples) == 1 and key.extrasamples[0] != 0))
    stack = stack if math.prod(stack) == count else (count,)
    return Raster(pages, alpha, replace(metadata, nodata=None) if indexed else metadata, stack)


def _placement_tags(where: Placement) -> list[Any]:
    if where.step_y < 0:
        scale, tie = (where.step_x, -where.step_y, 0), (0, 0, 0, where.x, where.y, 0)
        return [(PIXEL_SCALE, "d", 3, scale, True), (TIE_POINT, "d", 6, tie, True)]
    matrix = (where.step_x, 0, 0, where.x, 0, where.step_y, 0, where.y, 0, 0, 0, 0, 0, 0, 0, 1)
    return [(TRANSFORMATION, "d", 16, matrix, True)]


def write(file: BinaryIO, raster: Raster) -> None:
    metadata, (height, width, channels), dtype = raster.metadata, raster.pages[0].shape, raster.dtype
    tags, options = [*(metadata.georeferencing or ()), *(metadata.tiff_tags or ())], dict[str, Any]()
    if metadata.nodata is not None:
        tags.append((NODATA, "s", 0, repr(metadata.nodata), True))
    if metadata.xmp:
        tags.append((XMP, "B", len(metadata.xmp), metadata.xmp, True))
    if metadata.dpi:
        options = {"resolution": metadata.dpi, "resolutionunit": "inch"}
    if metadata.placement:
        tags += _placement_tags(metadata.placement)
        density = 1 / np.abs([metadata.placement.step_x, metadata.placement.step_y])
        options = {"resolution": tuple(density), "resolutionunit": "none"} if density.max() < 2**32 else {}
    described = [value for code, _, _, value, _ in tags if code == 270]
    rgb = channels - raster.alpha == 3
    extra = ["unspecified"] * (channels - (3 if rgb else 1) - raster.alpha) + ["unassalpha"] * raster.alpha
    rows = min(max(STRIP_BYTES // (width * channels * dtype.itemsize), 1), height)
    packed = metadata.compressed and dtype.kind != "b"

    def pieces() -> Iterator[bytes]:
        for block in (page[window] for page in raster.pages for window in strips(page.shape, rows)):
            for top in range(0, len(block), rows):
                strip = block[top : top + rows].tobytes()
                yield tifffile.TIFF.COMPRESSORS[8](strip) if packed else strip

    tifffile.imwrite(
        file,
        raster.array() if dtype.kind == "b" else pieces(),
        shape=raster.stack + (height, width) + (channels,) * (channels > 1),
        dtype=dtype,
        bigtiff=math.prod(raster.shape) * dtype.itemsize > 2**32 - 2**25,
        photometric="rgb" if rgb else "minisblack",
        planarconfig="contig" if channels > 1 else None,
        extrasamples=extra or None,
        rowsperstrip=rows,
        compression="zlib" if packed else None,
        iccprofile=metadata.profile,
        description=described[0] if described else None,
        metadata={} if len(raster.stack) > 1 else None,
        software="recon",
        extratags=[tag for tag in tags if tag[0] != 270],
        **options,
    )
