"""`recon.fill_file`: from a file to a file, with its metadata."""

import logging
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from recon.app import checks
from recon.app.fill import summary, writing
from recon.app.fill.job import Job
from recon.app.fill.output import Output
from recon.app.fill.report import Report, opening, to_json
from recon.app.fill.run import run, wants_texture
from recon.app.fill.series import Series, fill_series
from recon.app.fill.task import Task, refuse_clashes
from recon.common import Array, InputError
from recon.grids.masked import MaskedImage
from recon.io import atomic
from recon.io.gridding import Gridding
from recon.io.holes import Input, Marking
from recon.io.inputs import open_as_asked, open_input
from recon.io.masks import Mask
from recon.io.nodata import Nodata, guess_nodata
from recon.io.raster import EVERYTHING, Limits, placed_apart
from recon.native.mapper import Mapper, here
from recon.native.progress import progress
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


@dataclass(frozen=True, eq=False)
class _Opened:
    """A task's input, with the rasters that its options name."""

    task: Task
    given: Input
    passing: bool

    @classmethod
    def of(cls, task: Task) -> "_Opened":
        given = open_as_asked(task.source, task.settings, task.settings["classes"])
        task = _as_the_file_says(task, given)
        return cls(task, given, _is_passing(task, given))

    def _beside(self, path: Path, nodata: Nodata = ()) -> list[MaskedImage]:
        """For each page."""
        settings, pages = self.task.settings, len(self.given.images)
        gridding = replace(Gridding.of(settings), crs=None, classes=None, period=None)
        images = open_input(path, Marking(nodata=nodata), gridding, Limits.of(settings), like=self.given.raster).images
        if len(images) not in (1, pages):
            raise InputError(f"{path} has {len(images)} pages, but {self.task.source} has {pages}.")
        return [images[page % len(images)] for page in range(pages)]

    @cached_property
    def _rasters(self) -> tuple[list[list[MaskedImage]], list[MaskedImage], dict[Path, Mask]]:
        settings, raster = self.task.settings, self.given.raster
        references = [self._beside(path, settings["nodata"]) for path in settings["reference"]]
        maps = self._beside(settings["noise"]) if isinstance(settings["noise"], Path) else []
        paths = (each for each in (settings["within"], *settings["avoid"]) if isinstance(each, Path))
        return (
            references,
            maps,
            {each: Mask(each, False, raster, self.task.source, Limits.of(settings)) for each in paths},
        )

    def job(self, page: int) -> Job:
        (references, maps, masks), settings = self._rasters, self.task.settings
        if settings["noise"] is None and not settings["classes"]:
            settings = {**settings, "noise": self.given.noise}
        marks: dict[Any, Array] = {path: mask.marks(page, EVERYTHING) for path, mask in masks.items()}
        return Job.of(
            self.given.images[page],
            settings,
            mosaic=self.given.raster.metadata.mosaic,
            references=[each[page] for each in references],
            within=marks.get(settings["within"]),
            avoid=[marks.get(each, each) for each in settings["avoid"]],
            noise_map=maps[page] if maps else None,
        )


def perform(task: Task, mapper: Mapper = here, report: Path | None = None) -> Outcome:
    opened = _Opened.of(task)
    messages = list(opened.given.notes)
    files, count = writing.Files.planned(opened.task, opened.given, messages), len(opened.given.images)
    reports = dict(progress(_filled_pages(opened, files.outputs, mapper), count, "page"))
    outcome = _written(opened, files, [reports[page] for page in range(count)], messages)
    if report:
        with atomic.writing(report) as file:
            file.write(to_json(outcome.record, 2).encode())
    return outcome


def _filled_pages(opened: _Opened, outputs: list[Output], mapper: Mapper) -> Iterator[tuple[int, Report]]:
    task, apart = opened.task, [[page] for page in range(len(outputs))]
    metadata = opened.given.raster.metadata
    elsewhere = any(each.georeferencing != metadata.georeferencing for each in metadata.later if each.georeferencing)
    alone = task.settings["series"] is False or elsewhere or opened.passing
    for pages in apart if alone else opened.given.raster.lines():
        try:
            if len(pages) == 1:
                yield pages[0], run(opened.job(pages[0]), outputs[pages[0]], mapper)
            else:
                series = Series(pages, lambda page: f"page {page + 1}", opened.job, outputs.__getitem__)
                yield from fill_series(series, mapper)
        except InputError as error:
            page = f", page {pages[0] + 1}" * (len(pages) == 1 < len(outputs))
            raise InputError(f"{task.source}{page}: {error}") from error


def perform_series(tasks: list[Task], skipped: list[Task], mapper: Mapper) -> Iterator[tuple[Task, Outcome]]:
    """Files of one page each. All are checked first, and the skipped ones are filled but not written."""
    first = _Opened.of(tasks[0]).given.raster
    for task in tasks:
        raster = _Opened.of(task).given.raster
        if len(raster.pages) > 1:
            raise InputError(f"{task.source} is a stack, so it is a series by itself. Leave --series out.")
        if raster.pages[0].shape != first.pages[0].shape:
            sizes = ["{1} x {0} x {2}".format(*each.pages[0].shape) for each in (raster, first)]
            raise InputError(
                f"{task.source} is {sizes[0]}, but {tasks[0].source} is {sizes[1]}. A series has one size."
            )
        if placed_apart(raster, first) or raster.metadata.placement != first.metadata.placement:
            raise InputError(f"{task.source} lies elsewhere than {tasks[0].source}. A series has one place.")
    return _series_of_files(tasks, {task.output for task in skipped}, mapper) if len(skipped) < len(tasks) else iter(())


def _series_of_files(tasks: list[Task], skipped: set[Path], mapper: Mapper) -> Iterator[tuple[Task, Outcome]]:
    under_way = dict[int, tuple[_Opened, writing.Files, list[str]]]()

    def output(index: int) -> Output:
        opened = _Opened.of(tasks[index])
        messages = list(opened.given.notes)
        under_way[index] = opened, writing.Files.planned(opened.task, opened.given, messages), messages
        return under_way[index][1].outputs[0]

    series = Series(
        range(len(tasks)), lambda index: tasks[index].source.name, lambda index: _Opened.of(tasks[index]).job(0), output
    )
    for index, report in progress(fill_series(series, mapper), len(tasks), "page"):
        opened, files, messages = under_way.pop(index)
        if tasks[index].output not in skipped:
            yield tasks[index], _written(opened, files, [report], messages)


def _written(opened: _Opened, files: writing.Files, reports: list[Report], messages: list[str]) -> Outcome:
    """The image is written after its error bars and its figure, so that its presence means that the task is done."""
    task, given, passing, settings = opened.task, opened.given, opened.passing, opened.task.settings
    if passing:
        messages.append("Warning: nothing is marked as missing, so the image passes through unchanged.")
    dropped = files.write(reports, messages)
    narrowed = not np.can_cast(given.raster.dtype, files.dtype) or settings["bounds"] is not None
    asked = (settings["templates"] is not None, wants_texture(settings, given.raster.dtype), bool(settings["classes"]))
    for page, each in enumerate(reports, 1):
        lines = summary.warnings(each, narrowed) + summary.summary(each, given.causes, *asked) * (not passing)
        messages += [f"Page {page}: {line}" if len(reports) > 1 else line for line in lines]
    entry = _record(task, given, reports, dropped) | {"status": "unchanged" if passing else "filled"}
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
    denoise = bool(settings["noise"]) if settings["denoise"] is None else settings["denoise"]
    if given.causes or denoise or settings["find_damage"]:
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


def _record(task: Task, given: Input, reports: list[Report], dropped: list[str]) -> dict[str, Any]:
    """A stack's record is its first page's with the counts of all, and has every page's under `pages`."""
    references = task.settings["reference"]
    nodata, placement = task.settings["nodata"], given.raster.metadata.placement
    released = {  # as format 1 spells them
        "invert": task.settings["invert_mask"],
        "reference": references[0] if len(references) == 1 else references or None,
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
