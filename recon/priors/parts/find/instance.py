"""An instance of a part, with the parts within it, and how annealing moves them (Example 1)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from recon.common import Box, Shape, Window
from recon.model.labels import labelled
from recon.model.measurement import Measurement
from recon.pose.pose import Pose, PosePrior
from recon.priors.parts.find.fit import Fit, refine, under
from recon.priors.parts.model import PartModel

# These constants are empirical, unless their comment gives a source.
FEW_POINTS = 220  # A rough fit of a part uses at most this many points.
MANY_POINTS = 800  # A fit that decides whether a part is present uses at most this many.
WARM = 0.2  # From this β on, fits use `MANY_POINTS`, and children are no longer blurred.
RELAXATION = 0.4  # A part that the search has fitted already makes only this fraction of each move.
ODDS_PER_POINT = 0.015  # Each point counts so many nats against a part, since the background's faults add up.
MIN_SPANNED = 0.35  # A fit tells a part's contrast if this fraction of its middle has data.
MIN_CHILD_POINTS = 300  # A child with fewer points knows its pose less well than its parent does.
CHILD_SKEW = 0.02  # The standard deviation of a child's stretch and shear, beyond its parent's.
POSITION_DEVIATION = 0.02  # The standard deviation of a parent's fitted position is this fraction of its width.
TURN_DEVIATION = 0.06  # This is the standard deviation of its log size, and of its tilt in radians.
# A hole can hide a part only if their centres are at most this many of its widths apart.
HOLE_OFFSET = 0.45
# The hole's log width may fall short of the part's, or exceed it, by this much. People draw masks generously.
MOST_UNDERSIZE = 0.25
MOST_OVERSIZE = 0.5
# A hole that exceeds the log width of a part by these amounts gives so many nats to its widest variant.
LEANING = ((0.0, 0.2), (-1.0, 1.5))


class Twin(NamedTuple):
    """A visible part that a hidden one can be copied from."""

    name: str
    frame: Pose  # The twin lies here.
    mirrored: bool
    pose: Pose  # Moved to here, its boundary fits the hidden part's.
    similarity: float  # The correlation of those two boundaries.


@dataclass(frozen=True, eq=False)
class Instance:
    name: str
    model: PartModel
    pose_prior: PosePrior  # The prior of its pose.
    fit: Fit  # Its fit to the pixels under it.
    log_odds: float  # The log odds that it is present. A child has its parent's.
    threshold: float | None = None  # A top-level part needs this much evidence to count as present.
    placed: bool = False  # Whether the user placed it.
    children: tuple["Instance", ...] = ()
    pull: Pose = Pose(0, 0, 0, 0)  # Its children move the fitted pose by this, in the part's own coordinates.
    exposure: float | None = None  # The picture's contrast over the examples', as parts that are well seen tell it.
    twin: Twin | None = None
    group: int = -1  # A parent and its descendants have the same number.
    leaning: float = 0.0  # The size of the hole that hides it gives so many nats to its widest variant.
    orphan: bool = False  # Whether it is a child whose parent was not found.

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
        return self.fit.spanned > MIN_SPANNED

    @property
    def gain(self) -> float | None:
        """Its contrast in the picture, if that is known."""
        usual = self.exposure and self.exposure * self.model.contrast
        return self.fit.gain if self.well_seen or (self.fit.gain and not usual) else usual

    def presence(self, beta: float = 1.0) -> float:
        """Return its weight against "absent" (Eq. 88)."""
        return float(np.exp(-np.logaddexp(0, -beta * self.log_odds)))

    def window(self, shape: Shape, scale: float = 1.0) -> Window:
        return self.pose.window(scale * self.model.extent, shape)

    def family(self) -> Iterator["Instance"]:
        """Yield it and its descendants, each parent before its children."""
        yield self
        for child in self.children:
            yield from child.family()

    def at(self, pose: Pose) -> "Instance":
        return replace(self, fit=replace(self.fit, pose=pose), pull=Pose(0, 0, 0, 0))

    def each_changed(self, change: Callable[["Instance"], "Instance"]) -> "Instance":
        """Apply `change` to it and its descendants."""
        return replace(change(self), children=tuple(child.each_changed(change) for child in self.children))

    def shifted(self, down: float, across: float) -> "Instance":
        return self.carried(Pose(across, down, 0.0))

    def carried(self, frame: Pose) -> "Instance":
        """Carry it into a larger image, in which its own image lies at the upright pose `frame`."""
        centre = frame.carry(self.pose_prior.centre)
        spread, log_widths = self.pose_prior.spread, self.pose_prior.log_widths
        spread = spread._replace(x=spread.x * frame.width, y=spread.y * frame.width)
        return replace(
            self,
            pose_prior=PosePrior(centre, spread, (log_widths[0] + frame.log_width, log_widths[1] + frame.log_width)),
            fit=replace(self.fit, pose=frame.carry(self.fit.pose), deviation=self.fit.deviation * frame.width),
            twin=self.twin and self.twin._replace(frame=frame.carry(self.twin.frame), pose=frame.carry(self.twin.pose)),
            children=tuple(child.carried(frame) for child in self.children),
        )


def expected(model: PartModel, parent: Pose) -> PosePrior:
    """Return the prior of a child's pose, given its parent's."""
    relation = model.part.relation
    assert relation is not None
    spread = relation.spread._replace(x=relation.spread.x * parent.width, y=relation.spread.y * parent.width)
    spread = spread._replace(stretch=CHILD_SKEW, shear=CHILD_SKEW)
    return PosePrior(parent.carry(relation.place), spread)


def hole_boxes(measurement: Measurement) -> list[Box]:
    """Return the boxes of the wide holes."""
    return [Box.of(window) for window in labelled(measurement.holes)[1]]


def its_hole(pose: Pose, aspect: float, holes: Sequence[Box]) -> Box | None:
    """Return the hole that has about the place and the size of a part at this pose."""
    for hole in holes:
        filling = Pose.of(hole, aspect)
        is_near = abs(filling.centre - pose.centre) < HOLE_OFFSET * filling.width
        if is_near and -MOST_UNDERSIZE < filling.log_width - pose.log_width < MOST_OVERSIZE:
            return hole
    return None


def _within(hole: Box, child: Instance) -> Instance:
    """A part lies in the middle of the hole that hides it. Its size is between the expected one and the hole's."""
    usual, filling = child.pose_prior.centre, Pose.of(hole, child.model.aspect)
    oversize = filling.log_width - usual.log_width
    pose = usual._replace(x=filling.x, y=filling.y, log_width=usual.log_width + min(oversize, oversize / 2))
    leaning = float(np.interp(oversize, *LEANING))
    return replace(child.at(pose), pose_prior=replace(child.pose_prior, centre=pose), leaning=leaning)


def cooled(instance: Instance, grey: Measurement, beta: float, blur: float = 0.0) -> Instance:
    """Make one E-step at β. Refit the instance, then its children, and then move it towards them."""
    model, pose, judged = instance.model, instance.fit.pose, instance.threshold is not None and beta == 1
    points = under(grey, model, pose, MANY_POINTS if beta >= WARM else FEW_POINTS)
    fit = refine(points, model, pose, instance.pose_prior, beta, blur, judged)
    instance = replace(
        instance, fit=fit if instance.threshold is None else fit.relaxed(pose, RELAXATION * np.sqrt(beta))
    )
    if judged and instance.threshold is not None:
        instance = replace(instance, log_odds=net_evidence(instance.fit) - instance.threshold)
    children = tuple(_child_cooled(child, instance, grey, beta) for child in instance.children)
    return _following(replace(instance, children=children))


def net_evidence(fit: Fit) -> float:
    return fit.evidence - ODDS_PER_POINT * fit.points


def _child_cooled(child: Instance, parent: Instance, grey: Measurement, beta: float) -> Instance:
    """Refit a child. At low β it is blurred by the uncertainty of its position, which widens its search."""
    if not child.placed:
        child = replace(child, pose_prior=expected(child.model, parent.pose), log_odds=parent.log_odds)
        if hole := its_hole(child.pose_prior.centre, child.model.aspect, hole_boxes(grey)):
            child = _within(hole, child)
    child = replace(child, exposure=parent.gain and parent.gain / parent.model.contrast)
    return cooled(child, grey, beta, max(child.pose_prior.spread[:2]) * max(1 - np.sqrt(beta / WARM), 0))


def _following(parent: Instance) -> Instance:
    """Move the parent towards where its children put it, by least squares over a shift, a size and a tilt."""
    pose, rows, targets = parent.fit.pose, [], []
    for each in parent.children:
        if (relation := each.model.part.relation) and each.fit.points >= MIN_CHILD_POINTS:
            usual, actual = complex(*relation.place[:2]), complex(*pose.relative(each.pose)[:2])
            deviation = np.hypot(max(relation.spread[:2]), each.fit.deviation / pose.width)
            rows.append(np.array([1, usual]) / deviation)
            targets.append((actual - usual) / deviation)
    if len(rows) < 2 or not parent.pose_prior.spread.tilt:
        return replace(parent, pull=Pose(0, 0, 0, 0))
    prior_rows = np.diag([1 / POSITION_DEVIATION, 1 / TURN_DEVIATION])
    shift, turn = np.linalg.lstsq(np.vstack([rows, prior_rows]), np.append(targets, [0, 0]))[0]
    return replace(parent, pull=Pose(shift.real, shift.imag, turn.real, turn.imag))
