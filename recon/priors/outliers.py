"""The data term as an OR of inlier and outlier (Remark 9).

A solution that passes through a wild value confirms it, so each value is judged by its neighbours alone: its
density under the patch mixture, against a flat density over the range of the data.
"""

import numpy as np
from scipy import ndimage

from recon.common import Array
from recon.concepts.terms import mixture_weights
from recon.priors.observations import Observations
from recon.priors.patches import Patches

ROUNDS = 3  # two outliers side by side hide each other in the first
WIDESPREAD = 0.006  # photographs have up to this share of true pixels that nothing around them predicts
DOUBT = 2.0  # the variance of a sure outlier while it serves as a neighbour; the image's own is 1
DISCARD = 0.4  # keeping a wild value costs more than losing a true one
ECHO = 0.68  # if this share of adjacent pixels leans the same way, the suspects are stars or fine detail


def _usual_range(observations: Observations) -> tuple[Array, Array]:
    values = observations.values[:, observations.known]
    low, high = np.quantile(values[:, :: 1 + values.shape[1] // 100_000], (0.005, 0.995), axis=1)
    return low[:, None, None], np.maximum(high, low + 1e-3)[:, None, None]


def probabilities(observations: Observations, patches: Patches, share: float, before: Array, wanted: "Array | None") -> Array:
    """One E-step: the probability that each `wanted` pixel is an outlier, given the last step's."""
    low, high = _usual_range(observations)
    density = patches.density_given_others(observations, DOUBT * before**2, wanted)
    judged = observations.known & ~np.isnan(density).any(0) & (True if wanted is None else wanted)
    span = np.broadcast_to(np.maximum(high - low, high[0] / 2 - low[0] / 2), density.shape)[:, judged]
    energies = np.stack([-np.log(density[:, judged] + 1e-30).sum(0), np.log(span).sum(0)], axis=-1)
    after = before.copy()
    after[judged] = mixture_weights(energies, np.log([1 - share, share]), 1.0)[:, 1]
    return after


def echoed(observations: Observations, suspects: Array) -> bool:
    """Whether the pixels beside the suspects depart from their surroundings as the suspects do."""
    rows, columns = (each[:: 1 + len(each) // 4000] for each in np.nonzero(suspects))
    padded = np.pad(np.where(observations.known, observations.values[0], np.nan), 5, constant_values=np.nan)
    around = np.lib.stride_tricks.sliding_window_view(padded, (11, 11))[rows, columns]
    departures = around - np.nanmedian(around, axis=(1, 2), keepdims=True)
    leaning = np.sign(departures[:, (4, 5, 5, 6), (5, 4, 6, 5)] * departures[:, 5, 5, None])
    agree, count = np.sum(leaning > 0), np.sum(np.abs(leaning) > 0)
    return bool(agree > max(ECHO * count, count / 2 + 0.8 * np.sqrt(count)))


def find_outliers(observations: Observations, patches: Patches, share: float) -> Array:
    """The pixels to discard. Unless outliers are widespread, only values far outside the usual range are suspects."""
    wanted = None
    if share < WIDESPREAD:
        low, high = _usual_range(observations)
        wanted = observations.known & np.any(np.abs(observations.values - (low + high) / 2) > 1.5 * (high - low), axis=0)
        if not wanted.any() or echoed(observations, wanted):
            return np.zeros(observations.shape, bool)
    wild = np.zeros(observations.shape, "f4")
    for _ in range(ROUNDS):
        wild = probabilities(observations, patches, max(share, WIDESPREAD), wild, wanted)
        if share >= WIDESPREAD:
            wanted = ndimage.maximum_filter(wild > 0.1, 7)
    return wild > DISCARD
