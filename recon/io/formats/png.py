"""PNG. Pixels are read by Pillow (see `pictures`) and written through imageio. The chunks around them are ours.

Pillow cuts 16-bit colour to 8 bits, cannot write it, and drops a transparent colour. Those go through imagecodecs.
"""

import io
import math
import struct
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import imagecodecs
import imageio.v3 as iio
import numpy as np
from PIL.PngImagePlugin import PngImageFile

from recon.common import Array
from recon.io.formats import apng, captions, xmp
from recon.io.raster import EVERYTHING, Limits, Metadata, Raster, animated, as_page, in_colours, upright

HEADER = 33  # The signature and the IHDR chunk take this many bytes.
INCH = 0.0254  # An inch is this many metres, the unit of the pHYs chunk.
# These chunks, of colour, text and calibration, are copied.
KEPT = (b"gAMA", b"cHRM", b"sRGB", b"cICP", b"tEXt", b"zTXt", b"iTXt", b"sCAL", b"pCAL", b"oFFs")
TEXTS = (b"tEXt", b"zTXt", b"iTXt")
XMP = b"XML:com.adobe.xmp\0"  # The text chunk that holds XMP starts so.
STALE = (b"Raw profile type", b"exif:", b"Thumb::")  # ImageMagick repeats EXIF in texts that start so.
GREY = 0  # This colour type has one channel of grey levels.
INDEXED = 3  # This colour type has a palette.
LARGEST_UNPACKED = 2**26  # At most this many bytes of an ICC profile or a text are unpacked.


def _chunks(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield the type and the data of each chunk."""
    at, kind = 8, b""
    while kind != b"IEND" and at + 8 <= len(content):
        length, kind = struct.unpack_from(">I4s", content, at)
        yield kind, content[at + 8 : at + 8 + length]
        at += length + 12


def _joined(chunks: Iterable[tuple[bytes, bytes]]) -> bytes:
    """Return the file that consists of these chunks."""
    parts = (struct.pack(">I", len(d)) + kind + d + struct.pack(">I", zlib.crc32(kind + d)) for kind, d in chunks)
    return b"".join([b"\x89PNG\r\n\x1a\n", *parts])


def _unpacked(data: bytes) -> bytes:
    return zlib.decompressobj().decompress(data, LARGEST_UNPACKED)


def _text(kind: bytes, data: bytes) -> bytes:
    """Return what a text chunk says, without its keyword. One that is damaged says nothing."""
    text = data.partition(b"\0")[2]
    packed = kind == b"zTXt" or (kind == b"iTXt" and text[:1] == b"\1")
    text = text[2:].split(b"\0", 2)[-1] if kind == b"iTXt" else text[packed:]
    try:
        return _unpacked(text) if packed else text
    except zlib.error:
        return b""


def _is_stale(kind: bytes, data: bytes) -> bool:
    """Whether a chunk is a text that describes the old pixels, or that holds a picture."""
    if kind not in TEXTS or data.startswith(XMP):
        return False
    return data.startswith(STALE) or xmp.without_base64(text := _text(kind, data)) != text


def _palette(chunks: dict[bytes, bytes]) -> Array:
    colours = np.frombuffer(chunks[b"PLTE"], "u1").reshape(-1, 3)
    opacity = np.frombuffer(chunks.get(b"tRNS", b"").ljust(len(colours), b"\xff"), "u1")
    return np.column_stack([colours, opacity[: len(colours)]])


def _pixels(content: bytes, has_transparent_colour: bool) -> Array:
    depth, kind = content[24:26]
    if kind != INDEXED and (depth == 16 or has_transparent_colour):
        return as_page(imagecodecs.png_decode(content))
    picture = PngImageFile(io.BytesIO(content))
    return as_page(np.asarray(picture.convert("L") if kind == GREY else picture))


def _frame(single: dict[bytes, bytes], frame: apng.Frame) -> Array:
    """Decode an animation's frame as a PNG of its own, with a palette's colours in the place of its indices."""
    header = struct.pack(">II", frame.width, frame.height) + single[b"IHDR"][8:]
    colours = [(kind, single[kind]) for kind in (b"PLTE", b"tRNS") if kind in single]
    pixels = [(b"IDAT", each) for each in frame.data]
    page = _pixels(_joined([(b"IHDR", header), *colours, *pixels, (b"IEND", b"")]), b"tRNS" in single)
    palette = _palette(single) if header[9] == INDEXED else None
    return in_colours(Raster([page], metadata=Metadata(palette=palette))).pages[0][EVERYTHING]


def pixel_count(path: Path) -> int:
    """Of an animation, the header gives only one frame's."""
    with path.open("rb") as file:
        return math.prod(map(int, struct.unpack_from(">II", file.read(HEADER), 16)))


def read(path: Path, limits: Limits) -> Raster:
    with path.open("rb") as file:
        width, height = struct.unpack_from(">II", header := file.read(HEADER), 16)
        limits.check(path, height, width)
        content = header + file.read()
    chunks = list(_chunks(content))
    single, (depth, kind) = dict(chunks), header[24:26]
    packet = next((_text(*each) for each in chunks if each[0] in TEXTS and each[1].startswith(XMP)), None)
    metadata, turn = captions.read(single.get(b"eXIf"), packet)
    if frames := apng.frames(chunks) if b"acTL" in single else []:
        limits.check(path, height, width, pages=len(frames))
        stored = list(apng.composed(frames, (_frame(single, each) for each in frames), height, width))
    else:
        stored = [_pixels(content, b"tRNS" in single)]
    across, down, in_metres = struct.unpack(">IIB", single.get(b"pHYs", bytes(9)))
    across, down = (down, across) if turn > 4 else (across, down)
    packed = single.get(b"iCCP", b"").partition(b"\0")[2][1:]
    kept = (*KEPT, b"pHYs") if not in_metres and turn < 5 else KEPT  # Without a unit, it gives the pixels' shape.
    stale = [each for each in chunks if _is_stale(*each)]
    lost = {
        "significant bits": b"sBIT" in single,
        "bit depth": depth < 8 and kind == GREY,
        "old previews and profiles in text": stale,
        "still picture for viewers that do not animate": frames and apng.has_still(chunks),
        "appended data": content[8 + sum(len(data) + 12 for _, data in chunks) :].strip(b"\0\r\n"),
    }
    copied = (each for each in chunks if each[0] in kept and not each[1].startswith(XMP) and each not in stale)
    metadata = replace(
        metadata.losing(*(name for name, present in lost.items() if present)),
        profile=_unpacked(packed) or None,
        dpi=(across * INCH, down * INCH) if in_metres and across and down else None,
        palette=_palette(single) if kind == INDEXED and not frames else None,
        png_chunks=tuple(copied) or None,
    )
    raster = Raster([upright(each, turn) for each in stored], stored[0].shape[2] in (2, 4), metadata, orientation=turn)
    return animated(raster, apng.timing(single[b"acTL"], frames)) if frames else raster


def _ancillary(metadata: Metadata) -> Iterator[tuple[bytes, bytes]]:
    if metadata.profile:
        yield b"iCCP", b"ICC profile\0\0" + zlib.compress(metadata.profile)
    if metadata.dpi:
        yield b"pHYs", struct.pack(">IIB", *(min(round(each / INCH), 2**31 - 1) for each in metadata.dpi), 1)
    if metadata.exif:
        yield b"eXIf", metadata.exif
    if metadata.xmp:
        yield b"iTXt", XMP + bytes(4) + metadata.xmp  # It is not compressed, and has no language.
    if where := metadata.placement:
        text = f"corner {where.x!r}, {where.y!r}; pixel size {where.step_x!r}, {where.step_y!r}"
        yield b"tEXt", b"Placement\0" + text.encode()
    yield from metadata.png_chunks or ()
    if metadata.palette is not None:
        yield b"PLTE", metadata.palette[:256, :3].tobytes()
        yield b"tRNS", metadata.palette[:256, 3].tobytes()


def _encoded(page: Array) -> list[tuple[bytes, bytes]]:
    """Return the chunks of a PNG that holds only these pixels."""
    page = np.ascontiguousarray(page * np.uint8(255) if page.dtype == bool else page)
    page = page[..., 0] if page.shape[2] == 1 else page
    deep = page.dtype == "u2"
    content = imagecodecs.png_encode(page) if deep else iio.imwrite("<bytes>", page, plugin="pillow", extension=".png")
    return list(_chunks(bytes(content)))


def write(file: BinaryIO, raster: Raster, suffix: str) -> None:
    encoded, metadata = [_encoded(page[EVERYTHING]) for page in raster.pages], raster.metadata
    header = bytearray(encoded[0][0][1])
    if metadata.palette is not None:  # Indices are stored just as grey levels are.
        header[9] = INDEXED
    data = [[data for kind, data in chunks if kind == b"IDAT"] for chunks in encoded]
    pixels: Iterable[tuple[bytes, bytes]] = ((b"IDAT", each) for each in data[0])
    if metadata.animation and len(data) > 1:
        pixels = apng.chunks_of(data, bytes(header[:8]), metadata.animation)
    file.write(_joined([(b"IHDR", bytes(header)), *_ancillary(metadata), *pixels, (b"IEND", b"")]))
