"""The spectral prior: a stationary concept whose covariance is the image's own spectrum."""

from dataclasses import dataclass

import numpy as np
import scipy

from recon.common import Array
from recon.model.inputs import Context
from recon.model.measurement import Measurement
from recon.model.prior import Answer, Expert, Validation
from recon.model.spectrum import detrend, has_peaks, periodogram
from recon.multigrid import Multigrid, Stencil, solve

# These constants are empirical, unless their comment gives a source.
ROUNDS = 4  # Spectrum and image are estimated in turn this often. Each round removes more of the holes' leakage.
NOISE_FLOOR = 2.5  # Power below this many times the periodogram's median is leakage or noise.
MAX_DENSITY = 0.5  # With a larger fraction of pixels observed, other priors see a pattern too, and this one is slow.
PADDING = 16  # The image is padded by this many pixels, so that opposite borders are not neighbours.
TOLERANCE = 0.03  # The largest residual of a solve, in standard deviations of the samples.


def krige(spectrum: Array, shape: tuple[int, ...], samples: Array, known: Array, nugget: Array) -> tuple[Array, bool]:
    """Return C Pᵀ (P C Pᵀ + nugget)⁻¹ y (Eq. 59, 60), and whether it converged. C is circulant; P picks the known."""
    places, canvas = np.ravel_multi_index(np.nonzero(known), shape), np.zeros(shape, "f4")

    def spread(weights: Array) -> Array:
        canvas.flat[places] = weights
        return np.asarray(scipy.fft.irfft2(scipy.fft.rfft2(canvas) * spectrum, shape))

    def apply(weights: Array) -> Array:
        return np.asarray(spread(weights).take(places) + nugget * weights)

    y = samples[known].astype("f8")[None]
    identity = Multigrid(Stencil(1.0), (1, y.size))
    solution = solve(apply, y, identity, np.zeros_like(y), TOLERANCE * y.std() + 1e-12)
    return spread(solution.x)[: known.shape[0], : known.shape[1]], solution.converged


@dataclass(frozen=True)
class Spectral(Expert):
    name = "spectral"

    @classmethod
    def prepared(cls, context: Context) -> "list[Spectral]":
        return [] if context.settings["quality"] == "fast" else [cls()]

    def fit(self, validation: Validation) -> "Spectral | None":
        sparse = validation.training.known.mean() < MAX_DENSITY
        return self if sparse and validation.held.any() and has_peaks(validation.training) else None

    def answer(self, measurement: Measurement, h: Array, beta: float, state: None) -> Answer:
        known, density = measurement.known, float(measurement.known.mean())
        shape = tuple(scipy.fft.next_fast_len(length + PADDING, real=True) for length in measurement.shape)
        mean, solved = np.empty_like(measurement.values), True
        for channel in range(len(mean)):
            trend, samples = detrend(measurement, channel)
            detail = np.zeros_like(samples)
            for _ in range(ROUNDS):
                power = periodogram(detail + known * (samples - detail) / density, shape)
                floor = np.median(power)
                nugget = floor * density + measurement.noise[channel] ** 2 / measurement.weight[known] / 2 + 1e-12
                detail, converged = krige(np.maximum(power - NOISE_FLOOR * floor, 0), shape, samples, known, nugget)
            mean[channel], solved = trend + detail, solved and converged
        exact = known & (measurement.noise[:, None, None] == 0)
        return Answer(image=np.where(exact, measurement.values, mean), weight=measurement.in_reach, solved=solved)
