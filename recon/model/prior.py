"""What a prior is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from recon.common import Array, Window
from recon.concepts import Concept, Laplacians, Term
from recon.model.measurement import WIDE, Measurement

if TYPE_CHECKING:
    from recon.model.trial import Trial

# Experts are trusted up to the first distance from the data, in pixels, and not at all beyond the second.
FULL_REACH, LAST_REACH = 5.0, WIDE
FADE = 16  # an expert's weight falls with this power of its support, since even a weak pull holds a smooth surface

Cue = tuple[float, Array]  # a variance that the error may be proportional to, after the factor that suits photographs


@dataclass(frozen=True, eq=False)
class Answer:
    term: Term
    state: Any = None  # handed back to the prior at its next step
    solved: bool = True  # whether the prior's own equations were


class Prior(ABC):
    """Only `name` and `answer` are needed. A prior is a frozen value: what it learns in the loop is in its state."""

    name: str
    replaces: str | None = None  # the prior that this one stands in for
    uses_data: bool = False  # see `Expert`

    @abstractmethod
    def answer(self, measurement: Measurement, h: Array, beta: float, state: Any) -> Answer:
        """The E-step, given the image so far. Weights are relative to that of one sample. The first state is None."""

    @property
    def passes(self) -> int:
        """The steps that it needs to adapt to `h`. With 0 it answers once, at β = 1."""
        return 0

    @property
    def opens(self) -> bool:
        """Whether it answers in the first step. An expert then sees the plain priors' image, and those see none."""
        return not self.passes

    @property
    def tried(self) -> bool:
        """Whether held-back pixels decide its weight."""
        return True

    def fit(self, trial: "Trial") -> "Prior | None":
        """The prior with its settings chosen on held-back pixels, or None if it does not apply."""
        return self

    def regions(self) -> Sequence[Window]:
        """Windows of the image that it must see whole. It is silent on those that a measurement does not hold."""
        return ()

    def findings(self, state: Any) -> dict[str, Any]:
        """Entries for the report. Those that are dicts are united over the tiles."""
        return {}

    def cues(self, state: Any, image: Array) -> list[Cue]:
        """For the error bars of `image`."""
        return []

    def revise(self, state: Any, image: Array, variance: Array) -> Array:
        """The error bars of `image`, changed where held-back pixels cannot tell of this prior's errors."""
        return variance

    def marks(self, state: Any) -> dict[str, Array]:
        """Masks whose pixels are counted for the report, by their names there."""
        return {}


class Expert(Prior):
    """A prior with a dense covariance, which solves against the observed pixels by itself (Remark 11).

    Its template has used the data already, and their noise must not come back. So its weights are on a scale of
    their own: at 1 it overrules the data and the plain priors, and is averaged with the other experts.
    """

    uses_data = True
    everywhere = True  # whether it answers for the whole image, so that its weight is a share of it

    @property
    def odds(self) -> tuple[float, float]:
        """Its weight against the experts before it: the least that the held-back pixels may give it, and the most."""
        return 0.0, 50.0

    @property
    def tried(self) -> bool:
        return self.odds[0] < self.odds[1]

    def fit(self, trial: "Trial") -> "Prior | None":
        return self if trial.held.any() else None


def near_data(measurement: Measurement) -> "Array | float":
    """The support of an expert that sees one patch at a time, from 0 where it knows nothing to 1."""
    if measurement.distance.max() <= FULL_REACH:
        return 1.0
    return np.clip((LAST_REACH - measurement.distance) / (LAST_REACH - FULL_REACH), 0, 1)


def estimate(mean: Array, measurement: Measurement) -> Concept:
    """An expert's template (§2.2), which holds near the data."""
    return Concept(mean, Laplacians(near_data(measurement) ** FADE))
