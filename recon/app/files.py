"""`recon.fill_file`: from a file to a file, with its metadata."""

import logging
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from recon.app import checks, record, writing
from recon.app.job import Job
from recon.app.output import Output
from recon.app.report import Report
from recon.app.run import run
from recon.app.task import Task, refuse_clashes
from recon.common import Grid, InputError
from recon.grids.masked import MaskedImage
from recon.io import atomic
from recon.io.holes import Input, Marking
from recon.io.inputs import open_input
from recon.io.masks import Mask
from recon.io.nodata import guess_nodata
from recon.io.raster import EVERYTHING, Raster
from recon.native import threads
from recon.native.mapper import Mapper, here


@dataclass(frozen=True)
class Outcome:
    record: dict[str, Any]  # for the JSON report
    messages: list[str]
    reports: tuple[Report, ...] = ()


def fill_file(
    source: str | Path, output: str | Path, *, report: str | Path | None = None, overwrite: bool = False, **options: Any
) -> tuple[Report, ...]:
    """Complete an image or a table of points, as `recon fill SOURCE -o OUTPUT` does. Returns a report for each page.

    The `options` are that command's, with `_` for `-`. Its messages go to the logger `recon`.
    """
    with checks.on_files():
        task, path = Task.of(source, output, options), None if report is None else checks.path("report", report)
        refuse_clashes([task], path)
        task.check(overwrite, "overwrite=True")
        if path:
            atomic.check_target(path, overwrite, "overwrite=True")
        outcome = perform(task, report=path)
    for message in outcome.messages:
        logging.getLogger("recon").log(logging.WARNING if "Warning: " in message else logging.INFO, message)
    return outcome.reports


def perform(task: Task, mapper: Mapper = here, report: Path | None = None) -> Outcome:
    """The image is written after its error bars and its figure, so that its presence means that the task is done."""
    given = open_input(task.source, task.reading.marking, task.reading.gridding, task.limits, task.settings.classes)
    if given.raster.metadata.palette is not None:
        task = replace(task, settings=replace(task.settings, classes=True))
    if task.settings.wrap is None and given.raster.metadata.wraps:
        task = replace(task, settings=replace(task.settings, wrap=True))
    passing, messages = _is_passing(task, given), list(given.notes)
    files = writing.Files.planned(task, given, messages)
    reports = _fill_pages(task, given, files.outputs, mapper)
    if passing:
        messages.append("Warning: nothing is marked as missing, so the image passes through unchanged.")
    dropped = files.write(reports, messages)
    narrowed = not np.can_cast(given.raster.dtype, files.dtype) or task.settings.bounds is not None
    textured = task.settings.texture_for(given.raster.dtype)
    for page, each in enumerate(reports, 1):
        lines = record.warnings(each, narrowed)
        if not passing:
            lines += record.summary(
                each, given.causes, task.templates is not None, textured, bool(task.settings.classes)
            )
        messages += [f"Page {page}: {line}" if len(reports) > 1 else line for line in lines]
    entry = _record(task, given, reports, dropped) | {"status": "unchanged" if passing else "filled"}
    if report:
        with atomic.writing(report) as file:
            file.write(record.to_json(entry, 2).encode())
    return Outcome(entry, messages, tuple(reports))


def _is_passing(task: Task, given: Input) -> bool:
    """Whether there is nothing to do. That is an error unless something could have marked holes."""
    settings, marking, metadata = task.settings, task.reading.marking, given.raster.metadata
    if given.causes or (bool(settings.noise) if settings.denoise is None else settings.denoise):
        return False
    if (
        task.in_batch
        or marking.mask
        or marking.nodata
        or metadata.nodata is not None
        or metadata.masked
        or metadata.netcdf
    ):
        return True
    advice = guess_nodata(given.raster)
    if metadata.fits:
        from recon.io.formats.fits import other_images

        if others := other_images(metadata):
            advice += f" If another of its images is a mask, give --mask '{metadata.fits[1]}[{others[-1]}]'."
    raise InputError(f"{task.source} has nothing marked as missing{advice}")


def _beside(task: Task, path: Path | None, marking: Marking, like: Raster) -> list[MaskedImage | None]:
    """A further raster, for each page."""
    pages = len(like.pages)
    if path is None:
        return [None] * pages
    images = open_input(path, marking, replace(task.reading.gridding, crs=None), task.limits, like=like).images
    if len(images) not in (1, pages):
        raise InputError(f"{path} has {len(images)} pages, but {task.source} has {pages}.")
    return [images[page % len(images)] for page in range(pages)]


def _fill_pages(task: Task, given: Input, outputs: list[Output], mapper: Mapper) -> list[Report]:
    noise = given.noise if task.settings.noise is None and not task.settings.classes else task.settings.noise
    if noise == "poisson" and given.noise is not None:
        raise InputError(f"{task.source} gives its noise in a column, but --noise poisson gives another.")
    settings = replace(task.settings, noise=noise, parts=task.query())
    references = _beside(task, task.reference, Marking(nodata=task.reading.marking.nodata), given.raster)
    maps = _beside(task, task.noise_map, Marking(), given.raster)
    area = task.within and Mask(task.within, False, given.raster, task.source, task.limits)
    reports = []
    with threads.using(task.threads):
        for page, (masked, output, reference, deviations) in enumerate(zip(given.images, outputs, references, maps)):
            try:
                within: Grid | None = area.marks(page, EVERYTHING) if area else None
                job = Job(masked, settings, reference, within, given.raster.metadata.mosaic)
                reports.append(run(job.with_noise(deviations) if deviations else job, output, mapper))
            except InputError as error:
                raise InputError(f"{task.source}{f', page {page + 1}' * (len(outputs) > 1)}: {error}") from error
    return reports


def _record(task: Task, given: Input, reports: list[Report], dropped: list[str]) -> dict[str, Any]:
    """A stack's record is its first page's with the counts of all, and has every page's under `pages`."""
    paths = {"templates": task.templates, "reference": task.reference, "within": task.within}
    settings: dict[str, Any] = asdict(task.settings) | asdict(task.reading.marking) | paths | task.search
    del settings["parts"], settings["terms"]
    nodata = task.reading.marking.nodata
    settings |= {
        "nodata": nodata[0] if len(nodata) == 1 else nodata or None,
        "noise": task.noise_map or settings["noise"],
    }
    placement, pages = given.raster.metadata.placement, [record.findings(each) for each in reports]
    entry = record.opening() | {
        "status": None,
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
