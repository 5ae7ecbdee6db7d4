"""Bringing a georeferenced mask, area, noise map or reference onto the image's own grid."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy

from recon.common import Array, InputError, Message, Shape, Window, warning
from recon.grids import windows
from recon.grids.masked import MaskedImage
from recon.io.disk import allocate
from recon.io.frames import Frame, Regular, Tracer
from recon.io.raster import Limits, Raster, placed_apart

PIECE_VALUES = 2**20  # About this many values of either raster are held at once.
MARGIN = 8  # A cubic spline feels next to nothing of what lies more pixels away than this.
ROUNDING = 1e-6  # A point within this many pixels of an edge lies on it.


def frame(raster: Raster, page: int = 0) -> Frame | None:
    """Return where a page lies, if the file says."""
    place = raster.metadata.of_page(page).georeferencing or raster.place
    if "transform" in place:
        return Regular(tuple(place["transform"][:6]), place.get("crs"))
    return raster.metadata.netcdf.cells if raster.metadata.netcdf else None


def both_placed(raster: Raster, like: Raster) -> bool:
    return frame(raster) is not None and frame(like) is not None


def _frames(raster: Raster) -> list[Frame]:
    """Return the frame of each page, or one for all if they lie in one place."""
    frames = [each for page in range(len(raster.pages)) if (each := frame(raster, page))]
    return frames if any(each != frames[0] for each in frames) else frames[:1]


def lies_otherwise(raster: Raster, like: Raster) -> bool:
    """Whether both have a place, and their pixels do not coincide."""
    if not both_placed(raster, like):
        return False
    own, theirs = _frames(raster), _frames(like)
    all_regular = len(own) == len(theirs) == 1 and "transform" in raster.place and "transform" in like.place
    apart = placed_apart(raster, like) if all_regular else own != theirs
    return apart or raster.pages[0].shape[:2] != like.pages[0].shape[:2]


def misplaced(path: Path) -> Message:
    """Return the warning for a file that `placed` could not place."""
    return warning(f"by its georeferencing, {path} does not overlap the image, so its place was not used.")


def _tracer(path: Path, target: Frame, source: Frame, shape: Shape) -> Tracer:
    from pyproj.exceptions import ProjError

    try:
        return Tracer(target, source, shape)
    except ProjError as error:
        raise InputError(
            f"{path} cannot be laid on the image, as there is no conversion between their coordinate systems. "
            "Give it the image's system, or save it without a place and in the image's size."
        ) from error


def _pieces(places: Array, inside: Array, budget: int) -> Iterator[tuple[Array, Window]]:
    """Split the points that are `inside` into groups, each with a window of about `budget` pixels that holds it.

    `places` (2, points) are rows and columns in the source. A group is an array of indices into them.
    """
    if not inside.size:
        return
    own = places.take(inside, 1)
    first, last = own.min(1).astype(int), own.max(1).astype(int)
    if np.prod(last - first + 1) <= budget:
        yield inside, (slice(first[0], last[0] + 1), slice(first[1], last[1] + 1))
        return
    axis = np.argmax(last - first)
    before = own[axis] < (first[axis] + last[axis] + 1) // 2
    for half in (before, ~before):
        yield from _pieces(places, inside[half], budget)


def _footprint(places: Array) -> Array:
    """Return how many of the source's rows, and of its columns, a pixel of the target usually spans."""
    with np.errstate(invalid="ignore"):
        steps = np.hypot(np.diff(places, axis=1)[:, :, :-1], np.diff(places, axis=2)[:, :-1])
    steps = steps[:, np.isfinite(steps).all(0)]
    return np.asarray(np.median(steps, axis=1)) if steps.size else np.ones(2)


def _nearest(image: MaskedImage, window: Window, places: Array) -> Array:
    rows, columns = places.astype(int) - [[window[0].start], [window[1].start]]
    flat = rows * windows.size(window)[1] + columns
    pixels, missing = (each.reshape(-1, each.shape[2]).take(flat, 0) for each in image.read(window))
    return np.where(missing, np.nan, pixels)


def _cubic(image: MaskedImage, window: Window, places: Array, footprint: Array) -> Array:
    """Interpolate by a cubic spline. A finer source is first averaged over the target's pixel, lest it alias."""
    reach = (np.clip(footprint, 1, image.shape) / 2 - ROUNDING).astype(int)
    wider = windows.widened(window, MARGIN + int(reach.max()), image.shape)
    from_centres = places - [[wider[0].start + 0.5], [wider[1].start + 0.5]]
    values = _nearest(image, window, places).astype("f8")
    for channel, plane in enumerate(image.floats(wider)):
        if np.isnan(plane).any():  # Holes take the nearest known value here, and stay holes in the result.
            nearest = scipy.ndimage.distance_transform_edt(np.isnan(plane), return_distances=False, return_indices=True)
            plane = plane[tuple(nearest)]
        blurred = scipy.ndimage.uniform_filter(plane, 2 * reach + 1, mode="nearest")
        smooth = scipy.ndimage.map_coordinates(blurred, from_centres, mode="nearest")
        values[:, channel] = np.where(np.isnan(values[:, channel]), np.nan, smooth)
    return values


def _resampled(
    images: Sequence[MaskedImage], tracer: Tracer, shape: Shape, smooth: bool, limits: Limits
) -> tuple[list[MaskedImage], bool]:
    """Resample pages that lie in one place onto a grid of `shape`. Also return whether they overlap it."""
    channels, size = images[0].pixels.shape[2], np.reshape(images[0].shape, (2, 1))
    results, budget = allocate((len(images), *shape, channels), "f8", limits), PIECE_VALUES // channels
    overlaps = False
    for window in windows.cut(shape, budget, 0):
        traced = tracer.traced(window)
        footprint = _footprint(traced) if smooth else None
        places = traced.reshape(2, -1) + ROUNDING
        # The last edge counts as inside, since a pole may lie on it.
        inside = np.flatnonzero(np.all((places >= 0) & (places <= size + 2 * ROUNDING), axis=0))
        places = np.minimum(places, size - ROUNDING)
        pieces = list(_pieces(places, inside, budget))
        overlaps = overlaps or bool(pieces)
        for image, result in zip(images, results):
            values = np.full((places.shape[1], channels), np.nan)
            for points, under in pieces:
                own = image, under, places.take(points, 1)
                values[points] = _nearest(*own) if footprint is None else _cubic(*own, footprint)
            result[window] = values.reshape(*windows.size(window), channels)
    return [MaskedImage(each) for each in results], overlaps


def placed(
    path: Path, images: Sequence[MaskedImage], raster: Raster, like: Raster, smooth: bool, limits: Limits
) -> list[MaskedImage] | None:
    """Resample the pages of `raster`, read from `path`, onto the grid of `like`. None means that they do not overlap.

    The result is NaN where they have no data. Unless it is `smooth`, each pixel takes the nearest value, as marks and
    labels must. A single page is placed once for each page of `like`, if those lie in different places.
    """
    sources, targets, (height, width, _) = _frames(raster), _frames(like), like.pages[0].shape
    count = max(len(sources), len(targets))
    per_page = replace(limits, in_memory=limits.in_memory // count)
    results, overlaps = list[MaskedImage](), False
    for page in range(count):
        tracer = _tracer(path, targets[page % len(targets)], sources[page % len(sources)], images[0].shape)
        own = images if count == 1 else [images[page % len(images)]]
        moved, met = _resampled(own, tracer, (height, width), smooth, per_page)
        results, overlaps = results + moved, overlaps or met
    return results if overlaps else None
