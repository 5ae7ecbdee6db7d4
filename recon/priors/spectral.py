"""The spectral prior: a stationary concept whose covariance is the image's own spectrum."""

from dataclasses import dataclass

import numpy as np
import scipy

from recon.common import Array
from recon.priors.expert import Estimate, near_data
from recon.priors.filters import blur, box_mean
from recon.priors.observations import Observations

ROUNDS = 4  # of spectrum and solution in turn; each removes more of the leakage that the holes cause
FLOOR = 2.5  # times the periodogram's median: what lies below it is leakage or noise
BLUR = 0.8  # frequency cells over which the periodogram is averaged
MARGIN = 16  # pixels of padding, so that opposite borders are not neighbours
ITERATIONS, TOLERANCE = 40, 0.01  # of conjugate gradients
LEAST_PEAKS = 0.12  # share of the variance in sharp peaks, below which the prior cannot help


def _detrend(observations: Observations, channel: int) -> tuple[Array, Array]:
    """The mean over a few hundred samples around each pixel, and the samples less that mean."""
    known, values = observations.known.astype("f4"), observations.values[channel]
    size = 2 * round(8 / np.sqrt(known.mean())) + 1
    total, count = (box_mean(box_mean(each, size), size) for each in (values, known))
    trend = (total + 1e-4 * values.sum() / known.sum() * known.mean()) / (count + 1e-4 * known.mean())
    return trend, (values - trend) * known


def _periodogram(image: Array, shape: tuple[int, ...]) -> Array:
    power = np.abs(np.fft.rfft2(image, shape)) ** 2 / image.size
    return blur(power, BLUR, ("wrap", "reflect"), truncate=4)


def has_peaks(observations: Observations) -> bool:
    """Whether a good part of the variance lies at frequencies that stand far above their surroundings."""
    if min(observations.shape) < 32:
        return False
    samples = _detrend(observations, 0)[1]
    power = _periodogram(samples, samples.shape)
    around = np.exp(box_mean(np.log(power + 1e-20), 15, ("wrap", "reflect")))
    peaks = np.maximum(power - 4 * around, 0).mean() / observations.known.mean()
    return bool(peaks > LEAST_PEAKS * power.mean())


def krige(spectrum: Array, shape: tuple[int, ...], samples: Array, known: Array, nugget: Array) -> Array:
    """C Pᵀ (P C Pᵀ + nugget)⁻¹ y (Eq. 59, 60), where C is circulant on `shape` and P picks the `known` pixels."""
    places, canvas = np.ravel_multi_index(np.nonzero(known), shape), np.zeros(shape, "f4")

    def spread(weights: Array) -> Array:
        canvas.flat[places] = weights
        return np.asarray(scipy.fft.irfft2(scipy.fft.rfft2(canvas) * spectrum, shape))

    residual = samples[known].astype("f8")
    solution, direction, size = np.zeros_like(residual), residual.copy(), residual @ residual
    goal = TOLERANCE**2 * size
    for _ in range(ITERATIONS):
        if size <= goal:
            break
        product = spread(direction).take(places) + nugget * direction
        step = size / (direction @ product)
        solution += step * direction
        residual -= step * product
        size, previous = residual @ residual, size
        direction = residual + size / previous * direction
    return spread(solution)[: known.shape[0], : known.shape[1]]


@dataclass(frozen=True)
class Spectral:
    def predict(self, observations: Observations, guide: Array, beta: float) -> Estimate:
        known, density = observations.known, float(observations.known.mean())
        shape = tuple(scipy.fft.next_fast_len(length + MARGIN, real=True) for length in observations.shape)
        mean = np.empty_like(observations.values)
        for channel in range(len(mean)):
            trend, samples = _detrend(observations, channel)
            detail = np.zeros_like(samples)
            for _ in range(ROUNDS):
                power = _periodogram(detail + known * (samples - detail) / density, shape)
                floor = np.median(power)
                nugget = floor * density + observations.noise[channel] ** 2 / observations.weight[known] / 2 + 1e-12
                detail = krige(np.maximum(power - FLOOR * floor, 0), shape, samples, known, nugget / beta)
            mean[channel] = trend + detail
        exact = known & (observations.noise[:, None, None] == 0)
        return Estimate(np.where(exact, observations.values, mean), near_data(observations))
