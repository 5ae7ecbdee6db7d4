"""Threads for kernels that release the GIL.

Work is cut into blocks that do not depend on the number of threads, and partial results are combined in
block order. Plain threads serve instead of numba's own, which compile slowly, do not survive a fork, and
on one of their back ends cannot be called from two threads at once.
"""

import itertools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar, cast

from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Answer = TypeVar("Answer")

WORTH_A_THREAD = 100_000  # On fewer pixels than this, waking a thread takes longer than a simple pass over them.


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


_CORES = cores()
_count = ContextVar("threads", default=_CORES)  # The threads that the running code may use.
_own = threading.local()  # Each calling thread has its own pool.
_lock = threading.Lock()  # It guards the next two.
_users = 0  # The calls that are now inside `using`.
_limits: dict[bool, Any] = {}  # The limits on BLAS that are in force, by whether SciPy's BLAS was loaded at the time.


class _Pool(ThreadPoolExecutor):
    def submit(self, function: Callable[..., Answer], /, *arguments: Any, **keywords: Any) -> Future[Answer]:
        """Python's pools refuse work once the main thread has ended. A thread that outlives it does the work itself."""
        try:
            return super().submit(function, *arguments, **keywords)
        except RuntimeError as error:
            if "cannot schedule new futures" not in str(error):
                raise
        done = Future[Answer]()
        done.set_result(function(*arguments, **keywords))
        return done


def _new_pool(size: int, threads_each: int) -> ThreadPoolExecutor:
    return _Pool(size, "recon", initializer=_count.set, initargs=(threads_each,))


def _pool() -> ThreadPoolExecutor:
    """Return the calling thread's pool. A forked child makes a new one, as it inherits the pool without its threads."""
    key = (_count.get(), os.getpid())
    if getattr(_own, "key", None) != key:
        _own.key, _own.pool = key, _new_pool(_count.get(), 1)
    return cast(ThreadPoolExecutor, _own.pool)


@contextmanager
def using(count: int | None) -> Iterator[None]:
    """Run kernels on `count` threads, and BLAS on one: its threads would fight ours and reorder its sums.

    The limit reaches only libraries that are loaded, so enter this again after importing scipy.linalg.
    """
    global _users
    token = _count.set(count or _count.get())
    with _lock:  # The limit holds for the whole process, so only the last call to end lifts it.
        _users += 1
        has_scipy = "scipy.linalg" in sys.modules
        if has_scipy not in _limits:
            _limits[has_scipy] = threadpool_limits(1, "blas")
    try:
        yield
    finally:
        _count.reset(token)
        with _lock:
            _users -= 1
            while _limits and not _users:
                _limits.popitem()[1].restore_original_limits()


def each(function: Callable[[Item], Answer], items: Iterable[Item]) -> Iterator[Answer]:
    """Map `function` over the items on the threads, in order. Nested calls run on the calling thread."""
    return map(function, items) if _count.get() == 1 else _pool().map(function, items)


def submitted(submit: Callable[[Item], Answer], items: Iterable[Item], ahead: int) -> Iterator[Answer]:
    """Yield the items' futures in order. If the caller waits for each, at most `ahead` are under way."""
    waiting = deque[Answer]()
    for item in items:
        waiting.append(submit(item))
        if len(waiting) >= ahead:
            yield waiting.popleft()
    while waiting:
        yield waiting.popleft()


def several(function: Callable[[Item], Answer], items: Iterable[Item], most: int) -> Iterator[Answer]:
    """Map over large items, in order. Up to `most` run at once and share the threads, while one more is made ready."""
    at_once = min(most, _count.get())
    if at_once <= 1:
        yield from map(function, items)
        return
    pool = _new_pool(at_once, _count.get() // at_once)
    try:
        yield from map(Future.result, submitted(lambda item: pool.submit(function, item), items, at_once + 1))
    finally:
        pool.shutdown(cancel_futures=True)


def split(function: Callable[..., None], blocks: int, pixels: int, *arguments: Any) -> None:
    """Call `function(first, last, *arguments)` on ranges that cover `blocks` independent blocks."""
    count = min(_count.get(), blocks, 2 * pixels // WORTH_A_THREAD) if pixels >= WORTH_A_THREAD else 1
    if count <= 1:
        return function(0, blocks, *arguments)
    pool, ends = _pool(), [blocks * index // count for index in range(count + 1)]
    others = [pool.submit(function, first, last, *arguments) for first, last in itertools.pairwise(ends[1:])]
    function(0, ends[1], *arguments)
    for other in others:
        other.result()
