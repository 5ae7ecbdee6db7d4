"""What the values mean. Each meaning codes them as a field with Gaussian noise, and decodes the result."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
import scipy

from recon.common import MAX_CHANNELS, Array, InputError, strips
from recon.grids.mapped import mapped
from recon.grids.masked import MaskedImage
from recon.model.bands import Bands


@dataclass(frozen=True, eq=False)
class Meaning:
    """Ordinary numbers between two bounds. Arrays have their channels on the last axis."""

    low: float = -np.inf
    high: float = np.inf
    noise: ClassVar[float | None] = None  # The coded values' standard deviation, if the meaning implies one.

    def coded(self, image: MaskedImage) -> MaskedImage:
        return image

    def bands(self, coded: MaskedImage) -> list[Bands]:
        """Return the groups of coded channels that are filled and decoded together."""
        return Bands.all_of(coded)

    def channels(self, coded: list[int]) -> list[int]:
        """Return the image's channels to which these coded channels decode."""
        return coded

    def values(self, coded: Array) -> Array:
        return coded if np.isinf([self.low, self.high]).all() else np.asarray(np.clip(coded, self.low, self.high))

    def deviation(self, coded: Array, deviation: Array) -> Array:
        """Decode error bars, as the root mean square distance of a Gaussian from its mean when both are clipped."""
        if np.isinf([self.low, self.high]).all():
            return deviation
        centre, spread = np.clip(coded, self.low, self.high), deviation + 1e-300
        below, above = (centre - self.low) / spread, (self.high - centre) / spread
        return np.asarray(spread * np.sqrt(_clipped_second_moment(below) + _clipped_second_moment(above)))

    def error(self, estimate: Array, truth: Array, weights: "Array | None" = None) -> float:
        """Return the root mean square error of a coded estimate against the coded truth, in the data's units."""
        return float(np.sqrt(np.average(np.mean((self.values(estimate) - truth) ** 2, axis=-1), weights=weights)))

    def slope(self, coded: Array) -> float:
        """Return the size of one coded unit in the data's units, near these values."""
        return 1.0


def _clipped_second_moment(reach: Array) -> Array:
    """Return the integral of min(z, reach)² over the positive half of a unit Gaussian."""
    reach = np.minimum(reach, 10)
    tail = scipy.special.ndtr(-reach)
    return np.asarray(0.5 - tail - reach * np.exp(-(reach**2) / 2) / np.sqrt(2 * np.pi) + reach**2 * tail)


def least_value(image: MaskedImage) -> float:
    """Return the least known value if that is negative, and else 0."""
    blocks = (image.read(window) for window in strips(image.pixels.shape))
    return min(float(np.min(pixels, where=~missing, initial=0)) for pixels, missing in blocks)


def _stabilised(counts: Array) -> Array:
    return np.asarray(2 * np.sqrt(np.maximum(counts, 0, dtype="f8") + 3 / 8))


@dataclass(frozen=True, eq=False)
class Counts(Meaning):
    """Anscombe's transform gives Poisson noise a deviation of 1. The inverse is Mäkitalo and Foi's unbiased one."""

    noise = 1.0

    def coded(self, image: MaskedImage) -> MaskedImage:
        if (least := least_value(image)) < 0:
            raise InputError(
                f"Photon counts cannot be negative, but a value is {least:g}. If it marks holes, give it to "
                "--nodata. If a background was subtracted, add it back."
            )
        return replace(image, pixels=mapped(image.pixels, _stabilised))

    def _counts(self, coded: Array) -> Array:
        """Return the closed form of the unbiased inverse. A count of 0 is coded as √1.5."""
        z = np.maximum(coded, np.sqrt(1.5))
        return np.asarray(np.maximum(z**2 / 4 - 1 / 8 + np.sqrt(1.5) * (1 / 4 / z + 5 / 8 / z**3) - 11 / 8 / z**2, 0))

    def values(self, coded: Array) -> Array:
        return super().values(self._counts(coded))

    def deviation(self, coded: Array, deviation: Array) -> Array:
        return super().deviation(self._counts(coded), deviation * np.maximum(coded, np.sqrt(1.5)) / 2)

    def error(self, estimate: Array, truth: Array, weights: "Array | None" = None) -> float:
        return super().error(estimate, truth**2 / 4 - 3 / 8, weights)

    def slope(self, coded: Array) -> float:
        return float(np.mean(coded)) / 2


@dataclass(frozen=True, eq=False)
class Angles(Meaning):
    """Each channel becomes two, a point on a circle whose circumference is the `period`."""

    period: float = 360.0
    start: float = 0.0  # Results lie between this and one period more.

    @classmethod
    def of(cls, period: float, centred: bool, whole: bool) -> "Angles":
        """Centre the results on 0 or start them there. If they will be rounded to `whole` numbers, start ½ lower."""
        return cls(period=period, start=-period / 2 * centred - 0.5 * whole)

    @property
    def _radius(self) -> float:
        return self.period / (2 * np.pi)

    def _on_circle(self, values: Array) -> Array:
        with np.errstate(invalid="ignore"):
            points = self._radius * np.exp(1j * values.astype("f8") / self._radius)
        return np.ascontiguousarray(points).view("f8")

    def coded(self, image: MaskedImage) -> MaskedImage:
        pixels, mask = mapped(image.pixels, self._on_circle), image.mask
        twice = mask if mask is None or mask.shape[2] == 1 else mapped(mask, lambda each: each.repeat(2, 2))
        return replace(image, pixels=pixels, mask=twice)

    def bands(self, coded: MaskedImage) -> list[Bands]:
        return [Bands.of(coded, [first, first + 1]) for first in range(0, coded.pixels.shape[2], 2)]

    def channels(self, coded: list[int]) -> list[int]:
        return [coded[0] // 2]

    def values(self, coded: Array) -> Array:
        angles = self._radius * np.arctan2(coded[..., 1:], coded[..., :1])
        return np.asarray((angles - self.start) % self.period + self.start)

    def deviation(self, coded: Array, deviation: Array) -> Array:
        """Add both channels' variances, as errors lie along the circle. At worst all angles are equally likely."""
        spread, length = (np.linalg.norm(each, axis=-1, keepdims=True) for each in (deviation, coded))
        return np.asarray(np.minimum(spread * self._radius / (length + 1e-300), self.period / np.sqrt(12)))

    def error(self, estimate: Array, truth: Array, weights: "Array | None" = None) -> float:
        apart = (self.values(estimate) - self.values(truth) + self.period / 2) % self.period - self.period / 2
        return float(np.sqrt(np.average(apart[..., 0] ** 2, weights=weights)))

    def slope(self, coded: Array) -> float:
        return float(np.sqrt(2))


def _indicators(pixels: Array, labels: Array) -> Array:
    return np.asarray(np.all(pixels[..., None, :] == labels, axis=-1), "f4")


@dataclass(frozen=True, eq=False)
class Classes(Meaning):
    """Each label gets a channel that is 1 where it occurs. The highest wins. Errors are chances of a wrong label."""

    labels: Array = field(default_factory=lambda: np.zeros((1, 1)))  # (classes, the image's channels)
    noise = 0.0

    @classmethod
    def of(cls, images: Sequence[MaskedImage]) -> "Classes":
        """Collect the labels that occur in any of the images."""
        labels = np.empty((0, images[0].pixels.shape[2]), images[0].pixels.dtype)
        for image, window in itertools.product(images, strips(images[0].pixels.shape)):
            pixels, missing = image.read(window)
            observed = pixels[~missing.any(2)]
            changing = np.append(True, np.any(observed[1:] != observed[:-1], axis=1))[
                : len(observed)
            ]  # Fewer values to sort.
            labels = np.unique(np.concatenate([labels, observed[changing]]), axis=0)
            if len(labels) > MAX_CHANNELS:
                raise InputError(
                    f"There are at least {len(labels)} distinct values, so they are hardly classes; "
                    f"the limit for --classes is {MAX_CHANNELS}."
                )
        return cls(labels=labels if len(labels) else np.zeros((1, labels.shape[1]), labels.dtype))

    def coded(self, image: MaskedImage) -> MaskedImage:
        missing = np.concatenate([image.read(window)[1].any(2, keepdims=True) for window in strips(image.pixels.shape)])
        pixels = mapped(image.pixels, functools.partial(_indicators, labels=self.labels))
        return replace(image, pixels=pixels, mask=missing)

    def bands(self, coded: MaskedImage) -> list[Bands]:
        return [Bands.of(coded, list(range(len(self.labels))))]

    def channels(self, coded: list[int]) -> list[int]:
        return list(range(self.labels.shape[1]))

    def values(self, coded: Array) -> Array:
        return np.asarray(self.labels[coded.argmax(-1)])

    def deviation(self, coded: Array, deviation: Array) -> Array:
        """Return the larger of 1 − the winner's indicator and the probability that its error exceeds a half."""
        overturned = scipy.special.ndtr(-0.5 / (deviation.max(-1, keepdims=True) + 1e-9))
        return np.asarray(np.maximum(1 - np.clip(coded.max(-1, keepdims=True), 0, 1), overturned))

    def error(self, estimate: Array, truth: Array, weights: "Array | None" = None) -> float:
        return float(np.average(estimate.argmax(-1) != truth.argmax(-1), weights=weights))

    def slope(self, coded: Array) -> float:
        return 0.0
