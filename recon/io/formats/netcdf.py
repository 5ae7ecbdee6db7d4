"""One variable of a NetCDF file, in its physical units. A result is a copy of that file with the variable replaced."""

import math
import os
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np
import scipy

from recon.common import Array, InputError, Window, strips
from recon.grids.casting import Storage
from recon.io.raster import Limits, Metadata, Packing, Raster, allocate, spans_globe

try:
    import netCDF4
except ImportError as error:
    raise InputError("NetCDF files need netCDF4. Install recon with its extra: pip install '.[netcdf]'.") from error

AXES = {  # what a coordinate's name, axis, standard name or units may be, in lower case
    "longitude": {"lon", "longitude", "degrees_east", "degree_east", "degrees_e", "degree_e"},
    "x": {"x", "projection_x_coordinate"},
    "latitude": {"lat", "latitude", "degrees_north", "degree_north", "degrees_n", "degree_n"},
    "y": {"y", "projection_y_coordinate"},
}
HELPERS = ("coordinates", "bounds", "climatology", "ancillary_variables")  # attributes that name other variables


@dataclass(frozen=True)
class Variable:
    path: Path
    name: str
    axes: tuple[int, ...]  # the stored ones, in the order of pages, rows and columns

    def index(self, page: tuple[int, ...], window: Window) -> tuple[Any, ...]:
        return tuple((*page, *window)[self.axes.index(axis)] for axis in range(len(self.axes)))

    def oriented(self, plane: Array) -> Array:
        return plane.T if self.axes[-2] > self.axes[-1] else plane


@contextmanager
def _opened(path: Path | str, mode: Literal["r", "r+"] = "r") -> Iterator[Any]:
    """By its absolute name, which the library never takes for an address."""
    with warnings.catch_warnings(), netCDF4.Dataset(os.path.abspath(path), mode) as file:  # noqa: PTH100
        warnings.simplefilter("ignore")  # of attributes that it cannot use
        yield file


def _variables(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    yield from ((prefix + name, each) for name, each in group.variables.items())
    for name, inner in group.groups.items():
        yield from _variables(inner, f"{prefix}{name}/")


def _chosen(path: Path, file: Any, wanted: str | None) -> str:
    every = dict(_variables(file))
    images = [name for name, each in every.items() if each.ndim >= 2 and np.dtype(each.dtype).kind in "iuf"]
    if wanted:
        found = [name for name in images if name == wanted.strip("/")]
        found = found or [name for name in images if wanted.lower() in (name.lower(), every[name].name.lower())]
    else:
        helpers = " ".join(str(getattr(each, key, "")) for each in every.values() for key in HELPERS).split()
        found = [name for name in images if every[name].name not in helpers and not name.endswith(("_bnds", "_bounds"))]
    if not images:
        raise InputError(f"{path} holds no variable of two or more dimensions.")
    if len(found) != 1:
        cause = f"has no one variable {wanted}" if wanted else "holds several variables"
        raise InputError(f"{path} {cause}. Name one of {', '.join(images)}, as in '{path}[{(found or images)[0]}]'.")
    return found[0]


def _refuse_if_cut(path: Path, file: Any) -> None:
    """The library reads what a classic file lacks as zeros. SciPy's reader knows two of its three kinds."""
    if not file.data_model.startswith("NETCDF3"):
        return
    cut = path.stat().st_size < sum(each.size * each.dtype.itemsize for each in file.variables.values())
    if not cut and file.data_model != "NETCDF3_64BIT_DATA":
        try:
            scipy.io.netcdf_file(path, mmap=True).close()
        except ValueError:
            cut = True
    if cut:
        raise InputError(f"{path} is cut off. Copy or download it again.")


def _coordinate(variable: Any, axis: int) -> Any:
    dimension = variable.get_dims()[axis]
    found = dimension.group().variables.get(dimension.name)
    return found if found is not None and found.ndim == 1 else None


def _role(variable: Any, axis: int) -> str | None:
    coordinate = _coordinate(variable, axis)
    words = [variable.dimensions[axis], *(getattr(coordinate, key, "") for key in ("axis", "standard_name", "units"))]
    return next((role for role, names in AXES.items() if names & {str(word).lower() for word in words}), None)


def _axes(variable: Any) -> tuple[int, ...]:
    """Rows run along y and columns along x, wherever the file has those. Else they are the last two."""
    roles = [_role(variable, axis) for axis in range(variable.ndim)]
    down, across = (
        [i for i, role in enumerate(roles) if role in pair] for pair in (("latitude", "y"), ("longitude", "x"))
    )
    plane = down + across if len(down) == len(across) == 1 else [variable.ndim - 2, variable.ndim - 1]
    return (*(axis for axis in range(variable.ndim) if axis not in plane), *plane)


def _spacing(variable: Any, axis: int) -> tuple[float, float] | None:
    """The first cell's outer edge and the step, if the coordinate is evenly spaced."""
    if (coordinate := _coordinate(variable, axis)) is None or len(coordinate) < 2 or coordinate.dtype is str:
        return None
    values = np.ma.filled(coordinate[:].astype("f8"), np.nan)
    values = np.unwrap(values, period=360) if _role(variable, axis) == "longitude" else values
    step = float(values[-1] - values[0]) / (len(values) - 1)
    even = np.abs(values - values[0] - step * np.arange(len(values))).max() < 0.05 * abs(step)
    return (float(values[0]) - step / 2, step) if even else None


def _packing(variable: Any) -> Packing:
    dtype = np.dtype(variable.dtype).newbyteorder("=")
    unsigned = dtype.kind == "i" and str(getattr(variable, "_Unsigned", "")).lower() == "true"
    held = np.dtype(f"u{dtype.itemsize}") if unsigned else dtype

    def stored(key: str, default: Any = ()) -> list[Any]:
        """As the library does, it passes over numbers that the variable's type cannot hold."""
        given = np.atleast_1d(getattr(variable, key, default))
        with np.errstate(all="ignore"):
            usable = given.dtype.kind in "iuf" and np.array_equal(given.astype(dtype), given)
            return list(given.astype(dtype).view(held).tolist()) if usable else []

    low, high = [*stored("valid_min"), -math.inf][0], [*stored("valid_max"), math.inf][0]
    low, high = stored("valid_range") if len(stored("valid_range")) == 2 else (low, high)
    fills = stored("_FillValue", netCDF4.default_fillvals[dtype.str[1:]]) + stored("missing_value")
    scale, offset = float(getattr(variable, "scale_factor", 1)), float(getattr(variable, "add_offset", 0))
    return Packing(held, scale, offset, (low, high), tuple(fills))


def _metadata(file: Any, variable: Any, source: Variable) -> Metadata:
    rows, columns = (_spacing(variable, axis) for axis in source.axes[-2:])
    role, place = _role(variable, source.axes[-1]), None
    if rows and columns and role:
        mapping = file.variables.get(str(getattr(variable, "grid_mapping", "")))
        crs = getattr(mapping, "crs_wkt", None) or getattr(mapping, "spatial_ref", None)
        crs = crs or ("EPSG:4326" if role == "longitude" else None)
        place = {"transform": (columns[1], 0.0, columns[0], 0.0, rows[1], rows[0])} | ({"crs": crs} if crs else {})
    units = getattr(variable, "units", None)
    return Metadata(
        netcdf=source,
        packing=_packing(variable),
        georeferencing=place,
        bands={"scales": [1.0], "units": [str(units)]} if units else None,
        wraps=role == "longitude" and columns is not None and spans_globe(variable.shape[source.axes[-1]], columns[1]),
        lost=("actual_range",) * ("actual_range" in variable.ncattrs()),
    )


def _unpacked_type(packing: Packing) -> np.dtype[Any]:
    """One in which every stored number has a value of its own, and holes can be NaN."""
    plain = (packing.scale, packing.offset) == (1, 0)
    small = plain and (packing.dtype.itemsize <= 2 or packing.dtype == "f4")
    return np.dtype("f4" if small else "f8")


def _values(variable: Any, index: tuple[Any, ...], packing: Packing) -> Array:
    """The library says what is missing. It would unpack in the type of the attributes, which may lose digits."""
    variable.set_auto_maskandscale(True)
    missing = np.ma.getmaskarray(variable[index])
    variable.set_auto_maskandscale(False)
    return np.where(
        missing, np.nan, variable[index].astype(packing.dtype).astype("f8") * packing.scale + packing.offset
    )


def read(path: Path, limits: Limits, name: str | None = None) -> Raster:
    with _opened(path) as file:
        _refuse_if_cut(path, file)
        name = _chosen(path, file, name)
        variable = file[name]
        source, packing = Variable(path, name, _axes(variable)), _packing(variable)
        *stack, height, width = (variable.shape[axis] for axis in source.axes)
        limits.check(path, height, width, pages=math.prod(stack))
        pages = allocate((math.prod(stack), height, width, 1), _unpacked_type(packing), limits)
        for page, number in zip(pages, np.ndindex(*stack)):
            for window in strips(page.shape):
                page[window] = source.oriented(_values(variable, source.index(number, window), packing))[..., None]
        letters = "".join("T" if "time" in variable.dimensions[axis].lower() else "Q" for axis in source.axes[:-2])
        return Raster(pages, metadata=_metadata(file, variable, source), stack=tuple(stack), stack_axes=letters)


def _replace_values(variable: Any, source: Variable, raster: Raster) -> None:
    packing = _packing(variable)
    storage = Storage(packing.dtype, packing.valid, packing.fill_values)
    variable.set_auto_maskandscale(False)
    for page, number in zip(raster.pages, np.ndindex(raster.stack)):
        for window in strips(page.shape):
            index, values = source.index(number, window), source.oriented(page[window][..., 0]).astype("f8")
            old, left = variable[index], ~np.isfinite(values)
            same = (old.astype(packing.dtype) * np.float64(packing.scale) + packing.offset) == values
            stored = storage.store(np.where(left, 0, (values - packing.offset) / packing.scale))[0]
            marked = ~np.isfinite(old) | np.isin(old.astype(packing.dtype), packing.fill_values)
            variable[index] = np.where(left | (same & ~marked), old, stored.astype(old.dtype))
    if "actual_range" in variable.ncattrs():
        variable.delncattr("actual_range")


def write(file: BinaryIO, raster: Raster, suffix: str) -> None:
    source: Variable = raster.metadata.netcdf
    with source.path.open("rb") as original:
        shutil.copyfileobj(original, file)
    file.flush()
    try:
        with _opened(file.name, "r+") as copy:
            _replace_values(copy[source.name], source, raster)
    except RuntimeError as error:
        raise OSError(f"the NetCDF library failed; the disk may be full ({error})") from error
