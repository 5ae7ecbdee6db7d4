"""What a prior is, what it answers, and the trial on which it is tuned."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from recon.common import Array, Window
from recon.concepts import And, Term
from recon.model.filters import box_mean
from recon.model.measurement import Measurement


class Cue(NamedTuple):
    """For the error bars: a variance that the error may be proportional to. Held-back pixels fit the factor."""

    usual: float  # the factor that suits photographs
    plane: Array  # (channels, height, width)
    is_guess: bool = False  # if so, the plane is an image, and the variance is the result's squared distance from it


class Doubt(NamedTuple):
    """For the error bars where held-back pixels cannot tell of them: in `window`, a `share` of them is `variance`."""

    window: Window
    share: Array
    variance: Array


@dataclass(frozen=True, eq=False)
class Answer:
    """All that a prior has to say at one step. Images are (channels, height, width).

    A plain prior's `term` is weighed against the data, where one sample has the weight 1. An expert's `image` joins
    the weighted mean. Its `term`, if it has one, gives slopes, and is weighed against that mean.
    """

    term: Term = And([])
    image: "Array | None" = None
    weight: "Array | float" = 0.0  # of the image, (height, width); where it is 0, the expert knows nothing
    measurement: Measurement | None = None  # from a plain prior that brings samples: what all priors see from now on
    state: Any = None  # handed back to the prior at its next step
    solved: bool = True  # whether the prior's own equations were
    findings: Mapping[str, Any] = field(default_factory=dict)  # for the report: the last tile's, or all of a dict's
    marks: Mapping[str, Array] = field(default_factory=dict)  # masks whose pixels the report counts
    cues: Sequence[Cue] = ()
    doubts: Sequence[Doubt] = ()
    mean: "Array | None" = None  # where it marks pixels as "textured": the image without that invented detail


class Prior(ABC):
    """Only `name` and `answer` are needed. A prior is a frozen value: what it learns in the loop is in its state."""

    name: str
    replaces: str | None = None  # the prior that this one stands in for

    @abstractmethod
    def answer(self, measurement: Measurement, h: Array, beta: float, state: Any) -> Answer:
        """The E-step, given the image so far. The first state is None."""

    @property
    def passes(self) -> int:
        """The steps that it needs to adapt to `h`. With 0 it answers once, at β = 1."""
        return 0

    @property
    def opens(self) -> bool:
        """Whether it answers in the first step. An expert then sees the plain priors' image, and those see none."""
        return not self.passes

    def fit(self, trial: "Trial") -> "Prior | None":
        """The prior with its settings chosen on held-back pixels, or None if it does not apply."""
        return self

    def regions(self) -> Sequence[Window]:
        """Windows of the image that it must see whole. An expert that has some is silent elsewhere."""
        return ()


class Expert(Prior):
    """A prior with a dense covariance, which makes its own image from the observed pixels (Remark 11)."""

    @property
    def odds(self) -> tuple[float, float]:
        """Its weight against all before it: the least that a trial may give it, and the most. If equal, it has none."""
        return 0.0, 50.0

    def fit(self, trial: "Trial") -> "Prior | None":
        return self if trial.held.any() else None


def is_tried(prior: Prior) -> bool:
    """Whether held-back pixels decide its weight."""
    return not isinstance(prior, Expert) or prior.odds[0] < prior.odds[1]


class Member(NamedTuple):
    prior: Prior
    weight: float = 1.0  # an expert's is relative to the plain priors' own solution

    @property
    def is_expert(self) -> bool:
        return isinstance(self.prior, Expert)


@dataclass(frozen=True, eq=False)
class Trial:
    """A measurement with pixels held back."""

    training: Measurement  # without them
    held: Array  # (height, width)
    truth: Array  # (channels, held)
    members: tuple[Member, ...]  # the priors chosen so far
    image: Array  # and their solution
    importance: "Array | float" = 1.0  # (held,): the weights by which they stand for the real gaps

    @property
    def errors(self) -> Array:
        """(channels, held)."""
        return np.asarray(self.truth - self.image[:, self.held])

    @cached_property
    def in_pieces(self) -> bool:
        """Whether the held-back pixels form deep pieces. Those are few, and only roughly like the real gaps."""
        paired = self.held & (box_mean(1.0 * self.held, 3) > 2.5 / 9)
        return bool(2 * paired.sum() > self.held.sum() and self.training.distance[self.held].mean() >= 2)

    def errors_of(self, image: Array) -> Array:
        """Those of another image, each scaled so that its square counts by its importance."""
        return np.asarray((self.truth[: len(image)] - image[:, self.held]) * np.sqrt(self.importance))
