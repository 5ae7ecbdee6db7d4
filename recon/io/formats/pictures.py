"""JPEG, WebP, BMP, GIF and PBM: written through imageio, and read by Pillow's own class for each.

`Image.open`, which imageio reads with, refuses large pictures unless a setting of the whole process is changed.
"""

import io
from pathlib import Path
from typing import Any, BinaryIO

import imageio.v3 as iio
import numpy as np
from PIL import BmpImagePlugin, GifImagePlugin, JpegImagePlugin, PpmImagePlugin, WebPImagePlugin

from recon.common import InputError
from recon.io.formats import orientation
from recon.io.raster import EVERYTHING, Limits, Metadata, Raster, as_page, upright

READERS: dict[bytes, Any] = {  # The key is the file's first byte.
    b"\xff": JpegImagePlugin.JpegImageFile,
    b"R": WebPImagePlugin.WebPImageFile,
    b"B": BmpImagePlugin.BmpImageFile,
    b"G": GifImagePlugin.GifImageFile,
    b"P": PpmImagePlugin.PpmImageFile,
}
OPTIONS: dict[str, Any] = {".jpg": {"quality": 95, "subsampling": 0}, ".webp": {"lossless": True, "exact": True}}


def read(path: Path, limits: Limits) -> Raster:
    content = path.read_bytes()
    with READERS[content[:1]](io.BytesIO(content)) as file:
        frames = getattr(file, "n_frames", 1)
        limits.check(path, file.height, file.width, pages=frames)
        info, pictures, durations = file.info | {"mode": file.mode}, [], []
        for index in range(frames):
            file.seek(index)
            pictures.append(file.copy())
            durations.append(file.info.get("duration", 0))
    alpha = any(each.has_transparency_data for each in pictures)
    grey = all(each.mode in ("1", "L", "LA") for each in pictures)
    mode = ("L" if grey else "RGB") + ("A" if alpha else "")
    exif, inks = orientation.upright_exif(info.get("exif")), info["mode"] == "CMYK"
    turn = exif.orientation or orientation.xmp_orientation(info.get("xmp"))
    dpi = tuple(map(float, info.get("dpi", ())))[:: -1 if turn > 4 else 1]
    lost = {
        "CMYK profile": inks and "icc_profile" in info,
        "frame durations": frames > 1 and any(durations),
        "IPTC": "photoshop" in info,
        "comment": "comment" in info,
        "further pictures": "mp" in info,
        "later frames, as the file is cut off": file.format == "GIF" and not content.rstrip(b"\0\r\n").endswith(b";"),
    }
    metadata = Metadata(
        profile=None if inks else info.get("icc_profile") or None,
        dpi=(dpi[0], dpi[1]) if dpi and min(dpi) > 0 else None,
        exif=exif.block,
        xmp=orientation.upright_xmp(info.get("xmp"), turn),
        lost=exif.lost + tuple(name for name, present in lost.items() if present),
        lossy=file.format == "JPEG",
    )
    pages = [upright(as_page(np.asarray(each.convert(mode))), turn) for each in pictures]
    starts = {0: np.cumsum([0, *durations[:-1]]).tolist()}
    return Raster(pages, alpha, metadata, (frames,) if frames > 1 else (), orientation=turn, coordinates=starts)


def write(file: BinaryIO, raster: Raster, suffix: str) -> None:
    page, metadata = raster.pages[0][EVERYTHING], raster.metadata
    suffix = ".jpg" if suffix.startswith(".j") else suffix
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
    page = page[..., 0] if raster.channels == 1 else page
    file.write(iio.imwrite("<bytes>", page, plugin="pillow", extension=suffix, **options))
