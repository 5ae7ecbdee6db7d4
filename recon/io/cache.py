"""Results that are kept in the user's cache folder. Whatever goes wrong with it only costs time."""

import hashlib
import pickle
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar, cast

import numpy as np
import platformdirs

from recon.common import InputError
from recon.io import atomic

Value = TypeVar("Value")

MOST_BYTES = 2**30  # Past this total size, the entries that were used longest ago are deleted.


def key(names: object, paths: Iterable[Path]) -> str:
    """Hash the files' content, their `names`, and the code that works on them."""
    digest = hashlib.sha256(ascii((names, np.__version__)).encode())
    for path in (*sorted(Path(__file__).parents[1].rglob("*.py")), *paths):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def remembered(key: str, make: Callable[[], Value]) -> Value:
    """Return the cached value, or make and store it. An entry is a ZIP file, for the sake of its checksum."""
    path = platformdirs.user_cache_path("recon") / f"{key}.zip"
    with suppress(Exception), zipfile.ZipFile(path) as archive:  # A damaged file fails in many ways.
        value = cast(Value, pickle.loads(archive.read("value")))
        with suppress(OSError):
            path.touch()
        return value
    value = make()
    with suppress(InputError, OSError):
        with atomic.writing(path) as file, zipfile.ZipFile(file, "w") as archive:
            archive.writestr("value", pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
        _trim(path.parent)
    return value


def _trim(folder: Path) -> None:
    total = 0
    for path in sorted(folder.glob("*.zip"), key=lambda each: -each.stat().st_mtime_ns):
        total += path.stat().st_size
        if total > MOST_BYTES:
            path.unlink()
