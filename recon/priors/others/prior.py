"""The smooth prior with a template from other pictures, and with the samples of those that are sparse."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from recon.common import MOST_NAMED, SEED, Array, Message, warning
from recon.concepts import Concept
from recon.grids import windows
from recon.grids.morphology import dilate, erode
from recon.model.inputs import Context, Frame, Role
from recon.model.measurement import Measurement, is_sparse
from recon.model.prior import Answer, Member, Prior, Validation
from recon.model.report import Report
from recon.model.solve import Model, solve
from recon.native import threads
from recon.options import Settings
from recon.pose import flow
from recon.priors.others.blending import blend
from recon.priors.others.edges import Edges
from recon.priors.others.pictures import Lender, Other, Placement, Reference
from recon.priors.others.pooling import pooled
from recon.priors.smooth import Smooth, predicted_planes

# These constants are empirical, unless their comment gives a source.
PATCH_SIDE = 12  # The patches that follow a motion are this many pixels wide.
SPARSE_PATCH_SIDE = 8.0  # Among sparse samples, they are this many of the samples' spacings wide.
MIN_MOTION = 0.05  # A field that moves fewer than this many pixels on average is left out.
MIN_EXPLAINED = 0.2  # Where the pictures explain this share of the detail, a hole needs no invented detail.
# A gain is the share of the held-out squared error that the other pictures remove.
MIN_GAIN = 0.02  # The prior is dropped below this gain.
GOOD_GAIN = 0.25  # Above this gain, a template is good.
RESIDUAL_REACH = 1.0  # The gradients of a good template's residual are extrapolated only this many pixels into a gap.
SURE_GAIN = 0.5  # Below this gain, a template must pass a test of significance.
MIN_SIGMAS = 1.4  # It passes with a gain of this many standard errors.
BLOCK = 16  # Neighbouring errors are correlated, so a square of this many pixels a side counts as one observation.
HIDDEN_BLOCK = 48  # Another picture loses validation pixels in squares of this side, which hold a whole piece of them.
ROUNDED = 0.1  # A share within this of none or all is rounded, as a few blocks cannot represent it.
MIN_SHARE = 0.01  # A neighbouring page with a smaller share of the fill is not listed in the report.


class _Lent(NamedTuple):
    """What the other pictures lend to a measurement."""

    template: "Array | float"
    measurement: Measurement  # It includes their samples, and its area excludes the holes that they show.
    shares: dict[str, float]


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

    def motion(other: Other) -> "Array | None":
        found = flow.flow(levels, flow.pyramid(other.values[0], side), side) if other.moves else None
        return found if found is not None and np.abs(found).mean() > MIN_MOTION else None

    return list(threads.each(motion, others))


def _lend(measurement: Measurement, template: "Array | float", others: list[Other]) -> _Lent:
    """Add the dense pictures to the smooth prior's own `template`, and the sparse ones' samples to the measurement."""
    if measurement.cell > 1:  # On a reduced copy, samples have merged and motions are under a pixel.
        others = [each._replace(moves=False) for each in others if not each.sparse]
    others = [each for each in others if each.known.any() and measurement.known.any()]
    moving = list(zip(others, _fields(measurement, others)))
    dense = [(other, motion) for other, motion in moving if not other.sparse]
    sparse = [(other, motion) for other, motion in moving if other.sparse]
    combined, shares = measurement, dict[str, float]()
    if dense:
        pictures = [(other.name, other.values) for other, _ in dense]
        pictures += [(other.name, flow.moved(other.values, motion)) for other, motion in dense if motion is not None]
        blended = blend(combined.less(template), np.stack([each - template for _, each in pictures]))
        for (name, _), share in zip(pictures, blended.shares.tolist()):
            shares[name] = shares.get(name, 0) + share
        template, unknown = template + blended.template, dilate(erode(blended.explained < MIN_EXPLAINED, 3), 3)
        combined = replace(combined, area=unknown if combined.area is None else unknown & combined.area)
    if sparse:
        combined, own = pooled(combined, sparse)
        shares |= {other.name: share for (other, _), share in zip(sparse, own)}
    return _Lent(template, combined, shares)


def _hidden_alike(other: Other, validation: Validation) -> Other:
    """Hide the validation pixels in another picture too, as far as it also lacks the real gaps.

    Otherwise a page under the same cloud would look far more useful than it is.
    """
    held, gaps = validation.held, ~validation.training.known & ~validation.held
    in_gaps, in_held = (np.mean(~other.known[where]) if where.any() else 0 for where in (gaps, held))
    share = (in_gaps - in_held) / (1 - in_held + 1e-9)
    share = share if ROUNDED < share < 1 - ROUNDED else round(share)
    hidden = held & (windows.random_blocks(held.shape, HIDDEN_BLOCK, np.random.default_rng(SEED)) < share)
    return other._replace(values=np.where(hidden, np.nan, other.values), known=other.known & ~hidden)


def _by_chance(validation: Validation, errors: Array) -> bool:
    """Whether it could be luck that these `errors` are smaller than those without the other pictures."""
    rows, columns = np.array(np.nonzero(validation.held)) // BLOCK
    gains = np.bincount(rows * validation.held.shape[1] + columns, np.sum(validation.errors**2 - errors**2, 0))
    return bool(gains.sum() < MIN_SIGMAS * np.linalg.norm(gains))


@dataclass(frozen=True, eq=False)
class Others(Smooth):
    replaces = Smooth.name
    name: str = "neighbours"
    lenders: tuple[Lender, ...] = ()
    placements: tuple[Placement, ...] = ()  # One for each reference.
    # Within one frame the pictures are aligned and blended only once, though several priors ask for the result.
    _memo: list[_Lent] = field(default_factory=list)

    @classmethod
    def prepared(cls, context: Context) -> list[Prior]:
        bands, smoothness = context.source.bands, context.settings["smoothness"]
        given = context.in_role(Role.REFERENCE, Role.PLACED_REFERENCE)
        references = [Reference.of(f"reference {number}", each, bands) for number, each in enumerate(given, 1)]
        pages = [Lender.of_page(each, context) for each in context.in_role(Role.NEAR_PAGE, Role.FAR_PAGE)]
        if not references and not pages:
            return []
        others = cls(
            smoothness or cls.weights,
            fixed=bool(smoothness),
            predicted=predicted_planes(context),
            name="reference" if references else "neighbours",
            lenders=(*(each.lender for each in references), *pages),
            placements=tuple(each.placement for each in references),
        )
        return [others, Edges.of(references[0].moved)] if references and not smoothness else [others]

    def cropped(self, frame: Frame) -> Self:
        return replace(super().cropped(frame), lenders=tuple(each.cropped(frame) for each in self.lenders), _memo=[])

    @property
    def is_guided(self) -> bool:
        return bool(self.placements) or not all(each.sparse for each in self.lenders)

    def _lent(self, measurement: Measurement, others: list[Other] | None = None) -> _Lent:
        if not self._memo:
            others = others or [each.local for each in self.lenders]
            self._memo.append(_lend(measurement, super().template(measurement), others))
        return self._memo[0]

    def template(self, measurement: Measurement) -> "Array | float":
        return self._lent(measurement).template

    def answer(self, measurement: Measurement, h: Array, beta: float, state: None) -> Answer:
        _, combined, shares = self._lent(measurement)
        own = super().answer(measurement, h, beta, state)
        term = Concept(self.template(measurement), self.operator(combined))
        return replace(
            own, term=term, measurement=combined, findings={**own.findings, "shares": shares}, is_guided=True
        )

    def reported(self, report: Report, context: Context) -> Report:
        findings = dict(report.findings)
        shares = {name: round(share, 3) for name, share in findings.pop("shares", {}).items()}
        references: list[dict[str, Any]] = [
            {"pose": each.pose, "share": shares.pop(each.name, 0.0)} for each in self.placements
        ]
        gains = [abs(entry["share"]) * each.gain for entry, each in zip(references, self.placements)]
        return replace(
            report,
            findings=findings,
            references=tuple(references),
            reference_gain=sum(gains) * context.source.bands.scale if gains else None,
            neighbours={name: share for name, share in shares.items() if abs(share) >= MIN_SHARE},
        )

    @classmethod
    def described(cls, report: Report, settings: Settings) -> Iterator[Message]:
        if report.reference_gain == 0 and not report.reference_edges:
            cause = "did not help" if report.held_out_pixels else "could not be tested"
            yield warning(f"the reference {cause}, and was not used.")
        if helpers := [name for name, share in Counter(report.neighbours).most_common(MOST_NAMED) if share > 0]:
            yield Message(f"Neighbours that helped most: {', '.join(helpers)}.")

    def fit(self, validation: Validation) -> Self | None:
        """Tune the smooth prior on what the other pictures leave unexplained."""
        if not validation.held.any() or not validation.errors.any():
            return None
        template, combined, _ = self._lent(
            validation.training, [_hidden_alike(each.local, validation) for each in self.lenders]
        )
        has_template, template = np.ndim(template) > 0, np.broadcast_to(template, validation.image.shape)
        residual = replace(
            validation, training=combined.less(template), truth=validation.truth - template[:, validation.held]
        )
        smooth = Smooth(self.weights, self.fixed).fit(residual)
        assert smooth is not None
        errors = (
            validation.truth - (template + solve(Model(residual.training, [Member(smooth)])).image)[:, validation.held]
        )
        gain = float(1 - np.sum(errors**2) / (np.sum(validation.errors**2) + 1e-30))
        if has_template and gain < SURE_GAIN and _by_chance(validation, errors):
            return None
        reach = min(smooth.reach, RESIDUAL_REACH) if has_template and gain > GOOD_GAIN else smooth.reach
        return replace(self, weights=smooth.weights, reach=reach, template_gain=gain) if gain > MIN_GAIN else None
