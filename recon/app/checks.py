"""Checks of the arguments that several public functions share."""

import inspect
import numbers
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from recon.common import Box, InputError, are_numbers, composed


def keywords(function: Callable[..., Any], given: Mapping[str, Any]) -> None:
    if unknown := given.keys() - inspect.signature(function).parameters.keys():
        raise InputError(f"There is no option `{min(unknown)}`.")


def path(name: str, given: Any) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"`{name}` must be a path, not {type(given).__name__}.")
    return Path(given)


def threads(count: Any) -> int | None:
    if count is not None and not (isinstance(count, numbers.Integral) and int(count) >= 1):
        raise InputError(f"The number of threads must be at least 1, not {count!r}.")
    return None if count is None else int(count)


def dtype(given: Any) -> np.dtype[Any] | None:
    try:
        if given is None or np.dtype(given).kind in "biuf":
            return None if given is None else np.dtype(given)
    except TypeError:
        pass
    raise InputError(f"`dtype` must be a type of real numbers, not {given!r}.")


def sizes(given: Any) -> Any:
    """A pixel's size as a tuple."""
    return (given,) if isinstance(given, numbers.Real) else given


def search(
    templates: Any, adapt: Any = None, scale_range: Any = None, count: Any = None, place: Any = None
) -> dict[str, Any]:
    """The fields of a Query that were given. `place` is a mapping, or its items."""
    items = place.items() if isinstance(place, Mapping) else place or ()
    if not all(isinstance(each, tuple) and len(each) == 2 and are_numbers(each[1], 4) for each in items):
        raise InputError(f"`place` maps a part's name to its (x, y, width, height); got {place!r}.")
    if scale_range is not None and not are_numbers(scale_range, 2):
        raise InputError(f"The scale range is two numbers; got {scale_range!r}.")
    if templates is not None:
        path("templates", templates)
    elif items or scale_range is not None or count not in (None, 1) or adapt not in (None, "scale"):
        raise InputError("`place`, `adapt`, `scale_range` and `count` need `templates`.")
    boxes = tuple((composed(str(name)), Box(*box)) for name, box in items) or None
    given = {
        "adapt": adapt,
        "scale_range": None if scale_range is None else tuple(scale_range),
        "count": count,
        "place": boxes,
    }
    return {name: value for name, value in given.items() if value is not None}


@contextmanager
def on_files() -> Iterator[None]:
    """What the system refuses, such as too long a name or a link that loops, is bad input."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot use {error.filename or 'a file'}: {error.strerror or error}.") from error
