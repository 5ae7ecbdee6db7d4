"""The files that a fill writes: their types, their metadata, and the arrays that receive the result."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recon.app.fill.output import Output
from recon.app.fill.task import Task
from recon.common import Grid, InputError, Message, strips, warning
from recon.grids.casting import Storage, convert
from recon.grids.mapped import mapped
from recon.io import formats
from recon.io.disk import allocate
from recon.io.formats import microscopy
from recon.io.formats.sidecars import sidecars
from recon.io.holes import TRANSPARENCY, Input
from recon.io.inputs import is_table
from recon.io.nodata import is_picture, storage
from recon.io.raster import Limits, Metadata, Raster, opaque_value
from recon.model.report import Report

LEAST_SPAN = 16  # A table's values are rounded for a picture format only if they span this many whole numbers.


def _output_type(task: Task, given: Input, messages: list[Message]) -> np.dtype[Any]:
    """The result's type: the user's choice, else the input's. A table gets the plainest that suits its values."""
    if task.settings["dtype"] or not is_table(task.source):
        return np.dtype(task.settings["dtype"] or given.raster.dtype)
    values, chosen = given.raster.array(), formats.for_output(task.output)
    values = values[np.isfinite(values)]
    if chosen.holds(np.dtype("f4")):
        rounding = np.abs(convert(values, np.dtype("f4"))[0] - values)
        allowed = 0 if task.settings["classes"] or not len(values) else 1e-6 * (np.ptp(values) or 1)
        return np.dtype("f8" if np.any(rounding > allowed) else "f4")
    for dtype in map(np.dtype, ("u1", "u2")):
        whole = np.all(values == np.round(values))
        if chosen.holds(dtype) and not convert(values, dtype)[1].any() and (whole or np.ptp(values) >= LEAST_SPAN):
            messages.append(Message(f"The values are rounded to {dtype} for {chosen.name}; a TIFF would keep them."))
            return dtype
    return np.dtype("f4")


def _for_type(metadata: Metadata, dtype: np.dtype[Any]) -> Metadata:
    """Drop from the metadata a nodata value that `dtype` cannot hold."""
    nodata = metadata.nodata
    if nodata is None:
        return metadata
    if dtype.kind == "f":
        fits = not np.isfinite(nodata) or abs(nodata) <= float(np.finfo(dtype).max)
    else:
        fits = np.isfinite(nodata) and convert(np.array([nodata], "f8"), dtype)[0][0] == nodata
    return metadata if fits else replace(metadata, nodata=None).losing("nodata value")


def _storage(task: Task, given: Input, metadata: Metadata, dtype: np.dtype[Any]) -> Storage:
    """How results are stored: off the nodata values, and within the bounds and the file's bit depth or packing."""
    raster, (low, high) = given.raster, task.settings["bounds"] or (-np.inf, np.inf)
    if metadata.largest and dtype == raster.dtype:
        high = min(high, metadata.largest)
    if formats.for_output(task.output) is formats.NETCDF:
        if not metadata.packing or task.settings["dtype"]:
            raise InputError(
                f"Cannot write {task.output}: a NetCDF result is its NetCDF input, filled and in the same type. "
                "Write a TIFF instead."
            )
        low, high = metadata.packing.within(low, high)
    colours = raster.channels - raster.alpha
    together = raster.alpha or is_picture(raster.dtype, colours)
    named = storage(dtype, (low, high), task.settings["nodata"], colours * together)
    return named if metadata.nodata is None else replace(named, nodata=(*named.nodata, metadata.nodata or 0))


def _for_deviations(metadata: Metadata) -> Metadata:
    """The metadata of the error bars. They keep the place and the scale, but a deviation has no offset."""
    fits, bands = None, metadata.bands
    if metadata.fits:
        from recon.io.formats.fits import place_only

        fits = place_only(metadata)
    return Metadata(
        dpi=metadata.dpi,
        placement=metadata.placement,
        georeferencing=metadata.georeferencing,
        bands=bands and {"scales": np.abs(bands["scales"]).tolist(), "units": bands["units"]},
        later=tuple(map(_for_deviations, metadata.later)),
        netcdf=metadata.netcdf,
        gdal_tags=metadata.gdal_tags and [{"AREA_OR_POINT": metadata.gdal_tags[0].get("AREA_OR_POINT", "Area")}],
        axes=microscopy.for_deviations(metadata.axes),
        fits=fits,
    )


def _for_mask(metadata: Metadata) -> Metadata:
    """The metadata of the mask of what was filled. It keeps the place and the timing, but has no unit."""
    own = _for_deviations(metadata)
    if own.fits:
        own.fits[0].remove("BUNIT", ignore_missing=True)
    return Metadata(
        dpi=own.dpi,
        placement=own.placement,
        georeferencing=own.georeferencing,
        later=tuple(map(_for_mask, metadata.later)),
        fits=own.fits,
        animation=metadata.animation,
    )


@dataclass(frozen=True, eq=False)
class Files:
    """A task's result files, and the arrays that hold them until they are written."""

    task: Task
    given: Input
    dtype: np.dtype[Any]
    metadata: Metadata
    outputs: list[Output]  # One for each page.

    @classmethod
    def planned(cls, task: Task, given: Input, messages: list[Message]) -> "Files":
        """Allocate the arrays, after refusing what the formats could not hold."""
        raster, dtype, settings = given.raster, _output_type(task, given, messages), task.settings
        metadata, shape = _for_type(raster.metadata, dtype), (len(raster.pages), *raster.pages[0].shape)
        if metadata.largest and dtype != raster.dtype:
            metadata = replace(metadata, largest=None).losing("bit depth")
        partly = bool(settings["within"] or settings["enclosed"] or settings["max_distance"])
        channels = shape[3] + (partly and TRANSPARENCY in given.causes)
        chosen = formats.for_output(task.output, metadata)
        chosen.check(task.output, (*shape[1:3], channels), dtype, shape[0], metadata)
        if path := settings["uncertainty"]:
            formats.for_output(path).check(path, shape[1:], np.dtype("f4"), shape[0])
        if path := settings["save_mask"]:
            formats.for_output(path).check(path, (*shape[1:3], 1), np.dtype("u1"), shape[0], _for_mask(metadata))
        limits = Limits.of(settings)
        nothing: list[Grid | None] = [None] * shape[0]
        deviations = allocate(shape, "f4", limits) if settings["uncertainty"] or settings["figure"] else nothing
        left = allocate(shape, bool, limits) if partly or shape[0] > 1 or settings["series"] else nothing
        filled = allocate((*shape[:3], 1), bool, limits) if settings["save_mask"] or settings["figure"] else nothing
        stored = _storage(task, given, metadata, dtype)
        pages = zip(allocate(shape, dtype, limits), deviations, left, filled)
        return cls(task, given, dtype, metadata, [Output(page[0], stored, *page[1:]) for page in pages])

    def _result(self, any_left: bool) -> Raster:
        """The result as a raster, in which pixels that stay missing are marked as the input marked them."""
        images = [each.image for each in self.outputs]
        raster = self._widened(replace(self.given.raster, pages=images, metadata=self.metadata, invalid=None))
        left = [each.left for each in self.outputs if each.left is not None and any_left]
        if not left or TRANSPARENCY not in self.given.causes:
            return replace(raster, invalid=left if left and self.metadata.masked else None)
        height, width, channels = raster.pages[0].shape
        pages = allocate((len(left), height, width, channels + 1), self.dtype, Limits.of(self.task.settings))
        for page, colours, clear in zip(pages, raster.pages, left):
            for window in strips(page.shape):
                page[window] = np.dstack([colours[window], ~clear[window].any(2) * opaque_value(0, self.dtype)])
        return replace(raster, pages=pages, alpha=True)

    def _widened(self, raster: Raster) -> Raster:
        """Stretch values of fewer than 8 bits for a picture format, in which only 255 is white."""
        largest = raster.metadata.largest
        as_picture = formats.for_output(self.task.output).module in ("png", "jpeg", "pictures")
        if not largest or self.dtype != "u1" or not as_picture or self.task.settings["classes"]:
            return raster
        levels = np.rint(np.linspace(0, 255, largest + 1)).astype("u1")
        return replace(raster, pages=[mapped(page, levels.take) for page in raster.pages])

    def _mask(self, result: Raster) -> Raster:
        """The mask of what was filled, with the result's georeference."""
        pages = [mapped(each.filled, lambda on: on * np.uint8(255)) for each in self.outputs if each.filled is not None]
        return Raster(pages, metadata=_for_mask(self.metadata), stack=result.stack)

    def _is_a_copy(self) -> bool:
        """Whether the result is the input file itself: nothing was marked, and the pixels and format are the same."""
        task, given = self.task, self.given
        if given.causes or self.dtype != given.raster.dtype or not formats.can_copy(task.source, task.output):
            return False
        if (self.metadata.axes or {}).get("ome"):  # Its description may refer to other files by their names.
            return False
        pairs = zip(given.raster.pages, (each.image for each in self.outputs))
        return all(np.array_equal(old[window], new[window]) for old, new in pairs for window in strips(old.shape))

    def write(self, reports: list[Report], messages: list[Message]) -> list[str]:
        """Write all files, and return the names of the metadata that the result does not keep.

        The image comes last, so that its presence means that the task is done.
        """
        task, result = self.task, self._result(any(each.left for each in reports))
        if task.settings["uncertainty"]:
            pages = [each.deviation for each in self.outputs if each.deviation is not None]
            bars = replace(result, pages=pages, alpha=False, metadata=_for_deviations(self.metadata), invalid=None)
            formats.write(task.settings["uncertainty"], bars)
        if task.settings["save_mask"]:
            formats.write(task.settings["save_mask"], self._mask(result))
        if task.settings["figure"]:
            from recon.app.figures import draw_run

            draw_run(task.settings["figure"], task.source.name, self.given.images, self.outputs, reports)
        dropped = list[str]()
        if self._is_a_copy():
            formats.copy(task.source, task.output)
        else:
            if dropped := formats.write(task.output, result):
                messages.append(warning(f"{task.output.name} does not keep the input's {', '.join(dropped)}."))
            chosen = formats.for_output(task.output)
            if chosen is formats.AVIF or (chosen is formats.JPEG and not result.metadata.jpeg):
                messages.append(warning(f"{chosen.name} is lossy, so it changes every pixel a little."))
        if stale := [each.name for each in sidecars(task.output) if each not in sidecars(task.source)]:
            messages.append(
                warning(f"GDAL will read {', '.join(stale)} with the result, but recon did not write that.")
            )
        return dropped
