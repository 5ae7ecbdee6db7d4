"""PNG. Pixels are read by Pillow (see `pictures`) and written through imageio. The chunks around them are ours.

Pillow cuts 16-bit colour to 8 bits, cannot write it, and drops a transparent colour. Those go through imagecodecs.
"""

import io
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import imagecodecs
import imageio.v3 as iio
import numpy as np
from PIL.PngImagePlugin import PngImageFile

from recon.common import Array
from recon.io.formats import orientation
from recon.io.raster import EVERYTHING, Limits, Metadata, Raster, as_page, upright

HEADER = 33  # The signature and the IHDR chunk take this many bytes.
INCH = 0.0254  # An inch is this many metres, the unit of the pHYs chunk.
# These chunks, of colour, text and calibration, are copied.
KEPT = (b"gAMA", b"cHRM", b"sRGB", b"cICP", b"tEXt", b"zTXt", b"iTXt", b"sCAL", b"pCAL", b"oFFs")
LOST = {b"acTL": "later frames", b"sBIT": "significant bits"}  # These chunks are dropped, with a warning.
XMP = b"XML:com.adobe.xmp\0\0\0\0\0"  # The text chunk that holds XMP starts so.
STALE = (b"Raw profile type", b"exif:", b"Thumb::")  # ImageMagick repeats EXIF in texts that start so.
GREY = 0  # This colour type has one channel of grey levels.
INDEXED = 3  # This colour type has a palette.
LARGEST_PROFILE = 2**26  # At most this many bytes of an ICC profile are unpacked.


def _chunks(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield the type and the data of each chunk, except those of pixels."""
    at, kind = 8, b""
    while kind != b"IEND" and at + 8 <= len(content):
        length, kind = struct.unpack_from(">I4s", content, at)
        if kind != b"IDAT":
            yield kind, content[at + 8 : at + 8 + length]
        at += length + 12


def _palette(chunks: dict[bytes, bytes]) -> Array:
    colours = np.frombuffer(chunks[b"PLTE"], "u1").reshape(-1, 3)
    opacity = np.frombuffer(chunks.get(b"tRNS", b"").ljust(len(colours), b"\xff"), "u1")
    return np.column_stack([colours, opacity[: len(colours)]])


def read(path: Path, limits: Limits) -> Raster:
    with path.open("rb") as file:
        width, height = struct.unpack_from(">II", header := file.read(HEADER), 16)
        limits.check(path, height, width)
        content = header + file.read()
    chunks = list(_chunks(content))
    single = dict(chunks)
    exif = orientation.upright_exif(single.get(b"eXIf"))
    xmp = next((data for _, data in chunks if data.startswith(XMP)), b"")
    turn = exif.orientation or orientation.xmp_orientation(xmp)
    depth, kind = header[24:26]
    if kind != INDEXED and (depth == 16 or b"tRNS" in single):
        stored = imagecodecs.png_decode(content)
    else:
        picture = PngImageFile(io.BytesIO(content))
        stored = np.asarray(picture.convert("L") if kind == GREY else picture)
    page = upright(as_page(stored), turn)
    across, down, in_metres = struct.unpack(">IIB", single.get(b"pHYs", bytes(9)))
    across, down = (down, across) if turn > 4 else (across, down)
    packed = single.get(b"iCCP", b"").partition(b"\0")[2][1:]
    kept = (*KEPT, b"pHYs") if not in_metres and turn < 5 else KEPT  # Without a unit, it gives the pixels' shape.
    lost = {name: chunk in single for chunk, name in LOST.items()}
    lost["bit depth"] = depth < 8 and kind == GREY
    lost["old previews and profiles in text"] = any(data.startswith(STALE) for _, data in chunks)
    metadata = Metadata(
        profile=zlib.decompressobj().decompress(packed, LARGEST_PROFILE) or None,
        dpi=(across * INCH, down * INCH) if in_metres and across and down else None,
        exif=exif.block,
        xmp=orientation.upright_xmp(xmp.removeprefix(XMP), turn),
        palette=_palette(single) if kind == INDEXED else None,
        png_chunks=tuple(each for each in chunks if each[0] in kept and not each[1].startswith((XMP, *STALE))) or None,
        lost=exif.lost + tuple(name for name, present in lost.items() if present),
    )
    return Raster([page], page.shape[2] in (2, 4), metadata, orientation=turn)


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
    if metadata.palette is not None:
        yield b"PLTE", metadata.palette[:256, :3].tobytes()
        yield b"tRNS", metadata.palette[:256, 3].tobytes()


def write(file: BinaryIO, raster: Raster, suffix: str) -> None:
    page = raster.pages[0][EVERYTHING]
    page = np.ascontiguousarray(page * np.uint8(255) if page.dtype == bool else page)
    page = page[..., 0] if raster.channels == 1 else page
    deep = page.dtype == "u2"
    content = imagecodecs.png_encode(page) if deep else iio.imwrite("<bytes>", page, plugin="pillow", extension=".png")
    header = bytearray(content[16 : HEADER - 4])
    if raster.metadata.palette is not None:  # Indices are stored just as grey levels are.
        header[9] = INDEXED
    file.write(content[:8])
    for kind, data in ((b"IHDR", bytes(header)), *_ancillary(raster.metadata)):
        file.write(struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data)))
    file.write(content[HEADER:])
