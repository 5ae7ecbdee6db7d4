"""What to look for."""

import math
from dataclasses import dataclass
from typing import Literal

from recon.common import InputError
from recon.model.report import Place
from recon.options import Adapt
from recon.priors.parts.model import PartModel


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
