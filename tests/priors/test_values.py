"""Steps of the priors, each on a small case whose answer is known."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import camera, field, observe, thin

from recon.model.spectrum import has_peaks
from recon.patches import mixture
from recon.priors.similar.prior import Similar
from recon.priors.smooth import Smooth


def test_tension_is_added_only_beyond_the_reach():
    row = np.full((1, 30), np.nan)
    row[0, 0] = 0
    tension = Smooth((0.0, 1.0, 8.0), reach=4).operator(observe(row)).l1
    np.testing.assert_allclose(tension[0, [0, 4, 6, 8, 29]], [1, 1, 2, 3, 3])


def test_a_similar_pass_skips_what_has_settled_unless_it_is_the_last():
    seen = observe(thin(camera(48), 0.2))
    h, changed = seen.rough_fill().astype("f4"), np.zeros(seen.shape)
    changed[:, :16] = 1
    hot, last = (Similar(radius=8).answer(seen, h, beta, changed).image != h for beta in (0.5, 1.0))
    assert hot[..., :12].mean() > 0.9 and not hot[..., 32:].any() and last.mean() > 0.9


def test_waves_are_a_lattice_but_a_picture_on_a_grid_is_not():
    rows, columns = np.indices((64, 64))
    waves = 128 + 50 * np.sin(1.1 * rows + 0.4 * columns)
    assert has_peaks(observe(thin(waves, 0.2))) and not has_peaks(observe(thin(camera(64), 0.2)))
    assert not has_peaks(observe(np.where((rows % 3 == 0) & (columns % 3 == 0), field((64, 64), 5), np.nan)))


def test_the_evidence_of_a_patch_is_a_density():
    """Scaling n values by 3 divides it by 3ⁿ⁻¹, since the brightness is free."""
    patch = observe(thin(camera(12), 0.15), 2)
    tripled = replace(patch, values=3 * patch.values, noise=3 * patch.noise)
    change = mixture.log_evidence(tripled, 0, 3.0) - mixture.log_evidence(patch, 0, 1.0)
    assert change[0] == pytest.approx(-(patch.known.sum() - 1) * np.log(3), abs=0.01)
