"""From the arguments of `recon fill` to one task an input, with every clash refused before any work starts."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from recon.app import library
from recon.app.settings import Settings
from recon.app.task import Task
from recon.cli import options
from recon.common import InputError
from recon.io import atomic, formats, inputs, templates
from recon.native import threads

STEM = "{stem}"
SETTINGS = ("quality", "noise", "denoise", "outliers", "smoothness", "symmetry", "texture", "max_memory")


def _sources(arguments: tuple[Path, ...]) -> Iterator[Path]:
    for path in arguments:
        if not path.is_dir():
            yield path
        elif found := inputs.in_folder(path):
            yield from found
        else:
            raise InputError(f"{path} holds no images or tables.")


def _output_name(source: Path) -> str:
    """The input's own name, unless that format is only read."""
    known = formats.BY_SUFFIX.get(source.suffix.lower())
    return source.stem + (".tif" if known is None else ".png" if known.dtypes == () else source.suffix)


def _task(source: Path, given: dict[str, Any], in_batch: bool) -> Task:
    def located(path: Path) -> Path:
        return path.absolute() if given["scheduler"] else path  # a cluster's workers start in other folders

    def path_for(option: str) -> Path | None:
        return given[option] and located(Path(str(given[option]).replace(STEM, source.stem)))

    directory, sharing = given["templates"], given["jobs"] > 1 and not given["scheduler"]
    return Task(
        source=located(source),
        output=path_for("output") or located(given["out_dir"] / _output_name(source)),
        settings=Settings(**{name: given[name] for name in SETTINGS}),
        marking=replace(options.marking_from(given), mask=path_for("mask")),
        gridding=options.gridding_from(given),
        templates=directory if directory in (None, templates.BUILT_IN) else os.path.abspath(directory),  # noqa: PTH100
        search=options.search_from(given),
        reference=path_for("reference"),
        uncertainty=path_for("uncertainty"),
        figure=path_for("figure"),
        dtype=given["dtype"],
        threads=given["threads"] or (max(threads.cores() // given["jobs"], 1) if sharing else None),
        max_pixels=given["max_pixels"],
        in_batch=in_batch,
    )


def _outputs(task: Task) -> list[Path]:
    return [path for path in (task.output, task.uncertainty, task.figure) if path]


def _refuse_clashes(tasks: list[Task], report: Path | None) -> None:
    """Names that differ only in case clash too, as they do on many file systems."""
    read = {path.resolve() for task in tasks for path in (task.source, task.marking.mask, task.reference) if path}
    if tasks[0].templates:
        read.update(templates.files_read(tasks[0].templates))
    written = dict[str, Path]()
    owned = [(task.source, path) for task in tasks for path in _outputs(task)]
    for owner, path in [*owned, (report, report)] if report else owned:
        if path.resolve() in read:
            raise InputError(f"{path} is an input, and would be lost. Write the result elsewhere.")
        if (key := str(path.resolve()).casefold()) in written:
            advice = (
                f"Put {STEM} in the path, or rename one input."
                if written[key] != owner
                else "Give each output a name of its own."
            )
            raise InputError(f"{path} would be written twice, for {written[key]} and for {owner}. {advice}")
        written[key] = owner


def plan(arguments: tuple[Path, ...], given: dict[str, Any]) -> tuple[list[Task], list[Task]]:
    """The tasks to do, and those to skip."""
    if STEM in str(given["report"]):
        raise InputError(f"--report cannot take {STEM}: a batch has one report, with a line for each image.")
    for option in ("mask", "reference"):
        if given[option] and given[option].is_dir():
            raise InputError(f"--{option} names a folder. For each input's own, give '{given[option]}/{STEM}.png'.")
    sources = list({path.resolve(): path for path in _sources(arguments)}.values())
    in_batch = len(arguments) > 1 or arguments[0].is_dir()
    tasks = [_task(source, given, in_batch) for source in sources]
    replacing = given["overwrite"] or given["skip_existing"]
    _refuse_clashes(tasks, given["report"])
    done = [bool(given["skip_existing"]) and task.output.is_file() for task in tasks]
    pending, skipped = ([task for task, exists in zip(tasks, done) if exists == wanted] for wanted in (False, True))
    for task in pending:
        formats.for_output(task.output)
        if task.uncertainty and formats.for_output(task.uncertainty).name not in ("TIFF", "FITS", "NPY"):
            raise InputError(
                f"Cannot write {task.uncertainty}: the uncertainty is in floats, so it needs TIFF, FITS or NPY."
            )
        if task.figure:
            from recon.app.figures import check_suffix

            check_suffix(task.figure)
        for path in _outputs(task):
            atomic.check_target(path, replacing, "--overwrite or --skip-existing")
    if given["report"]:
        atomic.check_target(given["report"], replacing)
    if pending and pending[0].templates:
        # Faulty templates fail once, not for each image.
        library.query(pending[0].templates, **pending[0].search)
    return pending, skipped
