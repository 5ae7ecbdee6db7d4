"""Pages that stay on disk, as they are too large for memory."""

import math
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from recon.common import Array, Grid, InputError, Window
from recon.io.raster import Limits


@dataclass(frozen=True, eq=False)
class OnDisk:
    """A page in a file. It is mapped anew for each window, so that only that window counts as memory."""

    file: Path | BinaryIO
    stored_shape: tuple[int, ...]
    stored_dtype: np.dtype[Any]
    offset: int = 0
    view: Callable[[Array], Array] = np.asarray  # It gives (height, width, channels) without a copy.

    def _mapped(self) -> Array:
        mode: Any = "r" if isinstance(self.file, Path) else "r+"
        return self.view(np.memmap(self.file, self.stored_dtype, mode, self.offset, self.stored_shape))

    @property
    def shape(self) -> tuple[int, ...]:
        return self._mapped().shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.stored_dtype.newbyteorder("=")

    def __getitem__(self, window: Window) -> Array:
        return np.array(self._mapped()[window], self.dtype)

    def __setitem__(self, window: Window, values: Array) -> None:
        self._mapped()[window] = values


def allocate(shape: tuple[int, ...], dtype: Any, limits: Limits) -> list[Grid]:
    """Return zeroed pages, in memory or in a nameless temporary file. `shape` is (pages, height, width, channels)."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size <= limits.in_memory:
        return list(np.zeros(shape, dtype))
    try:
        file = tempfile.TemporaryFile()  # noqa: SIM115  (it lives as long as its pages)
        for start in range(0, size, 2**24):  # A full disk must fail here: in a mapping it would be a crash.
            file.write(bytes(min(2**24, size - start)))
        file.flush()
    except OSError as error:
        folder = tempfile.gettempdir()
        raise InputError(f"Cannot keep {size >> 20} MiB in {folder}: {error.strerror}. Set TMPDIR.") from error
    return [OnDisk(file, shape[1:], np.dtype(dtype), page * size // shape[0]) for page in range(shape[0])]
