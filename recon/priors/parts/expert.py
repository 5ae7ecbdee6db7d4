"""The parts prior: for each proposal, an OR over its poses, its variants and "absent"."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from recon.common import Array, Box, Window
from recon.grids import windows
from recon.model.inputs import Context
from recon.model.measurement import Measurement
from recon.model.prior import Answer, Expert, Validation
from recon.model.report import FoundPart, Report
from recon.model.source import Source
from recon.native import threads
from recon.native.mapper import Mapper
from recon.priors.parts import reading
from recon.priors.parts.find.hidden import HIDDEN, uncovered
from recon.priors.parts.find.instance import Instance
from recon.priors.parts.find.propose import Proposal, propose
from recon.priors.parts.find.twins import MOSTLY_HIDDEN
from recon.priors.parts.paint.canvas import Canvas
from recon.priors.parts.paint.overlay import usual_error
from recon.priors.parts.query import Query

# These constants are empirical, unless their comment gives a source.
MONOCHROME = 0.02  # The examples' colours fade in a channel with less than this fraction of the first one's contrast.
MIN_REFERENCE_SHARE = 0.3  # References with a larger share of the fill are named as the source of invented parts.
CORE = 0.8  # A part's core is its window scaled by this, and its painting reaches as much further out.
LOOSE_STEP = 0.4  # Where validation cannot tell, parts that only their own pixels have placed get this step.
SPANNED_AREA = 45**2  # The examples' windows can span a thing of up to this many pixels.
TWINS_WITHIN = 4.0  # A twin that lends its detail lies within this many sides of the hidden part's region.


@dataclass(frozen=True, eq=False)
class ProposedParts(Expert):
    name = "parts"
    is_short_range = False
    passes = 3
    proposals: Sequence[Proposal]
    colours: Array  # The matrix (the image's own channels, its decorrelated ones).
    black: Array  # The normalised value of the data's 0, (channels,).
    density: float  # The share of the image that is observed.
    sharp: bool  # Whether hidden parts get one example's detail rather than the mean.
    least_odds: float  # This is above 0 if a part was placed or is hidden, since no validation pixel can judge those.
    twins: tuple[Window, ...]  # Each window holds a hidden proposal and those that might lend it their detail.
    invented: int = 0  # So many missing pixels lie under parts that are mostly hidden.
    nearest_miss: FoundPart | None = None
    usual_step: float | None = None
    step: float = 1.0  # Among observed pixels, the parts have this fraction of the share that they claim.
    error: float = 1.0  # The other priors' squared error, in units of `usual_error`.

    @classmethod
    def proposed(cls, source: Source, query: Query, sharp: bool, mapper: Mapper) -> "ProposedParts":
        with threads.using(None):
            proposals, miss = propose(source, query, mapper)
        hidden = [each for each in proposals if source.read(each.region).gaps(HIDDEN).any()]
        is_needed = any(each.root.children or each.root.orphan or not each.root.well_seen for each in hidden)
        least_odds = (0.1 if source.denoise else 1.0) if is_needed or query.place else 0.0
        contrast = np.array(source.noise.contrast)
        colours = source.bands.basis * np.minimum(contrast / contrast[0] / MONOCHROME, 1)
        twins = tuple(_with_twins(each, proposals) for each in hidden)
        return cls(
            proposals,
            colours,
            source.bands.black,
            source.bands.density,
            sharp,
            least_odds,
            twins,
            sum(_invented(each.root, source.read(each.region).holes) for each in hidden),
            _described(miss) if miss else None,
        )

    @property
    def odds(self) -> tuple[float, float]:
        return self.least_odds, 1.0

    def at_step(self, step: float, odds: float) -> tuple["ProposedParts", float]:
        """A part's own odds reach the hundreds, so a lower weight would change little. Its share is scaled instead.

        The parts are never dropped, since they are still named, and fill their holes.
        """
        return replace(self, step=step), 1.0

    @property
    def covered(self) -> int:
        return self.invented

    def regions(self) -> list[Window]:
        return [*(each.region for each in self.proposals), *self.twins]

    def reported(self, report: Report, context: Context) -> Report:
        findings, query = dict(report.findings), reading.query(context.settings)
        parts = in_order(findings.pop("families", {}))
        if sum(each["share"] for each in report.references) > MIN_REFERENCE_SHARE:
            parts = [replace(each, source=each.source or "reference") if each.invented else each for each in parts]
        bare = uncovered(context.source, query, parts) if report.wide > report.under_parts else ()
        return replace(
            report,
            parts=tuple(parts),
            uncovered=bare,
            nearest_miss=None if parts else self.nearest_miss,
            findings=findings,
        )

    def fit(self, validation: Validation) -> "ProposedParts | None":
        if not self.proposals or not validation.held.any():
            return self if self.proposals else None
        squares = np.maximum(validation.errors**2 - validation.training.scatter[:, validation.held] / 2, 0).sum(0)
        usual = usual_error(validation.image, validation.training)[validation.held]
        # Validation pixels helped to fit the parts, and so flatter them. The windows' weight was found fairly.
        has_windows = any(each.prior.name == "examples" for each in validation.members)
        proposals = [replace(each, is_painted=not (has_windows and _is_spanned(each.root))) for each in self.proposals]
        least_odds = self.least_odds if any(each.is_painted for each in proposals) else 1.0
        usual_step = LOOSE_STEP if all(each.root.is_searched and not each.root.children for each in proposals) else None
        error = float(squares.mean() / usual.mean())
        return replace(self, proposals=proposals, least_odds=least_odds, usual_step=usual_step, error=error)

    def answer(self, measurement: Measurement, h: Array, beta: float, state: Canvas | None) -> Answer:
        canvas = state or Canvas.of(self.proposals, measurement, self.colours, self.black, h, self.error, self.step)
        if not canvas.families:
            return Answer(state=canvas)
        with threads.using(None):
            return canvas.cooled(h, beta).answer(h, beta, self.sharp, self.density)


def in_order(families: Mapping[int, list[FoundPart]]) -> list[FoundPart]:
    """List the parts that the tiles found. They come by the numbers of their proposals."""
    return [part for number in sorted(families) for part in families[number]]


def _invented(root: Instance, holes: Array) -> int:
    """Count the pixels of the `holes` that lie under a family's mostly hidden members."""
    under = np.zeros(holes.shape, bool)
    for each in root.family():
        core = holes[each.window(holes.shape, CORE)]
        if not each.children and core.sum() > MOSTLY_HIDDEN * core.size:
            under[each.window(holes.shape, 1 / CORE)] = True
    return int(np.sum(under & holes))


def _is_spanned(root: Instance) -> bool:
    """Whether the examples' windows know as much as this part: a small, visible one of many examples and no layout."""
    return root.is_searched and root.box.area <= SPANNED_AREA and not (root.model.few or root.model.nested)


def _described(miss: Instance) -> FoundPart:
    box, tilt = Box(*(round(float(each)) for each in miss.box)), round(math.degrees(miss.pose.tilt), 1)
    return FoundPart(miss.name, box, tilt, None, round(miss.presence(), 4), round(miss.fit.density, 4), False)


def _with_twins(hidden: Proposal, proposals: Sequence[Proposal]) -> Window:
    """Return a window around a hidden proposal and its nearest possible twins. A parent has no twin."""

    def apart(other: Proposal) -> float:
        return float(max(abs(a.start - b.start) / (b.stop - b.start) for a, b in zip(other.region, hidden.region)))

    names = (hidden.root.name, hidden.root.model.part.mirror)
    alike = [hidden] if hidden.root.children else [each for each in proposals if each.root.name in names]
    return windows.around(each.region for each in sorted(alike, key=apart)[:4] if apart(each) < TWINS_WITHIN)
