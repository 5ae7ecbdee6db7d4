"""Deciding which pixels are missing: NaN, nodata, transparency and masks."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from recon.common import Array, Box, Grid, InputError, Message, Window, strips, warning
from recon.grids.boxes import covered
from recon.grids.mapped import channels_of
from recon.grids.masked import MaskedImage
from recon.grids.morphology import dilate
from recon.io.disk import allocate
from recon.io.masks import Mask, extremes
from recon.io.nodata import Nodata, equal_to, is_picture, unmarked
from recon.io.raster import Limits, Raster, opaque_value
from recon.io.strokes import can_be_painted, soft_edges

# Messages name these causes of holes.
TRANSPARENCY = "transparency"
THE_MASK = "the mask"
THE_BOXES = "--hole"
SOFT_EDGE = "the paint's soft edge"


@dataclass(frozen=True)
class Marking:
    """The options by which the user says what is missing."""

    mask: Path | None = None
    invert: bool = False
    grow: int = 0
    nodata: Nodata = ()
    boxes: tuple[Box, ...] = ()
    in_series: bool = False
    classes: bool = False  # Whether the values are labels, which never blend with paint.

    @property
    def drawn(self) -> bool:
        """Whether there is a mask or a box. Transparency then marks nothing, and only what was drawn grows."""
        return bool(self.mask or self.boxes)


@dataclass(frozen=True, eq=False)
class Input:
    """An input and its holes. An alpha channel that marked them is no longer among the raster's channels."""

    raster: Raster
    images: list[MaskedImage]  # There is one for each page.
    causes: tuple[str, ...]  # These say what marked pixels as missing.
    notes: tuple[Message, ...] = ()
    noise: float | None = None  # The standard deviation, if the input states it.


@dataclass(frozen=True, eq=False)
class _Marker:
    raster: Raster
    marking: Marking
    mask: Mask | None
    opaque: float  # The value of full alpha.
    edges: Sequence[Grid] = ()  # The soft edges of painted strokes on each page, if there can be any.

    def marks(self, number: int, window: Window, pixels: Array) -> dict[str, Array]:
        """Return a mask of these pixels for each cause of holes."""
        raster, marks = self.raster, dict[str, Array]()
        colours, nodata = raster.channels - raster.alpha, raster.metadata.nodata
        own = "the file's mask" if raster.metadata.masked or nodata is None else f"the file's nodata value {nodata:g}"
        if raster.dtype.kind == "f":
            marks["NaN"] = ~np.isfinite(pixels)
        if raster.invalid is not None:
            marks[own] = raster.invalid[number][window] & ~marks.get("NaN", np.False_)
        if nodata is not None:
            marks[own] = marks.get(own, False) | equal_to(pixels, (nodata,), False)
        for values in self.marking.nodata:
            together = len(values) > 1 or raster.alpha or is_picture(raster.dtype, colours)
            marks["the value " + ",".join(f"{v:g}" for v in values)] = equal_to(pixels[..., :colours], values, together)
        if self.edges:
            marks[SOFT_EDGE] = self.edges[number][window]
        if self.mask:
            marks[THE_MASK] = self.mask.marks(number, window)[..., None]
        if self.marking.boxes:
            height, width, _ = raster.pages[number].shape
            marks[THE_BOXES] = covered(self.marking.boxes, (height, width), THE_BOXES)[window][..., None]
        if self.marking.drawn:
            return marks
        if raster.alpha and not self.marking.nodata:
            marks[TRANSPARENCY] = pixels[..., -1:] < self.opaque / 2
        elif raster.metadata.palette is not None and raster.invalid is None:
            marks["a transparent class"] = np.isin(pixels, np.flatnonzero(raster.metadata.palette[:, 3] == 0))
        return marks

    def fill_in(self, number: int, missing: Grid) -> list[str]:
        """Mark one page's holes in `missing`, and return their causes."""
        page, grow, causes = self.raster.pages[number], self.marking.grow, []
        for rows, columns in strips(page.shape):
            wider = (slice(max(rows.start - grow, 0), rows.stop + grow), columns)
            pixels = page[wider]
            union = np.zeros((*pixels.shape[:2], missing.shape[2]), bool)
            for cause, marked in self.marks(number, wider, pixels).items():
                if marked.any():
                    causes.append(cause)
                    if grow and (cause in (THE_MASK, THE_BOXES) or not self.marking.drawn):
                        marked = dilate(marked.transpose(2, 0, 1), 2 * grow + 1).transpose(1, 2, 0)
                    union |= marked
            missing[rows, columns] = union[rows.start - wider[0].start :][: rows.stop - rows.start]
        return causes


def _sparing_the_clear(page: Grid, missing: Grid, limits: Limits) -> MaskedImage:
    """Colour under full transparency is no data. Unless it is marked, it is not filled either."""
    (area,) = allocate((1, *page.shape[:2], 1), bool, limits)
    for window in strips(page.shape):
        clear, marked = page[window][..., -1:] == 0, missing[window]
        area[window] = ~clear | marked[..., -1:]
        marked[..., :-1] |= clear
        missing[window] = marked
    return MaskedImage(page, missing, area=channels_of(area, 0))


def own_holes(raster: Raster, number: int, window: Window) -> Array:
    """Return the holes (height, width, channels) that the file itself marks. Only full transparency counts."""
    pixels = raster.pages[number][window]
    marks = _Marker(replace(raster, alpha=False), Marking(), None, 0).marks(number, window, pixels).values()
    clear = pixels[..., -1:] == 0 if raster.alpha else False
    return np.asarray(functools.reduce(np.logical_or, marks, np.zeros(pixels.shape, bool) | clear))


def _is_soft(raster: Raster, opaque: float) -> bool:
    """Whether some pixels are partly transparent, but too opaque to count as holes."""
    alphas = (page[window][..., -1] for page in raster.pages for window in strips(page.shape))
    return any(np.any((each >= opaque / 2) & (each < opaque)) for each in alphas)


def _painted_edges(raster: Raster, marking: Marking, limits: Limits) -> list[Grid]:
    """Return each page's soft edges of strokes in the nodata colours. Measurements and classes have none."""
    metadata, colours = raster.metadata, raster.channels - raster.alpha
    is_measured = metadata.georeferencing or metadata.fits or metadata.netcdf or metadata.nodata is not None
    is_labelled = marking.classes or metadata.palette is not None
    if not marking.nodata or is_measured or is_labelled or not can_be_painted(raster.pages[0], colours):
        return []
    per_page = replace(limits, in_memory=limits.in_memory // len(raster.pages))
    return [soft_edges(page, colours, marking.nodata, per_page) for page in raster.pages]


def find_holes(path: Path, raster: Raster, marking: Marking, limits: Limits) -> Input:
    colours = raster.channels - raster.alpha
    wrong = [len(each) for each in marking.nodata if len(each) not in (1, colours)]
    if wrong:
        advice = "For several values, repeat --nodata."
        raise InputError(f"--nodata has {wrong[0]} values, but {path} has {colours} channels. {advice}")
    mask = Mask(marking.mask, marking.invert, raster, path, limits) if marking.mask else None
    clearest, densest = (float(each[-1]) for each in extremes(raster)) if raster.alpha else (1.0, 1.0)
    edges = _painted_edges(raster, marking, limits)
    marker = _Marker(raster, marking, mask, opaque_value(densest, raster.dtype), edges)
    corner = (slice(0, 1), slice(0, 1))  # One pixel shows whether each channel can have holes of its own.
    apart = raster.alpha or any(each.shape[2] > 1 for each in marker.marks(0, corner, raster.pages[0][corner]).values())
    holes = allocate((len(raster.pages), *raster.pages[0].shape[:2], raster.channels if apart else 1), bool, limits)
    causes = tuple(dict.fromkeys(cause for number, page in enumerate(holes) for cause in marker.fill_in(number, page)))
    notes = mask.notes(marking.in_series) if mask else ()
    if TRANSPARENCY in causes:
        if _is_soft(raster, marker.opaque):
            notes += (warning("pixels that were partly transparent are now opaque."),)
        raster = replace(raster, pages=[channels_of(page, list(range(colours))) for page in raster.pages], alpha=False)
        holes = [channels_of(page, list(range(colours))) for page in holes]
    if raster.alpha and clearest == 0:
        images = [_sparing_the_clear(page, missing, limits) for page, missing in zip(raster.pages, holes)]
    else:
        images = [MaskedImage(*each) for each in zip(raster.pages, holes)]
    return Input(raster, images, causes, (*notes, *unmarked(images[0])))
