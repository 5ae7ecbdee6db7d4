"""The observed pixels, as every prior sees them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from recon.common import Array, Shape, Window
from recon.concepts import Concept, Laplacians
from recon.concepts.schemes import minimise
from recon.grids.morphology import dilate, erode
from recon.grids.windows import within
from recon.model.filters import blur
from recon.model.labels import labelled
from recon.native.jit import kernel

# These distances are empirical. They reflect the size of the experts' patches.
NEAR = 5.0  # Up to this many pixels from the data, experts that see one patch at a time are at their best.
REACH = 7.0  # Up to this many pixels from the data, they are still of use.
WIDE = 9.0  # This many pixels from the data, they see none. A gap that is so deep is a wide hole.


def is_sparse(known: Array) -> bool:
    """Whether most known pixels lie beside a missing one."""
    return bool(4 * erode(known, 3).sum() < known.sum())


@dataclass(frozen=True, eq=False)
class Measurement:
    """A window of an image, in normalised and decorrelated channels that share their holes, the strongest first."""

    values: Array  # (channels, height, width) float32. Missing pixels are 0.
    weight: Array  # (height, width) float32. The precision, counted in samples (Eq. 57). Missing pixels have 0.
    noise: Array  # (channels,). The standard deviation of a sample of weight 1.
    contrast: tuple[float, ...] = (1.0,)  # Each channel's contrast within patches, relative to a photograph's.
    wanted: "Array | None" = None  # The pixels that need an estimate, or None if all do.
    origin: tuple[int, int] = (0, 0)  # The window's first row and column in the image.
    cell: int = 1  # Each pixel here is the mean of a square of this side in the image.
    # Random sampling leaves no gap this many pixels deep. During validation it is infinite, so no hole counts as wide.
    chance: float = np.inf
    area: "Array | None" = None  # The pixels that may change, or None if all may.

    @property
    def shape(self) -> Shape:
        return self.weight.shape[0], self.weight.shape[1]

    @property
    def window(self) -> Window:
        rows, columns = (slice(first, first + length) for first, length in zip(self.origin, self.shape))
        return rows, columns

    @cached_property
    def known(self) -> Array:
        return self.weight > 0

    @cached_property
    def places(self) -> Array:
        """The observed pixels' flat indices."""
        return np.flatnonzero(self.known)

    @cached_property
    def distance(self) -> Array:
        """The distance in pixels from each pixel to the nearest observed one. A diagonal step counts as one."""
        distance = np.where(self.known, np.float32(0), np.float32(sum(self.shape)))
        _spread(distance)
        return distance

    @cached_property
    def in_reach(self) -> "Array | float":
        """The weight of an expert that sees one patch at a time: 1 near the data, and 0 deeper in a hole."""
        return 1.0 if self.distance.max() <= REACH else (self.distance <= REACH).astype("f8")

    @property
    def nearness(self) -> Array:
        """A weight that falls from 1 at the distance `NEAR` from the data to 0 at `WIDE`."""
        return np.clip((WIDE - self.distance) / (WIDE - NEAR), 0, 1)

    @cached_property
    def holes(self) -> Array:
        """The pixels of the wide holes."""
        return self.gaps(WIDE)

    @property
    def depth(self) -> float:
        """The distance from the data at which a gap is a wide hole."""
        return max(WIDE, self.chance)

    def gaps(self, depth: float) -> Array:
        """Return the pixels of the gaps that reach `depth` from the data, and not by chance."""
        depth, area = max(depth, self.chance), True if self.area is None else self.area
        deep = (self.distance >= depth) & area
        if not deep.any():
            return deep
        squares = dilate(deep, 2 * int(depth) - 1)  # These are the empty squares about the deep pixels.
        density = self.known.sum() / max(np.sum(~squares), 1)
        # Amid dense data, the rounded edge of a gap, which lies outside the squares, belongs to it too.
        margin = round(depth * min(density, 1) ** 2)
        labels = labelled(dilate(squares, 2 * margin + 1) & ~self.known & area)[0]
        has_deep_pixel = np.bincount(labels[deep], minlength=labels.max() + 1) > 0  # A speck nearby has none.
        return np.asarray(has_deep_pixel[labels])

    def picture(self, h: Array) -> Array:
        """Return `h` as it will be written. Observed pixels that are not denoised keep their values."""
        return h if self.wanted is None else np.where(self.wanted | ~self.known, h, self.values)

    def noise_variance(self, channel: int, gain: float, floor: float) -> Array:
        """Return ((σ/gain)² + floor²)/weight for a channel with noise σ, or 0 where a pixel is missing."""
        variance = np.float32((self.noise[channel] / gain) ** 2 + floor**2)
        return np.divide(variance, self.weight, out=np.zeros_like(self.weight), where=self.known)

    @property
    def scatter(self) -> Array:
        """The variance of each observed value, (channels, height, width)."""
        return np.asarray(self.noise[:, None, None] ** 2 / np.where(self.known, self.weight, 1))

    def concept(self) -> Concept:
        """The data term (Eq. 3)."""
        return Concept(self.values, Laplacians(self.weight.astype("f8")))

    def first_guess(self) -> Array:
        """Fill each gap with the mean of the nearest samples. This start saves a solve about one iteration in four."""
        sigma = min(0.5 / np.sqrt(self.known.mean() + 1e-3), 4)
        guess = blur(self.values, sigma) / (blur(self.known, sigma) + np.float32(1e-4))
        np.copyto(guess, self.values, where=self.known)
        return guess

    def rough_fill(self) -> Array:
        """Return a quick smooth fill with nothing tuned, which is good enough to search in."""
        return minimise([self.concept(), Concept(0.0, Laplacians(0.0, 0.03, 0.03))], self.values, 0.03).x

    def crop(self, window: Window) -> "Measurement":
        """Return the part in `window`, which is given in the whole image's coordinates."""
        inner = within(window, self.window)
        cropped = Measurement.mapped(lambda planes: np.ascontiguousarray(planes[0][..., *inner]), [self])
        return replace(cropped, origin=(window[0].start, window[1].start))

    @staticmethod
    def mapped(function: Callable[[list[Array]], Array], pieces: "list[Measurement]") -> "Measurement":
        """Return the first piece, with each of its planes replaced by `function` of that plane in all pieces."""
        names = [name for name in ("values", "weight", "wanted", "area") if getattr(pieces[0], name) is not None]
        planes: dict[str, Any] = {name: function([getattr(each, name) for each in pieces]) for name in names}
        return replace(pieces[0], **planes)

    def less(self, template: "Array | float") -> "Measurement":
        """Return the measurement of what a template leaves unexplained."""
        return replace(self, values=((self.values - template) * self.known).astype("f4"))

    def without(self, hidden: Array) -> "Measurement":
        """Return the measurement with the `hidden` pixels missing too."""
        wanted = None if self.wanted is None else self.wanted | hidden
        return replace(self, values=self.values * ~hidden, weight=self.weight * ~hidden, wanted=wanted)


@kernel
def _spread(distance: Array) -> None:
    """Do the chessboard distance transform in place, down and then up. SciPy's takes a quarter of a fast fill."""
    height, width = distance.shape
    one = np.float32(1)
    for count in range(2 * height):
        down = count < height
        i = count if down else 2 * height - 1 - count
        row, before = distance[i], distance[max(i - 1, 0) if down else min(i + 1, height - 1)]
        for j in range(width):
            row[j] = min(row[j], before[j] + one)
        for j in range(width - 1):
            row[j] = min(row[j], before[j + 1] + one)
        for j in range(width - 1):
            row[j + 1] = min(row[j + 1], before[j] + one)
        last = row[0 if down else width - 1]
        for step in range(width):
            at = np.uintp(step if down else width - 1 - step)
            row[at] = last = min(row[at], last + one)
