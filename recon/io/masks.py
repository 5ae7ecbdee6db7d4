"""Deciding which pixels are missing: NaN, nodata, transparency and painted masks."""

import itertools
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from recon.common import Array, Grid, InputError, Window, strips
from recon.grids.masked import MaskedImage
from recon.grids.morphology import dilate, erode
from recon.io import formats
from recon.io.raster import Limits, Raster, allocate

EXTREME = 1 - 1e-5  # writers round the largest float in many ways, and not alike in tag and pixels
MOSTLY_GREY = 0.25  # a mask with this share of middle tones is more likely a picture


@dataclass(frozen=True)
class Marking:
    """How the user says what is missing. `nodata` is one value, or one for each colour channel."""

    mask: Path | None = None
    invert: bool = False
    grow: int = 0
    nodata: tuple[float, ...] | None = None


@dataclass(frozen=True, eq=False)
class Input:
    """An input and its holes. An alpha channel that marked them is no longer among the raster's channels."""

    raster: Raster
    images: list[MaskedImage]  # one a page
    causes: tuple[str, ...]  # what marked pixels as missing; empty if nothing did
    notes: tuple[str, ...] = ()
    noise: float | None = None  # if the input states it


@dataclass(frozen=True, eq=False)
class _Opaque:
    """A page less its last channel."""

    page: Grid

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.page.shape[:2], self.page.shape[2] - 1)

    @property
    def dtype(self) -> "np.dtype[np.generic]":
        return self.page.dtype

    def __getitem__(self, window: Window) -> Array:
        return self.page[window][..., :-1]

    def __setitem__(self, window: Window, values: Array) -> None:
        raise TypeError("An input is read-only.")


def _extremes(raster: Raster) -> tuple[Array, Array]:
    """Each channel's least and largest value."""
    blocks = (np.nan_to_num(page[window]) for page in raster.pages for window in strips(page.shape))
    lows, highs = zip(*((block.min((0, 1)), block.max((0, 1))) for block in blocks))
    return np.min(lows, axis=0), np.max(highs, axis=0)


class _Mask:
    """Painted means over half of the largest value in any colour channel or, if its alpha varies, in alpha."""

    def __init__(self, path: Path, invert: bool, image: Raster, name: Path, limits: Limits) -> None:
        self.raster = mask = formats.read(path, limits)
        (height, width, _), size = mask.pages[0].shape, image.pages[0].shape[:2]
        if (height, width) != size:
            turned = " One of them may have been turned by its EXIF orientation." * ((width, height) == size)
            raise InputError(
                f"The mask {path} is {width} x {height} pixels, but {name} is {size[1]} x {size[0]}.{turned}"
            )
        if len(mask.pages) not in (1, len(image.pages)):
            raise InputError(f"The mask {path} has {len(mask.pages)} pages, but {name} has {len(image.pages)}.")
        low, high = _extremes(mask)
        self.channels = slice(-1, None) if mask.alpha and low[-1] < high[-1] else slice(mask.channels - mask.alpha)
        clear = mask.alpha and not high[-1]  # a layer on which nothing was painted
        self.half = np.inf if clear else max(float(high[self.channels].max()), 0) / 2
        self.path, self.invert = path, invert

    def _strength(self, page: int, window: Window) -> Array:
        return np.asarray(self.raster.pages[page % len(self.raster.pages)][window][..., self.channels].max(2), "f4")

    def marks(self, page: int, window: Window) -> Array:
        return np.asarray((self._strength(page, window) > self.half) != self.invert)

    def warnings(self) -> tuple[str, ...]:
        """Signs of a wrong mask on its first page."""
        shape = self.raster.pages[0].shape
        first, kept, clumped = self._strength(0, next(strips(shape))), 0, 0
        if np.mean(np.abs(first - self.half) < 0.6 * self.half) > MOSTLY_GREY and np.unique(first).size > 32:
            advice = "If it is the picture with its holes painted in one colour, fill that, with --nodata R,G,B."
            return (f"Warning: the mask {self.path} has many middle tones. {advice}",)
        if self.invert:
            return ()
        for window in strips(shape):
            known = ~self.marks(0, window)
            kept, clumped = kept + int(known.sum()), clumped + int(erode(known, 2).sum())
        if not kept and len(self.raster.pages) == 1:
            advice = "White and every bright colour mean missing, so paint on black or on a clear layer."
            raise InputError(f"The mask {self.path} marks every pixel as missing. {advice}")
        if 2 * kept < shape[0] * shape[1] and 4 * clumped > kept:  # strokes, not scattered samples
            advice = "If black marks the holes, give --invert-mask."
            return (f"Warning: the mask {self.path} marks most pixels as missing. {advice}",)
        return ()


def equal_to(pixels: Array, values: tuple[float, ...], together: bool) -> Array:
    """Where the pixels have these values, compared in their own type; `together`, only where all channels do."""
    with np.errstate(over="ignore"):
        wanted = np.array(values).astype(pixels.dtype) if pixels.dtype.kind == "f" else np.array(values)
    hit = pixels == wanted
    if pixels.dtype.kind == "f" and abs(values[0]) > EXTREME * float(np.finfo(pixels.dtype).max):
        hit = np.sign(values[0]) * pixels > EXTREME * float(np.finfo(pixels.dtype).max)
    return np.asarray(hit.all(2, keepdims=True) if together else hit)


def is_picture(dtype: "np.dtype[np.generic]", colours: int) -> bool:
    """In a colour picture, a nodata value names a colour: 0 is black, and leaves pure red alone."""
    return dtype.kind == "u" and colours == 3


def _marks(raster: Raster, marking: Marking, pixels: Array) -> dict[str, Array]:
    """What the file itself, and a nodata value, mark in these pixels."""
    colours, marks = raster.channels - raster.alpha, dict[str, Array]()
    if raster.dtype.kind == "f":
        marks["NaN"] = ~np.isfinite(pixels)
    if raster.metadata.nodata is not None:
        marks[f"the file's nodata value {raster.metadata.nodata:g}"] = equal_to(
            pixels, (raster.metadata.nodata,), False
        )
    if marking.nodata:
        together = len(marking.nodata) > 1 or raster.alpha or is_picture(raster.dtype, colours)
        marks["the value " + ",".join(f"{v:g}" for v in marking.nodata)] = equal_to(
            pixels[..., :colours], marking.nodata, together
        )
    elif raster.alpha and marking.mask is None:
        opaque = np.iinfo(raster.dtype).max if raster.dtype.kind in "iu" else 1
        marks["transparency"] = pixels[..., -1:] < opaque / 2
    return marks


def find_holes(path: Path, raster: Raster, marking: Marking, limits: Limits) -> Input:
    if marking.nodata and len(marking.nodata) not in (1, raster.channels - raster.alpha):
        raise InputError(
            f"--nodata has {len(marking.nodata)} values, but {path} has {raster.channels - raster.alpha} channels."
        )
    mask = _Mask(marking.mask, marking.invert, raster, path, limits) if marking.mask else None
    holes = allocate((len(raster.pages), *raster.pages[0].shape), bool, limits)
    causes = dict[str, None]()
    grow = marking.grow
    for number, (page, missing) in enumerate(zip(raster.pages, holes)):
        for rows, columns in strips(page.shape):
            wider = (slice(max(rows.start - grow, 0), rows.stop + grow), columns)
            pixels = page[wider]
            marks = _marks(raster, marking, pixels)
            if mask:
                marks["the mask"] = mask.marks(number, wider)[..., None]
            union = np.zeros(pixels.shape, bool)
            for cause, marked in marks.items():
                if marked.any():
                    causes[cause] = None
                    if grow and (cause == "the mask" or not mask):
                        marked = dilate(marked.transpose(2, 0, 1), 2 * grow + 1).transpose(1, 2, 0)
                    union |= marked
            missing[rows, columns] = union[rows.start - wider[0].start :][: rows.stop - rows.start]
    if "transparency" in causes:
        raster = replace(raster, pages=[_Opaque(page) for page in raster.pages], alpha=False)
        holes = [_Opaque(page) for page in holes]
    notes = mask.warnings() if mask else ()
    return Input(raster, [MaskedImage(*each) for each in zip(raster.pages, holes)], tuple(causes), notes)


def guess_nodata(raster: Raster) -> str:
    """Advice for an image with nothing marked: its darkest or brightest value or a pure colour, if that is common."""
    page = raster.pages[0]
    pixels = page[next(strips(page.shape))][..., : raster.channels - raster.alpha]
    suspects: list[tuple[object, ...]] = [(each,) for each in (pixels.dtype.type(0), pixels.min(), pixels.max())]
    if is_picture(pixels.dtype, pixels.shape[2]):
        suspects += itertools.product((0, np.iinfo(pixels.dtype).max), repeat=3)
    shares = {",".join(map(str, each)): np.all(pixels == np.array(each), axis=2).mean() for each in suspects}
    value, share = max(shares.items(), key=lambda item: item[1])
    if share < 0.002:
        return ". Mark the holes with --mask or --nodata, or use --denoise."
    return f"; {share:.{0 if share >= 0.02 else 1}%} of its pixels are {value}. Try --nodata {value}."
