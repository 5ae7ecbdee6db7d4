"""Each filter against SciPy's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from recon.grids import morphology
from recon.model import filters

SHAPES = st.tuples(st.integers(1, 2), st.integers(1, 30), st.integers(1, 30))
BORDERS = [(filters.MIRRORED, "reflect"), (("wrap", "reflect"), ("wrap", "mirror"))]


@given(SHAPES, st.integers(1, 70))
def test_dilating_and_eroding(shape, side):
    mask = np.random.default_rng(side).random(shape) < 0.02
    np.testing.assert_array_equal(morphology.dilate(mask, side), ndimage.maximum_filter(mask, side, axes=(1, 2)))
    np.testing.assert_array_equal(morphology.erode(~mask, side), ndimage.minimum_filter(~mask, side, axes=(1, 2)))


@pytest.mark.parametrize(("borders", "mode"), [*BORDERS, (("constant", "constant"), "constant")])
@given(SHAPES, st.integers(0, 20))
def test_box_mean(borders, mode, shape, reach):
    planes, side = np.random.default_rng(reach).random(shape), 2 * reach + 1
    expected = ndimage.uniform_filter(planes, side, mode=mode, axes=(1, 2))
    np.testing.assert_allclose(filters.box_mean(planes, side, borders), expected, atol=1e-12)


@pytest.mark.parametrize(("borders", "mode"), BORDERS)
@given(SHAPES, st.floats(0.5, 3))
def test_blur(borders, mode, shape, sigma):
    planes = np.random.default_rng(0).random(shape)
    expected = ndimage.gaussian_filter(planes, sigma, mode=mode, truncate=3, axes=(1, 2))
    np.testing.assert_allclose(filters.blur(planes, sigma, borders), expected, atol=1e-6)
