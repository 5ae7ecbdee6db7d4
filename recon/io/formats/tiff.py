"""TIFF without a place, through tifffile. imageio's plugin for it neither streams nor gives a file's axes."""

import functools
import itertools
import math
import struct
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG

from recon.common import Array, Grid, InputError
from recon.grids.mapped import mapped
from recon.io.disk import OnDisk, allocate
from recon.io.formats import microscopy, tiff_captions
from recon.io.raster import EVERYTHING, Limits, Metadata, Raster, in_colours, native, upright

# These are the codes of TIFF tags.
DESCRIPTION = 270
ORIENTATION = 274
X_RESOLUTION = 282
PROFILE = 34675
GDAL_TAGS = (33550, 33922, 34264, 34735, 42112, 42113, 50844)  # They hold the place, GDAL's metadata, nodata and RPCs.
LAYOUT = {  # These tags say how the pixels are stored, or are read here. Any other is named as dropped.
    *(254, 255, 256, 257, 258, 259, 262, 263, 266, 273, 277, 278, 279, 280, 281, 282, 283, 284, 292, 293, 296, 297),
    *(305, 317, 320, 322, 323, 324, 325, 330, 332, 338, 339, 340, 341, 347, 529, 530, 531, 532, 32997, 32998),
    *(ORIENTATION, PROFILE, *tiff_captions.TAGS, 50838, 50839),
}
LOSSLESS = ("lzw", "zstd", "packbits", "lzma")  # These compressions are kept. Others become zlib.
JPEG = (COMPRESSION.OJPEG, COMPRESSION.JPEG)
TILE = 256  # A page that is on disk is written in tiles of this many pixels a side.
MAX_CLASSIC_BYTES = 2**32 - 2**25  # Larger images need BigTIFF: a classic file ends at 4 GiB, tags included.


def _threads() -> int | None:
    """Return tifffile's `maxworkers`. Python starts no pool of threads once the main thread has ended."""
    return None if threading.main_thread().is_alive() else 1


def _refuse_if_cut(path: Path, tiff: Any) -> None:
    """Refuse pages that are cut off or lie in an absent file. tifffile only logs those, and zeroes or skips them."""

    def number(at: int, form: str) -> int:
        length = struct.calcsize(form)
        tiff.filehandle.seek(at)
        return int(struct.unpack(form, tiff.filehandle.read(length).ljust(length, b"\0"))[0])

    first, size = tiff.pages.first, tiff.filehandle.size
    last_tag = first.offset + tiff.tiff.tagsize * number(first.offset, tiff.tiff.tagnoformat)
    tags = range(first.offset + tiff.tiff.tagnosize, last_tag, tiff.tiff.tagsize)
    # The file is cut off if it lists a description that tifffile could not read, or if its last page links to another.
    undescribed = DESCRIPTION not in first.tags and any(number(at, tiff.byteorder + "H") == DESCRIPTION for at in tags)
    cut = undescribed or number(tiff.pages.next_page_offset or size, tiff.tiff.offsetformat)
    held = sum(each.size // max(each.keyframe.size, 1) for each in tiff.series)
    if cut or (tiff.is_imagej and held < tiff.imagej_metadata.get("images", 0)):
        raise InputError(f"{path} cannot be read whole: it is cut off. Name a page that is left, as in '{path}[1]'.")
    if any(page is None for each in tiff.series if each.dataoffset is None for page in each.pages):
        advice = f"Name one of its own, as in '{path}[1]'."
        raise InputError(f"{path} lists pages that are absent, or lie in files that are. {advice}")


def _numbered(path: Path, tiff: Any, number: str) -> tuple[Any, int]:
    """Return the series that holds a page, and its index there. A large ImageJ stack tags only its first page."""
    first = tiff.series[0]
    count = max(len(tiff.pages), first.size // first.keyframe.size if first.is_truncated else 0)
    if not (number.isdecimal() and 1 <= int(number) <= count):
        raise InputError(f"{path} has no page [{number}]; its pages are numbered from 1 to {count}.")
    if count > len(tiff.pages):
        return first, int(number) - 1
    return tifffile.TiffPageSeries([tiff.pages[int(number) - 1].aspage()]), 0


def needs_gdal(path: Path, number: str | None = None) -> bool:
    """Whether GDAL must read the file. tifffile knows no mask band, and reads absent tiles and LERC's NaN as 0."""
    with tifffile.TiffFile(path) as tiff:
        if number is None:
            _refuse_if_cut(path, tiff)
        series = tiff.series if number is None else [_numbered(path, tiff, number)[0]]
        pages = [each.keyframe for each in series]
        if any(page.is_mask and page.photometric == PHOTOMETRIC.MASK for page in pages):
            return number is None
        absent = not all(pages[0].databytecounts) or pages[0].compression == COMPRESSION.LERC
        return absent or any(code in page.tags for page in pages for code in GDAL_TAGS)


def _palette(colours: Array) -> Array:
    """Convert a colour map (3, entries) of 16 bits, or of 8, to opaque RGBA (entries, 4) of 8 bits."""
    rgb = colours >> 8 if colours.max() > 255 else colours
    return np.vstack([rgb, np.full_like(rgb[:1], 255)]).T.astype("u1")


def _described(tiff: Any) -> dict[str, Any] | None:
    """Return what tifffile's own description says besides the shape."""
    entries = tiff.shaped_metadata[0] if tiff.is_shaped and tiff.shaped_metadata else {}
    return {key: value for key, value in entries.items() if key not in ("shape", "truncated")} or None


def _is_inverted(key: Any) -> bool:
    """Whether white is at 0 in a picture. For ImageJ that is only a way to show the values, which stay as they are."""
    return bool(key.photometric == PHOTOMETRIC.MINISWHITE and key.dtype.kind in "ub" and not key.parent.is_imagej)


def _metadata(tiff: Any, page: Any, turn: int) -> Metadata:
    has_dpi = page.resolutionunit > 1 and X_RESOLUTION in page.tags
    dpi: Any = page.get_resolution(tifffile.RESUNIT.INCH) if has_dpi else (0, 0)
    axes, left_out = microscopy.axes(tiff, turn > 4)
    lost = {
        "overviews": any(each.is_pyramidal or each.keyframe.is_reduced for each in tiff.series),
        **{f"tag {tag.name}": True for tag in page.tags if tag.code not in LAYOUT},
    }
    shallow = page.dtype.kind == "u" and page.bitspersample != 8 * page.dtype.itemsize and page.colormap is None
    colours = page.colormap if page.photometric == PHOTOMETRIC.PALETTE else None
    captions = tiff_captions.read(page, turn)
    return replace(
        captions,
        profile=page.tags.valueof(PROFILE),
        dpi=dpi[:: -1 if turn > 4 else 1] if min(dpi) > 0 else None,
        palette=None if colours is None else _palette(colours),
        axes=axes,
        described=_described(tiff),
        inks=_is_inks(page),
        planar=page.planarconfig == PLANARCONFIG.SEPARATE and page.samplesperpixel > 1,
        inverted=page.dtype.name if _is_inverted(page) else None,
        largest=2**page.bitspersample - 1 if shallow and isinstance(page.bitspersample, int) else None,
        rgb=page.photometric not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE) if colours is None else None,
        lost=(*(name for name, present in lost.items() if present), *left_out, *captions.lost),
        compression=page.compression.name.lower() if page.compression != COMPRESSION.NONE else None,
        lossy=page.compression in JPEG,
    )


def _plain(key: Any, stored: Array) -> Array:
    """Convert to colours (grey with black at 0), then any further channels, then alpha that is not premultiplied."""
    largest, colours = 2**key.bitspersample - 1, key.samplesperpixel - len(key.extrasamples)
    own, extra = stored[..., :colours], stored[..., colours:]
    if _is_inverted(key):
        own = key.dtype.type(largest) ^ own
    extra = extra[..., np.argsort(np.array(key.extrasamples) > 0, kind="stable")]
    if EXTRASAMPLE.ASSOCALPHA in key.extrasamples:
        full = own / np.maximum(extra[..., -1:] / (1 if key.dtype.kind == "f" else largest), 1e-9)
        own = (full if key.dtype.kind == "f" else np.rint(full).clip(0, largest)).astype(key.dtype)
    return np.dstack([own, extra])


def _upright(number: int, turn: int, stored: Array) -> Array:
    page = stored[number]  # (planes, height, width, samples)
    return upright(np.moveaxis(page[..., 0], 0, 2) if len(page) > 1 else page[0], turn)


def _pages(path: Path, series: Any, turn: int, large: bool) -> list[Grid]:
    """Return a series' pages. A `large` one stays on disk: in its own file if it is stored raw, or else decoded."""
    key = series.keyframe
    shape = (_count(series), key.shaped[0], *key.shaped[2:])
    views = [functools.partial(_upright, number, turn) for number in range(shape[0])]
    if not large or key.imagedepth > 1:
        whole = native(series.asarray(maxworkers=_threads())).reshape(shape)
        return [view(whole) for view in views]
    stored: Any = OnDisk(path, shape, np.dtype(series.parent.byteorder + key.dtype.char), series.dataoffset)
    if series.dataoffset is None:
        (stored,) = allocate((1, *shape), key.dtype, Limits(in_memory=0))
        for number, frame in enumerate(series.pages):
            for piece, (plane, _, top, left, _), _ in frame.segments(maxworkers=1, buffersize=2**24):
                piece = piece[0, : shape[2] - top, : shape[3] - left]
                stored[number, plane, top : top + len(piece), left : left + piece.shape[1]] = piece
    return [replace(stored, view=view) for view in views]


def _is_inks(key: Any) -> bool:
    return bool(key.photometric == PHOTOMETRIC.SEPARATED and key.samplesperpixel >= 4 and key.dtype.kind == "u")


def _count(series: Any) -> int:
    return int(series.size * series.keyframe.imagedepth // max(series.keyframe.size, 1))


def _in_order(tiff: Any) -> list[Any]:
    """Return the series without previews, in the file's order.

    Without a description, tifffile groups pages by their layout, and reads each group as its first page says.
    Pages that differ in any way therefore each become a series.
    """
    series: list[Any] = [each for each in tiff.series if not each.keyframe.is_reduced] or tiff.series
    if series[0].kind not in ("generic", "uniform") or len(tiff.pages) == 1:
        return series
    pages = sorted((page.aspage() for each in series for page in each.pages), key=lambda page: page.treeindex)
    readings = {(page.hash, page.tags.valueof(ORIENTATION), np.asarray(page.colormap).tobytes()) for page in pages}
    return series if len(readings) == 1 else [tifffile.TiffPageSeries([page]) for page in pages]


def _read(path: Path, tiff: Any, series: Any, large: bool) -> Raster:
    key, turn = series.keyframe, int(series.keyframe.tags.valueof(ORIENTATION, 1))
    becomes_rgb = key.photometric == PHOTOMETRIC.YCBCR and key.compression in JPEG
    if key.photometric > PHOTOMETRIC.MASK and not _is_inks(key) and not becomes_rgb:
        raise InputError(f"{path} is in the colour space {key.photometric!r}, which is not supported. Save it as RGB.")
    pages = _pages(path, series, turn, large)
    if _is_inverted(key) or any(key.extrasamples):
        pages = [mapped(page, functools.partial(_plain, key)) for page in pages]
    stack = tuple(n for n, axis in zip(series.shape, series.axes) if axis not in "YXS")
    letters = "".join(axis for axis in series.axes if axis not in "YXS")
    raster = Raster(pages, any(key.extrasamples), _metadata(tiff, key, turn), stack, stack_axes=letters)
    return replace(raster, orientation=turn, coordinates=microscopy.coordinates(tiff, letters, stack))


def _joined(path: Path, rasters: list[Raster]) -> Raster:
    """Join a file's series into one stack. Those of an OME file get an axis of their own, R for positions."""
    if len({np.asarray(each.metadata.palette).tobytes() for each in rasters}) > 1:
        rasters = [in_colours(each) for each in rasters]
    if len({(each.pages[0].shape, each.dtype, each.alpha, each.metadata.inks) for each in rasters}) > 1:
        raise InputError(f"{path} holds images of different sizes or types. Name one, as in '{path}[1]'.")
    pages = [page for each in rasters for page in each.pages]
    first, metadata = rasters[0], rasters[0].metadata
    if len({str((each.metadata.dpi, each.metadata.tiff_tags or metadata.tiff_tags)) for each in rasters}) > 1:
        metadata = metadata.losing("resolution or tags of the later pages")
    joined = replace(first, pages=pages, metadata=metadata)
    if len(rasters) == 1:
        return joined
    if (metadata.axes or {}).get("ome") and len({(each.stack, each.stack_axes) for each in rasters}) == 1:
        shifted = {axis + 1: each for axis, each in first.coordinates.items()}
        stack, letters = (len(rasters), *first.stack), "R" + first.stack_axes
        return replace(joined, stack=stack, stack_axes=letters, coordinates=shifted)
    return replace(joined, stack=(len(pages),), stack_axes="", coordinates={})


def pixel_count(path: Path, number: str | None = None) -> int:
    with tifffile.TiffFile(path) as tiff:
        series = _in_order(tiff) if number is None else [_numbered(path, tiff, number)[0]]
        pages, first = sum(map(_count, series)) if number is None else 1, series[0].keyframe
        return int(pages * first.imagelength * first.imagewidth)


def read(path: Path, limits: Limits, number: str | None = None) -> Raster:
    with tifffile.TiffFile(path) as tiff:
        chosen = None if number is None else _numbered(path, tiff, number)
        series = [chosen[0]] if chosen else _in_order(tiff)
        count = sum(map(_count, series))
        for key in (each.keyframe for each in series):
            limits.check(path, key.imagelength, key.imagewidth, key.samplesperpixel, 1 if chosen else count)
        raster = _joined(path, [_read(path, tiff, each, count * key.nbytes > limits.in_memory) for each in series])
        return replace(raster, pages=[raster.pages[chosen[1]]], stack=()) if chosen else raster


def _options(raster: Raster) -> dict[str, Any]:
    metadata, colours = raster.metadata, raster.channels - raster.alpha
    tags = tiff_captions.tags(metadata)
    rgb = colours == 3 if metadata.rgb is None else metadata.rgb and colours >= 3
    grey = "miniswhite" if metadata.inverted == raster.dtype.name else "minisblack"
    photometric, own = ("separated", 4) if metadata.inks else ("rgb", 3) if rgb else (grey, 1)
    extra = ["unspecified"] * (colours - own) + ["unassalpha"] * raster.alpha
    options: dict[str, Any] = {
        "photometric": photometric,
        "planarconfig": None if raster.channels == 1 else "separate" if metadata.planar else "contig",
        "extrasamples": extra or None,
        "compression": metadata.compression and (metadata.compression if metadata.compression in LOSSLESS else "zlib"),
        "description": tags.pop(DESCRIPTION)[3] if DESCRIPTION in tags else None,
        "extratags": list(tags.values()),
        "iccprofile": metadata.profile,
        "metadata": {} if len(raster.stack) > 1 else None,
    }
    if metadata.described:
        fits = len(metadata.described.get("axes", "")) == len(raster.stack) + 2 + (raster.channels > 1)
        options["metadata"] = {key: value for key, value in metadata.described.items() if key != "axes" or fits}
    if metadata.dpi:
        options |= {"resolution": metadata.dpi, "resolutionunit": "inch"}
    if metadata.largest:  # tifffile packs bits only without compression.
        options |= {"bitspersample": metadata.largest.bit_length(), "compression": None}
    if metadata.palette is not None:
        options |= {"photometric": "palette", "colormap": np.resize(metadata.palette, (256, 4)).T[:3] * np.uint16(257)}
    if metadata.axes and "metadata" in metadata.axes and raster.channels > 1:  # These descriptions have samples last.
        options["planarconfig"] = "contig"
    return options | microscopy.options(metadata.axes, raster)


def write(file: BinaryIO, raster: Raster, suffix: str) -> None:
    """Write a TIFF, in which each of a microscope's positions is an image of its own."""
    images = [raster]
    if raster.stack_axes.startswith("R") and (raster.metadata.axes or {}).get("ome"):
        count = len(raster.pages) // raster.stack[0]
        starts = range(0, len(raster.pages), count)
        images = [replace(raster, pages=raster.pages[at : at + count], stack=raster.stack[1:]) for at in starts]
    options = _options(images[0])
    kind = {name: options.pop(name) for name in ("imagej", "ome") if name in options}
    big = math.prod(raster.shape) * raster.dtype.itemsize > MAX_CLASSIC_BYTES
    with tifffile.TiffWriter(file, bigtiff=big, byteorder="<", **kind) as writer:
        options["extratags"] += tiff_captions.write_directories(writer.filehandle, raster.metadata, big)
        for image in images:
            _write_image(writer, image, options, may_tile=not kind.get("imagej"))


def _inverted(raster: Raster, pixels: Array) -> Array:
    """Put white at 0 again, in the grey channel."""
    white = raster.dtype.type(raster.metadata.largest or 2 ** (8 * raster.dtype.itemsize) - 1)
    return np.dstack([white ^ pixels[..., :1], pixels[..., 1:]])


def _write_image(writer: Any, raster: Raster, options: dict[str, Any], may_tile: bool) -> None:
    """Write one series. Pages that are on disk go in tiles, so that they need not be in memory whole.

    ImageJ opens no tiled file, so its stacks are written a page at a time.
    """
    pages, (height, width, channels) = raster.pages, raster.pages[0].shape
    tiled = may_tile and isinstance(pages[0], OnDisk)
    if raster.metadata.inverted == raster.dtype.name and options["photometric"] == "miniswhite":
        pages = [mapped(page, functools.partial(_inverted, raster)) for page in pages]
    planar = options["planarconfig"] == "separate"
    shape = (channels, height, width) if planar else (height, width, channels)[: 2 + (channels > 1)]
    data: Any = (np.moveaxis(page[EVERYTHING], 2, 0 if planar else 2) for page in pages)
    tile = None
    if raster.dtype.kind == "b" or raster.metadata.largest:
        data = np.reshape(list(data), raster.stack + shape)
    elif tiled:
        tile, corners = (TILE, TILE), list(itertools.product(range(0, height, TILE), range(0, width, TILE)))
        planes = [slice(each, each + 1) for each in range(channels)] if planar else [slice(None)]
        pieces = itertools.product(pages, planes, corners)
        data = (page[top : top + TILE, left : left + TILE][..., plane] for page, plane, (top, left) in pieces)
    writer.write(
        data,
        shape=raster.stack + shape,
        dtype=raster.dtype,
        tile=tile,
        software="recon",
        maxworkers=_threads(),
        **options,
    )
