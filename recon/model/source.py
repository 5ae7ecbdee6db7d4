"""The measurement of a whole image, which may be too large for memory."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from recon.common import Array, Window, strips
from recon.grids.atlas import Atlas
from recon.grids.windows import block_means, size, whole
from recon.model.bands import Bands
from recon.model.measurement import Measurement

BY_CHANCE = 2.2  # If samples are scattered at random, one pixel in 10⁸ lies this many spacings from all of them.
SUSPECT = np.dtype([("row", "i4"), ("column", "i4"), ("probability", "f4"), ("weight", "f4")])


@dataclass(frozen=True, eq=False)
class Noise:
    """The noise of an image, in normalised units."""

    contrast: tuple[float, ...]  # Each channel's contrast within patches, relative to a photograph's.
    deviation: Array  # (channels,). The standard deviation of a sample of weight 1.
    outliers: float = 0.0  # The fraction of the observed pixels that are outliers.

    def added_to(self, measurement: Measurement) -> Measurement:
        return replace(measurement, noise=self.deviation, contrast=self.contrast)


@dataclass(frozen=True, eq=False)
class Source:
    bands: Bands
    noise: Noise
    denoise: bool = True  # Whether the observed pixels need an estimate too.
    suspects: Array = field(default_factory=lambda: np.empty(0, SUSPECT))  # Possible outliers, with their new weights.
    extremes: Array = field(default_factory=lambda: np.empty((0, 2), int))  # Rows and columns of kept stray values.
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
        return self._annotated(measurement, not self.denoise and self.outlying(window) > 0.5)

    def on_atlas(self, atlas: Atlas) -> tuple[Measurement, Array]:
        """Return the measurement of an atlas's windows, and which of its pixels are outliers."""
        inside = atlas.inside()
        if len(inside) == 1 or len(self.suspects):
            outlying = atlas.joined([self.outlying(each) > 0.5 for each in inside])
            return Measurement.mapped(atlas.joined, [self.read(each) for each in inside]), outlying
        # Joining the stored pixels first takes far fewer calls.
        measurement = replace(self.bands, image=self.bands.image.on_atlas(atlas)).read(whole(atlas.shape))
        measurement = replace(measurement, origin=(inside[0][0].start, inside[0][1].start))
        return self._annotated(measurement, False), np.zeros(atlas.shape, bool)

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
        return Measurement.mapped(lambda planes: np.concatenate(planes, axis=-2), pieces)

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


def _binned(measurement: Measurement, factor: int) -> Measurement:
    """Return the weighted means over squares of side `factor`. The weights in a square add up."""
    values, weight = block_means(measurement.values, measurement.weight, factor)
    return Measurement(values.astype("f4"), weight.astype("f4"), measurement.noise, measurement.contrast, cell=factor)
