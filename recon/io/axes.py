"""Which axes of a bare array count pages, rows, columns and channels."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from recon.common import MAX_CHANNELS, Array, InputError
from recon.io.nodata import Nodata, equal_to

FEW = 16  # An axis of up to so many entries is too short for the side of a picture.
MIN_WHOLE_SPECTRA = 0.9  # Holes point to channels if over this share of the missing values lie in whole spectra.

ChannelAxis = int | Literal["auto", "none"]


@dataclass(frozen=True)
class Axes:
    """The role of each axis of an array. Those that are neither in the plane nor the channels count pages."""

    shape: tuple[int, ...]
    plane: tuple[int, ...]  # The rows and the columns. A signal has only columns.
    channel: int | None = None

    @classmethod
    def of(cls, shape: tuple[int, ...], channel: int | None) -> "Axes":
        """Take the last two axes beside the channels for the rows and the columns."""
        return cls(shape, tuple(axis for axis in range(len(shape)) if axis != channel)[-2:], channel)

    @classmethod
    def stated(cls, name: object, shape: tuple[int, ...], channel: ChannelAxis) -> "Axes":
        """Check the user's `channel_axis`, which may count from the end. A refusal calls the array `name`."""
        if isinstance(channel, str):
            return cls.of(shape, None)
        if len(shape) < 2 or not -len(shape) <= channel < len(shape):
            raise InputError(
                f"{name} has the shape {shape}, so `channel_axis`, or --channel-axis, cannot be {channel}."
            )
        return cls.of(shape, channel % len(shape))

    @property
    def pages(self) -> tuple[int, ...]:
        return tuple(axis for axis in range(len(self.shape)) if axis not in (*self.plane, self.channel))

    @property
    def stack(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in self.pages)

    @property
    def page_shape(self) -> tuple[int, int, int]:
        """Height, width and channels."""
        height, width = (1, *(self.shape[axis] for axis in self.plane))[-2:]
        return height, width, 1 if self.channel is None else self.shape[self.channel]

    @property
    def order(self) -> tuple[int, ...]:
        return (*self.pages, *self.plane, *([] if self.channel is None else [self.channel]))

    def turned(self, array: Array) -> Array:
        """Return a view of the shape (*stack, height, width, channels)."""
        return array.transpose(self.order).reshape(*self.stack, *self.page_shape)

    def restored(self, pages: Array) -> Array:
        """Give pages (pages, height, width, channels) the array's own shape."""
        return pages.reshape([self.shape[axis] for axis in self.order]).transpose(np.argsort(self.order))

    def beside(self, shape: tuple[int, ...]) -> "Axes | None":
        """Return the axes of a mask, noise map or reference of `shape`, if they follow from this image's."""
        if shape == self.shape:
            return self
        if len(shape) != 3 or self.channel is None:
            return None
        channel, (height, width, channels) = sum(axis < self.channel for axis in self.plane), self.page_shape
        if shape[:2] == (height, width):
            return Axes.of(shape, 2)
        own = Axes.of(shape, channel)
        fits = own.page_shape[2] == channels or (own.page_shape[:2] == (height, width) and not self.pages)
        return own if fits else None


def is_like_a_stack(shape: tuple[int, ...]) -> bool:
    """Whether the last two of three axes are more nearly square than the first two, as a stack's pages are."""
    first, second, third = shape
    return abs(math.log(second / third)) < abs(math.log(first / second))


def is_plainly_a_stack(shape: tuple[int, ...]) -> bool:
    """Whether the shape alone says so. Holes are then not asked, as lost scan lines look like lost spectra."""
    return is_like_a_stack(shape) and shape[2] > FEW and (shape[0] <= FEW or shape[2] > MAX_CHANNELS)


def missing(values: Array, nodata: Nodata) -> Array:
    """Mark the holes of a slice (columns, last axis), before it is known what its axes are."""
    holes = ~np.isfinite(np.ma.getdata(values)) | np.ma.getmaskarray(values)
    for each in nodata:
        if len(each) in (1, values.shape[1]):
            holes |= equal_to(np.ma.getdata(values)[None], each, len(each) > 1)[0]
    return np.asarray(holes)


def lacks_whole_spectra(slices: Iterable[Array]) -> bool:
    """Whether the holes of an array of three axes, given slice by slice, run through all of its last axis.

    A plane that is missing altogether is no evidence, since it may be a dead band, a lost line or a lost page.
    """
    sums, dead = zip(*((holes.sum(1), holes.all(0)) for holes in slices))
    alive = ~np.all(dead, axis=0)
    counts = np.array(sums) - np.count_nonzero(~alive)
    whole = counts == np.count_nonzero(alive)
    telling = ~whole.all(1, keepdims=True) & ~whole.all(0)
    return bool(counts[whole & telling].sum() > MIN_WHOLE_SPECTRA * counts[telling].sum())
