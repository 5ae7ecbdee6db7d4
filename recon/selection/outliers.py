"""The data term as an OR of inlier and outlier (Remark 9).

A solution that passes through an outlier confirms it, so each value is judged by its neighbours alone: its
density under the patch mixture, against a flat density over the range of the data.
"""

import numpy as np

from recon.common import SEED, Array
from recon.concepts.terms import mixture_weights
from recon.grids.morphology import dilate
from recon.model.filters import box_mean
from recon.model.measurement import Measurement
from recon.model.source import SUSPECT
from recon.patches.mixture import LEAST_NOISE, log_density_given_others

# These constants are empirical, and were chosen by trial.
STRIDE = 4  # The judging patches lie this many pixels apart, so each pixel is near the middle of one.
ROUNDS = 3  # The E-step is repeated so many times, since two outliers side by side hide each other at first.
WIDESPREAD = 0.006  # Photographs have up to this fraction of true pixels that nothing around them predicts.
SURPRISE = 0.08  # This fraction of the inliers fits no patch, and follows only a Gaussian fitted to its neighbours.
PREDICTION_ERROR = 0.45  # A prediction from the neighbours has a squared error of this fraction of their variance.
NEIGHBOUR_INFLATION = (
    3.5  # As a neighbour, a suspect gets this many times its extra variance, or it would clear others.
)
SUSPICIOUS = 0.05  # Above this probability of being an outlier, a sample's weight is lowered.
SURE = 0.995  # Above this probability, the sample is dropped.
WORTH_JUDGING = 0.2  # The patch mixture can only lower a probability, so it is not evaluated for those below this.
VALIDATION_FRACTION = 0.3  # This fraction of the pixels is hidden to test whether the suspects help to predict them.
# The suspects are detail if the best fit to those pixels keeps this fraction of their influence. Outliers on up to a
# fifth of a photograph keep under 0.3, and a drawing's thin lines over 0.35 even if only 5% of its pixels are known.
MIN_SUPPORT = 0.35
MIN_AGREEMENT = 0.68  # They are stars or fine detail if this fraction of the adjacent pixels deviates the same way.


def _usual_range(measurement: Measurement) -> tuple[Array, Array]:
    """Return each channel's lowest and highest value, less the rarest."""
    places = measurement.places[:: 1 + len(measurement.places) // 100_000]
    low, high = np.quantile(measurement.values.reshape(len(measurement.values), -1)[:, places], (0.005, 0.995), 1)
    # In a narrower range than this, outliers would explain a nearly constant channel best.
    least = np.maximum(np.add(measurement.contrast, 1e-3), 6 * measurement.noise)
    return low[:, None, None], np.maximum(high, low + least)[:, None, None]


def _neighbours(measurement: Measurement, outlying: Array) -> tuple[Array, Array]:
    """Return the mean and variance of the 15 or so other inliers around each pixel."""
    side = 2 * max(round(2 / np.sqrt(measurement.known.mean())), 2) + 1
    weight = measurement.known * (1.0 - outlying)

    def others(planes: Array) -> Array:
        return np.asarray(box_mean(planes, side, ("constant", "constant")) * side**2 - planes)

    count, values = np.maximum(others(weight), 0) + 1e-3, measurement.values.astype("f8")
    mean = others(weight * values) / count
    variance = np.maximum(others(weight * values**2) / count - mean**2, 0) + np.exp(-2 * count)
    return mean, variance + measurement.noise[:, None, None] ** 2 + 1e-6


def _extra_variance(variance: Array, outlying: Array) -> Array:
    """Return the extra noise variance that scales a sample's influence by its probability of being an inlier."""
    return np.asarray(PREDICTION_ERROR * variance * outlying / (1 - outlying + 1e-3))


def probabilities(
    measurement: Measurement, stride: int, fraction: float, before: Array, wanted: "Array | None"
) -> Array:
    """Make one E-step. Return the probability that each `wanted` pixel is an outlier, given those `before`.

    `fraction` is the prior probability of an outlier.
    """
    mean, variance = _neighbours(measurement, before)
    asked = measurement.known & (True if wanted is None else wanted)

    # A value follows the patch mixture (0), a Gaussian fitted to its neighbours (1), or the outliers' flat density (2).
    # Only the first energy is slow to compute.
    energies = np.empty((3, *asked.shape))
    log_prior = np.log([(1 - fraction) * (1 - SURPRISE), (1 - fraction) * SURPRISE, fraction])
    departure, spread = (measurement.values - mean)[:, asked], variance[:, asked]
    energies[1, asked] = np.sum(departure**2 / spread + np.log(2 * np.pi * spread), 0) / 2
    low, high = _usual_range(measurement)
    energies[2] = np.log(np.maximum(high - low, (high - low)[0] / 2)).sum()
    judged = asked.copy()
    judged[asked] = mixture_weights(energies[1:, asked].T, log_prior[1:], 1.0)[:, 1] > WORTH_JUDGING
    as_neighbour = np.minimum(NEIGHBOUR_INFLATION * _extra_variance(variance, before) + before**4, 4)
    energies[0] = -log_density_given_others(measurement, stride, as_neighbour, judged).sum(0)
    after = np.where(asked & ~judged, 0, before)
    judged &= ~np.isnan(energies[0])
    after[judged] = mixture_weights(energies[:, judged].T, log_prior, 1.0)[:, 2]
    return after


def _neighbours_agree(measurement: Measurement, suspects: Array) -> bool:
    """Whether the suspects' four neighbours deviate from the 11 x 11 median with the same sign as the suspects."""
    rows, columns = (each[:: 1 + len(each) // 4000] for each in np.nonzero(suspects))
    padded = np.pad(np.where(measurement.known, measurement.values[0], np.nan), 5, constant_values=np.nan)
    around = np.lib.stride_tricks.sliding_window_view(padded, (11, 11))[rows, columns]
    departures = around - np.nanmedian(around, axis=(1, 2), keepdims=True)
    own, beside = departures[:, 5, 5, None], departures[:, (4, 5, 5, 6), (5, 4, 6, 5)]
    signs = np.sign(own * beside)
    agree, count = np.sum(signs > 0), np.sum(np.abs(signs) > 0)
    by_chance = count / 2 + 0.8 * np.sqrt(count)  # This is 1.6 standard deviations above a fair coin's mean.
    return bool(agree > max(MIN_AGREEMENT * count, by_chance))


def _judge(measurement: Measurement, fraction: float) -> Array:
    """Return each pixel's probability of being an outlier. If outliers are rare, only far-out values are suspects."""
    outlying, wanted = np.zeros(measurement.shape, "f4"), None
    if fraction < WIDESPREAD:
        low, high = _usual_range(measurement)
        far = np.any((measurement.values > 2 * high - low) | (measurement.values < 2 * low - high), axis=0)
        wanted = measurement.known & far
        if not wanted.any() or _neighbours_agree(measurement, wanted):
            return outlying
    for _ in range(ROUNDS):
        outlying = probabilities(measurement, STRIDE, max(fraction, WIDESPREAD), outlying, wanted)
        if fraction >= WIDESPREAD:
            wanted = dilate(outlying > 0.1, 7)
    return outlying


def supported_by_data(measurement: Measurement, stride: int, fraction: float) -> bool:
    """Whether the suspects help to predict other pixels, as print, stars and thin lines do and outliers do not."""
    held = measurement.known & (np.random.default_rng(SEED).random(measurement.shape) < VALIDATION_FRACTION)
    rest = measurement.without(held)
    first = probabilities(rest, stride, fraction, np.zeros(rest.shape, "f4"), None)
    suspects = probabilities(rest, stride, fraction, first, first > 0.5) > 0.5
    with_suspects = rest.rough_fill()[0, held]
    without_suspects = rest.without(suspects).rough_fill()[0, held]
    influence = with_suspects - without_suspects
    influence -= influence.mean()  # Outliers that are all light, or all dark, shift the validation pixels' mean too.
    residual = measurement.values[0, held] - without_suspects
    return bool(influence @ residual >= MIN_SUPPORT * (influence @ influence))


def suspects(measurement: Measurement, fraction: float) -> Array:
    """Return the samples that may be outliers, given their `fraction`, each with its probability and its new weight."""
    outlying = _judge(measurement, fraction) if measurement.known.any() else np.zeros(measurement.shape)
    rows, columns = np.nonzero(outlying > SUSPICIOUS) if outlying.any() else np.empty((2, 0), int)
    found = np.empty(len(rows), SUSPECT)
    if len(found):
        probability, weight = outlying[rows, columns], measurement.weight[rows, columns]
        usual = measurement.noise[0] ** 2 + (LEAST_NOISE * measurement.contrast[0]) ** 2
        extra = _extra_variance(_neighbours(measurement, outlying)[1][0, rows, columns], probability)
        found["row"], found["column"] = rows + measurement.origin[0], columns + measurement.origin[1]
        found["probability"], found["weight"] = probability, (probability <= SURE) / (1 / weight + extra / usual)
    return found
