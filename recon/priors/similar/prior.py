"""The self-similar prior: each patch's template and covariance come from its matches in the image so far."""

from dataclasses import dataclass, replace

import numpy as np

from recon.common import Array, Shape
from recon.model.filters import blur
from recon.model.inputs import Context
from recon.model.measurement import Measurement
from recon.model.prior import Answer, Cue, Expert, Validation
from recon.native.simd import LANES
from recon.patches import grid
from recon.priors.similar import kernels

# These constants are empirical, unless their comment gives a source.

# Variances here are relative to the squared contrast of the channels, and deviations to the contrast.
RELAXATION = 1.75  # η of Eq. 136. A pass goes too short a way, so its step is lengthened by this factor.
LAST_RELAXATION = 1.1  # The last pass is lengthened by this factor instead.
MATCHES = 7  # A group has this many matches per pixel of a patch's side. More blur its mean; fewer give a noisy spread.
FALL_OFF = 2.5  # The worst match of a group has the weight exp(−FALL_OFF).
SLACK = 0.0125  # At β = 1, a patch may lie this standard deviation outside the span of its matches.
SPARSITY_POWER = 0.6  # The slack grows with this power of 1/density, as the image so far is then less to be trusted.
USUAL_MISMATCH = 0.02  # The usual mean squared difference between matches. A worse group gets more slack, less trust.
MIN_MISMATCH = 0.001  # This variance is added to each mismatch, so that even exact matches have some slack.
POOLING = 0.3  # Each channel's covariance gets this share of all channels', so that colour edges fall where others do.
MIN_NOISE = 0.006  # This least deviation of the noise keeps float32 factorisations sound.
# These are the greatest odds against experts that adapt. In the loop each improves the other, which validation misses.
MAX_ODDS = 1.5
SAMPLES_PER_PATCH = 16  # A patch needs this many observed pixels in order to tell its matches apart.
INERTIA = 0.5  # The image so far has this weight beside the patches, which counts where few of them reach.


@dataclass(frozen=True)
class Similar(Expert):
    """The expert makes `steps` passes, and seeks a patch's matches within `radius` pixels."""

    name = "similar"
    steps: int = 7
    radius: int = 31
    settled: float = 0.017  # Where a pass changes less than this deviation, the next ones are skipped until the last.
    density: float = 0.2  # The share of pixels that are observed, away from wide holes.
    partners: float = 0.0  # The share of the earlier priors' weight that is held by experts which adapt.

    @classmethod
    def prepared(cls, context: Context) -> "list[Similar]":
        best = cls(steps=10, radius=79, settled=0.01)
        balanced = [] if context.needs_little else [cls()]
        return {"fast": [], "balanced": balanced, "best": [best]}[context.settings["quality"]]

    @property
    def passes(self) -> int:
        return self.steps

    @property
    def odds(self) -> tuple[float, float]:
        return (0.0, MAX_ODDS) if self.partners else super().odds

    @property
    def side(self) -> int:
        return int(np.clip(2 * round(np.sqrt(SAMPLES_PER_PATCH / self.density) / 2), 8, 16))

    def _has_room(self, shape: Shape) -> bool:
        """Whether a patch can move by 8 pixels each way, which gives it more than a vector's worth of matches."""
        return min(shape) >= self.side + 8

    def fit(self, validation: Validation) -> "Similar | None":
        if not validation.held.any():
            return None
        near = validation.training.nearness > 0
        experts = [each for each in validation.members if each.is_expert]
        partners = sum(weight for prior, weight in experts if prior.passes) / (1 + sum(each.weight for each in experts))
        fitted = replace(self, density=float(validation.training.known[near].mean()), partners=partners)
        return fitted if fitted._has_room(validation.training.shape) else None

    def answer(self, measurement: Measurement, h: Array, beta: float, state: "Array | None") -> Answer:
        """The state is the mean square of what the last pass changed nearby, relative to the squared contrast."""
        channels, height, width = h.shape
        side, contrast = self.side, measurement.contrast
        if not self._has_room(measurement.shape):
            return Answer()
        power, image = np.square(contrast, dtype="f4"), h.astype("f4")
        padded = np.pad(image, ((0, 0), (0, 0), (0, kernels.SPAN)))
        noise = np.stack([measurement.noise_variance(c, 1.0, MIN_NOISE * g) for c, g in enumerate(contrast)])
        offsets = np.add.outer(np.arange(side) * width, np.arange(side)).ravel()
        sharing = (np.eye(channels) + (channels > 1) * POOLING * power[:, None] / power.sum()).astype("f4")
        window = np.pad(grid.gaussian_window(side, 0.6 * side), ((0, 0), (0, -side % LANES)))

        def job(rows: slice, corners: Array) -> Array:
            places = np.empty((len(corners), MATCHES * side), "i8")
            distances = np.empty(places.shape, "f4")
            kernels.match(padded[:, rows].copy(), width, corners, side, self.radius, places, distances)
            worst = np.max(distances, 1, where=np.isfinite(distances), initial=0, keepdims=True)
            weights = np.exp(-FALL_OFF * distances / (worst + 1e-12))  # A small window has too few matches to fill all.
            weights[:, 0] = weights[:, 1]  # The patch itself counts no more than its best match.
            weights /= weights.sum(1, keepdims=True)
            mismatch = (distances[:, LANES - 1] / power.sum() + MIN_MISMATCH) / USUAL_MISMATCH
            slack = np.outer((SLACK / self.density**SPARSITY_POWER) ** 2 / beta * mismatch**0.4, power).astype("f4")
            band, values, variances = (
                np.pad(each[:, rows].reshape(channels, -1), ((0, 0), (0, LANES)))
                for each in (image, measurement.values, noise)
            )
            sums = np.zeros((2 * channels + 1, band.shape[1]), "f4")
            trust = (1 / np.sqrt(mismatch + 0.1)).astype("f4")
            kernels.condition(band, values, variances, places, weights, offsets, slack, sharing, window, trust, sums)
            return sums[:, :-LANES].reshape(2 * channels + 1, -1, width)

        stride = 6 if side <= 12 else 10
        shift = round(-7 * np.log(beta))  # Each pass lays its patches on a new grid.
        corners = grid.corners((height, width), side, stride, measurement.wanted, shift)
        if state is not None and beta < 1:
            rows, columns = corners.T + side // 2
            corners = corners[state[rows, columns] > self.settled**2]
        sums = np.zeros((2 * channels + 1, height, width), "f4")
        grid.accumulate(job, corners, sums, self.radius, self.radius + side)
        step = (sums[:channels] - sums[-1] * image) / (sums[-1] + INERTIA)
        change = blur(np.sum(step**2, 0) / power.sum(), 4)
        relaxation, others = (RELAXATION, self.partners) if beta < 1 else (LAST_RELAXATION, 1)
        image += relaxation * (1 + others / self.odds[1]) * step  # This makes up for the others' share of the step.
        if beta < 1:
            return Answer(image=image, weight=measurement.in_reach, state=change)
        mean, square = (each / (sums[-1] + 1e-30) for each in np.split(sums[:-1], 2))
        disagreement = Cue(5.0, blur(np.maximum(square - mean**2, 0), 0.7))  # The overlapping patches' variance.
        return Answer(image=image, weight=measurement.in_reach, state=change, cues=[disagreement])
