"""Filling one file: from its path and the user's options to its outputs and its report."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from recon.app import library, record
from recon.app.output import Output
from recon.app.report import Report
from recon.app.run import run
from recon.app.settings import Settings
from recon.common import MAX_PIXELS, InputError
from recon.grids.casting import convert
from recon.grids.masked import MaskedImage
from recon.io import formats
from recon.io.inputs import is_table, open_input
from recon.io.masks import Input, Marking, guess_nodata
from recon.io.points import Gridding
from recon.io.raster import Limits, Metadata, allocate
from recon.native import threads
from recon.native.mapper import Mapper, here

LEAST_SPAN = 16  # whole numbers that a table's values must span to be rounded unasked


@dataclass(frozen=True)
class Task:
    """Everything is a path or a plain value, so that a task can travel to another process or machine."""

    source: Path
    output: Path
    settings: Settings
    marking: Marking = field(default_factory=Marking)
    gridding: Gridding = field(default_factory=Gridding)
    templates: str | None = None
    search: dict[str, Any] = field(default_factory=dict)  # the other fields of a Query
    reference: Path | None = None
    uncertainty: Path | None = None
    figure: Path | None = None
    dtype: str | None = None
    threads: int | None = None
    max_pixels: int = MAX_PIXELS
    in_batch: bool = False

    @property
    def limits(self) -> Limits:
        return Limits(self.max_pixels, self.settings.max_memory // 32)


@dataclass(frozen=True)
class Outcome:
    record: dict[str, Any]  # for the JSON report
    messages: list[str]


def perform(task: Task, mapper: Mapper = here) -> Outcome:
    """The image is written last, so that its presence means that the task is done."""
    given = open_input(task.source, task.marking, task.gridding, task.limits)
    raster, messages, chosen = given.raster, list(given.notes), formats.for_output(task.output)
    passing = not given.causes and not task.settings.denoise
    if passing and not (task.in_batch or task.marking.mask or task.marking.nodata):
        raise InputError(f"{task.source} has nothing marked as missing{guess_nodata(raster)}")
    dtype, shape = _output_type(task, given, chosen, messages), (len(raster.pages), *raster.pages[0].shape)
    chosen.check(task.output, shape[1:], dtype, shape[0])
    if task.uncertainty:
        formats.for_output(task.uncertainty).check(task.uncertainty, shape[1:], np.dtype("f4"), shape[0])
    images = allocate(shape, dtype, task.limits)
    deviations = allocate(shape, "f4", task.limits) if task.uncertainty or task.figure else None
    metadata = _for_type(raster.metadata, dtype)
    nodata = (*([] if metadata.nodata is None else [metadata.nodata]), *(task.marking.nodata or ()))
    outputs = [Output(image, deviations[page] if deviations else None, nodata) for page, image in enumerate(images)]
    reports = _fill_pages(task, given, outputs, mapper)
    if passing:
        messages.append("Warning: nothing is marked as missing, so the image passes through unchanged.")
    if task.uncertainty and deviations:
        located = Metadata(
            dpi=metadata.dpi, placement=metadata.placement, georeferencing=metadata.georeferencing, fits=metadata.fits
        )
        formats.write(task.uncertainty, replace(raster, pages=deviations, alpha=False, metadata=located))
    if task.figure and deviations:
        from recon.app.figures import draw_run

        draw_run(task.figure, task.source.name, given.images[0], images[0], deviations[0], reports[0])
    dropped = formats.write(task.output, replace(raster, pages=images, metadata=metadata))
    dropped += ["nodata value"] * (metadata.nodata is None and raster.metadata.nodata is not None)
    if dropped:
        messages.append(f"Warning: {task.output.name} does not keep the input's {', '.join(dropped)}.")
    if chosen.name == "JPEG":
        messages.append("Warning: JPEG is lossy, so it changes every pixel a little.")
    textured = task.settings.texture_for(raster.dtype)
    for page, each in enumerate(reports, 1):
        warnings = record.warnings(each, narrowed=not np.can_cast(raster.dtype, dtype))
        summary = [] if passing else record.summary(each, given.causes, task.templates is not None, textured)
        messages += [f"Page {page}: {line}" if len(reports) > 1 else line for line in warnings + summary]
    return Outcome(_record(task, given, reports, dropped), messages)


def _fill_pages(task: Task, given: Input, outputs: list[Output], mapper: Mapper) -> list[Report]:
    settings, references = task.settings, _references(task, len(outputs))
    if task.templates is not None:
        settings = replace(settings, parts=library.query(task.templates, **task.search))
    if settings.noise is None:
        settings = replace(settings, noise=given.noise)
    reports = []
    with threads.using(task.threads):
        for page, (masked, output, reference) in enumerate(zip(given.images, outputs, references)):
            try:
                reports.append(run(masked, settings, output, reference, mapper))
            except InputError as error:
                raise InputError(f"{task.source}{f', page {page + 1}' * (len(outputs) > 1)}: {error}") from error
    return reports


def _references(task: Task, pages: int) -> list[MaskedImage | None]:
    if task.reference is None:
        return [None] * pages
    given = open_input(task.reference, Marking(nodata=task.marking.nodata), task.gridding, task.limits)
    if len(given.images) not in (1, pages):
        raise InputError(
            f"The reference {task.reference} has {len(given.images)} pages, but {task.source} has {pages}."
        )
    return [given.images[page % len(given.images)] for page in range(pages)]


def _output_type(task: Task, given: Input, chosen: formats.Format, messages: list[str]) -> np.dtype[Any]:
    """The input's, unless the user names one. A table has none, and takes the plainest that suits its values."""
    if task.dtype or not is_table(task.source):
        return np.dtype(task.dtype or given.raster.dtype)
    values = given.raster.array()
    values = values[np.isfinite(values)]
    if chosen.holds(np.dtype("f4")):
        rounding = np.abs(convert(values, np.dtype("f4"))[0] - values)
        return np.dtype("f8" if len(values) and rounding.max() > 1e-6 * (np.ptp(values) or 1) else "f4")
    for dtype in map(np.dtype, ("u1", "u2")):
        whole = np.all(values == np.round(values))
        if chosen.holds(dtype) and not convert(values, dtype)[1].any() and (whole or np.ptp(values) >= LEAST_SPAN):
            messages.append(f"The values are rounded to {dtype} for {chosen.name}; a TIFF would keep them.")
            return dtype
    return np.dtype("f4")


def _for_type(metadata: Metadata, dtype: np.dtype[Any]) -> Metadata:
    """Without a nodata value that `dtype` cannot express."""
    if (nodata := metadata.nodata) is None:
        return metadata
    if dtype.kind == "f":
        fits = not np.isfinite(nodata) or abs(nodata) <= float(np.finfo(dtype).max)
    else:
        fits = np.isfinite(nodata) and convert(np.array([nodata], "f8"), dtype)[0][0] == nodata
    return metadata if fits else replace(metadata, nodata=None)


def _record(task: Task, given: Input, reports: list[Report], dropped: list[str]) -> dict[str, Any]:
    """A stack's record is its first page's with the counts of all, and has every page's under `pages`."""
    settings: dict[str, Any] = (
        asdict(task.settings)
        | asdict(task.marking)
        | {"templates": task.templates, "reference": task.reference}
        | task.search
    )
    del settings["parts"], settings["terms"]
    settings["nodata"] = settings["nodata"] and [
        each if np.isfinite(each) else str(each) for each in settings["nodata"]
    ]
    placement, pages = given.raster.metadata.placement, [record.findings(each) for each in reports]
    entry = record.opening() | {
        "status": "filled" if given.causes or task.settings.denoise else "unchanged",
        "input": task.source,
        "output": task.output,
        "settings": settings,
        "missing": given.causes,
        "placement": placement and asdict(placement),
        "dropped": dropped,
        **pages[0],
    }
    counts = {name: sum(page["counts"][name] for page in pages) for name in pages[0]["counts"]}
    return entry | {"counts": counts, "pages": pages} if len(pages) > 1 else entry
