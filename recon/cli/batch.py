"""Running the tasks of `recon fill`, with progress, messages and the report."""

import functools
import json
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from recon.app.fill import summary
from recon.app.fill.files import Outcome, perform, perform_series
from recon.app.fill.report import FORMAT, to_json
from recon.app.fill.task import Task
from recon.cli import ahead
from recon.common import InputError
from recon.io import atomic
from recon.native import mapper, threads
from recon.native.progress import progress
from recon.tiling import workers

PARTLY_FAILED = 3


def _say(message: str) -> None:
    """Over the progress bar's line, if there is one."""
    click.echo("\r\x1b[K" * sys.stderr.isatty() + message, err=True)


def _workers(jobs: int, scheduler: str | None) -> AbstractContextManager[workers.Workers]:
    return workers.cluster(scheduler) if scheduler else workers.local(jobs)


def _perform(task: Task, *more: Any) -> Outcome:
    with ahead.compiling(task.settings["threads"] != 1 and task.settings["quality"] != "fast"):
        return perform(task, *more)


def _on_threads(count: int | None, function: Callable[[Any], Any], item: Any) -> Any:
    with threads.using(count):
        return function(item)


def _here(function: Callable[[Any], Any], items: Iterable[Any], count: int, room: int) -> Iterator[Any]:
    return iter(progress(mapper.here(function, items, count, room), count, "tile"))


def _on_workers(
    pool: workers.Workers, each: int | None, always: bool, function: Callable[[Any], Any], items: Iterable[Any],
    count: int, room: int,
) -> Iterator[Any]:  # fmt: skip
    """With `each` threads a worker. A single tile stays here, unless it must `always` go to one."""
    if count <= 1 and not always:
        yield from map(function, items)
        return
    remote = functools.partial(_on_threads, each, function)
    for answer in progress(pool.map(remote, items, pool.count + 1), count, "tile"):
        if isinstance(answer, workers.Lost):
            raise InputError("A worker died. If it ran out of memory, try a lower --max-memory or fewer --jobs.")
        yield answer
        del answer  # before the next one arrives


@contextmanager
def _for_tiles(task: Task, jobs: int, scheduler: str | None) -> Iterator[mapper.Mapper]:
    if jobs == 1 and not scheduler:
        yield _here
    else:
        with _workers(jobs, scheduler) as pool:
            yield functools.partial(_on_workers, pool, task.settings["threads"], bool(scheduler))


def run_single(
    planned: list[Task], skipped: list[Task], report_path: Path | None, jobs: int, scheduler: str | None
) -> int:
    """One image in this process, its tiles on the workers."""
    if skipped:
        _say(f"Skipped {skipped[0].source}: {skipped[0].output} exists.")
        return 0
    (task,) = planned
    with _for_tiles(task, jobs, scheduler) as tiles:
        outcome = _perform(task, tiles, report_path)
    for message in outcome.messages:
        _say(message)
    return 0


def _stub(task: Task, status: str, **more: str) -> dict[str, Any]:
    return {"format": FORMAT, "status": status, "input": task.source, "output": task.output, **more}


def _attempt(task: Task) -> Outcome:
    try:
        return _perform(task)
    except Exception as error:  # whatever one image does, the others go on
        return _failure(task, str(error) if isinstance(error, InputError) else repr(error))


def _failure(task: Task, message: str) -> Outcome:
    return Outcome(_stub(task, "failed", error=message), [f"Error: {message}"])


def _start_report(path: Path, skipped: list[Task]) -> None:
    """Skipped images keep the lines that an earlier run gave them."""
    earlier = dict[str, Any]()
    for line in path.read_bytes().splitlines() if skipped and path.is_file() else ():
        try:
            if (entry := json.loads(line))["status"] != "failed":
                earlier[entry["output"]] = entry
        except (ValueError, KeyError, TypeError):  # cut short by a kill, or not a line of ours
            continue
    with atomic.writing(path) as file:
        for task in skipped:
            file.write(to_json(earlier.get(str(task.output)) or _stub(task, "skipped")).encode())


def _tell(task: Task, outcome: Outcome, report_path: Path | None, aloud: bool = True) -> None:
    if aloud:
        _say(f"{task.source}: {' '.join(outcome.messages)}")
    if report_path:
        atomic.append(report_path, to_json(outcome.record).encode())


def _in_sum(told: list[tuple[Task, Outcome]]) -> list[str]:
    """The summary of a long series. Notes that differ only in a file's name are given once."""
    alike = defaultdict[str, list[str]](list)
    for task, outcome in told:
        for note in outcome.notes:
            alike[note.replace(task.source.stem, "")].append(note)
    notes = [same[0] + f" The same holds for {len(same) - 1} more." * (len(same) > 1) for same in alike.values()]
    each_asked = [outcome.asked for _, outcome in told if outcome.asked]
    causes = tuple(dict.fromkeys(cause for each in each_asked for cause in each.causes))
    asked = replace(each_asked[0], causes=causes, passing=all(each.passing for each in each_asked))
    return notes + summary.of_series({task.source.name: outcome.reports[0] for task, outcome in told}, asked)


def run_series(
    planned: list[Task], skipped: list[Task], report_path: Path | None, jobs: int, scheduler: str | None
) -> int:
    """In order and in this process, as each file builds on the one before. Tiles go to the workers."""
    with _for_tiles(planned[0], jobs, scheduler) as tiles:
        outcomes = perform_series(planned, skipped, tiles)
        if report_path:
            _start_report(report_path, skipped)
        long, told = len(planned) - len(skipped) > summary.MOST_NAMED, list[tuple[Task, Outcome]]()
        for task, outcome in outcomes:
            _tell(task, outcome, report_path, aloud=not long)
            told.append((task, outcome))
    for line in _in_sum(told) if long else ():
        _say(line)
    _say(f"{len(planned) - len(skipped)} done, {len(skipped)} skipped, 0 failed.")
    return 0


def run_batch(
    planned: list[Task], skipped: list[Task], report_path: Path | None, jobs: int, scheduler: str | None
) -> int:
    """Each image on a worker, so that nothing it does can end the batch."""
    failed, done = 0, {task.output for task in skipped}
    pending = [task for task in planned if task.output not in done]
    with _workers(jobs, scheduler) as pool:
        if report_path:
            _start_report(report_path, skipped)
        for answer, task in zip(progress(pool.map(_attempt, pending, 64 * pool.count), len(pending), "image"), pending):
            outcome = _failure(task, "its worker died.") if isinstance(answer, workers.Lost) else answer
            failed += outcome.record["status"] == "failed"
            _tell(task, outcome, report_path)
    _say(f"{len(pending) - failed} done, {len(skipped)} skipped, {failed} failed.")
    return PARTLY_FAILED if failed else 0
