"""Estimating an image's contrast, noise and fraction of outliers by maximum marginal likelihood.

The model of a patch is y = contrast · x + noise, where x follows the patch mixture: a Gaussian mixture that was trained
on photographs. The noise is Gaussian with deviation σ, so the data are best weighed by β = 1/σ² (Solla's effective
temperature). The likelihood of a sample of patches is maximised over a logarithmic grid of contrast and σ.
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

# The sample of patches. These sizes are empirical compromises between time and accuracy.
SAMPLES = 8000  # The patches hold this many observed pixels, which give σ to within 3%.
DENSE_SAMPLES = 3000  # This many are enough for dense data without outliers, whose fill depends little on σ.
COARSE_SAMPLES = 900  # The coarse search uses only the first patches, which hold this many observed pixels.
MIN_PER_PATCH = 12  # A patch is taken to hold at least this many observed pixels, which bounds the number of patches.
MIN_PATCHES = 8  # With fewer patches, the noise is not measured.

# The grid. Its points are unit · STEP**index, where the unit is the channel's standard deviation within patches.
CONTRAST_STEP = 2.0
CONTRAST_INDICES = (-2, 3)  # The contrast lies between ¼ and 8 units.
FIRST_CONTRAST_INDEX = 1  # Its search starts at 2 units.
NOISE_STEP = 1.5
NOISE_INDICES = (-10, 1)  # The noise lies between 0.017 and 1.5 units. The lower end counts as no noise.
FIRST_NOISE_INDEX = -4  # Without a guess, its search starts at 0.2 units.
CONSTANT_SPREAD = 1e-5  # A channel whose unit is below this, in normalised units, is constant,
CONSTANT_CONTRAST = 1e-4  # and gets this contrast, since later steps divide by it.

# These are empirical corrections for the grain of the mixture's own photographs.
NOISE_FLOOR = 0.012  # A σ below this fraction of the contrast counts as no noise.
BIAS_CORRECTION = 1.06  # The mixture explains a little of any noise as grain, so σ is multiplied by this.

# The bound on σ. These values are empirical, except for the second.
SMALL_STEPS = 0.08  # This share of a standard normal variable's values lies
SMALL_STEP = 0.1004  # within this of 0.
CEILING_SLACK = 1.3  # The bound is raised by this factor, for its sampling error and for noise that varies.
MOSTLY_CLIPPED = 0.15  # With this share of pairs at one extreme value, that value is the paper or the ink.
COARSEST_ROUNDING = 0.02  # The least difference is taken as the rounding, if it is under this share of the mean one.

# Expectation-maximisation (EM) of the outliers. These values are empirical.
FIRST_OUTLIER_FRACTION = 0.02  # EM starts from this fraction of outliers.
MIN_OUTLIER_FRACTION = 1e-4  # The fraction stays above this, since its logarithm is taken.
REFITS = 4  # The noise is fitted again this many times, without the suspected outliers.
STEPS_PER_REFIT = 2  # This many EM steps come before each of those fits.


def measure(measurement: Measurement, given: "Array | None", robust: bool) -> Noise:
    """Estimate the noise. `given` holds each channel's σ, if known. With `robust`, outliers are found and left out."""
    channels, density = len(measurement.values), measurement.known.mean()
    samples = SAMPLES if robust or density < 0.5 else DENSE_SAMPLES
    per_patch = np.clip(density * SIDE**2, MIN_PER_PATCH, JUDGED)
    patches = sample_patches(measurement, int(samples / per_patch))  # They are stacked into one tall image.
    if patches.shape[0] < MIN_PATCHES * SIDE:
        return Noise((1.0,) * channels, np.zeros(channels) if given is None else given)
    gaussian = _fit(patches, given, [None] * channels)
    contaminated = _fit_with_outliers(patches, given, gaussian) if robust else None
    if contaminated is None:
        return gaussian
    are_detail = outliers.supported_by_data(contaminated.added_to(measurement), SIDE // 2, contaminated.outliers)
    return gaussian if are_detail else contaminated


def _fit_with_outliers(patches: Measurement, given: "Array | None", noise: Noise) -> Noise | None:
    """Alternate between finding outliers and fitting the noise without them. Return None unless they are widespread."""
    probability = np.zeros(patches.shape, "f4")
    fraction, suspected = FIRST_OUTLIER_FRACTION, 0.0
    for _ in range(REFITS):
        for _ in range(STEPS_PER_REFIT):
            probability = outliers.probabilities(noise.added_to(patches), SIDE, fraction, probability, None)
            fraction = max(float(probability[patches.known].mean()), MIN_OUTLIER_FRACTION)
        suspects = probability > 0.5
        before, suspected = suspected, float(np.mean(suspects[patches.known]))
        # Outliers inflate σ, which hides some of them. So while their number still grows, half as many suffice.
        needed = outliers.WIDESPREAD / 2 if suspected > before else outliers.WIDESPREAD
        if suspected < needed:
            return None
        noise = replace(_fit(patches.without(suspects), given, noise.deviation), outliers=fraction)
    return None if fraction < outliers.WIDESPREAD else noise


def _fit(patches: Measurement, given: "Array | None", guesses: "Array | list[None]") -> Noise:
    """Fit each channel by itself. The searches for σ start at the `guesses`."""
    known_sigmas = [None] * len(guesses) if given is None else given.tolist()
    fits = [_fit_channel(patches, channel, known_sigmas[channel], guess) for channel, guess in enumerate(guesses)]
    contrasts, sigmas = zip(*fits)
    return Noise(contrasts, np.array(sigmas))


def _fit_channel(patches: Measurement, channel: int, given: float | None, guess: float | None) -> tuple[float, float]:
    """Return a channel's contrast and σ, by coordinate ascent on the grid. A `given` σ is kept.

    A coarse search uses a few patches. All of them then refine σ, but only in the strongest channel, since the fill
    depends little on the others.
    """
    values = np.where(patches.known, patches.values[channel], np.nan).reshape(-1, SIDE**2)
    variances = np.ma.masked_invalid(values).var(axis=1)
    unit = float(np.sqrt(variances.mean())) if variances.count() else 0.0
    if unit < CONSTANT_SPREAD:
        return CONSTANT_CONTRAST, given or 0.0
    pixels_so_far = np.cumsum(np.minimum(np.isfinite(values).sum(1), JUDGED))
    coarse_rows = SIDE * int(np.sum(pixels_so_far <= COARSE_SAMPLES))

    @functools.cache
    def log_likelihood(contrast_index: int, noise_index: int, start: int, stop: int | None) -> float:
        sigma = unit * NOISE_STEP**noise_index if given is None else given
        rows = Measurement(patches.values[channel, None, start:stop], patches.weight[start:stop], np.array([sigma]))
        return float(log_evidence(rows, 0, unit * CONTRAST_STEP**contrast_index).sum())

    def coarse(contrast_index: int, noise_index: int) -> float:
        return log_likelihood(contrast_index, noise_index, 0, coarse_rows)

    def fine(contrast_index: int, noise_index: int) -> float:
        return coarse(contrast_index, noise_index) + log_likelihood(contrast_index, noise_index, coarse_rows, None)

    def best_contrast(noise_index: int) -> int:
        return round(_peak(lambda index: coarse(index, noise_index), FIRST_CONTRAST_INDEX, *CONTRAST_INDICES))

    def best_noise(score: Callable[[int, int], float], contrast_index: int, start: float) -> float:
        return _peak(lambda index: score(contrast_index, index), round(start), *NOISE_INDICES)

    if given is not None:
        return unit * CONTRAST_STEP ** best_contrast(FIRST_NOISE_INDEX), given
    noise_index = np.log(guess / unit) / np.log(NOISE_STEP) if guess else FIRST_NOISE_INDEX
    noise_index = best_noise(coarse, FIRST_CONTRAST_INDEX, noise_index)
    contrast_index = best_contrast(round(noise_index))
    noise_index = best_noise(coarse, contrast_index, noise_index)
    if channel == 0:
        noise_index = best_noise(fine, contrast_index, noise_index)
    contrast = unit * CONTRAST_STEP**contrast_index
    sigma = min(BIAS_CORRECTION * unit * NOISE_STEP**noise_index, ceiling(patches, channel))
    is_noisy = noise_index > NOISE_INDICES[0] and sigma > NOISE_FLOOR * contrast
    return contrast, sigma if is_noisy else 0.0


def ceiling(measurement: Measurement, channel: int) -> float:
    """Return a bound on σ that needs no model of the picture. The mixture would take print or a drawing for noise.

    The picture only ever widens the differences between pixels (Anderson 1955), so a low quantile of them bounds σ.
    """
    values, weights = measurement.values[channel][measurement.known], measurement.weight[measurement.known]
    steps = abs(np.diff(values)) / np.sqrt(1 / weights[1:] + 1 / weights[:-1])
    is_clipped = (steps == 0) & np.isin(values[1:], (values.min(), values.max()))
    # Clipping hides noise, so such pairs count only if they are most of the picture.
    steps = steps if is_clipped.mean() > MOSTLY_CLIPPED else steps[~is_clipped]
    rounding = min(float(np.min(steps[steps > 0], initial=np.inf)), COARSEST_ROUNDING * float(steps.mean()))
    return CEILING_SLACK * (float(np.quantile(steps, SMALL_STEPS)) + rounding / 2) / SMALL_STEP


def _peak(score: Callable[[int], float], start: int, low: int, high: int) -> float:
    """Climb to a local maximum over the integers from `low` to `high`, and refine it by parabolic interpolation."""
    at = int(np.clip(start, low, high))
    for direction in (1, -1):
        while low <= at + direction <= high and score(at + direction) > score(at):
            at += direction
    if at in (low, high):
        return at
    left, middle, right = (score(at + step) for step in (-1, 0, 1))
    curvature = min(left - 2 * middle + right, -1e-9)
    return at + (left - right) / (2 * curvature)
