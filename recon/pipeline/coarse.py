"""The coarse solve of a whole image, which ties its tiles together across wide holes."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from recon.common import Array, Window, strips
from recon.concepts import Concept, Laplacians
from recon.grids.masked import MaskedImage
from recon.pipeline.scene import Layer, block_sums
from recon.pipeline.survey import Plan
from recon.pipeline.tiles import coarsening, overlap
from recon.priors.observations import Observations

ANCHOR_FROM, ANCHOR_FULL = 0.3, 0.6  # distances from the data, in overlaps, over which the coarse solution takes hold


@dataclass(frozen=True, eq=False)
class Coarse:
    """The smooth solution of the whole image on a grid `factor` times coarser, less the reference's part in it."""

    factor: int
    image: Array  # (channels, rows, columns)
    hold: Array  # (rows, columns): 0 near the data, 1 deep inside holes

    @classmethod
    def solve(cls, layer: Layer, plan: Plan, reference: MaskedImage | None) -> "Coarse | None":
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


def _transferred(plan: Plan, reference: MaskedImage | None, window: Window) -> "Array | float":
    if reference is None or plan.transfer is None or not plan.transfer.any():
        return 0.0
    return np.tensordot(plan.transfer, reference.floats(window), 1)
