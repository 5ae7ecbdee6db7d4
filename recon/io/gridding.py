"""Choosing a grid for scattered points, and merging the points in each of its pixels."""

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from recon.common import Advice, Array, InputError
from recon.io.raster import Limits, Placement
from recon.options import Settings

MAX_GRID = 10**8  # A table's grid is held in memory, so it has at most this many pixels.
MAX_IMPLIED_GRID = 4 * 10**6  # Without --size, whole coordinates may imply a grid of this many pixels,
MAX_PIXELS_PER_POINT = 1000  # or of this many pixels for each point. Beyond both, they are hardly pixel indices.
MAX_COORDINATE = 1e15  # Beyond this, floats no longer tell neighbouring units apart.
EDGE_TOLERANCE = 1e-9  # A distance of less than this many pixels from the grid's far edge is a rounding error.


@dataclass(frozen=True)
class Gridding:
    """The options that say how a table is read and laid on a grid."""

    size: tuple[int, int] | None = None  # (width, height)
    pixel_size: tuple[float, ...] | None = None
    extent: tuple[float, ...] | None = None  # (least x, least y, largest x, largest y)
    y_up: bool = False
    columns: tuple[str, ...] | None = None
    encoding: str | None = None
    crs: str | None = None
    classes: bool | None = None  # If the values are classes, the points in one pixel vote.
    period: float | None = None  # If the values are angles, this is a full turn.

    @classmethod
    def of(cls, settings: Settings) -> "Gridding":
        return cls(*(settings[each.name] for each in fields(cls)))  # type: ignore[literal-required]


@dataclass(frozen=True, eq=False)
class Gridded:
    means: Array  # (height, width, channels); NaN without a point
    weight: Array  # (height, width), in points of the usual noise
    noise: float  # The geometric mean of the points' sigmas.
    placement: Placement | None  # None where the coordinates are pixel indices
    outside: int  # The number of points that missed the grid.

    @property
    def extent(self) -> tuple[float, float, float, float] | None:
        if (where := self.placement) is None:
            return None
        height, width = self.weight.shape
        top, bottom = sorted((where.y, where.y + height * where.step_y))
        return where.x, top, where.x + width * where.step_x, bottom


def _as_indices(path: Path | str, places: Array, gridding: Gridding) -> tuple[Array, Array, None]:
    """Do what `_cells` does, for coordinates that are pixel indices."""
    low, high = places.min(1), places.max(1)
    size = high + 1 if gridding.size is None else np.array(gridding.size)
    too_sparse = gridding.size is None and size.prod() > max(MAX_IMPLIED_GRID, MAX_PIXELS_PER_POINT * places.shape[1])
    if low.min() < 0 or np.any(high >= size) or too_sparse:
        raise InputError(
            f"{path} has whole coordinates from ({low[0]:.0f}, {low[1]:.0f}) to ({high[0]:.0f}, "
            f"{high[1]:.0f}), which as pixel indices do not suit the image.",
            Advice(
                "Give a --size that holds them or, if they are physical, --pixel-size or --extent.",
                ("--size", "--pixel-size", "--extent"),
            ),
        )
    x, y = places
    return np.stack([x, size[1] - 1 - y if gridding.y_up else y]), size, None


def _cells(path: Path | str, places: Array, gridding: Gridding) -> tuple[Array, Array, Placement | None]:
    """Return the column and row of each point (x, y) in `places`, the grid's width and height, and its placement."""
    size = None if gridding.size is None else np.array(gridding.size)
    low, high = places.min(1), places.max(1)
    if gridding.pixel_size is None and gridding.extent is None:
        if np.all(places == np.round(places)) and not gridding.crs:
            return _as_indices(path, places, gridding)
        if size is None:
            raise InputError(
                f"{path} has coordinates that are not whole pixels.",
                Advice("Give --size WxH or --pixel-size.", ("--size", "--pixel-size")),
            )
    step = None if gridding.pixel_size is None else np.resize(gridding.pixel_size, 2)
    if gridding.extent is not None:
        low, high = np.reshape(gridding.extent, (2, 2))
        if step is None and size is None:
            raise InputError("--extent needs --size WxH or --pixel-size.")
        step = (high - low) / size if step is None else step
        size = np.ceil((high - low) / step - EDGE_TOLERANCE) if size is None else size
    else:  # The outermost points lie at pixel centres, so that points on a lattice each get a pixel.
        if step is None:
            step = np.where(high > low, high - low, 1) / np.maximum(np.subtract(1 if size is None else size, 1), 1)
        size = np.floor((high - low) / step + 0.5) + 1 if size is None else size
        low, high = low - step / 2, high + step / 2
    corner = np.array([low[0], high[1] if gridding.y_up else low[1]])
    step = step * (1, -1 if gridding.y_up else 1)
    along = (places - corner[:, None]) / step[:, None]
    along[np.abs(along - size[:, None]) < EDGE_TOLERANCE] -= 0.5  # The far edge belongs to the last pixel.
    return np.floor(along), size, Placement(*corner.tolist(), *step.tolist())


def _merged(cells: Array, weights: Array, values: Array, size: int, gridding: Gridding) -> Array:
    """Merge each cell's points, whose `weights` sum to 1, into one value. The result is (size, channels)."""
    if not gridding.classes and not gridding.period:
        return np.column_stack([np.bincount(cells, weights * each, size) for each in values.T])
    votes, voters = np.unique(np.column_stack([cells, values]), axis=0, return_inverse=True)
    order = np.argsort(np.bincount(voters.ravel(), weights), kind="stable")  # The heaviest vote is written last.
    winners = np.zeros((size, values.shape[1]))
    winners[votes[order, 0].astype(int)] = votes[order, 1:]
    if not gridding.period:
        return winners
    # Angles are averaged as differences from the winner, so that 359° and 1° give 0°.
    turns = (values - winners[cells] + gridding.period / 2) % gridding.period - gridding.period / 2
    means = winners + _merged(cells, weights, turns, size, Gridding())
    low = -gridding.period / 2 if values.min(initial=0) else 0.0  # The means are signed if any angle is negative.
    return np.where(means == winners, winners, (means - low) % gridding.period + low)


def grid_points(
    name: Path | str, x: Array, y: Array, values: Array, sigma: Array, gridding: Gridding, limits: Limits
) -> Gridded:
    """Points in one pixel are averaged, and the pixel weighs as much as they do together (Eq. 57, 58)."""
    if not len(values):
        raise InputError(f"{name} holds no point with a value.")
    places = np.stack([x, y])
    farthest = np.abs(places).max()
    if farthest > MAX_COORDINATE:
        raise InputError(f"{name} has a coordinate of {farthest:g}; the limit is {MAX_COORDINATE:g}.")
    with np.errstate(all="ignore"):
        cells, size, placement = _cells(name, places, gridding)
    width, height = map(int, np.minimum(size, 1e30))  # An infinite size has no integer.
    limits.check(name, height, width, values.shape[1])
    if width * height > MAX_GRID:
        raise InputError(f"{name} would need a grid of {width} x {height} pixels; the limit for points is {MAX_GRID}.")
    inside = np.all((cells >= 0) & (cells < size[:, None]), axis=0)
    flat = (cells[1, inside] * width + cells[0, inside]).astype(int)
    usual = float(np.exp(np.log(sigma[inside]).mean())) if inside.any() else 1.0
    weights = np.clip(usual / sigma[inside], 1e-4, 1e4) ** 2
    total = np.bincount(flat, weights, width * height)
    means = _merged(flat, weights / total[flat], values[inside], len(total), gridding)
    page = np.where(total[:, None] > 0, means, np.nan).reshape(height, width, -1)
    return Gridded(page, total.reshape(height, width).astype("f4"), usual, placement, int(np.sum(~inside)))
