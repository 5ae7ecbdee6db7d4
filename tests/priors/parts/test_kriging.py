"""A part's posterior against the dense formulas (Eq. 59, 60)."""

from dataclasses import replace

import numpy as np
from helpers import field, observe, thin
from scipy.stats import multivariate_normal

from recon.grids.windows import whole
from recon.pose.pose import Pose, PosePrior
from recon.priors.parts.find.fit import Fit
from recon.priors.parts.find.instance import Instance
from recon.priors.parts.learn.examples import learn
from recon.priors.parts.library import Example, Part
from recon.priors.parts.paint import kriging
from recon.priors.parts.paint import painting as paint

rng = np.random.default_rng(0)


def test_kriging_is_the_dense_gaussian_process():
    places, modes, means = rng.random(50), rng.standard_normal((50, 4)), rng.standard_normal((50, 2))
    taper, residual = np.exp(-(np.subtract.outer(places, places) ** 2)), np.exp(-5 * abs(places[:, None] - places))
    y, noise, gain, old, new = rng.standard_normal(40), np.full(40, 0.1), 1.5, np.s_[:40], np.s_[40:]
    found = kriging.Kriging(
        kriging.Channel(y, noise, means[old], modes[old], taper[old, old], residual[old, old], gain), 0.6, 0.3
    )
    own = 0.6**2 * modes @ modes.T * taper + 0.3**2 * residual
    seen = own[old, old] + np.diag(noise + kriging.JITTER * own.diagonal()[old])
    likelihoods = []
    for variant, mean in enumerate(means.T):
        trend = 1 / kriging.LEVEL_PRECISION + gain**2 * np.outer(mean, mean)
        likelihoods.append(multivariate_normal(gain * mean[old], seen + trend[old, old]).logpdf(y))
        expected = gain * mean[new] + (own + trend)[new, old] @ np.linalg.solve(
            seen + trend[old, old], y - gain * mean[old]
        )
        level, slope = found.trends[variant]
        np.testing.assert_allclose(
            level + slope * mean[new] + own[new, old] @ found.dual_weights[:, variant], expected, atol=1e-3
        )
    np.testing.assert_allclose(np.diff(found.log_likelihood), np.diff(likelihoods), atol=1e-2)
    variance = own[new, new] - own[new, old] @ np.linalg.solve(seen, own[old, new])
    np.testing.assert_allclose(
        found.variance(modes[new], taper[new, old], residual[new, old]), variance.diagonal(), rtol=1e-3
    )


def test_a_painting_is_the_direct_sum_over_its_points(monkeypatch):
    base = field((30, 40), 3)
    model = learn("blob", Part(), [Example((base + field((30, 40), 3, seed) / 2)[..., None]) for seed in range(1, 12)])
    prior, seen = PosePrior(Pose(20, 15, np.log(40))), observe(thin(base + field((30, 40), 3, 99) / 2, 0.15, 2), 2)
    instance, solved, tuned = (
        Instance("blob", model, prior, replace(Fit.blind(model, prior), deviation=0.0), 9.0),
        [],
        kriging.Kriging.tuned,
    )
    monkeypatch.setattr(kriging.Kriging, "tuned", lambda channel: solved.append(tuned(channel)) or solved[-1])
    painted = paint.paint(seen, whole(seen.shape), instance, np.eye(1), 1000).means[0, 0]
    (found,), pixels = solved, prior.centre.to_own(paint.centres(seen.shape)).ravel()
    points, planes = pixels[seen.places], model.blur(model.planes, 40).reshape(len(pixels), -1)
    shape = planes[:, 1:] @ planes[seen.places, 1:].T * paint._taper(model, pixels, points)
    covariance = found.a2 * shape + found.b2 * paint._residual(model, pixels[:, None] - points)
    expected = found.trends[0] @ [np.ones(len(pixels)), planes[:, 0]] + covariance @ found.dual_weights[:, 0]
    assert np.abs(painted - expected.reshape(seen.shape))[2:-2, 2:-2].max() < 0.01 * np.ptp(expected)
