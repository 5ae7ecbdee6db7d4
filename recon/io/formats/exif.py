"""The orientation in an EXIF block."""

import struct

PREFIX = b"Exif\0\0"
ORIENTATION = 0x0112


def take_orientation(exif: bytes | None) -> tuple[int, bytes | None]:
    """The orientation, and the block for an upright image. Rewriting it whole would break maker notes."""
    if not exif:
        return 1, None
    block = bytearray(exif.removeprefix(PREFIX))
    order = "<" if block[:2] == b"II" else ">"
    try:
        (start,) = struct.unpack_from(f"{order}I", block, 4)
        (count,) = struct.unpack_from(f"{order}H", block, start)
        for entry in range(start + 2, start + 2 + 12 * count, 12):
            tag, kind = struct.unpack_from(f"{order}HH", block, entry)
            if tag == ORIENTATION:
                layout = order + ("H" if kind == 3 else "I")
                (orientation,) = struct.unpack_from(layout, block, entry + 8)
                struct.pack_into(layout, block, entry + 8, 1)
                return orientation, bytes(block)
    except struct.error:  # a damaged block says nothing about orientation, and viewers show the image as stored
        pass
    return 1, bytes(block)
