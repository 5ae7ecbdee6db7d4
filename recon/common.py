"""The types that every package shares. Importing this loads no numerical library."""

from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from numpy.typing import NDArray

Array: TypeAlias = "NDArray[Any]"
Shape: TypeAlias = tuple[int, int]
Window: TypeAlias = tuple[slice, slice]

SEED = 9_808_039  # of every random choice; not 0 or 1, with which the holes in a test image may have been drawn


class InputError(ValueError):
    """The input cannot be used. The message names the cause and the way out."""


class Box(NamedTuple):
    """A rectangle in pixels from the image's top-left corner, x right and y down."""

    x: float
    y: float
    width: float
    height: float

    @property
    def area(self) -> float:
        return self.width * self.height

    def overlap(self, other: "Box") -> float:
        """The area that both boxes cover."""
        width = min(self.x + self.width, other.x + other.width) - max(self.x, other.x)
        height = min(self.y + self.height, other.y + other.height) - max(self.y, other.y)
        return max(width, 0) * max(height, 0)
