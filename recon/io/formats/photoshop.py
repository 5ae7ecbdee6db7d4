"""IPTC captions, keywords and credits, and the Photoshop resources among which a JPEG keeps them."""

import struct
from collections.abc import Iterator

IPTC = 0x404  # This resource holds the IPTC datasets.
RIGHTS = (0x40A, 0x40B, 0x425)  # These hold the copyright flag, the owner's address, and a checksum of the IPTC.
PATHS = range(2000, 3000)  # These hold outlines, such as a clipping path.
THUMBNAILS = (0x409, 0x40C)
RESOLUTION = 0x3ED  # This resource repeats what the file says elsewhere.
PREVIEW = (200, 201, 202)  # These datasets of IPTC's record 2 hold a small picture. Records past 6 hold a whole one.


def _resources(blob: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Yield each resource's number, its data, and all of its bytes."""
    at = 0
    while blob[at : at + 4] == b"8BIM" and at + 12 <= len(blob):
        code, name = struct.unpack_from(">HB", blob, at + 4)
        start = at + 12 + name // 2 * 2  # The name with its length byte, and the data, are padded to even lengths.
        length = int.from_bytes(blob[start - 4 : start])
        end = start + length + length % 2
        yield code, blob[start : start + length], blob[at:end].ljust(min(end, len(blob) + 1) - at, b"\0")
        at = end


def _captions(datasets: bytes) -> tuple[bytes, bool]:
    """Return the IPTC datasets that hold no picture, and whether there were others."""
    at, kept, pictured = 0, [], False
    while datasets[at : at + 1] == b"\x1c" and at + 5 <= len(datasets):
        record, number, length = struct.unpack_from(">BBH", datasets, at + 1)
        start = at + 5
        if length >= 0x8000:  # The remaining bits then count the bytes that give the length.
            start += length - 0x8000
            length = int.from_bytes(datasets[at + 5 : start])
        if record > 6 or (record == 2 and number in PREVIEW):
            pictured = True
        else:
            kept.append(datasets[at : start + length])
        at = start + length
    return b"".join(kept), pictured


def parse(blob: bytes, iptc: bytes, upright: bool) -> tuple[bytes | None, bytes | None, tuple[str, ...]]:
    """Return the IPTC datasets, the other resources that still hold, and the names of what is left out.

    `iptc` are the datasets that the file has apart from the resources. Paths hold only if the pixels were `upright`.
    """
    kept, lost = [], []
    for code, data, whole in _resources(blob):
        if code == IPTC:
            iptc = iptc or data
        elif code in RIGHTS or (code in PATHS and upright):
            kept.append(whole)
        elif code != RESOLUTION:
            lost.append("thumbnail" if code in THUMBNAILS else "paths" if code in PATHS else "Photoshop's settings")
    captions, pictured = _captions(iptc)
    return captions or None, b"".join(kept) or None, (*lost, *["thumbnail"] * pictured)


def resource(iptc: bytes) -> bytes:
    """Wrap IPTC datasets as a resource."""
    return b"8BIM" + struct.pack(">HHI", IPTC, 0, len(iptc)) + iptc + bytes(len(iptc) % 2)
