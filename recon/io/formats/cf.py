"""What the CF conventions say of a NetCDF variable: its packing, its axes and its place."""

import math
from contextlib import suppress
from typing import Any

import netCDF4
import numpy as np
import pyproj
import xarray

from recon.common import Array
from recon.io.raster import Packing, spans_globe

# A coordinate has the role whose words hold its name, axis, standard name or units, in lower case.
AXES = {
    "longitude": {"lon", "longitude", "degrees_east", "degree_east", "degrees_e", "degree_e", "degreese", "degreee"},
    "x": {"x", "projection_x_coordinate"},
    "latitude": {"lat", "latitude", "degrees_north", "degree_north", "degrees_n", "degree_n", "degreesn", "degreen"},
    "y": {"y", "projection_y_coordinate"},
    "time": {"t", "time", "valid_time"},
}
KILOMETRES = ("km", "kilometer", "kilometers", "kilometre", "kilometres")


def packing(variable: Any) -> Packing:
    """Read the packing attributes in the variable's own type. Files often use another, and libraries miss those."""
    dtype = np.dtype(variable.dtype).newbyteorder("=")
    unsigned = dtype.kind == "i" and str(getattr(variable, "_Unsigned", "")).lower() == "true"
    held = np.dtype(f"u{dtype.itemsize}") if unsigned else dtype
    scale, offset = float(getattr(variable, "scale_factor", 1)), float(getattr(variable, "add_offset", 0))

    def stored(key: str, default: Any = ()) -> list[Any]:
        """Return an attribute's numbers as the variable would store them, less those that it cannot."""
        given = np.atleast_1d(getattr(variable, key, default))
        if given.dtype.kind not in "iuf":
            return []
        if key.startswith("valid") and given.dtype.kind == "f" and dtype.kind != "f":  # It is in unpacked units.
            return list(np.round((given.astype("f8") - offset) / scale, 2).tolist())
        with np.errstate(all="ignore"):
            cast = given.astype(dtype).view(held)
        return list(cast[(dtype.kind == "f") | (cast == given) | (cast.view(dtype) == given)].tolist())

    ends = [*stored("valid_min"), -math.inf * scale][0], [*stored("valid_max"), math.inf * scale][0]
    low, high = sorted(stored("valid_range") if len(stored("valid_range")) == 2 else ends)
    default = netCDF4.default_fillvals[dtype.str[1:]] if dtype.itemsize > 1 else ()  # Bytes have none.
    return Packing(held, scale, offset, (low, high), (*stored("_FillValue", default), *stored("missing_value")))


def unpacked(stored: Array, how: Packing) -> Array:
    """Return the physical values in float64, with NaN where they are missing."""
    held = stored.astype(how.dtype)
    attributes = {"scale_factor": np.float64(how.scale), "add_offset": np.float64(how.offset)}
    marked = {"missing_value": np.array(how.fill_values, how.dtype)} if how.fill_values else {}
    decoded = xarray.decode_cf(xarray.Dataset({"values": ("all", held.ravel(), attributes | marked)}))["values"]
    return np.where((held < how.valid[0]) | (held > how.valid[1]), np.nan, decoded.to_numpy().reshape(held.shape))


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


def _spacing(variable: Any, axis: int) -> "Array | None":
    """Return the first cell's outer edge and the step, if the coordinate is evenly spaced."""
    values = np.array(positions(variable, axis))
    if len(values) < 2:
        return None
    values = np.unwrap(values, period=360) if role(variable, axis) == "longitude" else values
    step = float(values[-1] - values[0]) / (len(values) - 1)
    even = np.abs(values - values[0] - step * np.arange(len(values))).max() < 0.05 * abs(step)
    return np.array([values[0] - step / 2, step]) if even else None


def _system(variable: Any, units: str) -> tuple[Any, float]:
    """Return the coordinate system of the variable's grid mapping, and the length of one of `units` in it."""
    name, group = str(getattr(variable, "grid_mapping", "")).partition(":")[0].strip(), variable.group()
    while name not in group.variables and group.parent:
        group = group.parent
    mapping = dict(vars(group.variables[name])) if name in group.variables else {}
    crs = pyproj.CRS.from_cf(mapping)
    if units in KILOMETRES:
        return crs.to_wkt(), 1000 / crs.axis_info[0].unit_conversion_factor
    return crs.to_wkt(), float(mapping.get("perspective_point_height", 1)) if units.startswith("rad") else 1.0


def described(variable: Any, order: tuple[int, ...]) -> dict[str, Any]:
    """Return the variable's place and units, as entries of `Metadata`. `order` is what `axes` returned."""
    rows, columns = (_spacing(variable, axis) for axis in order[-2:])
    kind, place = role(variable, order[-1]), None
    if rows is not None and columns is not None and kind in ("longitude", "x"):
        crs, unit = "EPSG:4326" if kind == "longitude" else None, 1.0
        with suppress(pyproj.exceptions.CRSError, KeyError):  # It has no grid mapping, or half of one.
            crs, unit = _system(variable, str(getattr(_coordinate(variable, order[-1]), "units", "")).lower())
        (left, across), (top, down) = (unit * columns).tolist(), (unit * rows).tolist()
        place = {"transform": (across, 0.0, left, 0.0, down, top)} | ({"crs": crs} if crs else {})
    wraps = columns is not None and kind == "longitude" and spans_globe(variable.shape[order[-1]], columns[1])
    bands = {"scales": [1.0], "units": [str(variable.units)]} if "units" in variable.ncattrs() else None
    lost = ("actual_range",) if "actual_range" in variable.ncattrs() else ()
    return {"georeferencing": place, "bands": bands, "wraps": wraps, "lost": lost}
