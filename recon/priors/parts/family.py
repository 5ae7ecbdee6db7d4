"""Parts within parts: a parent places its children, and they move it in turn."""

from dataclasses import replace

import numpy as np

from recon.common import Window
from recon.priors.observations import Observations
from recon.priors.parts.fit import PosePrior, refine, under
from recon.priors.parts.model import Model
from recon.priors.parts.pose import Pose
from recon.priors.parts.search import JUDGING, Instance

WELL_SEEN = 300  # points under a child; with fewer, its pose is less sure than what its parent's own fit implies
OWN_DOUBT = (0.02, 0.06)  # of a parent's own fit: its place in widths; its log size and tilt


def child(observations: Observations, window: Window, parent: Instance, name: str, model: Model) -> Instance:
    """A child starts where its parent expects it, and moves as far as the data in `window` warrant (Example 1)."""
    relation, width = model.part.relation, parent.fit.pose.width
    assert relation is not None
    pose = parent.fit.pose.carry(relation.place).seen_from(window)
    spread = relation.spread._replace(x=relation.spread.x * width, y=relation.spread.y * width)
    fit = refine(under(observations, model, pose, JUDGING), model, pose, PosePrior(pose, spread), 8)
    return Instance(name, model, fit, parent.log_odds).placed_in(window)


def follow(parent: Instance, children: list[Instance]) -> Instance:
    """The parent moved towards where its children put it, as the examples were when the library was built."""
    pose, rows, sides = parent.fit.pose, [], []
    for each in children:
        if (relation := each.model.part.relation) and each.fit.points >= WELL_SEEN:
            usual, actual = complex(*relation.place[:2]), complex(*pose.relative(each.fit.pose)[:2])
            doubt = np.hypot(max(relation.spread[:2]), each.fit.wobble / pose.width)
            rows.append(np.array([1, usual]) / doubt)
            sides.append((actual - usual) / doubt)
    if len(rows) < 2:
        return parent
    shift, turn = np.linalg.lstsq(np.vstack([rows, np.diag(1 / np.array(OWN_DOUBT))]), np.append(sides, [0, 0]))[0]
    return replace(parent, fit=replace(parent.fit, pose=pose.carry(Pose(shift.real, shift.imag, turn.real, turn.imag))))
