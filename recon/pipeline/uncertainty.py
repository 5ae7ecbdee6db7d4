"""Error bars: a sum of cues to the error, weighed by their fit to the held-back pixels."""

from dataclasses import dataclass

import numpy as np

from recon.common import Array
from recon.priors.expert import Estimate, near_data
from recon.priors.filters import blur
from recon.priors.observations import Observations

LAGS = (1, 2, 4, 8, 16, 32, 64)
Z95 = 1.96
USUAL = {2: (0.01, 1.0), 6: (0.002, 0.02, 0.35, 0.2, 0.4, 2.0)}  # weights that fit photographs, by the count of cues
SURE_NOISE = 0.94  # of the noise variance, which may be read a little high; narrow bars mislead more than wide ones
USUAL_WORTH = 4  # held-back pixels
LEAST_PAIRS = 0.12  # share of adjacent pixels that are both observed, from which the slope around a gap is known
STEEPER = 8.0  # times the squared slope around a gap, from which the slope inside is taken for an edge
EDGE_SHARE = 1 / 3  # of a step's square: a ramp's mean squared error if the step lies at its end, as in a shadow
LEAST_COVERAGE = 0.94  # of the held-back errors by their 95% bars


def variogram(image: Array) -> Array:
    """Half the mean squared difference at each of `LAGS`, never falling: (channels, lags)."""
    halves = np.zeros((len(image), len(LAGS)))
    for index, lag in enumerate(LAGS):
        steps = [image[:, lag::3, ::3] - image[:, :-lag:3, ::3], image[:, ::3, lag::3] - image[:, ::3, :-lag:3]]
        squares = np.concatenate([np.square(each).reshape(len(image), -1) for each in steps], axis=1)
        halves[:, index] = squares.mean(1) / 2 if squares.size else 0
    return np.asarray(np.maximum.accumulate(halves, axis=1) + 1e-12)


def cues(observations: Observations, image: Array, growth: Array, estimates: dict[str, Estimate]) -> list[Array]:
    """Variances, each (channels, height, width), that the error may be proportional to.

    The first two hold everywhere: the variogram at the distance from the data, by itself and times the
    roughness nearby. If the patch mixture was consulted, there follow its posterior variance, its disagreement
    with the image, that variance again where the image has edges, and the spread of the self-similar patches.
    """
    distance = np.maximum(observations.distance, 1)
    far = [np.append(each, max(each[-1], 2 * min(4 * each[-1], 1))) for each in growth]
    away = np.stack([np.interp(distance, (*LAGS, 8 * LAGS[-1]), each).astype("f4") for each in far])
    down, across = (np.diff(image, axis=axis, append=image.take([-1], axis)) for axis in (1, 2))
    steps = (down**2 + across**2) / 4
    near = np.broadcast_to(near_data(observations), distance.shape)
    unit = growth[:, :1, None].astype("f4")
    roughness = (blur(steps * near, 2) / unit + 0.02) / (blur(near, 2) + 0.02)
    found = [away, away * roughness ** (1 / (1 + distance / 8))]
    if (patches := estimates.get("patches")) and (posterior := patches.variance) is not None:
        spread = estimates["similar"].variance if "similar" in estimates else None
        found += [posterior, blur((image - patches.mean) ** 2, 1.5), np.sqrt(posterior * blur(steps, 1))]
        found.append(np.zeros_like(posterior) if spread is None else blur(spread, 0.7))
    return found


def hidden_edges(observations: Observations, image: Array) -> "Array | float":
    """The variance from not knowing where in a gap an edge lies, which the data on either side do not show.

    Depth sensors lose just the pixels along edges, so held-back pixels cannot tell of this. It is judged by how
    much steeper the fill is than the observed pixels around it, where enough of those are adjacent.
    """
    known, excess = observations.known, np.zeros(image.shape, "f4")
    for axis in (-2, -1):
        pairs = known & np.roll(known, -1, axis)
        if pairs.mean() < LEAST_PAIRS / 2:
            return 0.0
        squares, share = np.diff(image, axis=axis, append=image.take([-1], axis)) ** 2, blur(pairs, 2)
        inside = blur(squares * ~pairs, 1) / (blur(~pairs, 1) + 0.01)
        outside = blur(squares * pairs, 2) / (share + 1e-6)
        excess += np.maximum(inside - STEEPER * outside, 0) * np.clip(share / LEAST_PAIRS - 1, 0, 1)
    return np.asarray(EDGE_SHARE * excess * (2 * observations.distance + 1) ** 2 * ~known)


def _fit(signs: Array, squares: Array, noise: Array) -> Array:
    """The most probable weights w ≥ 0 for errors of variance wᵀsigns + noise, raised if they cover too few.

    Where noise hides the errors, the held-back pixels say little, and the weights stay near the usual ones.
    """
    weights, usual = squares.mean() / (signs.mean(1) + 1e-30) / len(signs) + 1e-12, np.array(USUAL[len(signs)])
    for _ in range(80):
        total = weights @ signs + SURE_NOISE * noise + 1e-20
        pull, push = signs @ (squares / total**2), signs @ (1 / total)
        weights *= np.sqrt((pull + USUAL_WORTH * usual / weights**2) / (push + USUAL_WORTH / weights))
    needed = (squares / Z95**2 - noise) / (weights @ signs + 1e-20)
    return np.asarray(weights * np.clip(np.quantile(needed, LEAST_COVERAGE), 1, 2))


@dataclass(frozen=True, eq=False)
class Calibration:
    growth: Array  # the variogram, (channels, lags)
    near: Array  # weights of all cues, (channels, cues), for pixels near the data
    far: Array  # weights of the first two, for the inside of wide holes

    @classmethod
    def untested(cls, growth: Array) -> "Calibration":
        weights = np.ones((len(growth), 2))
        return cls(growth, weights, weights)

    @classmethod
    def fit(cls, growth: Array, signs: Array, errors: Array, noise: Array) -> "Calibration":
        """`signs` is (cues, channels, held); `errors` and the variance `noise` are (channels, held)."""
        near, far = (
            np.array([_fit(each[:, c].astype("f8"), errors[c] ** 2, noise[c]) for c in range(len(errors))])
            for each in (signs, signs[:2])
        )
        return cls(growth, near, far)

    def variance(self, observations: Observations, signs: list[Array]) -> Array:
        """Of the estimate at each pixel, before that pixel's own sample is counted."""
        near, far = (
            sum(weight[:, None, None].astype("f4") * sign for weight, sign in zip(weights.T, signs))
            for weights in (self.near, self.far)
        )
        support = near_data(observations)
        return np.asarray(support * near + (1 - support) * far)
