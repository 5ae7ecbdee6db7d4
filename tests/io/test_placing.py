"""A georeferenced mask, area, noise map or reference lies where it says."""

import numpy as np
import pytest
import rasterio
import rasterio.warp
import tifffile
from helpers import HOLE, PLACE, RAMP, field, geotiff, rms, with_hole

FAST = ("--quality", "fast")
STAINED = RAMP + 50 * HOLE


def moved(columns, rows, scale=1):
    return rasterio.Affine(10 * scale, 0, 5e5 + 10 * columns, 0, -10 * scale, 4e6 - 10 * rows)


@pytest.mark.parametrize(
    ("mask", "transform"),
    [
        (np.roll(HOLE, (3, -9), (0, 1)), moved(9, -3)),
        (HOLE[10:30, 20:40], moved(20, 10)),
        (HOLE.repeat(3, 0).repeat(3, 1), moved(0, 0, 1 / 3)),
    ],
)
def test_a_mask_of_another_extent_or_pixel_size(cli, mask, transform):
    geotiff("in.tif", STAINED).close()
    geotiff("mask.tif", mask.astype("u1"), transform=transform).close()
    cli("fill", "in.tif", "--mask", "mask.tif", "-o", "out.tif", "--save-mask", "used.tif", *FAST)
    np.testing.assert_array_equal(tifffile.imread("used.tif") > 0, HOLE)


def test_longitudes_from_0_and_from_minus_180(cli):
    for name, values, west in (("in.tif", STAINED, 0), ("mask.tif", np.roll(HOLE, 32, 1).astype("u1"), -180)):
        geotiff(name, values, crs="EPSG:4326", transform=rasterio.Affine(360 / 64, 0, west, 0, -3.75, 90)).close()
    cli("fill", "in.tif", "--mask", "mask.tif", "-o", "out.tif", "--save-mask", "used.tif", *FAST)
    np.testing.assert_array_equal(tifffile.imread("used.tif") > 0, HOLE)


def test_an_area_in_another_coordinate_system(cli):
    geotiff("in.tif", np.where(HOLE, np.nan, RAMP)).close()
    (east,), (north,) = rasterio.warp.transform(PLACE["crs"], "EPSG:4326", [5e5 + 300], [4e6])
    place = {"crs": "EPSG:4326", "transform": rasterio.Affine(0.01, 0, east - 0.04, 0, -0.01, north + 0.02)}
    geotiff("west.tif", np.ones((4, 4), "u1"), **place).close()
    cli("fill", "in.tif", "--within", "west.tif", "-o", "out.tif", *FAST)
    np.testing.assert_array_equal(np.isnan(tifffile.imread("out.tif")), HOLE & (np.arange(64) >= 30))


def test_a_mask_that_lies_elsewhere_is_named(cli):
    geotiff("in.tif", STAINED).close()
    geotiff("same.tif", HOLE.astype("u1"), transform=moved(900, 0)).close()
    geotiff("small.tif", HOLE[:30].astype("u1"), transform=moved(900, 0)).close()
    assert "same.tif does not overlap" in cli("fill", "in.tif", "--mask", "same.tif", "-o", "a.tif", *FAST).output
    assert "do not overlap" in cli("fill", "in.tif", "--mask", "small.tif", "-o", "b.tif", status=2).output


@pytest.mark.parametrize("quality", ["fast", "balanced"])
def test_a_void_is_filled_from_a_coarser_elevation_model(cli, quality):
    ground = field((240, 240), 4).astype("f4")
    truth = ground[50:146, 81:177]
    geotiff("in.tif", with_hole(truth, 30, 30, 36, 30)).close()
    geotiff("coarse.tif", ground.reshape(80, 3, 80, 3).mean((1, 3)) + 12, transform=moved(-81, -50, 3)).close()
    cli("fill", "in.tif", "--reference", "coarse.tif", "-o", "guided.tif", "--quality", quality)
    cli("fill", "in.tif", "-o", "alone.tif", *FAST)
    assert rms(tifffile.imread("guided.tif"), truth) < 0.2 * rms(tifffile.imread("alone.tif"), truth)
