"""The part of a large image on which the priors are tried: a mosaic of windows where the gaps are."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from recon.common import SEED, Array, Window
from recon.pipeline.scene import BLOCK, Layer, block_sums
from recon.priors.observations import Observations

WHOLE = 44_500  # pixels for each window, up to which the sample is the image itself
SIDE, WIDEST = 176, 352  # of a window, in pixels; sparse data get wide ones
WINDOWS, FEW_WINDOWS = 9, 4  # the smooth prior's two weights need a smaller sample than the experts
ENOUGH = 4000  # observed pixels
SEAM = 8  # pixels this near a window's edge see a false neighbour, and are not held back


@dataclass(frozen=True)
class Mosaic:
    windows: tuple[Window, ...]

    @classmethod
    def of(cls, layer: Layer, thorough: bool) -> "Mosaic":
        windows = WINDOWS if thorough else FEW_WINDOWS
        height, width = layer.scene.shape
        density = max(layer.observed, 1) / (height * width)
        side = int(np.clip(np.sqrt(ENOUGH / density / windows), SIDE, WIDEST)) // BLOCK * BLOCK
        if height * width <= windows * max(WHOLE, side**2):
            return cls(((slice(0, height), slice(0, width)),))
        observed, gaps = (block_sums(each, side // BLOCK) for each in (layer.counts, layer.gaps()))
        worth = np.minimum(observed, gaps).ravel() + 1e-6 * observed.ravel()
        count = min(windows * max(side // min(height, width), 1), int(np.count_nonzero(worth)))
        rng = np.random.default_rng(SEED)
        chosen = np.sort(rng.choice(len(worth), count, replace=False, p=worth / worth.sum()))
        tall, wide = min(side, height), min(side, width)
        corners = np.minimum(
            side * np.column_stack(np.divmod(chosen, observed.shape[1])), (height - tall, width - wide)
        )
        return cls(tuple((slice(top, top + tall), slice(left, left + wide)) for top, left in corners.tolist()))

    def join(self, read: Callable[[Window], Array]) -> Array:
        """The windows side by side, three or two to a row if they come out even."""
        pieces = [read(window) for window in self.windows]
        row = next((count for count in (3, 2) if len(pieces) % count == 0), len(pieces))
        return np.block([pieces[first : first + row] for first in range(0, len(pieces), row)])

    def observations(self, layer: Layer) -> Observations:
        def planes(window: Window) -> Array:
            seen = layer.observations(window)
            return np.concatenate([seen.weight[None], seen.values])

        joined = self.join(planes)
        return Observations(joined[1:], joined[0], np.zeros(len(layer.channels)))

    def away_from_seams(self) -> Array:
        inner = np.ones([span.stop - span.start for span in self.windows[0]], bool)
        if len(self.windows) > 1 and min(inner.shape) > 4 * SEAM:
            inner = np.pad(inner[SEAM:-SEAM, SEAM:-SEAM], SEAM)
        return self.join(lambda window: inner)
