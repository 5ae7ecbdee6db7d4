"""From the arguments of `recon fill` to one task an input, with every clash refused before any work starts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recon.app.fill.task import READ, Task, refuse_clashes
from recon.common import InputError
from recon.io import atomic, formats, inputs
from recon.native import threads
from recon.options import OPTIONS
from recon.priors import candidates

STEM = "{stem}"  # In a path, this stands for each input's name without its suffix.
# The three limits below are rules of thumb for the default of --jobs. They change no result.
SMALL_PIXELS = 2**19  # An image of up to this many pixels keeps few threads busy, and needs little memory.
MAX_DEFAULT_JOBS = 8  # At most this many worker processes start unless --jobs asks for more.
IMAGES_PER_JOB = 4  # It takes this many images to repay the start of a worker.


@dataclass(frozen=True)
class Plan:
    """The work that one `recon fill` command asks for, and where it runs."""

    tasks: list[Task]  # One for each input, in order.
    pending: list[Task]  # Those that are to be done.
    skipped: list[Task]  # Those whose results exist and are kept.
    report: Path | None
    jobs: int
    scheduler: str | None


def _listed(arguments: tuple[Path, ...]) -> Iterator[Path]:
    for path in arguments:
        if not path.is_dir():
            yield path
        elif found := inputs.in_folder(path):
            yield from found
        else:
            raise InputError(f"{path} holds no images or tables.")


def _named(given: dict[str, Any], options: Iterable[str]) -> list[Path]:
    """The paths that these options hold, with {stem} still in them."""
    values = (given[name] if isinstance(given[name], tuple) else [given[name]] for name in options)
    return [each for value in values for each in value if isinstance(each, Path)]


def _for_source(path: Path, source: Path) -> Path:
    return Path(str(path).replace(STEM, formats.stem(source)))


def _sources(arguments: tuple[Path, ...], given: dict[str, Any]) -> list[Path]:
    """The inputs, each once. A file that lies among them to serve another, as its mask does, is none."""
    found = {atomic.real(path): path for path in _listed(arguments)}
    # One reference for all may well be one of the shots, and need filling too.
    serving = _named(given, (name for name in READ if name != "reference"))
    serving += [path for path in _named(given, ["reference"]) if STEM in str(path)]
    served = set[Path]()
    for own, source in found.items():
        served |= {atomic.real(formats.split(_for_source(path, source))[0]) for path in serving} - {own}
    return [path for own, path in found.items() if own not in served] or list(found.values())


def _is_small(source: Path) -> bool:
    try:
        return formats.pixel_count(source) <= SMALL_PIXELS
    except InputError:  # A table has no header that gives its size, and a faulty file is refused when its turn comes.
        return False


def usual_jobs(sources: list[Path], given: dict[str, Any]) -> int:
    """The default of --jobs. Small images are filled side by side, on as many cores as one image would get."""
    jobs = min(threads.cores(), MAX_DEFAULT_JOBS, len(sources) // IMAGES_PER_JOB)
    user_decided = given["threads"] or given["series"] or given["scheduler"]
    return jobs if jobs > 1 and not user_decided and all(map(_is_small, sources)) else 1


def _output_name(source: Path) -> str:
    """The name of a result in --out-dir. It is the input's own, unless recon cannot write that format."""
    known = formats.BY_SUFFIX.get(formats.suffix(source))
    if known is None or known == formats.GDAL:
        return formats.stem(source) + ".tif"
    if known.dtypes == ():
        return formats.stem(source) + ".png"
    return formats.split(source)[0].name.removesuffix(".fz")


def _task(source: Path, given: dict[str, Any], jobs: int, in_batch: bool) -> Task:
    def located(path: Path) -> Path:
        return path.absolute() if given["scheduler"] else path  # A cluster's workers start in other folders.

    def with_stem(value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(with_stem, value))
        return located(_for_source(value, source)) if isinstance(value, Path) else value

    options = {name: with_stem(given[name]) for name in OPTIONS}
    if jobs > 1 and not given["scheduler"] and not given["series"]:
        options["threads"] = given["threads"] or max(threads.cores() // jobs, 1)
    output = with_stem(given["output"]) or located(given["out_dir"] / _output_name(source))
    return Task.of(located(source), output, options, in_batch)


def plan(arguments: tuple[Path, ...], given: dict[str, Any]) -> Plan:
    if STEM in str(given["report"]):
        raise InputError(f"--report cannot take {STEM}: a batch has one report, with a line for each image.")
    for option in READ:
        for path in _named(given, [option]):
            if path.is_dir():
                raise InputError(f"--{option} names a folder. For each input's own, give '{path}/{STEM}.png'.")
    sources = _sources(arguments, given)
    in_batch = len(arguments) > 1 or arguments[0].is_dir()
    jobs = given["jobs"] or usual_jobs(sources, given)
    tasks = [_task(source, given, jobs, in_batch) for source in sources]
    replacing = given["overwrite"] or given["skip_existing"]
    refuse_clashes(tasks, given["report"])
    pending, skipped = list[Task](), list[Task]()
    for task in tasks:
        (skipped if given["skip_existing"] and task.output.is_file() else pending).append(task)
    for task in pending:
        task.check(replacing, "--overwrite or --skip-existing")
    if given["report"]:
        atomic.check_target(given["report"], replacing)
    if in_batch and pending:
        candidates.check(pending[0].settings)  # Faulty templates fail once, and not for each image.
    return Plan(tasks, pending, skipped, given["report"], jobs, given["scheduler"])
