"""The parts prior: for each proposal, an OR over its poses, its variants and "absent"."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from recon.common import Array, Window
from recon.grids import windows
from recon.model.measurement import Measurement
from recon.model.prior import Answer, Expert, Trial
from recon.model.source import Source
from recon.native import threads
from recon.native.mapper import Mapper
from recon.parts.find.propose import Proposal, propose
from recon.parts.find.rims import HIDDEN
from recon.parts.paint.canvas import Canvas
from recon.parts.paint.overlay import usual_error
from recon.parts.query import Query

MONOCHROME = 0.02  # of the first channel's contrast: in a fainter channel the examples' colours fade too
TWINS_WITHIN = 4.0  # of a region's sides


@dataclass(frozen=True, eq=False)
class Parts(Expert):
    name = "parts"
    passes = 3
    proposals: Sequence[Proposal]
    colours: Array  # (the image's own channels, its decorrelated ones)
    black: Array  # (channels,): where the data's 0 lies
    density: float  # the share of the image that is observed
    sharp: bool  # whether hidden parts get one example's detail, or the mean
    least_odds: float  # no held-back pixel can tell of a part that was placed, or that lies over a wide hole
    twins: tuple[Window, ...]  # each holds a hidden proposal and those that might lend to it
    error: float = 1.0  # the other priors' squared error, in units of `usual_error`

    @classmethod
    def proposed(cls, source: Source, query: Query, sharp: bool, mapper: Mapper) -> "Parts":
        with threads.using(None):
            proposals = propose(source, query, mapper)
        hidden = [each for each in proposals if source.read(each.region).gaps(HIDDEN).any()]
        least = 0.0 if not (hidden or query.place) else 0.1 if source.denoise else 1.0
        contrast = np.array(source.noise.contrast)
        colours = source.bands.basis * np.minimum(contrast / contrast[0] / MONOCHROME, 1)
        black, twins = source.bands.normalise(0 * source.bands.offset), tuple(_with_twins(e, proposals) for e in hidden)
        return cls(proposals, colours, black, source.bands.density, sharp, least, twins)

    @property
    def odds(self) -> tuple[float, float]:
        return self.least_odds, 1.0

    def regions(self) -> list[Window]:
        return [*(each.region for each in self.proposals), *self.twins]

    def fit(self, trial: Trial) -> "Parts | None":
        if not self.proposals or not trial.held.any():
            return self if self.proposals else None
        squares = np.maximum(trial.errors**2 - trial.training.scatter[:, trial.held] / 2, 0).sum(0)
        return replace(self, error=float(squares.mean() / usual_error(trial.image, trial.training)[trial.held].mean()))

    def answer(self, measurement: Measurement, h: Array, beta: float, state: Canvas | None) -> Answer:
        canvas = state or Canvas.of(self.proposals, measurement, self.colours, self.black, h, self.error)
        if not canvas.families:
            return Answer(state=canvas)
        with threads.using(None):
            return canvas.cooled(h, beta).answer(h, beta, self.sharp, self.density)


def _with_twins(hidden: Proposal, proposals: Sequence[Proposal]) -> Window:
    def apart(other: Proposal) -> float:
        return float(max(abs(a.start - b.start) / (b.stop - b.start) for a, b in zip(other.region, hidden.region)))

    kin = [each for each in proposals if each.root.name in (hidden.root.name, hidden.root.model.part.mirror)]
    kin = [hidden] if hidden.root.children else kin
    return windows.around(each.region for each in sorted(kin, key=apart)[:4] if apart(each) < TWINS_WITHIN)
