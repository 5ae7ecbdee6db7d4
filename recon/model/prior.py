"""What a prior is, what it answers, and the validation on which it is tuned."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from recon.common import Array, Message, Window
from recon.concepts import And, Term
from recon.model.filters import box_mean
from recon.model.inputs import Context, Frame
from recon.model.measurement import Measurement
from recon.model.report import Report
from recon.options import Settings

# This takes a measurement, its solution and a mask of pixels to leave alone, and returns an image to add.
Finish = Callable[[Measurement, Array, Array], Array]


class Cue(NamedTuple):
    """A variance to which the squared error may be proportional. Its factor is fitted on validation pixels."""

    usual: float  # The factor that suits photographs.
    plane: Array  # (channels, height, width)
    is_guess: bool = False  # If so, the plane is an image, and the variance is the result's squared distance from it.


class LocalVariance(NamedTuple):
    """An error that validation cannot show. In `window`, `variance` is blended in with the weight `share`."""

    window: Window
    share: Array
    variance: Array


@dataclass(frozen=True, eq=False)
class Answer:
    """What a prior contributes at one step. Images are (channels, height, width).

    A quadratic prior's `term` is weighed against the data, where one sample has the weight 1. An expert's `image` joins
    the weighted mean. Its `term`, if it has one, constrains the gradients, and is weighed against that mean.
    """

    term: Term = And([])
    image: "Array | None" = None
    weight: "Array | float" = 0.0  # (height, width). The image's weight, which is 0 where the expert knows nothing.
    measurement: Measurement | None = None  # The data with samples that a quadratic prior added, for all priors.
    state: Any = None  # It is handed back to the prior at its next step.
    solved: bool = True  # Whether the prior's own equations were solved to their tolerance.
    findings: Mapping[str, Any] = field(default_factory=dict)  # The report has the last tile's, but merges dicts.
    marks: Mapping[str, Array] = field(default_factory=dict)  # The report counts the pixels of these masks.
    cues: Sequence[Cue] = ()
    local_variances: Sequence[LocalVariance] = ()
    is_guided: bool = False  # Whether another picture gave the template, so that a wide hole is no extrapolation.
    deep_variance: "Array | None" = None  # The error's variance far from the data, if the prior knows it.
    mean: "Array | None" = None  # If pixels are marked as "textured", this is the image without the invented detail.


class Preset:
    """An entry in the list of priors. It reads its own options, and words its own findings."""

    @classmethod
    def check(cls, settings: Settings) -> None:
        """Raise `InputError` if the files that the settings name for this prior are faulty."""

    @classmethod
    def prepared(cls, context: Context) -> "Sequence[Prior]":
        """Return the priors of this kind that apply to an image, with the inputs that they need."""
        return []

    @classmethod
    def described(cls, report: Report, settings: Settings) -> Iterable[Message]:
        """Put its findings into words."""
        return ()


class Prior(Preset, ABC):
    """Only `name` and `answer` are needed. A prior is a frozen value: what it learns in the loop is in its state.

    A prior is `prepared` once for an image. It is then `cropped` to a sample and `fit` there, and `cropped` to each
    tile, where it gives its `answer` at each step. At the end its findings are `reported` and `described`.
    """

    name: str
    replaces: str | None = None  # The name of the prior that this one stands in for.

    @classmethod
    def prepared(cls, context: Context) -> "Sequence[Prior]":
        return [cls()]

    def cropped(self, frame: Frame) -> Self:
        """Return the prior with its own inputs cut to the pixels that it will be asked about."""
        return self

    @abstractmethod
    def answer(self, measurement: Measurement, h: Array, beta: float, state: Any) -> Answer:
        """Do the E-step, given the image `h` so far. The first state is None."""

    def first_guess(self, measurement: Measurement) -> Array:
        """Return the image that the loop starts from, if this is its first prior."""
        return measurement.first_guess()

    @property
    def passes(self) -> int:
        """The number of steps that the prior needs to adapt to `h`. With 0 it answers once, at β = 1."""
        return 0

    @property
    def opens(self) -> bool:
        """Whether the prior answers in the first step. An expert's `h` is then the quadratic priors' solution."""
        return not self.passes

    def fit(self, validation: "Validation") -> "Prior | None":
        """Return the prior with its settings chosen on validation pixels, or None if it does not apply."""
        return self

    def regions(self) -> Sequence[Window]:
        """Return the windows that the prior must see whole. An expert that has some has no weight elsewhere."""
        return ()

    @property
    def is_guided(self) -> bool:
        """Whether it takes a gap's content from another picture. It then needs a wide margin to align that."""
        return False

    @property
    def margin(self) -> int:
        """The pixels around a gap that it needs to see, if that is more than the quadratic priors need."""
        return 0

    @property
    def covered(self) -> int:
        """The number of missing pixels that it fills by itself, regardless of other priors."""
        return 0

    @property
    def finish(self) -> Finish | None:
        """What it adds to each tile's solution after the loop, even if it took no part in that."""
        return None

    def reported(self, report: Report, context: Context) -> Report:
        """Move its findings from `report.findings` to the report's own fields. This is asked even if it was dropped."""
        return report


class Expert(Prior):
    """A prior with a dense covariance, which makes its own image from the observed pixels (Remark 11)."""

    is_short_range = True  # Whether it knows nothing beyond `REACH` pixels from the data.
    usual_step: float | None = None  # The share that it gets where validation cannot tell, if that is not the usual.
    least_gain = -np.inf  # It is dropped unless it removes this fraction of the squared validation error.

    @property
    def odds(self) -> tuple[float, float]:
        """The bounds on its weight relative to all earlier priors. If they are equal, it is not validated."""
        return 0.0, 50.0

    def at_step(self, step: float, odds: float) -> tuple["Expert", float]:
        """Return the expert and the odds with which it goes a fraction `step` of the way from the earlier priors.

        The given `odds` do that if its answers' weights are about 1. Odds of 0 drop it.
        """
        return self, odds

    def fit(self, validation: "Validation") -> "Prior | None":
        return self if validation.held.any() else None


def is_tried(prior: Prior) -> bool:
    """Whether validation pixels decide the prior's weight."""
    return not isinstance(prior, Expert) or prior.odds[0] < prior.odds[1]


class Member(NamedTuple):
    prior: Prior
    weight: float = 1.0  # An expert's weight is relative to that of the quadratic priors' solution.

    @property
    def is_expert(self) -> bool:
        return isinstance(self.prior, Expert)


@dataclass(frozen=True, eq=False)
class Validation:
    """A measurement split into training and validation pixels, with the priors chosen so far and their solution."""

    training: Measurement  # The data without the validation pixels.
    held: Array  # (height, width). The mask of the validation pixels.
    truth: Array  # (channels, held). Their observed values.
    members: tuple[Member, ...]  # The priors chosen so far.
    image: Array  # The solution with those priors.
    importance: "Array | float" = 1.0  # (held,). Weights that match their depths to those of the real gaps.

    @property
    def errors(self) -> Array:
        """The errors of `image` at the validation pixels, as (channels, held)."""
        return np.asarray(self.truth - self.image[:, self.held])

    @cached_property
    def in_pieces(self) -> bool:
        """Whether the validation pixels form deep pieces. Those are few, and only roughly like the real gaps."""
        paired = self.held & (box_mean(1.0 * self.held, 3) > 2.5 / 9)  # Two or more neighbours are hidden too.
        return bool(2 * paired.sum() > self.held.sum() and self.training.distance[self.held].mean() >= 2)

    def errors_of(self, image: Array) -> Array:
        """Return the errors of another image, each scaled so that its square counts by its importance."""
        return np.asarray((self.truth[: len(image)] - image[:, self.held]) * np.sqrt(self.importance))
