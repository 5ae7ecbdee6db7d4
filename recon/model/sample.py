"""The part of a large image on which the priors are validated: a mosaic of windows where the gaps are."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from recon.common import SEED, Array, Shape, Window
from recon.grids.windows import area, block_sums, size, whole
from recon.model.bands import BLOCK, Bands
from recon.model.measurement import Measurement

# These sizes are empirical compromises between time and the reliability of the validation.
WINDOWS = 4  # A sample has this many windows.
WHOLE_PIXELS = 44_500  # An image with no more than this many pixels for each window is its own sample.
MIN_SIDE = 128  # A window is at least this many pixels wide.
MAX_SIDE = 352  # On sparse data it grows up to this many pixels.
ENOUGH_OBSERVED = 12_000  # The windows together should hold this many observed pixels.
SEAM = 8  # Pixels this near a window's edge see a false neighbour, and are not used for validation.


def _about(region: Window, side: int, shape: Shape) -> Window:
    """Return a window of at least `side` that is centred on `region`, as far as the image's `shape` allows."""
    lengths = np.minimum(np.maximum(size(region), side), shape)
    starts = np.clip((np.array([span.start + span.stop for span in region]) - lengths) // 2, 0, shape - lengths)
    rows, columns = (slice(start, start + length) for start, length in zip(starts.tolist(), lengths.tolist()))
    return rows, columns


@dataclass(frozen=True)
class Sample:
    windows: tuple[Window, ...]

    @classmethod
    def of(cls, bands: Bands, regions: Sequence[Window] = ()) -> "Sample":
        """Choose the windows. If priors need `regions` whole, there is one window about the largest."""
        height, width = bands.shape
        density = bands.density
        side = int(np.clip(np.sqrt(ENOUGH_OBSERVED / density / WINDOWS), MIN_SIDE, MAX_SIDE)) // BLOCK * BLOCK
        if height * width <= WINDOWS * max(WHOLE_PIXELS, side**2):
            return cls((whole(bands.shape),))
        if regions:
            return cls((_about(max(regions, key=area), round(side * WINDOWS**0.5), bands.shape),))
        observed, gaps = (block_sums(each, side // BLOCK) for each in (bands.counts, bands.gaps()))
        # A window is drawn with a probability that is high where it has both data and gaps.
        worth = np.minimum(observed, gaps).ravel() + 1e-6 * (observed.ravel() if bands.observed else 1)
        count = min(WINDOWS * max(side // min(height, width), 1), int(np.count_nonzero(worth)))
        count = min(count, max(int(np.count_nonzero(gaps)) // 4 * 2, 2))  # A few holes need no more.
        rng = np.random.default_rng(SEED)
        chosen = np.sort(rng.choice(len(worth), count, replace=False, p=worth / worth.sum()))
        tall, wide = min(side, height), min(side, width)
        corners = np.minimum(
            side * np.column_stack(np.divmod(chosen, observed.shape[1])), (height - tall, width - wide)
        )
        return cls(tuple((slice(top, top + tall), slice(left, left + wide)) for top, left in corners.tolist()))

    def join(self, pieces: list[Array]) -> Array:
        """Lay the windows' pieces side by side, two to a row if they come out even."""
        row = len(pieces) if len(pieces) % 2 else 2
        return np.block([pieces[first : first + row] for first in range(0, len(pieces), row)])

    def assembled(self, read: Callable[[Window], Array]) -> Array:
        return self.join([read(window) for window in self.windows])

    def read(self, read: Callable[[Window], Measurement]) -> Measurement:
        return replace(Measurement.mapped(self.join, [read(window) for window in self.windows]), area=None)

    def away_from_seams(self) -> Array:
        inner = np.ones([span.stop - span.start for span in self.windows[0]], bool)
        if len(self.windows) > 1 and min(inner.shape) > 4 * SEAM:
            inner = np.pad(inner[SEAM:-SEAM, SEAM:-SEAM], SEAM)
        return self.join([inner] * len(self.windows))
