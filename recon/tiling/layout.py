"""Cutting an image into overlapping tiles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from recon.common import Array, Shape, Window
from recon.grids import windows
from recon.grids.windows import STEP
from recon.options import Settings

OVERHEAD_BYTES = 380 * 2**20  # The interpreter, its libraries and the validation take this much memory.
LARGEST_TILE = 4_700_000  # Tiles of more pixels than this are no faster, and leave fewer to share out.
COARSE_PIXELS = 2**20  # The coarse solve of a whole image has at most about this many pixels.
ATLAS_PIXELS = 2**18  # Small windows are packed into atlases of about this many pixels, which stay in the cache.
CELL = 8  # Gaps are counted in squares of this many pixels a side.


def _aligned(window: Window) -> Window:
    """Extend a window up and left to start at multiples of `STEP`."""
    rows, columns = (slice(span.start // STEP * STEP, span.stop) for span in window)
    return rows, columns


@dataclass(frozen=True)
class Tile:
    core: Window  # The pixels whose result is taken from this tile.
    window: Window  # The pixels that it sees.
    ceded: tuple[Window, ...] = ()  # The parts of the core whose result is taken from other tiles after all.
    packs: bool = False  # Whether it may share an atlas with others. Its window may then reach past the image.

    @classmethod
    def around(cls, core: Window, shape: Shape) -> "Tile":
        return cls(core, _aligned(windows.widened(core, overlap(shape), shape)))

    def owned(self) -> Array:
        """Return a mask of the core without the ceded parts."""
        owned = np.ones(windows.size(self.core), bool)
        for window in self.ceded:
            if shared := windows.shared(window, self.core):
                owned[windows.within(shared, self.core)] = False
        return owned


def pixel_budget(settings: Settings, channels: int, others: int) -> int:
    """Return how many pixels can be solved at once within the memory allowed, beside this many other pictures.

    The bytes for each pixel were measured as the growth of a process's peak memory with the tile's size.
    """
    experts = settings["quality"] != "fast" or settings["texture"] or settings["templates"]
    bytes_per_pixel = 200 + 170 * channels if experts else 170 + 70 * channels
    bytes_per_pixel += others * (40 + 12 * channels)
    return int(settings["max_memory"] - OVERHEAD_BYTES) // bytes_per_pixel


def coarsening(shape: Shape) -> int:
    """Return the side in pixels of a cell in the coarse solve."""
    return max(math.ceil(math.sqrt(shape[0] * shape[1] / COARSE_PIXELS)), 2)


def overlap(shape: Shape) -> int:
    """Return the margin in pixels that a tile sees around its core. It spans at least six coarse cells."""
    return STEP * math.ceil(coarsening(shape) / 10)


def cut(shape: Shape, budget: int) -> list[Tile]:
    """Return tiles of about equal size, each with at most `budget` pixels, overlap included."""
    if shape[0] * shape[1] <= budget:
        return [Tile.around(windows.whole(shape), shape)]
    return [Tile.around(core, shape) for core in windows.cut(shape, min(budget, LARGEST_TILE), overlap(shape))]


def keeping_whole(tiles: list[Tile], regions: Sequence[Window], shape: Shape) -> list[Tile]:
    """Widen or add tiles, so that each region is seen whole by one tile and takes its result from that alone."""
    tiles = list(tiles)
    for region in windows.merged(regions):
        overlaps = (windows.shared(tile.core, region) for tile in tiles)
        cuts = {index: shared for index, shared in enumerate(overlaps) if shared}
        if len(cuts) == 1:
            (index,) = cuts
            window = windows.around([tiles[index].window, _aligned(region)])
            tiles[index] = replace(tiles[index], window=window)
            continue
        for index, shared in cuts.items():
            tiles[index] = replace(tiles[index], ceded=(*tiles[index].ceded, shared))
        tiles.append(Tile.around(region, shape))
    return tiles
