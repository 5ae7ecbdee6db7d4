"""What lies under or in place of a part: a Gaussian field with noise, on a fixed set of points."""

import numpy as np
from scipy.linalg import blas, lapack

from recon.common import Array
from recon.priors.parts.find.points import Points


class Background:
    """y = brightness + s · field. Whitening by the field's covariance also projects the free brightness out."""

    def __init__(self, correlation: Array, noise: float, points: Points) -> None:
        """`noise` is the variance of a usual point, relative to the field's."""
        covariance = correlation.copy()
        covariance.flat[:: len(covariance) + 1] += noise * points.scatter
        self.factor = lapack.spotrf(covariance.T, lower=True, overwrite_a=True, clean=False)[0]
        constant = blas.strsv(self.factor, np.ones(len(covariance), "f4"), lower=True)
        self.level = constant / np.linalg.norm(constant)
        self.normaliser = -float(np.log(self.factor.diagonal()).sum() + np.log(np.linalg.norm(constant)))
        self.degrees_of_freedom = len(covariance) - 1  # The brightness takes one degree of freedom.
        self.y = self.whiten((points.values[0] - points.values[0].mean())[:, None])[:, 0]
        self.energy = float(self.y @ self.y) + 1e-12

    def whiten(self, columns: Array) -> Array:
        white = blas.strsm(1.0, self.factor, columns.astype("f4"), lower=True)
        return np.asarray(white - self.level[:, None] * (self.level @ white), "f8")

    @property
    def log_likelihood(self) -> float:
        """The log likelihood of the points under the field alone, with s at its best."""
        return float(
            self.normaliser - self.degrees_of_freedom * (np.log(self.energy / self.degrees_of_freedom) + 1) / 2
        )


def unevenness(innovations: Array, nearness: Array) -> float:
    """Return the nats gained if each whitened value is heavy-tailed, with the variance of earlier ones near it.

    Real pictures mix smooth and textured regions. Without this term, any part that does too would be found in them.
    `nearness` is lower triangular.
    """
    squares = (innovations**2 / (np.mean(innovations**2) + 1e-30)).astype("f4")
    variances = 0.8 * (nearness @ squares + 0.1) / (nearness.sum(1) + 0.1) + 1e-3
    # This is the log density of Student's t with 4 degrees of freedom.
    student = np.log(3 / 8) - np.log(variances) / 2 - 2.5 * np.log1p(squares / (4 * variances))
    gaussian = -len(squares) * np.log(2 * np.pi * np.e) / 2
    return max(float(student.sum() - gaussian), 0.0)
