"""The smooth prior with a template from other pictures, and with the samples of those that are sparse."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np

from recon.common import Array
from recon.concepts import Concept
from recon.grids.morphology import dilate, erode
from recon.model.measurement import Measurement, Other, is_sparse
from recon.model.prior import Answer, Member, Trial
from recon.model.solve import Model, solve
from recon.native import threads
from recon.pose import flow
from recon.priors.others.blending import blend
from recon.priors.others.pooling import pooled
from recon.priors.smooth import Smooth

PATCH_SIDE = 12  # The patches that follow a motion are this many pixels wide.
SPARSE_PATCH_SIDE = 8.0  # Among sparse samples, they are this many of the samples' spacings wide.
MIN_MOTION = 0.05  # A field that moves fewer than this many pixels on average is left out.
MIN_EXPLAINED = 0.2  # Where the pictures explain this share of the detail, a hole needs no invented detail.
# A gain is the share of the held-out squared error that the other pictures remove.
MIN_GAIN = 0.02  # The prior is dropped below this gain.
GOOD_GAIN = 0.25  # Above this gain, a template is good.
REST_REACH = 1.0  # The slopes of what a good template leaves unexplained reach only this many pixels into a gap.
SURE_GAIN = 0.5  # Below this gain, a template must show that it was not just lucky.
MIN_SIGMAS = 1.4  # It shows that by a gain of this many standard errors.
BLOCK = 16  # Neighbours err alike, so a square of this many pixels a side counts as one witness.


class _Lent(NamedTuple):
    """What the other pictures lend to a measurement."""

    template: "Array | float"
    measurement: Measurement  # It includes their samples, and its area excludes the holes that they show.
    shares: dict[str, float]


_cache = WeakKeyDictionary[Measurement, _Lent]()  # A trial and a tile's anchor ask for the same one again.


def _fields(measurement: Measurement, others: list[Other]) -> list["Array | None"]:
    """Return each picture's field of motion, or None if it is at rest."""
    if not any(each.moves for each in others):
        return [None] * len(others)
    density = float(measurement.known[measurement.nearness > 0].mean())
    if not is_sparse(measurement.known):
        own, side = np.where(measurement.known, measurement.values[0], np.nan), PATCH_SIDE
    else:
        own = np.where(measurement.distance <= 1.5 / np.sqrt(density), measurement.rough_fill()[0], np.nan)
        side = max(4 * round(SPARSE_PATCH_SIDE / np.sqrt(density) / 4), PATCH_SIDE)
    levels = flow.pyramid(own, side)

    def field(other: Other) -> "Array | None":
        found = flow.flow(levels, flow.pyramid(other.values[0], side), side) if other.moves else None
        return found if found is not None and np.abs(found).mean() > MIN_MOTION else None

    return list(threads.each(field, others))


def _lent(measurement: Measurement) -> _Lent:
    if measurement in _cache:
        return _cache[measurement]
    others = [each for each in measurement.others if each.known.any() and measurement.known.any()]
    moving = list(zip(others, _fields(measurement, others)))
    dense = [(other, field) for other, field in moving if not other.sparse]
    sparse = [(other, field) for other, field in moving if other.sparse]
    template = Smooth().template(measurement)
    shares = dict[str, float]()
    seen = replace(measurement, others=tuple(other for other, _ in dense))
    if dense:
        pictures = [(other.name, other.values) for other, _ in dense]
        pictures += [(other.name, flow.moved(other.values, field)) for other, field in dense if field is not None]
        blended = blend(seen.less(template), np.stack([each - template for _, each in pictures]))
        for (name, _), share in zip(pictures, blended.shares.tolist()):
            shares[name] = shares.get(name, 0) + share
        template, unknown = template + blended.template, dilate(erode(blended.explained < MIN_EXPLAINED, 3), 3)
        seen = replace(seen, area=unknown if seen.area is None else unknown & seen.area, lent=~unknown & ~seen.known)
    if sparse:
        seen, own = pooled(seen, sparse)
        shares |= {other.name: share for (other, _), share in zip(sparse, own)}
    return _cache.setdefault(measurement, _Lent(template, seen, shares))


def _by_chance(trial: Trial, errors: Array) -> bool:
    """Whether it could be luck that these `errors` are smaller than the trial's."""
    rows, columns = np.array(np.nonzero(trial.held)) // BLOCK
    gains = np.bincount(rows * trial.held.shape[1] + columns, np.sum(trial.errors**2 - errors**2, 0))
    return bool(gains.sum() < MIN_SIGMAS * np.linalg.norm(gains))


@dataclass(frozen=True, eq=False)
class Others(Smooth):
    replaces = Smooth.name
    name: str = "neighbours"

    def template(self, measurement: Measurement) -> "Array | float":
        return _lent(measurement).template

    def answer(self, measurement: Measurement, h: Array, beta: float, state: None) -> Answer:
        template, seen, shares = _lent(measurement)
        findings = {"smoothness": self.weights, "shares": shares}
        return Answer(Concept(template, self.operator(seen)), measurement=seen, findings=findings)

    def fit(self, trial: Trial) -> Self | None:
        """Tune the smooth prior on what the other pictures leave unexplained."""
        if not trial.held.any():
            return None
        template, seen, _ = _lent(trial.training)
        has_template, template = np.ndim(template) > 0, np.broadcast_to(template, trial.image.shape)
        rest = replace(trial, training=seen.less(template), truth=trial.truth - template[:, trial.held])
        smooth = Smooth(self.weights, self.fixed).fit(rest)
        assert smooth is not None
        errors = trial.truth - (template + solve(Model(rest.training, [Member(smooth)])).image)[:, trial.held]
        gain = float(1 - np.sum(errors**2) / (np.sum(trial.errors**2) + 1e-30))
        if has_template and gain < SURE_GAIN and _by_chance(trial, errors):
            return None
        reach = min(smooth.reach, REST_REACH) if has_template and gain > GOOD_GAIN else smooth.reach
        return replace(self, weights=smooth.weights, reach=reach, template_gain=gain) if gain > MIN_GAIN else None
