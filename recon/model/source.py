"""The measurement of a whole image, which may be too large for memory."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from recon.common import Array, Grid, Window, strips
from recon.grids.masked import MaskedImage
from recon.grids.sheets import Sheet
from recon.grids.windows import block_sums, whole
from recon.model.bands import Bands
from recon.model.measurement import Measurement, Other

BY_CHANCE = 2.2  # spacings of the samples; one pixel in 10⁸ lies so far from all of them if they are scattered
SUSPECT = np.dtype([("row", "i4"), ("column", "i4"), ("probability", "f4"), ("weight", "f4")])


@dataclass(frozen=True, eq=False)
class Noise:
    """In normalised units."""

    contrast: tuple[float, ...]  # of each channel within patches, relative to a photograph's
    deviation: Array  # (channels,)
    outliers: float = 0.0  # their share among the observed pixels

    def added_to(self, measurement: Measurement) -> Measurement:
        return replace(measurement, noise=self.deviation, contrast=self.contrast)


@dataclass(frozen=True, eq=False)
class Source:
    bands: Bands
    noise: Noise
    denoise: bool = True  # whether the observed pixels need an estimate too
    suspects: Array = field(default_factory=lambda: np.empty(0, SUSPECT))  # of being outliers, with their new weights
    reference: MaskedImage | None = None  # on the image's grid
    others: tuple[Callable[[Window], Other], ...] = ()
    earlier: MaskedImage | None = None
    expected: tuple[MaskedImage, Grid] | None = None  # what the pages on either side foresee, and its deviations
    margin: int = 0  # columns on either side that repeat the other's, as neighbours only

    def _asking(self, measurement: Measurement, outlying: "Array | bool") -> Measurement:
        """With its noise, and with the pixels that need an estimate."""
        wanted = None if self.denoise else (measurement.weight == 0) | outlying
        if measurement.area is not None and wanted is not None:
            wanted &= measurement.area
        return replace(self.noise.added_to(measurement), wanted=wanted, chance=self.chance)

    def read(self, window: Window) -> Measurement:
        measurement, (places, suspects) = self.bands.read(window), self._suspects_in(window)
        measurement.weight[places] = suspects["weight"]
        measurement.values[:, *places] *= suspects["weight"] > 0
        if self.expected:
            deviations = self.expected[1][window][..., self.bands.channels] / self.bands.scale
            doubt = np.moveaxis(deviations**2 @ self.bands.basis**2, 2, 0)
            expected = np.nan_to_num(self.bands.like(self.expected[0], window))
            measurement = replace(measurement, expected=expected, doubt=doubt)
        return replace(
            self._asking(measurement, not self.denoise and self.outlying(window) > 0.5),
            reference=_without_holes(self.reference.floats(window)) if self.reference else None,
            others=tuple(each(window) for each in self.others),
            earlier=self.bands.like(self.earlier, window) if self.earlier else None,
        )

    def on_sheet(self, sheet: Sheet) -> tuple[Measurement, Array]:
        """The measurement of a sheet's windows, and which of its pixels are outliers."""
        inside = sheet.inside()
        if len(inside) == 1 or len(self.suspects) or self.others or self.expected:
            outlying = sheet.joined([self.outlying(each) > 0.5 for each in inside])
            return Measurement.mapped(sheet.joined, [self.read(each) for each in inside]), outlying
        # Joining the stored pixels first takes far fewer calls.
        seen = replace(self.bands, image=self.bands.image.on_sheet(sheet)).read(whole(sheet.shape))
        seen = replace(seen, origin=(inside[0][0].start, inside[0][1].start))
        return self._asking(seen, False), np.zeros(sheet.shape, bool)

    @cached_property
    def chance(self) -> float:
        """See `Measurement`."""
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
        """The image on a grid `factor` times coarser."""
        sums, references, others = [], [], []
        for window in strips(self.bands.image.pixels.shape, factor):
            seen = self.read(window)
            sums.append(block_sums(np.concatenate([seen.weight[None], seen.values * seen.weight]), factor))
            others.append([_binned(each, factor) for each in seen.others if not each.sparse])
            if seen.reference is not None:  # its mean is taken over the same pixels, where there are any
                weight = seen.weight + np.float32(1e-9)
                references.append(block_sums(seen.reference * weight, factor) / block_sums(weight, factor))
        weight, *totals = np.concatenate(sums, axis=1)
        values = np.array(totals) / np.maximum(weight, 1e-30)
        reference = np.concatenate(references, axis=1) if references else None
        binned = Measurement(values.astype("f4"), weight.astype("f4"), seen.noise, reference=reference, cell=factor)
        if self.expected:
            means = self.expected[0].reduced(factor, whole(self.bands.shape), self.bands.channels)[0]
            binned = replace(binned, expected=np.moveaxis(self.bands.normalise(np.moveaxis(means, 0, 2)), 2, 0))
        joined = [(each[0].name, np.concatenate([strip.values for strip in each], 1)) for each in zip(*others)]
        still = tuple(Other(name, values, np.isfinite(values[0]), False, False) for name, values in joined)
        return replace(self.noise.added_to(binned), others=still)

    def outlying(self, window: Window) -> Array:
        """Each pixel's probability of being an outlier."""
        probability = np.zeros([span.stop - span.start for span in window], "f4")
        places, suspects = self._suspects_in(window)
        probability[places] = suspects["probability"]
        return probability

    def _suspects_in(self, window: Window) -> tuple[tuple[Array, Array], Array]:
        rows, columns = self.suspects["row"] - window[0].start, self.suspects["column"] - window[1].start
        inside = (rows >= 0) & (self.suspects["row"] < window[0].stop)
        inside &= (columns >= 0) & (self.suspects["column"] < window[1].stop)
        return (rows[inside], columns[inside]), self.suspects[inside]


def _binned(other: Other, factor: int) -> Other:
    counts = block_sums(other.known, factor)
    means = block_sums(np.nan_to_num(other.values), factor) / np.where(2 * counts > factor**2, counts, np.nan)
    return other._replace(values=means.astype("f4"))


def _without_holes(planes: Array) -> Array:
    """(channels, height, width), with its holes filled smoothly, so that they lend no detail."""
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
