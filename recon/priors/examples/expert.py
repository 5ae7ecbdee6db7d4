"""The expert that estimates each patch from its best windows in the examples."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from recon.common import Array
from recon.grids.morphology import dilate
from recon.model.bands import Bands
from recon.model.filters import blur
from recon.model.measurement import Measurement
from recon.model.prior import Answer, Cue, Expert, Validation
from recon.model.solve import cooling
from recon.options import Adapt, Settings
from recon.patches import grid
from recon.priors.examples import adapting
from recon.priors.examples.bank import Bank, View
from recon.priors.examples.patches import priorities, squares
from recon.priors.examples.pieces import mixed
from recon.priors.examples.prior import NAME
from recon.priors.examples.sweep import MIN_POINTS, Sweep

# These were chosen by trial on print, handwriting and photographs.
SIDES = (10, 13, 17, 22, 28, 36)  # The validation pixels choose a patch's side among these.
USUAL_POINTS = 60  # The choice starts from a side that holds this many observed pixels,
SIDE_PER_DEPTH = 4.5  # that is this many times the gaps' depth, so that it spans them,
LEAST_START = 17  # and that is at least this.
CLEARLY_BETTER = 0.05  # Another side must remove this much more of the squared error, since few patches judge it.
TRIAL_PATCHES = 128  # Each side is judged on this many patches.
MIN_GAIN = 0.003  # The examples are dropped at once unless those patches remove this share of the squared error.
SHRINKING = (1.25, 1.0, 0.8)  # As β rises, the passes use these multiples of the side: shapes first, and then detail.
HALF_TRUST = 2.5  # A patch is half trusted if it is explained this many times less well
BEST_SHARES = (0.1, 0.5)  # than one of these shares of the patches is.
LENIENT_GAIN = 0.2  # The larger share must remove this much more of the error, since it risks harm elsewhere.
OVERLAP = 2.5  # Patches lie their side divided by this apart.
FADING = 0.7  # Each pass keeps this share of the earlier passes' sums.
FLAT = 0.02  # A patch is passed over if the image so far varies in it by under this share of the contrast.


class _State(NamedTuple):
    passes: int
    sums: Array  # As `Sweep.sums` returns them.


@dataclass(frozen=True, eq=False)
class ExampleWindows(Expert):
    """`fit` turns the examples' `pieces` into a `bank` at the size and angle that they have in the image."""

    name = NAME
    passes = len(SHRINKING)
    usual_step = 0.4  # Of the directories that pass `fit`, most are worth about this share.
    least_gain = 0.01  # Unrelated examples gain less than this, and only by chance.
    pieces: Sequence[Array]
    colours: Array  # (3, channels). It takes an example's red, green and blue to the image's channels, or to its first.
    adapt: Adapt = "scale"
    scales: tuple[float, float] | None = None
    bank: Bank | None = None
    views: Sequence[View] = ()
    side: int = LEAST_START
    half_trust: float = np.inf  # See `Sweep`.

    @classmethod
    def of(cls, pieces: Sequence[Array], bands: Bands, settings: Settings) -> "ExampleWindows":
        in_colour = len(bands.channels) == 3 and all(each.shape[2] == 3 for each in pieces)
        colours = (bands.basis if in_colour else np.full((3, 1), 1 / 3)).astype("f4")
        return cls(pieces, colours, settings["adapt"], settings["scale_range"])

    @property
    def margin(self) -> int:
        return self.side // 2

    def fit(self, validation: Validation) -> "ExampleWindows | None":
        training = validation.training
        sides = [side for side in SIDES if round(side * SHRINKING[0]) <= min(training.shape)]
        if not (sides and validation.held.any() and (probes := adapting.probes_of(training, validation.image[0]))):
            return None
        matched = list(mixed(self.pieces, self.colours[:, :1]))
        views = adapting.best_views(matched, probes, self.adapt, self.scales)
        bank = adapting.bank_for(self.pieces, views, probes, self.colours)
        gain = functools.cache(lambda index: _gain(bank, validation, sides[index]) if 0 <= index < len(sides) else -1)
        depth = float(np.quantile(training.distance[validation.held], 0.9))
        start = max(
            math.sqrt(USUAL_POINTS / training.known[training.nearness > 0].mean()), SIDE_PER_DEPTH * depth, LEAST_START
        )
        best = int(np.argmin(np.abs(np.log(np.divide(sides, start)))))
        for direction in (1, -1):
            while gain(best + direction) > gain(best) + CLEARLY_BETTER:
                best += direction
        if gain(best) <= MIN_GAIN:
            return None
        half_trust = _half_trust(bank, validation, sides[best])
        return replace(self, pieces=(), bank=bank, views=views, side=sides[best], half_trust=half_trust)

    def _swept(self, measurement: Measurement, h: Array, number: int, guess: "Array | None") -> Array:
        """Make the pass with this `number`, on a grid of its own."""
        assert self.bank
        side = min(round(self.side * SHRINKING[number]), *measurement.shape)
        stride = max(round(side / OVERLAP), 1)
        corners = grid.corners(measurement.shape, side, stride, measurement.wanted, number * stride // self.passes)
        has_data = squares(measurement.known, corners, side).sum(1) >= MIN_POINTS
        is_textured = squares(h[0], corners, side).std(1) > FLAT * measurement.contrast[0]
        return Sweep(self.bank, measurement, side, guess, self.half_trust).sums(corners[has_data & is_textured])

    def answer(self, measurement: Measurement, h: Array, beta: float, state: _State | None) -> Answer:
        """Make the passes that are due at this β. All but the first also compare a little of the image so far."""
        channels = len(h)
        done, sums = state or _State(0, np.zeros((2 * channels + 2, *measurement.shape), "f4"))
        due = sum(beta > 0.999 * each for each in cooling(self.passes)[1:])
        guess = h[0] if done else None
        for number in range(done, due):
            sums = FADING * sums + self._swept(measurement, h, number, guess)
            guess = np.where(sums[-1] > 0, sums[0] / (sums[-1] + 1e-30), h[0])
        reached = (sums[-1] > 0) & (measurement.distance <= self.side / 2)
        means, mean_squares = np.split(sums[:-2] / (sums[-1] + 1e-30), 2)
        image = np.where(reached, means, h)
        disagreement = blur(np.maximum(mean_squares - means**2, 0), 0.7)  # The overlapping patches' variance.
        findings = {NAME: {"side": self.side, "views": [each.record() for each in self.views]}}
        return Answer(
            image=image,
            weight=reached * sums[-2] / (sums[-1] + 1e-30),
            state=_State(max(done, due), sums),
            cues=[Cue(1.0, disagreement)],
            findings=findings,
        )


def _trial_corners(validation: Validation, side: int) -> Array:
    """Return the corners of a sample of textured patches about the validation pixels."""
    training = validation.training
    corners = adapting.textured_corners(validation.image[0], training, validation.held, LEAST_START, TRIAL_PATCHES)
    return np.asarray(np.clip(corners + (LEAST_START - side) // 2, 0, np.subtract(training.shape, side)))


def _half_trust(bank: Bank, validation: Validation, side: int) -> float:
    """Return the unexplained share at which a patch is half trusted, as the validation pixels choose it.

    Examples that match one place exactly earn a high weight there, which must not extend to the other places.
    """
    training, corners = validation.training, _trial_corners(validation, side)
    corners = corners[squares(training.known, corners, side).sum(1) >= MIN_POINTS]
    unexplained = Sweep(bank, training, side).estimated(corners, priorities(training))[1]
    strict, lenient = (HALF_TRUST * np.quantile(unexplained, BEST_SHARES) + 1e-6).tolist()
    if lenient < HALF_TRUST * strict:
        return float(strict)
    strict_gain, lenient_gain = (_gain(bank, validation, side, each) for each in (strict, lenient))
    return float(lenient if lenient_gain > strict_gain + LENIENT_GAIN else strict)


def _gain(bank: Bank, validation: Validation, side: int, half_trust: float = np.inf) -> float:
    """Return the share of the squared error that patches of this side remove, about a sample of validation pixels."""
    training, corners = validation.training, _trial_corners(validation, side)
    sweep = Sweep(bank, training, side, half_trust=half_trust)
    sums = sweep.sums(corners[squares(training.known, corners, side).sum(1) >= MIN_POINTS])
    middles = np.zeros(training.shape, bool)
    middles[*(corners + side // 2).T] = True
    judged = (dilate(middles, SIDES[0] // 2) & (sums[-1] > 0))[validation.held]
    errors = validation.errors[0, judged]
    mean, trust = sums[[0, -2]] / (sums[-1] + 1e-30)
    change = (trust * (mean - validation.image[0]))[validation.held][judged]
    step = np.clip(errors @ change / (change @ change + 1e-30), 0, 1)
    return float(1 - np.sum((errors - step * change) ** 2) / (errors @ errors)) if errors.any() else 0.0
