"""PNG. Pixels go through libpng, since Pillow cuts 16-bit colour to 8 bits; the chunks around them are ours."""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import imagecodecs
import numpy as np

from recon.io.formats import exif
from recon.io.raster import EVERYTHING, Limits, Metadata, Raster, as_page, upright

HEADER = 33  # bytes: the signature and the IHDR chunk
INCH = 0.0254  # metres
KEPT = (b"gAMA", b"cHRM", b"sRGB", b"cICP", b"tEXt", b"zTXt", b"iTXt")
XMP = b"XML:com.adobe.xmp\0\0\0\0\0"
LARGEST_PROFILE = 2**26  # bytes, once unpacked


def _chunks(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    at, kind = 8, b""
    while kind != b"IEND" and at + 8 <= len(content):
        length, kind = struct.unpack_from(">I4s", content, at)
        if kind != b"IDAT":
            yield kind, content[at + 8 : at + 8 + length]
        at += length + 12


def read(path: Path, limits: Limits) -> Raster:
    with path.open("rb") as file:
        width, height = struct.unpack_from(">II", header := file.read(HEADER), 16)
        limits.check(path, height, width)
        content = header + file.read()
    chunks = list(_chunks(content))
    single = dict(chunks)
    orientation, block = exif.take_orientation(single.get(b"eXIf"))
    page = upright(as_page(imagecodecs.png_decode(content)), orientation)
    across, down, in_metres = struct.unpack(">IIB", single.get(b"pHYs", bytes(9)))
    across, down = (down, across) if orientation > 4 else (across, down)
    packed = single.get(b"iCCP", b"").partition(b"\0")[2][1:]
    metadata = Metadata(
        profile=zlib.decompressobj().decompress(packed, LARGEST_PROFILE) or None,
        dpi=(across * INCH, down * INCH) if in_metres and across and down else None,
        exif=block,
        xmp=next((data.removeprefix(XMP) for _, data in chunks if data.startswith(XMP)), None),
        png_chunks=tuple((kind, data) for kind, data in chunks if kind in KEPT and not data.startswith(XMP)) or None,
        lost=("animation",) * (b"acTL" in single),
    )
    return Raster([page], page.shape[2] in (2, 4), metadata)


def _ancillary(metadata: Metadata) -> Iterator[tuple[bytes, bytes]]:
    if metadata.profile:
        yield b"iCCP", b"ICC profile\0\0" + zlib.compress(metadata.profile)
    if metadata.dpi:
        yield b"pHYs", struct.pack(">IIB", *(min(round(each / INCH), 2**31 - 1) for each in metadata.dpi), 1)
    if metadata.exif:
        yield b"eXIf", metadata.exif
    if metadata.xmp:
        yield b"iTXt", XMP + metadata.xmp
    if where := metadata.placement:
        text = f"corner {where.x!r}, {where.y!r}; pixel size {where.step_x!r}, {where.step_y!r}"
        yield b"tEXt", b"Placement\0" + text.encode()
    yield from metadata.png_chunks or ()


def write(file: BinaryIO, raster: Raster) -> None:
    page = raster.pages[0][EVERYTHING]
    content = imagecodecs.png_encode(np.ascontiguousarray(page * np.uint8(255) if page.dtype == bool else page))
    file.write(content[:HEADER])
    for kind, data in _ancillary(raster.metadata):
        file.write(struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data)))
    file.write(content[HEADER:])
