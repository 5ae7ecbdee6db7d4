"""The grid that points fall on."""

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from recon.common import Array, InputError
from recon.io.raster import Limits, Placement
from recon.options import Settings

MAX_GRID = 10**8  # pixels; the grid of a table is held in memory
UNASKED_GRID = 4 * 10**6  # pixels up to which a grid is made from few points, with no size given
FARTHEST = 1e15  # of a coordinate; beyond it, floats no longer tell neighbouring units apart


@dataclass(frozen=True)
class Gridding:
    size: tuple[int, int] | None = None  # width, height
    pixel_size: tuple[float, ...] | None = None
    extent: tuple[float, ...] | None = None  # least x, least y, largest x, largest y
    y_up: bool = False
    columns: tuple[str, ...] | None = None
    encoding: str | None = None
    crs: str | None = None
    classes: bool | None = None  # if so, points in one pixel vote
    period: float | None = None  # of values that are angles

    @classmethod
    def of(cls, settings: Settings) -> "Gridding":
        return cls(*(settings[each.name] for each in fields(cls)))


@dataclass(frozen=True, eq=False)
class Gridded:
    means: Array  # (height, width, channels); NaN without a point
    weight: Array  # (height, width), in points of the usual noise
    noise: float
    placement: Placement | None  # None where the coordinates are pixel indices
    outside: int  # points

    @property
    def extent(self) -> tuple[float, float, float, float] | None:
        if (where := self.placement) is None:
            return None
        height, width = self.weight.shape
        top, bottom = sorted((where.y, where.y + height * where.step_y))
        return where.x, top, where.x + width * where.step_x, bottom


def _cells(path: Path | str, x: Array, y: Array, gridding: Gridding) -> tuple[Array, Array, Placement | None]:
    """Each point's column and row, the grid's width and height, and where it lies."""
    places, size, y_up = np.stack([x, y]), None if gridding.size is None else np.array(gridding.size), gridding.y_up
    low, high = places.min(1), places.max(1)
    if gridding.pixel_size is None and gridding.extent is None:
        if np.all(places == np.round(places)) and not gridding.crs:
            size = high + 1 if size is None else size
            if (
                low.min() < 0
                or np.any(high >= size)
                or (gridding.size is None and size.prod() > max(UNASKED_GRID, 1000 * len(x)))
            ):
                raise InputError(
                    f"{path} has whole coordinates from ({low[0]:.0f}, {low[1]:.0f}) to ({high[0]:.0f}, "
                    f"{high[1]:.0f}), which as pixel indices do not suit the image. Give a --size that holds them "
                    "or, if they are physical, --pixel-size or --extent."
                )
            return np.stack([x, size[1] - 1 - y if y_up else y]), size, None
        if size is None:
            raise InputError(f"{path} has coordinates that are not whole pixels. Give --size WxH or --pixel-size.")
    step = None if gridding.pixel_size is None else np.resize(gridding.pixel_size, 2)
    if gridding.extent is not None:
        low, high = np.reshape(gridding.extent, (2, 2))
        if step is None and size is None:
            raise InputError("--extent needs --size WxH or --pixel-size.")
        step = (high - low) / size if step is None else step
        size = np.ceil((high - low) / step - 1e-9) if size is None else size
    else:  # the outermost points lie at pixel centres, so that points on a lattice each get a pixel
        if step is None:
            step = np.where(high > low, high - low, 1) / np.maximum(np.subtract(1 if size is None else size, 1), 1)
        size = np.floor((high - low) / step + 0.5) + 1 if size is None else size
        low, high = low - step / 2, high + step / 2
    corner, step = np.array([low[0], high[1] if y_up else low[1]]), step * (1, -1 if y_up else 1)
    along = (places - corner[:, None]) / step[:, None]
    along[np.abs(along - size[:, None]) < 1e-9] -= 0.5  # the far edge belongs to the last pixel
    return np.floor(along), size, Placement(*corner.tolist(), *step.tolist())


def _merged(cells: Array, weights: Array, values: Array, size: int, gridding: Gridding) -> Array:
    """One value (size, channels) for each cell, from its points, whose `weights` sum to 1."""
    if not gridding.classes and not gridding.period:
        return np.column_stack([np.bincount(cells, weights * each, size) for each in values.T])
    votes, voters = np.unique(np.column_stack([cells, values]), axis=0, return_inverse=True)
    winners, order = np.zeros((size, values.shape[1])), np.argsort(np.bincount(voters.ravel(), weights), kind="stable")
    winners[votes[order, 0].astype(int)] = votes[order, 1:]
    if not gridding.period:
        return winners
    turns = (values - winners[cells] + gridding.period / 2) % gridding.period - gridding.period / 2
    means = winners + _merged(cells, weights, turns, size, Gridding())
    low = values.min(initial=0) and -gridding.period / 2
    return np.where(means == winners, winners, (means - low) % gridding.period + low)


def grid_points(
    name: Path | str, x: Array, y: Array, values: Array, sigma: Array, gridding: Gridding, limits: Limits
) -> Gridded:
    """Points in one pixel are averaged, and the pixel weighs as much as they do together (Eq. 57, 58)."""
    if not len(values):
        raise InputError(f"{name} holds no point with a value.")
    if (farthest := np.abs([x, y]).max()) > FARTHEST:
        raise InputError(f"{name} has a coordinate of {farthest:g}; the limit is {FARTHEST:g}.")
    with np.errstate(all="ignore"):
        cells, size, placement = _cells(name, x, y, gridding)
    width, height = map(int, np.minimum(size, 1e30))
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
