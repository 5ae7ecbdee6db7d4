"""Cutting an image into overlapping tiles, and the coarse solve that ties them together."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np
import scipy

from recon.common import Array, Shape, Window, strips
from recon.concepts import Concept, Laplacians
from recon.pipeline.scene import BLOCK, Layer, Scene, block_sums
from recon.pipeline.settings import Settings
from recon.pipeline.survey import Plan
from recon.priors.observations import Observations

STEP = 60  # tiles start at multiples of every patch stride, so that neighbours lay the same patches
OVERHEAD = 380 * 2**20  # bytes: the interpreter, its libraries, and a survey
LARGEST_TILE = 4_700_000  # pixels; larger ones are no faster, and leave fewer to share out
COARSE_PIXELS = 2**20
ANCHOR_FROM, ANCHOR_FULL = 0.3, 0.6  # distances from the data, in overlaps, over which the coarse solution takes hold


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
    return (settings.max_memory - OVERHEAD) // each


def room(layout: list[Tile], settings: Settings, channels: int) -> int:
    """How many tiles one process solves at once.

    Only a fast fill gains by it, as much of its work is in passes that use one thread. Slower tiles would also
    keep Ctrl-C waiting.
    """
    largest = max((math.prod(span.stop - span.start for span in tile.window) for tile in layout), default=1)
    return 1 if settings.effort else max(pixel_budget(settings, channels) // largest, 1)


def coarsening(shape: Shape) -> int:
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


@dataclass(frozen=True, eq=False)
class Coarse:
    """The smooth solution of the whole image on a grid `factor` times coarser, less the reference's part in it."""

    factor: int
    image: Array  # (channels, rows, columns)
    hold: Array  # (rows, columns): 0 near the data, 1 deep inside holes

    @classmethod
    def solve(cls, layer: Layer, plan: Plan, reference: Scene | None) -> "Coarse | None":
        """None if no hole is wide enough to need it."""
        factor, margin = coarsening(layer.scene.shape), overlap(layer.scene.shape)
        if layer.counts.all():
            return None
        sums = []
        for window in strips(layer.scene.shape, factor):
            seen = layer.observations(window)
            values = seen.values - _transferred(plan, reference, window)
            weight = seen.weight * np.isfinite(values[0])
            sums.append(block_sums(np.concatenate([weight[None], np.nan_to_num(values) * weight]), factor))
        weight, *totals = np.concatenate(sums, axis=1)
        binned = Observations(
            (np.array(totals) / np.maximum(weight, 1e-30)).astype("f4"), weight.astype("f4"), plan.texture.noise
        )
        l0, l1, l2 = plan.smooth.weights
        smooth = replace(plan.smooth, weights=(l0 * factor**2, l1, l2 / factor**2), reach=plan.smooth.reach / factor)
        depth = (binned.distance * factor / margin - ANCHOR_FROM) / (ANCHOR_FULL - ANCHOR_FROM)
        return cls(factor, smooth.solve(binned).x, np.clip(depth, 0, 1))

    def anchor(self, window: Window) -> Concept | None:
        """A concept that pulls the inside of wide holes to this solution, whichever tile they are seen from."""
        hold = self._enlarge(self.hold, window, 1)
        if not hold.any():
            return None
        template = np.stack([self._enlarge(channel, window, 3) for channel in self.image])
        return Concept(template, Laplacians(1e-3 * hold**4))

    def _enlarge(self, plane: Array, window: Window, order: int) -> Array:
        near = tuple(slice(max(span.start // self.factor - 8, 0), span.stop // self.factor + 8) for span in window)
        offset = [(span.start + 0.5) / self.factor - 0.5 - cells.start for span, cells in zip(window, near)]
        shape = [span.stop - span.start for span in window]
        scaling = np.full(2, 1 / self.factor)
        enlarged = scipy.ndimage.affine_transform(plane[near], scaling, offset, shape, "f8", order, mode="nearest")
        return np.asarray(enlarged)


def _transferred(plan: Plan, reference: Scene | None, window: Window) -> "Array | float":
    if reference is None or plan.transfer is None or not plan.transfer.any():
        return 0.0
    return np.tensordot(plan.transfer, reference.floats(window), 1)
