"""XMP for a picture that has been changed. The packet is edited as text, so the rest of it stays as it was written."""

import re

_TURN = re.compile(rb"(tiff:Orientation\s*(?:=\s*[\"']|>\s*))([1-8])")
_SIDES = ((b"PixelXDimension", b"PixelYDimension"), (b"tiff:ImageWidth", b"tiff:ImageLength"))
# Base64 is one long word, or lines of 64 or 76 characters. No word of a caption is nearly that long.
_BASE64 = re.compile(rb"(?:[A-Za-z0-9+/]{60,}+(?:\s|&#\w+;)*+)++[A-Za-z0-9+/=]*+")
SHORTEST_PICTURE = 200  # A picture in base64 has more characters than this, and a checksum has fewer.
# These properties hold other pictures or a video, or tell a viewer to look for some after the picture's end.
_PREVIEWS = rb"(?:xmp|xap):Thumbnails|G(?:Image|Depth|Audio):\w+"
_POINTERS = rb"G?Camera:(?:MicroVideo|MotionPhoto)\w*|G?Container:Directory|hdrgm:\w+|xmpNote:HasExtendedXMP"


def orientation(packet: bytes | None) -> int:
    """Return the orientation in a packet, which counts where EXIF gives none."""
    match = _TURN.search(packet or b"")
    return int(match[2]) if match else 1


def turned(packet: bytes, to: int, transposed: bool) -> bytes:
    """Set the orientation, if there is one. For pixels that are now `transposed`, swap the width and the height."""
    packet = _TURN.sub(rb"\g<1>%d" % to, packet)
    for width, height in _SIDES if transposed else ():
        packet = height.join(piece.replace(height, width) for piece in packet.split(width))
    return packet


def without(packet: bytes, names: bytes) -> bytes:
    """Remove the properties whose names match a pattern, whether they are written as elements or as attributes."""
    packet = re.sub(rb"<(%s)\b[^<>]*/>" % names, b"", packet)
    packet = re.sub(rb"<(%s)\b.*?</\1\s*>" % names, b"", packet, flags=re.DOTALL)
    return re.sub(rb"""\s(?:%s)\s*=\s*(?:"[^"]*"|'[^']*')""" % names, b"", packet)


def without_base64(text: bytes) -> bytes:
    return _BASE64.sub(lambda match: match[0] if len(match[0]) < SHORTEST_PICTURE else b"", text)


def cleaned(packet: bytes) -> tuple[bytes, tuple[str, ...]]:
    """Return a packet without embedded pictures, and the name of what was removed."""
    kept = without_base64(without(packet, _PREVIEWS))
    return without(kept, _POINTERS), ("pictures in XMP",) if kept != packet else ()
