"""The channels of an image that are filled together, and their units."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recon.common import Array, Grid, InputError, Shape, Window, strips
from recon.grids.mapped import Reindexed
from recon.grids.masked import MaskedImage
from recon.grids.morphology import dilate
from recon.grids.windows import block_sums, size
from recon.model.measurement import Measurement

# These five values are empirical.
BLOCK = 16  # Observed pixels are counted in squares of this many pixels a side.
NEAR_DATA = 2  # Sparseness is judged within this many pixels of the data, so a strip over 4 pixels wide is dense.
SAMPLED_PIXELS = 2**18  # The units are taken from about this many observed pixels.
TAIL_SHARE = 0.002  # This fraction of the values at either end is clipped before the units are estimated.
FAINT_SHARE = 0.02  # A channel whose spread is below this fraction of the strongest one's is filled apart.

# These follow from the range and precision of floating-point numbers.
MAX_NORMALISED = 1e4  # No normalised value is larger, since sums of their squares must stay well inside float32.
MARKER_RATIO = 1e20  # A number that is this many times the other values marks a hole, however common it is.
MAX_VALUE = 1e150  # Larger values, in the data's units, are refused, since their squares must fit float64.
QUANTUM = 2.0**-20  # Normalised values are rounded to multiples of this, so a change of units flips no later choice.


def _survey(image: MaskedImage, channels: list[int], limit: float) -> tuple[Array, Array, Array]:
    """Return each block's count of observed pixels, a sample of their values, and each strip's extreme values."""
    counts, samples, ends = [], [], []
    for window in strips(image.pixels.shape, BLOCK):
        known, pixels = _read(image, window, channels, limit)
        counts.append(block_sums(known, BLOCK))
        if known.any():
            stride = 1 + int(counts[-1].sum()) * image.shape[0] // (len(known) * SAMPLED_PIXELS)
            samples.append(_observed(known, pixels, stride))
            ends += _extremes(known, pixels)
    nothing = [np.zeros(len(channels))]
    return np.concatenate(counts), np.vstack(samples or nothing, dtype="f8"), np.vstack(ends or nothing, dtype="f8")


def _read(image: MaskedImage, window: Window, channels: list[int], limit: float) -> tuple[Array, Array]:
    """Return which pixels are observed and no larger than `limit`, and all pixels as (height, width, channels)."""
    pixels, missing = image.read(window)
    known = ~missing[..., channels[0]]
    pixels = pixels if len(channels) == pixels.shape[2] else pixels[..., channels]
    if limit < np.inf:
        known &= np.abs(pixels.astype("f8")).max(2) <= limit
    return known, pixels


def _observed(known: Array, pixels: Array, stride: int = 1) -> Array:
    """Return every `stride`-th known pixel, as (pixels, channels)."""
    return np.asarray(pixels.reshape(known.size, -1).take(np.flatnonzero(known)[::stride], axis=0))


def _extremes(known: Array, pixels: Array) -> list[Array]:
    """Return each channel's least and largest known value. Both ways reduce whole rows, which is many times faster."""
    if known.mean() < 0.9:
        columns = np.ascontiguousarray(_observed(known, pixels).T)
        return [columns.min(1), columns.max(1)]
    pixels = pixels.copy()
    pixels[~known] = pixels[np.unravel_index(known.argmax(), known.shape)]
    return [pixels.min(0).min(0), pixels.max(0).max(0)]


def _plausible(sample: Array, ends: Array) -> float:
    """Return the magnitude past which a value is no measurement, or infinity if all are plausible.

    The sorted magnitudes are searched for a huge jump. Above it lie either a few wild values or a marker of holes.
    """
    sizes = np.abs(sample).max(1)
    sizes = np.sort(np.append(sizes, [each for each in np.abs(ends).max(1) if each > sizes.max()]))
    lower, upper = sizes[:-1], sizes[1:]
    count_above = np.arange(len(lower), 0, -1)
    few_above = (count_above <= max(TAIL_SHARE * len(sizes), 1)) & (lower > 0) & (len(sizes) > 8)
    with np.errstate(over="ignore"):
        jumps = upper > np.where(few_above, MAX_NORMALISED * lower, MARKER_RATIO * np.maximum(lower, 1))
    return float(2 * lower[jumps][0] + 1e-300) if jumps.any() else np.inf


@dataclass(frozen=True, eq=False)
class Bands:
    """The channels of an image that share their holes. Their normalised form is (pixels − offset) · basis / scale."""

    image: MaskedImage
    channels: list[int]
    counts: Array  # The number of observed pixels in each block.
    offset: Array  # (channels,). The median, in the data's units.
    basis: Array  # (channels, channels). Its orthonormal columns are the principal axes, the strongest first.
    scale: float  # The standard deviation along the first axis, in the data's units.
    spreads: Array  # Each channel's standard deviation, in the data's units.
    limit: float  # Larger values are read as missing.
    huge: int  # The number of pixels that have such a value.
    has_markers: bool  # Whether those values are so large that they can only mark holes.
    changeable: "Array | None" = None  # (2, rows, columns). Each block's pixels in the area: all, and the missing ones.

    @classmethod
    def of(cls, image: MaskedImage, channels: list[int]) -> "Bands":
        """Find the units by a principal component analysis of a sample, with its extreme values clipped."""
        counts, sample, ends = _survey(image, channels, np.inf)
        limit, everything = _plausible(sample, ends), counts.sum()
        has_markers = bool(np.abs(ends).max() / MARKER_RATIO > max(limit / 2, 1))
        if limit < np.inf:
            counts, sample, ends = _survey(image, channels, limit)
        if np.abs(ends).max() > MAX_VALUE:
            raise InputError(
                f"Values as large as {np.abs(ends).max():.3g} overflow. Scale them, or give them to --nodata."
            )
        clipped = np.clip(sample, *np.quantile(sample, (TAIL_SHARE, 1 - TAIL_SHARE), axis=0, method="nearest"))
        offset = np.median(clipped, axis=0)
        extent = float(np.abs(ends - offset).max())
        centred = (clipped - offset) / (extent or 1)
        centred -= centred.mean(0)
        variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
        basis = axes[:, ::-1] * np.where(axes[:, ::-1].sum(0) < 0, -1, 1)  # An eigenvector's sign is arbitrary.
        spread = np.sqrt(max(variances[-1], 0)) if np.ptp(clipped, axis=0).any() else 0.1
        scale = float(max(spread, 1 / MAX_NORMALISED) * (extent or 1))
        spreads = centred.std(0) * extent
        huge = int(everything - counts.sum())
        return cls(image, channels, counts, offset, basis, scale, spreads, limit, huge, has_markers)

    @classmethod
    def all_of(cls, image: MaskedImage) -> "list[Bands]":
        """Group the channels by their holes. Very faint ones go apart, or they would drown in the rest's tolerances."""
        found, waiting = [], image.groups()
        while waiting:
            bands = cls.of(image, waiting.pop())
            faint = bands.spreads < FAINT_SHARE * bands.spreads.max()
            if faint.any():
                waiting += [np.compress(chosen, bands.channels).tolist() for chosen in (faint, ~faint)]
            else:
                found.append(bands)
        return sorted(found, key=lambda bands: (not bands.spreads.any(), bands.channels))

    def in_units_of(self, other: MaskedImage) -> "Bands":
        """Take the units from `other`, for an image that has too few known pixels to give its own."""
        units = Bands.of(other, self.channels)
        return replace(self, offset=units.offset, basis=units.basis, scale=units.scale, spreads=units.spreads)

    def within(self, area: Grid | None) -> "Bands":
        """Return these bands with only the pixels of `area` allowed to change."""
        if area is None:
            return self
        image, counts = replace(self.image, area=area), []
        for window in strips(image.pixels.shape, BLOCK):
            missing = ~self.known(window)
            counts.append(block_sums(np.stack([area[window], area[window] & missing]), BLOCK))
        return replace(self, image=image, changeable=np.concatenate(counts, axis=1))

    def cropped(self, window: Window) -> "Bands":
        """Return the bands of a window, for counting its pixels. Their units may differ from these."""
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
        """The fraction of the pixels that are observed, in the area and up to two blocks around it."""
        if self.changeable is None or not self.changeable[1].any():
            return max(self.observed, 1) / max(self.observed + int(self.gaps().sum()), 1)
        observed = max(int(self.counts[self._around_area()].sum()), 1)
        return max(observed / (observed + int(self.changeable[1].sum())), self.observed / math.prod(self.shape))

    @cached_property
    def density_near_data(self) -> float:
        """The fraction of observed pixels among those near one. Unlike `density`, it ignores a wide sea or cloud."""
        if self.density >= 0.5:  # The fraction near the data is no smaller, and callers only compare it with ½.
            return self.density
        pieces = strips(self.image.pixels.shape, BLOCK)
        near = np.concatenate([block_sums(dilate(self.known(each), 2 * NEAR_DATA + 1), BLOCK) for each in pieces])
        chosen = self._around_area() & (near > 0)
        return float(self.counts[chosen].sum() / near[chosen].sum()) if chosen.any() else self.density

    def _around_area(self) -> "Array | bool":
        """Mark the blocks in the area and up to two blocks around it."""
        return True if self.changeable is None else dilate(self.changeable[0] > 0, 5)

    def gaps(self) -> Array:
        """Return the number of missing pixels in each block that are to be filled."""
        if self.changeable is not None:
            return np.array(self.changeable[1])
        down, across = (np.minimum(length - np.arange(0, length, BLOCK), BLOCK) for length in self.shape)
        return np.asarray(np.outer(down, across) - self.counts)

    def known(self, window: Window) -> Array:
        return _read(self.image, window, self.channels, self.limit)[0]

    def huge_places(self) -> Array:
        """Return the rows and columns (pixels, 2) of the values beyond the limit."""
        pieces = list(strips(self.image.pixels.shape))
        marks = (~self.known(each) & ~self.image.read(each)[1][..., self.channels[0]] for each in pieces)
        return np.vstack([np.add(np.argwhere(mask), (rows.start, 0)) for mask, (rows, _) in zip(marks, pieces)])

    def read(self, window: Window) -> Measurement:
        known, pixels = _read(self.image, window, self.channels, self.limit)
        observed, count = _observed(known, pixels), len(self.channels)
        values = np.zeros((count, known.size), "f4")
        values[:, np.flatnonzero(known)] = np.round(self.normalise(observed) / QUANTUM).T * QUANTUM
        weight = known.astype("f4")
        if self.image.weight is not None:
            weight[known] = self.image.weight[window][known]
        origin = (window[0].start, window[1].start)
        area = None if self.image.area is None else np.ascontiguousarray(self.image.area[window])
        values = values.reshape(-1, *known.shape)
        return Measurement(values, weight, np.zeros(count), (1.0,) * count, origin=origin, area=area)

    def like(self, other: MaskedImage, window: Window) -> Array:
        """Return a window of another picture in these units, as (channels, height, width) with NaN in its holes."""
        pixels = np.moveaxis(other.floats(window)[self.channels], 0, 2)
        planes = np.moveaxis(self.normalise(np.where(np.abs(pixels) <= self.limit, pixels, np.nan)), 2, 0)
        return np.where(np.abs(planes).max(0) < MAX_NORMALISED, planes, np.nan).astype("f4")

    def normalise(self, pixels: Array) -> Array:
        """Convert pixels from the data's units. The channels are on the last axis."""
        return np.asarray((pixels - self.offset) / self.scale @ self.basis)

    @property
    def black(self) -> Array:
        """The normalised value of the data's 0, (channels,)."""
        return self.normalise(0 * self.offset)

    def restore(self, image: Array) -> Array:
        """Convert a normalised (channels, height, width) to (height, width, channels) in the data's units."""
        restored = np.einsum("chw,kc->hwk", image, self.basis * self.scale)
        restored += self.offset
        return np.asarray(restored)

    def deviation(self, variance: Array) -> Array:
        """Convert normalised variances (channels, ...) to standard deviations (..., channels) in the data's units."""
        return np.asarray(np.sqrt(np.einsum("c...,kc->...k", variance, self.basis**2)) * self.scale)
