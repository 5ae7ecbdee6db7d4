"""EXIF, taken apart into its tags and put together again, so that no preview of the old pixels comes along.

Pillow's `Image.Exif` changes the types of tags, and cannot place its directories inside a TIFF.
"""

import io
import struct
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

PREFIX = b"Exif\0\0"  # In a JPEG, this comes before the EXIF block.
ORIENTATION = 0x112  # This tag says how the stored picture must be turned.
DETAILS, GPS, INTEROPERABILITY = 0x8769, 0x8825, 0xA005  # These tags point to directories of further tags.
BELOW = {None: (DETAILS, GPS), DETAILS: (INTEROPERABILITY,)}  # The directories that each one may point to.
SIDES = ((0x100, 0x101), (0xA002, 0xA003))  # These pairs of tags give the width and the height.
# These tags hold pictures, or may. A maker note has a layout of its maker's own, so its previews cannot be found.
PICTURES = {
    **dict.fromkeys((0x111, 0x117, 0x144, 0x145, 0x14A, 0x201, 0x202), "thumbnail"),
    **dict.fromkeys((0x927C, 0xC634), "maker note"),
    **dict.fromkeys((0x2BC, 0x8649, 0x935C), "editor's data in EXIF"),
}
SHORT, LONG, LONG8 = 3, 4, 16  # These are the TIFF types of unsigned numbers of 2, 4 and 8 bytes.
# A value of each TIFF type is this many numbers, of this many bytes each. A fraction is two numbers.
TYPES = {
    **dict.fromkeys((1, 2, 6, 7, 129), (1, 1)),
    **dict.fromkeys((3, 8), (1, 2)),
    **dict.fromkeys((4, 9, 11, 13), (1, 4)),
    **dict.fromkeys((5, 10), (2, 4)),
    **dict.fromkeys((12, 16, 17, 18), (1, 8)),
}
JPEG_START = b"\xff\xd8\xff"
UNICODE = b"UNICODE\0"  # A comment that starts so is UTF-16, in the byte order of the file.
LARGEST_VALUE = 2**16  # No caption or setting takes more bytes than this. It bounds what a damaged count can claim.


@dataclass(frozen=True)
class Tag:
    kind: int  # The TIFF type.
    count: int
    data: bytes  # The values, little-endian.

    @property
    def number(self) -> int:
        return int.from_bytes(self.data[: TYPES[self.kind][1]], "little")


Directory = dict[int, "Tag | Directory"]


class Reader:
    """Reads the directories of an EXIF block or a TIFF file, and names in `lost` what it leaves out."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.size, self.lost = file, file.seek(0, io.SEEK_END), dict[str, None]()
        self.order = "<" if self._bytes(0, 2) == b"II" else ">"
        self.big = self._unpacked(2, "H") == (43,)  # BigTIFF has counts and offsets of 8 bytes.
        self.offset = "Q" if self.big else "I"
        (self.first,) = self._unpacked(8 if self.big else 4, self.offset)

    def _bytes(self, at: int, length: int) -> bytes:
        if at + length > self.size:
            raise EOFError
        self.file.seek(at)
        return self.file.read(length)

    def _unpacked(self, at: int, form: str) -> tuple[Any, ...]:
        return struct.unpack(self.order + form, self._bytes(at, struct.calcsize(self.order + form)))

    def _tag(self, kind: int, count: int, field: bytes) -> Tag:
        numbers, width = TYPES[kind]
        length = count * numbers * width
        if length > LARGEST_VALUE:
            raise EOFError
        (at,) = struct.unpack(self.order + self.offset, field)
        data = field[:length] if length <= len(field) else self._bytes(at, length)
        width, head = (2, UNICODE) if data.startswith(UNICODE) and length % 2 == 0 else (width, b"")
        values = np.frombuffer(data[len(head) :], f"{self.order}u{width}")
        return Tag(kind, count, head + values.astype(f"<u{width}").tobytes())

    def directory(self, start: int, only: "tuple[int, ...] | None" = None, name: int | None = None) -> Directory:
        """Read the directory that the tag `name` points to, or a main one, with those below it."""
        counter, tags = "Q" if self.big else "H", Directory()
        entry = f"HH{self.offset}{struct.calcsize(self.offset)}s"
        first, step = start + struct.calcsize(counter), struct.calcsize("<" + entry)
        end = first + step * self._unpacked(start, counter)[0]
        for at in range(first, min(end, self.size - step + 1), step):
            code, kind, count, field = self._unpacked(at, entry)
            if only is not None and code not in only:
                continue
            if code in PICTURES:
                self.lost[PICTURES[code]] = None
                continue
            try:
                tag = self._tag(kind, count, field)
                if code in BELOW.get(name, ()):
                    tags[code] = self.directory(tag.number, name=code)
                elif TYPES[kind][1] == 1 and len(tag.data) > 100 and JPEG_START in tag.data:  # No JPEG is shorter.
                    self.lost["thumbnail"] = None
                elif code not in (DETAILS, GPS, INTEROPERABILITY):
                    tags[code] = tag
            except (EOFError, KeyError):  # Viewers pass over a damaged tag too.
                self.lost["damaged EXIF tags"] = None
        link = struct.calcsize(self.offset)
        if only is None and name is None and end + link <= self.size and any(self._bytes(end, link)):
            self.lost["thumbnail"] = None  # The directory that follows the main one is the thumbnail's.
        return tags


def parse(block: bytes | None) -> tuple[Directory, tuple[str, ...]]:
    """Return a block's tags, and the names of what is left out."""
    if not block:
        return {}, ()
    try:
        reader = Reader(io.BytesIO(block.removeprefix(PREFIX)))
        return reader.directory(reader.first), tuple(reader.lost)
    except EOFError:
        return {}, ("damaged EXIF tags",)


def packed(tags: Directory, start: int, big: bool = False) -> bytes:
    """Lay out a directory, its values and the directories below it, for the offset `start` in a little-endian file."""
    counter, offset, width = ("Q", "Q", 8) if big else ("H", "I", 4)
    entries, values = [], bytearray()
    first_value = start + struct.calcsize(counter) + len(tags) * (4 + 2 * width) + width
    for code, tag in sorted(tags.items()):
        at = first_value + len(values)
        kind, count = (tag.kind, tag.count) if isinstance(tag, Tag) else (LONG8 if big else LONG, 1)
        data = tag.data if isinstance(tag, Tag) else packed(tag, at, big)
        if len(data) > width:
            values += data + bytes(len(data) % 2)
            data = at.to_bytes(width, "little")
        entries.append(struct.pack(f"<HH{offset}{width}s", code, kind, count, data))
    return struct.pack("<" + counter, len(tags)) + b"".join(entries) + bytes(width) + values


def block(tags: Directory) -> bytes | None:
    return b"II*\0\x08\0\0\0" + packed(tags, 8) if tags else None


def orientation(tags: Directory) -> int | None:
    tag = tags.get(ORIENTATION)
    return tag.number if isinstance(tag, Tag) else None


def turned(tags: Directory, to: int, transposed: bool) -> Directory:
    """Set the orientation tag, if there is one. For pixels that are now `transposed`, swap the width and the height."""
    swaps = {a: b for pair in SIDES for a, b in (pair, pair[::-1])} if transposed else {}
    result = Directory()
    for code, tag in tags.items():
        result[swaps.get(code, code)] = tag if isinstance(tag, Tag) else turned(tag, to, transposed)
    return result | ({ORIENTATION: Tag(SHORT, 1, struct.pack("<H", to))} if ORIENTATION in tags else {})
