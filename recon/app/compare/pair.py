"""Two images with their channels matched, so that they can be compared value by value."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from recon.common import Array, Grid, Window, strips
from recon.grids.mapped import channels_of, mapped
from recon.io.holes import own_holes
from recon.io.raster import Raster

Region = Callable[[int, Window], Array]  # It marks the pixels (height, width) of a page's window.


def _windows(raster: Raster) -> Iterator[tuple[int, Window]]:
    return itertools.product(range(len(raster.pages)), strips(raster.pages[0].shape))


def _opaque(raster: Raster) -> float:
    """The value of full alpha."""
    return raster.metadata.largest or (np.iinfo(raster.dtype).max if raster.dtype.kind in "iu" else 1)


def _is_opaque(raster: Raster) -> bool:
    return all(np.all(raster.pages[page][window][..., -1] == _opaque(raster)) for page, window in _windows(raster))


def _selected(raster: Raster, channels: list[int], alpha: bool) -> Raster:
    """Return a raster of these channels. A channel may be taken several times."""

    def taken(grids: Sequence[Grid]) -> list[Grid]:
        return [each if each.shape[2] == 1 else channels_of(each, channels) for each in grids]

    pages = [channels_of(page, channels) for page in raster.pages]
    return replace(raster, pages=pages, alpha=alpha, invalid=raster.invalid and taken(raster.invalid))


def _with_opaque_alpha(raster: Raster) -> Raster:
    wider = _selected(raster, [*range(raster.channels), 0], True)
    is_alpha, opaque = np.arange(wider.channels) == raster.channels, raster.dtype.type(_opaque(raster))
    pages = [mapped(page, lambda pixels: np.where(is_alpha, opaque, pixels)) for page in wider.pages]
    return replace(wider, pages=pages)


def _read_like(raster: Raster, other: Raster, is_plain: bool) -> Raster:
    """A bare array does not say whether it has alpha. Its fourth channel is that beside an RGB or RGBA picture."""
    is_rgba = is_plain and raster.channels == 4 and other.channels - other.alpha == 3
    return replace(raster, alpha=True) if is_rgba else raster


def matched(first: Raster, second: Raster, is_bare: Sequence[bool]) -> tuple[Raster, Raster]:
    """Give two pictures the same channels, where one is grey or lacks alpha. `is_bare` says which are bare arrays.

    An alpha that is opaque in both is left out, as it would flatter the scores.
    """
    both = [_read_like(first, second, is_bare[0]), _read_like(second, first, is_bare[1])]
    colours = [each.channels - each.alpha for each in both]
    if sorted(colours) == [1, 3] and both[colours.index(3)].metadata.rgb is not False:
        grey = both[colours.index(1)]
        both[colours.index(1)] = _selected(grey, [0, 0, 0, 1][: 3 + grey.alpha], grey.alpha)
    elif colours[0] != colours[1]:
        return first, second
    if all(_is_opaque(each) for each in both if each.alpha):
        both = [_selected(each, list(range(each.channels - 1)), False) if each.alpha else each for each in both]
    else:
        both = [each if each.alpha else _with_opaque_alpha(each) for each in both]
    return both[0], both[1]


def _distance(a: Array, b: Array) -> Array:
    """Return |a − b| as floats. It is 0 only where they are equal, even for integers past 2⁵³."""
    if a.dtype == b.dtype and a.dtype.kind in "iu":
        return np.asarray((np.maximum(a, b) - np.minimum(a, b)).view(f"u{a.itemsize}").astype("f8"))
    is_wide = any(each.itemsize >= 8 and each.dtype != "f8" for each in (a, b))
    return np.asarray(np.abs(np.subtract(a, b, dtype=np.longdouble if is_wide else "f8")), "f8")


def _infinite(raster: Raster, pixels: Array, page: int, window: Window) -> Array:
    """Return the sign of each infinity that the file does not mark as missing, and 0 elsewhere."""
    shown = np.isinf(pixels) & (pixels != (raster.metadata.nodata or 0))
    if raster.invalid is not None:
        shown &= ~raster.invalid[page][window]
    return np.where(shown, np.where(pixels > 0, 1, -1), 0) if shown.any() else np.zeros(1)


@dataclass(frozen=True, eq=False)
class Pair:
    """A result and its golden copy, of one shape."""

    result: Raster
    golden: Raster
    ignored: Sequence[Region] = ()

    def windows(self) -> Iterator[tuple[int, Window]]:
        return _windows(self.golden)

    def counted(self, page: int, window: Window) -> Array:
        """Mark the pixels (height, width, 1), or all at once, that are not ignored."""
        return ~np.asarray(np.any([region(page, window) for region in self.ignored], axis=0))[..., None]

    def apart(self, page: int, window: Window) -> tuple[Array, Array]:
        """Return |a − b|, and where both have data that count. It is infinite where holes or infinities differ."""
        a, b = self.result.pages[page][window], self.golden.pages[page][window]
        own, theirs = own_holes(self.result, page, window), own_holes(self.golden, page, window)
        unlike = (own != theirs) | (_infinite(self.result, a, page, window) != _infinite(self.golden, b, page, window))
        counted = self.counted(page, window)
        data = ~own & ~theirs & counted
        with np.errstate(invalid="ignore", over="ignore"):
            return np.where(unlike & counted, np.inf, np.where(data, _distance(a, b), 0)), data

    def peak(self) -> float:
        """The peak for PSNR: 255 for 8 bits, else the data's range, as few deeper images use all of their type's."""
        golden = self.golden
        if golden.dtype == "u1":
            return 255.0
        colours, ends = golden.channels - golden.alpha, list[float]()
        for page, window in self.windows():
            known = ~own_holes(golden, page, window) & self.counted(page, window)
            data = golden.pages[page][window][..., :colours][known[..., :colours]]
            ends += [float(data.min()), float(data.max())] if data.size else []
        return max(ends, default=0) - min(ends, default=0) or 1.0
