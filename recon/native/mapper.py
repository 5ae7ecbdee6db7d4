"""Where independent pieces of work are done: here, in other processes, or on a cluster."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

from recon.native import threads


class Mapper(Protocol):
    def __call__(self, function: Callable[[Any], Any], items: Iterable[Any], count: int, room: int, /) -> Iterator[Any]:
        """`map` over `count` items, in order, of which one process has `room` for so many at once.

        Items are made only shortly before they are needed.
        """


def here(function: Callable[[Any], Any], items: Iterable[Any], count: int, room: int) -> Iterator[Any]:
    return threads.several(function, items, min(count, room))
