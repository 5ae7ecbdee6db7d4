"""A TIFF's descriptive tags, EXIF, XMP and IPTC."""

from dataclasses import replace
from typing import Any

from recon.io.formats import captions, exif
from recon.io.raster import Metadata

DESCRIPTION, XMP, IPTC, PHOTOSHOP = 270, 700, 33723, 34377  # These are the codes of TIFF tags.
DESCRIPTIVE = (269, 270, 271, 272, 285, 306, 315, 33432)  # They hold names, description, camera, date and authorship.
WINDOWS = (18246, 18249, *range(40091, 40096))  # Windows keeps a rating, a title and keywords in these.
DIRECTORIES = {
    exif.DETAILS: "ExifTag",
    exif.GPS: "GPSTag",
}  # tifffile writes these tags only if they are given by name.
IN_EXIF = (*DESCRIPTIVE, *WINDOWS, *DIRECTORIES)  # EXIF's main directory has these tags in common with a TIFF's.
TAGS = (*IN_EXIF, XMP, IPTC, PHOTOSHOP)
UTF8, ASCII = 129, 2  # EXIF 3 has a type of its own for UTF-8, which TIFF lacks.


def _bytes(page: Any, code: int) -> bytes:
    """Return a tag's value as it is stored. IPTC is often declared as numbers of four bytes."""
    if (tag := page.tags.get(code)) is None:
        return b""
    page.parent.filehandle.seek(tag.valueoffset)
    return bytes(page.parent.filehandle.read(tag.valuebytecount))


def read(page: Any, turn: int) -> Metadata:
    """Return a page's captions. Its descriptive tags are part of its EXIF, if it has that."""
    structural = page.is_shaped or page.is_imagej or page.is_ome  # The description then only gives the axes.
    codes = tuple(code for code in IN_EXIF if code in page.tags and not (code == DESCRIPTION and structural))
    others = page.tags.valueof(XMP), _bytes(page, PHOTOSHOP), _bytes(page, IPTC)
    if set(codes) <= set(DESCRIPTIVE):
        plain = tuple((code, "s", 0, str(page.tags[code].value).encode(), True) for code in codes)
        return replace(captions.read(None, *others, turn)[0], tiff_tags=plain or None)
    with open(page.parent.filehandle.path, "rb") as file:  # noqa: PTH123
        reader = exif.Reader(file)
        block = exif.block(reader.directory(page.offset, only=codes))
    return captions.read(block, *others, turn)[0].losing(*reader.lost)


def tags(metadata: Metadata) -> dict[int, Any]:
    """Return the `extratags` of `tifffile.TiffWriter.write` by their codes, without those that point to EXIF."""
    found = {tag[0]: tag for tag in metadata.tiff_tags or ()}
    for code, tag in exif.parse(metadata.exif)[0].items():
        if code in IN_EXIF and isinstance(tag, exif.Tag) and tag.count:
            is_text = tag.kind in (ASCII, UTF8) or code == DESCRIPTION
            found[code] = (
                (code, "s", 0, tag.data.rstrip(b"\0"), True) if is_text else (code, tag.kind, tag.count, tag.data, True)
            )
    for code, kind, data in ((XMP, "B", metadata.xmp), (IPTC, 7, metadata.iptc), (PHOTOSHOP, "B", metadata.photoshop)):
        if data:
            found[code] = (code, kind, len(data), data, True)
    return found


def write_directories(file: Any, metadata: Metadata, big: bool) -> list[Any]:
    """Write the EXIF and GPS directories where a little-endian TIFF stands, and return the tags that point to them."""
    pointers = []
    for code, directory in exif.parse(metadata.exif)[0].items():
        if isinstance(directory, dict):
            pointers.append((DIRECTORIES[code], exif.LONG8 if big else exif.LONG, 1, file.tell(), True))
            file.write(exif.packed(directory, file.tell(), big))
    return pointers
