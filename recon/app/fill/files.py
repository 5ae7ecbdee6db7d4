"""`recon.fill_file`: from a file to a file, with its metadata."""

import functools
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from recon.app import checks
from recon.app.fill import summary, writing
from recon.app.fill.job import Job, wants_texture
from recon.app.fill.output import Output
from recon.app.fill.report import opening, to_json
from recon.app.fill.task import Task, refuse_clashes
from recon.app.series.order import PAGES_HELD, Page, Series, fill_series, fill_stack
from recon.common import MOST_NAMED, InputError, Message, warning
from recon.grids.masked import MaskedImage
from recon.grids.units import Units
from recon.io import atomic
from recon.io.gridding import Gridding
from recon.io.holes import Input, Marking
from recon.io.inputs import open_as_asked, open_input
from recon.io.masks import Mask
from recon.io.nodata import Nodata, guess_nodata
from recon.io.placing import both_placed, lies_otherwise, misplaced, placed
from recon.io.raster import EVERYTHING, Limits, Raster, placed_apart
from recon.model.report import Report
from recon.native.mapper import Mapper, here
from recon.native.progress import progress
from recon.options import EXCLUDES, FileOptions, as_in_scikit_image, checked, is_given, with_keywords
from recon.options.idle import idle_options
from recon.priors import candidates


@dataclass(frozen=True)
class Outcome:
    """What became of one task."""

    record: dict[str, Any]  # The task's entry in the JSON report.
    messages: list[Message]
    reports: tuple[Report, ...] = ()  # One for each page.
    notes: tuple[Message, ...] = ()  # The messages that speak of the files, and not of the fill.
    asked: summary.Asked | None = None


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
        task = Task.of(source, output, as_in_scikit_image(options))
        path = None if report is None else checks.path("report", report)
        refuse_clashes([task], path)
        task.check(overwrite, "overwrite=True")
        if path:
            atomic.check_target(path, overwrite, "overwrite=True")
        outcome = perform(task, report=path)
    for message in outcome.messages:
        message.log()
    return outcome.reports


@dataclass(frozen=True, eq=False)
class _Opened:
    """A task's input, with the rasters that its options name."""

    task: Task
    given: Input
    passing: bool  # Whether nothing is marked as missing, so that the image passes through.
    notes: list[Message]

    @classmethod
    def of(cls, task: Task) -> "_Opened":
        candidates.check(task.settings)
        given = open_as_asked(task.source, task.settings, task.settings["classes"], task.keeps_inks)
        task = _as_the_file_says(task, given)
        opened = cls(task, given, _is_passing(task, given), list(given.notes))
        if task.settings["wrap"] and given.raster.metadata.mosaic > 1:
            opened.notes.append(warning("--wrap does nothing, as a mosaic is filled colour by colour."))
        return opened

    def _beside(self, path: Path, nodata: Nodata, smooth: bool) -> list[tuple[MaskedImage, bool]]:
        """Open a file that goes with the input. Return each page, and whether a georeference placed it."""
        settings, pages, own = self.task.settings, len(self.given.images), self.given.raster
        gridding = replace(Gridding.of(settings), crs=None, classes=None, period=None)
        limits = Limits.of(settings)
        other = open_input(path, Marking(nodata=nodata), gridding, limits, like=own)
        if len(other.images) not in (1, pages):
            raise InputError(f"{path} has {len(other.images)} pages, but {self.task.source} has {pages}.")
        images, in_place = other.images, both_placed(other.raster, own)
        if lies_otherwise(other.raster, own):
            moved = placed(path, images, other.raster, own, smooth, limits)
            images, in_place = moved or images, bool(moved)
            if not in_place:
                self.notes.append(misplaced(path))
        return [(images[page % len(images)], in_place) for page in range(pages)]

    @cached_property
    def _references(self) -> list[list[tuple[MaskedImage, bool]]]:
        settings = self.task.settings
        smooth = not (settings["classes"] or settings["period"])
        return [self._beside(path, settings["nodata"], smooth) for path in self.task.paths("reference")]

    @cached_property
    def _noise_maps(self) -> list[tuple[MaskedImage, bool]]:
        noise = self.task.settings["noise"]
        return self._beside(noise, (), False) if isinstance(noise, Path) else []

    @cached_property
    def _masks(self) -> dict[Path, Mask]:
        paths, limits = self.task.paths("within", "avoid"), Limits.of(self.task.settings)
        masks = {path: Mask(path, False, self.given.raster, self.task.source, limits) for path in paths}
        self.notes.extend(misplaced(path) for path, mask in masks.items() if mask.misplaced)
        return masks

    def page(self, page: int) -> Page:
        """Make the job of one page, with the matching pages of the references, masks and noise map."""
        settings, raster = self.task.settings, self.given.raster
        if settings["noise"] is None and not settings["classes"]:
            settings = {**settings, "noise": self.given.noise}
        marks: dict[Any, Any] = {path: mask.marks(page, EVERYTHING) for path, mask in self._masks.items()}
        job = Job.of(
            self.given.images[page],
            settings,
            references=[each[page] for each in self._references],
            within=marks.get(settings["within"]),
            avoid=[marks.get(each, each) for each in settings["avoid"]],
            noise_map=self._noise_maps[page][0] if self._noise_maps else None,
        )
        units = Units() if settings["classes"] else raster.units(page)
        return Page(replace(job, mosaic=raster.metadata.mosaic), units, raster.position(page))

    def lines(self) -> list[list[int]]:
        """The pages in groups of neighbours. Pages that lie in different places have none."""
        raster = self.given.raster
        places = [each.georeferencing for each in raster.metadata.later if each.georeferencing]
        elsewhere = any(each != raster.metadata.georeferencing for each in places)
        alone = self.task.settings["series"] is False or elsewhere or self.passing
        return [[page] for page in range(len(raster.pages))] if alone else raster.lines()


def perform(task: Task, mapper: Mapper = here, report: Path | None = None) -> Outcome:
    """Fill one file and write its results, with a JSON `report` if a path is given."""
    opened = _Opened.of(task)
    files = writing.Files.planned(opened.task, opened.given, opened.notes)
    lines = opened.lines()  # A single picture is a stack of one page.
    try:
        reports = fill_stack(Series(lines, opened.page, files.outputs.__getitem__), mapper)
    except InputError as error:
        raise error.about(task.source) from error
    outcome = _written(opened, files, reports, len(lines[0]))
    if report:
        with atomic.writing(report) as file:
            file.write(to_json(outcome.record, 2).encode())
    return outcome


def perform_series(tasks: list[Task], skipped: list[Task], mapper: Mapper) -> Iterator[tuple[Task, Outcome]]:
    """Fill files of one page each as a series. The `skipped` ones are filled for their neighbours, but not written.

    All files are checked before this returns, and each is filled as the iterator reaches it.
    """
    opened = functools.lru_cache(PAGES_HELD)(lambda index: _Opened.of(tasks[index]))
    first = opened(0).given.raster
    under_way = dict[int, tuple[_Opened, writing.Files]]()

    def page(index: int) -> Page:
        _refuse_if_unlike(tasks[index].source, opened(index).given.raster, tasks[0].source, first)
        return opened(index).page(0)

    def output(index: int) -> Output:
        own = opened(index)
        own.page(0)  # Making the job notes what is wrong with the files beside the input.
        under_way[index] = own, writing.Files.planned(own.task, own.given, own.notes)
        return under_way[index][1].outputs[0]

    def outcomes(reports: Iterator[tuple[int, Report]]) -> Iterator[tuple[Task, Outcome]]:
        done = {task.output for task in skipped}
        for index, report in progress(reports, len(tasks), "page"):
            own, files = under_way.pop(index)
            if tasks[index].output not in done:
                yield tasks[index], _written(own, files, [report], len(tasks))

    if len(skipped) == len(tasks):
        return iter(())
    return outcomes(fill_series(Series([range(len(tasks))], page, output, lambda at: tasks[at].source.name), mapper))


def _refuse_if_unlike(path: Path, raster: Raster, first_path: Path, first: Raster) -> None:
    if len(raster.pages) > 1:
        raise InputError(f"{path} is a stack, so it is a series by itself. Leave --series out.")
    if raster.pages[0].shape != first.pages[0].shape:
        sizes = ["{1} x {0} x {2}".format(*each.pages[0].shape) for each in (raster, first)]
        raise InputError(f"{path} is {sizes[0]}, but {first_path} is {sizes[1]}. A series has one size.")
    elsewhere = placed_apart(raster, first) or lies_otherwise(raster, first)
    if elsewhere or raster.metadata.placement != first.metadata.placement:
        raise InputError(f"{path} lies elsewhere than {first_path}. A series has one place.")


def _written(opened: _Opened, files: writing.Files, reports: list[Report], joined: int) -> Outcome:
    """Write the results and put them into words. `joined` is the number of pages that were filled as one series."""
    task, given, settings, notes = opened.task, opened.given, opened.task.settings, opened.notes
    dropped = files.write(reports, notes)
    textured = wants_texture(settings, given.raster.pages[0])
    notes += [] if opened.passing else idle_options(settings, textured, joined)
    asked = summary.Asked(
        causes=given.causes,
        channels=given.raster.channels,
        settings={**settings, "texture": textured},
        narrowed=not np.can_cast(given.raster.dtype, files.dtype) or settings["bounds"] is not None,
        passing=opened.passing,
    )
    if len(reports) == 1:
        lines = summary.of_page(reports[0], asked)
    elif len(reports) > MOST_NAMED or opened.passing:
        lines = summary.of_series({f"page {page}": each for page, each in enumerate(reports, 1)}, asked)
    else:
        lines = []
        for page, report in enumerate(reports, 1):
            lines += [line._replace(subject=f"Page {page}") for line in summary.of_page(report, asked)]
    changed = not opened.passing or any(each.denoised or each.outliers or each.clipped for each in reports)
    entry = _record(task, given, reports, dropped) | {"status": "filled" if changed else "unchanged"}
    return Outcome(entry, [*notes, *lines], tuple(reports), tuple(notes), asked)


def _as_the_file_says(task: Task, given: Input) -> Task:
    """Add the settings that follow from the file's metadata: that its values are labels, or that it wraps."""
    metadata, settings = given.raster.metadata, task.settings.copy()
    if metadata.palette is not None:
        adapt = settings["adapt"] if settings["templates"] else None  # Its default must not look like a choice.
        settings = checked(settings, FileOptions, classes=True, adapt=adapt)
    if metadata.labels and not any(is_given(settings, name) for name in EXCLUDES["classes"][1]):
        settings["classes"] = settings["classes"] is not False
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
    """The entry in the JSON report. A stack's is its first page's with the counts of all, and a list of `pages`."""
    references = task.settings["reference"]
    nodata, placement = task.settings["nodata"], given.raster.metadata.placement
    in_format_1 = {  # Format 1 of the report spells these settings so.
        "invert": task.settings["invert_mask"],
        "reference": references[0] if len(references) == 1 else references or None,
        "nodata": nodata[0] if len(nodata) == 1 else nodata or None,
    }
    pages = [each.record() for each in reports]
    entry = opening() | {
        "status": None,
        "input": task.source,
        "output": task.output,
        "settings": {**task.settings, **in_format_1},
        "missing": given.causes,
        "placement": placement and asdict(placement),
        "dropped": dropped,
        **pages[0],
    }
    counts = {name: sum(page["counts"][name] for page in pages) for name in pages[0]["counts"]}
    return entry | {"counts": counts, "pages": pages} if len(pages) > 1 else entry
