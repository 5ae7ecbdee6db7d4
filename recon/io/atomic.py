"""Writing a file whole or not at all."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from recon.common import InputError

MAX_NAME_BYTES = 240  # A partial file's name takes at most this much of the target's, so that it is not too long.


@contextmanager
def os_errors(action: str, path: Path) -> Iterator[None]:
    """Turn an OSError into the InputError "Cannot `action` `path`", with its cause."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot {action} {path}: {error.strerror or error}.") from error


def real(path: Path) -> Path:
    """Follow the path's links. `Path.resolve` would raise RuntimeError where they loop."""
    return Path(os.path.realpath(path))


def _private(name: str, flags: int) -> int:
    return os.open(name, flags, 0o600)


def inherit(path: Path, old: os.stat_result) -> None:
    """Give a file the mode of the one that it replaces and, where the system allows, its owners."""
    if hasattr(os, "chown"):
        with suppress(PermissionError):
            os.chown(path, -1, old.st_gid)
            os.chown(path, old.st_uid, -1)
    with suppress(PermissionError):  # Some file systems, such as FAT, have no modes.
        path.chmod(stat.S_IMODE(old.st_mode))


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, then rename. The name in between is fixed, so a rerun clears what a killed run left."""
    with os_errors("write", path):
        if path.exists() and not path.is_file():  # It is a pipe or a device, such as /dev/stdout.
            with path.open("wb") as file:
                yield file
            return
        target = real(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        name = target.name
        while len(os.fsencode(name)) > MAX_NAME_BYTES:
            name = name[:-1]
        partial = target.with_name(f".{name}.partial")
        try:
            partial.unlink(missing_ok=True)
            with open(partial, "wb", opener=_private if target.exists() else None) as file:
                yield file
                file.flush()
                if os.fstat(file.fileno()).st_size < file.tell():  # NumPy's `tofile` does not check its last flush.
                    raise OSError("not all of it was stored")
                os.fsync(file.fileno())
            if target.exists():
                inherit(partial, target.stat())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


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
    with os_errors("write", path), path.open("ab") as file:
        file.write(line)
