"""Cutting an image into overlapping tiles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from recon.common import Array, Shape, Window
from recon.grids import windows
from recon.grids.windows import STEP

OVERHEAD = 380 * 2**20  # bytes: the interpreter, its libraries, and the trials
LARGEST_TILE = 4_700_000  # pixels; larger ones are no faster, and leave fewer to share out
COARSE_PIXELS = 2**20
SHEET_PIXELS = 2**18  # Small windows are packed into sheets of about this size, which stay in the cache.
CELL = 8  # Gaps are counted in squares of this many pixels a side.


def _aligned(window: Window) -> Window:
    rows, columns = (slice(span.start // STEP * STEP, span.stop) for span in window)
    return rows, columns


@dataclass(frozen=True)
class Tile:
    core: Window  # the pixels that it answers for
    window: Window  # the pixels that it sees
    ceded: tuple[Window, ...] = ()  # parts of the core that other tiles answer for
    packs: bool = False  # whether it may share a sheet with others; its window may then reach past the image

    @classmethod
    def around(cls, core: Window, shape: Shape) -> "Tile":
        return cls(core, _aligned(windows.widened(core, overlap(shape), shape)))

    def owned(self) -> Array:
        """Which pixels of the core it answers for."""
        owned = np.ones(windows.size(self.core), bool)
        for window in self.ceded:
            if shared := windows.shared(window, self.core):
                owned[windows.within(shared, self.core)] = False
        return owned


def pixel_budget(max_memory: int, channels: int, experts: bool, others: int = 0) -> int:
    """How many pixels can be solved at once within the memory limit, beside so many other pictures."""
    own = 200 + 170 * channels if experts else 170 + 70 * channels
    return int(max_memory - OVERHEAD) // (own + others * (40 + 12 * channels))


def coarsening(shape: Shape) -> int:
    """The side of a cell in the coarse solve. Tiles overlap by at least six of them."""
    return max(math.ceil(math.sqrt(shape[0] * shape[1] / COARSE_PIXELS)), 2)


def overlap(shape: Shape) -> int:
    return STEP * math.ceil(coarsening(shape) / 10)


def cut(shape: Shape, budget: int) -> list[Tile]:
    """Tiles of about equal size, each with at most `budget` pixels, overlap included."""
    if shape[0] * shape[1] <= budget:
        return [Tile.around(windows.whole(shape), shape)]
    return [Tile.around(core, shape) for core in windows.cut(shape, min(budget, LARGEST_TILE), overlap(shape))]


def keeping_whole(tiles: list[Tile], regions: Sequence[Window], shape: Shape) -> list[Tile]:
    """So that one tile sees all of each region, and no other answers for any of it."""
    tiles = list(tiles)
    for region in windows.merged(regions):
        cuts = {index: shared for index, tile in enumerate(tiles) if (shared := windows.shared(tile.core, region))}
        if len(cuts) == 1:
            (index,) = cuts
            window = windows.around([tiles[index].window, _aligned(region)])
            tiles[index] = replace(tiles[index], window=window)
            continue
        for index, shared in cuts.items():
            tiles[index] = replace(tiles[index], ceded=(*tiles[index].ceded, shared))
        tiles.append(Tile.around(region, shape))
    return tiles
