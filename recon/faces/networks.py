"""The face detector and the mesh network, and the file that holds them. tools/extract_faces.py writes it.

The file is a NumPy archive. Its entry "graph" is JSON with each network's layers and outputs, "mirror" has each
landmark's mirror partner, and the other entries are weights.
"""

import json
import zlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from recon.common import Array, InputError
from recon.faces.landmarks import LANDMARKS
from recon.faces.layers import KINDS, Layer, Network

MESH_SIDE = 192  # The mesh network reads a square of this many pixels.
CELL = 16  # The detector's coarser grid has cells of this many pixels, and its input is a whole number of them.
# The detector's outputs for one cell: 16 coordinates for each anchor on the two grids, and then a logit for each.
DETECTOR_SHAPES = [(1, 2, 2, 32), (1, 1, 1, 96), (1, 2, 2, 2), (1, 1, 1, 6)]
MESH_SHAPES = [(1, 1, 1, 3 * LANDMARKS), (1, 1, 1, 1)]
# Values beyond these percentiles of a crop, such as highlights and specks, do not set its contrast.
CONTRAST_PERCENTILES = (1, 99)


@dataclass(frozen=True, eq=False)
class Networks:
    """Both networks. They are pickled as their path."""

    path: Path
    detector: Network  # It reads colours from −1 to 1.
    mesh: Network  # It reads colours from 0 to 1.
    mirror: Array  # (468,), the index of each landmark's partner on the other side of the face.

    @staticmethod
    def load(path: Path | str) -> "Networks":
        """Read a file, or return what was read from it before if it has not changed."""
        path = Path(path).resolve()
        way_out = "Put back the mesh.npz of the built-in face templates."
        try:
            status = path.stat()
            return _read(path, (status.st_mtime_ns, status.st_size))
        except InputError as error:
            raise InputError(f"{path}: {error} {way_out}") from error
        except OSError as error:
            raise InputError(f"{path}: The face networks cannot be read ({error.strerror}). {way_out}") from error
        except (ValueError, LookupError, TypeError, ArithmeticError, EOFError, BadZipFile, zlib.error) as error:
            raise InputError(f"{path}: The file is damaged, or holds no face networks. {way_out}") from error

    def __reduce__(self) -> tuple[Any, ...]:
        return Networks.load, (self.path,)


@lru_cache(maxsize=4)
def _read(path: Path, version: tuple[int, int]) -> Networks:
    """Read and check the networks. The file's `version` is only a key for the cache."""
    with path.open("rb") as file, np.load(file) as archive:
        graph, mirror = json.loads(archive["graph"].tobytes()), archive["mirror"]
        weights = {name: archive[name].astype("f4") for name in archive if name not in ("graph", "mirror")}
    if not np.array_equal(mirror[mirror], np.arange(LANDMARKS)):
        raise InputError("Its landmarks do not come in mirror pairs.")
    detector = _network(graph["detector"], weights, CELL, DETECTOR_SHAPES)
    return Networks(path, detector, _network(graph["mesh"], weights, MESH_SIDE, MESH_SHAPES), mirror)


def _network(graph: dict[str, Any], weights: dict[str, Array], side: int, shapes: list[Any]) -> Network:
    """Build a network, and run it once on a square of `side` pixels to see that its outputs have these `shapes`."""
    network = Network([Layer(**layer) for layer in graph["layers"]], graph["outputs"], weights)
    if unknown := sorted({layer.kind for layer in network.layers} - set(KINDS)):
        raise InputError(f"It has layers of an unknown kind: {', '.join(unknown)}. Known are {', '.join(KINDS)}.")
    outputs = network(np.zeros((1, side, side, 3)))
    if [each.shape for each in outputs] != shapes or not all(np.isfinite(each).all() for each in outputs):
        raise InputError("Its networks do not give the outputs of a face detector and a face mesh.")
    return network


def normalised(crop: Array) -> Array:
    """Stretch a crop (height, width, 1 or 3) in any units to colours from 0 to 1."""
    low, high = np.percentile(crop[::3, ::3], CONTRAST_PERCENTILES)
    stretched = np.clip((crop - float(low)) / (float(high - low) or 1.0), 0, 1)
    return np.broadcast_to(stretched, (*crop.shape[:2], 3))
