"""`recon.fill`: the main job, on arrays."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from recon.app import library
from recon.app.output import Output
from recon.app.report import Report
from recon.app.run import run
from recon.app.settings import Settings
from recon.common import MAX_CHANNELS, MAX_MEMORY, Array, Box, InputError
from recon.concepts import Term
from recon.grids.masked import MaskedImage
from recon.io.masks import equal_to, is_picture
from recon.io.raster import as_page
from recon.native import threads as workers
from recon.priors.parts.query import Adapt
from recon.priors.presets import Quality
from recon.priors.symmetry import Direction


@dataclass(frozen=True, eq=False)
class Result:
    image: Array  # of the input's shape and, unless `dtype` was given, its type
    uncertainty: "Array | None"  # each value's standard deviation, in float32, if it was asked for
    report: Report


def _masked(what: str, image: ArrayLike, mask: ArrayLike | None = None, nodata: float | None = None) -> MaskedImage:
    if isinstance(image, str | Path):
        raise InputError(f"The {what} must be an array, not a path. Read the file first, or use the command line.")
    pixels = np.asarray(np.ma.getdata(image))
    if pixels.ndim not in (1, 2, 3) or not pixels.size or pixels.dtype.kind not in "biuf":
        raise InputError(
            f"The {what} must be real numbers of shape (height, width[, channels]); got {pixels.dtype} {pixels.shape}."
        )
    page, missing = (as_page(np.atleast_2d(each)) for each in (pixels, np.ma.getmaskarray(np.asanyarray(image))))
    if page.shape[2] > MAX_CHANNELS:
        raise InputError(f"The {what} has {page.shape[2]} channels on its last axis; the limit is {MAX_CHANNELS}.")
    if mask is not None:
        if np.shape(mask) not in (pixels.shape, page.shape[:2]):
            raise InputError(f"The mask has shape {np.shape(mask)}, but the image has {pixels.shape}.")
        missing = missing | as_page(np.atleast_2d(np.asarray(mask, bool)))
    if nodata is not None:
        missing = missing | equal_to(page, (nodata,), is_picture(page.dtype, page.shape[2]))
    return MaskedImage(page, missing)


def fill(
    image: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    nodata: float | None = None,
    quality: Quality = "balanced",
    noise: float | None = None,
    denoise: bool | None = None,
    outliers: bool | None = None,
    smoothness: tuple[float, float, float] | None = None,
    texture: bool | None = None,
    templates: str | Path | None = None,
    adapt: Adapt = "scale",
    scale_range: tuple[float, float] | None = None,
    count: int | Literal["any"] | None = None,
    place: Mapping[str, Sequence[float]] | None = None,
    reference: ArrayLike | None = None,
    symmetry: Direction | None = None,
    priors: Sequence[Term] = (),
    uncertainty: bool = False,
    dtype: DTypeLike | None = None,
    threads: int | None = None,
    max_memory: int = MAX_MEMORY,
) -> Result:
    """Complete `image`, of shape (height, width) or (height, width, channels). It is not modified.

    Missing are NaN and infinity, masked entries of a masked array, values equal to `nodata`, and pixels where
    `mask` is true. `place` maps a part's name to its box (x, y, width, height), and `max_memory` is in bytes.
    `priors` are terms of `recon.concepts` that join the model, with their templates in the data's units.
    The other arguments are the options of `recon fill`. Bad input raises `InputError`.
    """
    masked = _masked("image", image, mask, nodata)
    if templates is None and (place or scale_range or count not in (None, 1) or adapt != "scale"):
        raise InputError("`place`, `adapt`, `scale_range` and `count` need `templates`.")
    if threads is not None and threads < 1:
        raise InputError(f"The number of threads must be at least 1, not {threads}.")
    if any(len(box) != 4 for box in (place or {}).values()):
        raise InputError(f"A part's place is (x, y, width, height); got {place}.")
    boxes = tuple((name, Box(*box)) for name, box in (place or {}).items())
    search = {"adapt": adapt, "scale_range": scale_range, "place": boxes}
    parts = None if templates is None else library.query(templates, count, **search)
    terms = tuple(priors) if isinstance(priors, Iterable) else (priors,)
    settings = Settings(quality, smoothness, symmetry, parts, terms, texture, noise, denoise, outliers, max_memory)
    filled = np.empty(masked.pixels.shape, masked.pixels.dtype if dtype is None else dtype)
    deviation = np.zeros(filled.shape, "f4") if uncertainty else None
    output = Output(filled, deviation, () if nodata is None else (nodata,))
    with workers.using(threads):
        report = run(
            masked, settings, output, None if reference is None else _masked("reference", reference, None, nodata)
        )
    shape = np.shape(image)
    return Result(filled.reshape(shape), None if deviation is None else deviation.reshape(shape), report)
