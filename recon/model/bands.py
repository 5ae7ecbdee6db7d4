"""The channels of an image that are filled together, and their units."""

import math
from dataclasses import dataclass, replace

import numpy as np

from recon.common import Array, Grid, InputError, Shape, Window, strips
from recon.grids.mapped import Reindexed
from recon.grids.masked import MaskedImage
from recon.grids.morphology import dilate
from recon.grids.windows import block_sums, size
from recon.model.measurement import Measurement

BLOCK = 16  # side of the squares in which observed pixels are counted
SAMPLED_PIXELS = 2**18  # from which the units are taken
TAIL = 0.002  # share of the values at either end that has no say in the units
FAINT = 0.02  # of the strongest channel's spread
LARGEST = 1e4  # normalised value; sums of its squares must stay well inside float32
MARKER = 1e20  # times the other values: a number so large marks a hole, however common it is
LARGEST_VALUE = 1e150  # its square is still a number
QUANTUM = 2.0**-20  # normalised values are rounded to this, so that a change of units flips no later choice


def _survey(image: MaskedImage, channels: list[int], limit: float) -> tuple[Array, Array, Array]:
    """Observed pixels in each block, a sample of their values, and the extremes. None is larger than `limit`."""
    counts, samples, ends = [], [], []
    for window in strips(image.pixels.shape, BLOCK):
        known, pixels = _read(image, window, channels, limit)
        counts.append(block_sums(known, BLOCK))
        if count := int(counts[-1].sum()):
            ends += _extremes(known, pixels)
            samples.append(_observed(known, pixels, 1 + count * image.shape[0] // (len(known) * SAMPLED_PIXELS)))
    nothing = [np.zeros(len(channels))]
    return np.concatenate(counts), np.vstack(samples or nothing, dtype="f8"), np.vstack(ends or nothing, dtype="f8")


def _read(image: MaskedImage, window: Window, channels: list[int], limit: float) -> tuple[Array, Array]:
    """Which pixels are observed, and all pixels (height, width, channels)."""
    pixels, missing = image.read(window)
    known = ~missing[..., channels[0]]
    pixels = pixels if len(channels) == pixels.shape[2] else pixels[..., channels]
    if limit < np.inf:
        known &= np.abs(pixels.astype("f8")).max(2) <= limit
    return known, pixels


def _observed(known: Array, pixels: Array, stride: int = 1) -> Array:
    """The values (pixels, channels) of every so many of the known pixels."""
    return np.asarray(pixels.reshape(known.size, -1).take(np.flatnonzero(known)[::stride], axis=0))


def _extremes(known: Array, pixels: Array) -> list[Array]:
    """Each channel's least and largest known value. NumPy is many times faster along whole rows than across pixels."""
    if known.mean() < 0.9:
        columns = np.ascontiguousarray(_observed(known, pixels).T)
        return [columns.min(1), columns.max(1)]
    pixels = pixels.copy()
    pixels[~known] = pixels[np.unravel_index(known.argmax(), known.shape)]
    return [pixels.min(0).min(0), pixels.max(0).max(0)]


def _plausible(sample: Array, ends: Array) -> float:
    """The size past which a value is no measurement: a few values, or a marker, lie a huge jump above all others."""
    sizes = np.abs(sample).max(1)
    sizes = np.sort(np.append(sizes, [each for each in np.abs(ends).max(1) if each > sizes.max()]))
    above = len(sizes) - 1 - np.arange(len(sizes) - 1)
    few = (above <= max(TAIL * len(sizes), 1)) & (sizes[:-1] > 0) & (len(sizes) > 8)
    with np.errstate(over="ignore"):
        jumps = np.flatnonzero(sizes[1:] > np.where(few, LARGEST * sizes[:-1], MARKER * np.maximum(sizes[:-1], 1)))
    return float(2 * sizes[jumps[0]] + 1e-300) if len(jumps) else np.inf


@dataclass(frozen=True, eq=False)
class Bands:
    """The channels of an image that share their holes. Their normalised form is (pixels − offset) · basis / scale."""

    image: MaskedImage
    channels: list[int]
    counts: Array  # observed pixels in each block
    offset: Array
    basis: Array  # (channels, channels), orthonormal: the principal axes, in columns
    scale: float
    spreads: Array  # of each channel, in the data's units
    limit: float  # larger values are read as missing
    huge: int  # how many pixels have one
    changeable: "Array | None" = None  # where the image has an area: its pixels in each block, and the missing ones

    @classmethod
    def of(cls, image: MaskedImage, channels: list[int]) -> "Bands":
        counts, sample, ends = _survey(image, channels, np.inf)
        limit, everything = _plausible(sample, ends), counts.sum()
        if limit < np.inf:
            counts, sample, ends = _survey(image, channels, limit)
        if np.abs(ends).max() > LARGEST_VALUE:
            raise InputError(
                f"Values as large as {np.abs(ends).max():.3g} overflow. Scale them, or give them to --nodata."
            )
        tamed = np.clip(sample, *np.quantile(sample, (TAIL, 1 - TAIL), axis=0, method="nearest"))
        offset = np.median(tamed, axis=0)
        extent = float(np.abs(ends - offset).max())
        centred = (tamed - offset) / (extent or 1)
        centred -= centred.mean(0)
        variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
        basis = axes[:, ::-1] * np.where(axes[:, ::-1].sum(0) < 0, -1, 1)
        spread = np.sqrt(max(variances[-1], 0)) if np.ptp(tamed, axis=0).any() else 0.1
        scale, spreads = float(max(spread, 1 / LARGEST) * (extent or 1)), centred.std(0) * extent
        return cls(image, channels, counts, offset, basis, scale, spreads, limit, int(everything - counts.sum()))

    @classmethod
    def all_of(cls, image: MaskedImage) -> "list[Bands]":
        """A channel far fainter than the rest is in other units, and would drown in their tolerances."""
        found, waiting = [], image.groups()
        while waiting:
            bands = cls.of(image, waiting.pop())
            faint = bands.spreads < FAINT * bands.spreads.max()
            if faint.any():
                waiting += [np.compress(chosen, bands.channels).tolist() for chosen in (faint, ~faint)]
            else:
                found.append(bands)
        return sorted(found, key=lambda bands: (not bands.spreads.any(), bands.channels))

    def in_units_of(self, other: MaskedImage) -> "Bands":
        """For an image that has too few known pixels to give its own units."""
        units = Bands.of(other, self.channels)
        return replace(self, offset=units.offset, basis=units.basis, scale=units.scale, spreads=units.spreads)

    def within(self, area: Grid | None) -> "Bands":
        if area is None:
            return self
        image, counts = replace(self.image, area=area), []
        for window in strips(image.pixels.shape, BLOCK):
            missing = ~self.known(window)
            counts.append(block_sums(np.stack([area[window], area[window] & missing]), BLOCK))
        return replace(self, image=image, changeable=np.concatenate(counts, axis=1))

    def cropped(self, window: Window) -> "Bands":
        """For counting the pixels of a window."""
        if size(window) == self.shape:
            return self
        rows, columns = (np.arange(span.start, span.stop) for span in window)
        grids = {name: Reindexed(grid, rows, columns) for name, grid in vars(self.image).items() if grid is not None}
        return Bands.of(MaskedImage(**grids), self.channels).within(grids.get("area"))

    @property
    def shape(self) -> Shape:
        return self.image.shape

    @property
    def observed(self) -> int:
        return int(self.counts.sum())

    @property
    def density(self) -> float:
        """The share of pixels observed, in and around the area."""
        if self.changeable is None or not self.changeable[1].any():
            return max(self.observed, 1) / max(self.observed + int(self.gaps().sum()), 1)
        observed = max(int(self.counts[dilate(self.changeable[0] > 0, 5)].sum()), 1)
        return max(observed / (observed + int(self.changeable[1].sum())), self.observed / math.prod(self.shape))

    def gaps(self) -> Array:
        """Missing pixels in each block that are to be filled."""
        if self.changeable is not None:
            return np.array(self.changeable[1])
        down, across = (np.minimum(length - np.arange(0, length, BLOCK), BLOCK) for length in self.shape)
        return np.asarray(np.outer(down, across) - self.counts)

    def known(self, window: Window) -> Array:
        return _read(self.image, window, self.channels, self.limit)[0]

    def read(self, window: Window) -> Measurement:
        known, pixels = _read(self.image, window, self.channels, self.limit)
        seen, count = _observed(known, pixels), len(self.channels)
        values = np.zeros((count, known.size), "f4")
        values[:, np.flatnonzero(known)] = np.round(self.normalise(seen) / QUANTUM).T * QUANTUM
        weight = known.astype("f4")
        if self.image.weight is not None:
            weight[known] = self.image.weight[window][known]
        origin = (window[0].start, window[1].start)
        area = None if self.image.area is None else np.ascontiguousarray(self.image.area[window])
        values = values.reshape(-1, *known.shape)
        return Measurement(values, weight, np.zeros(count), (1.0,) * count, origin=origin, area=area)

    def like(self, other: MaskedImage, window: Window) -> Array:
        """Another picture with the image's channels, in these units: (channels, height, width), with NaN in holes."""
        pixels = np.moveaxis(other.floats(window)[self.channels], 0, 2)
        planes = np.moveaxis(self.normalise(np.where(np.abs(pixels) <= self.limit, pixels, np.nan)), 2, 0)
        return np.where(np.abs(planes).max(0) < LARGEST, planes, np.nan).astype("f4")

    def normalise(self, pixels: Array) -> Array:
        """From the data's units; the channels are on the last axis."""
        return np.asarray((pixels - self.offset) / self.scale @ self.basis)

    def restore(self, image: Array) -> Array:
        """From normalised (channels, height, width) to (height, width, channels) in the data's units."""
        restored = np.einsum("chw,kc->hwk", image, self.basis * self.scale)
        restored += self.offset
        return np.asarray(restored)

    def deviation(self, variance: Array) -> Array:
        """From normalised variances (channels, ...) to standard deviations (..., channels) in the data's units."""
        return np.asarray(np.sqrt(np.einsum("c...,kc->...k", variance, self.basis**2)) * self.scale)
