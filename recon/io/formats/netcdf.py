"""One variable of a NetCDF file, in its physical units. A result is a copy of that file with the variable replaced."""

import itertools
import math
import mmap
import os
import posixpath
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np

from recon.common import MAX_CHANNELS, STRIP_PIXELS, Advice, Array, InputError, Window
from recon.grids.casting import Storage
from recon.io.disk import allocate
from recon.io.frames import Rectilinear
from recon.io.raster import Limits, Metadata, Packing, Raster
from recon.version import __version__

try:
    import netCDF4

    from recon.io.formats import cf
except ImportError as error:
    raise InputError("NetCDF files need an extra. Install recon with it: pip install '.[netcdf]'.") from error

# These attributes name variables that only describe another.
HELPERS = ("coordinates", "bounds", "climatology", "ancillary_variables")
# While a variable has one of these attributes, the library rounds all that is written to it.
ROUNDING = ("least_significant_digit", "_Quantize")
SMALL_FILE = 2**24  # To check its end, a file of up to so many bytes is read and padded. A larger one is mapped.
# The library reads a little past the header, which may be past the end of a small file.
PADDING = b"\xff" * 2**16  # These bytes differ from the zeros that a file on disk gives past its end.


@dataclass(frozen=True)
class Variable:
    path: Path
    name: str
    axes: tuple[int, ...]  # The stored axes, in the order of pages, rows and columns.
    cells: Rectilinear | None = None  # It places a map even if that is unevenly spaced, and so has no transform.
    unread_mapping: str = ""  # The name of its grid mapping, if that cannot be read.

    def pieces(self, index: tuple[slice, ...], block: Array, stack: tuple[int, ...]) -> Iterator[Any]:
        """Yield the number, the window and a view of each page's part of a `block` that is stored at `index`."""
        *spans, rows, columns = (index[axis] for axis in self.axes)
        window: Window = (rows, columns)
        turned = block.transpose(self.axes)
        for page in np.ndindex(turned.shape[:-2]):
            place = tuple(span.start + step for span, step in zip(spans, page))
            yield int(np.ravel_multi_index(place, stack)), window, turned[page][..., None]


@contextmanager
def _opened(path: Path | str, mode: Literal["r", "r+"] = "r") -> Iterator[Any]:
    """Open a file by its absolute name, which the library never takes for an address."""
    with warnings.catch_warnings(), netCDF4.Dataset(os.path.abspath(path), mode) as file:  # noqa: PTH100
        warnings.simplefilter("ignore")  # The libraries warn of attributes that they cannot use.
        yield file


def _variables(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    yield from ((prefix + name, each) for name, each in group.variables.items())
    for name, inner in group.groups.items():
        yield from _variables(inner, f"{prefix}{name}/")


def _chosen(path: Path, file: Any, wanted: str | None) -> str:
    """Return the full name of the `wanted` variable, or else of the file's only image."""
    every = dict(_variables(file))
    images = [name for name, each in every.items() if each.ndim >= 2 and np.dtype(each.dtype).kind in "iuf"]
    if wanted:
        found = [name for name in images if name == wanted.strip("/")]
        found = found or [name for name in images if wanted.lower() in (name.lower(), every[name].name.lower())]
    else:
        listed = " ".join(str(getattr(each, key, "")) for each in every.values() for key in HELPERS)
        helpers = set(map(posixpath.basename, listed.split()))
        found = [name for name in images if every[name].name not in helpers and not name.endswith(("_bnds", "_bounds"))]
    if not images:
        raise InputError(f"{path} holds no variable of two or more dimensions.")
    if len(found) != 1:
        cause = f"has no one variable {wanted}" if wanted else "holds several variables"
        raise InputError(f"{path} {cause}. Name one of {', '.join(images)}, as in '{path}[{(found or images)[0]}]'.")
    return found[0]


def _last_values(file: Any) -> list[bytes]:
    file.set_auto_maskandscale(False)
    file.set_auto_chartostring(False)
    return [np.asarray(each[(-1,) * each.ndim]).tobytes() for each in file.variables.values() if each.size]


def _refuse_if_cut(path: Path, file: Any) -> None:
    """Refuse a NetCDF-3 file that is cut off.

    On disk, the library silently reads zeros past its end. In a buffer, it fails or reads the padding.
    So the file is opened both ways, and the last value of each variable is compared.
    """
    with path.open("rb") as stream:
        large = path.stat().st_size > SMALL_FILE
        content = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) if large else stream.read() + PADDING
    with suppress(OSError, RuntimeError, IndexError), netCDF4.Dataset("in memory", memory=content) as twin:
        if _last_values(twin) == _last_values(file):
            file.set_auto_maskandscale(True)
            return
    raise InputError(f"{path} is cut off. Copy or download it again.")


def _blocks(variable: Any) -> Iterator[tuple[slice, ...]]:
    """Return indices that cover the variable in whole chunks, so that no chunk is unpacked twice."""
    chunks = variable.chunking()
    sides = list(chunks) if isinstance(chunks, list) else [1] * variable.ndim
    for axis in reversed(range(variable.ndim)):
        sides[axis] = min(sides[axis] * max(STRIP_PIXELS // math.prod(sides), 1), variable.shape[axis])
    spans = ([slice(at, min(at + side, n)) for at in range(0, n, side)] for n, side in zip(variable.shape, sides))
    return itertools.product(*spans)


def _unpacked_type(packing: Packing) -> np.dtype[Any]:
    """Choose a type in which every stored number has a value of its own, and holes can be NaN."""
    unscaled = (packing.scale, packing.offset) == (1, 0)
    small = unscaled and (packing.dtype.itemsize <= 2 or packing.dtype == "f4")
    return np.dtype("f4" if small else "f8")


def pixel_count(path: Path, name: str | None = None) -> int:
    with _opened(path) as file:
        return math.prod(map(int, file[_chosen(path, file, name)].shape))


def read(path: Path, limits: Limits, name: str | None = None) -> Raster:
    with _opened(path) as file:
        if file.data_model.startswith("NETCDF3"):
            _refuse_if_cut(path, file)
        name = _chosen(path, file, name)
        variable = file[name]
        order, packing = cf.axes(variable), cf.packing(variable)
        source = Variable(path, name, order, cf.grid(variable, order), cf.unread_mapping(variable, order))
        *lengths, height, width = (variable.shape[axis] for axis in source.axes)
        stack = tuple(lengths)
        flagged = {"flag_values", "flag_masks"} & set(variable.ncattrs())
        is_enum = isinstance(variable.datatype, netCDF4.EnumType)
        limits.check(path, height, width, pages=math.prod(stack))
        pages = allocate((math.prod(stack), height, width, 1), _unpacked_type(packing), limits)
        labels = np.empty(0)
        variable.set_auto_maskandscale(False)
        for index in _blocks(variable):
            values = cf.unpacked(variable[index], packing)
            for number, window, piece in source.pieces(index, values, stack):
                pages[number][window] = piece
            if (flagged or is_enum) and len(labels) <= MAX_CHANNELS:
                labels = np.union1d(labels, values[np.isfinite(values)])
        # The variable holds classes if it is an enum, has `flag_masks`, or has only values among its `flag_values`.
        # A continuous quantity may have a few flags too, as snow cover has for cloud and night.
        listed = is_enum or "flag_masks" in flagged or np.isin(labels, getattr(variable, "flag_values", ())).all()
        metadata = Metadata(netcdf=source, packing=packing, labels=bool(listed and 0 < len(labels) <= MAX_CHANNELS))
        metadata = replace(metadata, **cf.described(variable, order, source.cells))
        # T marks a time axis, and Q an axis of unknown kind.
        letters = "".join("T" if cf.role(variable, axis) == "time" else "Q" for axis in source.axes[:-2])
        along = {number: cf.positions(variable, axis) for number, axis in enumerate(source.axes[:-2])}
        coordinates = {number: each for number, each in along.items() if each}
        return Raster(pages, metadata=metadata, stack=stack, stack_axes=letters, coordinates=coordinates)


def _replace_values(variable: Any, source: Variable, raster: Raster) -> None:
    """Pack and store only the values that have changed, so that the others come back bit for bit."""
    packing = cf.packing(variable)
    storage = Storage(packing.dtype, packing.valid, packing.fill_values)
    variable.set_auto_maskandscale(False)
    for index in _blocks(variable):
        stored = variable[index]
        values = np.empty(stored.shape)
        for number, window, piece in source.pieces(index, values, raster.stack):
            piece[:] = raster.pages[number][window]
        changed = np.isfinite(values) & (values != cf.unpacked(stored, packing))
        if changed.any():
            stored[changed] = storage.store((values[changed] - packing.offset) / packing.scale)[0].astype(stored.dtype)
            if isinstance(variable.datatype, netCDF4.EnumType):
                _store_members(variable, index, stored, changed)
            else:
                variable[index] = stored


def _store_members(variable: Any, index: tuple[slice, ...], stored: Array, changed: Array) -> None:
    """Store the changed runs of an enum. The library takes only its members, which its fill value need not be."""
    if not np.isin(stored[changed], list(variable.datatype.enum_dict.values())).all():
        advice = Advice("Give --classes, or write a TIFF.", ("--classes",))
        raise InputError(f"{variable.name} is an enum, which holds only its labels.", advice)
    start = index[-1].start
    for line in map(tuple, np.argwhere(changed.any(-1))):
        before = [span.start + step for span, step in zip(index, line)]
        for first, stop in np.flatnonzero(np.diff(changed[line], prepend=False, append=False)).reshape(-1, 2):
            variable[(*before, slice(start + first, start + stop))] = stored[line][first:stop]


def write(file: BinaryIO, raster: Raster, suffix: str) -> None:
    source: Variable = raster.metadata.netcdf
    with source.path.open("rb") as original:
        shutil.copyfileobj(original, file)
    file.flush()
    try:
        with _opened(file.name, "r+") as copy:
            variable = copy[source.name]
            line = f"recon {__version__}: filled the missing values of {source.name}"
            # The rounding attributes are taken off and the file is opened anew, so that nothing written is rounded.
            # `actual_range` goes for good, since the filled values may lie outside it.
            rounding = {key: variable.getncattr(key) for key in variable.ncattrs() if key.startswith(ROUNDING)}
            for key in (*rounding, "actual_range"):
                with suppress(AttributeError, RuntimeError):
                    variable.delncattr(key)
            earlier = np.ravel(copy.getncattr("history")).tolist() if "history" in copy.ncattrs() else []
            copy.setncattr("history", "\n".join([*(str(each).rstrip("\n") for each in earlier), line]))
        with _opened(file.name, "r+") as copy:
            _replace_values(copy[source.name], source, raster)
            copy[source.name].setncatts(rounding)
    except RuntimeError as error:
        raise OSError(f"the NetCDF library failed; the disk may be full ({error})") from error
    file.seek(0, os.SEEK_END)  # A compressed file may have shrunk.
