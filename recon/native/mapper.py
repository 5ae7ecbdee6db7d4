"""Where independent pieces of work are done: here, in other processes, or on a cluster."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

from recon.native import threads


class Mapper(Protocol):
    def __call__(self, function: Callable[[Any], Any], items: Iterable[Any], count: int, room: int, /) -> Iterator[Any]:
        """Map `function` over `count` items, in order. One process has the memory for `room` items at once.

        Each item is made only shortly before it is needed.
        """


def here(function: Callable[[Any], Any], items: Iterable[Any], count: int, room: int) -> Iterator[Any]:
    """The `Mapper` that works on the threads of this process."""
    return threads.several(function, items, min(count, room))
