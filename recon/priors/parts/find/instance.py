"""An instance of a part, with the parts within it, and how annealing moves them (Example 1)."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recon.common import Array, Box, Shape, Window
from recon.model.measurement import Measurement
from recon.pose.pose import Pose, PosePrior, lattice
from recon.priors.parts.face import Face
from recon.priors.parts.find.fit import Fit, refine, under
from recon.priors.parts.model import PartModel
from recon.priors.parts.query import Query

# These constants are empirical, unless their comment gives a source.
FEW_POINTS = 220  # A rough fit of a part uses at most this many points.
MANY_POINTS = 800  # A fit that decides whether a part is present uses at most this many.
WARM = 0.2  # From this β on, fits use `MANY_POINTS`, and children are no longer blurred.
RELAXATION = 0.5  # A part that the search has fitted already makes only this fraction of each move.
ODDS_PER_POINT = 0.015  # Each point counts so many nats against a part, since the background's faults add up.
SUITING = ((0.1, 0.35), (0.0, 1.0))  # At these nats of evidence a point, a face's examples suit it so well.
SUITED = 0.5  # From here on, they know the face better than the mesh alone does.
MIN_SPANNED = 0.35  # A fit tells a part's contrast if this fraction of its middle has data.
MIN_CHILD_POINTS = 300  # A child with fewer points knows its pose less well than its parent does.
CHILD_SKEW = 0.02  # The standard deviation of a child's stretch and shear, beyond its parent's.
POSITION_DEVIATION = 0.02  # The standard deviation of a parent's fitted position is this fraction of its width.
TURN_DEVIATION = 0.06  # This is the standard deviation of its log size, and of its tilt in radians.
# A pose that other evidence has fixed keeps these standard deviations: in its widths, and in log size and radians.
ANCHOR_SPREAD = 0.03
ANCHOR_TURN = 0.03
CONTESTED = 0.05  # A part whose rivals have higher odds than this may be the wrong one.
ANCHORED_RANK = 10.0  # Such a part outranks any that the search finds at its place.


class Twin(NamedTuple):
    """A visible part that a hidden one can be copied from."""

    name: str
    frame: Pose  # The twin lies here.
    mirrored: bool
    pose: Pose  # Moved to here, its boundary fits the hidden part's.
    similarity: float = 0.0  # The correlation of those two boundaries.

    def carried(self, frame: Pose) -> "Twin":
        return self._replace(frame=frame.carry(self.frame), pose=frame.carry(self.pose))


@dataclass(frozen=True, eq=False)
class Instance:
    name: str
    model: PartModel
    pose_prior: PosePrior  # The prior of its pose.
    fit: Fit  # Its fit to the pixels under it.
    log_odds: float  # The log odds that it is present. A child has its parent's.
    rank: float | None = None  # Of the parts that the search found at one place, the highest in rank is kept.
    rival_odds: float = 0.0  # The summed odds, against it, of the other parts that fit its place.
    is_anchored: bool = False  # Whether other evidence gave its pose prior, which its parent then leaves alone.
    face: Face | None = None  # The face that it is, or belongs to.
    placed: bool = False  # Whether the user placed it.
    children: tuple["Instance", ...] = ()
    pull: Pose = Pose(0, 0, 0, 0)  # Its children move the fitted pose by this, in the part's own coordinates.
    exposure: float | None = None  # The picture's contrast over the examples', as parts that are well seen tell it.
    twin: Twin | None = None
    group: int = -1  # A parent and its descendants have the same number.
    variant_odds: "Array | float" = 0.0  # What the user or the face says of its variants, in nats for each.
    orphan: bool = False  # Whether it is a child whose parent was not found.

    @cached_property
    def pose(self) -> Pose:
        return self.fit.pose.carry(self.pull)

    @cached_property
    def box(self) -> Box:
        return self.pose.box(self.model.aspect)

    @property
    def variant(self) -> int:
        return int(self.fit.variants.argmax())

    @property
    def is_searched(self) -> bool:
        """Whether the search found it by its own pixels, and so has fitted it already."""
        return self.rank is not None and not self.is_anchored

    @property
    def well_seen(self) -> bool:
        return self.fit.spanned > MIN_SPANNED

    @property
    def gain(self) -> float | None:
        """Its contrast in the picture, if that is known."""
        usual = self.exposure and self.exposure * self.model.contrast
        return self.fit.gain if self.well_seen or (self.fit.gain and not usual) else usual

    @property
    def is_contested(self) -> bool:
        return self.rival_odds > CONTESTED

    def presence(self, beta: float = 1.0) -> float:
        """Return its weight against "absent" and against its rivals (Eq. 88)."""
        return float(np.exp(-np.logaddexp(0, -beta * self.log_odds)) / (1 + self.rival_odds**beta))

    def holds(self, point: complex) -> bool:
        return bool(self.model.inside(self.pose.to_own(np.array([point])))[0])

    def inside(self, other: "Instance") -> float:
        """Return the share of it that lies within another instance."""
        points = self.pose.to_image(lattice((8, 8), complex(1, self.model.aspect)))
        return float(other.model.inside(other.pose.to_own(points)).mean())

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
            twin=self.twin and self.twin.carried(frame),
            face=self.face and self.face.carried(frame),
            children=tuple(child.carried(frame) for child in self.children),
        )


def expected(model: PartModel, parent: Pose) -> PosePrior:
    """Return the prior of a child's pose, given its parent's."""
    relation = model.part.relation
    assert relation is not None
    spread = relation.spread._replace(x=relation.spread.x * parent.width, y=relation.spread.y * parent.width)
    spread = spread._replace(stretch=CHILD_SKEW, shear=CHILD_SKEW)
    return PosePrior(parent.carry(relation.place), spread)


def anchored(query: Query, poses: Mapping[str, Pose], log_odds: float, face: Face | None = None) -> Instance:
    """Return a parent and children whose poses are known by other evidence than their likelihood. It comes first."""

    def at(name: str, pose: Pose) -> Instance:
        shift, model = ANCHOR_SPREAD * pose.width, query.models[name]
        prior = PosePrior(pose, Pose(shift, shift, ANCHOR_TURN, ANCHOR_TURN, CHILD_SKEW, CHILD_SKEW))
        return Instance(name, model, prior, Fit.blind(model, prior), log_odds, is_anchored=True, face=face)

    parent, *children = itertools.starmap(at, poses.items())
    return replace(parent, children=tuple(children), rank=ANCHORED_RANK + log_odds)


def cooled(instance: Instance, grey: Measurement, beta: float, blur: float = 0.0) -> Instance:
    """Make one E-step at β. Refit the instance, then its children, and then move it towards them."""
    model, pose = instance.model, instance.fit.pose
    points = under(grey, model, pose, MANY_POINTS if beta >= WARM else FEW_POINTS)
    fit = refine(points, model, pose, instance.pose_prior, beta, blur, judge=bool(instance.children) and beta == 1)
    instance = replace(instance, fit=fit.relaxed(pose, RELAXATION * np.sqrt(beta)) if instance.is_searched else fit)
    children = tuple(_child_cooled(child, instance, grey, beta) for child in instance.children)
    return _following(replace(instance, children=children))


def net_evidence(fit: Fit) -> float:
    return fit.evidence - ODDS_PER_POINT * fit.points


def suiting(fit: Fit) -> float:
    """Return how well the examples suit the visible part of a face, from 0 to 1."""
    return float(np.interp(net_evidence(fit) / max(fit.points, 1), *SUITING))


def _child_cooled(child: Instance, parent: Instance, grey: Measurement, beta: float) -> Instance:
    """Refit a child. At low β it is blurred by the uncertainty of its position, which widens its search."""
    if not child.placed and not child.is_anchored:
        child = replace(child, pose_prior=expected(child.model, parent.pose))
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
