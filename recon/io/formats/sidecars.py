"""The files beside a raster that tell of its place, its mask or its bands."""

import os
from pathlib import Path

AFTER_STEM = (".wld", ".prj", ".tab", ".aux", ".rpb", "_rpc.txt", ".imd")  # These follow "map", for map.tif.
AFTER_NAME = (".aux.xml", ".aux", ".msk", ".ovr")  # These follow "map.tif".
WORLD_FILES = (".tfw", ".jgw", ".pgw", ".bpw", ".gfw")


def sidecars(path: Path) -> list[Path]:
    """Find a raster's sidecars by their names alone, so that GDAL is loaded only if there are some."""
    suffix = path.suffix.lower()
    worlds = (suffix + "w", suffix[:2] + suffix[-1:] + "w", *WORLD_FILES)
    endings = [(path.stem, each) for each in (*worlds, *AFTER_STEM)] + [(path.name, each) for each in AFTER_NAME]
    names = dict.fromkeys(start + spelt for start, end in endings for spelt in (end, end.upper()))
    return [path.parent / name for name in names if os.path.isfile(path.parent / name)]  # noqa: PTH113  (never raises)
