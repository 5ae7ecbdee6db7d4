"""Where a raster's pixels lie on the map, and so where they lie in another raster."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from recon.common import Array, Window

Points = tuple["Array", "Array"]  # These are x and y on the map, or columns and rows from a raster's outer corner.

LATTICE = 8  # Pixels this far apart are traced exactly. Those between them are interpolated,
MAX_TRACING_ERROR = 0.01  # if that is off by less than this many pixels.
MAX_ROUND_TRIP = 0.5  # Degrees. Datums differ by far less, so a point that comes back further off was misprojected.


@dataclass(frozen=True)
class Regular:
    """A grid whose pixels are evenly spaced."""

    transform: tuple[float, ...]  # The six numbers of an affine map from pixels to the map.
    crs: Any = None

    def to_map(self, columns: Array, rows: Array) -> Points:
        a, b, c, d, e, f = self.transform
        return a * columns + b * rows + c, d * columns + e * rows + f

    def to_pixels(self, x: Array, y: Array) -> Points:
        a, b, c, d, e, f = self.transform
        x, y, determinant = x - c, y - f, a * e - b * d
        return (e * x - b * y) / determinant, (a * y - d * x) / determinant


@dataclass(frozen=True)
class Rectilinear:
    """A grid whose columns and rows each have a coordinate, which rises or falls at any rate."""

    x: tuple[float, ...]
    y: tuple[float, ...]
    crs: Any = None

    def to_map(self, columns: Array, rows: Array) -> Points:
        return np.interp(columns, *_knots(self.x)), np.interp(rows, *_knots(self.y))

    def to_pixels(self, x: Array, y: Array) -> Points:
        def along(wanted: Array, centres: tuple[float, ...]) -> Array:
            pixels, coordinates = _knots(centres)
            rising = np.argsort(coordinates)
            return np.asarray(np.interp(wanted, coordinates[rising], pixels[rising], np.nan, np.nan))

        return along(x, self.x), along(y, self.y)


Frame = Regular | Rectilinear


def _knots(centres: tuple[float, ...]) -> Points:
    """Return the centres of an axis's cells and its two outer edges, in pixels and on the map."""
    first, last = 1.5 * centres[0] - 0.5 * centres[1], 1.5 * centres[-1] - 0.5 * centres[-2]
    return np.r_[0, np.arange(len(centres)) + 0.5, len(centres)], np.r_[first, centres, last]


class Tracer:
    """Finds the pixels of a `target` grid in a `source` grid of `shape`.

    A grid that states no coordinate system, or a local one, is taken to share the other's.
    Systems between which there is no conversion raise `pyproj.exceptions.ProjError`.
    """

    def __init__(self, target: Frame, source: Frame, shape: tuple[int, ...]) -> None:
        from pyproj import CRS, Transformer

        self.target, self.source = target, source
        stated = [CRS.from_user_input(each.crs).to_2d() for each in (target, source) if each.crs]
        systems = [each for each in stated if not each.is_engineering]
        self.convert: Any = None
        self.to_globe: list[Any] = []
        if systems and systems[0] != systems[-1]:
            self.convert = Transformer.from_crs(*systems, always_xy=True)
            if systems[1].is_projected:
                self.to_globe = [
                    Transformer.from_crs(each, systems[1].geodetic_crs, always_xy=True) for each in systems
                ]
        self.turn = 0.0  # A full turn of the globe in the unit of the source's x, if x repeats.
        if systems and systems[-1].is_geographic:
            self.turn = round(2 * math.pi / systems[-1].axis_info[0].unit_conversion_factor, 6)
        elif self.to_globe:
            self.turn = _cylinder_circumference(self.to_globe[1])
        self.middle = source.to_map(np.array(shape[1] / 2), np.array(shape[0] / 2))[0]

    def _exact(self, columns: Array, rows: Array) -> Array:
        given = self.target.to_map(*np.meshgrid(columns, rows))
        x, y = self.convert.transform(*given) if self.convert else given
        if self.to_globe:  # Some projections draw the far side of the globe onto the near side.
            start, end = (np.array(way.transform(*points)) for way, points in zip(self.to_globe, (given, (x, y))))
            east = ((end[0] - start[0] + 180) % 360 - 180) * np.cos(np.radians(start[1]))
            x = np.where(np.hypot(east, end[1] - start[1]) < MAX_ROUND_TRIP, x, np.nan)
        if self.turn:  # A map may run from 0°, from −180°, or across 180°.
            x = x - self.turn * np.floor((x - self.middle) / self.turn + 0.5)
        return np.array(self.source.to_pixels(x, y)[::-1])

    def traced(self, window: Window) -> Array:
        """Return the source's row and column (2, height, width) under each pixel's centre in a window of the target.

        They are not finite beyond the domain of either projection.
        """
        rows, columns = (np.arange(span.start, span.stop) + 0.5 for span in window)
        with np.errstate(invalid="ignore", divide="ignore"):
            if self.convert and min(len(rows), len(columns)) > 2 * LATTICE:
                nodes = [np.linspace(each[0], each[-1], len(each) // LATTICE + 1) for each in (columns, rows)]
                lattice = self._exact(*nodes)
                # Linear interpolation is off by an eighth of the second difference. Poles and seams fail this test.
                if all(np.abs(np.diff(lattice, 2, axis)).max() / 8 < MAX_TRACING_ERROR for axis in (1, 2)):
                    return _stretched(_stretched(lattice, len(rows), 1), len(columns), 2)
            return self._exact(columns, rows)


def _cylinder_circumference(to_globe: Any) -> float:
    """Return the period in x of a cylindrical projection such as Mercator's, or 0 for any other projection.

    A projection is cylindrical if x does not depend on the latitude. That is tested on two opposite meridians.
    """
    longitudes, latitudes = np.meshgrid([10.0, -170.0], [0.0, 45.0])
    on_equator, further_north = to_globe.transform(longitudes, latitudes, direction="INVERSE")[0]
    is_cylindrical = np.isfinite(on_equator).all() and np.allclose(on_equator, further_north)
    return 2 * float(np.ptp(on_equator)) if is_cylindrical else 0.0


def _stretched(values: Array, length: int, axis: int) -> Array:
    """Interpolate linearly along one of three axes to `length` entries, keeping the first and the last."""
    places = np.linspace(0, values.shape[axis] - 1, length)
    before = np.minimum(places.astype(int), values.shape[axis] - 2)
    fraction = (places - before).reshape(-1, *[1] * (2 - axis))
    return np.asarray(values.take(before, axis) + fraction * np.diff(values, axis=axis).take(before, axis))
