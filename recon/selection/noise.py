"""Contrast, noise and the share of outliers, by marginal likelihood under the patch mixture.

The noise is Solla's effective temperature: with energies ½(y − h)², the data are best weighed by β = 1/σ².
"""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from recon.common import Array
from recon.model.measurement import Measurement
from recon.model.source import Noise
from recon.patches.kernels import JUDGED, SIDE
from recon.patches.mixture import log_evidence, sample_patches
from recon.selection import outliers

SAMPLES = 8000  # The judged patches hold this many observed pixels, which tell σ to within 3%.
DENSE_SAMPLES = 3000  # Where the data are dense and trusted, little hangs on σ, and this many are enough.
SCOUTS = 900  # The search is led by patches that hold this many.
MIN_PATCHES = 8  # With fewer patches, the noise is not measured.
MIN_TRIPLES = 300  # The test for photon counts needs this many triples of nearby pixels.
NOISE_FLOOR = 0.012  # Noise below this share of the gain is the mixture's own floor, and counts as none.
UNDERREADING = 1.06  # The mixture takes a little of any noise for the grain of its photographs, so σ is raised by this.
GAIN_STEP = 2.0  # The searched gains lie this factor apart,
NOISE_STEP = 1.5  # and the noise levels this one.


def _peak(score: Callable[[int], float], start: int, low: int, high: int) -> float:
    """Climb to a maximum over whole steps, then place it between them by a parabola."""
    at = int(np.clip(start, low, high))
    for direction in (1, -1):
        while low <= at + direction <= high and score(at + direction) > score(at):
            at += direction
    if at in (low, high):
        return at
    left, middle, right = (score(at + step) for step in (-1, 0, 1))
    return at + (left - right) / (2 * min(left - 2 * middle + right, -1e-9))


def _fit_channel(stack: Measurement, channel: int, noise: float | None, guess: float | None) -> tuple[float, float]:
    """Return the gain and the noise. They are searched on a grid whose unit is the channel's spread within patches."""
    values = np.where(stack.known, stack.values[channel], np.nan).reshape(-1, SIDE**2)
    spreads = np.ma.masked_invalid(values).var(axis=1)
    unit = float(np.sqrt(spreads.mean())) if spreads.count() else 0.0
    if unit < 1e-5:
        return 1e-4, noise or 0.0

    @functools.cache
    def evidence(gain: int, level: int, part: int) -> float:
        sigma, rows = unit * NOISE_STEP**level if noise is None else noise, slice(*ends[part : part + 2])
        patches = Measurement(stack.values[channel, None, rows], stack.weight[rows], np.array([sigma]))
        return float(log_evidence(patches, 0, unit * GAIN_STEP**gain).sum())

    def score(gain: int, level: int, parts: int) -> float:
        return sum(evidence(gain, level, part) for part in range(parts))

    judged = np.cumsum(np.minimum(np.isfinite(values).sum(1), JUDGED))
    ends = 0, SIDE * int(np.sum(judged <= SCOUTS)), None  # A few patches lead the way, and all settle the noise.
    gain, level = 1, -4.0 if not guess else np.log(guess / unit) / np.log(NOISE_STEP)
    if noise is None:
        level = _peak(functools.partial(score, gain, parts=1), round(level), -10, 1)
    gain = round(_peak(functools.partial(score, level=round(level), parts=1), gain, -2, 3))
    if noise is None:
        level = _peak(functools.partial(score, gain, parts=1), round(level), -10, 1)
    if noise is None and channel == 0:  # Little hangs on the fainter channels.
        level = _peak(functools.partial(score, gain, parts=2), round(level), -10, 1)
    contrast, sigma = unit * GAIN_STEP**gain, UNDERREADING * unit * NOISE_STEP**level
    return contrast, (sigma if level > -10 and sigma > NOISE_FLOOR * contrast else 0.0) if noise is None else noise


def _fit(stack: Measurement, given: "Array | None", guesses: "Array | list[None]") -> Noise:
    levels = [None] * len(guesses) if given is None else given.tolist()
    gains, sigmas = zip(*(_fit_channel(stack, channel, *each) for channel, each in enumerate(zip(levels, guesses))))
    return Noise(gains, np.array(sigmas))


def measure(measurement: Measurement, given: "Array | None", robust: bool) -> Noise:
    """`given` holds each channel's deviation, if known. With `robust`, outliers are looked for and left out."""
    channels, per_patch = len(measurement.values), np.clip(measurement.known.mean() * SIDE**2, 12, JUDGED)
    samples = SAMPLES if robust or measurement.known.mean() < 0.5 else DENSE_SAMPLES
    stack = sample_patches(measurement, int(samples / per_patch))
    if stack.shape[0] < MIN_PATCHES * SIDE:
        return Noise((1.0,) * channels, np.zeros(channels) if given is None else given)
    clean = noise = _fit(stack, given, [None] * channels)
    outlying, share, suspected = np.zeros(stack.shape, "f4"), 0.02, 0.0
    for _ in range(4 if robust else 0):
        for _ in range(2):
            outlying = outliers.probabilities(noise.added_to(stack), SIDE, share, outlying, None)
            share = max(float(outlying[stack.known].mean()), 1e-4)
        before, suspected = suspected, float(np.mean(outlying[stack.known] > 0.5))
        if suspected < outliers.WIDESPREAD * (1 if suspected <= before else 0.5):  # A refit may bring more to light.
            return clean
        noise = replace(_fit(stack.without(outlying > 0.5), given, noise.deviation), outliers=share)
    if noise.outliers < outliers.WIDESPREAD:
        return clean
    return clean if outliers.supported_by_data(noise.added_to(measurement), SIDE // 2, share) else noise


def looks_like_counts(pixels: Array, known: Array) -> bool:
    """Whether these are whole numbers that stray from their neighbours as Poisson's law says, in dark and bright."""
    (rows, columns), values = np.nonzero(known), pixels[known].astype("f8")
    close = np.flatnonzero((rows[2:] == rows[:-2]) & (columns[2:] - columns[:-2] <= 6))
    if len(close) < MIN_TRIPLES or values.min() < 0 or np.any(values % 1):
        return False
    (left, middle, right), at = (
        np.stack([each[close], each[close + 1], each[close + 2]]) for each in (values, columns)
    )
    share, level = (at[1] - at[0]) / (at[2] - at[0]), (left + middle + right) / 3
    squares = (middle - left - share * (right - left)) ** 2 / (1 + share**2 + (1 - share) ** 2)
    dark, _, bright = np.array_split(np.argsort(level, kind="stable"), 3)
    ratios = np.minimum(squares / np.maximum(level, 0.3), 6)
    everywhere = np.median(ratios[bright]) > 1 / 3  # Noise gives 0.45. A photograph strays only at its edges.
    as_far = all(0.7 < ratios[each].mean() < 1.35 for each in (dark, bright))
    return bool(level[bright].mean() > 2 * level[dark].mean() and as_far and everywhere)
