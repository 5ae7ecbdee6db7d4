"""`recon.fill` and `recon.fill_points`: the main job, on arrays."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from recon.app import arrays
from recon.app.fill.job import Job
from recon.app.fill.output import Output
from recon.app.fill.report import Report
from recon.app.fill.run import run
from recon.common import Array, InputError
from recon.concepts import Term
from recon.grids.masked import MaskedImage
from recon.io.gridding import Gridding, grid_points
from recon.io.nodata import is_picture, storage
from recon.io.raster import EVERYTHING, Limits
from recon.options import Options, PointOptions, Settings, checked, with_keywords


@dataclass(frozen=True, eq=False)
class Result:
    image: Array  # of the input's shape and, unless `dtype` was given, its type
    uncertainty: "Array | None"  # each value's standard deviation, in float32, if it was asked for
    report: Report
    extent: tuple[float, float, float, float] | None = None  # of a grid for points: least x and y, largest x and y


@with_keywords(Options)
def fill(
    image: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    priors: Sequence[Term] = (),
    uncertainty: bool = False,
    **options: Unpack[Options],
) -> Result:
    """Complete `image`, of shape (height, width) or (height, width, channels). It is not modified.

    Missing are NaN and infinity, masked entries of a masked array, values equal to `nodata`, and pixels where
    `mask` is true. `place` maps a part's name to its box (x, y, width, height), and `max_memory` is in bytes.
    `priors` are terms of `recon.concepts` that join the model, with their templates in the data's units.
    The other keywords are the options of `recon fill`, with arrays for files. Bad input raises `InputError`.
    """
    settings = checked(options, Options)
    return _filled(image, arrays.masked("image", image, mask, settings["nodata"]), settings, priors, uncertainty)


def _job(masked: MaskedImage, settings: Settings, priors: Any) -> Job:
    reference, within, noise = settings["reference"], settings["within"], settings["noise"]
    if isinstance(noise, str) and noise != "poisson":
        raise InputError(f"The noise is a standard deviation of 0 or more, a map, or poisson; not {noise!r}.")
    return Job.of(
        masked,
        settings,
        terms=tuple(priors) if isinstance(priors, Iterable) else (priors,),
        reference=None if reference is None else arrays.masked("reference", reference, None, settings["nodata"]),
        within=None if within is None else np.asarray(arrays.page("mask of `within`", within).any(2)),
        noise_map=None if isinstance(noise, str | float | int | None) else arrays.masked("noise map", noise),
    )


def _filled(image: ArrayLike, masked: MaskedImage, settings: Settings, priors: Any, uncertainty: bool) -> Result:
    """The result has the shape of `image`, and is a masked array if that is one and pixels stay missing."""
    pixels, shape = masked.pixels, np.shape(image)
    filled, left = np.empty(pixels.shape, settings["dtype"] or pixels.dtype), np.zeros((*masked.shape, 1), bool)
    deviation, colours = (
        np.zeros(pixels.shape, "f4") if uncertainty else None,
        3 * is_picture(pixels.dtype, pixels.shape[2]),
    )
    output = Output(filled, storage(filled.dtype, settings["bounds"], settings["nodata"], colours), deviation, left)
    report = run(_job(masked, settings, priors), output)
    if report.left and isinstance(image, np.ma.MaskedArray):
        filled = np.ma.masked_array(filled, np.broadcast_to(left, filled.shape))
    return Result(filled.reshape(shape), None if deviation is None else deviation.reshape(shape), report)


@with_keywords(PointOptions)
def fill_points(
    x: ArrayLike,
    y: ArrayLike,
    values: ArrayLike,
    *,
    sigma: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    priors: Sequence[Term] = (),
    uncertainty: bool = False,
    **options: Unpack[PointOptions],
) -> Result:
    """Complete an image from points, whose `values` have the shape (points,) or (points, channels).

    `sigma` is each point's standard deviation. The grid is laid as `recon fill` lays a table's; `size` is
    (width, height). The other keywords are those of `recon.fill`.
    """
    settings = checked(options, PointOptions)
    across, down, samples = (arrays.numeric(*each).astype("f8") for each in (("x", x), ("y", y), ("values", values)))
    deviations = np.ones(across.shape) if sigma is None else arrays.numeric("sigma", sigma).astype("f8")
    if across.ndim != 1 or samples.ndim > 2 or not across.shape == down.shape == samples.shape[:1] == deviations.shape:
        raise InputError("`x`, `y`, `values` and `sigma` need one entry for each point.")
    columns = samples.reshape(len(samples), -1) if len(samples) else samples[:, None]
    hidden = np.ma.getmaskarray(np.asanyarray(values)).reshape(1, *columns.shape)
    kept = ~arrays.masked("values", columns[None], hidden, settings["nodata"]).read(EVERYTHING)[1][0].any(1)
    if not (np.isfinite([across[kept], down[kept], deviations[kept]]).all() and np.all(deviations[kept] > 0)):
        raise InputError("Each point with a value needs a finite `x` and `y`, and a positive `sigma`.")
    points = (across[kept], down[kept], columns[kept], deviations[kept])
    grid = grid_points("The set of points", *points, Gridding.of(settings), Limits())
    if sigma is not None and "noise" not in options and not settings["classes"]:
        settings = {**settings, "noise": grid.noise}
    means = grid.means if samples.ndim == 2 else grid.means[..., 0]
    masked = replace(arrays.masked("image", means, mask), weight=grid.weight)
    return replace(_filled(means, masked, settings, priors, uncertainty), extent=grid.extent)
