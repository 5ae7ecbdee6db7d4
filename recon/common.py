"""The types and limits that every package shares. Importing this loads no numerical library."""

import atexit
import gc
import logging
import unicodedata
from collections.abc import Iterator, Set
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Array: TypeAlias = "NDArray[Any]"
Shape: TypeAlias = tuple[int, int]
Window: TypeAlias = tuple[slice, slice]

MAX_PIXELS = 2 * 10**9  # An input with more pixels is refused, unless --max-pixels allows it.
MAX_CHANNELS = 256  # An image with more channels is refused.
MAX_PARTS = 200  # A template directory with more parts is refused.
MAX_EXAMPLES = 20_000  # A template directory with more examples, of all parts together, is refused.
MOST_NAMED = 4  # A summary names at most this many parts, holes or pages. The report has them all.
MAX_MEMORY = 4 * 2**30  # A job may use this many bytes, unless --max-memory says otherwise.
STRIP_PIXELS = 2**21  # A pass over a whole image reads this many pixels at once, which bounds its memory.
SEED = 9_808_039  # It seeds every random choice. It is not 0 or 1, which may have drawn the holes in a test image.
GC_THRESHOLD = 500_000  # New objects between garbage collections. With Python's default, they slow the start-up.


class Advice(NamedTuple):
    """A sentence that shows a way out of an error. A command that lacks one of its `options` leaves it out."""

    text: str
    options: tuple[str, ...] = ()  # The flags that the text names, such as "--dtype".


class InputError(ValueError):
    """The input cannot be used. The message names the cause and the way out.

    A way out that needs an option is given as `advice`, unless every command that can meet the error has that option.
    """

    def __init__(self, cause: str, *advice: Advice) -> None:
        super().__init__(" ".join([cause, *(each.text for each in advice)]))
        self.cause, self.advice = cause, advice

    def about(self, subject: object) -> "InputError":
        """Return the same error, with the file or page that it is about named first."""
        return InputError(f"{subject}: {self.cause}", *self.advice)

    def limited_to(self, options: Set[str]) -> "InputError":
        """Return the same error, with only the advice that can be followed with these options."""
        return InputError(self.cause, *(each for each in self.advice if set(each.options) <= options))


class Message(NamedTuple):
    """A sentence or two for the user, with a level of the `logging` module."""

    text: str
    level: int = logging.INFO
    subject: str = ""  # The page that it is about, if there are several.

    def __str__(self) -> str:
        prefixes = {logging.WARNING: "Warning: ", logging.ERROR: "Error: "}
        subject = f"{self.subject}: " if self.subject else ""
        return subject + prefixes.get(self.level, "") + self.text

    def log(self) -> None:
        logging.getLogger("recon").log(self.level, str(self))


def warning(text: str) -> Message:
    return Message(text, logging.WARNING)


class Grid(Protocol):
    """An array in memory or on disk, indexed by a window of rows and columns."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> "np.dtype[Any]": ...
    def __getitem__(self, window: Window, /) -> Array: ...
    def __setitem__(self, window: Window, values: Array, /) -> None: ...


def prepare_process() -> None:
    """Set up a process that is recon's own: the command or a worker. The library never calls this."""
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)  # This skips the collection at exit.
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # It logs faults that recon reports itself.


def composed(name: str) -> str:
    """Return a name in one spelling: macOS stores é as two characters, where keyboards give one."""
    return unicodedata.normalize("NFC", name)


def strips(shape: tuple[int, ...], multiple: int = 1) -> Iterator[Window]:
    """Cut an image of `shape` (height, width[, channels]) into strips, each a `multiple` of rows high."""
    height, width, channels = (*shape, 1)[:3]
    row_size = width * max(channels // 4, 1)  # Every four channels count as a pixel.
    rows = max(STRIP_PIXELS // (row_size * multiple), 1) * multiple
    return ((slice(top, min(top + rows, height)), slice(0, width)) for top in range(0, height, rows))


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
