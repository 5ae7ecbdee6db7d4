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

STRIDE = 4  # The judging patches lie this many pixels apart, so each pixel is near the middle of one.
ROUNDS = 3  # Judging is repeated so many times, since two outliers side by side hide each other at first.
WIDESPREAD = 0.006  # Photographs have up to this share of true pixels that nothing around them predicts.
SURPRISE = 0.08  # No patch foresees this share of the true pixels, though the contrast around them allows them.
PREDICTABLE = 0.45  # A prediction from the neighbours errs by this share of their variance.
WARINESS = 3.5  # A suspect is doubted this much more as a witness than as a sample, or it would clear its like.
SUSPICIOUS = 0.05  # From this probability on, a sample is weighed down,
SURE = 0.995  # and from this one on it is dropped.
WORTH_JUDGING = 0.2  # The patch mixture can only lower a probability, so it is not asked about those below this.
WITNESSES = 0.3  # This share of the pixels is set aside to test the suspects.
BORNE_OUT = 0.7  # If this share of the suspects' pull on the witnesses is right, they are detail.
ECHO = 0.68  # If this share of the adjacent pixels leans the same way, the suspects are stars or fine detail.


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


def _doubt(variance: Array, outlying: Array) -> Array:
    """Return the further variance that scales a sample's pull on the estimate by its chance of being an inlier."""
    return np.asarray(PREDICTABLE * variance * outlying / (1 - outlying + 1e-3))


def probabilities(measurement: Measurement, stride: int, share: float, before: Array, wanted: "Array | None") -> Array:
    """Make one E-step. Return the probability that each `wanted` pixel is an outlier, given those `before`."""
    mean, variance = _neighbours(measurement, before)
    asked = measurement.known & (True if wanted is None else wanted)

    # A value is foreseen by a patch, a surprise, or an outlier. Only the first energy takes long to work out.
    energies = np.empty((3, *asked.shape))
    log_prior = np.log([(1 - share) * (1 - SURPRISE), (1 - share) * SURPRISE, share])
    departure, spread = (measurement.values - mean)[:, asked], variance[:, asked]
    energies[1, asked] = np.sum(departure**2 / spread + np.log(2 * np.pi * spread), 0) / 2
    low, high = _usual_range(measurement)
    energies[2] = np.log(np.maximum(high - low, (high - low)[0] / 2)).sum()
    judged = asked.copy()
    judged[asked] = mixture_weights(energies[1:, asked].T, log_prior[1:], 1.0)[:, 1] > WORTH_JUDGING
    as_witness = np.minimum(WARINESS * _doubt(variance, before) + before**4, 4)
    energies[0] = -log_density_given_others(measurement, stride, as_witness, judged).sum(0)
    after = np.where(asked & ~judged, 0, before)
    judged &= ~np.isnan(energies[0])
    after[judged] = mixture_weights(energies[:, judged].T, log_prior, 1.0)[:, 2]
    return after


def _echoed(measurement: Measurement, suspects: Array) -> bool:
    """Whether the pixels beside the suspects depart from their surroundings as the suspects do."""
    rows, columns = (each[:: 1 + len(each) // 4000] for each in np.nonzero(suspects))
    padded = np.pad(np.where(measurement.known, measurement.values[0], np.nan), 5, constant_values=np.nan)
    around = np.lib.stride_tricks.sliding_window_view(padded, (11, 11))[rows, columns]
    departures = around - np.nanmedian(around, axis=(1, 2), keepdims=True)
    own, beside = departures[:, 5, 5, None], departures[:, (4, 5, 5, 6), (5, 4, 6, 5)]
    leaning = np.sign(own * beside)
    agree, count = np.sum(leaning > 0), np.sum(np.abs(leaning) > 0)
    return bool(agree > max(ECHO * count, count / 2 + 0.8 * np.sqrt(count)))


def _judge(measurement: Measurement, share: float) -> Array:
    """Return each pixel's probability of being an outlier. If outliers are rare, only far-out values are suspects."""
    outlying, wanted = np.zeros(measurement.shape, "f4"), None
    if share < WIDESPREAD:
        low, high = _usual_range(measurement)
        far = np.any((measurement.values > 2 * high - low) | (measurement.values < 2 * low - high), axis=0)
        wanted = measurement.known & far
        if not wanted.any() or _echoed(measurement, wanted):
            return outlying
    for _ in range(ROUNDS):
        outlying = probabilities(measurement, STRIDE, max(share, WIDESPREAD), outlying, wanted)
        if share >= WIDESPREAD:
            wanted = dilate(outlying > 0.1, 7)
    return outlying


def supported_by_data(measurement: Measurement, stride: int, share: float) -> bool:
    """Whether the suspects help to predict other pixels, as print, stars and thin lines do and outliers do not."""
    witnesses = measurement.known & (np.random.default_rng(SEED).random(measurement.shape) < WITNESSES)
    rest = measurement.without(witnesses)
    first = probabilities(rest, stride, share, np.zeros(rest.shape, "f4"), None)
    suspects = probabilities(rest, stride, share, first, first > 0.5) > 0.5
    trusting, wary = (each.rough_fill()[0, witnesses] for each in (rest, rest.without(suspects)))
    pull = trusting - wary
    return bool(pull @ (measurement.values[0, witnesses] - wary) >= BORNE_OUT * (pull @ pull))


def suspects(measurement: Measurement, share: float) -> Array:
    """Return the samples that may be outliers, given their `share`, each with its probability and its new weight."""
    outlying = _judge(measurement, share) if measurement.known.any() else np.zeros(measurement.shape)
    rows, columns = np.nonzero(outlying > SUSPICIOUS) if outlying.any() else np.empty((2, 0), int)
    found = np.empty(len(rows), SUSPECT)
    if len(found):
        probability, weight = outlying[rows, columns], measurement.weight[rows, columns]
        usual = measurement.noise[0] ** 2 + (LEAST_NOISE * measurement.contrast[0]) ** 2
        doubt = _doubt(_neighbours(measurement, outlying)[1][0, rows, columns], probability)
        found["row"], found["column"] = rows + measurement.origin[0], columns + measurement.origin[1]
        found["probability"], found["weight"] = probability, (probability <= SURE) / (1 / weight + doubt / usual)
    return found
