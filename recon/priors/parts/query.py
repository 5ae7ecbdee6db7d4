"""What to look for."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from recon.common import Advice, Box, InputError, Shape
from recon.faces.networks import Networks
from recon.options import Adapt
from recon.priors.parts.face import Portrait
from recon.priors.parts.model import PartModel

MIN_WIDTH = 12.0  # A part is sought from this many pixels across, or from its examples' width if that is less.


class Placed(NamedTuple):
    """Where the user puts a part."""

    name: str
    box: Box
    tilt: float = 0.0  # In degrees, clockwise.
    variant: str | None = None


@dataclass(frozen=True, eq=False)
class Query:
    models: dict[str, PartModel]
    adapt: Adapt = "scale"
    scale_range: tuple[float, float] | None = None
    count: int | Literal["any"] = "any"
    place: tuple[Placed, ...] = ()
    widths: tuple[float, float] = (0.0, 500.0)  # This range of widths in pixels is searched, unless scales are given.
    found: frozenset[str] = frozenset()  # These parts need no search.
    networks: Networks | None = None  # They find the parts that are faces.
    portraits: tuple[Portrait, ...] = ()  # These may show the same people as the image.

    def __post_init__(self) -> None:
        for name, box, _, variant in self.place:
            if name not in self.models:
                raise InputError(f"Cannot place {name!r}: the templates hold only {', '.join(self.models)}.")
            if variant is not None and variant not in self.models[name].variants:
                known = ", ".join(filter(None, self.models[name].variants)) or "none"
                raise InputError(f"Cannot place {name!r} as {variant!r}: its variants are {known}.")
            if min(box.width, box.height) < 2:
                raise InputError(f"Cannot place {name!r} in a box of {box.width:g} x {box.height:g} pixels.")
        for name in self.searched:
            if self.adapt == "none" and self.models[name].part.box is None:
                raise InputError(
                    f"The part {name!r} has no recorded place.",
                    Advice("Give one with --place, or let it --adapt.", ("--place", "--adapt")),
                )

    @property
    def searched(self) -> list[str]:
        """The top-level parts that may have more instances than the user placed."""
        placed = [each.name for each in self.place]
        most = 1 if self.adapt == "none" else self.most
        roots = (name for name, model in self.models.items() if not model.part.relation and name not in self.found)
        return [name for name in roots if placed.count(name) < most]

    def width_range(self, model: PartModel, shape: Shape) -> tuple[float, float]:
        """Return the least and the greatest width, in pixels, at which a part is sought in an image of `shape`."""
        if self.adapt != "scale":
            return (model.part.box.width,) * 2 if model.part.box else (model.width,) * 2
        if scales := self.scale_range or model.part.scales:
            return scales[0] * model.width, scales[1] * model.width
        widest = min(max(self.widths[1], 1.5 * model.width), 1.3 * shape[1], 1.3 * shape[0] / model.aspect)
        return min(max(self.widths[0], min(MIN_WIDTH, model.width)), widest), widest

    def without(self, names: set[str]) -> "Query":
        """Return the query for the other parts, since these have been found."""
        return replace(self, found=self.found | names)

    def children(self, parent: str) -> dict[str, PartModel]:
        related = ((name, model, model.part.relation) for name, model in self.models.items())
        return {name: model for name, model, relation in related if relation and relation.parent == parent}

    @property
    def most(self) -> float:
        """The greatest number of instances of one part."""
        return math.inf if self.count == "any" else self.count
