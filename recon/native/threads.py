"""Threads for kernels that release the GIL.

Work is cut into blocks that do not depend on the number of threads, and partial results are combined in
block order. Plain threads serve instead of numba's own, which compile slowly, do not survive a fork, and
on one of their back ends cannot be called from two threads at once.
"""

import functools
import itertools
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Answer = TypeVar("Answer")

WORTH_A_THREAD = 100_000  # pixels; below this, waking a thread takes longer than a simple pass over them


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


_CORES = cores()
_count = ContextVar("threads", default=_CORES)
_lock = threading.Lock()
_users = 0
_limits: dict[bool, Any] = {}


@functools.cache
def _pool(size: int, process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits a pool but not its threads."""
    return ThreadPoolExecutor(size, "recon", initializer=_count.set, initargs=(1,))


@contextmanager
def using(count: int | None) -> Iterator[None]:
    """Run kernels on `count` threads, and BLAS on one: its threads would fight ours and reorder its sums.

    The limit reaches only libraries that are loaded, so enter this again after importing scipy.linalg.
    """
    global _users
    token = _count.set(count or _count.get())
    with _lock:  # the limit is the whole process's, so the last call to end lifts it
        _users += 1
        if (loaded := "scipy.linalg" in sys.modules) not in _limits:
            _limits[loaded] = threadpool_limits(1, "blas")
    try:
        yield
    finally:
        _count.reset(token)
        with _lock:
            _users -= 1
            while _limits and not _users:
                _limits.popitem()[1].restore_original_limits()


def each(function: Callable[[Item], Answer], items: Iterable[Item]) -> Iterator[Answer]:
    """`map` on the threads, in order. Nested calls run on the calling thread."""
    count = _count.get()
    return map(function, items) if count == 1 else _pool(count, os.getpid()).map(function, items)


def split(function: Callable[..., None], blocks: int, pixels: int, *arguments: Any) -> None:
    """Call `function(first, last, *arguments)` on ranges that cover `blocks` independent blocks."""
    count = min(_count.get(), blocks, max(2 * pixels // WORTH_A_THREAD, 1))
    if count <= 1:
        return function(0, blocks, *arguments)
    pool, ends = _pool(_count.get(), os.getpid()), [blocks * index // count for index in range(count + 1)]
    others = [pool.submit(function, first, last, *arguments) for first, last in itertools.pairwise(ends[1:])]
    function(0, ends[1], *arguments)
    for other in others:
        other.result()
