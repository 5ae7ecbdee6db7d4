"""The measurement of a whole image, which may be too large for memory."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from recon.common import Array, Grid, Window, strips
from recon.grids.masked import MaskedImage
from recon.grids.sheets import Sheet
from recon.grids.windows import block_sums, size, whole
from recon.model.bands import Bands
from recon.model.measurement import Measurement, Other

BY_CHANCE = 2.2  # If samples are scattered at random, one pixel in 10⁸ lies this many spacings from all of them.
SUSPECT = np.dtype([("row", "i4"), ("column", "i4"), ("probability", "f4"), ("weight", "f4")])


@dataclass(frozen=True, eq=False)
class Noise:
    """The noise of an image, in normalised units."""

    contrast: tuple[float, ...]  # Each channel's contrast within patches, relative to a photograph's.
    deviation: Array  # (channels,). The standard deviation of a sample of weight 1.
    outliers: float = 0.0  # The share of the observed pixels that are outliers.

    def added_to(self, measurement: Measurement) -> Measurement:
        return replace(measurement, noise=self.deviation, contrast=self.contrast)


@dataclass(frozen=True, eq=False)
class Source:
    bands: Bands
    noise: Noise
    denoise: bool = True  # Whether the observed pixels need an estimate too.
    suspects: Array = field(default_factory=lambda: np.empty(0, SUSPECT))  # Possible outliers, with their new weights.
    extremes: Array = field(default_factory=lambda: np.empty((0, 2), int))  # Rows and columns of kept stray values.
    reference: MaskedImage | None = None  # The first reference, on the image's grid.
    others: tuple[Callable[[Window], Other], ...] = ()
    earlier: MaskedImage | None = None  # The page before this one, as it was filled.
    expected: tuple[MaskedImage, Grid] | None = None  # What the pages on either side predict, and its deviations.
    margin: int = 0  # This many columns on each side repeat those of the other side, and serve only as neighbours.

    def _annotated(self, measurement: Measurement, outlying: "Array | bool") -> Measurement:
        """Return the measurement with its noise, and with the pixels that need an estimate."""
        wanted = None if self.denoise else (measurement.weight == 0) | outlying
        if measurement.area is not None and wanted is not None:
            wanted &= measurement.area
        return replace(self.noise.added_to(measurement), wanted=wanted, chance=self.chance)

    def read(self, window: Window) -> Measurement:
        measurement = self.bands.read(window)
        places, suspects = self._suspects_in(window)
        measurement.weight[places] = suspects["weight"]
        measurement.values[:, *places] *= suspects["weight"] > 0
        if self.expected:
            deviations = self.expected[1][window][..., self.bands.channels] / self.bands.scale
            doubt = np.moveaxis(deviations**2 @ self.bands.basis**2, 2, 0)
            expected = np.nan_to_num(self.bands.like(self.expected[0], window))
            measurement = replace(measurement, expected=expected, doubt=doubt)
        return replace(
            self._annotated(measurement, not self.denoise and self.outlying(window) > 0.5),
            reference=_without_holes(self.reference.floats(window)) if self.reference else None,
            others=tuple(each(window) for each in self.others),
            earlier=self.bands.like(self.earlier, window) if self.earlier else None,
        )

    def on_sheet(self, sheet: Sheet) -> tuple[Measurement, Array]:
        """Return the measurement of a sheet's windows, and which of its pixels are outliers."""
        inside = sheet.inside()
        if len(inside) == 1 or len(self.suspects) or self.others or self.expected:
            outlying = sheet.joined([self.outlying(each) > 0.5 for each in inside])
            return Measurement.mapped(sheet.joined, [self.read(each) for each in inside]), outlying
        # Joining the stored pixels first takes far fewer calls.
        seen = replace(self.bands, image=self.bands.image.on_sheet(sheet)).read(whole(sheet.shape))
        seen = replace(seen, origin=(inside[0][0].start, inside[0][1].start))
        return self._annotated(seen, False), np.zeros(sheet.shape, bool)

    @cached_property
    def chance(self) -> float:
        """The depth in pixels that no gap reaches by chance."""
        return float(BY_CHANCE / self.bands.density**0.5)

    @property
    def core(self) -> Window:
        """The pixels that are filled and counted."""
        height, width = self.bands.shape
        return slice(0, height), slice(self.margin, width - self.margin)

    @property
    def outliers(self) -> int:
        return int(np.sum(self._suspects_in(self.core)[1]["probability"] > 0.5))

    def binned(self, factor: int) -> Measurement:
        """Return the whole measurement on a grid that is `factor` times coarser."""
        pieces = [_binned(self.read(window), factor) for window in strips(self.bands.image.pixels.shape, factor)]
        binned = Measurement.mapped(lambda planes: np.concatenate(planes, axis=-2), pieces)
        if self.expected:
            means = self.expected[0].reduced(factor, whole(self.bands.shape), self.bands.channels)[0]
            binned = replace(binned, expected=np.moveaxis(self.bands.normalise(np.moveaxis(means, 0, 2)), 2, 0))
        return binned

    def outlying(self, window: Window) -> Array:
        """Return each pixel's probability of being an outlier."""
        probability = np.zeros(size(window), "f4")
        places, suspects = self._suspects_in(window)
        probability[places] = suspects["probability"]
        return probability

    def is_extreme(self, window: Window) -> Array:
        """Mark the values that look stray, but are kept as measured."""
        marks, places = np.zeros(size(window), bool), self.extremes - (window[0].start, window[1].start)
        marks[*places[np.all((places >= 0) & (places < marks.shape), axis=1)].T] = True
        return marks

    def _suspects_in(self, window: Window) -> tuple[tuple[Array, Array], Array]:
        rows, columns = self.suspects["row"] - window[0].start, self.suspects["column"] - window[1].start
        inside = (rows >= 0) & (self.suspects["row"] < window[0].stop)
        inside &= (columns >= 0) & (self.suspects["column"] < window[1].stop)
        return (rows[inside], columns[inside]), self.suspects[inside]


def _binned(seen: Measurement, factor: int) -> Measurement:
    """Return the weighted means over squares of side `factor`. The weights in a square add up."""
    weight = block_sums(seen.weight, factor)
    values = block_sums(seen.values * seen.weight, factor) / np.maximum(weight, 1e-30)
    others = tuple(_binned_other(each, factor) for each in seen.others if not each.sparse)
    binned = Measurement(
        values.astype("f4"), weight.astype("f4"), seen.noise, seen.contrast, others=others, cell=factor
    )
    if seen.reference is None:
        return binned
    same_pixels = seen.weight + np.float32(1e-9)  # A square without observed pixels takes the mean of all.
    return replace(binned, reference=block_sums(seen.reference * same_pixels, factor) / block_sums(same_pixels, factor))


def _binned_other(other: Other, factor: int) -> Other:
    """Return another picture's means over squares. A square is missing unless most of its pixels are known."""
    counts = block_sums(other.known, factor)
    means = block_sums(np.nan_to_num(other.values), factor) / np.where(2 * counts > factor**2, counts, np.nan)
    values = means.astype("f4")
    return Other(other.name, values, np.isfinite(values[0]), sparse=False, moves=False)


def _without_holes(planes: Array) -> Array:
    """Fill the holes of planes (channels, height, width) smoothly and in place, so that they lend no detail."""
    for channel in planes:
        known = np.isfinite(channel)
        if not known.any():
            channel[:] = 0
        elif not known.all():
            level, spread = channel[known].mean(), channel[known].std() or 1.0
            values = np.where(known, channel - level, 0)[None] / spread
            sparse = Measurement(values.astype("f4"), known.astype("f4"), np.zeros(1))
            channel[~known] = level + spread * sparse.rough_fill()[0, ~known]
    return planes
