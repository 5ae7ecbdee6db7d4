"""From the arguments of `recon fill` to one task an input, with every clash refused before any work starts."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from recon.app.fill.task import READ, Task, refuse_clashes
from recon.app.templates import library
from recon.common import InputError
from recon.io import atomic, formats, inputs
from recon.io.raster import Limits
from recon.native import threads
from recon.options import FileOptions, described

STEM = "{stem}"
SMALL = Limits(pixels=2**19)  # such images keep few threads busy, and need little memory
MOST_JOBS, WORTH_A_JOB = 8, 4  # processes, and the images that repay the start of one


def _sources(arguments: tuple[Path, ...]) -> Iterator[Path]:
    for path in arguments:
        if not path.is_dir():
            yield path
        elif found := inputs.in_folder(path):
            yield from found
        else:
            raise InputError(f"{path} holds no images or tables.")


def _is_small(source: Path) -> bool:
    try:
        return bool(formats.read(source, SMALL).pages)
    except InputError:
        return False


def usual_jobs(arguments: tuple[Path, ...], given: dict[str, Any]) -> int:
    """A batch of small images is filled side by side, on as many cores as one image would get."""
    sources = list(_sources(arguments))
    jobs = min(threads.cores(), MOST_JOBS, len(sources) // WORTH_A_JOB)
    told = given["threads"] or given["series"] or given["scheduler"]
    return jobs if jobs > 1 and not told and all(map(_is_small, sources)) else 1


def _output_name(source: Path) -> str:
    """The input's own name, unless that format is only read."""
    name, known = formats.split(source)[0].name, formats.BY_SUFFIX.get(formats.suffix(source))
    if known in (None, formats.GDAL) or (known and known.dtypes == ()):
        return formats.stem(source) + (".tif" if known in (None, formats.GDAL) else ".png")
    return name.removesuffix(".fz")


def _task(source: Path, given: dict[str, Any], in_batch: bool) -> Task:
    def located(path: Path) -> Path:
        return path.absolute() if given["scheduler"] else path  # a cluster's workers start in other folders

    def own(value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(own, value))
        return located(Path(str(value).replace(STEM, formats.stem(source)))) if isinstance(value, Path) else value

    options = {name: own(given[name]) for name in described(FileOptions)}
    if given["jobs"] > 1 and not given["scheduler"] and not given["series"]:
        options["threads"] = given["threads"] or max(threads.cores() // given["jobs"], 1)
    output = own(given["output"]) or located(given["out_dir"] / _output_name(source))
    return Task.of(located(source), output, options, in_batch)


def plan(arguments: tuple[Path, ...], given: dict[str, Any]) -> tuple[list[Task], list[Task]]:
    """All tasks in order, and those of them that are to be skipped."""
    if STEM in str(given["report"]):
        raise InputError(f"--report cannot take {STEM}: a batch has one report, with a line for each image.")
    for option in READ:
        for path in given[option] if isinstance(given[option], tuple) else [given[option]]:
            if isinstance(path, Path) and path.is_dir():
                raise InputError(f"--{option} names a folder. For each input's own, give '{path}/{STEM}.png'.")
    sources = list({atomic.real(path): path for path in _sources(arguments)}.values())
    in_batch = len(arguments) > 1 or arguments[0].is_dir()
    tasks = [_task(source, given, in_batch) for source in sources]
    replacing = given["overwrite"] or given["skip_existing"]
    refuse_clashes(tasks, given["report"])
    done = [bool(given["skip_existing"]) and task.output.is_file() for task in tasks]
    pending, skipped = ([task for task, exists in zip(tasks, done) if exists == wanted] for wanted in (False, True))
    for task in pending:
        task.check(replacing, "--overwrite or --skip-existing")
    if given["report"]:
        atomic.check_target(given["report"], replacing)
    if pending and given["templates"]:
        library.query(pending[0].settings)  # faulty templates fail once, not for each image
    return tasks, skipped
