"""The segments that a JPEG file consists of."""

import re
from collections.abc import Iterator

# These are the markers that start segments.
APP0, APP1, APP2, APP13, APP14, APP15, COMMENT = 0xE0, 0xE1, 0xE2, 0xED, 0xEE, 0xEF, 0xFE
HUFFMAN_TABLES, SCAN, END = 0xC4, 0xDA, 0xD9
HUFFMAN_FRAMES = (0xC0, 0xC1, 0xC2)  # The usual kinds of JPEG list their components in one of these.
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")  # The bytes that are left out start no segment.


def segments(content: bytes) -> Iterator[tuple[int, bytes, int]]:
    """Yield each segment's marker, its data and where it ends, up to the end of the picture."""
    at, marker = 2, 0
    while marker != END and (found := _MARKER.search(content, at)):
        marker, start = found[0][1], found.end()
        at = start if marker == END else start + int.from_bytes(content[start : start + 2])
        yield marker, content[start + 2 : at], at


def without_metadata(content: bytes) -> bytes:
    """Return a JPEG's tables and blocks, without the two bytes that start the file and without what follows its end."""
    kept, at = [], 2
    for marker, data, end in segments(content):
        is_metadata = APP0 <= marker <= APP15 or marker == COMMENT
        kept.append(content[at : end - len(data) - 4 if is_metadata else end])
        at = end
    return b"".join(kept)
