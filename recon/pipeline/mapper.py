"""Where independent pieces of work are done: here, in other processes, or on a cluster."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol


class Mapper(Protocol):
    def __call__(self, function: Callable[[Any], Any], items: Iterable[Any], count: int, /) -> Iterator[Any]:
        """`map` over `count` items, in order. Items are made only shortly before they are needed."""


def in_turn(function: Callable[[Any], Any], items: Iterable[Any], count: int) -> Iterator[Any]:
    return map(function, items)
