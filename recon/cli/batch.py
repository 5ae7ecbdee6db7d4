"""Running the tasks of `recon fill`, with progress, messages and the report."""

import functools
import json
import logging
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
from recon.cli.tasks import Plan
from recon.common import MOST_NAMED, InputError, Message
from recon.io import atomic
from recon.native import mapper, threads
from recon.native.progress import progress
from recon.tiling import workers

PARTLY_FAILED = 3  # The exit status of a batch in which some images failed.
QUEUED_IMAGES = 64  # At most this many images for each worker are handed out before their answers are taken.


def _say(message: Message | str) -> None:
    """Print to standard error, over the progress bar's line if there is one."""
    click.echo("\r\x1b[K" * sys.stderr.isatty() + str(message), err=True)


def _workers(plan: Plan) -> AbstractContextManager[workers.Workers]:
    return workers.cluster(plan.scheduler) if plan.scheduler else workers.local(plan.jobs)


def _perform(task: Task, *more: Any) -> Outcome:
    with ahead.compiling(task.settings):
        return perform(task, *more)


def _on_threads(count: int | None, function: Callable[[Any], Any], item: Any) -> Any:
    with threads.using(count):
        return function(item)


@contextmanager
def _tile_mapper(plan: Plan) -> Iterator[mapper.Mapper]:
    """Provide the mapper that solves an image's tiles, here or on workers, with a progress bar."""

    def here(function: Callable[[Any], Any], items: Iterable[Any], count: int, room: int) -> Iterator[Any]:
        return iter(progress(mapper.here(function, items, count, room), count, "tile"))

    def on_workers(function: Callable[[Any], Any], items: Iterable[Any], count: int, room: int) -> Iterator[Any]:
        if count <= 1 and not plan.scheduler:  # A single tile is not worth a local worker.
            yield from map(function, items)
            return
        remote = functools.partial(_on_threads, plan.tasks[0].settings["threads"], function)
        for answer in progress(pool.map(remote, items, pool.count + 1), count, "tile"):
            if isinstance(answer, workers.Lost):
                raise InputError("A worker died. If it ran out of memory, try a lower --max-memory or fewer --jobs.")
            yield answer
            del answer  # This frees its memory before the next one arrives.

    if plan.jobs == 1 and not plan.scheduler:
        yield here
    else:
        with _workers(plan) as pool:
            yield on_workers


def run_single(plan: Plan) -> int:
    """Fill one image in this process, and its tiles on the workers. Return the exit status."""
    (task,) = plan.tasks
    if plan.skipped:
        _say(f"Skipped {task.source}: {task.output} exists.")
        return 0
    with _tile_mapper(plan) as tiles:
        outcome = _perform(task, tiles, plan.report)
    for message in outcome.messages:
        _say(message)
    return 0


def _stub(task: Task, status: str, **more: str) -> dict[str, Any]:
    """The report's line for an image that was not filled."""
    return {"format": FORMAT, "status": status, "input": task.source, "output": task.output, **more}


def _attempt(task: Task) -> Outcome:
    try:
        return _perform(task)
    except Exception as error:  # Whatever one image does, the others go on.
        return _failure(task, str(error) if isinstance(error, InputError) else repr(error))


def _failure(task: Task, message: str) -> Outcome:
    return Outcome(_stub(task, "failed", error=message), [Message(message, logging.ERROR)])


def _start_report(path: Path, skipped: list[Task]) -> None:
    """Begin a batch's report anew. Skipped images keep the lines that an earlier run gave them."""
    earlier = dict[str, Any]()
    for line in path.read_bytes().splitlines() if skipped and path.is_file() else ():
        try:
            entry = json.loads(line)
            if entry["status"] != "failed":
                earlier[entry["output"]] = entry
        except (ValueError, KeyError, TypeError):  # The line was cut short by a kill, or is not recon's.
            continue
    with atomic.writing(path) as file:
        for task in skipped:
            file.write(to_json(earlier.get(str(task.output)) or _stub(task, "skipped")).encode())


def _tell(task: Task, outcome: Outcome, report_path: Path | None, aloud: bool = True) -> None:
    if aloud:
        _say(f"{task.source}: {' '.join(map(str, outcome.messages))}")
    if report_path:
        atomic.append(report_path, to_json(outcome.record).encode())


def _series_summary(told: list[tuple[Task, Outcome]]) -> list[Message]:
    """The summary of a long series. Notes that differ only in a file's name are given once."""
    alike = defaultdict[str, list[Message]](list)
    for task, outcome in told:
        for note in outcome.notes:
            alike[note.text.replace(task.source.stem, "")].append(note)
    notes = [
        first._replace(text=f"{first.text} The same holds for {len(others)} more.") if others else first
        for first, *others in alike.values()
    ]
    each_asked = [outcome.asked for _, outcome in told if outcome.asked]
    causes = tuple(dict.fromkeys(cause for each in each_asked for cause in each.causes))
    asked = replace(each_asked[0], causes=causes, passing=all(each.passing for each in each_asked))
    return notes + summary.of_series({task.source.name: outcome.reports[0] for task, outcome in told}, asked)


def run_series(plan: Plan) -> int:
    """Fill the files in order in this process, as each builds on the one before. Tiles go to the workers."""
    in_sum = len(plan.pending) > MOST_NAMED
    told = list[tuple[Task, Outcome]]()
    with _tile_mapper(plan) as tiles:
        outcomes = perform_series(plan.tasks, plan.skipped, tiles)
        if plan.report:
            _start_report(plan.report, plan.skipped)
        for task, outcome in outcomes:
            _tell(task, outcome, plan.report, aloud=not in_sum)
            told.append((task, outcome))
    for line in _series_summary(told) if in_sum else ():
        _say(line)
    _say(f"{len(plan.pending)} done, {len(plan.skipped)} skipped, 0 failed.")
    return 0


def run_batch(plan: Plan) -> int:
    """Fill each image on a worker, so that nothing it does can end the batch. Return the exit status."""
    failed = 0
    with _workers(plan) as pool:
        if plan.report:
            _start_report(plan.report, plan.skipped)
        answers = pool.map(_attempt, plan.pending, QUEUED_IMAGES * pool.count)
        for answer, task in zip(progress(answers, len(plan.pending), "image"), plan.pending):
            outcome = _failure(task, "its worker died.") if isinstance(answer, workers.Lost) else answer
            failed += outcome.record["status"] == "failed"
            _tell(task, outcome, plan.report)
    _say(f"{len(plan.pending) - failed} done, {len(plan.skipped)} skipped, {failed} failed.")
    return PARTLY_FAILED if failed else 0
