"""The self-similar prior: each patch's template and covariance come from its matches in the image so far."""

from dataclasses import dataclass, replace

import numpy as np

from recon.common import Array
from recon.model.filters import blur
from recon.model.measurement import Measurement
from recon.model.prior import Answer, Cue, Expert, Trial
from recon.native.simd import LANES
from recon.priors.patches import grid
from recon.priors.similar import kernels

RELAXATION, LAST_RELAXATION = 1.75, 1.1  # η of Eq. 136, as a pass goes too short a way
MATCHES = 7  # for each pixel of a patch's side; more blur the template, fewer leave the covariance to chance
FALL_OFF = 2.5  # the least alike of a group weighs exp(−FALL_OFF)
SLACK = 0.0125  # how far a patch may stray from what its group spans, at β = 1 and in units of the gain
SPARSITY = 0.6  # the slack grows with this power of 1/density, as the image so far is then less to be trusted
USUAL_MISMATCH, LEAST_MISMATCH = 0.02, 0.001  # mean squared difference between matches, in units of the gain
POOLING = 0.3  # share of all channels' covariance in each one's, so that colour edges fall where others do
LEAST_NOISE = 0.006  # in units of the gain; keeps float32 factorisations sound
BESIDE = 1.5  # its greatest odds against a partner: in the loop each gains by the other, which no trial shows
SAMPLES_A_PATCH = 16  # observed pixels that a patch needs in order to tell its matches apart
INERTIA = 0.5  # the weight of the image so far, which counts where few patches reach


@dataclass(frozen=True)
class Similar(Expert):
    """Matches are sought within `radius` pixels."""

    name = "similar"
    steps: int = 7
    radius: int = 31
    settled: float = 0.017  # in units of the gain: where a pass changes less, the next are left out until the last
    density: float = 0.2  # the share of pixels observed, away from wide holes
    partners: float = 0.0  # the share of the earlier experts' weight that those hold which adapt

    @property
    def passes(self) -> int:
        return self.steps

    @property
    def odds(self) -> tuple[float, float]:
        return (0.0, BESIDE) if self.partners else super().odds

    @property
    def side(self) -> int:
        return int(np.clip(2 * round(np.sqrt(SAMPLES_A_PATCH / self.density) / 2), 8, 16))

    def fit(self, trial: Trial) -> "Similar | None":
        if not trial.held.any():
            return None
        near = trial.training.nearness > 0
        experts = [each for each in trial.members if each.is_expert]
        partners = sum(weight for prior, weight in experts if prior.passes) / (1 + sum(each.weight for each in experts))
        fitted = replace(self, density=float(trial.training.known[near].mean()), partners=partners)
        return fitted if min(trial.held.shape) >= fitted.side + 8 else None

    def answer(self, measurement: Measurement, h: Array, beta: float, state: "Array | None") -> Answer:
        """The state is the mean square of what the last pass changed nearby, in units of the gain."""
        (channels, height, width), side = h.shape, self.side
        power, image = np.square(measurement.contrast, dtype="f4"), h.astype("f4")
        padded = np.pad(image, ((0, 0), (0, 0), (0, kernels.SPAN)))
        noise = np.stack(
            [measurement.noise_variance(c, 1.0, LEAST_NOISE * g) for c, g in enumerate(measurement.contrast)]
        )
        offsets = np.add.outer(np.arange(side) * width, np.arange(side)).ravel()
        sharing = (np.eye(channels) + (channels > 1) * POOLING * power[:, None] / power.sum()).astype("f4")
        window = np.pad(grid.gaussian_window(side, 0.6 * side), ((0, 0), (0, -side % LANES)))

        def job(rows: slice, corners: Array) -> Array:
            places = np.empty((len(corners), MATCHES * side), "i8")
            distances = np.empty(places.shape, "f4")
            kernels.match(padded[:, rows].copy(), width, corners, side, self.radius, places, distances)
            weights = np.exp(-FALL_OFF * distances / (distances[:, -1:] + 1e-12))
            weights[:, 0] = weights[:, 1]
            weights /= weights.sum(1, keepdims=True)
            mismatch = (distances[:, LANES - 1] / power.sum() + LEAST_MISMATCH) / USUAL_MISMATCH
            slack = np.outer((SLACK / self.density**SPARSITY) ** 2 / beta * mismatch**0.4, power).astype("f4")
            band, values, variances = (
                np.pad(each[:, rows].reshape(channels, -1), ((0, 0), (0, LANES)))
                for each in (image, measurement.values, noise)
            )
            sums = np.zeros((2 * channels + 1, band.shape[1]), "f4")
            trust = (1 / np.sqrt(mismatch + 0.1)).astype("f4")
            kernels.condition(band, values, variances, places, weights, offsets, slack, sharing, window, trust, sums)
            return sums[:, :-LANES].reshape(2 * channels + 1, -1, width)

        stride, shift = 6 if side <= 12 else 10, round(-7 * np.log(beta))  # a new grid each pass
        corners = grid.corners((height, width), side, stride, measurement.wanted, shift)
        if state is not None and beta < 1:
            corners = corners[state[*(corners.T + side // 2)] > self.settled**2]
        sums = np.zeros((2 * channels + 1, height, width), "f4")
        grid.accumulate(job, corners, sums, self.radius, self.radius + side)
        step = (sums[:channels] - sums[-1] * image) / (sums[-1] + INERTIA)
        change = blur(np.sum(step**2, 0) / power.sum(), 4)
        relaxation, others = (RELAXATION, self.partners) if beta < 1 else (LAST_RELAXATION, 1)
        image += relaxation * (1 + others / self.odds[1]) * step  # to make up for the others' share of the step
        if beta < 1:
            return Answer(image=image, weight=measurement.in_reach, state=change)
        mean, square = (each / (sums[-1] + 1e-30) for each in np.split(sums[:-1], 2))
        disagreement = Cue(5.0, blur(np.maximum(square - mean**2, 0), 0.7))  # of the overlapping patches
        return Answer(image=image, weight=measurement.in_reach, state=change, cues=[disagreement])
