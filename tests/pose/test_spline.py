import numpy as np
from scipy.interpolate import RBFInterpolator

from recon.pose.spline import thin_plate


def test_the_spline_is_scipys():
    knots, values, points = np.random.default_rng(0).normal(size=(3, 30, 2))
    expected = RBFInterpolator(knots, values, smoothing=0.5)(points) @ (1, 1j)
    np.testing.assert_allclose(thin_plate(knots @ (1, 1j), values @ (1, 1j), points @ (1, 1j), 0.5), expected)
