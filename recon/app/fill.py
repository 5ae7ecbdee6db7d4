"""`recon.fill` and `recon.fill_points`: the main job, on arrays."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from recon.app import arrays, checks, library
from recon.app.job import Job
from recon.app.output import Output
from recon.app.report import Report
from recon.app.run import run
from recon.app.settings import Settings
from recon.common import MAX_MEMORY, Array, InputError
from recon.concepts import Term
from recon.io.gridding import Gridding, grid_points
from recon.io.nodata import is_picture, storage
from recon.io.raster import EVERYTHING, Limits
from recon.native import threads as workers
from recon.priors.parts.query import Adapt
from recon.priors.presets import Quality
from recon.priors.symmetry import Direction


@dataclass(frozen=True, eq=False)
class Result:
    image: Array  # of the input's shape and, unless `dtype` was given, its type
    uncertainty: "Array | None"  # each value's standard deviation, in float32, if it was asked for
    report: Report
    extent: tuple[float, float, float, float] | None = None  # of a grid for points: least x and y, largest x and y


@dataclass(frozen=True, eq=False)
class _Weighed:
    """Points on their grid."""

    means: Array
    weight: Array

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return self.means


def fill(
    image: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    nodata: float | Sequence[float | Sequence[float]] | None = None,
    quality: Quality = "balanced",
    noise: float | ArrayLike | Literal["poisson"] | None = None,
    denoise: bool | None = None,
    outliers: bool | None = None,
    smoothness: tuple[float, float, float] | None = None,
    texture: bool | None = None,
    bounds: tuple[float, float] | None = None,
    classes: bool = False,
    period: float | None = None,
    wrap: bool | None = None,
    within: ArrayLike | None = None,
    enclosed: bool = False,
    max_distance: float | None = None,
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
    The other arguments are the options of `recon fill`, with arrays for files. Bad input raises `InputError`.
    """
    marks, search = arrays.nodata_from(nodata), checks.search(templates, adapt, scale_range, count, place)
    masked = arrays.masked("image", image, mask, marks)
    mapped = noise is not None and not isinstance(noise, str) and arrays.numeric("noise", noise).ndim > 0
    settings = Settings(
        quality=quality,
        smoothness=smoothness,
        symmetry=symmetry,
        parts=None if templates is None else library.query(templates, **search),
        terms=tuple(priors) if isinstance(priors, Iterable) else (priors,),
        texture=texture,
        noise=None if mapped else np.asarray(noise).item(),
        denoise=denoise,
        outliers=outliers,
        bounds=bounds,
        classes=classes,
        period=period,
        wrap=wrap,
        enclosed=enclosed,
        max_distance=max_distance,
        max_memory=max_memory,
    )
    job = Job(
        replace(masked, weight=image.weight) if isinstance(image, _Weighed) else masked,
        settings,
        None if reference is None else arrays.masked("reference", reference, None, marks),
        None if within is None else np.asarray(arrays.page("mask of `within`", within).any(2)),
    )
    job = job.with_noise(arrays.masked("noise map", noise)) if mapped and noise is not None else job
    filled, shape = (
        np.empty(masked.pixels.shape, masked.pixels.dtype if dtype is None else checks.dtype(dtype)),
        np.shape(image),
    )
    deviation, left = np.zeros(filled.shape, "f4") if uncertainty else None, np.zeros((*masked.shape, 1), bool)
    with workers.using(checks.threads(threads)):
        report = run(
            job,
            Output(
                filled,
                storage(filled.dtype, bounds, marks, 3 * is_picture(masked.pixels.dtype, filled.shape[2])),
                deviation,
                left,
            ),
        )
    if report.left and isinstance(image, np.ma.MaskedArray):
        filled = np.ma.masked_array(filled, np.broadcast_to(left, filled.shape))
    return Result(filled.reshape(shape), None if deviation is None else deviation.reshape(shape), report)


def fill_points(
    x: ArrayLike,
    y: ArrayLike,
    values: ArrayLike,
    *,
    sigma: ArrayLike | None = None,
    size: tuple[int, int] | None = None,
    pixel_size: float | tuple[float, float] | None = None,
    extent: tuple[float, float, float, float] | None = None,
    y_up: bool = False,
    **options: Any,
) -> Result:
    """Complete an image from points, whose `values` have the shape (points,) or (points, channels).

    `sigma` is each point's standard deviation. The grid is laid as `recon fill` lays a table's; `size` is
    (width, height). The `options` are those of `recon.fill`.
    """
    checks.keywords(fill, options)
    across, down, samples = (arrays.numeric(*each).astype("f8") for each in (("x", x), ("y", y), ("values", values)))
    deviations = np.ones(across.shape) if sigma is None else arrays.numeric("sigma", sigma).astype("f8")
    if across.ndim != 1 or samples.ndim > 2 or not across.shape == down.shape == samples.shape[:1] == deviations.shape:
        raise InputError("`x`, `y`, `values` and `sigma` need one entry for each point.")
    columns = samples.reshape(len(samples), -1) if len(samples) else samples[:, None]
    marked = arrays.masked("values", columns[None], None, arrays.nodata_from(options.pop("nodata", None)))
    kept = ~marked.read(EVERYTHING)[1][0].any(1) & ~np.ma.getmaskarray(np.asanyarray(values)).reshape(
        columns.shape
    ).any(1)
    if not (np.isfinite([across[kept], down[kept], deviations[kept]]).all() and np.all(deviations[kept] > 0)):
        raise InputError("Each point with a value needs a finite `x` and `y`, and a positive `sigma`.")
    gridding = Gridding(
        size,
        checks.sizes(pixel_size),
        extent,
        y_up,
        labels=bool(options.get("classes")),
        period=Settings(period=options.get("period")).period,
    )
    grid = grid_points(
        "The set of points", across[kept], down[kept], columns[kept], deviations[kept], gridding, Limits()
    )
    options = options if sigma is None else {"noise": grid.noise} | options
    result = fill(_Weighed(grid.means if samples.ndim == 2 else grid.means[..., 0], grid.weight), **options)
    return replace(result, extent=grid.extent)
