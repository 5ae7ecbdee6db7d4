"""WebP, AVIF, BMP, GIF and PBM, each read by Pillow's own class for it.

`Image.open` refuses large pictures unless a setting of the whole process is changed.
Pillow cuts AVIF of 10 and 12 bits to 8, so those pixels go through imagecodecs.
"""

import io
import re
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from PIL import AvifImagePlugin, BmpImagePlugin, GifImagePlugin, Image, PpmImagePlugin, WebPImagePlugin

from recon.common import Advice, Array, InputError
from recon.io.formats import captions, exif
from recon.io.raster import EVERYTHING, Animation, Limits, Raster, animated, as_page, upright

READERS: dict[bytes, Any] = {  # The key is the file's first byte.
    b"\0": AvifImagePlugin.AvifImageFile,
    b"R": WebPImagePlugin.WebPImageFile,
    b"B": BmpImagePlugin.BmpImageFile,
    b"G": GifImagePlugin.GifImageFile,
    b"P": PpmImagePlugin.PpmImageFile,
}
OPTIONS: dict[str, Any] = {  # At quality 100, AVIF only rounds the colours on their way to YCbCr and back.
    ".webp": {"format": "WEBP", "lossless": True, "exact": True},
    ".avif": {"format": "AVIF", "quality": 100, "subsampling": "4:4:4", "speed": 8},
    ".bmp": {"format": "BMP"},
    ".pbm": {"format": "PPM"},
}
DEEPEST_AVIF = 12  # AVIF holds at most this many bits.
TWELVE_BITS, HIGH_DEPTH = 0x20, 0x40  # These flags are in the third byte of an AVIF's av1C box.


def is_srgb(primaries: int, transfer: int) -> bool:
    """Whether a picture with these code points of ITU-T H.273 looks right if it is shown as sRGB."""
    return primaries in (1, 2) and transfer in (1, 2, 6, 13)


def stretched(page: Array, bits: int) -> Array:
    """Stretch values of 9 to 15 bits to 16, so that white stays white in any format."""
    return page if bits <= 8 else np.rint(np.linspace(0, 65535, 2**bits)).astype("u2")[page]


def _deep_frames(content: bytes, count: int) -> list[Array] | None:
    """Return an AVIF's frames in 16 bits, or None if it has only 8."""
    flags = content[content.find(b"av1C") + 6]
    if not flags & HIGH_DEPTH:
        return None
    frames = imagecodecs.avif_decode(content)
    bits = 8 if frames.dtype == "u1" else 12 if flags & TWELVE_BITS else 10  # The box may be another item's.
    return [stretched(each, bits) for each in (frames if count > 1 else [frames])]


def _has_other_colours(content: bytes) -> bool:
    """Whether an AVIF names a colour space other than sRGB by code points, which Pillow does not pass on."""
    found = re.search(rb"colrnclx(.{4})", content, re.DOTALL)
    return found is not None and not is_srgb(*struct.unpack(">HH", found[1]))


def pixel_count(path: Path) -> int:
    content = path.read_bytes()
    with READERS[content[:1]](io.BytesIO(content)) as file:
        return int(file.height * file.width * getattr(file, "n_frames", 1))


def read(path: Path, limits: Limits) -> Raster:
    content = path.read_bytes()
    with READERS[content[:1]](io.BytesIO(content)) as file:
        count = getattr(file, "n_frames", 1)
        limits.check(path, file.height, file.width, pages=count)
        info, pictures, durations = dict(file.info), [], []
        for index in range(count):
            file.seek(index)
            pictures.append(file.copy())
            durations.append(file.info.get("duration", 0))
    alpha = any(each.has_transparency_data for each in pictures)
    grey = all(each.mode in ("1", "L", "LA") for each in pictures)
    mode, is_avif = ("L" if grey else "RGB") + ("A" if alpha else ""), file.format == "AVIF"
    frames = (is_avif and _deep_frames(content, count)) or [np.asarray(each.convert(mode)) for each in pictures]
    metadata, turn = captions.read(info.get("exif"), info.get("xmp"))
    dpi = tuple(map(float, info.get("dpi", ())))[:: -1 if turn > 4 else 1]
    lost = {
        "comment": "comment" in info,
        "colour space": is_avif and _has_other_colours(content),
        "gain map": is_avif and b"tmap" in content[: int.from_bytes(content[:4])],  # The first box lists the brands.
        "later frames, as the file is cut off": file.format == "GIF" and not content.rstrip(b"\0\r\n").endswith(b";"),
    }
    metadata = replace(
        metadata.losing(*(name for name, present in lost.items() if present)),
        profile=info.get("icc_profile") or None,
        dpi=(dpi[0], dpi[1]) if dpi and min(dpi) > 0 else None,
        lossy=is_avif,
    )
    raster = Raster([upright(as_page(each), turn) for each in frames], alpha, metadata, orientation=turn)
    plays = info.get("loop", 0)
    if file.format == "GIF":  # It counts the repeats after the first time, and plays once if it gives no count.
        plays = plays + bool(plays) if "loop" in info else 1
    return animated(raster, Animation(tuple(durations), plays))


def _deep_avif(raster: Raster) -> bytes:
    levels = np.rint(np.linspace(0, 2**DEEPEST_AVIF - 1, 65536)).astype("u2")
    frames = levels[np.stack([page[EVERYTHING] for page in raster.pages])]
    return bytes(imagecodecs.avif_encode(frames if len(frames) > 1 else frames[0], 100, bitspersample=DEEPEST_AVIF))


def write(file: BinaryIO, raster: Raster, suffix: str) -> None:
    if raster.dtype == "u2":
        file.write(_deep_avif(raster))
        return
    pages, metadata = [page[EVERYTHING] for page in raster.pages], raster.metadata
    if suffix == ".pbm" and raster.dtype != bool:
        if not np.isin(pages[0], (0, 255)).all():
            raise InputError(
                "PBM holds only black and white.",
                Advice("Write a PGM, or keep the two apart with --classes.", ("--classes",)),
            )
        pages = [pages[0] > 0]
    known = {
        "icc_profile": metadata.profile,
        "dpi": metadata.dpi,
        "exif": metadata.exif and exif.PREFIX + metadata.exif,
        "xmp": metadata.xmp,
    }
    options = {key: value for key, value in known.items() if value} | OPTIONS[suffix]
    if suffix == ".avif" and raster.channels == 1:  # Grey would otherwise come back as RGB.
        options["subsampling"] = "4:0:0"
    first, *others = (Image.fromarray(page[..., 0] if raster.channels == 1 else page) for page in pages)
    if others and (animation := metadata.animation):
        durations = [round(each) for each in animation.durations]
        options |= {"save_all": True, "append_images": others, "duration": durations, "loop": animation.plays}
    first.save(encoded := io.BytesIO(), **options)
    file.write(encoded.getvalue())
