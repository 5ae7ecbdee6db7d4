"""What the CF conventions say of a NetCDF variable: its packing, its axes and its place."""

import math
import posixpath
import re
from contextlib import suppress
from typing import Any

import netCDF4
import numpy as np
import pyproj

from recon.common import Array
from recon.io.frames import Rectilinear
from recon.io.raster import Packing, spans_globe

# A coordinate has the role whose words hold its name, axis, standard name or units, in lower case.
AXES = {
    "longitude": {"lon", "longitude", "degrees_east", "degree_east", "degrees_e", "degree_e", "degreese", "degreee"},
    "x": {"x", "projection_x_coordinate", "grid_longitude"},
    "latitude": {"lat", "latitude", "degrees_north", "degree_north", "degrees_n", "degree_n", "degreesn", "degreen"},
    "y": {"y", "projection_y_coordinate", "grid_latitude"},
    "time": {"t", "time", "valid_time"},
}
# A projected coordinate in one of these units is so many metres long.
METRES = dict.fromkeys(("km", "kilometer", "kilometers", "kilometre", "kilometres"), 1000.0)
METRES |= {"ft": 0.3048, "foot": 0.3048, "feet": 0.3048, "us_survey_foot": 1200 / 3937, "us_survey_feet": 1200 / 3937}


def _numbers(variable: Any, key: str, default: Any = ()) -> Array:
    given = np.atleast_1d(getattr(variable, key, default))
    return given if given.dtype.kind in "iuf" else np.empty(0)


def _limits(variable: Any) -> tuple[Array, Array]:
    """Return the least and the largest valid value as the file gives them. Each array has one number or none."""
    both = _numbers(variable, "valid_range")
    if len(both) == 2:
        return both[:1], both[1:]
    return _numbers(variable, "valid_min")[:1], _numbers(variable, "valid_max")[:1]


def _held_type(variable: Any) -> np.dtype[Any]:
    """Return the type that is meant. Classic files have only signed integers, and say otherwise by attributes."""
    dtype, (low, high) = np.dtype(variable.dtype).newbyteorder("="), _limits(variable)
    # By the NetCDF guide, bytes are unsigned if their valid range goes past 127. In bytes, such a range ends below 0.
    past_127 = np.any((high > 127) & (high < 256)) or (high.dtype == "i1" and low.size and np.any(high < 0))
    by_range = dtype == "i1" and high.dtype.kind != "f" and past_127 and np.all(low >= 0)
    unsigned = str(getattr(variable, "_Unsigned", bool(by_range))).lower() == "true"
    return np.dtype(f"u{dtype.itemsize}") if unsigned and dtype.kind == "i" else dtype


def packing(variable: Any) -> Packing:
    """Read the attributes that say how values are stored.

    No library's decoder serves: netCDF4 takes a valid range in unpacked units for a packed one, xarray knows no valid
    range, and both miss a `missing_value` that has a wider type than its variable.
    """
    dtype, held = np.dtype(variable.dtype).newbyteorder("="), _held_type(variable)
    scale, offset = float(getattr(variable, "scale_factor", 1)), float(getattr(variable, "add_offset", 0))

    def as_held(given: Array) -> list[Any]:
        """Return numbers as the variable would hold them, less those that it cannot."""
        with np.errstate(all="ignore"):
            cast = given.astype(dtype).view(held)
        return list(cast[(dtype.kind == "f") | (cast == given) | (cast.view(dtype) == given)].tolist())

    valid, limits = [-math.inf, math.inf], _limits(variable)
    for end, given in enumerate(limits):
        if given.size and given.dtype.kind == "f" and dtype.kind != "f":
            # It is in unpacked units, so a negative scale makes the least value the largest stored one.
            valid[1 - end if scale < 0 else end] = round((float(given[0]) - offset) / scale, 2)
        elif given.size:
            valid[end] = (as_held(given) or given.tolist())[0]
    default = netCDF4.default_fillvals[dtype.str[1:]] if dtype.itemsize > 1 else ()  # Bytes have none.
    fills = as_held(_numbers(variable, "_FillValue", default)) + as_held(_numbers(variable, "missing_value"))
    return Packing(held, scale, offset, (min(valid), max(valid)), tuple(fills))


def unpacked(stored: Array, how: Packing) -> Array:
    """Return the physical values in float64, with NaN where they are missing."""
    held = stored.astype(how.dtype)
    missing = (held < how.valid[0]) | (held > how.valid[1]) | np.isin(held, np.array(how.fill_values, how.dtype))
    return np.where(missing, np.nan, held.astype("f8") * how.scale + how.offset)


def _coordinate(variable: Any, axis: int) -> Any:
    dimension = variable.get_dims()[axis]
    found = dimension.group().variables.get(dimension.name)
    return found if found is not None and found.ndim == 1 and np.dtype(found.dtype).kind in "iuf" else None


def role(variable: Any, axis: int) -> str | None:
    """Return the axis's key in `AXES`, or None if it has no known role."""
    coordinate = _coordinate(variable, axis)
    words = [variable.dimensions[axis], *(getattr(coordinate, key, "") for key in ("axis", "standard_name", "units"))]
    if " since " in str(words[-1]) or "time" in words[0].lower():
        return "time"
    return next((role for role, names in AXES.items() if names & {str(word).lower() for word in words}), None)


def axes(variable: Any) -> tuple[int, ...]:
    """Order the axes as pages, rows, columns. Rows run along y and columns along x, or else are the last two."""
    roles = [role(variable, axis) for axis in range(variable.ndim)]
    down = [axis for axis, each in enumerate(roles) if each in ("latitude", "y")]
    across = [axis for axis, each in enumerate(roles) if each in ("longitude", "x")]
    plane = down + across if len(down) == len(across) == 1 else [variable.ndim - 2, variable.ndim - 1]
    return (*(axis for axis in range(variable.ndim) if axis not in plane), *plane)


def positions(variable: Any, axis: int) -> list[float]:
    """Return an axis's coordinates, if it has any. Dates are days since 1970, so that files can be compared."""
    coordinate = _coordinate(variable, axis)
    if coordinate is None:
        return []
    values, calendar = np.ma.filled(coordinate[:].astype("f8"), np.nan), getattr(coordinate, "calendar", "standard")
    with suppress(ValueError, AttributeError, TypeError, OverflowError):  # These are no dates.
        dates = netCDF4.num2date(values, coordinate.units, calendar)
        values = np.ma.filled(np.ma.array(netCDF4.date2num(dates, "days since 1970-01-01", calendar), "f8"), np.nan)
    return list(values.tolist())


def _centres(variable: Any, axis: int) -> "Array | None":
    """Return an axis's coordinates, if they only rise or only fall."""
    values = np.array(positions(variable, axis))
    values = np.unwrap(values, period=360) if role(variable, axis) == "longitude" else values
    steps = np.diff(values)
    return values if len(steps) and (np.all(steps > 0) or np.all(steps < 0)) else None


def _spacing(centres: "Array | None") -> tuple[float, float] | None:
    """Return the first cell's outer edge and the step, if the centres are evenly spaced."""
    if centres is None:
        return None
    step = float(centres[-1] - centres[0]) / (len(centres) - 1)
    even = np.abs(centres - centres[0] - step * np.arange(len(centres))).max() < 0.05 * abs(step)
    return (float(centres[0]) - step / 2, step) if even else None


def _mapping_name(variable: Any, axis: int) -> str:
    """Return the name of the grid mapping for an axis. Several are listed as in "osgb: x y wgs84: lat lon"."""
    first, *pairs = re.split(r"(\S+):", str(getattr(variable, "grid_mapping", "")))
    names = dict(zip(pairs[::2], pairs[1::2]))
    own = [name for name, axes in names.items() if variable.dimensions[axis] in map(posixpath.basename, axes.split())]
    return (*own, *names, first.strip())[0]


def _referred_to(variable: Any, name: str) -> Any:
    """Find a variable by its path, or by its bare name in the nearest group above. None means that there is none."""
    groups = [variable.group()]
    while groups[-1].parent is not None:
        groups.append(groups[-1].parent)
    for group in groups:
        with suppress(IndexError, KeyError):
            return groups[-1][posixpath.normpath(posixpath.join(group.path, name))]
    return None


def _system(variable: Any, axis: int) -> tuple[str | None, float]:
    """Return the coordinate system of the grid mapping, if it can be read, and the length of the axis's unit in it."""
    name, units = _mapping_name(variable, axis), str(getattr(_coordinate(variable, axis), "units", "")).lower()
    mapping = dict(getattr(_referred_to(variable, name), "__dict__", {})) if name else {}
    try:
        height = float(mapping.get("perspective_point_height", 1))
        metres = height if units.startswith("rad") else METRES.get(units)
        # The false origin is in the unit of the coordinates, but pyproj takes it in metres.
        mapping |= {key: float(mapping[key]) * (metres or 1) for key in mapping if key.startswith("false_")}
        crs = pyproj.CRS.from_cf(mapping)
    except (pyproj.exceptions.CRSError, KeyError, ValueError):  # It has no grid mapping, or half of one.
        return None, 1.0
    return crs.to_wkt(), metres / crs.axis_info[0].unit_conversion_factor if metres else 1.0


def unread_mapping(variable: Any, order: tuple[int, ...]) -> str:
    """Return the name of a grid mapping that projected coordinates need, and that cannot be read."""
    needed = role(variable, order[-1]) == "x" and not _system(variable, order[-1])[0]
    return _mapping_name(variable, order[-1]) if needed else ""


def grid(variable: Any, order: tuple[int, ...]) -> Rectilinear | None:
    """Return where the cells' centres lie, if the variable is a map. `order` is what `axes` returned."""
    y, x = (_centres(variable, axis) for axis in order[-2:])
    kind = role(variable, order[-1])
    if x is None or y is None or kind not in ("longitude", "x"):
        return None
    crs, unit = _system(variable, order[-1])
    crs = crs or ("EPSG:4326" if kind == "longitude" else None)
    return Rectilinear(tuple((unit * x).tolist()), tuple((unit * y).tolist()), crs)


def described(variable: Any, order: tuple[int, ...], cells: Rectilinear | None) -> dict[str, Any]:
    """Return the variable's place and units, as entries of `Metadata`. `cells` is what `grid` returned."""
    place = None
    if cells and (columns := _spacing(np.array(cells.x))) and (rows := _spacing(np.array(cells.y))):
        (left, across), (top, down) = columns, rows
        place = {"transform": (across, 0.0, left, 0.0, down, top)} | ({"crs": cells.crs} if cells.crs else {})
    longitudes = _spacing(_centres(variable, order[-1])) if role(variable, order[-1]) == "longitude" else None
    wraps = longitudes is not None and spans_globe(variable.shape[order[-1]], longitudes[1])
    bands = {"scales": [1.0], "units": [str(variable.units)]} if "units" in variable.ncattrs() else None
    lost = ("actual_range",) if "actual_range" in variable.ncattrs() else ()
    return {"georeferencing": place, "bands": bands, "wraps": wraps, "lost": lost}
