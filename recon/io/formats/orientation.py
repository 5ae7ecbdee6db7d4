"""EXIF and XMP for an image that has been turned upright and changed: without its old orientation and thumbnail."""

import contextlib
import re
import struct
from dataclasses import dataclass

PREFIX = b"Exif\0\0"  # In a JPEG, this comes before the EXIF block.
ORIENTATION = 0x112  # This tag says how the stored picture must be turned.
DETAILS = 0x8769  # This tag points to the directory of the camera's details.
THUMBNAILS = ((0x201, 0x202), (0x111, 0x117))  # These tags give a thumbnail's start and length, as JPEG and as strips.
SIZES = ((0x100, 0x101), (0xA002, 0xA003))  # These give the width and height, in the main directory and the details.

_XMP_TURN = re.compile(rb"(tiff:Orientation\s*(?:=\s*[\"']|>\s*))([1-8])")
_XMP_THUMBNAILS = re.compile(rb"<(xmp|xap):Thumbnails\b.*?</\1:Thumbnails>", re.DOTALL)
_XMP_SIZES = ((b"PixelXDimension", b"PixelYDimension"), (b"tiff:ImageWidth", b"tiff:ImageLength"))


@dataclass(frozen=True)
class Exif:
    orientation: int | None = None
    block: bytes | None = None
    lost: tuple[str, ...] = ()


class _Block:
    """An EXIF block that is edited in place, since rewriting it whole would break maker notes."""

    def __init__(self, exif: bytes) -> None:
        self.data = bytearray(exif.removeprefix(PREFIX))
        self.order = "<" if self.data[:2] == b"II" else ">"

    def number(self, at: int, kind: str = "I") -> int:
        return int(struct.unpack_from(self.order + kind, self.data, at)[0])

    def directory(self, start: int) -> tuple[dict[int, tuple[int, str]], int]:
        """Return the offset and `struct` code of each tag's value, and the offset of the link to the next directory."""
        end = start + 2 + 12 * self.number(start, "H")
        entries = range(start + 2, end, 12)
        return {self.number(at, "H"): (at + 8, "H" if self.number(at + 2, "H") == 3 else "I") for at in entries}, end

    def put(self, at: int, kind: str, value: int) -> None:
        struct.pack_into(self.order + kind, self.data, at, value)

    def drop_thumbnail(self, link: int) -> bool:
        """Unlink the thumbnail's directory and zero its pixels. Return whether there was one."""
        start = self.number(link)
        if not start:
            return False
        self.put(link, "I", 0)
        tags = self.directory(start)[0]
        for place, length in THUMBNAILS:
            if place in tags and length in tags:
                at = self.number(*tags[place])
                span = slice(at, at + self.number(*tags[length]))
                self.data[span] = bytes(len(self.data[span]))
        return True


def upright_exif(exif: bytes | None) -> Exif:
    if not exif:
        return Exif()
    block, orientation, dropped = _Block(exif), None, False
    with contextlib.suppress(struct.error):  # A damaged part says nothing, and viewers pass over it too.
        tags, link = block.directory(block.number(4))
        if ORIENTATION in tags:
            orientation = block.number(*tags[ORIENTATION])
            block.put(*tags[ORIENTATION], 1)
        dropped = block.drop_thumbnail(link)
        tags |= block.directory(block.number(*tags[DETAILS]))[0] if DETAILS in tags else {}
        for width, height in SIZES if orientation in (5, 6, 7, 8) else ():
            if width in tags and height in tags:
                sizes = block.number(*tags[width]), block.number(*tags[height])
                block.put(*tags[height], sizes[0])
                block.put(*tags[width], sizes[1])
    return Exif(orientation, bytes(block.data), ("thumbnail",) if dropped else ())


def xmp_orientation(xmp: bytes | None) -> int:
    """Return the orientation in an XMP packet, which counts where EXIF gives none."""
    match = _XMP_TURN.search(xmp or b"")
    return int(match[2]) if match else 1


def upright_xmp(xmp: bytes | str | None, orientation: int) -> bytes | None:
    if not xmp:
        return None
    packet = _XMP_THUMBNAILS.sub(b"", _XMP_TURN.sub(rb"\g<1>1", xmp.encode() if isinstance(xmp, str) else xmp))
    for width, height in _XMP_SIZES if orientation > 4 else ():
        packet = height.join(piece.replace(height, width) for piece in packet.split(width))  # Swap the two names.
    return packet
