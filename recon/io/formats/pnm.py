"""PGM and PPM with their values as stored: imageio rescales them, and cuts 16-bit colour to 8 bits."""

import re
from pathlib import Path
from typing import BinaryIO

import numpy as np

from recon.io.raster import EVERYTHING, Limits, Metadata, Raster, native

# The header gives the kind, width, height and largest value. Kinds 2 and 3 are text, and 3 and 6 are in colour.
_HEADER = re.compile(rb"P([2356])" + 3 * rb"(?:\s|#[^\r\n]*[\r\n])+(\d+)" + rb"\s")


def _header(file: BinaryIO) -> re.Match[bytes]:
    header = _HEADER.match(file.read(2**16))
    if header is None:
        raise ValueError("its header is damaged")
    return header


def pixel_count(path: Path) -> int:
    with path.open("rb") as file:
        _, width, height, _ = map(int, _header(file).groups())
    return width * height


def read(path: Path, limits: Limits) -> Raster:
    with path.open("rb") as file:
        header = _header(file)
        kind, width, height, largest = map(int, header.groups())
        limits.check(path, height, width)
        file.seek(header.end())
        content = file.read()
    channels = 3 if kind in (3, 6) else 1
    dtype = ">u2" if largest > 255 else "u1"
    if kind > 4:
        values = np.frombuffer(content, dtype, height * width * channels)
        further = content[values.nbytes :].lstrip()[:1].strip(b"\0")
    else:
        numbers, further, _ = re.sub(rb"#.*", b"", content).partition(b"P")
        values = np.array(numbers.split(), dtype)
    lost = ("later pictures",) if further else ()
    metadata = Metadata(largest=None if largest in (255, 65535) else largest, lost=lost)
    return Raster([native(values).reshape(height, width, channels)], metadata=metadata)


def write(file: BinaryIO, raster: Raster, suffix: str) -> None:
    page = raster.pages[0][EVERYTHING]
    page = page.repeat(3, 2) if suffix == ".ppm" and raster.channels == 1 else page
    deep = page.dtype == "u2"
    largest = 1 if page.dtype == bool else 65535 if deep else 255
    if raster.metadata.largest and (raster.metadata.largest > 255) == deep:
        largest = max(raster.metadata.largest, int(page.max()))
    file.write(b"P%d\n%d %d\n%d\n" % (5 if page.shape[2] == 1 else 6, page.shape[1], page.shape[0], largest))
    file.write(page.astype(">u2" if deep else "u1").tobytes())
