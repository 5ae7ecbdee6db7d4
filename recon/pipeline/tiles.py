"""Cutting an image into overlapping tiles."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from recon.common import Array, Shape, Window
from recon.pipeline.scene import BLOCK
from recon.pipeline.settings import Settings

STEP = 60  # tiles start at multiples of every patch stride, so that neighbours lay the same patches
OVERHEAD = 380 * 2**20  # bytes: the interpreter, its libraries, and a survey
LARGEST_TILE = 4_700_000  # pixels; larger ones are no faster, and leave fewer to share out
COARSE_PIXELS = 2**20


@dataclass(frozen=True)
class Tile:
    core: Window  # the pixels that it answers for
    window: Window  # the pixels that it sees

    @property
    def inner(self) -> Window:
        rows, columns = (slice(c.start - w.start, c.stop - w.start) for c, w in zip(self.core, self.window))
        return rows, columns


def pixel_budget(settings: Settings, channels: int) -> int:
    """How many pixels can be solved at once within the memory limit."""
    each = 170 + 70 * channels if settings.effort is None and settings.parts is None else 200 + 170 * channels
    return int(settings.max_memory - OVERHEAD) // each


def room(layout: list[Tile], settings: Settings, channels: int) -> int:
    """How many tiles one process solves at once.

    Only a fast fill gains by it, as much of its work is in passes that use one thread. Slower tiles would also
    keep Ctrl-C waiting.
    """
    largest = max((math.prod(span.stop - span.start for span in tile.window) for tile in layout), default=1)
    return 1 if settings.effort else max(pixel_budget(settings, channels) // largest, 1)


def coarsening(shape: Shape) -> int:
    """The side of a cell in the coarse solve. Tiles overlap by at least six of them."""
    return max(math.ceil(math.sqrt(shape[0] * shape[1] / COARSE_PIXELS)), 2)


def overlap(shape: Shape) -> int:
    return STEP * math.ceil(coarsening(shape) / 10)


def widen(core: Window, margin: int, shape: Shape) -> Window:
    rows, columns = (slice(max(s.start - margin, 0), min(s.stop + margin, length)) for s, length in zip(core, shape))
    return rows, columns


def cut(shape: Shape, budget: int, margin: int) -> list[Tile]:
    """Tiles of about equal size, each with at most `budget` pixels, overlap included."""
    whole = (slice(0, shape[0]), slice(0, shape[1]))
    if shape[0] * shape[1] <= budget:
        return [Tile(whole, whole)]
    budget = min(budget, LARGEST_TILE)
    side = max(math.isqrt(budget), budget // min(shape))
    longest = max((side - 2 * margin) // STEP, 1) * STEP
    spans = []
    for length in shape:
        size = length if length <= side else math.ceil(length / math.ceil(length / longest) / STEP) * STEP
        spans.append([slice(start, min(start + size, length)) for start in range(0, length, size)])
    return [Tile(core, widen(core, margin, shape)) for core in itertools.product(spans[0], spans[1])]


def around_gaps(tile: Tile, gaps: Array, shape: Shape) -> Tile | None:
    """The tile shrunk to its missing pixels, if it has any. `gaps` counts them in blocks."""
    blocks = tuple(slice(span.start // BLOCK, -(-span.stop // BLOCK)) for span in tile.core)
    found = np.nonzero(gaps[blocks])
    if not len(found[0]):
        return None
    rows, columns = (
        slice(
            max((block.start + int(at.min())) * BLOCK // STEP * STEP, span.start),
            min((block.start + int(at.max()) + 1) * BLOCK, span.stop),
        )
        for at, block, span in zip(found, blocks, tile.core)
    )
    return Tile((rows, columns), widen((rows, columns), overlap(shape), shape))
