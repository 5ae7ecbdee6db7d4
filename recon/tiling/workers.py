"""Workers for a batch's images or an image's tiles: local processes, or a Dask cluster."""

import functools
import logging
import multiprocessing
import os
import queue
import signal
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from recon.common import InputError, prepare_process, warning
from recon.native.threads import submitted

# These waits are a matter of convenience, and change no result.
CONNECT_SECONDS = 4  # A scheduler must answer within this time. Its workers are also counted this often.
WORKER_SECONDS = 60  # A scheduler that has no workers is given this long to get one.


class Lost:
    """Stands in for the answer of a worker that died."""


@dataclass(frozen=True)
class Workers:
    submit: Callable[[Callable[[Any], Any], Any], Any]  # It starts a function on an item, and returns a future.
    count: int
    deaths: tuple[type[BaseException], ...]  # These errors mean that a worker died.
    wait: Callable[[Any], Any] = Future.result  # It returns a future's answer.

    def map(self, function: Callable[[Any], Any], items: Iterable[Any], ahead: int) -> Iterator[Any]:
        """Yield the answers in order, with at most `ahead` items under way."""
        return map(self._answer, submitted(functools.partial(self.submit, function), items, ahead))

    def _answer(self, future: Any) -> Any:
        try:
            return self.wait(future)
        except self.deaths:
            return Lost()


def _start_worker() -> None:
    """Set up a worker process, which leaves Ctrl-C to its parent and does not outlive it."""

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    prepare_process()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("recon").setLevel(logging.INFO)
    threading.Thread(target=follow_parent, daemon=True).start()


def _tidily(function: Callable[[Any], Any], item: Any) -> Any:
    """Call `function` so that SIGTERM unwinds it, and its partial files are removed. An idle worker just dies."""
    try:
        try:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            return function(item)
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
    except KeyboardInterrupt:
        os._exit(1)


def _process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start_worker)


@contextmanager
def local(jobs: int) -> Iterator[Workers]:
    """Start local workers. Each is a pool of its own, since in a shared pool one death fails every item under way."""
    idle = queue.LifoQueue[ProcessPoolExecutor]()
    for _ in range(jobs):
        idle.put(_process())

    def call(function: Callable[[Any], Any], item: Any) -> Any:
        process = idle.get()
        try:
            return process.submit(_tidily, function, item).result()
        except BrokenExecutor:
            process.shutdown()  # Otherwise its thread would race the interpreter's exit.
            process = _process()
            raise
        finally:
            idle.put(process)

    callers = ThreadPoolExecutor(jobs)
    try:
        yield Workers(lambda function, item: callers.submit(call, function, item), jobs, (BrokenExecutor,))
    except BaseException:
        callers.shutdown(wait=False, cancel_futures=True)
        for child in multiprocessing.active_children():
            child.terminate()
        raise
    finally:
        callers.shutdown()
        while not idle.empty():
            idle.get().shutdown()


def _wait(client: Any, address: str, future: Any) -> Any:
    """Return a future's answer. Dask alone would wait for ever, and in silence, once the last worker is gone."""
    while True:
        try:
            return future.result(CONNECT_SECONDS)
        except TimeoutError:
            if future.done():
                return future.result()
        if not client.nthreads():
            lost = f"The scheduler at {address} has lost all its workers."
            warning(f"{lost} Waiting {WORKER_SECONDS} seconds for another.").log()
            try:
                client.wait_for_workers(1, WORKER_SECONDS)
            except TimeoutError as error:
                raise InputError(f"{lost} Start some with `dask worker`, and go on with --skip-existing.") from error


@contextmanager
def cluster(address: str) -> Iterator[Workers]:
    """Connect to a Dask scheduler. Dask itself sends the work of a lost worker to another."""
    try:
        import distributed
    except ImportError as error:
        raise InputError("--scheduler needs Dask. Install recon with its extra: pip install '.[dask]'.") from error
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}. Start one with `dask scheduler`.") from error
    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # Scattered tiles would die with their worker.
        try:
            client.wait_for_workers(1, WORKER_SECONDS)
        except TimeoutError as error:
            raise InputError(f"The scheduler at {address} has no workers. Start some with `dask worker`.") from error
        try:
            count = sum(client.nthreads().values())
            submit = functools.partial(client.submit, pure=False)
            yield Workers(submit, count, (distributed.KilledWorker,), functools.partial(_wait, client, address))
        except (
            distributed.client.FutureCancelledError,
            distributed.client.ClosedClientError,
            ConnectionError,
            distributed.comm.CommClosedError,
        ) as error:
            raise InputError(f"The scheduler at {address} was lost.") from error
