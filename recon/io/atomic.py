"""Writing a file whole or not at all."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from recon.common import InputError

LONGEST = 240  # bytes of a name that fit into a partial file's


def real(path: Path) -> Path:
    """With its links followed. `Path.resolve` raises RuntimeError where they loop."""
    return Path(os.path.realpath(path))


def _private(name: str, flags: int) -> int:
    return os.open(name, flags, 0o600)


def inherit(path: Path, old: os.stat_result) -> None:
    """Give a file the mode of the one that it replaces and, where the system allows, its owners."""
    if hasattr(os, "chown"):
        with suppress(PermissionError):
            os.chown(path, -1, old.st_gid)
            os.chown(path, old.st_uid, -1)
    with suppress(PermissionError):  # as on FAT
        path.chmod(stat.S_IMODE(old.st_mode))


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, then rename. The name in between is fixed, so a rerun clears what a killed run left."""
    try:
        if path.exists() and not path.is_file():  # a pipe or a device, such as /dev/stdout
            with path.open("wb") as file:
                yield file
            return
        target = real(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        name = target.name
        while len(os.fsencode(name)) > LONGEST:
            name = name[:-1]
        partial = target.with_name(f".{name}.partial")
        try:
            partial.unlink(missing_ok=True)
            with open(partial, "wb", opener=_private if target.exists() else None) as file:
                yield file
                file.flush()
                if os.fstat(file.fileno()).st_size < file.tell():  # NumPy's `tofile` does not check its last flush
                    raise OSError("not all of it was stored")
                os.fsync(file.fileno())
            if target.exists():
                inherit(partial, target.stat())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def check_target(path: Path, overwrite: bool, hint: str = "--overwrite") -> None:
    """Refuse, before any work is done, a path that may not or cannot be written."""
    if path.is_symlink() and real(path).is_symlink():
        raise InputError(f"Cannot write {path}: it is a link that leads back to itself.")
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder.")
    if path.is_file() and not overwrite:
        raise InputError(f"{path} exists already. Use {hint}.")
    folder = next(each for each in path.absolute().parents if each.exists())
    if not path.exists() and not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"Cannot write {path}: {folder} is not a writable folder.")


def append(path: Path, line: bytes) -> None:
    try:
        with path.open("ab") as file:
            file.write(line)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
