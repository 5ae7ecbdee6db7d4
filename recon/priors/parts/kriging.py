"""One channel of a part as a Gaussian process, conditioned on its points (Eq. 59, 60).

Its covariance is a² (modes modesᵀ) ∘ taper + b² residual, where `kernels` is the pair (taper, residual).
"""

import itertools

import numpy as np
from scipy import linalg

from recon.common import Array

SHAPES = (0.03, 0.12, 0.35, 0.6, 1.0, 1.6)  # amplitudes tried for the modes, in gains
RESIDUALS = (0.004, 0.015, 0.04, 0.08, 0.16, 0.3, 0.6)  # and for the residual


class Kriging:
    """Brightness is free, the gain is about `gain`, and the points `tuning` choose a and b."""

    def __init__(
        self,
        means: Array,
        modes: Array,
        kernels: tuple[Array, Array],
        y: Array,
        noise: Array,
        gain: float,
        tuning: Array,
    ) -> None:
        shape, few = (modes @ modes.T) * kernels[0], np.ix_(tuning, tuning)
        trials = [(a * gain, b * gain) for a, b in itertools.product(SHAPES, RESIDUALS)]
        small = (shape[few], kernels[1][few], means[tuning], y[tuning], noise[tuning], gain)
        at, scores = trials.index((gain, 0.08 * gain)), dict[int, float]()
        while True:  # climb on the grid of amplitudes
            around = [at + step for step in (0, 1, -1, len(RESIDUALS), -len(RESIDUALS)) if 0 <= at + step < len(trials)]
            scores |= {i: self._solve(trials[i], *small).max() for i in around if i not in scores}
            if (best := max(around, key=scores.__getitem__)) == at:
                break
            at = best
        self.modes, self.amplitudes = modes, np.square(trials[at], dtype="f4")
        self.log_likelihood = self._solve(trials[at], shape, kernels[1], means, y, noise, gain)

    def _solve(
        self,
        sizes: tuple[float, float],
        shape: Array,
        residual: Array,
        means: Array,
        y: Array,
        noise: Array,
        gain: float,
    ) -> Array:
        """Each variant's log likelihood. The factor, trends and pulls of the last call are kept."""
        covariance = np.float32(sizes[0] ** 2) * shape + np.float32(sizes[1] ** 2) * residual
        covariance.flat[:: len(y) + 1] += noise + 1e-4 * covariance.diagonal()
        self.factor = linalg.cholesky(covariance.T, lower=True, overwrite_a=True, check_finite=False)
        white = self._whiten(np.column_stack([y, np.ones(len(y)), means])).astype("f8")
        self.trends, self.pulls, scores = [], [], []
        for variant in range(means.shape[1]):
            design, precision = white[:, (1, 2 + variant)], np.array([1e-4, 1 / gain**2])
            normal = design.T @ design + np.diag(precision)
            trend = np.linalg.solve(normal, design.T @ white[:, 0] + precision * (0, gain))
            left = white[:, 0] - design @ trend
            scores.append(-(left @ left + precision @ (trend - (0, gain)) ** 2 + np.linalg.slogdet(normal)[1]) / 2)
            self.trends.append(trend)
            self.pulls.append(left)
        return np.asarray(np.array(scores) - np.log(self.factor.diagonal()).sum())

    def _whiten(self, columns: Array, back: bool = False) -> Array:
        return np.asarray(
            linalg.solve_triangular(self.factor, columns.astype("f4"), trans=back, lower=True, check_finite=False)
        )

    def _across(self, modes: Array, kernels: tuple[Array, Array]) -> Array:
        return np.asarray((self.amplitudes[0] * modes) @ self.modes.T * kernels[0] + self.amplitudes[1] * kernels[1])

    def mean(self, means: Array, modes: Array, kernels: tuple[Array, Array]) -> Array:
        """(places, variants)."""
        level, gain = np.transpose(self.trends)
        return np.asarray(
            level + gain * means + self._across(modes, kernels) @ self._whiten(np.transpose(self.pulls), back=True)
        )

    def variance(self, modes: Array, kernels: tuple[Array, Array]) -> Array:
        prior = self.amplitudes[0] * np.sum(modes**2, axis=1) + self.amplitudes[1]
        return np.asarray(
            np.maximum(prior - np.sum(self._whiten(self._across(modes, kernels).T) ** 2, axis=0), 1e-3 * prior)
        )
