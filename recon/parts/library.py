"""A template library as its maker gave it: examples of parts, and how the parts lie to each other."""

from dataclasses import dataclass, field, replace

from recon.common import Array, Box
from recon.pose.pose import Pose


@dataclass(frozen=True, eq=False)
class Example:
    pixels: Array  # (height, width, 1 or 3), in any units
    outline: "Array | None" = None  # (height, width), from 0 outside the part to 1 inside
    variant: str | None = None
    shrunk: float = 1.0  # how many of the original's pixels one of these spans
    file: str = ""

    def mirrored(self) -> "Example":
        return replace(
            self, pixels=self.pixels[:, ::-1], outline=None if self.outline is None else self.outline[:, ::-1]
        )


@dataclass(frozen=True)
class Relation:
    """A child's pose is Gaussian in its parent's coordinates (Example 1)."""

    parent: str
    place: Pose
    spread: Pose


@dataclass(frozen=True, eq=False)
class Part:
    examples: list[Example] = field(default_factory=list)
    margin: float = 0.0  # the examples reach this far past the part's box on every side, in widths of the box
    relation: Relation | None = None
    box: Box | None = None  # the recorded place of a top-level part
    scales: tuple[float, float] | None = None  # the sizes searched, as multiples of the examples'
    mirror: str | None = None  # the part whose examples, mirrored, count as this one's too


Library = dict[str, Part]


def all_examples(library: Library, name: str) -> list[Example]:
    part = library[name]
    return part.examples + ([each.mirrored() for each in library[part.mirror].examples] if part.mirror else [])
