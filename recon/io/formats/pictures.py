"""JPEG, WebP, BMP, GIF and PBM, through imageio."""

from pathlib import Path
from typing import Any, BinaryIO

import imageio.v3 as iio
import numpy as np
from PIL import Image

from recon.common import InputError
from recon.io.formats import orientation
from recon.io.raster import EVERYTHING, Limits, Metadata, Raster, as_page, upright

Image.MAX_IMAGE_PIXELS = None  # `Limits` is the guard
JPEG = {"quality": 95, "subsampling": 0}
OPTIONS: dict[str, dict[str, Any]] = {".jpg": JPEG, ".jpeg": JPEG, ".webp": {"lossless": True, "exact": True}}


def read(path: Path, limits: Limits) -> Raster:
    content = path.read_bytes()
    jpeg = content.startswith(b"\xff\xd8")  # a camera's further frames are previews
    file: Any
    with iio.imopen(content, "r", plugin="pillow") as file:
        frames, height, width = file.properties(index=...).shape[:3]
        frames = 1 if jpeg else frames
        limits.check(path, height, width, pages=frames)
        infos = [file.metadata(index=index) for index in range(frames)]
        alpha = any("transparency" in each or each["mode"].endswith("A") for each in infos)
        grey = all(each["mode"] in ("1", "L", "LA") for each in infos)
        stored = [file.read(index=index, mode=("L" if grey else "RGB") + "A" * alpha) for index in range(frames)]
    info = infos[0]
    exif, inks = orientation.upright_exif(info.get("exif")), info["mode"] == "CMYK"
    turn = exif.orientation or orientation.xmp_orientation(info.get("xmp"))
    dpi = tuple(map(float, info.get("dpi", ())))[:: -1 if turn > 4 else 1]
    metadata = Metadata(
        profile=None if inks else info.get("icc_profile") or None,
        dpi=(dpi[0], dpi[1]) if dpi and min(dpi) > 0 else None,
        exif=exif.block,
        xmp=orientation.upright_xmp(info.get("xmp"), turn),
        lost=exif.lost + ("CMYK profile",) * (inks and "icc_profile" in info) + ("IPTC",) * ("photoshop" in info),
        lossy=jpeg,
    )
    return Raster([upright(as_page(each), turn) for each in stored], alpha, metadata, (frames,) * (frames > 1))


def write(file: BinaryIO, raster: Raster, suffix: str) -> None:
    page, metadata = raster.pages[0][EVERYTHING], raster.metadata
    if suffix == ".pbm" and page.dtype != bool:
        if not np.isin(page, (0, 255)).all():
            raise InputError("PBM holds only black and white. Write a PGM, or keep the two apart with --classes.")
        page = page > 0
    known = {
        "icc_profile": metadata.profile,
        "dpi": metadata.dpi,
        "exif": metadata.exif and orientation.PREFIX + metadata.exif,
        "xmp": metadata.xmp,
    }
    options: Any = {key: value for key, value in known.items() if value} | OPTIONS.get(suffix, {})
    file.write(
        iio.imwrite(
            "<bytes>", page[..., 0] if raster.channels == 1 else page, plugin="pillow", extension=suffix, **options
        )
    )
