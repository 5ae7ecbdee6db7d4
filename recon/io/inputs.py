"""Opening an input of either kind: an image or a table of points."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from recon.common import InputError, Message, warning
from recon.io import atomic, cubes, formats, table
from recon.io.axes import ChannelAxis
from recon.io.gridding import Gridding
from recon.io.holes import Input, Marking, find_holes
from recon.io.points import read_points
from recon.io.raster import Limits, Raster, in_colours, rows_like
from recon.options import Settings

SPREADSHEETS = (".xlsx", ".xls", ".ods", ".numbers")  # These are refused, with advice.


def is_table(path: Path) -> bool:
    """Tell a table by its suffix. ArcGIS names its ASCII grids .txt too, but they start with "ncols"."""
    if path.suffix.lower() == ".txt" and path.is_file():
        with suppress(OSError), path.open("rb") as file:
            return file.read(5).lower() != b"ncols"
    return path.suffix.lower() in table.SUFFIXES


def open_input(
    path: Path, marking: Marking, gridding: Gridding, limits: Limits, classes: bool | None = False,
    like: Raster | None = None, channel_axis: ChannelAxis = "auto", inks: bool = False,
) -> Input:  # fmt: skip
    """Read an image or a table, and find its holes. An image's axes and rows are turned as those of `like` are.

    With `classes`, a palette's indices are kept. None keeps them if the raster is georeferenced.
    With `inks`, CMYK is kept.
    """
    if path.suffix.lower() in SPREADSHEETS:
        raise InputError(f"{path} is a spreadsheet. Save it as CSV.")
    if is_table(path):
        if marking.drawn or marking.grow:
            raise InputError(f"{path} is a table of points; --mask, --hole and --grow apply to images.")
        if channel_axis != "auto":
            raise InputError(f"{path} is a table of points; --channel-axis applies to NPY files.")
        return read_points(path, gridding, marking.nodata, limits)
    if gridding.crs:
        raise InputError(f"{path} is an image; --crs applies to tables of points.")
    notes: tuple[Message, ...] = ()
    if like:
        raster = rows_like(cubes.read_beside(path, limits, like), like)
    else:
        raster, notes = cubes.read_image(path, limits, channel_axis, marking.nodata, marking.mask, marking.invert, inks)
    indexed = bool(raster.metadata.georeferencing) if classes is None else classes
    given = find_holes(path, raster if indexed else in_colours(raster), marking, limits)
    if raster.metadata.netcdf and (name := raster.metadata.netcdf.unread_mapping):
        notes += (warning(f"the grid mapping {name} of {path} is absent or incomplete, so its system is unknown."),)
    if replace(gridding, classes=None, period=None) != Gridding():
        notes += (warning("this is an image, so the options for tables do not apply."),)
    return replace(given, notes=(*given.notes, *notes))


def open_as_asked(path: Path, settings: Settings, classes: bool | None = False, inks: bool = False) -> Input:
    marking = Marking(settings["mask"], settings["invert_mask"], settings["grow"], settings["nodata"], settings["hole"])
    marking = replace(marking, in_series=bool(settings["series"]), classes=bool(settings["classes"]))
    gridding, limits = Gridding.of(settings), Limits.of(settings)
    return open_input(path, marking, gridding, limits, classes, channel_axis=settings["channel_axis"], inks=inks)


def _natural(path: Path) -> tuple[list[str | int], str]:
    """Return a sort key by which day9 comes before Day10."""
    pieces = re.split(r"(\d+)", path.name.casefold())
    return [int(each) if index % 2 else each for index, each in enumerate(pieces)], path.name


def in_folder(folder: Path) -> list[Path]:
    """List a folder's own images and tables, in natural order. Text files beside images are taken for notes."""
    with atomic.os_errors("read", folder):
        entries = sorted(folder.iterdir(), key=_natural)
    tables = [each for each in entries if is_table(each) and each.is_file() and not each.name.startswith(".")]
    found = [each for each in entries if formats.is_image(each) or (each.suffix.lower() != ".txt" and each in tables)]
    return found or tables
