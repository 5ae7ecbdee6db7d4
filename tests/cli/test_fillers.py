"""The refusal of an image with nothing marked names the value that stands in its holes."""

import numpy as np
import pytest
from helpers import field, sample

from recon.io.nodata import guess_nodata
from recon.io.raster import Raster

VISITED = np.random.default_rng(0).random((40, 40)) < 0.3
HEIGHT = field((40, 40))


@pytest.mark.parametrize(
    ("values", "filler"),
    [
        (HEIGHT * 1e-9, 1e-7 / 1.03),
        (-HEIGHT.astype("f4") / 7, -100 / 7),
        (HEIGHT.astype("f2") / 7, 100 / 7),
        (HEIGHT.astype("u1"), 101),
        (HEIGHT.astype("i8") + 2**60, 2**60 + 101),
        (np.dstack([HEIGHT, HEIGHT.T, HEIGHT]).astype("u1"), (101, 90, 80)),
        (np.dstack([HEIGHT, HEIGHT.T, HEIGHT]).astype("f4"), (100 / 1.1, 90.1, 80)),
    ],
)
def test_the_guess_works_as_it_is_printed(cli, values, filler):
    values = values.copy()
    values[~VISITED] = filler
    np.save("in.npy", values)
    guess = cli("fill", "in.npy", "-o", "out.npy", status=2).stderr.split("--nodata ")[1].split()[0].rstrip(".")
    cli("fill", "in.npy", "--nodata", guess, "-o", "out.npy", "--save-mask", "mask.npy", "--quality", "fast")
    np.testing.assert_array_equal(np.load("mask.npy") > 0, np.atleast_3d(values == values[~VISITED][0]).all(2))


def test_a_filler_is_found_anywhere_in_a_large_image():
    values = np.random.default_rng(0).random((2500, 1000, 1), "f4")
    values[-200:] = 0.25
    assert "8% of its pixels are 0.25. Try --nodata 0.25." in guess_nodata(Raster([values]))


def test_a_histogram_s_peak_is_no_filler():
    assert "Try" not in guess_nodata(Raster([sample("coins").astype("u1")[..., None]]))
