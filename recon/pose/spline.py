"""The thin-plate spline (Bookstein 1989). SciPy has one too, but importing it takes as long as a small fill."""

import numpy as np

from recon.common import Array


def _design(points: Array, knots: Array) -> Array:
    """Return r² ln r for each point and knot, followed by the columns of a plane."""
    squares = abs(points[:, None] - knots) ** 2
    return np.column_stack([squares * np.log(squares + 1e-300) / 2, np.ones(len(points)), points.real, points.imag])


def thin_plate(knots: Array, values: Array, points: Array, smoothing: float) -> Array:
    """Return, at the `points`, the spline that has about these `values` at the `knots`. Places are complex."""
    count, design = len(knots), _design(knots, knots)
    system = np.vstack([design + smoothing * np.eye(*design.shape), np.pad(design[:, count:].T, [(0, 0), (0, 3)])])
    coefficients = np.linalg.solve(system, np.pad(values, (0, 3)))
    return np.asarray(_design(points.ravel(), knots) @ coefficients).reshape(points.shape)
