"""Progress bars, which only the command line turns on."""

import sys
from collections.abc import Iterable
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")

DELAY_SECONDS = 1.0  # A shorter job shows no bar.

shown = ContextVar("progress", default=False)


def progress(items: Iterable[Item], count: int, unit: str) -> Iterable[Item]:
    if count < 2 or not shown.get() or not sys.stderr.isatty():
        return items
    from tqdm import tqdm

    return tqdm(items, total=count, unit=unit, leave=False, delay=DELAY_SECONDS)
