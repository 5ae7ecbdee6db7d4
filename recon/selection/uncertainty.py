"""Error bars. The variance is a weighted sum of predictors, called cues, which is fitted to the validation errors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recon.common import Array
from recon.concepts import Concept, Laplacians
from recon.concepts.schemes import minimise
from recon.grids.morphology import dilate
from recon.model.filters import blur, gradients, local_mean, roughness, spread_in
from recon.model.measurement import WIDE, Measurement
from recon.model.prior import Validation
from recon.model.solve import TOLERANCE, Solution

LAGS = (1, 2, 4, 8, 16, 32, 64)  # The variogram is measured at these distances in pixels.
Z95 = 1.96  # A Gaussian holds 95% of its mass within this many deviations.

# The remaining constants are empirical, and were chosen by trial.
USUAL_ALONE = (0.01, 1.0)  # These are the usual weights of the two general cues when there are no others.
USUAL_BESIDE = (0.005, 0.002)  # These are their usual weights beside the priors' own cues.
SUPPORT_REACH = 12.0  # A fill errs more where few pixels are known within about this many pixels, as beside a coast.
MIN_SUPPORT = 0.02  # This is added to the known fraction of those pixels, so that the error stays bounded.
USUAL_WORTH = 10  # The usual weights count as much as this many validation pixels.
SURE_NOISE = 0.94  # Only this fraction of the noise variance is relied on, as narrow bars mislead more than wide ones.
GRAIN = 0.03  # What reads as noise may be the picture's own grain, up to this fraction of the contrast.
MIN_PAIRS = 0.12  # The gradient around a gap is known if this fraction of adjacent pixels are both observed.
STEEPER = 8.0  # A squared gradient inside a gap of this many times that around it is taken for an edge.
EDGE_SHARE = 1 / 3  # A ramp's mean squared error is ∫x² dx = ⅓ of a step's square if the step lies at its end.
WIDEST_SHADOW = 16  # Gaps up to this many pixels deep are searched for an edge.
MEMBRANE_SHARE = 0.55  # The deviation is at least this fraction of the distance to a membrane: just over 1/Z95.
GRADIENT_BLUR = 3.0  # A gradient that may run on past the data is a mean over this many pixels, so texture cancels.
GRADIENT_SHARE = 0.6  # The deviation there is this fraction of the gradient's whole rise: a little over 1/Z95.
MIN_COVERAGE = 0.94  # The 95% bars are widened until they hold this fraction of the validation errors.
FIT_ITERATIONS = 80  # The cues' weights get this many multiplicative updates.


def variogram(image: Array) -> Array:
    """Half the mean squared difference at each of `LAGS`, never falling: (channels, lags)."""
    halves = np.zeros((len(image), len(LAGS)))
    for index, lag in enumerate(LAGS):
        differences = [image[:, lag::3, ::3] - image[:, :-lag:3, ::3], image[:, ::3, lag::3] - image[:, ::3, :-lag:3]]
        squares = np.concatenate([np.square(each).reshape(len(image), -1) for each in differences], axis=1)
        halves[:, index] = squares.mean(1) / 2 if squares.size else 0
    return np.asarray(np.maximum.accumulate(halves, axis=1) + 1e-12)


def _cues(measurement: Measurement, solution: Solution, growth: Array) -> list[tuple[float, Array]]:
    """Return the cues, each with its usual weight: two that hold everywhere, and then the priors' own.

    The two are the variogram at the distance from the data, by itself and times the roughness nearby.
    """
    distance = np.maximum(measurement.distance, 1)
    # Past the last lag, the variogram rises on towards a sill of at most 2.
    far = [np.append(each, max(each[-1], 2 * min(4 * each[-1], 1))) for each in growth]
    away = np.stack([np.interp(distance, (*LAGS, 8 * LAGS[-1]), each).astype("f4") for each in far])
    around = blur(measurement.known, SUPPORT_REACH) + MIN_SUPPORT
    away *= np.sqrt((measurement.known.mean() + MIN_SUPPORT) / around).astype("f4")
    near, unit = measurement.nearness, growth[:, :1, None].astype("f4")
    rough = (blur(roughness(solution.image) * near, 2) / unit + 0.02) / (blur(near, 2) + 0.02)
    cues = [cue for answer in solution.answers.values() for cue in answer.cues]
    own = [(usual, blur((solution.image - plane) ** 2, 1.5) if is_guess else plane) for usual, plane, is_guess in cues]
    return [*zip(USUAL_BESIDE, (away, away * rough ** (1 / (1 + distance / 8)))), *own]


def _hidden_edges(measurement: Measurement, image: Array) -> "Array | float":
    """The variance from not knowing where in a gap an edge lies, which the data on either side do not show.

    Depth sensors lose just the pixels along edges, so validation pixels cannot tell of this. It is judged by how
    much steeper the fill is than the observed pixels around it, where enough of those are adjacent.
    """
    known, depth, excess = measurement.known, measurement.distance, np.zeros(image.shape, "f4")
    for axis, squares in zip((-2, -1), gradients(image) ** 2):
        pairs = known & np.roll(known, -1, axis)
        if pairs.mean() < MIN_PAIRS / 2:
            return 0.0
        density = blur(pairs, 2)
        inside = blur(squares * ~pairs, 1) / (blur(~pairs, 1) + 0.01)
        outside = spread_in(local_mean(squares, pairs, 2), density > MIN_PAIRS)
        excess += np.maximum(inside - STEEPER * outside, 0) * np.where(
            depth > 2, 1, np.clip(density / MIN_PAIRS - 1, 0, 1)
        )
    variance = EDGE_SHARE * excess * (2 * depth + 1) ** 2 * ~known * (depth <= WIDEST_SHADOW)
    # The edge may lie anywhere in the gap, so what its middle shows holds out to its boundary.
    for level in range(int(min(depth.max(), WIDEST_SHADOW)) - 1, 0, -1):
        deeper = dilate(variance * (depth > level), 3)
        variance = np.where(depth == level, np.maximum(variance, deeper), variance)
    return np.asarray(variance)


def _beyond_the_data(measurement: Measurement, image: Array) -> Array:
    """The variance from extrapolating towards the border, where the fill levels off and the picture's gradient may not.

    Validation pixels have data on both sides, so they cannot tell of this.
    """
    variance, missing = np.zeros(image.shape, "f4"), ~measurement.known
    reach = np.minimum(measurement.distance, WIDE)
    for axis, gradient in zip((0, 1), gradients(image)):
        first, last = (np.logical_and.accumulate(each, axis) for each in (missing, np.flip(missing, axis)))
        outside = first | np.flip(last, axis)
        if outside.any():
            at_data = spread_in(
                local_mean(gradient, measurement.known, GRADIENT_BLUR), measurement.distance <= GRADIENT_BLUR
            )
            variance += outside * (GRADIENT_SHARE * at_data * reach) ** 2
    return variance


def _between_priors(measurement: Measurement, image: Array) -> Array:
    """A variance under which a membrane is plausible too: a lake's surface is flat, whatever its shore suggests."""
    boundary = Concept(image, Laplacians(1.0 * ~measurement.holes))
    membrane = minimise([boundary, Concept(0.0, Laplacians(0.0, 1e-3))], image, TOLERANCE).x
    return np.asarray((MEMBRANE_SHARE * (image - membrane)) ** 2, "f4")


def _fit(usual: Array, predictors: Array, squares: Array, noise: Array) -> Array:
    """Return the MAP weights w ≥ 0 for errors of variance wᵀpredictors + noise, raised if the bars cover too few.

    Where noise hides the errors, the validation pixels say little, and the weights stay near the usual ones.
    """
    weights = squares.mean() / (predictors.mean(1) + 1e-30) / len(predictors) + 1e-12
    for _ in range(FIT_ITERATIONS):
        total = weights @ predictors + SURE_NOISE * noise + 1e-20
        # These are the two terms of the log likelihood's gradient, which balance at its maximum.
        upward, downward = predictors @ (squares / total**2), predictors @ (1 / total)
        weights *= np.sqrt((upward + USUAL_WORTH * usual / weights**2) / (downward + USUAL_WORTH / weights))
    needed = (squares / Z95**2 - noise) / (weights @ predictors + 1e-20)
    return np.asarray(weights * np.clip(np.quantile(needed, MIN_COVERAGE), 1, 2))


@dataclass(frozen=True, eq=False)
class Calibration:
    growth: Array  # the variogram, (channels, lags)
    near: Array  # weights of all cues, (channels, cues), for pixels near the data
    far: Array  # weights of the first two, for the inside of wide holes

    @classmethod
    def fit(cls, sample: Measurement, validation: Validation, solution: Solution) -> "Calibration":
        """Fit to the errors of a `solution` that did not see the validation pixels."""
        growth, held = variogram(solution.image), validation.held
        if not held.any():
            return cls(growth, *np.ones((2, len(growth), 2)))
        factors, planes = zip(*_cues(sample.without(held), solution, growth))
        predictors = np.array([each[:, held] for each in planes], "f8").swapaxes(0, 1)
        squares, noise = (sample.values - solution.image)[:, held].astype("f8") ** 2, sample.scatter[:, held]

        def fitted(usual: Sequence[float]) -> Array:
            channels = zip(predictors[:, : len(usual)], squares, noise)
            return np.array([_fit(np.array(usual), *channel) for channel in channels])

        far = fitted(USUAL_ALONE)
        near = fitted(factors) if len(factors) > 2 else far
        if validation.in_pieces:  # A few pieces do not tell many weights apart.
            near = (near + np.pad(far, [(0, 0), (0, near.shape[1] - far.shape[1])])) / 2
        return cls(growth, near, far)

    def without_experts(self) -> "Calibration":
        """Return the calibration for gaps in which no expert gives a cue."""
        return Calibration(self.growth, self.far, self.far)

    def variance(self, measurement: Measurement, solution: Solution) -> Array:
        """Return the estimate's variance at each pixel, before that pixel's own sample is counted."""
        planes = [plane for _, plane in _cues(measurement, solution, self.growth)]
        near, far = (
            sum(weight[:, None, None].astype("f4") * plane for weight, plane in zip(weights.T, planes))
            for weights in (self.near, self.far)
        )
        support = measurement.nearness
        answers = solution.answers.values()
        far = next((each.deep_variance for each in answers if each.deep_variance is not None), far)
        variance = np.maximum(support * near + (1 - support) * far, _hidden_edges(measurement, solution.image))
        variance = np.maximum(variance, _beyond_the_data(measurement, solution.image))
        if measurement.holes.any() and not any(each.is_guided for each in answers):
            variance = np.maximum(variance, _between_priors(measurement, solution.image))
        # Where known pixels are kept, their noise is part of the picture, and no fill restores it.
        most = GRAIN * np.array(measurement.contrast) if measurement.wanted is None else np.inf
        variance += np.minimum(measurement.noise, most)[:, None, None] ** 2
        for answer in answers:
            for window, weight, own in answer.local_variances:
                variance[:, *window] += weight * (own - variance[:, *window])
            if answer.mean is not None:  # The truth lies about that mean, and not about the invented detail.
                variance += answer.marks["textured"] * (solution.image - answer.mean) ** 2
        return np.asarray(variance)
