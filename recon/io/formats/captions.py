"""What a photograph says about itself in EXIF, XMP and IPTC, made true of a picture that is upright and changed."""

from recon.io.formats import exif, photoshop, xmp
from recon.io.raster import Metadata


def read(
    block: bytes | None, packet: bytes | str | None, resources: bytes = b"", iptc: bytes = b"", turn: int | None = None
) -> tuple[Metadata, int]:
    """Return the metadata without any copy of the picture, and the orientation of the stored pixels.

    A format that states the orientation by itself gives it as `turn`.
    """
    tags, lost = exif.parse(block)
    text, pictures = xmp.cleaned(packet.encode() if isinstance(packet, str) else packet or b"")
    turn = turn or exif.orientation(tags) or xmp.orientation(text)
    turn = turn if turn in range(1, 9) else 1
    datasets, others, unkept = photoshop.parse(resources, iptc, turn == 1)
    return Metadata(
        exif=exif.block(exif.turned(tags, 1, turn > 4)),
        xmp=xmp.turned(text, 1, turn > 4) or None,
        iptc=datasets,
        photoshop=others,
        lost=(*lost, *pictures, *unkept),
    ), turn
