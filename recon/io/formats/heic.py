"""HEIC, as phones save it, through pillow-heif. It is only read."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from recon.common import InputError
from recon.io.formats import captions
from recon.io.formats.pictures import is_srgb, stretched
from recon.io.raster import Limits, Raster, as_page

try:
    import pillow_heif
except ImportError as error:
    raise InputError("HEIC files need pillow-heif. Install recon with its extra: pip install '.[heic]'.") from error


def pixel_count(path: Path) -> int:
    return sum(each.size[0] * each.size[1] for each in pillow_heif.open_heif(path))


def read(path: Path, limits: Limits) -> Raster:
    """Read the file's pictures, which libheif turns upright. Several of one size are a stack."""
    content = path.read_bytes()
    file = pillow_heif.open_heif(content, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    main = file[file.primary_index]
    if any((each.size, each.mode) != (main.size, main.mode) for each in file):
        raise InputError(f"{path} holds pictures of different sizes or types. Export the one that you need.")
    limits.check(path, main.size[1], main.size[0], pages=len(file))
    pages, info = [stretched(as_page(np.array(each)), each.info["bit_depth"]) for each in file], main.info
    metadata = captions.read(info.get("exif"), info.get("xmp"))[0]
    colours = info.get("nclx_profile")
    lost = {
        "thumbnail": info.get("thumbnails"),
        "depth or gain maps": info.get("depth_images") or info.get("aux"),
        "appended video": b"mvhd" in content,  # Every video has this box.
        "colour space": colours and not is_srgb(colours["color_primaries"], colours["transfer_characteristics"]),
    }
    metadata = metadata.losing(*(name for name, present in lost.items() if present))
    metadata = replace(metadata, profile=info.get("icc_profile") or None, lossy=True)
    return Raster(pages, main.has_alpha, metadata, (len(pages),) if len(pages) > 1 else ())
