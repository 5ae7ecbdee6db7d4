"""The types and limits that every package shares. Importing this loads no numerical library."""

import unicodedata
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Array: TypeAlias = "NDArray[Any]"
Shape: TypeAlias = tuple[int, int]
Window: TypeAlias = tuple[slice, slice]

MAX_PIXELS = 2 * 10**9
MAX_CHANNELS = 256
MAX_PARTS, MAX_EXAMPLES = 200, 20_000
MAX_MEMORY = 4 * 2**30
STRIP_PIXELS = 2**21  # read at once in a pass over a whole image
SEED = 9_808_039  # of every random choice; not 0 or 1, with which the holes in a test image may have been drawn


class InputError(ValueError):
    """The input cannot be used. The message names the cause and the way out."""


class Grid(Protocol):
    """An array in memory or on disk, indexed by a window of rows and columns."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> "np.dtype[Any]": ...
    def __getitem__(self, window: Window, /) -> Array: ...
    def __setitem__(self, window: Window, values: Array, /) -> None: ...


def composed(name: str) -> str:
    """One spelling of a part's name: macOS stores é as two characters, where keyboards give one."""
    return unicodedata.normalize("NFC", name)


def strips(shape: tuple[int, ...], multiple: int = 1) -> Iterator[Window]:
    """Of a `shape` (height, width[, channels]). Many channels make them thinner."""
    rows = max(STRIP_PIXELS // (shape[1] * multiple * max((*shape, 1)[2] // 4, 1)), 1) * multiple
    return ((slice(top, min(top + rows, shape[0])), slice(0, shape[1])) for top in range(0, shape[0], rows))


class Box(NamedTuple):
    """A rectangle in pixels from the image's top-left corner, x right and y down."""

    x: float
    y: float
    width: float
    height: float

    @classmethod
    def of(cls, window: Window) -> "Box":
        rows, columns = window
        return cls(columns.start, rows.start, columns.stop - columns.start, rows.stop - rows.start)

    @property
    def area(self) -> float:
        return self.width * self.height

    def overlap(self, other: "Box") -> float:
        """The area that both boxes cover."""
        width = min(self.x + self.width, other.x + other.width) - max(self.x, other.x)
        height = min(self.y + self.height, other.y + other.height) - max(self.y, other.y)
        return max(width, 0) * max(height, 0)


class Drawn(NamedTuple):
    """A part's box on a picture. `picture` is any key by which the picture can be fetched."""

    picture: str
    name: str
    box: Box
    variant: str | None = None
