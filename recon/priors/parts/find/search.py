"""Searching one window for top-level parts: scan, refine, and let those at one place compete."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from recon.common import Array, Box, Shape, Window
from recon.grids import windows
from recon.model.measurement import Measurement
from recon.native import threads
from recon.pose.pose import Pose, PosePrior
from recon.priors.parts.find import faces
from recon.priors.parts.find.fit import refine, under
from recon.priors.parts.find.instance import (
    FEW_POINTS,
    MANY_POINTS,
    MOST_OVERSIZE,
    Instance,
    expected,
    hole_boxes,
    its_hole,
    net_evidence,
)
from recon.priors.parts.find.scan import MIN_SAMPLES, SIZE_STEP, Candidate, Scan
from recon.priors.parts.model import PartModel
from recon.priors.parts.query import Query

MIN_WIDTH = 12.0  # A part is sought from this many pixels across, or from its examples' width if that is less.
TILT_SPREAD = 0.12  # The standard deviation of a part's tilt about its first guess, in radians.
SKEW_SPREAD = 0.04  # The standard deviation of its stretch and shear.
# Where known pixels are kept, only parts near a gap can matter. This is how near, in the part's sizes:
NEAR_GAPS = 1.5  # for a parent, whose children lend to each other,
AS_TWINS = 5.0  # and for any other part, which may be a hidden one's twin.
BATCH = 8  # Candidates are tried in batches of this many,
PATIENCE = 4  # until so many batches in a row find nothing new,
USUAL_PIXELS = 2**18  # in a picture of this many pixels. A larger one has more chance matches, and gets more.
MAX_CANDIDATES = 4000
# A part must beat "absent" by this many nats. They pay for the choice of its pose, and for the background's faults.
ODDS_AGAINST = 22.0
FIRST_LOOK = 0.3  # A candidate gets a closer look if the first one gives this share of those nats.
# With `--count any`, an instance other than the strongest needs this many more nats for each point under it,
FURTHER_PER_POINT = 0.06
# if more than this share of its pixels is known, since only then do the background's faults add up.
SPARSE = 0.15
FAINTEST = 0.15  # It also needs this share of the strongest one's contrast.
MIN_VISIBLE = 0.55  # This share of a part's box must lie in the image.
SAME_PLACE = 0.35  # Two parts compete if they share this much of the smaller one's box.
VOTES_BY_CHANCE = 20  # Things that are no face get about this many of the cascade's votes. Each further one is a nat.
# A face that lacks an eye or its mouth gets few votes. They count so many times if a hole lies just where that belongs.
BY_A_HOLE = 7


def width_range(query: Query, model: PartModel, shape: Shape) -> tuple[float, float]:
    """Return the least and the greatest width, in pixels, at which a part is sought."""
    if query.adapt != "scale":
        return (model.part.box.width,) * 2 if model.part.box else (model.width,) * 2
    if scales := query.scale_range or model.part.scales:
        return scales[0] * model.width, scales[1] * model.width
    widest = min(max(query.widths[1], 1.5 * model.width), 1.3 * shape[1], 1.3 * shape[0] / model.aspect)
    return min(max(query.widths[0], min(MIN_WIDTH, model.width)), widest), widest


def _visible(pose: Pose, model: PartModel, shape: Shape) -> bool:
    box = pose.box(model.aspect)
    return box.overlap(Box(0, 0, shape[1], shape[0])) >= MIN_VISIBLE * box.area


def _sizes(query: Query, model: PartModel, shape: Shape) -> list[float]:
    """Return the sizes at which a part is scanned. A size is the root of an area, and all parts share one ladder."""
    low, high = np.multiply(width_range(query, model, shape), np.sqrt(model.aspect))
    first, last = (round(np.log(each) / np.log(SIZE_STEP)) for each in (low, high))
    return [SIZE_STEP**step for step in range(first, last + 1)] if high > low * SIZE_STEP else [np.sqrt(low * high)]


def _places(measurement: Measurement, query: Query, name: str) -> list[tuple[float, Window]]:
    """Return the sizes at which a part is sought, each with the windows in which it can matter."""
    model, shape = query.models[name], measurement.shape
    densest = measurement.known.mean() / max(np.mean(measurement.distance <= 8), 1e-9)
    gaps = [windows.whole(shape)] if measurement.wanted is None else windows.clusters(measurement.wanted, 64)
    reach = NEAR_GAPS if model.nested else AS_TWINS
    return [
        (size, window)
        for size in _sizes(query, model, shape)
        if 1.5 * densest * size**2 > MIN_SAMPLES and size < 2 * max(shape)
        for window in windows.merged(windows.widened(each, round(reach * size), shape) for each in gaps)
    ]


def _candidates(measurement: Measurement, guide: Array, query: Query) -> list[Candidate]:
    """Scan for all searched parts at all sizes, and return the most promising places first."""
    jobs = dict[tuple[float, Box], tuple[Window, dict[str, PartModel]]]()
    for name in query.searched:
        for size, window in _places(measurement, query, name):
            jobs.setdefault((size, Box.of(window)), (window, {}))[1][name] = query.models[name]

    def scan(job: tuple[float, Box]) -> list[Candidate]:
        size, (window, models) = job[0], jobs[job]
        longest = 1.5 * size * max(max(each.aspect, 1 / each.aspect) for each in models.values()) ** 0.5
        level = Scan(replace(measurement, origin=(0, 0)).crop(window), guide[window], size, longest)
        found = (each for item in models.items() for each in level.candidates(*item, query.adapt == "scale"))
        placed = (replace(each, pose=Pose(window[1].start, window[0].start, 0).carry(each.pose)) for each in found)
        return [each for each in placed if _visible(each.pose, models[each.name], measurement.shape)]

    return sorted(itertools.chain(*threads.each(scan, list(jobs))), key=lambda each: -each.promise)


def _from_holes(measurement: Measurement, query: Query) -> Iterator[Candidate]:
    """Propose the parents that would have one of their children in a wide hole."""
    for name, hole in itertools.product(query.searched if query.adapt == "scale" else (), hole_boxes(measurement)):
        low, high = width_range(query, query.models[name], measurement.shape)
        for child in query.children(name).values():
            place = expected(child, Pose(0, 0, 0)).centre
            pose = Pose.of(hole, child.aspect).carry(Pose(0, 0, -MOST_OVERSIZE / 4)).carry(place.inverse())
            if low <= pose.width <= high and _visible(pose, query.models[name], measurement.shape):
                yield Candidate(np.inf, name, pose)


def _faces(measurement: Measurement, guide: Array, query: Query) -> list[tuple[Instance, float]]:
    """Return the faces that the cascade proposes, each with the nats that its votes add to its evidence."""
    found, holes = list[tuple[Instance, float]](), hole_boxes(measurement)
    for name in query.searched if query.adapt == "scale" else ():
        if (window := faces.window_in(name, query.models)) is None:
            continue
        model, guide = query.models[name], faces.darkened(guide, holes)
        scale = window.width / np.sqrt(model.aspect)
        places = _places(measurement, query, name)
        hits = [hit for size, area in places for hit in faces.first_hits(guide, area, size * scale)]
        guesses = [each.pose for each in _from_holes(measurement, query) if each.name == name]
        for pose, votes in faces.voted(guide, hits, guesses, window):
            hides = any(
                its_hole(expected(each, pose).centre, each.aspect, holes) for each in query.children(name).values()
            )
            if (support := votes * (BY_A_HOLE if hides else 1) - VOTES_BY_CHANCE) <= 0:
                continue
            face = _closer_look(measurement, query, _first_look(measurement, query, Candidate(np.inf, name, pose)))
            # If the examples are unlike this face, they know its pose less well than the cascade does.
            if face.log_odds < 0:
                fit = refine(under(measurement, model, pose, MANY_POINTS), model, pose, PosePrior(pose), judge=True)
                face = replace(face, fit=fit, pose_prior=PosePrior(pose))
            found.append((face, support))
    return found


def _is_upright(pose: Pose) -> bool:
    return abs(pose.tilt) < 2 * TILT_SPREAD


def _same_pose(a: Pose, b: Pose) -> bool:
    return abs(a.centre - b.centre) < 0.12 * a.width and abs(a.log_width - b.log_width) < 0.17


def _judge(
    measurement: Measurement, query: Query, name: str, start: Pose, points: int, shares: tuple[float, ...]
) -> Instance:
    """Fit a part to so many `points`, and weigh it against "absent". Each climb goes its share of the way."""
    model = query.models[name]
    low, high = np.log(width_range(query, model, measurement.shape))
    pose = start._replace(log_width=float(np.clip(start.log_width, low, high)))
    free = query.adapt == "scale"
    skew = SKEW_SPREAD * free
    for share in shares:
        spread = Pose(pose.width / 4, pose.width / 4, 0.25 * (high > low), TILT_SPREAD * free, skew, skew)
        usual_tilt = 0.0 if _is_upright(pose) else pose.tilt  # Most things stand upright.
        pose_prior = PosePrior(Pose(*pose[:3], usual_tilt), spread, (low, high))
        fit = refine(under(measurement, model, pose, points), model, pose, pose_prior, judge=True).relaxed(pose, share)
        pose = fit.pose
        if fit.evidence < ODDS_AGAINST / 4:  # Climbing on would be a waste of time.
            break
    log_odds = net_evidence(fit) - ODDS_AGAINST if _visible(pose, model, measurement.shape) else -np.inf
    return Instance(name, model, pose_prior, fit, log_odds)


def _first_look(measurement: Measurement, query: Query, candidate: Candidate) -> Instance:
    return _judge(measurement, query, candidate.name, candidate.pose, FEW_POINTS, (1, 1))


def _closer_look(measurement: Measurement, query: Query, instance: Instance) -> Instance:
    return _judge(measurement, query, instance.name, instance.fit.pose, MANY_POINTS, (1, 0.5))


def _screen(measurement: Measurement, query: Query, queue: list[Candidate]) -> list[Instance]:
    """Give one part's candidates a first look in turn, until they stop yielding new instances."""
    found, tried = list[Instance](), list[Pose]()

    def untried(upright: bool) -> Iterator[Candidate]:
        for candidate in [each for each in queue if _is_upright(each.pose) == upright][:MAX_CANDIDATES]:
            if not any(_same_pose(candidate.pose, pose) for pose in tried):
                tried.append(candidate.pose)
                yield candidate

    # Tilted candidates wait in a queue of their own, with half the patience, or they would crowd the upright ones out.
    for upright in dict.fromkeys(_is_upright(each.pose) for each in queue):
        pending, idle = untried(upright), 0
        patience = PATIENCE * (1 if upright else 0.5) * np.ceil(np.sqrt(measurement.known.size / USUAL_PIXELS))
        while idle < patience and (batch := list(itertools.islice(pending, BATCH))):
            idle, sure = idle + 1, [each.box for each in found if each.log_odds > 2 * ODDS_AGAINST]
            batch = [each for each in batch if not any(_lies_in(each, box, query) for box in sure)]
            for each in threads.each(functools.partial(_first_look, measurement, query), batch):
                if each.log_odds > 0 and not any(share_a_place(each, other) for other in found):
                    idle = 0
                if each.log_odds > (FIRST_LOOK - 1) * ODDS_AGAINST:
                    found.append(each)
                    tried.append(each.fit.pose)
    return found


def _hold_all_gaps(boxes: list[Box], measurement: Measurement) -> bool:
    """Whether known pixels are kept and all gaps lie in these boxes. A further part could then change nothing."""
    if measurement.wanted is None:
        return False
    left = measurement.wanted.copy()
    for box in boxes:
        aspect = box.height / box.width
        left[Pose.of(box, aspect).window(complex(1, aspect), left.shape)] = False
    return not left.any()


def _lies_in(candidate: Candidate, box: Box, query: Query) -> bool:
    """Whether the candidate lies in the box and is much smaller, so that it cannot beat what was found there."""
    own = candidate.pose.box(query.models[candidate.name].aspect)
    return own.area < box.area / 2 and own.overlap(box) > own.area / 2


def share_a_place(a: Instance, b: Instance) -> bool:
    return a.box.overlap(b.box) > SAME_PLACE * min(a.box.area, b.box.area)


def _is_plain(further: Instance, strongest: Instance) -> bool:
    """Whether a further instance is more than one of the many places that look faintly like any part."""
    contrast, usual = (each.fit.gain / each.model.contrast for each in (further, strongest))
    points = further.fit.points * np.clip(further.fit.density - SPARSE, 0, SPARSE) / SPARSE
    return bool(further.log_odds > FURTHER_PER_POINT * points and contrast > FAINTEST * usual)


def compete(instances: list[Instance], count: float) -> list[Instance]:
    """Keep the strongest at each place, and at most `count` of a name. A close second lowers the winner's odds."""
    winners = list[Instance]()
    for each in sorted(instances, key=lambda each: -each.log_odds):
        rivals = [index for index, winner in enumerate(winners) if share_a_place(each, winner)]
        for index in rivals:
            if (winner := winners[index]).name != each.name and np.isfinite(winner.log_odds):
                lead = max(winner.log_odds - each.log_odds, 1e-6)
                winners[index] = replace(winner, log_odds=min(winner.log_odds, lead))
        has_room = sum(winner.name == each.name for winner in winners) < count
        is_plain = count < np.inf or not winners or _is_plain(each, winners[0])
        if each.log_odds > 0 and has_room and is_plain and not rivals:
            winners.append(each)
    return winners


def in_grey(measurement: Measurement, basis: Array) -> Measurement:
    """Return a measurement of the mean of the image's own channels."""
    values = np.tensordot(basis.mean(0).astype("f4"), measurement.values, 1)[None]
    return replace(measurement, values=values, noise=measurement.noise[:1])


def _scanned(measurement: Measurement, guide: Array, query: Query) -> list[Instance]:
    """Screen the scan's candidates, and look closer at those that may win their place."""
    candidates, found = [*_from_holes(measurement, query), *_candidates(measurement, guide, query)], []
    for name in query.searched:
        found += _screen(measurement, query, [each for each in candidates if each.name == name])
    finalists = list[Instance]()
    for each in sorted(found, key=lambda each: -each.log_odds):
        ahead = [other for other in finalists if share_a_place(each, other)]
        repeated = any(other.name == each.name and _same_pose(other.fit.pose, each.fit.pose) for other in ahead)
        room = sum(other.name == each.name for other in finalists) < 2 + 2 * query.most
        if room and not repeated and all(each.log_odds > other.log_odds / 2 for other in ahead):
            finalists.append(each)
    return list(threads.each(functools.partial(_closer_look, measurement, query), finalists))


def search(measurement: Measurement, query: Query) -> list[Instance]:
    """Return the plausible instances of the top-level parts in a grey image. They may share places."""
    guide = measurement.rough_fill()[0].astype("f4")
    voted = _faces(measurement, guide, query)
    found = [face for face, _ in voted]
    if not _hold_all_gaps([each.box for each in found if each.log_odds > ODDS_AGAINST], measurement):
        found += _scanned(measurement, guide, query)

    def support(each: Instance) -> float:
        return max(
            (nats for face, nats in voted if face.name == each.name and _same_pose(face.pose, each.pose)), default=0
        )

    return [replace(each, log_odds=each.log_odds + support(each)) for each in found]
