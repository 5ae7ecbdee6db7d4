"""A georeferenced mask, area, noise map or reference lies where it says."""

from pathlib import Path

import netCDF4
import numpy as np
import pyproj
import pytest
import rasterio
import rasterio.warp
import tifffile
from helpers import COLUMNS, HOLE, PLACE, RAMP, field, geotiff, netcdf, rms, with_hole
from rasterio.transform import from_origin

from recon.grids.masked import MaskedImage
from recon.io import formats
from recon.io.masks import Mask
from recon.io.placing import placed
from recon.io.raster import EVERYTHING, Limits, Metadata, Raster

FAST = ("--quality", "fast")
STAINED = RAMP + 50 * HOLE


def moved(columns, rows, scale=1):
    return rasterio.Affine(10 * scale, 0, 5e5 + 10 * columns, 0, -10 * scale, 4e6 - 10 * rows)


@pytest.mark.parametrize(
    ("mask", "transform"),
    [
        (np.roll(HOLE, (3, -9), (0, 1)), moved(9, -3)),
        (HOLE[10:30, 20:40], moved(20, 10)),
        (HOLE[17:24, 26:35], moved(26, 17)),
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


def test_a_mercator_mask_reaches_past_180_degrees(cli):
    geotiff("in.tif", STAINED, crs="EPSG:4326", transform=from_origin(177, 2.4, 0.1, 0.1)).close()
    degree = 6378137 * np.pi / 180
    place = from_origin(177 * degree, 2.4 * degree, 0.1 * degree, 0.1 * degree)
    geotiff("mask.tif", HOLE.astype("u1"), crs="EPSG:3857", transform=place).close()
    cli("fill", "in.tif", "--mask", "mask.tif", "-o", "out.tif", "--save-mask", "used.tif", *FAST)
    assert HOLE[:, :30].any() and HOLE[:, 30:].any()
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


def marks(name, invert=False, image="in.tif", page=0):
    return Mask(Path(name), invert, formats.read(Path(image)), Path(image), Limits()).marks(page, EVERYTHING)


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize("kind", ["255", "-9999", "NaN", "mask band", "palette", "finer", "NetCDF"])
def test_the_nodata_of_a_mask_marks_nothing(cli, kind, invert):
    geotiff("in.tif", RAMP).close()
    void, name = COLUMNS > 50, "mask.nc" if kind == "NetCDF" else "mask.tif"
    values = np.where(void, 255, HOLE).astype("u1")
    if kind == "NetCDF":
        netcdf(name, np.where(void, np.nan, HOLE), latitudes=-0.25)
        netcdf("in.nc", RAMP, latitudes=-0.25)
    elif kind == "finer":
        geotiff(name, values.repeat(2, 0).repeat(2, 1), nodata=255, transform=moved(0, 0, 0.5)).close()
    elif kind in ("NaN", "-9999"):
        geotiff(name, np.where(void, float(kind), HOLE), nodata=None if kind == "NaN" else -9999).close()
    else:
        with geotiff(name, values, nodata=None if kind == "mask band" else 255) as file:
            if kind == "mask band":
                file.write_mask(~void)
            if kind == "palette":
                file.write_colormap(1, {0: (0, 0, 0), 1: (255, 0, 0), 255: (255, 255, 255)})
    found = marks(name, invert, "in.nc" if kind == "NetCDF" else "in.tif")
    np.testing.assert_array_equal(found, (invert != HOLE) & ~void)


def test_the_nodata_of_an_area_lies_outside_it(cli):
    geotiff("in.tif", np.where(HOLE | (COLUMNS > 55), np.nan, RAMP)).close()
    geotiff("area.tif", np.where(COLUMNS < 45, 1, 255).astype("u1"), nodata=255).close()
    cli("fill", "in.tif", "--within", "area.tif", "-o", "out.tif", *FAST)
    np.testing.assert_array_equal(np.isnan(tifffile.imread("out.tif")), COLUMNS > 55)


def test_a_mask_whose_only_marks_are_its_nodata_is_named(cli):
    geotiff("in.tif", STAINED).close()
    geotiff("mask.tif", (~HOLE).astype("u1"), nodata=0).close()
    assert "own nodata" in cli("fill", "in.tif", "--mask", "mask.tif", "--invert-mask", "-o", "out.tif").output


GRIDS = {  # Each has a system, a transform and a shape.
    "world": ("EPSG:4326", from_origin(-180, 90, 1, 1), (180, 360)),
    "world from 0": ("EPSG:4326", from_origin(-0.75, 90.75, 1.5, 1.5), (121, 240)),
    "arctic": ("EPSG:3413", from_origin(-3850e3, 5850e3, 50e3, 50e3), (224, 152)),
    "antarctic": ("EPSG:3031", from_origin(-2525e3, 2525e3, 50e3, 50e3), (101, 101)),
    "utm": ("EPSG:32633", from_origin(2e5, 8.2e6, 3e3, 3e3), (200, 200)),
    "date line": ("EPSG:32660", from_origin(4e5, 7.5e6, 4e3, 4e3), (100, 150)),
    "disk": ("+proj=geos +h=35785831 +lon_0=140 +ellps=WGS84", from_origin(-5.6e6, 5.6e6, 7e4, 7e4), (160, 160)),
    "round disk": ("+proj=geos +h=35785831 +R=6371000", from_origin(-5.6e6, 5.6e6, 7e4, 7e4), (160, 160)),
}


def on_grid(name):
    """Return a raster whose three channels say where on the unit sphere each pixel lies."""
    crs, transform, shape = GRIDS[name]
    rows, columns = np.indices(shape) + 0.5
    x, y = transform.c + transform.a * columns, transform.f + transform.e * rows
    east, north = np.radians(pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(x, y))
    with np.errstate(invalid="ignore"):
        points = np.dstack([np.cos(east) * np.cos(north), np.sin(east) * np.cos(north), np.sin(north)])
    return Raster([points], metadata=Metadata(georeferencing={"crs": crs, "transform": transform[:6]}))


def laid(source, target, smooth=False):
    raster = on_grid(source)
    found = placed(Path(source), [MaskedImage(raster.pages[0])], raster, on_grid(target), smooth, Limits())
    return found and found[0].pixels


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("source", ["world", "world from 0"])
@pytest.mark.parametrize("target", GRIDS)
def test_a_world_map_covers_any_grid(monkeypatch, source, target, smooth):
    monkeypatch.setattr("recon.io.placing.PIECE_VALUES", 30_000)
    np.testing.assert_allclose(laid(source, target, smooth), on_grid(target).pages[0], atol=0.02)


@pytest.mark.parametrize("source", list(GRIDS)[2:])
def test_any_grid_lies_at_its_own_place_on_a_world_map(source):
    found, world = laid(source, "world"), on_grid("world").pages[0]
    covered, own = np.isfinite(found).all(2), on_grid(source).pages[0]
    assert np.abs(found - world)[covered].max() < 0.15  # A pixel at a disk's edge is that long.
    middle = own[len(own) // 2, own.shape[1] // 2]
    assert covered[world @ middle > np.cos(np.radians(1.5))].all()


def test_the_two_poles_do_not_overlap():
    assert laid("arctic", "antarctic") is None


def test_a_local_system_is_the_images_and_another_planet_is_refused(cli):
    geotiff("in.tif", STAINED).close()
    local = 'LOCAL_CS["site",UNIT["metre",1]]'
    geotiff("local.tif", HOLE[10:, 20:].astype("u1"), crs=local, transform=moved(20, 10)).close()
    np.testing.assert_array_equal(marks("local.tif"), HOLE)
    geotiff("mars.tif", HOLE.astype("u1"), crs="+proj=eqc +R=3396190").close()
    assert "no conversion" in cli("fill", "in.tif", "--mask", "mars.tif", "-o", "out.tif", status=2).output


def test_uneven_latitudes_place_a_mask(cli):
    latitudes = np.degrees(np.arctan(np.sinh(np.linspace(0.3, 1.5, 48))))
    for name, values, own in (("in.nc", STAINED, latitudes), ("mask.nc", HOLE[:9:-1] * 1.0, latitudes[:9:-1])):
        netcdf(name, values)
        with netCDF4.Dataset(name, "r+") as file:
            file["lat"][:] = own
    np.testing.assert_array_equal(marks("mask.nc", image="in.nc"), HOLE)
    geotiff("north.tif", np.ones((4, 36), "u1"), crs="EPSG:4326", transform=from_origin(-180, 90, 10, 10)).close()
    np.testing.assert_array_equal(marks("north.tif", image="in.nc")[:, 0], latitudes > 50)


def test_each_page_meets_the_mask_at_its_own_place(cli):
    geotiff("in.tif", RAMP).close()
    geotiff("in.tif", RAMP, transform=moved(7, 0), append_subdataset="yes").close()
    geotiff("mask.tif", HOLE.astype("u1")).close()
    np.testing.assert_array_equal([marks("mask.tif", page=page) for page in (0, 1)], [HOLE, np.roll(HOLE, -7, 1)])


@pytest.mark.parametrize("tags", [[], [(42113, "s", 0, "nan", False)], [(33550, "d", 3, (10, 10, 0), False)]])
@pytest.mark.parametrize("name", ["in.tif", "in.tif[2]"])
def test_a_prj_file_counts_for_every_page(cli, tags, name):
    pages = np.stack([np.where(HOLE, np.nan, RAMP)] * 2)
    if tags and tags[0][0] == 33550:
        tags = [*tags, (33922, "d", 6, (0, 0, 0, 5e5, 4e6, 0), False)]
    else:
        Path("in.tfw").write_text("10\n0\n0\n-10\n500005\n3999995\n")
    tifffile.imwrite("in.tif", pages, photometric="minisblack", metadata=None, extratags=tags)
    Path("in.prj").write_text(rasterio.CRS.from_epsg(32633).to_wkt())
    cli("fill", name, "-o", "out.tif", *FAST)
    for page in range(1, 3 if name == "in.tif" else 2):
        with rasterio.open(f"GTIFF_DIR:{page}:out.tif") as result:
            assert (result.crs, result.transform) == (PLACE["crs"], PLACE["transform"])
