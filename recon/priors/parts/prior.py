"""The parts prior: for each proposal, an OR over its poses, its variants and "absent"."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recon.common import Array, Window
from recon.concepts import And
from recon.grids import windows
from recon.model.measurement import Measurement
from recon.model.prior import LAST_REACH, Answer, Expert
from recon.model.source import Source
from recon.model.trial import Trial
from recon.native import threads
from recon.native.mapper import Mapper
from recon.priors.parts import overlay
from recon.priors.parts.family import Family
from recon.priors.parts.propose import Proposal, propose
from recon.priors.parts.query import Query

PASSES = 3
COOLER = 5.0  # parts move again once β has risen by this factor; between, only their weights change
USUAL_DOUBT = 1.0  # the other priors' squared error, in units of `overlay.rival_doubt`, if none was measured


@dataclass(frozen=True, eq=False)
class _State:
    rival: Array  # the image before parts had a say
    doubt: Array  # its variance, summed over the channels
    families: dict[int, Family]  # by their proposals' numbers
    moved_at: float = 0.0  # β
    overlays: tuple[tuple[Window, overlay.Overlay], ...] = ()


@dataclass(frozen=True, eq=False)
class Parts(Expert):
    name = "parts"
    proposals: Sequence[Proposal]
    colours: Array  # (the image's own channels, its decorrelated ones)
    density: float  # the share of the image that is observed
    indispensable: bool  # whether a part was placed, or lies over a wide hole: no held-back pixel can tell of those
    doubt: float = USUAL_DOUBT

    @classmethod
    def proposed(cls, source: Source, query: Query, mapper: Mapper) -> "Parts":
        proposals = propose(source, query, mapper)
        hidden = any(source.read(each.region).distance.max() >= LAST_REACH for each in proposals)
        return cls(proposals, source.bands.basis, source.bands.density, hidden or bool(query.place))

    @property
    def passes(self) -> int:
        return PASSES

    @property
    def odds(self) -> tuple[float, float]:
        return 0.1 * self.indispensable, 1.0

    def regions(self) -> list[Window]:
        return [each.region for each in self.proposals]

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
        if beta == 1 or beta >= COOLER * state.moved_at:
            with threads.using(None):
                families = {number: each.cooled(beta, self.colours) for number, each in state.families.items()}
            state = replace(state, families=families, moved_at=beta)
        mean, share, overlays = state.rival.copy(), np.zeros(measurement.shape), []
        for family in state.families.values():
            at = windows.within(family.seen.window, measurement.window)
            own = overlay.blend(family.painted(), family.seen.distance, state.rival[:, *at], state.doubt[at], beta)
            mean[:, *at] += own.share / (share[at] + own.share + 1e-30) * (own.mean - mean[:, *at])
            share[at] = np.maximum(share[at], own.share)
            overlays.append((at, own))
        return Answer(overlay.concept(mean, share, state.rival, measurement), replace(state, overlays=tuple(overlays)))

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

    def revise(self, state: _State, variance: Array) -> Array:
        """Under a part its own posterior variance counts, with the doubt over its variant and pose."""
        for at, each in state.overlays:
            variance[:, *at] += each.share * (each.variance - variance[:, *at])
        return variance
