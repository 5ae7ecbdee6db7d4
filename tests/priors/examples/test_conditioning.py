"""A patch's posterior mean against the dense formula."""

import numpy as np
import pytest

from recon.priors.examples import gaussian
from recon.priors.examples.bank import Points

SIDE = 6


def dense_posterior(windows, weights, pixels, values, noise, has_mean):
    """μ + C[:, o] (C[o, o] + N)⁻¹ (y − μ[o]), where each window has the mean 0 over the observed pixels o."""
    windows = windows - windows[:, pixels].mean(1, keepdims=True)
    mean = weights @ windows
    gain, deviation = (1, gaussian.GAIN_DEVIATION) if has_mean else (0, 1)
    covariance = np.cov(windows.T, aweights=weights, ddof=0) + deviation**2 * np.outer(mean, mean)
    covariance += gaussian.BRIGHTNESS_VARIANCE * (noise.mean() + np.mean(mean[pixels] ** 2))
    prior_mean = gain * mean + values.mean()
    observed = covariance[np.ix_(pixels, pixels)] + np.diag(noise)
    return prior_mean + covariance[:, pixels] @ np.linalg.solve(observed, values - prior_mean[pixels])


@pytest.mark.parametrize("has_mean", [True, False])
def test_conditioning_agrees_with_a_dense_solve(has_mean):
    rng, counts = np.random.default_rng(0), np.array([20, 6, 13])
    windows = (rng.standard_normal((3, 15, SIDE**2)) + rng.standard_normal((3, 1, SIDE**2)) + 2).astype("f4")
    weights = gaussian.weights_of(np.sort(rng.random((3, 15))))
    pixels = np.array([rng.permutation(SIDE**2)[:20] for _ in counts])
    values, noise = rng.normal(5, 1, (3, 20)).astype("f4"), rng.uniform(0.05, 0.3, (3, 20)).astype("f4")
    points = Points(*np.divmod(pixels, SIDE), values, counts)
    found = gaussian.conditioned(windows, weights, points, SIDE, noise, has_mean)
    for patch, count in enumerate(counts):
        own = (each[patch, :count] for each in (pixels, values, noise))
        expected = dense_posterior(windows[patch].astype("f8"), weights[patch], *own, has_mean)
        np.testing.assert_allclose(found[patch], expected, atol=0.02)


def test_better_windows_weigh_more_and_equal_ones_alike():
    falling, equal = gaussian.weights_of(np.array([[1.0, 2, 5], [3, 3, 3]]))
    assert falling.sum() == pytest.approx(1) and falling[0] > falling[1] > falling[2] > 0
    np.testing.assert_allclose(equal, 1 / 3, rtol=1e-6)
