"""`recon.fill_file`: from a file to a file, with its metadata."""

import logging
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from recon.app import checks
from recon.app.fill import summary, writing
from recon.app.fill.job import Job
from recon.app.fill.output import Output
from recon.app.fill.report import Report, opening, to_json
from recon.app.fill.run import run, wants_texture
from recon.app.fill.task import Task, refuse_clashes
from recon.common import InputError
from recon.grids.masked import MaskedImage
from recon.io import atomic
from recon.io.gridding import Gridding
from recon.io.holes import Input, Marking
from recon.io.inputs import open_as_asked, open_input
from recon.io.masks import Mask
from recon.io.nodata import Nodata, guess_nodata
from recon.io.raster import EVERYTHING, Limits, Raster
from recon.native.mapper import Mapper, here
from recon.options import FileOptions, checked, with_keywords


@dataclass(frozen=True)
class Outcome:
    record: dict[str, Any]  # for the JSON report
    messages: list[str]
    reports: tuple[Report, ...] = ()


@with_keywords(FileOptions)
def fill_file(
    source: str | Path,
    output: str | Path,
    *,
    report: str | Path | None = None,
    overwrite: bool = False,
    **options: Unpack[FileOptions],
) -> tuple[Report, ...]:
    """Complete an image or a table of points, as `recon fill SOURCE -o OUTPUT` does. Returns a report for each page.

    The keywords are that command's options, with `_` for `-`. Its messages go to the logger `recon`.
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
    given = open_as_asked(task.source, task.settings, task.settings["classes"])
    task = _as_the_file_says(task, given)
    settings, passing, messages = task.settings, _is_passing(task, given), list(given.notes)
    files = writing.Files.planned(task, given, messages)
    reports = _fill_pages(task, given, files.outputs, mapper)
    if passing:
        messages.append("Warning: nothing is marked as missing, so the image passes through unchanged.")
    dropped = files.write(reports, messages)
    narrowed = not np.can_cast(given.raster.dtype, files.dtype) or settings["bounds"] is not None
    asked = (settings["templates"] is not None, wants_texture(settings, given.raster.dtype), bool(settings["classes"]))
    for page, each in enumerate(reports, 1):
        lines = summary.warnings(each, narrowed) + summary.summary(each, given.causes, *asked) * (not passing)
        messages += [f"Page {page}: {line}" if len(reports) > 1 else line for line in lines]
    entry = _record(task, given, reports, dropped) | {"status": "unchanged" if passing else "filled"}
    if report:
        with atomic.writing(report) as file:
            file.write(to_json(entry, 2).encode())
    return Outcome(entry, messages, tuple(reports))


def _as_the_file_says(task: Task, given: Input) -> Task:
    metadata, settings = given.raster.metadata, dict(task.settings)
    if metadata.palette is not None:
        settings = dict(checked(settings | {"classes": True}, FileOptions))
    if metadata.wraps and settings["wrap"] is None:
        settings["wrap"] = True
    if given.noise is not None and settings["noise"] == "poisson":
        raise InputError(f"{task.source} gives its noise in a column, but --noise poisson gives another.")
    return replace(task, settings=settings)


def _is_passing(task: Task, given: Input) -> bool:
    """Whether there is nothing to do. That is an error unless something could have marked holes."""
    settings, metadata = task.settings, given.raster.metadata
    if given.causes or (bool(settings["noise"]) if settings["denoise"] is None else settings["denoise"]):
        return False
    marking = settings["mask"] or settings["nodata"] or metadata.nodata is not None or metadata.masked
    if task.in_batch or marking or metadata.netcdf:
        return True
    advice = guess_nodata(given.raster)
    if metadata.fits:
        from recon.io.formats.fits import other_images

        if others := other_images(metadata):
            advice += f" If another of its images is a mask, give --mask '{metadata.fits[1]}[{others[-1]}]'."
    raise InputError(f"{task.source} has nothing marked as missing{advice}")


def _beside(task: Task, name: str, like: Raster, nodata: Nodata = ()) -> list[MaskedImage | None]:
    """The raster that an option names, for each page."""
    path, pages = task.settings[name], len(like.pages)
    if not isinstance(path, Path):
        return [None] * pages
    gridding = replace(Gridding.of(task.settings), crs=None, classes=None, period=None)
    images = open_input(path, Marking(nodata=nodata), gridding, Limits.of(task.settings), like=like).images
    if len(images) not in (1, pages):
        raise InputError(f"{path} has {len(images)} pages, but {task.source} has {pages}.")
    return [images[page % len(images)] for page in range(pages)]


def _fill_pages(task: Task, given: Input, outputs: list[Output], mapper: Mapper) -> list[Report]:
    settings, raster, reports = task.settings, given.raster, []
    if settings["noise"] is None and not settings["classes"]:
        settings = {**settings, "noise": given.noise}
    references, maps = _beside(task, "reference", raster, settings["nodata"]), _beside(task, "noise", raster)
    area = settings["within"] and Mask(settings["within"], False, raster, task.source, Limits.of(settings))
    for page, (image, output) in enumerate(zip(given.images, outputs)):
        try:
            within, mosaic = area.marks(page, EVERYTHING) if area else None, raster.metadata.mosaic
            job = Job.of(
                image, settings, mosaic=mosaic, reference=references[page], within=within, noise_map=maps[page]
            )
            reports.append(run(job, output, mapper))
        except InputError as error:
            raise InputError(f"{task.source}{f', page {page + 1}' * (len(outputs) > 1)}: {error}") from error
    return reports


def _record(task: Task, given: Input, reports: list[Report], dropped: list[str]) -> dict[str, Any]:
    """A stack's record is its first page's with the counts of all, and has every page's under `pages`."""
    nodata, placement = task.settings["nodata"], given.raster.metadata.placement
    released = {  # as format 1 spells them
        "invert": task.settings["invert_mask"],
        "nodata": nodata[0] if len(nodata) == 1 else nodata or None,
    }
    pages = [each.record() for each in reports]
    entry = opening() | {
        "status": None,
        "input": task.source,
        "output": task.output,
        "settings": {**task.settings, **released},
        "missing": given.causes,
        "placement": placement and asdict(placement),
        "dropped": dropped,
        **pages[0],
    }
    counts = {name: sum(page["counts"][name] for page in pages) for name in pages[0]["counts"]}
    return entry | {"counts": counts, "pages": pages} if len(pages) > 1 else entry
