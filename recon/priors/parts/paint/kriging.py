"""One channel of a part as a Gaussian process, conditioned on its points (Eq. 59, 60).

y = level + gain · mean + field + noise,   cov(field) = a² (modes modesᵀ) ∘ taper + b² residual
"""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from recon.common import Array

# These constants are empirical, unless their comment gives a source.
SHAPES = (0.03, 0.12, 0.35, 0.6, 1.0, 1.6)  # These values are tried for a, in units of the gain.
RESIDUALS = (0.004, 0.015, 0.04, 0.08, 0.16, 0.3, 0.6)  # These values are tried for b, in the same units.
TUNING_POINTS = 500  # They are chosen on at most this many points.
JITTER = 1e-4  # This fraction of the variance is added to keep the float32 factorisation sound.
LEVEL_PRECISION = 1e-4  # The level's prior has this precision, which leaves it all but free.


@dataclass(frozen=True, eq=False)
class Channel:
    """What is known at n points. The gain is about `gain`, with the relative standard deviation `gain_deviation`."""

    y: Array  # (n,)
    noise: Array  # (n,) variances
    means: Array  # (n, variants)
    modes: Array  # (n, modes)
    taper: Array  # (n, n)
    residual: Array  # (n, n)
    gain: float
    gain_deviation: float = 1.0

    def every(self, step: int) -> "Channel":
        y, noise, means, modes = (each[::step] for each in (self.y, self.noise, self.means, self.modes))
        taper, residual = (np.ascontiguousarray(each[::step, ::step]) for each in (self.taper, self.residual))
        return Channel(y, noise, means, modes, taper, residual, self.gain, self.gain_deviation)


class Kriging:
    """For each variant: its log likelihood, its `trends` (level, gain), and its `dual_weights` C⁻¹(y − trend)."""

    def __init__(self, channel: Channel, a: float, b: float) -> None:
        self.modes, self.a2, self.b2 = channel.modes, np.float32(a**2), np.float32(b**2)
        covariance = self._covariance(channel.modes, channel.taper, channel.residual)
        covariance.flat[:: len(covariance) + 1] += channel.noise + JITTER * covariance.diagonal()
        self.factor = linalg.cholesky(covariance.T, lower=True, overwrite_a=True, check_finite=False)
        y, ones, *means = self._whiten(np.column_stack([channel.y, np.ones(len(channel.y)), channel.means])).T
        usual, precision = (
            np.array([0, channel.gain]),
            np.array([LEVEL_PRECISION, (channel.gain_deviation * channel.gain) ** -2]),
        )
        trends, residuals, energies = [], [], []
        for mean in means:
            design = np.column_stack([ones, mean]).astype("f8")
            normal = design.T @ design + np.diag(precision)
            trends.append(np.linalg.solve(normal, design.T @ y + precision * usual))
            residuals.append(y - design @ trends[-1])
            energies.append(
                residuals[-1] @ residuals[-1] + precision @ (trends[-1] - usual) ** 2 + np.linalg.slogdet(normal)[1]
            )
        self.trends = np.array(trends)
        self.dual_weights = self._whiten(np.transpose(residuals), back=True)
        self.log_likelihood = -np.array(energies) / 2 - np.log(self.factor.diagonal()).sum()

    @classmethod
    def tuned(cls, channel: Channel) -> "Kriging":
        """Condition with the a and b that are likeliest on some of the points, found by hill climbing on their grid."""
        subset = channel.every(-(-len(channel.y) // TUNING_POINTS))
        grid = [(a * channel.gain, b * channel.gain) for a, b in itertools.product(SHAPES, RESIDUALS)]
        at, scores = grid.index((channel.gain, 0.08 * channel.gain)), dict[int, float]()
        while True:
            around = [at + step for step in (0, 1, -1, len(RESIDUALS), -len(RESIDUALS)) if 0 <= at + step < len(grid)]
            scores |= {i: cls(subset, *grid[i]).log_likelihood.max() for i in around if i not in scores}
            if (best := max(around, key=scores.__getitem__)) == at:
                return cls(channel, *grid[at])
            at = best

    def _covariance(self, modes: Array, taper: Array, residual: Array) -> Array:
        covariance: Array = (self.a2 * modes) @ self.modes.T
        covariance *= taper
        covariance += self.b2 * residual
        return covariance

    def _whiten(self, columns: Array, back: bool = False) -> Array:
        white = linalg.solve_triangular(self.factor, columns.astype("f4"), trans=back, lower=True, check_finite=False)
        return np.asarray(white)

    def left_out(self, variant: "int | np.intp") -> Array:
        """Return the error at each point if that one were left out."""
        inverse = linalg.lapack.strtri(np.tril(self.factor), lower=True)[0]
        return np.asarray(self.dual_weights[:, variant] / np.einsum("ij,ij->j", inverse, inverse))

    def variance(self, modes: Array, taper: Array, residual: Array) -> Array:
        """Return the field's variance at m other places, given their modes, and their taper and residual (m, n)."""
        prior = self.a2 * np.sum(modes**2, axis=1) + self.b2
        explained = np.sum(self._whiten(self._covariance(modes, taper, residual).T) ** 2, axis=0)
        return np.asarray(np.maximum(prior - explained, 1e-3 * prior))
