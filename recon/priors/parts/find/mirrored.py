"""Finding a symmetric parent by one visible child, where a hole hides that child's mirror part.

A parent such as an animal's face varies too much to be found by its few examples. Its eye varies far less, and the
axis about which the picture mirrors itself then says where the other eye belongs.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from recon.common import Array
from recon.model.filters import local_mean
from recon.model.measurement import Measurement
from recon.pose.pose import Pose, lattice
from recon.pose.sampling import linear
from recon.priors.parts.find.instance import Instance, anchored
from recon.priors.parts.find.search import search
from recon.priors.parts.model import PartModel
from recon.priors.parts.query import Query

# These constants are empirical.
MOST_TRIED = 8  # The likeliest so many places of the child are tried,
LEAST_ODDS = 1.0  # if they have at least these log odds by themselves.
DISTANCES = np.geomspace(0.7, 1.45, 21)  # The mirror part is sought at these multiples of its usual distance,
ANGLES = np.linspace(-0.6, 0.6, 25)  # and in these directions, in radians from the horizontal.
DISTANCE_SPREAD = 0.25  # The standard deviation of the distance's logarithm.
ANGLE_SPREAD = 0.3  # The standard deviation of the direction.
CELLS = 28  # The parent is compared with its mirror image on this many cells across.
DETAIL = (0.6, 2.5)  # Only detail between these two blurs, in cells, is compared. That leaves out fur and lighting.
MIN_HIDDEN = 0.25  # This share of the mirror part's middle must be hidden.
BY_CHANCE = 0.3  # Anything reaches this correlation with its mirror image about its best axis.
ODDS_PER_CORRELATION = 20.0  # A higher correlation adds this many nats for each unit.


def _symmetry(measurement: Measurement, child: Instance, parent: PartModel, offset: complex) -> tuple[float, complex]:
    """Return the best correlation of the parent with its mirror image, and where that puts the child's mirror part.

    The child lies at `offset` from the middle between the two, in its own widths.
    """
    width, place = child.pose.width, child.model.part.relation.place if child.model.part.relation else Pose(0, 0, 0)
    cell = width / place.width / CELLS
    fine, coarse = (local_mean(measurement.values[0], measurement.known, max(each * cell, 0.5)) for each in DETAIL)
    detail = (fine - coarse) / np.sqrt(local_mean((fine - coarse) ** 2, measurement.known, 4 * cell) + 1e-6)
    planes = np.pad(np.dstack([detail, measurement.distance <= cell / 2]), [(1, 1), (1, 1), (0, 0)])
    # These are points of the parent's right half, in the child's widths and from the middle between the two children.
    half = (lattice((CELLS, CELLS // 2), complex(0.5, parent.aspect)).ravel() + 0.25 - 1j * place.y) / place.width
    turns = (width * DISTANCES[:, None] * np.exp(1j * ANGLES)).ravel()[:, None]
    middles = child.pose.centre - turns * offset
    (a, seen_a), (b, seen_b) = (
        np.moveaxis(linear(planes, middles + turns * each + 1 + 1j), 2, 0) for each in (half, -half.conj())
    )
    weight = seen_a * seen_b
    correlations = np.sum(weight * a * b, 1) / np.sqrt(np.sum(weight * a * a, 1) * np.sum(weight * b * b, 1) + 1e-9)
    correlations *= np.sqrt(np.minimum(1.5 * weight.mean(1), 1))  # Few pairs correlate more by chance.
    costs = np.add.outer((np.log(DISTANCES) / DISTANCE_SPREAD) ** 2, (ANGLES / ANGLE_SPREAD) ** 2).ravel() / 2
    others = middles[:, 0] - turns[:, 0] * offset
    hidden = 1 - linear(planes[..., 1], others[:, None] + 1 + 1j + width * lattice((5, 5), 0.6 + 0.6j).ravel()).mean(1)
    scores = np.where(hidden > MIN_HIDDEN, correlations - costs / ODDS_PER_CORRELATION, -1)
    return float(scores.max()), complex(others[scores.argmax()])


def _family(measurement: Measurement, query: Query, name: str, child: Instance) -> Instance:
    """Return the parent `name` with its two children, of which `child` is visible."""
    relation, mirror = child.model.part.relation, str(child.model.part.mirror)
    assert relation is not None
    offset = complex(relation.place.x / relation.place.width)
    correlation, other = _symmetry(measurement, child, query.models[name], offset)
    turn = (child.pose.centre - other) / (2 * relation.place.x)
    centre = (child.pose.centre + other) / 2 - 1j * relation.place.y * turn
    pose = Pose(centre.real, centre.imag, float(np.log(abs(turn))), float(np.angle(turn)))
    visible = Pose(*child.pose[:3], pose.tilt + relation.place.tilt)
    hidden = visible._replace(x=other.real, y=other.imag, tilt=pose.tilt - relation.place.tilt)
    log_odds = child.log_odds + ODDS_PER_CORRELATION * (correlation - BY_CHANCE)
    return anchored(query, {name: pose, child.name: visible, mirror: hidden}, log_odds)


def by_mirror_parts(measurement: Measurement, guide: Array, query: Query) -> Iterator[Instance]:
    """Yield the symmetric parents that a visible child suggests, if a hole hides the child's mirror part."""
    for name in query.searched if query.adapt == "scale" else ():
        parent, children = query.models[name], query.children(name)
        paired = {each: model for each, model in children.items() if model.part.mirror in children.keys() - {each}}
        if parent.part.mirror != name or not paired:
            continue
        low, high = query.width_range(parent, measurement.shape)
        alone = {
            each: replace(model, part=replace(model.part, relation=None), nested=False)
            for each, model in paired.items()
        }
        share = min(model.part.relation.place.width for model in paired.values() if model.part.relation)
        found = search(measurement, guide, Query(alone, widths=(share * low, share * high)), [])
        likeliest = sorted((each for each in found if each.log_odds > LEAST_ODDS), key=lambda each: -each.log_odds)
        for each in likeliest[:MOST_TRIED]:
            yield _family(measurement, query, name, replace(each, model=paired[each.name]))
