import numpy as np

from recon.grids import windows
from recon.grids.atlas import pack
from recon.grids.casting import Storage


def test_a_value_steps_off_nodata_to_the_nearer_side():
    stored, clipped = Storage(np.dtype("u1"), nodata=(5,)).store(np.array([4.8, 5.2, 7.0, 300.0]))
    assert stored.tolist() == [4, 6, 7, 255]
    assert clipped.tolist() == [False, False, False, True]


def test_clusters_are_split_only_by_more_than_the_gap():
    mask = np.array([[1, 0, 0, 1, 0, 0, 0, 1]], bool)
    assert windows.clusters(mask, 2) == [(slice(0, 1), slice(0, 4)), (slice(0, 1), slice(7, 8))]


def test_a_atlas_mirrors_the_image_past_its_border():
    image = np.arange(100).reshape(10, 10)
    corner = slice(-2, 2), slice(-2, 2)
    (atlas,) = pack([corner, (slice(4, 8), slice(4, 8))], (10, 10), 1000)
    mirrored = [1, 0, 0, 1]
    np.testing.assert_array_equal(atlas.of(image)[atlas.place(0, corner)], image[np.ix_(mirrored, mirrored)])
