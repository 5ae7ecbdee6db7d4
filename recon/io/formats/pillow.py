"""JPEG, WebP, BMP and GIF, which are 8-bit formats and so safe with Pillow."""

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, ImageSequence

from recon.io.formats import exif
from recon.io.raster import EVERYTHING, Limits, Metadata, Raster, as_page, upright

Image.MAX_IMAGE_PIXELS = None  # `Limits` is the guard
OPTIONS: dict[str, dict[str, Any]] = {
    "JPEG": {"quality": 95, "subsampling": 0},
    "WebP": {"lossless": True, "exact": True},
}


def read(path: Path, limits: Limits) -> Raster:
    with Image.open(path) as image:
        frames = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)  # a camera's further frames are previews
        limits.check(path, image.height, image.width, pages=frames)
        info, alpha, inks = dict(image.info), image.has_transparency_data, image.mode == "CMYK"
        mode = ("L" if image.mode in ("1", "L", "LA") else "RGB") + "A" * alpha
        orientation, block = exif.take_orientation(info.get("exif"))
        pages = [
            upright(as_page(np.array(frame.convert(mode))), orientation)
            for frame, _ in zip(ImageSequence.Iterator(image), range(frames))
        ]
    dpi = tuple(map(float, info.get("dpi", ())))[:: -1 if orientation > 4 else 1]
    metadata = Metadata(
        profile=None if inks else info.get("icc_profile") or None,
        dpi=(dpi[0], dpi[1]) if dpi and min(dpi) > 0 else None,
        exif=block,
        xmp=info.get("xmp") if orientation == 1 else None,
        lost=("CMYK profile",) * (inks and "icc_profile" in info) + ("XMP",) * (orientation != 1 and "xmp" in info),
    )
    return Raster(pages, alpha, metadata, (frames,) if frames > 1 else ())


def write(file: BinaryIO, raster: Raster, name: str) -> None:
    page, metadata = raster.pages[0][EVERYTHING], raster.metadata
    known = {
        "icc_profile": metadata.profile,
        "dpi": metadata.dpi,
        "exif": metadata.exif and exif.PREFIX + metadata.exif,
        "xmp": metadata.xmp,
    }
    options = {key: value for key, value in known.items() if value} | OPTIONS.get(name, {})
    Image.fromarray(page[..., 0] if raster.channels == 1 else page).save(file, name, **options)
