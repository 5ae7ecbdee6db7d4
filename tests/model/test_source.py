"""From an image with holes to the measurement that priors see."""

import numpy as np
import pytest
from helpers import field, observe, thin, with_hole
from scipy import ndimage

from recon.grids.masked import MaskedImage
from recon.model.area import Area
from recon.model.bands import Bands
from recon.model.holes import Hole, find_holes
from recon.model.source import Noise, Source


def source_of(pixels, weight=None):
    return Source(Bands.of(MaskedImage(pixels[..., None], weight=weight), [0]), Noise((1.0,), np.zeros(1)))


def test_binning_weighs_the_known_pixels_and_adds_up_their_weights():
    pixels = np.array([[1, 4, np.nan, np.nan, 7], [np.nan, 10, np.nan, np.nan, 9]])
    source = source_of(pixels, weight=np.array([[4.0, 1, 1, 1, 1], [1, 1, 1, 1, 1]]))
    binned = source.binned(2)
    np.testing.assert_array_equal(binned.weight, [[6, 0, 2]])
    np.testing.assert_allclose(source.bands.restore(binned.values)[0, ::2, 0], [3, 8], atol=1e-5)
    assert binned.cell == 2


@pytest.mark.parametrize(("value", "count", "huge"), [(1e7, 1, 1), (1e5, 1, 0), (1e7, 40, 0), (1e37, 40, 40)])
def test_a_few_wild_values_or_many_markers_are_no_measurements(value, count, huge):
    pixels = field((20, 20))
    pixels.flat[:count] = value
    assert source_of(pixels).bands.huge == huge


def test_an_area_leaves_out_holes_at_the_border_or_pixels_far_from_the_data():
    pixels = with_hole(with_hole(np.ones((12, 12)), 0, 0, 3, 3), 3, 3, 5, 5)  # The holes touch only at a corner.
    image = MaskedImage(pixels[..., None])
    assert np.argwhere(~Area(enclosed=True).of(image, 0)).tolist() == np.argwhere(np.ones((3, 3))).tolist()
    assert np.argwhere(~Area(max_distance=2).of(image, 0)).tolist() == [[0, 0], [5, 5]]


def test_the_distance_to_the_data_is_the_chessboard_distance():
    measurement = observe(thin(field((30, 41)), 0.01))
    np.testing.assert_array_equal(measurement.distance, ndimage.distance_transform_cdt(~measurement.known))


def test_only_wide_holes_are_found():
    pixels = with_hole(with_hole(field((90, 120)), 70, 40, 30, 24), 10, 10, 40, 14)
    assert find_holes(source_of(pixels)) == [Hole((slice(40, 64), slice(70, 100)), 720, 12.0)]
