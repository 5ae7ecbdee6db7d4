"""JPEG. Pixels go through Pillow (see `pictures`), and the segments around them are ours."""

import io
import re
import struct
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from recon.common import Array
from recon.io.formats import captions, exif, photoshop, xmp
from recon.io.formats.jpeg_segments import (
    APP0,
    APP1,
    APP2,
    APP13,
    APP14,
    APP15,
    COMMENT,
    END,
    HUFFMAN_FRAMES,
    HUFFMAN_TABLES,
    segments,
    without_metadata,
)
from recon.io.raster import EVERYTHING, Limits, Metadata, Raster, as_page, as_stored, upright

# A segment starts with a name that says what it holds.
JFIF, PROFILE, PHOTOSHOP, ADOBE = b"JFIF\0", b"ICC_PROFILE\0", b"Photoshop 3.0\0", b"Adobe"
XMP = b"http://ns.adobe.com/xap/1.0/\0"
KEPT = (JFIF, exif.PREFIX, XMP, PROFILE, PHOTOSHOP, ADOBE)
DROPPED = {b"JFXX": "thumbnail", b"MPF\0": "further pictures", b"http://ns.adobe.com/xmp/extension/": "extended XMP"}
LONGEST_SEGMENT = 65533  # A segment holds this many bytes, with its name.
QUALITY = 95  # A picture that was no JPEG is saved at this quality, without subsampling.


def _left_behind(content: bytes) -> Iterator[str]:
    """Name the segments that no output keeps, and what follows the picture. Any of them may show the old pixels."""
    for marker, data, end in segments(content):
        if marker == END and (rest := content[end:].strip(b"\0\xff\r\n")):
            if b"ftyp" in rest:
                yield "appended video"
            else:
                yield "further pictures" if rest.startswith(exif.JPEG_START[1:]) else "appended data"
        elif marker == APP0 and data.startswith(JFIF) and any(data[12:14]):
            yield "thumbnail"
        elif APP0 <= marker <= APP15 and not data.startswith(KEPT):
            names = (name for start, name in DROPPED.items() if data.startswith(start))
            yield next(names, f"segment APP{marker - APP0}")


def pixel_count(path: Path) -> int:
    with JpegImageFile(path) as file:
        return file.height * file.width


def read(path: Path, limits: Limits) -> Raster:
    content = path.read_bytes()
    with JpegImageFile(io.BytesIO(content)) as file:
        limits.check(path, file.height, file.width)
        stored, info, inks = as_page(np.asarray(file)), file.info, file.mode == "CMYK"
    parts = [each[:2] for each in segments(content)]
    resources = b"".join(data.removeprefix(PHOTOSHOP) for _, data in parts if data.startswith(PHOTOSHOP))
    metadata, turn = captions.read(info.get("exif"), info.get("xmp"), resources)
    dpi = tuple(map(float, info.get("dpi", ())))[:: -1 if turn > 4 else 1]
    comment = b"\n".join(data for marker, data in parts if marker == COMMENT)
    if exif.JPEG_START in comment or xmp.without_base64(comment) != comment:
        comment, metadata = b"", metadata.losing("picture in a comment")
    markers = {marker for marker, _ in parts}  # jpeglib reads no arithmetic coding, and no frame without its tables.
    has_blocks = HUFFMAN_TABLES in markers and not markers.isdisjoint(HUFFMAN_FRAMES)
    metadata = replace(
        metadata.losing(*_left_behind(content)),
        profile=info.get("icc_profile") or None,
        dpi=(dpi[0], dpi[1]) if dpi and min(dpi) > 0 else None,
        comment=comment or None,
        inks=inks,
        lossy=True,
        jpeg=content if has_blocks else None,
    )
    return Raster([upright(stored, turn)], metadata=metadata, orientation=turn)


def fitted(metadata: Metadata) -> Metadata:
    """Drop, by name, what must lie in one segment and is too long for it."""
    if metadata.xmp and len(XMP + metadata.xmp) > LONGEST_SEGMENT:  # These lists grow with every edit.
        shorter = re.sub(rb"\s+(?=<\?xpacket end)", b"", metadata.xmp)
        metadata = replace(metadata, xmp=xmp.without(shorter, b"photoshop:DocumentAncestors|xmpMM:History"))
        metadata = metadata if metadata.xmp == shorter else metadata.losing("history in XMP")
    if metadata.xmp and len(XMP + metadata.xmp) > LONGEST_SEGMENT:
        metadata = replace(metadata, xmp=None).losing("XMP, which is too long for JPEG")
    if metadata.exif and len(exif.PREFIX + metadata.exif) > LONGEST_SEGMENT:
        metadata = replace(metadata, exif=None).losing("EXIF, which is too long for JPEG")
    return metadata


def _pieces(data: bytes, room: int) -> list[bytes]:
    return [data[at : at + room] for at in range(0, len(data), room)]


def _described(metadata: Metadata, turn: int, jfif: bool) -> Iterator[tuple[int, bytes]]:
    """Yield the segments of the metadata, for pixels that are stored with the orientation `turn`."""
    if jfif:
        density = [min(max(round(each), 1), 65535) for each in metadata.dpi or (1, 1)][:: -1 if turn > 4 else 1]
        yield APP0, JFIF + struct.pack(">BBBHHBB", 1, 1, bool(metadata.dpi), *density, 0, 0)
    if block := exif.block(exif.turned(exif.parse(metadata.exif)[0], turn, turn > 4)):
        yield APP1, exif.PREFIX + block
    if metadata.xmp:
        yield APP1, XMP + xmp.turned(metadata.xmp, turn, turn > 4)
    pieces = _pieces(metadata.profile or b"", LONGEST_SEGMENT - len(PROFILE) - 2)
    yield from ((APP2, PROFILE + bytes([number, len(pieces)]) + each) for number, each in enumerate(pieces, 1))
    resources = (photoshop.resource(metadata.iptc) if metadata.iptc else b"") + (metadata.photoshop or b"")
    yield from ((APP13, PHOTOSHOP + each) for each in _pieces(resources, LONGEST_SEGMENT - len(PHOTOSHOP)))
    yield from ((COMMENT, each) for each in _pieces(metadata.comment or b"", LONGEST_SEGMENT))


def _encoded(page: Array, dpi: tuple[float, float] | None) -> bytes:
    mode = {1: "L", 3: "RGB", 4: "CMYK"}[page.shape[2]]
    picture = Image.frombytes(mode, (page.shape[1], page.shape[0]), page.tobytes())
    picture.save(encoded := io.BytesIO(), "JPEG", quality=QUALITY, subsampling=0, dpi=dpi or (0, 0))
    return encoded.getvalue()


def _shape(content: bytes) -> tuple[int, int, int]:
    with JpegImageFile(io.BytesIO(content)) as file:
        return file.height, file.width, len(file.getbands())


def write(file: BinaryIO, raster: Raster, suffix: str) -> None:
    page, metadata = raster.pages[0][EVERYTHING], raster.metadata
    stored = as_stored(page, raster.orientation)
    if metadata.jpeg and stored.shape == _shape(metadata.jpeg):
        from recon.io.formats.jpeg_blocks import retouched

        turn, model = raster.orientation, metadata.jpeg  # Turning the pixels would move the blocks' borders.
        content = retouched(model, stored)
    else:
        turn, model = 1, (content := _encoded(page, metadata.dpi))
    # The decoder tells the colour space by the Adobe segment, unless there is a JFIF one, which means grey or YCbCr.
    own = [(marker, data) for marker, data, _ in segments(model)]
    adobe = [(marker, data) for marker, data in own if marker == APP14 and data.startswith(ADOBE)]
    jfif = any(marker == APP0 and data.startswith(JFIF) for marker, data in own)
    file.write(content[:2])
    for marker, data in (*_described(metadata, turn, jfif), *adobe):
        file.write(struct.pack(">BBH", 0xFF, marker, len(data) + 2) + data)
    file.write(without_metadata(content))
