"""What a page of a series is expected to show, from the filled pages before and after it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recon.app.fill.job import Job
from recon.common import Array, Grid
from recon.grids import windows
from recon.grids.masked import MaskedImage
from recon.io.disk import allocate
from recon.io.raster import Limits
from recon.model.filters import blur, spread_in
from recon.model.inputs import Prediction
from recon.model.meaning import Meaning
from recon.pose import flow

PIECE_PIXELS = 2**20  # This many pixels are interpolated at once, which bounds the memory.
MARGIN = 60  # A piece is read with this many pixels around it, so that a motion can be followed across its border.
# The four values below were chosen by trial.
PATCH_SIDE = 8  # The patches that follow the motion are this many pixels wide.
MISFIT_BLUR = 3.0  # The misfit between the two pages is averaged over this many pixels.
MISFIT_FLOOR = 0.05  # This fraction of the mean misfit is added to each, so that no weight grows without bound.
AT_REST = 0.3  # With equal misfits, the pages at rest have this weight beside the moved ones.


class Side(NamedTuple):
    """A filled page."""

    name: str
    image: MaskedImage
    offset: float  # Its time or depth, counted from the page that is to be filled.


def nearest(sides: Sequence[Side]) -> Sequence[Side]:
    """Return both sides if the page lies between them, or else the nearer one, which the page then repeats."""
    return sides if sides[0].offset * sides[-1].offset < 0 else [min(sides, key=lambda side: abs(side.offset))]


def _along_motion(first: Array, second: Array, fraction: float) -> tuple[Array, Array]:
    """Return the picture `fraction` of the way from the first page to the second, and how far the two differ there.

    The pages are blended twice, at rest and along their motion. At each place, the pair that agrees better counts more.
    """
    level, unit = first.mean(), first.std() or 1
    a, b = (((each - level) / unit).astype("f4") for each in (first, second))
    mixing = np.linspace(1, 2, len(a))  # With equal weights, the channels of labels would sum to 1 everywhere.
    levels_a, levels_b = (flow.pyramid(np.average(each, 0, mixing), PATCH_SIDE) for each in (a, b))
    field = flow.flow(levels_a, levels_b, PATCH_SIDE, fraction)
    total, squares, weights = np.zeros((3, *a.shape))
    warped = flow.moved(a, -fraction * field), flow.moved(b, (1 - fraction) * field)
    for (one, other), prior_weight in (((a, b), AT_REST), (warped, 1)):
        one, other = np.where(np.isnan(one), other, one), np.where(np.isnan(other), one, other)
        difference = np.nan_to_num(one - other)
        detail = difference - blur(difference, 4 * MISFIT_BLUR)  # A change of lighting is no misfit.
        misfit = blur(np.sum(detail**2, 0), MISFIT_BLUR)
        weight = prior_weight * np.isfinite(one) / (misfit + MISFIT_FLOOR * misfit.mean() + 1e-12) ** 2
        total += weight * np.nan_to_num(one - fraction * difference)
        squares += weight * blur(difference**2, MISFIT_BLUR)
        weights += weight
    difference = np.sqrt(squares / weights + AT_REST * blur((a - b) ** 2, MISFIT_BLUR))
    return level + unit * total / weights, unit * difference


def _without_holes(planes: Array, other: Array) -> Array:
    """Pixels that stayed missing are taken from the other page, or else from their surroundings."""
    planes = np.where(np.isnan(planes), other, planes)
    known = np.isfinite(planes)
    return np.concatenate([spread_in(np.nan_to_num(plane[None]), mask) for plane, mask in zip(planes, known)])


def _expected(first: Array, second: Array, start: float, end: float) -> tuple[Array, Array]:
    """Return the mean and deviation at time 0 of a random walk that shows `first` at `start`, `second` at `end`."""
    if start == end:
        return first, np.broadcast_to(first.std((1, 2), keepdims=True), first.shape)
    fraction = start / (start - end)
    if 0 < fraction < 1:
        values, difference = _along_motion(first, second, fraction)
        return values, difference * np.sqrt(fraction * (1 - fraction))
    difference = np.sqrt(blur((first - second) ** 2, MISFIT_BLUR))
    return first if fraction <= 0 else second, difference * np.sqrt(min(abs(fraction), abs(fraction - 1)))


def _interpolate(sides: Sequence[Side], values: Grid, deviations: Grid) -> None:
    """Write the expected `values` and their standard `deviations`. There are one or two `sides`, in order."""
    shape = sides[0].image.shape
    for core in windows.cut(shape, PIECE_PIXELS, MARGIN):
        window = windows.widened(core, MARGIN, shape)
        a, b = sides[0].image.floats(window), sides[-1].image.floats(window)
        pieces = _expected(_without_holes(a, b), _without_holes(b, a), sides[0].offset, sides[-1].offset)
        values[core], deviations[core] = (np.moveaxis(each[:, *windows.within(core, window)], 0, 2) for each in pieces)


def predict(job: Job, meaning: Meaning, sides: Sequence[Side], channels: tuple[int, ...]) -> Prediction:
    """Predict the coded values of a page whose `channels` have too few data."""
    coded = [side._replace(image=meaning.coded(side.image)) for side in sides]
    values, deviations = allocate((2, *coded[0].image.pixels.shape), "f8", Limits.of(job.settings))
    if not (views := job.views()):
        _interpolate(coded, values, deviations)
    for view in views:
        _interpolate(
            [side._replace(image=view.image(side.image)) for side in coded], view.of(values), view.of(deviations)
        )
    return Prediction(channels, MaskedImage(values), deviations)
