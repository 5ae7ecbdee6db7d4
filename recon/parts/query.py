"""What to look for, and what was found."""

import math
import shlex
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from recon.common import Box, InputError
from recon.options import Adapt
from recon.parts.model import PartModel


class Place(NamedTuple):
    name: str
    box: Box
    tilt: float = 0.0  # degrees, clockwise

    @property
    def option(self) -> str:
        return "--place " + shlex.quote(f"{self.name}=" + ",".join(f"{each:g}" for each in self.box))


@dataclass(frozen=True, eq=False)
class Query:
    models: dict[str, PartModel]
    adapt: Adapt = "scale"
    scale_range: tuple[float, float] | None = None
    count: int | Literal["any"] = "any"
    place: tuple[Place, ...] = ()
    widths: tuple[float, float] = (0.0, 500.0)  # This range of widths in pixels is searched, unless scales are given.

    def __post_init__(self) -> None:
        for name, box, _ in self.place:
            if name not in self.models:
                raise InputError(f"Cannot place {name!r}: the templates hold only {', '.join(self.models)}.")
            if min(box.width, box.height) < 2:
                raise InputError(f"Cannot place {name!r} in a box of {box.width:g} x {box.height:g} pixels.")
        for name in self.searched:
            if self.adapt == "none" and self.models[name].part.box is None:
                raise InputError(f"The part {name!r} has no recorded place. Give one with --place, or let it --adapt.")

    @property
    def searched(self) -> list[str]:
        """The top-level parts that may have more instances than the user placed."""
        placed = [each.name for each in self.place]
        most = 1 if self.adapt == "none" else self.most
        return [name for name, model in self.models.items() if not model.part.relation and placed.count(name) < most]

    def children(self, parent: str) -> dict[str, PartModel]:
        related = ((name, model, model.part.relation) for name, model in self.models.items())
        return {name: model for name, model, relation in related if relation and relation.parent == parent}

    @property
    def most(self) -> float:
        """The greatest number of instances of one part."""
        return math.inf if self.count == "any" else self.count


@dataclass(frozen=True)
class Stage:
    """A part at one β of the annealing. `variants` holds their weights."""

    beta: float
    probability: float
    box: Box
    tilt: float
    variants: dict[str, float]


@dataclass(frozen=True)
class FoundPart:
    """A part judged present. `observed` is the share of its box that had data; `tilt` is in degrees, clockwise."""

    name: str
    box: Box
    tilt: float
    variant: str | None
    probability: float
    observed: float
    invented: bool
    history: tuple[Stage, ...] = field(default=(), repr=False, compare=False)
    source: str | None = None  # Its borrowed detail is from "twin: NAME at X,Y,W,H", "example: FILE" or "reference".
