"""What to look for, and what was found."""

import math
from dataclasses import dataclass, field
from typing import Literal, get_args

from recon.common import Box, InputError
from recon.priors.parts.model import PartModel

Adapt = Literal["none", "translate", "scale"]


@dataclass(frozen=True, eq=False)
class Query:
    models: dict[str, PartModel]
    adapt: Adapt = "scale"
    scale_range: tuple[float, float] | None = None
    count: int | Literal["any"] = 1
    place: tuple[tuple[str, Box], ...] = ()
    widths: tuple[float, float] = (0.0, 500.0)  # in pixels, searched unless scales are given

    def __post_init__(self) -> None:
        if self.adapt not in get_args(Adapt):
            raise InputError(f"Parts adapt by one of {', '.join(get_args(Adapt))}, not {self.adapt!r}.")
        if self.count != "any" and not (isinstance(self.count, int) and self.count > 0):
            raise InputError(f"The count is a positive whole number or 'any', not {self.count!r}.")
        if self.scale_range and not 0 < self.scale_range[0] <= self.scale_range[1] < math.inf:
            raise InputError(f"The scale range is two positive numbers, the lower first; got {self.scale_range}.")
        for name, box in self.place:
            if name not in self.models:
                raise InputError(f"Cannot place {name!r}: the templates hold only {', '.join(self.models)}.")
            if not (min(box.width, box.height) >= 2 and all(map(math.isfinite, box))):
                raise InputError(f"Cannot place {name!r} in a box of {box.width:g} x {box.height:g} pixels.")
        for name in self.searched if self.adapt == "none" else ():
            if self.models[name].part.box is None:
                raise InputError(f"The part {name!r} has no recorded place. Give one with --place, or let it --adapt.")

    @property
    def searched(self) -> list[str]:
        """The top-level parts that the user did not place."""
        placed = {name for name, _ in self.place}
        return [name for name, model in self.models.items() if model.part.relation is None and name not in placed]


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
