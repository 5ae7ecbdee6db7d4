"""The coarse solve of a whole image, which ties its tiles together across wide holes."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from recon.common import Array, Window
from recon.concepts import Concept, Laplacians
from recon.grids.windows import size
from recon.model.bands import BLOCK
from recon.model.filters import blur
from recon.model.inputs import Reduction
from recon.model.measurement import Measurement
from recon.model.prior import Answer, Member, Prior
from recon.model.solve import TOLERANCE, Model, solve
from recon.model.source import Source
from recon.tiling.layout import Tile, coarsening, overlap

# These constants are empirical.
ANCHOR_FROM = 0.3  # The coarse solution starts to have weight this far from the data, in overlaps of the tiles.
ANCHOR_FULL = 0.6  # It has its full weight from this far on.
ANCHOR_WEIGHT = 1e-3  # Its full weight is this fraction of the quadratic prior's diagonal.
FINER = 8  # Anchored tiles are solved this many times more exactly, as a step between them would show in a hole.
SPLINE_MARGIN = 8  # The spline that enlarges the coarse solution sees this many cells around a tile.


@dataclass(frozen=True, eq=False)
class _Anchor(Prior):
    """Pulls the inside of wide holes to the coarse solution, whichever tile they are seen from."""

    name = "anchor"
    base: Prior
    coarse: Array  # The coarse solution, enlarged to the tile's pixels.
    factor: int
    strength: Array  # The pull at each pixel, as a fraction of the base prior's diagonal.

    def answer(self, measurement: Measurement, h: Array, beta: float, state: None) -> Answer:
        (own,) = self.base.answer(measurement, h, 1.0, None).term.concepts(h)
        # The coarse solution lacks the fine detail of the base prior's template, so that is added back.
        finer = own.template - blur(np.asarray(own.template), self.factor / 2) if np.ndim(own.template) else 0
        pull = Concept(self.coarse + finer, Laplacians(self.strength * np.median(own.operator.local().diagonal())))
        return Answer(pull)


def _cuts_a_hole(tile: Tile, source: Source) -> bool:
    """Whether an edge of the tile's window, other than the image's, runs through a block without data."""
    blocks = source.bands.counts[*(slice(span.start // BLOCK, -(-span.stop // BLOCK)) for span in tile.window)]
    edges = [blocks.take(0, axis) for axis, span in enumerate(tile.window) if span.start]
    edges += [blocks.take(-1, axis) for axis, span in enumerate(tile.window) if span.stop < source.bands.shape[axis]]
    return not all(edge.all() for edge in edges)


@dataclass(frozen=True, eq=False)
class Coarse:
    """The solution of the whole image with only its first prior, on a grid `factor` times coarser."""

    factor: int
    image: Array  # (channels, rows, columns)
    strength: Array  # (rows, columns). It is 0 near the data, and 1 deep inside holes.

    @classmethod
    def solve(cls, source: Source, base: Prior, tiles: list[Tile]) -> "Coarse | None":
        """Return the coarse solution, or None if no tile needs it."""
        if not any(_cuts_a_hole(tile, source) for tile in tiles):
            return None
        factor, margin = coarsening(source.bands.shape), overlap(source.bands.shape)
        binned = source.binned(factor)
        depth = (binned.distance * factor / margin - ANCHOR_FROM) / (ANCHOR_FULL - ANCHOR_FROM)
        reduced = base.cropped(Reduction(source.bands.shape, factor))
        return cls(factor, solve(Model(binned, [Member(reduced)])).image, np.clip(depth, 0, 1))

    def anchored(self, model: Model) -> Model:
        """Return a tile's model, with its wide holes pulled to the coarse solution."""
        window = model.measurement.window
        strength = self._enlarge(self.strength, window, 1)
        if not strength.any():
            return model
        coarse = np.stack([self._enlarge(channel, window, 3) for channel in self.image])
        anchor = _Anchor(model.members[0].prior, coarse, self.factor, ANCHOR_WEIGHT * strength**4)
        return replace(model, members=(*model.members, Member(anchor)), tolerance=TOLERANCE / FINER)

    def _enlarge(self, plane: Array, window: Window, order: int) -> Array:
        """Interpolate a coarse plane at the pixels of a window, by a spline of this `order`."""
        near = tuple(
            slice(max(span.start // self.factor - SPLINE_MARGIN, 0), span.stop // self.factor + SPLINE_MARGIN)
            for span in window
        )
        offset = [(span.start + 0.5) / self.factor - 0.5 - cells.start for span, cells in zip(window, near)]
        scaling, shape = np.full(2, 1 / self.factor), size(window)
        enlarged = scipy.ndimage.affine_transform(plane[near], scaling, offset, shape, "f8", order, mode="nearest")
        return np.asarray(enlarged)
