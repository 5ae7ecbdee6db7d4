"""The data term as an OR of inlier and outlier (Remark 9).

A solution that passes through a wild value confirms it, so each value is judged by its neighbours alone: its
density under the patch mixture, against a flat density over the range of the data.
"""

from dataclasses import replace

import numpy as np

from recon.common import SEED, Array
from recon.concepts.terms import mixture_weights
from recon.grids.morphology import dilate
from recon.priors.filters import box_mean
from recon.priors.observations import Observations
from recon.priors.patches import LEAST_NOISE, Patches
from recon.priors.smooth import rough_fill

STRIDE = 4  # of the patches that judge: each pixel is then near the middle of one
ROUNDS = 3  # two outliers side by side hide each other in the first
MEMORY = 0.25  # of the last round's verdict, without which two suspects take turns to blame each other
WIDESPREAD = 0.006  # photographs have up to this share of true pixels that nothing around them predicts
SURPRISE = 0.08  # share of true pixels that no patch foresees, but which the contrast around them allows
BREADTH = 1.3  # their variance, in variances of their neighbours
PREDICTABLE = 0.45  # the variance of a prediction from the neighbours, in the same unit
WARINESS = 3.5  # a suspect is doubted this much more as a witness than as a sample, or it would clear its like
SURE = 0.995  # probability from which a suspect is dropped, not just weighed down
WITNESSES = 0.3  # share of the pixels that is set aside to test the suspects
BORNE_OUT = 0.7  # if so much of the suspects' pull on the witnesses is right, they are detail
ECHO = 0.68  # if this share of adjacent pixels leans the same way, the suspects are stars or fine detail


def _usual_range(observations: Observations) -> tuple[Array, Array]:
    places = observations.places[:: 1 + len(observations.places) // 100_000]
    low, high = np.quantile(observations.values.reshape(len(observations.values), -1)[:, places], (0.005, 0.995), 1)
    return low[:, None, None], np.maximum(high, low + 1e-3)[:, None, None]


def _neighbours(observations: Observations, wild: Array) -> tuple[Array, Array]:
    """The mean and variance of the 15 or so other inliers around each pixel."""
    side = 2 * max(round(2 / np.sqrt(observations.known.mean())), 2) + 1
    weight = observations.known * (1.0 - wild)

    def others(planes: Array) -> Array:
        return np.asarray(box_mean(planes, side, ("constant", "constant")) * side**2 - planes)

    count, values = np.maximum(others(weight), 0) + 1e-3, observations.values.astype("f8")
    mean = others(weight * values) / count
    variance = np.maximum(others(weight * values**2) / count - mean**2, 0) + np.exp(-2 * count)
    return mean, variance + observations.noise[:, None, None] ** 2 + 1e-6


def _doubt(variance: Array, wild: Array) -> Array:
    """The further variance that scales a sample's pull on the estimate by its chance of being an inlier."""
    return np.asarray(PREDICTABLE * variance * wild / (1 - wild + 1e-3))


def probabilities(
    observations: Observations, patches: Patches, share: float, before: Array, wanted: "Array | None"
) -> Array:
    """One E-step: the probability that each `wanted` pixel is an outlier, given the last step's."""
    (low, high), (mean, variance) = _usual_range(observations), _neighbours(observations, before)
    density = patches.log_density_given_others(
        observations, np.minimum(WARINESS * _doubt(variance, before) + before**4, 4), wanted
    )
    judged = observations.known & ~np.isnan(density).any(0) & (True if wanted is None else wanted)
    departure, breadth = (observations.values - mean)[:, judged], BREADTH * variance[:, judged]
    energies = [
        -density[:, judged],
        departure**2 / (2 * breadth) + np.log(2 * np.pi * breadth) / 2,
        np.broadcast_to(np.log(np.maximum(high - low, (high - low)[0] / 2))[..., 0], departure.shape),
    ]
    prior = np.log([(1 - share) * (1 - SURPRISE), (1 - share) * SURPRISE, share])
    after = before.copy()
    after[judged] = mixture_weights(np.sum(energies, axis=1).T, prior, 1.0)[:, 2]
    return after


def _echoed(observations: Observations, suspects: Array) -> bool:
    """Whether the pixels beside the suspects depart from their surroundings as the suspects do."""
    rows, columns = (each[:: 1 + len(each) // 4000] for each in np.nonzero(suspects))
    padded = np.pad(np.where(observations.known, observations.values[0], np.nan), 5, constant_values=np.nan)
    around = np.lib.stride_tricks.sliding_window_view(padded, (11, 11))[rows, columns]
    departures = around - np.nanmedian(around, axis=(1, 2), keepdims=True)
    leaning = np.sign(departures[:, (4, 5, 5, 6), (5, 4, 6, 5)] * departures[:, 5, 5, None])
    agree, count = np.sum(leaning > 0), np.sum(np.abs(leaning) > 0)
    return bool(agree > max(ECHO * count, count / 2 + 0.8 * np.sqrt(count)))


def find_outliers(observations: Observations, patches: Patches, share: float) -> Array:
    """Each pixel's probability of being one. Unless they are widespread, only far-out values are suspects."""
    wild, wanted = np.zeros(observations.shape, "f4"), None
    if share < WIDESPREAD:
        low, high = _usual_range(observations)
        far = np.any((observations.values > 2 * high - low) | (observations.values < 2 * low - high), axis=0)
        wanted = observations.known & far
        if not wanted.any() or _echoed(observations, wanted):
            return wild
    for count in range(ROUNDS):
        verdict = probabilities(observations, patches, max(share, WIDESPREAD), wild, wanted)
        wild = verdict + MEMORY * (count > 1) * (wild - verdict)
        if share >= WIDESPREAD:
            wanted = dilate(wild > 0.1, 7)
    return wild


def borne_out(observations: Observations, patches: Patches, share: float) -> bool:
    """Whether the suspects help to predict other pixels, as print, stars and thin lines do and outliers do not."""
    witnesses = observations.known & (np.random.default_rng(SEED).random(observations.shape) < WITNESSES)
    rest = observations.without(witnesses)
    first = probabilities(rest, patches, share, np.zeros(rest.shape, "f4"), None)
    suspects = probabilities(rest, patches, share, first, first > 0.5) > 0.5
    trusting, wary = (rough_fill(each)[0, witnesses] for each in (rest, rest.without(suspects)))
    pull = trusting - wary
    return bool(pull @ (observations.values[0, witnesses] - wary) >= BORNE_OUT * (pull @ pull))


def discounted(observations: Observations, gain: float, wild: Array) -> Observations:
    """Sure outliers dropped, and suspects weighed down."""
    if not wild.any():
        return observations
    usual = observations.noise[0] ** 2 + (LEAST_NOISE * gain) ** 2
    doubt = _doubt(_neighbours(observations, wild)[1][0], wild * (wild > 0.05))
    weight = observations.weight / (1 + observations.weight * doubt / usual)
    return replace(observations, weight=weight.astype("f4")).without(wild > SURE)
