"""`recon.fill` and `recon.fill_points`: the main job, on arrays."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from recon.app import arrays, layout
from recon.app.fill.job import Job, wants_texture
from recon.app.fill.output import Output
from recon.app.fill.report import summed
from recon.app.series.order import Page, Series, fill_stack
from recon.common import Array, Box, InputError
from recon.concepts import Term
from recon.grids.boxes import covered
from recon.grids.masked import MaskedImage
from recon.io.axes import Axes
from recon.io.gridding import Gridding, grid_points
from recon.io.nodata import is_picture, storage
from recon.io.raster import EVERYTHING, Limits
from recon.io.strokes import without_soft_edges
from recon.model.report import Report
from recon.native.mapper import here
from recon.options import ArrayOptions, PointOptions, Settings, as_in_scikit_image, checked, with_keywords
from recon.options.idle import idle_options
from recon.priors import candidates


@dataclass(frozen=True, eq=False)
class Result:
    image: Array  # It has the input's shape and, unless `dtype` was given, its type.
    uncertainty: "Array | None"  # Each value's standard deviation, in float32, if it was asked for.
    report: Report
    extent: tuple[float, float, float, float] | None = None  # For points, the grid's least x and y, then its largest.

    def __repr__(self) -> str:
        """Give a short form, since the arrays and the whole report would fill a screen."""
        report, bars = self.report, self.uncertainty is not None
        figures = f"filled={report.filled}, noise={report.noise:.3g}, held_out_error={report.held_out_error}"
        return f"Result(shape={self.image.shape}, dtype={self.image.dtype}, uncertainty={bars}, {figures})"


@with_keywords(ArrayOptions)
def fill(
    image: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    priors: Sequence[Term] = (),
    uncertainty: bool = False,
    **options: Unpack[ArrayOptions],
) -> Result:
    """Complete `image`, of shape (height, width) or (height, width, channels). It is not modified.

    With `series`, a first axis counts pages that are neighbours in time or depth. `channel_axis` is the axis of the
    channels, or None if there are none, as in scikit-image. An xarray `DataArray` names its axes.

    Missing are NaN and infinity, masked entries of a masked array, values equal to `nodata`, and pixels where
    `mask` is true. `place` maps a part's name to its box (x, y, width, height), and `max_memory` is in bytes.
    `priors` are terms of `recon.concepts` that join the model, with their templates in the data's units.
    The other keywords are the options of `recon fill`, with arrays for files. Bad input raises `InputError`.
    """
    settings = checked(as_in_scikit_image(options), ArrayOptions)
    axes = layout.axes_of(image, mask, settings)
    for name in ("within", "noise"):
        settings[name] = arrays.beside(settings[name], image, axes)
    for names in ("reference", "avoid"):
        settings[names] = tuple(arrays.beside(each, image, axes) for each in settings[names])
    paints = () if settings["classes"] else settings["nodata"]  # Labels never blend with paint.
    pages = [without_soft_edges(each, paints) for each in arrays.pages(image, mask, settings["nodata"], axes)]
    return _filled(image, axes, pages, settings, priors, uncertainty)


def _mask(option: str, given: Any) -> Array:
    return np.asarray(arrays.page(f"mask of `{option}`", given).any(2))


def _job(masked: MaskedImage, settings: Settings, priors: Any) -> Job:
    within, noise, nodata = settings["within"], settings["noise"], settings["nodata"]
    if isinstance(noise, str) and noise != "poisson":
        raise InputError(f"The noise is a standard deviation of 0 or more, a map, or poisson; not {noise!r}.")
    return Job.of(
        masked.without(covered(settings["hole"], masked.shape, "The hole")) if settings["hole"] else masked,
        settings,
        terms=tuple(priors) if isinstance(priors, Iterable) else (priors,),
        references=[(arrays.masked("reference", each, None, nodata), False) for each in settings["reference"]],
        within=None if within is None else _mask("within", within),
        avoid=[each if isinstance(each, Box) else _mask("avoid", each) for each in settings["avoid"]],
        noise_map=None if isinstance(noise, str | float | int | None) else arrays.masked("noise map", noise),
    )


def _filled(
    image: ArrayLike, axes: Axes, pages: list[MaskedImage], settings: Settings, priors: Any, uncertainty: bool
) -> Result:
    """Fill the `pages` of `image`. The result is a masked array if `image` is one and pixels stay missing."""
    pixels, (lines, positions) = pages[0].pixels, layout.series_of(image, axes)
    filled = np.empty((len(pages), *pixels.shape), settings["dtype"] or pixels.dtype)
    deviation = np.zeros(filled.shape, "f4") if uncertainty else None
    left = np.zeros(filled.shape, bool)
    colours = 3 if is_picture(pixels.dtype, pixels.shape[2]) else 0
    stored = storage(filled.dtype, settings["bounds"], settings["nodata"], colours)
    candidates.check(settings)

    def output(page: int) -> Output:
        return Output(filled[page], stored, None if deviation is None else deviation[page], left[page])

    def page_of(number: int) -> Page:
        return Page(_job(pages[number], settings, priors), position=positions.get(number))

    for message in idle_options(settings, wants_texture(settings, pixels), len(lines[0])):
        message.log()
    if settings["series"] is False:
        lines = [[page] for page in range(len(pages))]
    reports = fill_stack(Series(lines, page_of, output), here)
    report = reports[0]
    if len(reports) > 1:
        tested_first = sorted(reports, key=lambda each: not each.held_out_pixels)  # The sum has the first's choices.
        report = replace(summed(tested_first), made_from=(), empty_channels=(), pages=tuple(reports))
    if report.left and isinstance(image, np.ma.MaskedArray):
        filled = np.ma.masked_array(filled, left)
    return Result(axes.restored(filled), None if deviation is None else axes.restored(deviation), report)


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
    _, missing = arrays.masked("values", columns[None], hidden, settings["nodata"]).read(EVERYTHING)
    kept = ~missing[0].any(1)
    if not (np.isfinite([across[kept], down[kept], deviations[kept]]).all() and np.all(deviations[kept] > 0)):
        raise InputError("Each point with a value needs a finite `x` and `y`, and a positive `sigma`.")
    points = (across[kept], down[kept], columns[kept], deviations[kept])
    grid = grid_points("The set of points", *points, Gridding.of(settings), Limits())
    if sigma is not None and "noise" not in options and not settings["classes"]:
        settings["noise"] = grid.noise
    means = grid.means if samples.ndim == 2 else grid.means[..., 0]
    masked = replace(arrays.masked("image", means, mask), weight=grid.weight)
    axes = Axes.of(means.shape, 2 if means.ndim == 3 else None)
    return replace(_filled(means, axes, [masked], settings, priors, uncertainty), extent=grid.extent)
