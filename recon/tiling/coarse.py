"""The coarse solve of a whole image, which ties its tiles together across wide holes."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from recon.common import Array, Window
from recon.concepts import Concept, Laplacians
from recon.model.bands import BLOCK
from recon.model.filters import blur
from recon.model.measurement import Measurement
from recon.model.prior import Answer, Member, Prior
from recon.model.solve import TOLERANCE, Model, solve
from recon.model.source import Source
from recon.tiling.layout import Tile, coarsening, overlap

ANCHOR_FROM, ANCHOR_FULL = 0.3, 0.6  # distances from the data, in overlaps, over which the coarse solution takes hold
ANCHOR_WEIGHT = 1e-3  # of the plain prior's diagonal
FINER = 8  # times the usual tolerance: in a wide hole, a small step between tiles would show


@dataclass(frozen=True, eq=False)
class _Anchor(Prior):
    """Pulls the inside of wide holes to the coarse solution, whichever tile they are seen from."""

    name = "anchor"
    base: Prior
    coarse: Array
    factor: int
    hold: Array

    def answer(self, measurement: Measurement, h: Array, beta: float, state: None) -> Answer:
        (own,) = self.base.answer(measurement, h, 1.0, None).term.concepts(h)
        finer = own.template - blur(np.asarray(own.template), self.factor / 2) if np.ndim(own.template) else 0
        pull = Concept(self.coarse + finer, Laplacians(self.hold * np.median(own.operator.local().diagonal())))
        return Answer(pull)


def _cuts_a_hole(tile: Tile, source: Source) -> bool:
    """Whether an edge of its window, other than the image's, runs through a block without data."""
    blocks = source.bands.counts[*(slice(span.start // BLOCK, -(-span.stop // BLOCK)) for span in tile.window)]
    edges = [blocks.take(0, axis) for axis, span in enumerate(tile.window) if span.start]
    edges += [blocks.take(-1, axis) for axis, span in enumerate(tile.window) if span.stop < source.bands.shape[axis]]
    return not all(edge.all() for edge in edges)


@dataclass(frozen=True, eq=False)
class Coarse:
    """The whole image under its first prior, on a grid `factor` times coarser."""

    base: Prior
    factor: int
    image: Array  # (channels, rows, columns)
    hold: Array  # (rows, columns): 0 near the data, 1 deep inside holes

    @classmethod
    def solve(cls, source: Source, base: Prior, tiles: list[Tile]) -> "Coarse | None":
        """None if no tile needs it."""
        if not any(_cuts_a_hole(tile, source) for tile in tiles):
            return None
        factor, margin = coarsening(source.bands.shape), overlap(source.bands.shape)
        binned = source.binned(factor)
        depth = (binned.distance * factor / margin - ANCHOR_FROM) / (ANCHOR_FULL - ANCHOR_FROM)
        return cls(base, factor, solve(Model(binned, [Member(base)])).image, np.clip(depth, 0, 1))

    def anchored(self, model: Model) -> Model:
        window = model.measurement.window
        hold = self._enlarge(self.hold, window, 1)
        if not hold.any():
            return model
        coarse = np.stack([self._enlarge(channel, window, 3) for channel in self.image])
        anchor = _Anchor(self.base, coarse, self.factor, ANCHOR_WEIGHT * hold**4)
        return replace(model, members=(*model.members, Member(anchor)), tolerance=TOLERANCE / FINER)

    def _enlarge(self, plane: Array, window: Window, order: int) -> Array:
        near = tuple(slice(max(span.start // self.factor - 8, 0), span.stop // self.factor + 8) for span in window)
        offset = [(span.start + 0.5) / self.factor - 0.5 - cells.start for span, cells in zip(window, near)]
        shape = [span.stop - span.start for span in window]
        scaling = np.full(2, 1 / self.factor)
        enlarged = scipy.ndimage.affine_transform(plane[near], scaling, offset, shape, "f8", order, mode="nearest")
        return np.asarray(enlarged)
