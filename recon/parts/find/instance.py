"""An instance of a part, with the parts within it, and how annealing moves them (Example 1)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from recon.common import Box, Shape, Window
from recon.model.labels import labelled
from recon.model.measurement import Measurement
from recon.parts.find.fit import Fit, refine, under
from recon.parts.model import PartModel
from recon.pose.pose import Freedom, Pose

FEW_POINTS, MANY_POINTS = 220, 800  # under a part: for a first look, and for a verdict
WARM = 0.2  # β from which a pose is worth many points
RELAXATION = 0.4  # of the moves of a part that the search has fitted already
ODDS_A_POINT = 0.015  # nats against a part for each point, since the background's faults add up
LEAST_SPANNED = 0.35  # share of a part's middle that must have data for its fit to tell its contrast
MANY_SEEN = 300  # points under a child; with fewer, its pose is less sure than what its parent's own fit implies
CHILD_SKEW = 0.02  # of a child's stretch and shear, beyond its parent's
OWN_DOUBT = (0.02, 0.06)  # of a parent's own fit: its place in widths; its log size and tilt
# A hole hides a part if their centres are at most this many of its widths apart,
HOLE_OFFSET = 0.45
# and if its log width falls short of the part's, or exceeds it, by at most this much. People paint generously.
MOST_UNDERSIZE = 0.25
MOST_OVERSIZE = 0.5
# A hole that exceeds the log width of a part by these amounts gives so many nats to its widest variant.
LEANING = ((0.0, 0.2), (-1.0, 1.5))


class Twin(NamedTuple):
    """A visible part that a hidden one can take after."""

    name: str
    frame: Pose  # where it lies
    mirrored: bool
    pose: Pose  # where its rim fits the hidden one's
    likeness: float  # of those rims


@dataclass(frozen=True, eq=False)
class Instance:
    name: str
    model: PartModel
    freedom: Freedom
    fit: Fit  # to the pixels under it
    log_odds: float  # of being present; a child has its parent's
    threshold: float | None = None  # the evidence that a top-level part needs in order to count as present
    placed: bool = False  # by the user
    children: tuple["Instance", ...] = ()
    pull: Pose = Pose(0, 0, 0, 0)  # of the children on the fitted pose, in the part's own coordinates
    exposure: float | None = None  # the picture's contrast over the examples', as parts that are well seen tell it
    twin: Twin | None = None
    kin: int = -1  # is the same for a parent and its descendants
    leaning: float = 0.0  # nats for its widest variant, from the size of the hole that hides it
    orphan: bool = False  # a child whose parent was not found

    @property
    def pose(self) -> Pose:
        return self.fit.pose.carry(self.pull)

    @property
    def box(self) -> Box:
        return self.pose.box(self.model.aspect)

    @property
    def variant(self) -> int:
        return int(self.fit.variants.argmax())

    @property
    def well_seen(self) -> bool:
        return self.fit.spanned > LEAST_SPANNED

    @property
    def gain(self) -> float | None:
        """Its contrast in the picture, if that is known."""
        usual = self.exposure and self.exposure * self.model.contrast
        return self.fit.gain if self.well_seen or (self.fit.gain and not usual) else usual

    def presence(self, beta: float = 1.0) -> float:
        """Its weight against "absent" (Eq. 88)."""
        return float(np.exp(-np.logaddexp(0, -beta * self.log_odds)))

    def window(self, shape: Shape, scale: float = 1.0) -> Window:
        return self.pose.window(scale * self.model.extent, shape)

    def family(self) -> Iterator["Instance"]:
        """Itself and its descendants, each parent before its children."""
        yield self
        for child in self.children:
            yield from child.family()

    def at(self, pose: Pose) -> "Instance":
        return replace(self, fit=replace(self.fit, pose=pose), pull=Pose(0, 0, 0, 0))

    def each_changed(self, change: Callable[["Instance"], "Instance"]) -> "Instance":
        """Itself and its descendants."""
        return replace(change(self), children=tuple(child.each_changed(change) for child in self.children))

    def shifted(self, down: float, across: float) -> "Instance":
        return self.carried(Pose(across, down, 0.0))

    def carried(self, frame: Pose) -> "Instance":
        """Into an image in which its own lies at the upright pose `frame`."""
        centre, spread, log_widths = frame.carry(self.freedom.centre), self.freedom.spread, self.freedom.log_widths
        spread = spread._replace(x=spread.x * frame.width, y=spread.y * frame.width)
        return replace(
            self,
            freedom=Freedom(centre, spread, (log_widths[0] + frame.log_width, log_widths[1] + frame.log_width)),
            fit=replace(self.fit, pose=frame.carry(self.fit.pose), deviation=self.fit.deviation * frame.width),
            twin=self.twin and self.twin._replace(frame=frame.carry(self.twin.frame), pose=frame.carry(self.twin.pose)),
            children=tuple(child.carried(frame) for child in self.children),
        )


def expected(model: PartModel, parent: Pose) -> Freedom:
    """Where a parent puts this child."""
    relation = model.part.relation
    assert relation is not None
    spread = relation.spread._replace(x=relation.spread.x * parent.width, y=relation.spread.y * parent.width)
    spread = spread._replace(stretch=CHILD_SKEW, shear=CHILD_SKEW)
    return Freedom(parent.carry(relation.place), spread)


def hole_boxes(measurement: Measurement) -> list[Box]:
    """The boxes of its wide holes."""
    return [Box.of(window) for window in labelled(measurement.holes)[1]]


def its_hole(pose: Pose, aspect: float, holes: Sequence[Box]) -> Box | None:
    """The hole that has about the place and the size of a part at this pose."""
    for hole in holes:
        filling = Pose.of(hole, aspect)
        is_near = abs(filling.centre - pose.centre) < HOLE_OFFSET * filling.width
        if is_near and -MOST_UNDERSIZE < filling.log_width - pose.log_width < MOST_OVERSIZE:
            return hole
    return None


def _within(hole: Box, child: Instance) -> Instance:
    """A part lies in the middle of the hole that hides it. Its size is between the expected one and the hole's."""
    usual, filling = child.freedom.centre, Pose.of(hole, child.model.aspect)
    oversize = filling.log_width - usual.log_width
    pose = usual._replace(x=filling.x, y=filling.y, log_width=usual.log_width + min(oversize, oversize / 2))
    leaning = float(np.interp(oversize, *LEANING))
    return replace(child.at(pose), freedom=replace(child.freedom, centre=pose), leaning=leaning)


def cooled(instance: Instance, grey: Measurement, beta: float, blur: float = 0.0) -> Instance:
    """One E-step at β: the instance climbs its likelihood, its children theirs, and it follows them."""
    model, pose, judged = instance.model, instance.fit.pose, instance.threshold is not None and beta == 1
    points = under(grey, model, pose, MANY_POINTS if beta >= WARM else FEW_POINTS)
    fit = refine(points, model, pose, instance.freedom, beta, blur, judged)
    instance = replace(
        instance, fit=fit if instance.threshold is None else fit.relaxed(pose, RELAXATION * np.sqrt(beta))
    )
    if judged and instance.threshold is not None:
        instance = replace(instance, log_odds=net_evidence(instance.fit) - instance.threshold)
    children = tuple(_child_cooled(child, instance, grey, beta) for child in instance.children)
    return _following(replace(instance, children=children))


def net_evidence(fit: Fit) -> float:
    return fit.evidence - ODDS_A_POINT * fit.points


def _child_cooled(child: Instance, parent: Instance, grey: Measurement, beta: float) -> Instance:
    """While it is hot, a child is blurred by the doubt over its place. It then feels a match that lies further off."""
    if not child.placed:
        child = replace(child, freedom=expected(child.model, parent.pose), log_odds=parent.log_odds)
        if hole := its_hole(child.freedom.centre, child.model.aspect, hole_boxes(grey)):
            child = _within(hole, child)
    child = replace(child, exposure=parent.gain and parent.gain / parent.model.contrast)
    return cooled(child, grey, beta, max(child.freedom.spread[:2]) * max(1 - np.sqrt(beta / WARM), 0))


def _following(parent: Instance) -> Instance:
    """The parent moved towards where its children put it, as the examples were when the library was built."""
    pose, rows, sides = parent.fit.pose, [], []
    for each in parent.children:
        if (relation := each.model.part.relation) and each.fit.points >= MANY_SEEN:
            usual, actual = complex(*relation.place[:2]), complex(*pose.relative(each.pose)[:2])
            doubt = np.hypot(max(relation.spread[:2]), each.fit.deviation / pose.width)
            rows.append(np.array([1, usual]) / doubt)
            sides.append((actual - usual) / doubt)
    if len(rows) < 2 or not parent.freedom.spread.tilt:
        return replace(parent, pull=Pose(0, 0, 0, 0))
    shift, turn = np.linalg.lstsq(np.vstack([rows, np.diag(1 / np.array(OWN_DOUBT))]), np.append(sides, [0, 0]))[0]
    return replace(parent, pull=Pose(shift.real, shift.imag, turn.real, turn.imag))
