"""Reading a mask, whether it is painted or holds flags."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from recon.common import Array, Grid, InputError, Message, Window, strips, warning
from recon.grids.mapped import Computed
from recon.grids.masked import MaskedImage
from recon.grids.morphology import erode
from recon.io.cubes import read_beside
from recon.io.nodata import equal_to, is_picture
from recon.io.placing import lies_otherwise, misplaced, placed
from recon.io.raster import Limits, Raster, in_colours, rows_like

# These limits tell kinds of mask apart. They are rules of thumb.
MAX_MIDDLE_TONES = 0.25  # A mask with a larger share of middle tones is more likely a picture,
MAX_MASK_LEVELS = 32  # if it also has more than this many levels.
MAX_FLAG_LEVELS = 4  # A mask with at most this many levels holds flags or labels, as a soft brush leaves many.
MIN_FLAT_SHARE = 0.7  # Faint pixels are labels if over this share equal their neighbours, as a brush leaves ramps.
FAINTEST_PAINT = 1 / 8  # A mask whose values all stay under this share of the type's range was not painted.


def extremes(raster: Raster) -> tuple[Array, Array]:
    """Return each channel's least and largest value."""
    blocks = (np.nan_to_num(page[window]) for page in raster.pages for window in strips(page.shape))
    lows, highs = zip(*((block.min(0).min(0), block.max(0).max(0)) for block in blocks))
    return np.min(lows, axis=0), np.max(highs, axis=0)


def _without_data(raster: Raster, page: int, window: Window) -> Array:
    """Mark a mask's own nodata (height, width, 1 or channels): NaN, its nodata value, and what its mask band hides."""
    pixels = raster.pages[page][window]
    void = np.isnan(pixels)
    if raster.invalid is not None:
        void |= raster.invalid[page][window]
    if raster.metadata.nodata is not None:
        void |= equal_to(pixels, (raster.metadata.nodata,), False)
    # In a picture, the nodata value names a whole colour.
    return np.asarray(void.all(2, keepdims=True) if raster.alpha or is_picture(raster.dtype, raster.channels) else void)


def _blanked(page: Grid, void: Grid, window: Window) -> Array:
    return np.where(void[window], page.dtype.type(0), page[window])


class Mask:
    """A mask file, laid on the grid of the `image` that is called `name`.

    A drawing marks the pixels that pass half of its largest value in any colour channel or, if its alpha varies, in
    alpha. Flags and labels mark every pixel that is not 0. The file's own nodata marks nothing, inverted or not.
    """

    def __init__(self, path: Path, invert: bool, image: Raster, name: Path, limits: Limits) -> None:
        stored = rows_like(read_beside(path, limits, image), image)
        mask, (height, width, _) = in_colours(stored), stored.pages[0].shape
        self.voids: list[Grid] = []
        if stored.dtype.kind == "f" or stored.invalid is not None or stored.metadata.nodata is not None:
            readers = (functools.partial(_without_data, stored, page) for page in range(len(stored.pages)))
            self.voids = [Computed((height, width), each) for each in readers]
            blanked = (functools.partial(_blanked, *each) for each in zip(mask.pages, self.voids))
            mask = replace(mask, pages=[Computed((height, width), each) for each in blanked])
        self.raster = mask
        if len(mask.pages) not in (1, len(image.pages)):
            raise InputError(f"The mask {path} has {len(mask.pages)} pages, but {name} has {len(image.pages)}.")
        low, high = extremes(mask)
        layer = mask.alpha and low[-1] < high[-1]
        self.channels = slice(-1, None) if layer else slice(mask.channels - mask.alpha)
        clear = mask.alpha and not high[-1]  # Nothing was painted on this layer.
        largest = float(np.abs(np.array([low, high], "f8")[:, self.channels]).max())
        self.path, self.invert = path, invert
        self.half = np.inf if clear else largest / 2
        if mask.dtype.kind == "u" and not clear:  # Whole numbers are compared far faster with a whole number.
            self.half = int(self.half)
        # The two readings differ only in faint pixels, so the first strip that has some decides between them.
        self.faint = next((each for each in self._strengths() if np.any((each > 0) & (each <= self.half))), None)
        is_drawing = layer or clear or mask.metadata.lossy
        self.flags = self.faint is not None and not is_drawing and self._are_flags(self.faint)
        size = image.pages[0].shape[:2]
        drawn = [Computed((height, width), functools.partial(self._drawn, page)) for page in range(len(mask.pages))]
        self.pages, self.misplaced = list[Grid](drawn), False
        if lies_otherwise(mask, image):
            moved = placed(path, [MaskedImage(page) for page in drawn], mask, image, False, limits)
            self.pages, self.misplaced = [each.pixels for each in moved] if moved else self.pages, not moved
        if self.pages[0].shape[:2] != size:
            hint = " One of them may have been turned by its EXIF orientation." if (width, height) == size else ""
            hint = " By their georeferencing, they do not overlap." if self.misplaced else hint
            raise InputError(
                f"The mask {path} is {width} x {height} pixels, but {name} is {size[1]} x {size[0]}.{hint}"
            )

    def _strength(self, page: int, window: Window) -> Array:
        """Return each pixel's largest absolute value in the channels that count."""
        planes = self.raster.pages[page % len(self.raster.pages)][window][..., self.channels]
        sizes = planes if planes.dtype.kind == "u" else np.abs(planes.astype("f4"))
        return np.asarray(functools.reduce(np.maximum, np.moveaxis(sizes, 2, 0)))

    def _strengths(self) -> Iterator[Array]:
        pages = self.raster.pages
        return (self._strength(page, window) for page in range(len(pages)) for window in strips(pages[0].shape))

    def _are_flags(self, strength: Array) -> bool:
        """Tell flags or labels from a soft brush, which leaves ramps in many levels of a picture's type."""
        faint, dtype = (strength > 0) & (strength <= self.half), self.raster.dtype
        levels = np.unique(strength[strength > 0]).astype("f8")
        few_levels = len(levels) <= MAX_FLAG_LEVELS
        if strength.all() and dtype in ("u1", "u2"):  # A dark background is no label.
            return False
        if dtype.kind == "f":
            return not np.any(levels % 1) and (few_levels or levels[-1] != 255)
        if dtype not in ("u1", "u2") or 2 * self.half < FAINTEST_PAINT * np.iinfo(dtype).max:
            return True
        same = (strength[1:, 1:] == strength[1:, :-1]) & (strength[1:, 1:] == strength[:-1, 1:])
        are_flat = same[faint[1:, 1:]].sum() > MIN_FLAT_SHARE * faint.sum()
        are_bits = not np.any(np.log2(levels) % 1)
        return bool(are_bits or are_flat or (few_levels and levels[-1] < np.iinfo(dtype).max))

    def _drawn(self, page: int, window: Window) -> Array:
        """Return the marks (height, width, 1) on the mask's own grid."""
        marked = self._strength(page, window) > (0 if self.flags else self.half)
        if self.invert:
            marked = ~(marked | self.voids[page][window].all(2)) if self.voids else ~marked
        return np.asarray(marked)[..., None]

    def _is_all_nodata_or_unmarked(self) -> bool:
        """Whether nothing is marked though there is nodata, which the user may then have meant as the marks."""
        parts = [(page, window) for page, void in enumerate(self.voids) for window in strips(void.shape)]
        unmarked = not any(self._drawn(*each).any() for each in parts)
        return unmarked and any(self.voids[page][window].any() for page, window in parts)

    def marks(self, page: int, window: Window) -> Array:
        """Return the marks on the image's grid. What the mask does not cover is not marked."""
        return np.asarray(self.pages[page % len(self.pages)][window][..., 0] == 1)

    def notes(self, in_series: bool) -> tuple[Message, ...]:
        """Return any warning, and say which reading was taken if the two differ."""
        reading = "flags or labels, so every value but 0 counts" if self.flags else "a drawing, so it is cut at half"
        taken = () if self.faint is None else (Message(f"The mask {self.path} is taken for {reading}."),)
        return self._warnings(in_series) + taken

    def _warnings(self, in_series: bool) -> tuple[Message, ...]:
        """Look for signs of a wrong mask on its first page. In a series, clouds may cover most of a date, or all."""
        if self.misplaced:
            return (misplaced(self.path),)
        if not in_series and self._is_all_nodata_or_unmarked():
            advice = "If its nodata is meant to mark the holes, save it without a nodata value."
            return (warning(f"the mask {self.path} marks nothing, as its own nodata does not count. {advice}"),)
        first = self._strength(0, next(strips(self.raster.pages[0].shape))).astype("f4")
        middle_tones = np.abs(first - self.half) < 0.6 * self.half  # They lie between 20% and 80% of the largest.
        if np.mean(middle_tones) > MAX_MIDDLE_TONES and np.unique(first).size > MAX_MASK_LEVELS:
            advice = "If it is the picture with its holes painted in one colour, fill that, with --nodata R,G,B."
            return (warning(f"the mask {self.path} has many middle tones. {advice}"),)
        if self.invert or in_series:
            return ()
        kept = clumped = 0
        shape = self.pages[0].shape  # On its own grid, a mask that covers part of the image may well be all set.
        for window in strips(shape):
            known = ~self.marks(0, window)
            kept += int(np.count_nonzero(known))
            clumped += int(np.count_nonzero(erode(known, 2)))
        if not kept and len(self.raster.pages) == 1:
            advice = "White and every bright colour mean missing, so paint on black or on a clear layer."
            raise InputError(f"The mask {self.path} marks every pixel as missing. {advice}")
        if 2 * kept < shape[0] * shape[1] and 4 * clumped > kept:  # Strokes are kept, not scattered samples.
            advice = "If black marks the holes, give --invert-mask."
            return (warning(f"the mask {self.path} marks most pixels as missing. {advice}"),)
        return ()
