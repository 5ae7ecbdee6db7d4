"""Searching one window for top-level parts: scan for candidates, and judge the most promising in turn."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from recon.common import Array, Box, Window
from recon.grids import windows
from recon.model.measurement import Measurement
from recon.native import threads
from recon.native.progress import progress
from recon.pose.pose import Pose
from recon.priors.parts.find import judge
from recon.priors.parts.find.instance import Instance
from recon.priors.parts.find.judge import SURE, Reading
from recon.priors.parts.find.scan import MIN_SAMPLES, SIZE_STEP, Candidate, Scan
from recon.priors.parts.model import OPPONENT, PartModel
from recon.priors.parts.query import Query

# These constants are empirical.
# Where known pixels are kept, only parts near a gap can matter. This is how near, in the part's sizes:
NEAR_GAPS = 1.5  # for a parent, whose children lend to each other,
AS_TWINS = 5.0  # and for any other part, which may be a hidden one's twin.
BATCH = 6  # Each part's upright candidates, and its turned ones, are tried in batches of this many,
PATIENCE = 3  # until so many batches in a row find nothing new,
USUAL_PIXELS = 2**18  # in a picture of this many pixels. A larger one has more chance matches, and gets more.
MAX_CANDIDATES = 4000  # No queue is longer than this.
# A pose is not tried within so many widths, so much log size and so many radians of one that was.
SAME_CENTRE, SAME_SIZE, SAME_TILT = 0.12, 0.2, 0.3
OUTSCORED = 0.15  # A reading is not judged if another one of its place has this much more merit.
NEAR_MISS = -6.0  # A reading with lower log odds is forgotten.
MOST_RIVALS = 16  # A new place is also read as so many other parts, those of the most similar size.


def in_grey(measurement: Measurement, basis: Array) -> Measurement:
    """Return a measurement of the mean of the image's own channels."""
    values = np.tensordot(basis.mean(0).astype("f4"), measurement.values, 1)[None]
    return replace(measurement, values=values, noise=measurement.noise[:1] * abs(basis.mean(0)[0]))


def in_opponents(measurement: Measurement, basis: Array) -> Measurement:
    """Return a measurement whose first channel is grey, followed by two of colour if the image has three."""
    if len(basis) != 3:
        return in_grey(measurement, basis)
    mixing = (OPPONENT.T @ basis).astype("f4")
    values, noise = np.tensordot(mixing, measurement.values, 1), np.sqrt(mixing**2 @ measurement.noise**2)
    return replace(measurement, values=values, noise=noise)


def _sizes(query: Query, model: PartModel, measurement: Measurement) -> list[float]:
    """Return the sizes at which a part is scanned. A size is the root of an area, and all parts share one ladder."""
    low, high = np.multiply(query.width_range(model, measurement.shape), np.sqrt(model.aspect))
    if low > high:
        return []
    first, last = (round(np.log(each) / np.log(SIZE_STEP)) for each in (low, high))
    ladder = [SIZE_STEP**step for step in range(first, last + 1)] if high > low * SIZE_STEP else [np.sqrt(low * high)]
    densest = measurement.known.mean() / max(np.mean(measurement.nearness > 0), 1e-9)
    return [size for size in ladder if 1.5 * densest * size**2 > MIN_SAMPLES and size < 2 * max(measurement.shape)]


def gaps_of(measurement: Measurement) -> list[Window]:
    """Return windows about the pixels that need an estimate."""
    return (
        [windows.whole(measurement.shape)] if measurement.wanted is None else windows.clusters(measurement.wanted, 64)
    )


def _candidates(measurement: Measurement, guide: Array, query: Query) -> list[Candidate]:
    """Scan for all searched parts at all sizes, and return the most promising places first."""
    jobs, gaps = dict[tuple[float, Box], tuple[Window, dict[str, PartModel]]](), gaps_of(measurement)
    for name in query.searched:
        model = query.models[name]
        for size in _sizes(query, model, measurement):
            reach = round(size * (NEAR_GAPS if model.nested else AS_TWINS))
            for window in windows.merged(windows.widened(each, reach, measurement.shape) for each in gaps):
                jobs.setdefault((size, Box.of(window)), (window, {}))[1][name] = model

    def scan(job: tuple[float, Box]) -> list[Candidate]:
        size, (window, models) = job[0], jobs[job]
        longest = size * max(np.sqrt(each.aspect + 1 / each.aspect) for each in models.values())
        level = Scan(measurement, guide, window, size, longest)
        return [each for item in models.items() for each in level.candidates(*item, query.adapt == "scale")]

    found = progress(threads.each(scan, list(jobs)), len(jobs), "size")
    return sorted(itertools.chain(*found), key=lambda each: -each.promise)


def _same_pose(a: Pose, b: Pose) -> bool:
    is_near = abs(a.centre - b.centre) < SAME_CENTRE * a.width and abs(a.log_width - b.log_width) < SAME_SIZE
    return is_near and abs(np.angle(np.exp(1j * (a.tilt - b.tilt)))) < SAME_TILT


def _is_same_place(a: Pose, b: Pose) -> bool:
    return abs(a.centre - b.centre) < 0.25 * a.width and b.width < 1.5 * a.width


def _outscores(a: Reading, b: Reading) -> bool:
    """Whether `a` reads the same place as `b`, and clearly better, or about as well and as the same part."""
    return _is_same_place(a.pose, b.pose) and a.merit > b.merit + (-OUTSCORED / 3 if a.name == b.name else OUTSCORED)


@dataclass
class _Screening:
    """The state of a search. Each part has a queue of upright candidates and one of turned ones, so none crowds out."""

    measurement: Measurement
    query: Query
    found: list[Instance]
    best: list[Reading] = field(default_factory=list)  # These readings led to likely instances.
    tried: dict[str, list[Pose]] = field(default_factory=lambda: defaultdict(list))

    def _is_open(self, candidate: Candidate) -> bool:
        """Whether a candidate is new, and could still win its place."""
        model, pose = self.query.models[candidate.name], candidate.pose
        if any(_same_pose(pose, each) for each in self.tried[candidate.name]):
            return False
        area = model.aspect * pose.width**2
        for each in self.found:
            is_near = each.log_odds > SURE and abs(each.pose.centre - pose.centre) < max(each.box[2:])
            if is_near and area < each.box.area / 2 and each.holds(pose.centre):
                return False
        return judge.is_visible(pose, model, self.measurement.shape)

    def next_batch(self, queue: Iterator[Candidate], size: int = BATCH) -> list[Candidate]:
        batch = []
        for candidate in itertools.islice(filter(self._is_open, queue), size):
            self.tried[candidate.name].append(candidate.pose)
            batch.append(candidate)
        return batch

    def rivals(self, instance: Instance) -> list[Candidate]:
        """Return the other readings of an instance's place: each part upright, and at the same scale."""
        scale, models = instance.pose.width / instance.model.width, self.query.models
        names = sorted(self.query.searched, key=lambda name: abs(np.log(models[name].width / instance.model.width)))
        poses = {
            name: Pose(*instance.pose[:2], np.log(np.sqrt(scale) * models[name].width)) for name in names[:MOST_RIVALS]
        }
        return self.next_batch((Candidate(0.0, *each) for each in poses.items()), MOST_RIVALS) if len(names) > 1 else []

    def _compared(self, candidate: Candidate) -> Reading:
        """Read a candidate's place. That ends early if it cannot come near the best reading of the place so far."""
        best = max((each.score for each in self.best if _is_same_place(each.pose, candidate.pose)), default=-np.inf)
        return judge.compared(self.measurement, self.query, candidate.name, candidate.pose, best - OUTSCORED)

    def judge(self, batch: list[Candidate]) -> list[Instance]:
        """Judge those candidates that resemble their part best, and return the instances at places that are new."""
        readings = threads.each(self._compared, batch)
        worthy, new = list[Reading](), []
        for each in sorted(readings, key=lambda each: -each.merit):
            rivals = (other for other in self.best + worthy if other.log_odds > 0)
            if each.log_odds > NEAR_MISS and not any(_outscores(other, each) for other in rivals):
                worthy.append(each)
        sure = defaultdict[str, list[float]](list)
        for fellow in judge.compete([each for each in self.found if each.log_odds > SURE / 2], np.inf):
            sure[fellow.name].append(fellow.pose.log_width)
        judged = threads.each(lambda each: judge.judged(self.measurement, self.query, each, sure[each.name]), worthy)
        for instance, reading in zip(judged, worthy):
            if instance.log_odds > 0:
                if not any(judge.share_a_place(instance, each) for each in self.found if each.log_odds > 0):
                    new.append(instance)
                self.best.append(reading)
            self.found.append(instance)
            self.tried[instance.name].append(instance.pose)
        return new


def search(measurement: Measurement, guide: Array, query: Query, known: list[Instance]) -> list[Instance]:
    """Return the instances already `known`, and those that were judged. They may share places, or be unlikely.

    The first channel of `measurement` is grey, and `guide` is a smooth fill of that.
    """
    queues = defaultdict[tuple[str, bool], list[Candidate]](list)
    for candidate in _candidates(measurement, guide, query):
        queues[candidate.name, judge.is_upright(candidate.pose)].append(candidate)
    pending = {key: iter(queue[:MAX_CANDIDATES]) for key, queue in queues.items()}
    patience = PATIENCE * np.ceil(np.sqrt(measurement.known.size / USUAL_PIXELS))
    screening, idle = _Screening(measurement, query, list(known)), dict.fromkeys(pending, 0)
    while batch := [each for key in pending if idle[key] < patience for each in screening.next_batch(pending[key])]:
        new = screening.judge(batch)
        screening.judge([rival for each in new for rival in screening.rivals(each)])
        fruitful = {(each.name, judge.is_upright(each.pose)) for each in new}
        idle = {key: 0 if key in fruitful else count + 1 for key, count in idle.items()}
    return judge.among_fellows(screening.found)
