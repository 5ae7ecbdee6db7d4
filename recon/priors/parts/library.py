"""A template library as its maker gave it: examples of parts, and where the parts lie in each other."""

from dataclasses import dataclass, field, replace

from recon.common import Array, Box
from recon.pose.pose import Pose


@dataclass(frozen=True, eq=False)
class Example:
    pixels: Array  # (height, width, 1 or 3), in any units
    outline: "Array | None" = None  # (height, width), from 0 outside the part to 1 inside
    variant: str | None = None
    shrunk: float = 1.0  # One of these pixels spans this many of the original's.
    file: str = ""

    def mirrored(self) -> "Example":
        outline = None if self.outline is None else self.outline[:, ::-1]
        return replace(self, pixels=self.pixels[:, ::-1], outline=outline)


@dataclass(frozen=True)
class Relation:
    """A child's pose is Gaussian in its parent's coordinates (Example 1)."""

    parent: str
    place: Pose
    spread: Pose


@dataclass(frozen=True, eq=False)
class Part:
    examples: list[Example] = field(default_factory=list)
    margin: float = 0.0  # The examples reach this far past the part's box on every side, in widths of the box.
    relation: Relation | None = None
    box: Box | None = None  # The recorded place of a top-level part.
    scales: tuple[float, float] | None = None  # The range of sizes that is searched, as multiples of the examples'.
    mirror: str | None = None  # The part whose examples, mirrored, count as this one's too.


Library = dict[str, Part]
