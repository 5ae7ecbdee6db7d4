import numpy as np
from helpers import camera, observe, thin, with_hole

from recon.concepts import anneal
from recon.priors.expert import Estimate, near_data
from recon.priors.panel import Panel, Settled
from recon.priors.smooth import Smooth


def solved(seen, estimate):
    return next(anneal(Panel(seen, Smooth((0, 0.01, 0.1)), [(1.0, Settled(estimate))]), seen.values, tolerance=1e-5)).h


def test_the_coupling_loses_nothing_where_support_is_full():
    truth, seen = (camera()[None] - 128) / 50, observe(with_hole(thin(camera(), 0.3, 10), 30, 30, 40, 40), 10)
    support = near_data(seen)
    assert np.abs(solved(seen, Estimate(truth, support)) - truth)[0, support == 1].max() < 0.002


def test_the_laplacian_carries_the_fill_where_support_is_gone():
    ramp = np.add.outer(np.arange(60.0), np.arange(60.0)) + 70
    seen = observe(with_hole(ramp, 10, 10, 40, 40))
    wild = np.where(near_data(seen) > 0, (ramp - 128) / 50, 100)[None]
    np.testing.assert_allclose(solved(seen, Estimate(wild, near_data(seen)))[0] * 50 + 128, ramp, atol=0.25)
