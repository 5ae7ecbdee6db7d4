"""The parts prior: for each proposal, an OR over its poses, its variants and "absent"."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recon.common import Array, Window
from recon.concepts import And, Concept
from recon.grids import windows
from recon.model.labels import labelled
from recon.model.measurement import Measurement
from recon.model.prior import Answer, Expert
from recon.model.source import Source
from recon.model.trial import Trial
from recon.native import threads
from recon.native.mapper import Mapper
from recon.priors.lending import Lent
from recon.priors.parts import overlay
from recon.priors.parts.family import Family
from recon.priors.parts.instance import Instance
from recon.priors.parts.loans import Lender
from recon.priors.parts.propose import Proposal, propose
from recon.priors.parts.query import Query
from recon.priors.parts.rims import HIDDEN

PASSES = 3
COOLER = 5.0  # parts move again once β has risen by this factor; between, only their weights change
USUAL_DOUBT = 1.0  # the other priors' squared error, in units of `overlay.rival_doubt`, if none was measured
LENDING = 1e6  # weight of a loan; it overrules all other priors, the picture's own texture too
MONOCHROME = 0.02  # of the first channel's contrast: in a fainter channel the examples' colours fade too
COVERED = 0.3  # share of a hole under parts, from which it counts as theirs
TWINS_WITHIN = 4.0  # of a region's sides


@dataclass(frozen=True, eq=False)
class _State:
    rival: Array  # the image before parts had a say
    doubt: Array  # its variance, summed over the channels
    families: dict[int, Family]  # by their proposals' numbers
    moved_at: float = 0.0  # β
    overlays: tuple[tuple[Window, overlay.Overlay], ...] = ()
    lent: Lent | None = None
    covered: "Array | None" = None  # the wide holes that lie under parts


@dataclass(frozen=True, eq=False)
class Parts(Expert):
    name = "parts"
    everywhere = False
    proposals: Sequence[Proposal]
    colours: Array  # (the image's own channels, its decorrelated ones)
    density: float  # the share of the image that is observed
    sharp: bool  # whether hidden parts get one example's detail, or the mean
    least_odds: float  # no held-back pixel can tell of a part that was placed, or that lies over a wide hole
    twins: tuple[Window, ...]  # each holds a hidden proposal and those that might lend to it
    doubt: float = USUAL_DOUBT

    @classmethod
    def proposed(cls, source: Source, query: Query, sharp: bool, mapper: Mapper) -> "Parts":
        proposals = propose(source, query, mapper)
        hidden = [each for each in proposals if source.read(each.region).hollows(HIDDEN).any()]
        least = 0.0 if not (hidden or query.place) else 0.1 if source.denoise else 1.0
        twins = tuple(_with_twins(each, proposals) for each in hidden)
        contrast = np.array(source.noise.contrast)
        colours = source.bands.basis * np.minimum(contrast / contrast[0] / MONOCHROME, 1)
        return cls(proposals, colours, source.bands.density, sharp, least, twins)

    @property
    def passes(self) -> int:
        return PASSES

    @property
    def odds(self) -> tuple[float, float]:
        return self.least_odds, 1.0

    def regions(self) -> list[Window]:
        return [*(each.region for each in self.proposals), *self.twins]

    def fit(self, trial: Trial) -> "Parts | None":
        if not self.proposals or not trial.held.any():
            return self if self.proposals else None
        expected = overlay.rival_doubt(trial.image, trial.training)[trial.held]
        squares = np.maximum(trial.errors**2 - trial.training.scatter[:, trial.held] / 2, 0).sum(0)
        return replace(self, doubt=float(squares.mean() / expected.mean()))

    def answer(self, measurement: Measurement, h: Array, beta: float, state: _State | None) -> Answer:
        state = state or self._start(measurement, h)
        if not state.families:
            return Answer(And([]), state)
        hidden = measurement.hollows(HIDDEN) if beta == 1 else np.zeros(0, bool)
        if beta == 1 or beta >= COOLER * state.moved_at:
            with threads.using(None):
                state = replace(
                    state, families=self._cooled(state.families, measurement, h, beta, hidden), moved_at=beta
                )
        mean, share, overlays = state.rival.copy(), np.zeros(measurement.shape), []
        for family in state.families.values():
            at = windows.within(family.seen.window, measurement.window)
            own = overlay.blend(family.painted(), family.seen.distance, state.rival[:, *at], state.doubt[at], beta)
            mean[:, *at] += own.share / (share[at] + own.share + 1e-30) * (own.mean - mean[:, *at])
            share[at] = np.maximum(share[at], own.share)
            overlays.append((at, own))
        state, lent = replace(state, overlays=tuple(overlays)), list[Concept]()
        if hidden.any():
            instances = _present(state.families, measurement)
            picture = measurement.picture(np.where(hidden, state.rival + share * (mean - state.rival), h))
            loans = Lent.of(Lender(instances, picture, hidden, self.colours).loans(self.sharp), picture, hidden)
            state = replace(state, lent=loans, covered=_covered(measurement.holes, instances))
            lent, share = loans.concepts(hidden, LENDING), share * (1 - loans.share)
        return Answer(And([overlay.concept(mean, share, state.rival, measurement), *lent]), state)

    def _cooled(
        self, families: dict[int, Family], measurement: Measurement, h: Array, beta: float, hidden: Array
    ) -> dict[int, Family]:
        """Parts move by the pixels under them, and `hidden` ones by their rims. Then they are painted."""
        families = {number: each.moved(beta, self.colours) for number, each in families.items()}
        if hidden.any():
            lender = Lender(_present(families, measurement), measurement.picture(h), hidden, self.colours)
            families = {number: each.changed(lender.placed, measurement.origin) for number, each in families.items()}
        return {number: each.repainted(beta, self.colours) for number, each in families.items()}

    def _start(self, measurement: Measurement, h: Array) -> _State:
        window = measurement.window
        families = {
            number: Family.of(each.root, measurement.crop(each.region), h[:, *windows.within(each.region, window)])
            for number, each in enumerate(self.proposals)
            if windows.holds(window, each.region)
        }
        return _State(h, self.doubt * overlay.rival_doubt(h, measurement), families)

    def findings(self, state: _State | None) -> dict[str, Any]:
        return {
            "parts": {number: each.found(self.density) for number, each in (state.families if state else {}).items()}
        }

    def marks(self, state: _State) -> dict[str, Array]:
        if state.lent is None or state.covered is None:
            return {}
        return {"under_parts": state.covered, "textured": (state.lent.share > 0) & self.sharp}

    def revise(self, state: _State, image: Array, variance: Array) -> Array:
        """Under a part its own posterior variance counts, with the doubt over its variant and pose."""
        for at, each in state.overlays:
            variance[:, *at] += each.share * (each.variance - variance[:, *at])
        return state.lent.widened(image, variance) if state.lent and self.sharp else variance


def _present(families: dict[int, Family], measurement: Measurement) -> list[Instance]:
    return [each for family in families.values() for each in family.present(measurement.origin)]


def _with_twins(hidden: Proposal, proposals: Sequence[Proposal]) -> Window:
    def apart(other: Proposal) -> float:
        return float(max(abs(a.start - b.start) / (b.stop - b.start) for a, b in zip(other.region, hidden.region)))

    kin = [each for each in proposals if each.root.name in (hidden.root.name, hidden.root.model.part.mirror)]
    return windows.around(each.region for each in sorted(kin, key=apart)[:4] if apart(each) < TWINS_WITHIN)


def _covered(holes: Array, instances: list[Instance]) -> Array:
    boxed = np.zeros(holes.shape)
    for each in instances:
        boxed[each.window(holes.shape)] = 1
    labels = labelled(holes)[0]
    shares = np.bincount(labels.ravel(), boxed.ravel()) / np.maximum(np.bincount(labels.ravel()), 1)
    return np.asarray(holes & (shares > COVERED)[labels])
