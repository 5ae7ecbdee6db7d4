"""Reading and writing tables of points, and finding the role of each column."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from recon.common import Advice, Array, InputError, Message
from recon.grids.masked import MaskedImage
from recon.io import atomic
from recon.io.gridding import Gridding, grid_points
from recon.io.holes import Input
from recon.io.nodata import Nodata, unmarked
from recon.io.raster import Limits, Metadata, Raster, spans_globe
from recon.io.table import Table, plain_name, read_table

NORTHWARD = ("northing", "north", "lat", "latitude", "hochwert")  # A column with such a name grows upwards.
NAMES = {  # A header may give each role any of these names.
    "x": ("x", "col", "column", "easting", "east", "lon", "long", "lng", "longitude", "rechtswert"),
    "y": ("y", "row", *NORTHWARD),
    "r": ("r", "red"),
    "g": ("g", "green"),
    "b": ("b", "blue"),
    "value": ("value", "val", "z", "intensity", "height", "elevation", "depth", "grey", "gray"),
    "sigma": ("sigma", "sd", "std", "stddev", "error", "err", "uncertainty"),
}
ROLES = {name: role for role, names in NAMES.items() for name in names}
COUNTERS = ("", "id", "index", "no", "nr", "n", "point", "unnamed: 0")  # Such columns only number the rows.
BY_COUNT = {  # Columns without telling names take these roles, by how many there are.
    3: ("x", "y", "value"),
    4: ("x", "y", "value", "sigma"),
    5: ("x", "y", "r", "g", "b"),
    6: ("x", "y", "r", "g", "b", "sigma"),
}
# These patterns are also sought as words within longer names.
WORDS = {"x": "x|easting|longitude|lon|lng|rechtswert", "y": "y|northing|latitude|lat|hochwert"}
LONGITUDES = "lon|long|lng|longitude"


def _has_word(name: str, words: str) -> bool:
    """Whether `name` holds one of the `words`. Capitals part words too: POINT_X, decimalLatitude, UTM Easting 33N."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name).lower()
    return bool(re.search(rf"(?<![a-z])({words})(coord|pos|\b|(?![a-z]))", spaced))


def _role(name: str) -> str | None:
    """Return the role that a column's name gives it. The name may end in a unit, as `x_mm` does."""
    match = re.fullmatch(r"(\w+?)[_ /]+(px|[nµumck]?m|ft|deg)", name)
    return ROLES.get(name) or (ROLES.get(match[1]) if match else None)


def _chosen(table: Table, wanted: tuple[str, ...], used: list[int]) -> dict[str, int]:
    """Apply --columns. It lists x, y and the values by name or number or, without a header, each column's role."""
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
    """Return the column of each role."""
    used = [index for index, cells in enumerate(table.columns) if any(map(str.strip, cells))]
    if len(used) < 3:
        raise InputError(f"{table.path} has only {len(used)} columns with data. It needs x, y and a value.")
    if wanted:
        return _chosen(table, wanted, used)
    names = {index: plain_name(table.header[index]) if table.header else "?" for index in used}
    named = {role: [index for index in used if _role(names[index]) == role] for role in NAMES}
    for axis in "xy" if table.header else "":
        named[axis] = named[axis] or [i for i in used if _has_word((table.header or [])[i], WORDS[axis])]
    used = [index for index in used if names[index] not in COUNTERS]
    if not any(named[role] for role in "xy"):
        if len(used) in (3, 5) or (len(used) in BY_COUNT and _ends_in_sigma(table, used, named)):
            return dict(zip(BY_COUNT[len(used)], used))
    else:
        places = named["x"] + named["y"]
        others = [i for i in used if _role(names[i]) in (None, "r", "g", "b") and i not in places]
        # A column that has the role's own name wins over one that has a synonym.
        exact = {role: [i for i in found if names[i] == role] or found for role, found in named.items()}
        exact["value"] = exact["value"] or others
        roles = ["x", "y", "r", "g", "b"] if all(exact[each] for each in "rgb") else ["x", "y", "value"]
        if exact["sigma"]:
            roles.append("sigma")
        if all(len(exact[role]) == 1 for role in roles):
            return {role: exact[role][0] for role in roles}
    have = ", ".join(table.label(column) for column in names)
    raise InputError(
        f"Cannot tell which of {have} in {table.path} are x, y and the value.",
        Advice("Name or number them with --columns.", ("--columns",)),
    )


def _ends_in_sigma(table: Table, used: list[int], named: dict[str, list[int]]) -> bool:
    """Whether the last column is sigma. Without a header, it is unless there is a sign of another reading."""
    if table.header:
        return named["sigma"] == used[-1:]
    first_counts_rows = np.all(np.diff(table.numbers(used[0])) == 1)
    last_are_whole = all(cell.strip().isdigit() for column in used[-2:] for cell in table.columns[column])
    may_be_decimal_comma = table.separator == "," and last_are_whole
    return not first_counts_rows and not may_be_decimal_comma


def _is_total(table: Table, data: dict[str, Array]) -> Array:
    """Mark the rows that are labelled as totals, and the last row if its place and value are the others' sums."""
    totals = table.labelled_totals()
    columns = np.array([each for role, each in data.items() if role != "sigma"])
    totals[-1] |= len(totals) > 3 and np.allclose(np.nansum(columns[:, :-1], axis=1), columns[:, -1], 1e-9, 0)
    return totals


def _georeferenced(path: Path, x: Array, gridding: Gridding, longitudes: bool) -> tuple[Array, Any]:
    """Return x and the coordinate system, if there is one. Longitudes are shifted so as not to jump at 180°."""
    crs = None
    if gridding.crs:
        from recon.io.formats.gdal import coordinate_system

        crs = coordinate_system(gridding.crs)
        if longitudes and not crs.is_geographic and np.all(np.abs(x) <= 360):
            raise InputError(
                f"{path} holds longitudes, but --crs {gridding.crs} is projected. Perhaps it is EPSG:4326."
            )
        if crs.is_geographic and np.any(np.abs(x) > 360):
            raise InputError(f"--crs {gridding.crs} is in degrees, but {path} has an x of {np.abs(x).max():g}.")
    if len(x) and (crs.is_geographic if crs else longitudes) and np.all(np.abs(x) <= 360):
        if gridding.extent:
            return gridding.extent[0] + (x - gridding.extent[0]) % 360 if gridding.extent[2] > 180 else x, crs
        # The narrowest range of longitudes wins, and the given one if they differ only by rounding.
        return min((x, x % 360, (x + 180) % 360 - 180), key=lambda each: np.ptp(each) + 1e-6 * (each is not x)), crs
    return x, crs


def read_points(path: Path, gridding: Gridding, nodata: Nodata, limits: Limits) -> Input:
    names = frozenset(ROLES) | {plain_name(each) for each in gridding.columns or () if not each.isdigit()}
    table = read_table(path, gridding.encoding, names)
    roles = _roles(table, gridding.columns)
    used = ", ".join(f"{role} from {table.label(column)}" for role, column in roles.items())
    try:
        data = {role: table.numbers(column) for role, column in roles.items()}
    except InputError as error:
        if table.header or gridding.columns:
            raise
        advice = Advice(f"With no header, recon takes {used}; --columns picks others.", ("--columns",))
        raise InputError(error.cause, *error.advice, advice) from error
    values = np.column_stack([data[role] for role in ("r", "g", "b", "value") if role in data])
    totals = _is_total(table, data)
    present = np.isfinite(values).all(1) & ~totals
    for each in nodata:
        present &= ~np.all(values == np.resize(each, values.shape[1]), axis=1)
    for role in sorted(data.keys() & {"x", "y", "sigma"}):
        valid = np.isfinite(data[role]) & ((data[role] > 0) | (role != "sigma"))
        bad = present & ~valid
        if bad.any():
            kind = "positive number" if role == "sigma" else "number"
            raise table.error(int(bad.argmax()), f"{table.label(roles[role])} needs a {kind}.")
    across, down = (table.header[roles[axis]] if table.header else "" for axis in "xy")
    gridding = replace(gridding, y_up=gridding.y_up or bool(gridding.crs) or _has_word(down, "|".join(NORTHWARD)))
    x, crs = _georeferenced(path, data["x"][present], gridding, _has_word(across, LONGITUDES))
    sigma = data.get("sigma", np.ones(len(values)))[present]
    grid = grid_points(path, x, data["y"][present], values[present], sigma, gridding, limits)
    height, width = grid.weight.shape
    way = "up" if gridding.y_up else "down (a map needs --y-up)" if grid.placement else "down"
    left_out = {
        "points without a value": np.sum(~present & ~totals),
        "points outside the grid": grid.outside,
        "rows of totals": totals.sum(),
        "rows of numbers in comments": table.commented,
    }
    notes = [f"Read {len(x) - grid.outside} points into {width} x {height} pixels, y {way}: {used}."]
    notes += [f"Left out {count} {what}." for what, count in left_out.items() if count]
    masked = MaskedImage(grid.means, weight=grid.weight)
    wraps = bool(crs and crs.is_geographic and grid.placement and spans_globe(width, grid.placement.step_x))
    metadata = Metadata(placement=grid.placement, georeferencing=crs and {"crs": crs}, wraps=wraps)
    raster = Raster([grid.means], metadata=metadata)
    noise = grid.noise if "sigma" in data else None
    return Input(raster, [masked], ("the lack of a point",), (*map(Message, notes), *unmarked(masked)), noise)


def write_points(path: Path, page: Array, known: Array) -> None:
    if page.shape[2] not in (1, 3):
        raise InputError(f"{path}: a table holds grey or RGB values, not {page.shape[2]} channels.")
    separator = {".csv": ",", ".tsv": "\t"}.get(path.suffix.lower(), " ")
    rows, columns = np.nonzero(known)
    with atomic.writing(path) as file:
        header = separator.join(BY_COUNT[2 + page.shape[2]])
        np.savetxt(file, np.column_stack([columns, rows, page[known]]), "%.10g", separator, header=header, comments="")
