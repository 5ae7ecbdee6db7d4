"""Searching one window for top-level parts: scan, refine, and let those at one place compete."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from recon.common import Array, Box, Shape, Window
from recon.grids import windows
from recon.model.measurement import Measurement
from recon.native import threads
from recon.parts.find import faces
from recon.parts.find.fit import refine, under
from recon.parts.find.instance import (
    FEW_POINTS,
    MANY_POINTS,
    MOST_OVERSIZE,
    Instance,
    expected,
    hole_boxes,
    its_hole,
    net_evidence,
)
from recon.parts.find.scan import LEAST_SAMPLES, SIZE_STEP, Candidate, Scan
from recon.parts.model import PartModel
from recon.parts.query import Query
from recon.pose.pose import Freedom, Pose

LEAST_WIDTH = 12.0  # pixels, unless the examples are smaller
TILT_SPREAD, TILTED = 0.12, 4.0  # radians; and the nats against any larger tilt
SKEW_SPREAD = 0.04  # of its stretch and shear
AROUND_GAPS = 5.0  # of a size: where known pixels are kept, only parts so near a gap can matter, as twins
BATCH, PATIENCE = 8, 4  # candidates are tried in batches, until so many batches in a row find nothing new
MOST_CANDIDATES, USUAL_PIXELS = 4000, 2**18
ODDS_AGAINST = 22.0  # nats: the threshold of choosing a pose, and of what the Gaussian background cannot foresee
SPARSE = 0.15  # samples a pixel; among fewer, the background's faults do not add up so
FURTHER_A_POINT, FAINTEST = 0.06, 0.15  # nats, and a share of the strongest instance's contrast
CHILD_BY_CHANCE, CHILDRENS_SAY = 6.0, 0.3  # nats that a child finds anywhere; its pixels have been counted once
LEAST_VISIBLE = 0.55  # share of a part's box that must lie in the image
SAME_PLACE = 0.35  # two parts that share this much of the smaller one's box compete
# Things that are no face get about this many of the cascade's votes. Each further vote counts one nat.
VOTES_BY_CHANCE = 20
# A face that lacks an eye or its mouth gets few votes. They count so many times if a hole lies just where that belongs.
BY_A_HOLE = 7


def width_range(query: Query, model: PartModel, shape: Shape) -> tuple[float, float]:
    """The widths, in pixels, at which a part is sought."""
    if query.adapt != "scale":
        return (model.part.box.width,) * 2 if model.part.box else (model.width,) * 2
    if scales := query.scale_range or model.part.scales:
        return scales[0] * model.width, scales[1] * model.width
    widest = min(max(query.widths[1], 1.5 * model.width), 1.3 * shape[1], 1.3 * shape[0] / model.aspect)
    return min(max(query.widths[0], min(LEAST_WIDTH, model.width)), widest), widest


def _visible(pose: Pose, model: PartModel, shape: Shape) -> bool:
    box = pose.box(model.aspect)
    return box.overlap(Box(0, 0, shape[1], shape[0])) >= LEAST_VISIBLE * box.area


def _sizes(query: Query, model: PartModel, shape: Shape) -> list[float]:
    """The roots of the areas at which a part is scanned. All parts share one ladder, and so share the scans."""
    low, high = np.multiply(width_range(query, model, shape), np.sqrt(model.aspect))
    first, last = (round(np.log(each) / np.log(SIZE_STEP)) for each in (low, high))
    return [SIZE_STEP**step for step in range(first, last + 1)] if high > low * SIZE_STEP else [np.sqrt(low * high)]


def _crowding(shape: Shape) -> int:
    """A larger picture has more places that look promising by chance."""
    return int(np.ceil(np.sqrt(shape[0] * shape[1] / USUAL_PIXELS)))


def _places(measurement: Measurement, query: Query, name: str) -> list[tuple[float, Window]]:
    """The sizes at which a part is sought, each with the windows in which it can matter."""
    model, shape = query.models[name], measurement.shape
    densest = measurement.known.mean() / max(np.mean(measurement.distance <= 8), 1e-9)
    gaps = [windows.whole(shape)] if measurement.wanted is None else windows.clusters(measurement.wanted, 64)
    reach = 1.5 if model.nested else AROUND_GAPS
    return [
        (size, window)
        for size in _sizes(query, model, shape)
        if 1.5 * densest * size**2 > LEAST_SAMPLES and size < 2 * max(shape)
        for window in windows.merged(windows.widened(each, round(reach * size), shape) for each in gaps)
    ]


def _candidates(measurement: Measurement, guide: Array, query: Query) -> list[Candidate]:
    """Of all searched parts at all sizes, the most promising first. Parts of one size share a scan."""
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
    """The parents that would have one of their children in a wide hole."""
    for name, hole in itertools.product(query.searched if query.adapt == "scale" else (), hole_boxes(measurement)):
        low, high = width_range(query, query.models[name], measurement.shape)
        for child in query.children(name).values():
            place = expected(child, Pose(0, 0, 0)).centre
            pose = Pose.of(hole, child.aspect).carry(Pose(0, 0, -MOST_OVERSIZE / 4)).carry(place.inverse())
            if low <= pose.width <= high and _visible(pose, query.models[name], measurement.shape):
                yield Candidate(np.inf, name, pose)


def _faces(measurement: Measurement, guide: Array, query: Query) -> list[tuple[Instance, float]]:
    """The faces that the cascade proposes, each with the nats that its votes add to the evidence of its pixels."""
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
            face = _verdict(measurement, query, _judge(measurement, query, name, pose, FEW_POINTS, (1, 1)))
            if (
                face.log_odds < 0
            ):  # The examples are unlike this face, so they know its pose less well than the cascade.
                fit = refine(under(measurement, model, pose, MANY_POINTS), model, pose, Freedom(pose), judge=True)
                face = replace(face, fit=fit, freedom=Freedom(pose))
            found.append((face, support))
    return found


def _is_upright(pose: Pose) -> bool:
    return abs(pose.tilt) < 2 * TILT_SPREAD


def _same_pose(a: Pose, b: Pose) -> bool:
    return abs(a.centre - b.centre) < 0.12 * a.width and abs(a.log_width - b.log_width) < 0.17


def _judge(
    measurement: Measurement, query: Query, name: str, start: Pose, points: int, shares: tuple[float, ...]
) -> Instance:
    model = query.models[name]
    low, high = np.log(width_range(query, model, measurement.shape))
    pose = start._replace(log_width=float(np.clip(start.log_width, low, high)))
    free = query.adapt == "scale"
    skew = SKEW_SPREAD * free
    for share in shares:
        spread = Pose(pose.width / 4, pose.width / 4, 0.25 * (high > low), TILT_SPREAD * free, skew, skew)
        freedom = Freedom(Pose(*pose[:3], 0.0 if _is_upright(pose) else pose.tilt), spread, (low, high))
        fit = refine(under(measurement, model, pose, points), model, pose, freedom, judge=True).relaxed(pose, share)
        pose = fit.pose
        if fit.evidence < ODDS_AGAINST / 4:
            break
    log_odds = net_evidence(fit) - ODDS_AGAINST - min((pose.tilt / TILT_SPREAD) ** 2 / 2, TILTED)
    return Instance(name, model, freedom, fit, log_odds if _visible(pose, model, measurement.shape) else -np.inf)


def _verdict(measurement: Measurement, query: Query, finalist: Instance) -> Instance:
    """On many points. An object unlike the examples as a whole may still have their parts, so those are heard too."""
    instance, children = _judge(measurement, query, finalist.name, finalist.fit.pose, MANY_POINTS, (1, 0.5)), 0.0
    for model in query.children(instance.name).values() if abs(instance.log_odds) < ODDS_AGAINST else ():
        freedom = expected(model, instance.pose)
        freedom = replace(freedom, spread=Pose(*np.multiply(freedom.spread, 2).tolist()))
        fit = refine(under(measurement, model, freedom.centre, FEW_POINTS), model, freedom.centre, freedom, judge=True)
        children += net_evidence(fit) - freedom.energy(fit.pose) - CHILD_BY_CHANCE
    return replace(instance, log_odds=instance.log_odds + CHILDRENS_SAY * max(children, 0))


def _screen(measurement: Measurement, query: Query, queue: list[Candidate]) -> list[Instance]:
    """Try one part's candidates in turn until they stop yielding; then those beside a find, and of its size."""
    found, tried = list[Instance](), list[Pose]()

    def fresh(candidates: list[Candidate]) -> Iterator[Candidate]:
        for candidate in candidates[:MOST_CANDIDATES]:
            if not any(_same_pose(candidate.pose, pose) for pose in tried):
                tried.append(candidate.pose)
                yield candidate

    def work_off(pending: Iterator[Candidate], patience: int) -> None:
        idle = 0
        while idle < patience and (batch := list(itertools.islice(pending, BATCH))):
            idle, sure = idle + 1, [each.box for each in found if each.log_odds > 2 * ODDS_AGAINST]
            if query.models[batch[0].name].nested and _hold_all_gaps(sure, measurement):
                batch = [each for each in batch if any(_lies_at(each, box) for box in sure)]
            batch = [each for each in batch if not any(_lies_in(each, box, query) for box in sure)]
            for each in threads.each(lambda c: _judge(measurement, query, c.name, c.pose, FEW_POINTS, (1, 1)), batch):
                if each.log_odds > -0.7 * ODDS_AGAINST:
                    elsewhere = not any(share_a_place(each, other) for other in found)
                    if elsewhere and each.log_odds > 0:
                        idle = 0
                    found.append(each)
                    tried.append(each.fit.pose)

    for upright in dict.fromkeys(_is_upright(each.pose) for each in queue):  # or the many tilts would crowd them out
        alike = [each for each in queue if _is_upright(each.pose) == upright]
        work_off(fresh(alike), (PATIENCE if upright else PATIENCE // 2) * _crowding(measurement.shape))
    sure = [each.pose for each in found if each.log_odds > ODDS_AGAINST]
    work_off(fresh([each for each in queue if any(_beside(each.pose, pose) for pose in sure)]), 1)
    return found


def _hold_all_gaps(boxes: list[Box], measurement: Measurement) -> bool:
    """Where known pixels are kept, a further family could then change nothing."""
    if measurement.wanted is None:
        return False
    left = measurement.wanted.copy()
    for box in boxes:
        aspect = box.height / box.width
        left[Pose.of(box, aspect).window(complex(1, aspect), left.shape)] = False
    return not left.any()


def _lies_at(candidate: Candidate, box: Box) -> bool:
    """It may lead to a better pose of what was found there."""
    return abs(candidate.pose.centre - Pose.of(box, 1).centre) < box.width / 2


def _lies_in(candidate: Candidate, box: Box, query: Query) -> bool:
    """It is much smaller, and could not win against what was found there."""
    own = candidate.pose.box(query.models[candidate.name].aspect)
    return own.area < box.area / 2 and own.overlap(box) > own.area / 2


def _beside(a: Pose, b: Pose) -> bool:
    return 0.7 < abs(a.centre - b.centre) / b.width < 2.5 and abs(a.log_width - b.log_width) < 0.2


def share_a_place(a: Instance, b: Instance) -> bool:
    return a.box.overlap(b.box) > SAME_PLACE * min(a.box.area, b.box.area)


def _strength(instance: Instance) -> float:
    return instance.log_odds / instance.fit.thinned if instance.log_odds > 0 else instance.log_odds


def _stands_beside(further: Instance, winners: list[Instance]) -> bool:
    """Among many places, some look faintly like any part. One that is not the strongest must be plainer than those."""
    if not winners:
        return True
    own, strongest = (each.fit.gain / each.model.contrast for each in (further, winners[0]))
    points = further.fit.points * np.clip(further.fit.density - SPARSE, 0, SPARSE) / SPARSE
    return bool(further.log_odds > FURTHER_A_POINT * points and own > FAINTEST * strongest)


def compete(instances: list[Instance], count: float) -> list[Instance]:
    """The strongest at each place, at most `count` of a name. A close second lowers the winner's probability."""
    winners = list[Instance]()
    for each in sorted(instances, key=_strength, reverse=True):
        beaten = [index for index, winner in enumerate(winners) if share_a_place(each, winner)]
        for index in beaten:
            winner = winners[index]
            if winner.name != each.name and np.isfinite(winner.log_odds):
                lead = max(_strength(winner) - _strength(each), 1e-6)
                winners[index] = replace(winner, log_odds=min(winner.log_odds, lead))
        room = sum(winner.name == each.name for winner in winners) < count
        if not beaten and room and each.log_odds > 0 and (count < np.inf or _stands_beside(each, winners)):
            winners.append(each)
    return winners


def in_grey(measurement: Measurement, basis: Array) -> Measurement:
    """The mean of the image's own channels."""
    values = np.tensordot(basis.mean(0).astype("f4"), measurement.values, 1)[None]
    return replace(measurement, values=values, noise=measurement.noise[:1])


def _scanned(measurement: Measurement, guide: Array, query: Query) -> list[Instance]:
    candidates, found = [*_from_holes(measurement, query), *_candidates(measurement, guide, query)], []
    for name in query.searched:
        found += _screen(measurement, query, [each for each in candidates if each.name == name])
    finalists = list[Instance]()
    for each in sorted(found, key=_strength, reverse=True):
        ahead = [other for other in finalists if share_a_place(each, other)]
        repeated = any(other.name == each.name and _same_pose(other.fit.pose, each.fit.pose) for other in ahead)
        room = sum(other.name == each.name for other in finalists) < 2 + 2 * query.most
        if room and not repeated and all(_strength(each) > _strength(other) / 2 for other in ahead):
            finalists.append(each)
    return list(threads.each(lambda each: _verdict(measurement, query, each), finalists))


def search(measurement: Measurement, query: Query) -> list[Instance]:
    """Plausible instances of the top-level parts in a grey image. They may share places."""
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
