"""The smooth prior with a template from other pictures, and with the samples of those that are sparse."""

from dataclasses import dataclass, replace
from typing import Self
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

SIDE = 12  # of the patches that follow a motion
SPARSE_SIDE = 8.0  # the same among sparse samples, in their spacings
LEAST_MOTION = 0.05  # pixels, in the mean; a field that moves less is left out
KNOWN_FROM = 0.2  # share of the detail explained, from which a hole needs no invented one
GOOD, REACH = 0.25, 1.0  # a template that removes this share leaves a rest whose slopes reach only so many pixels
BLOCK = 16  # pixels
SURELY, SIGMAS = 0.5, 1.4  # a template that removes less than this share must show that it is no luck
WORTHWHILE = 0.02  # share of the squared error that they must remove


@dataclass(frozen=True, eq=False)
class _Told:
    template: "Array | float"
    measurement: Measurement  # with their samples, and without the holes that they know
    shares: dict[str, float]


_told = WeakKeyDictionary[Measurement, _Told]()  # a trial and a tile's anchor ask again


def _fields(measurement: Measurement, others: list[Other]) -> list["Array | None"]:
    if not any(each.moves for each in others):
        return [None] * len(others)
    density = float(measurement.known[measurement.nearness > 0].mean())
    if not is_sparse(measurement.known):
        own, side = np.where(measurement.known, measurement.values[0], np.nan), SIDE
    else:
        own = np.where(measurement.distance <= 1.5 / np.sqrt(density), measurement.rough_fill()[0], np.nan)
        side = max(4 * round(SPARSE_SIDE / np.sqrt(density) / 4), SIDE)
    levels = flow.pyramid(own, side)

    def field(other: Other) -> "Array | None":
        found = flow.flow(levels, flow.pyramid(other.values[0], side), side) if other.moves else None
        return found if found is not None and np.abs(found).mean() > LEAST_MOTION else None

    return list(threads.each(field, others))


def _tell(measurement: Measurement) -> _Told:
    others = [each for each in measurement.others if each.known.any() and measurement.known.any()]
    moving = list(zip(others, _fields(measurement, others)))
    dense = [(other, field) for other, field in moving if not other.sparse]
    template = Smooth().template(measurement)
    shares = dict[str, float]()
    seen = replace(measurement, others=tuple(other for other, _ in dense))
    if dense:
        pictures = [(other.name, other.values) for other, _ in dense]
        pictures += [(other.name, flow.moved(other.values, field)) for other, field in dense if field is not None]
        blended = blend(seen.less(template), np.stack([each - template for _, each in pictures]))
        for (name, _), share in zip(pictures, blended.shares.tolist()):
            shares[name] = shares.get(name, 0) + share
        template, unknown = template + blended.template, dilate(erode(blended.explained < KNOWN_FROM, 3), 3)
        seen = replace(seen, area=unknown if seen.area is None else unknown & seen.area, lent=~unknown & ~seen.known)
    if sparse := [(other, field) for other, field in moving if other.sparse]:
        seen, own = pooled(seen, sparse)
        shares |= {other.name: share for (other, _), share in zip(sparse, own)}
    return _Told(template, seen, shares)


def told(measurement: Measurement) -> _Told:
    if measurement not in _told:
        _told[measurement] = _tell(measurement)
    return _told[measurement]


def _by_chance(trial: Trial, errors: Array) -> bool:
    """Whether the gain is under SIGMAS of its error. Neighbours err alike, so a block of pixels is one witness."""
    rows, columns = np.array(np.nonzero(trial.held)) // BLOCK
    gains = np.bincount(rows * trial.held.shape[1] + columns, np.sum(trial.errors**2 - errors**2, 0))
    return bool(gains.sum() < SIGMAS * np.linalg.norm(gains))


@dataclass(frozen=True, eq=False)
class Others(Smooth):
    replaces = Smooth.name
    name: str = "neighbours"

    def template(self, measurement: Measurement) -> "Array | float":
        return told(measurement).template

    def answer(self, measurement: Measurement, h: Array, beta: float, state: None) -> Answer:
        heard = told(measurement)
        findings = {"smoothness": self.weights, "shares": heard.shares}
        concept = Concept(heard.template, self.operator(heard.measurement))
        return Answer(concept, measurement=heard.measurement, findings=findings)

    def fit(self, trial: Trial) -> Self | None:
        """The smooth prior is tuned on what they leave unexplained."""
        if not trial.held.any():
            return None
        heard = told(trial.training)
        seen, template = heard.measurement, np.broadcast_to(heard.template, trial.image.shape)
        rest = seen.less(template)
        smooth = Smooth(self.weights, self.fixed).fit(
            replace(trial, training=rest, truth=trial.truth - template[:, trial.held])
        )
        assert smooth is not None
        errors = trial.truth - (template + solve(Model(rest, [Member(smooth)])).image)[:, trial.held]
        lent = float(1 - np.sum(errors**2) / (np.sum(trial.errors**2) + 1e-30))
        if np.ndim(heard.template) and lent < SURELY and _by_chance(trial, errors):
            return None
        reach = min(smooth.reach, REACH) if np.ndim(heard.template) and lent > GOOD else smooth.reach
        return replace(self, weights=smooth.weights, reach=reach, lent=lent) if lent > WORTHWHILE else None
