"""Finding a symmetric parent by a pair of mirror children, of which a hole may hide one.

A parent such as an animal's face varies too much to be found by the pixels of its few examples. The features of its eye
vary far less, and the axis about which the picture mirrors itself then says where the other eye belongs.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from recon.common import Array, Window
from recon.grids import windows
from recon.model.filters import local_mean
from recon.model.measurement import Measurement
from recon.native import threads
from recon.pose.correlation import Search, peaks
from recon.pose.pose import Pose, cut_out, lattice
from recon.pose.sampling import linear, resized
from recon.priors.parts import features
from recon.priors.parts.find.instance import Instance, anchored
from recon.priors.parts.find.judge import is_visible
from recon.priors.parts.find.search import gaps_of
from recon.priors.parts.model import PartModel
from recon.priors.parts.query import Query

# These constants are empirical.
SIZE_STEP = 2 ** (1 / 3)  # The searched sizes lie this factor apart.
MIN_SIZE = 14.0  # A smaller child, in pixels, shows too little to the network.
MOST_PIXELS = 2**18  # A size is skipped if the network would have to read more pixels than this for it.
REACH = 3.0  # A child is sought within this many of its sizes from the gaps.
# A child's log odds are 0 at this share of its examples' usual correlation, and this many nats at that correlation.
EVEN_SHARE = 0.62
USUAL_ODDS = 7.0
MOST_TRIED = 2  # The likeliest so many places of each child are tried, and any that are likely by themselves.
DISTANCES = np.geomspace(0.66, 1.5, 20)  # The mirror part is sought at these multiples of its usual distance,
ANGLES = np.linspace(-0.7, 0.7, 25)  # and in these directions, in radians from the horizontal.
COARSER = 5  # The parent's features are compared at one in so many of those, along each axis.
DISTANCE_SPREAD = 0.2  # The standard deviation of the distance's logarithm.
ANGLE_SPREAD = 0.3  # The standard deviation of the direction.
CELLS = 28  # The parent is compared with its mirror image on this many cells across.
DETAIL = (0.6, 2.5)  # Only detail between these two blurs, in cells, is compared. That leaves out fur and lighting.
ODDS_PER_SYMMETRY = 20.0  # That correlation counts this many nats for each unit.
# A parent's log odds are 0 at this share of its examples' usual correlation, and rise by so many nats for each unit.
EVEN_LIKENESS = 0.71
ODDS_PER_LIKENESS = 30.0
MIRROR_SHARE = 0.5  # The mirror part's own log odds count by this share, since the parent's features include it.


@dataclass(frozen=True, eq=False)
class _Level:
    """The log odds of each child of one size, at every place of a window."""

    size: float
    corner: complex  # The place in the image of the first cell's top-left corner.
    cell: complex  # A cell's width + i height in pixels.
    odds: dict[str, Array]

    def at(self, plane: Array, places: Array) -> Array:
        offsets = places - self.corner
        return linear(plane, offsets.real / self.cell.real + 1j * offsets.imag / self.cell.imag)


class _Child(NamedTuple):
    name: str
    pose: Pose
    log_odds: float
    level: _Level


def _level(picture: Array, hidden: Array, children: dict[str, PartModel], job: tuple[Window, float]) -> _Level:
    """Correlate the children's signatures with the features of what is not `hidden`, in a window and at a size."""
    window, size = job
    height, width = windows.size(window)
    shape = (max(round(height * features.SIZE / size), 1), max(round(width * features.SIZE / size), 1))
    pixel = complex(width / shape[1], height / shape[0])
    planes = np.moveaxis(features.of(resized(picture[window], shape)[None])[0], 2, 0)
    shown = resized(~hidden[window][..., None], shape)[:: features.STRIDE, :: features.STRIDE, 0].clip(0, 1)
    odds = {}
    for name, model in children.items():
        assert model.signature
        template = np.moveaxis(model.signature.template, 2, 0)
        search, energy = Search(planes, shown, template.shape[1:]), np.sum(template**2, 0)
        ours = Search(np.linalg.norm(planes, axis=0), shown, energy.shape).energy(np.ones(energy.shape))
        seen = search.weighted(energy)  # This is the share of the child that is observed.
        correlation = search.products(template) / np.sqrt(ours * seen + 1e-6)
        odds[name] = seen * USUAL_ODDS * (correlation / model.signature.usual - EVEN_SHARE) / (1 - EVEN_SHARE)
    corner = complex(window[1].start, window[0].start) + pixel * (1 - features.STRIDE) / 2
    return _Level(size, corner, features.STRIDE * pixel, odds)


def _peaks(levels: list[_Level], name: str, model: PartModel) -> list[_Child]:
    """Return the likeliest places of a child, each at its best size."""
    found = []
    for level in levels:
        odds = level.odds[name]
        for row, column in peaks(odds, 5, 0.0).tolist():
            rough = level.corner + complex((column + 0.5) * level.cell.real, (row + 0.5) * level.cell.imag)
            near = rough + level.cell.real * lattice((3, 3), 3 + 3j)
            centre = np.average(near, weights=np.exp(level.at(odds, near) - odds[row, column]))
            pose = Pose(centre.real, centre.imag, float(np.log(level.size / np.sqrt(model.aspect))))
            found.append(_Child(name, pose, float(odds[row, column]), level))
    kept = list[_Child]()
    for each in sorted(found, key=lambda each: -each.log_odds):
        is_new = all(abs(each.pose.centre - other.pose.centre) > other.pose.width / 2 for other in kept)
        if is_new and (len(kept) < MOST_TRIED or each.log_odds > USUAL_ODDS / 2):
            kept.append(each)
    return kept


def _symmetry(measurement: Measurement, parent: PartModel, place: Pose, middles: Array, turns: Array) -> Array:
    """Return the parent's correlation with its mirror image, for each of the `middles` between its two children.

    `turns` are the children's widths times the direction of the line through them. They lie at `place` in the parent.
    """
    width = float(np.median(abs(turns))) / place.width
    window = Pose(middles.real.mean(), middles.imag.mean(), np.log(width)).window(3 + 3j, measurement.shape)
    near, cell = replace(measurement, origin=(0, 0)).crop(window), width / CELLS
    fine, coarse = (local_mean(near.values[0], near.known, max(each * cell, 0.5)) for each in DETAIL)
    detail = (fine - coarse) / np.sqrt(local_mean((fine - coarse) ** 2, near.known, 4 * cell) + 1e-6)
    planes = np.pad(np.dstack([detail, near.distance <= cell / 2]), [(1, 1), (1, 1), (0, 0)])
    # These are points of the parent's right half, in the child's widths and from the middle between the two children.
    half = (lattice((CELLS, CELLS // 2), complex(0.5, parent.aspect)).ravel() + 0.25 - 1j * place.y) / place.width
    middles = middles[:, None] - complex(window[1].start - 1, window[0].start - 1)
    (a, seen_a), (b, seen_b) = (
        np.moveaxis(linear(planes, middles + turns[:, None] * each), 2, 0) for each in (half, -half.conj())
    )
    weight = seen_a * seen_b
    correlations = np.sum(weight * a * b, 1) / np.sqrt(np.sum(weight * a * a, 1) * np.sum(weight * b * b, 1) + 1e-9)
    return np.asarray(correlations * np.sqrt(np.minimum(1.5 * weight.mean(1), 1)))  # Few pairs agree more by chance.


def _parent_odds(picture: Array, hidden: Array, parent: PartModel, poses: list[Pose]) -> Array:
    """Return the log odds of a parent at each pose, by its signature's correlation with what is not `hidden`."""
    assert parent.signature
    template = parent.signature.template
    shape = ((template.shape[0] - 1) * features.STRIDE + 1, (template.shape[1] - 1) * features.STRIDE + 1)
    own = features.of(np.stack([cut_out(picture, pose, parent.extent, shape) for pose in poses]))
    places = np.stack([pose.to_image(lattice(template.shape[:2], parent.extent)) for pose in poses])
    shown = linear(np.pad(~hidden, 1), places + 1 + 1j)
    product, ours, theirs = (
        np.sum(shown * np.vecdot(a, b), (1, 2)) for a, b in ((own, template), (own, own), (template, template))
    )
    likeness = product / (np.sqrt(ours * theirs) + 1e-9) / parent.signature.usual
    return np.asarray(theirs * ODDS_PER_LIKENESS * (likeness - EVEN_LIKENESS))


def _parent_pose(place: Pose, seen: complex, other: complex) -> Pose:
    """Return the pose of a parent whose child at `place` lies at `seen`, and its mirror part at `other`."""
    turn = (seen - other) / (2 * place.x)
    centre = (seen + other) / 2 - 1j * place.y * turn
    return Pose(centre.real, centre.imag, float(np.log(abs(turn))), float(np.angle(turn)))


def _family(measurement: Measurement, picture: Array, hidden: Array, query: Query, child: _Child) -> Instance:
    """Weigh the places at which the child's mirror part may lie, and return their parent with both."""
    relation, mirror = query.models[child.name].part.relation, str(query.models[child.name].part.mirror)
    assert relation is not None
    parent, place, seen = query.models[relation.parent], relation.place, child.pose
    turns = seen.width * DISTANCES[:, None] * np.exp(1j * ANGLES)
    middles, others = (seen.centre - each * turns * place.x / place.width for each in (1, 2))
    # The network is slow, so it judges few of the places, and the rest are interpolated.
    few = others[COARSER // 2 :: COARSER, COARSER // 2 :: COARSER]
    coarse = _parent_odds(picture, hidden, parent, [_parent_pose(place, seen.centre, each) for each in few.ravel()])
    odds = resized(coarse.reshape(*few.shape, 1), others.shape)[..., 0]
    odds += MIRROR_SHARE * child.level.at(child.level.odds[mirror], others)
    odds -= np.add.outer((np.log(DISTANCES) / DISTANCE_SPREAD) ** 2, (ANGLES / ANGLE_SPREAD) ** 2) / 2
    # Much clutter is symmetric too. So symmetry tells where the mirror part lies, but not whether.
    symmetry = _symmetry(measurement, parent, place, middles.ravel(), turns.ravel()).reshape(odds.shape)
    scores = odds + ODDS_PER_SYMMETRY * symmetry
    weights = np.exp(scores - scores.max()) * (abs(others - others.flat[scores.argmax()]) < seen.width / 2)
    other = complex(np.average(others, weights=weights))

    pose = _parent_pose(place, seen.centre, other)
    log_width = (seen.log_width + pose.log_width + place.log_width) / 2
    visible = Pose(seen.x, seen.y, log_width, pose.tilt + place.tilt)
    mirrored = Pose(other.real, other.imag, log_width, pose.tilt - place.tilt)
    poses = {relation.parent: pose, child.name: visible, mirror: mirrored}
    return anchored(query, poses, child.log_odds + float(odds.flat[scores.argmax()]))


def _is_paired(name: str, children: dict[str, PartModel]) -> bool:
    """Whether a child has a mirror part beside it, and features to be found by."""
    part = children[name].part
    is_aside = part.relation is not None and abs(part.relation.place.x) > part.relation.place.width / 4
    return is_aside and part.mirror in children.keys() - {name} and children[name].signature is not None


def by_mirror_parts(measurement: Measurement, picture: Array, hidden: Array, query: Query) -> Iterator[Instance]:
    """Yield the symmetric parents near the gaps. `picture` (height, width, channels) is a fill of the measurement."""
    picture = picture if picture.shape[2] == 3 else picture.mean(2, keepdims=True)
    for name in query.searched if query.adapt == "scale" else ():
        parent, children = query.models[name], query.children(name)
        paired = {each: model for each, model in children.items() if _is_paired(each, children)}
        if parent.part.mirror != name or not paired:
            continue
        shares = [
            each.part.relation.place.width * np.sqrt(each.aspect) for each in paired.values() if each.part.relation
        ]
        low, high = np.multiply(query.width_range(parent, measurement.shape), (min(shares), max(shares)))
        steps = np.arange(np.log(max(low, MIN_SIZE)), np.log(high) + 1e-6, np.log(SIZE_STEP))
        jobs = [
            (window, size)
            for size in np.exp(steps).tolist()
            for window in windows.merged(
                windows.widened(each, round(REACH * size), measurement.shape) for each in gaps_of(measurement)
            )
            if windows.area(window) * (features.SIZE / size) ** 2 <= MOST_PIXELS
        ]
        levels = list(threads.each(functools.partial(_level, picture, hidden, paired), jobs))
        likely = [each for item in paired.items() for each in _peaks(levels, *item)]
        families = threads.each(functools.partial(_family, measurement, picture, hidden, query), likely)
        yield from (each for each in families if is_visible(each.pose, parent, measurement.shape))
