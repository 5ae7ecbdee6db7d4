"""Clean photographs for the network that finds damage. docs/credits.md names their authors and terms."""

import io
import re
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from PIL import Image

from network.scenes import photographs

OPENCV = {
    "examples/data": "aero1 aero3 basketball1 blox board box_in_scene building butterfly chicky_512 ela_original graf1 "
    "home imageTextN left left01 leuvenA leuvenB rubberwhale1 smarties squirrel_cls stuff sudoku aloeL cards messi5",
    "examples/text": "scenetext01 scenetext02 scenetext03 scenetext04 scenetext05 scenetext06",
    "opencv4/html": "4_barcodes HDRtoneMapping_candleSample astra_color feature_building fusion_mertens "
    "motion_original realsense space_shuttle",
}
GCOMPRIS = "categorization erase explore_monuments explore_world_animals explore_world_music explore_farm_animals"
FREE_TERMS = re.compile(r"^License: *(public domain|CC0|CC-BY[- ]\d)", re.IGNORECASE | re.MULTILINE)
MIN_SIDE = 150  # Smaller pictures are icons.


def _resources(archive: bytes, node: int = 0, folder: str = "") -> Iterator[tuple[PurePosixPath, bytes]]:
    """Yield the paths and contents of the files under a `node` of a Qt resource archive of version 2 or 3."""
    tree, data, names = struct.unpack_from(">3I", archive, 8)
    name, flags, count, first = struct.unpack_from(">IHII", archive, tree + 22 * node)
    (letters,) = struct.unpack_from(">H", archive, names + name)
    path = f"{folder}/{archive[names + name + 6 :][: 2 * letters].decode('utf-16-be')}" if node else ""
    if flags & 2:  # It is a folder.
        for child in range(first, first + count):
            yield from _resources(archive, child, path)
    else:
        (size,) = struct.unpack_from(">I", archive, data + first)
        content = archive[data + first + 4 :][:size]
        yield PurePosixPath(path), zlib.decompress(content[4:]) if flags & 1 else content


def _gcompris(share: Path) -> Iterator[Image.Image]:
    """Yield GCompris's tools, buildings and animals, but only those whose README asks for no more than credit."""
    for activity in GCOMPRIS.split():
        files = dict(_resources((share / f"gcompris-qt/rcc/{activity}.rcc").read_bytes()))
        notes = "\n\n".join(text.decode() for path, text in files.items() if path.name == "README")
        entries = [each for each in re.split(r"\n\s*\n", notes) if FREE_TERMS.search(each)]
        free = set(re.findall(r"[\w-]+\.webp", " ".join(entries)))
        pictures = (Image.open(io.BytesIO(files[path])) for path in sorted(files) if path.name in free)
        yield from (each.convert("RGB") for each in pictures if min(each.size) >= MIN_SIDE)


def album(root: Path) -> list[Image.Image]:
    """All the photographs in the unpacked packages."""
    share = root / "usr/share"
    wallpapers = [path for path in sorted(share.glob("backgrounds/budgie/*.jpg")) if "valley" not in path.name]
    samples = [
        next(share.glob(f"doc/opencv-doc/{folder}/{name}.[jp][pn]g"))
        for folder, names in OPENCV.items()
        for name in names.split()
    ]
    return [
        *photographs(root, "RGB"),
        *(Image.open(path).convert("RGB").reduce(3) for path in wallpapers),
        *(Image.open(path).convert("RGB") for path in samples),
        *_gcompris(share),
    ]
