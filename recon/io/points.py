"""Point tables: which columns mean what, and the grid that the points fall on."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from recon.common import Array, InputError
from recon.grids.masked import MaskedImage
from recon.io import atomic
from recon.io.masks import Input
from recon.io.raster import Limits, Metadata, Placement, Raster
from recon.io.table import Table, plain_name, read_table

NORTHWARD = ("northing", "north", "lat", "latitude", "hochwert")
NAMES = {
    "x": ("x", "col", "column", "easting", "east", "lon", "long", "lng", "longitude", "rechtswert"),
    "y": ("y", "row", *NORTHWARD),
    "r": ("r", "red"),
    "g": ("g", "green"),
    "b": ("b", "blue"),
    "value": ("value", "val", "z", "intensity", "height", "elevation", "depth", "grey", "gray"),
    "sigma": ("sigma", "sd", "std", "stddev", "error", "err", "uncertainty"),
}
ROLES = {name: role for role, names in NAMES.items() for name in names}
COUNTERS = ("", "id", "index", "no", "nr", "n", "point", "unnamed: 0")
BY_COUNT = {
    3: ("x", "y", "value"),
    4: ("x", "y", "value", "sigma"),
    5: ("x", "y", "r", "g", "b"),
    6: ("x", "y", "r", "g", "b", "sigma"),
}
MAX_GRID = 10**8  # pixels; the grid of a table is held in memory
UNASKED_GRID = 4 * 10**6  # pixels up to which a grid is made from few points, with no size given


@dataclass(frozen=True)
class Gridding:
    size: tuple[int, int] | None = None  # width, height
    pixel_size: tuple[float, ...] | None = None
    extent: tuple[float, ...] | None = None  # least x, least y, largest x, largest y
    y_up: bool = False
    columns: tuple[str, ...] | None = None
    encoding: str | None = None


def _role(name: str) -> str | None:
    """Also of names with a unit after them, as `x_mm`."""
    return ROLES.get(name) or (
        ROLES.get(match[1]) if (match := re.fullmatch(r"(\w+?)[_ /]+(px|[nµumck]?m|ft|deg)", name)) else None
    )


def _chosen(table: Table, wanted: tuple[str, ...], used: list[int]) -> dict[str, int]:
    """`wanted` lists the x, y and value columns by name or number or, without a header, each column's role."""
    names, header = [plain_name(each) for each in wanted], [plain_name(each) for each in table.header or ()]
    numbers = [header.index(name) if name in header else int(name) - 1 if name.isdigit() else -1 for name in names]
    if all(0 <= number < len(table.columns) for number in numbers) and len(numbers) in BY_COUNT:
        return dict(zip(BY_COUNT[len(numbers)], numbers))
    roles = {ROLES[name]: column for name, column in zip(names, used) if name in ROLES}
    if not table.header and any(set(roles) == set(each) for each in BY_COUNT.values()):
        return roles
    have = ", ".join(table.label(column) for column in used)
    raise InputError(
        f"--columns {','.join(wanted)} does not pick x, y and the values from {table.path}, which has {have}."
    )


def _roles(table: Table, wanted: tuple[str, ...] | None) -> dict[str, int]:
    used = [index for index, cells in enumerate(table.columns) if any(map(str.strip, cells))]
    if len(used) < 3:
        raise InputError(f"{table.path} has only {len(used)} columns with data. It needs x, y and a value.")
    if wanted:
        return _chosen(table, wanted, used)
    names = {index: plain_name(table.header[index]) if table.header else "?" for index in used}
    named = {role: [index for index in used if _role(names[index]) == role] for role in NAMES}
    used = [index for index in used if names[index] not in COUNTERS]
    if not any(named[role] for role in "xy"):
        if len(used) in (3, 5) or (len(used) in BY_COUNT and _ends_in_sigma(table, used, named)):
            return dict(zip(BY_COUNT[len(used)], used))
    else:
        others = [index for index in used if _role(names[index]) in (None, "r", "g", "b")]
        exact = {role: [i for i in found if names[i] == role] or found for role, found in named.items()}
        exact["value"] = exact["value"] or others
        roles = ["x", "y", *("rgb" if all(exact[each] for each in "rgb") else ["value"])] + ["sigma"] * bool(
            exact["sigma"]
        )
        if all(len(exact[role]) == 1 for role in roles):
            return {role: exact[role][0] for role in roles}
    have = ", ".join(table.label(column) for column in names)
    raise InputError(
        f"Cannot tell which of {have} in {table.path} are x, y and the value. Name or number them with --columns."
    )


def _ends_in_sigma(table: Table, used: list[int], named: dict[str, list[int]]) -> bool:
    """Not if the first column counts the rows, nor if the last may be the decimals after an unquoted comma."""
    if table.header:
        return named["sigma"] == used[-1:]
    counted = np.all(np.diff(table.numbers(used[0])) == 1)
    decimals = table.separator == "," and all(
        cell.strip().isdigit() for column in used[-2:] for cell in table.columns[column]
    )
    return not counted and not decimals


def _cells(path: Path, x: Array, y: Array, gridding: Gridding, y_up: bool) -> tuple[Array, Array, Placement | None]:
    """Each point's column and row, the grid's width and height, and where it lies."""
    places, size = np.stack([x, y]), gridding.size and np.array(gridding.size)
    low, high = places.min(1), places.max(1)
    if gridding.pixel_size is None and gridding.extent is None:
        if np.all(places == np.round(places)):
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
            step = np.where(high > low, high - low, 1) / np.maximum(np.subtract(gridding.size or 1, 1), 1)
        size = np.floor((high - low) / step + 0.5) + 1 if size is None else size
        low, high = low - step / 2, high + step / 2
    corner, step = np.array([low[0], high[1] if y_up else low[1]]), step * (1, -1 if y_up else 1)
    along = (places - corner[:, None]) / step[:, None]
    along[np.abs(along - size[:, None]) < 1e-9] -= 0.5  # the far edge belongs to the last pixel
    return np.floor(along), size, Placement(*corner.tolist(), *step.tolist())


def read_points(path: Path, gridding: Gridding, nodata: tuple[float, ...] | None, limits: Limits) -> Input:
    """Points in one pixel are averaged, and the pixel weighs as much as they do together (Eq. 57, 58)."""
    table = read_table(
        path,
        gridding.encoding,
        frozenset(ROLES) | {plain_name(each) for each in gridding.columns or () if not each.isdigit()},
    )
    roles = _roles(table, gridding.columns)
    used = ", ".join(f"{role} from {table.label(column)}" for role, column in roles.items())
    try:
        data = {role: table.numbers(column) for role, column in roles.items()}
    except InputError as error:
        if table.header or gridding.columns:
            raise
        raise InputError(f"{error} With no header, recon takes {used}; --columns picks others.") from error
    values = np.column_stack([data[role] for role in ("r", "g", "b", "value") if role in data])
    present = np.isfinite(values).all(1) & ~(
        np.all(values == np.resize(nodata, values.shape[1]), axis=1) if nodata else np.False_
    )
    for role in data.keys() & {"x", "y", "sigma"}:
        if (bad := present & ~(np.isfinite(data[role]) & ((data[role] > 0) | (role != "sigma")))).any():
            raise table.error(
                int(bad.argmax()), f"{table.label(roles[role])} needs a {'positive ' * (role == 'sigma')}number."
            )
    if not present.any():
        raise InputError(f"{path} holds no point with a value.")
    y_up = gridding.y_up or bool(table.header and plain_name(table.header[roles["y"]]).startswith(NORTHWARD))
    cells, size, placement = _cells(path, data["x"][present], data["y"][present], gridding, y_up)
    width, height = map(int, size)
    limits.check(path, height, width)
    if width * height > MAX_GRID:
        raise InputError(f"{path} would need a grid of {width} x {height} pixels; the limit for a table is {MAX_GRID}.")
    inside = np.all((cells >= 0) & (cells < size[:, None]), axis=0)
    flat = (cells[1, inside] * width + cells[0, inside]).astype(int)
    sigma = data.get("sigma", np.ones(len(values)))[present][inside]
    typical = float(np.median(sigma)) if len(sigma) else 1.0
    weights = np.clip((typical / sigma) ** 2, 1e-8, 1e8)
    total = np.bincount(flat, weights, width * height)
    sums = np.column_stack([np.bincount(flat, weights * each, width * height) for each in values[present][inside].T])
    page = (sums / np.where(total > 0, total, np.nan)[:, None]).reshape(height, width, -1)
    left_out = {"without a value": np.sum(~present), "outside the grid": np.sum(~inside)}
    way = "up" if y_up else "down (a map needs --y-up)" if placement else "down"
    notes = [f"Read {len(flat)} points into {width} x {height} pixels, y {way}: {used}."]
    notes += [f"Left out {count} points {why}." for why, count in left_out.items() if count]
    masked = MaskedImage(page, weight=total.reshape(height, width).astype("f4"))
    raster = Raster([page], metadata=Metadata(placement=placement))
    return Input(raster, [masked], ("the lack of a point",), tuple(notes), typical if "sigma" in data else None)


def write_points(path: Path, page: Array, known: Array) -> None:
    if page.shape[2] not in (1, 3):
        raise InputError(f"{path}: a table holds grey or RGB values, not {page.shape[2]} channels.")
    separator = {".csv": ",", ".tsv": "\t"}.get(path.suffix.lower(), " ")
    rows, columns = np.nonzero(known)
    with atomic.writing(path) as file:
        header = separator.join(BY_COUNT[2 + page.shape[2]])
        np.savetxt(file, np.column_stack([columns, rows, page[known]]), "%.10g", separator, header=header, comments="")
