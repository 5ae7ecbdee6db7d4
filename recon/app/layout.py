"""Deciding what the axes of a user's array are: by their names, by `channel_axis`, or by its shape and holes."""

import math
from typing import Any

import numpy as np

from recon.app.arrays import numeric
from recon.common import MAX_CHANNELS, InputError, warning
from recon.io.axes import FEW, Axes, is_like_a_stack, is_plainly_a_stack, lacks_whole_spectra, missing
from recon.options import Settings

# An axis of a `DataArray` has the role whose words hold its name, or its coordinate's axis, standard name or units.
ROLES = {
    "time": {"time", "t", "valid_time", "date", "frame", "year", "month", "day", "dayofyear", "hour", "season"},
    "depth": {"depth", "z", "lev", "level", "plev", "height_above_ground", "altitude", "pressure"},
    "channel": {"band", "bands", "channel", "channels", "c", "rgb", "wavelength", "variable"},
    "space": {
        *("x", "y", "lat", "lon", "latitude", "longitude", "rlat", "rlon", "easting", "northing", "nx", "ny"),
        *("row", "rows", "col", "cols", "column", "columns", "south_north", "west_east"),
        *("degrees_north", "degrees_east", "projection_x_coordinate", "projection_y_coordinate"),
    },
}
FOR_THE_PLANE = ("space", None, "depth", "time", "channel")  # Rows and columns are taken from these, in this order.


def _roles(image: Any) -> list[str | None]:
    """Return each axis's key in `ROLES`, or None if it has no known role. An array without names has no entries."""

    def role(name: Any) -> str | None:
        coordinate = image[name]
        if coordinate.dtype.kind in "Mm":
            return "time"
        words = (name, *(coordinate.attrs.get(key) for key in ("axis", "standard_name", "units")))
        return next((role for word in words for role, known in ROLES.items() if str(word).lower() in known), None)

    return [role(name) for name in getattr(image, "dims", ())]


def _named(shape: tuple[int, ...], roles: list[str | None], settings: Settings) -> Axes:
    """Read axes of which some have a known role. Those of space are never channels."""
    last = len(shape) - 1
    if settings["channel_axis"] != "auto":
        channel = Axes.stated("The image", shape, settings["channel_axis"]).channel
        if channel is not None and roles[channel] == "space":
            raise InputError(f"`channel_axis` is {channel}, but by its name that axis of the image runs through space.")
    elif "channel" in roles:
        channel = roles.index("channel")
    else:  # A last axis of unknown kind counts channels, as in a plain array, unless it is needed for another role.
        is_spare = roles[last] is None and roles.count("space") + roles.count(None) > 2
        is_only_stack = bool(settings["series"]) and len(shape) == 3
        channel = last if is_spare and not is_only_stack and shape[last] <= MAX_CHANNELS else None
    others = (axis for axis in range(len(shape)) if axis != channel)
    plane = sorted(others, key=lambda axis: (FOR_THE_PLANE.index(roles[axis]), -axis))[:2]
    return Axes(shape, tuple(sorted(plane)), channel)


def _cube(image: Any, mask: Any, settings: Settings) -> Axes:
    """Read three axes without names, of which the last is long. It counts channels unless it is plainly a width."""
    values = np.asanyarray(image)
    shape, marks = values.shape, np.zeros((), bool) if mask is None else numeric("mask", mask)
    if marks.shape == shape[:2]:
        return Axes.of(shape, 2)
    holes = (missing(each, settings["nodata"]) for each in values)
    if marks.shape == shape:
        holes = (own | marked.astype(bool) for own, marked in zip(holes, marks))
    if lacks_whole_spectra(holes) and (shape[2] <= MAX_CHANNELS or not is_like_a_stack(shape)):
        # A spectrum that is too long for channels becomes a series of pages.
        return Axes.of(shape, 2) if shape[2] <= MAX_CHANNELS else Axes(shape, (0, 1))
    stacked = is_plainly_a_stack(shape) or marks.shape == shape[1:]
    reading = f"{shape[0]} pages" if stacked else f"{shape[2]} channels"
    advice = "Give `channel_axis`: -1 or 0 for channels that come last or first, or None for a stack."
    warning(f"the image of shape {shape} is read as {reading}. {advice}").log()
    return Axes.of(shape, None if stacked else 2)


def axes_of(image: Any, mask: Any, settings: Settings) -> Axes:
    shape, roles = numeric("image", image).shape, _roles(image)
    stated, series = settings["channel_axis"] != "auto", settings["series"]
    if shape and all(shape):
        if len(shape) > 2 and any(roles):
            return _named(shape, roles, settings)
        if stated:
            return Axes.stated("The image", shape, settings["channel_axis"])
        if series and len(shape) in (3, 4):
            return Axes.of(shape, 3 if len(shape) == 4 else None)
        if not series and len(shape) == 3:
            return _cube(image, mask, settings) if shape[2] > FEW else Axes.of(shape, 2)
        if not series and len(shape) < 3:
            return Axes.of(shape, None)
    if series:
        raise InputError(f"A series has the shape (pages, height, width[, channels]), not {shape}.")
    advice = " For a stack, give `series=True` or `channel_axis`." if len(shape) > 3 else ""
    raise InputError(f"The image must have the shape (height, width[, channels]), not {shape}.{advice}")


def series_of(image: Any, axes: Axes) -> tuple[list[list[int]], dict[int, float]]:
    """Group the pages' numbers into series, and give each page its time or depth if the array has one.

    A series runs along time if there is such an axis, or else along the longest.
    """
    if not axes.pages:
        return [[0]], {}
    roles = _roles(image) or [None] * len(axes.shape)
    along = max(axes.pages, key=lambda axis: (axes.shape[axis] > 1, roles[axis] == "time", axes.shape[axis]))
    numbers = np.arange(math.prod(axes.stack)).reshape(axes.stack)
    lines = np.moveaxis(numbers, axes.pages.index(along), -1).reshape(-1, axes.shape[along]).tolist()
    if not hasattr(image, "dims"):
        return lines, {}
    values = np.asarray(image[image.dims[along]])
    if hasattr(values[0], "calendar"):  # These are cftime's dates, which NumPy holds as objects.
        values = np.array([each.total_seconds() for each in values - values[0]])
    positions = values.astype("f8").tolist() if values.dtype.kind in "iufMm" else []
    return lines, {page: position for line in lines for page, position in zip(line, positions)}
