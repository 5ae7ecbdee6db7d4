"""Checks of the arguments that several public functions share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from recon.common import InputError


def path(name: str, given: Any) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"`{name}` must be a path, not {type(given).__name__}.")
    return Path(given)


@contextmanager
def on_files() -> Iterator[None]:
    """Turn what the system refuses, such as too long a name or a link that loops, into an `InputError`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot use {error.filename or 'a file'}: {error.strerror or error}.") from error
