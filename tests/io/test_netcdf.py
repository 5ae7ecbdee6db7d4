from pathlib import Path

import netCDF4
import numpy as np
import pytest
import rasterio
import rasterio.warp
from helpers import HOLE, HOLED, RAMP, geotiff, netcdf

FAST = ("--quality", "fast")
PACKED = {"dtype": "i2", "scale_factor": np.float32(0.01), "add_offset": np.float32(150), "_FillValue": -32768}


def values(name, variable="sst", stored=False):
    with netCDF4.Dataset(name) as file:
        file.set_auto_maskandscale(not stored)
        return file[variable][:]


@pytest.mark.parametrize("kind", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_DATA", "NETCDF4"])
@pytest.mark.parametrize(
    "packing", [PACKED, {"missing_value": np.float32(-999)}, {}], ids=["packed", "marked", "plain"]
)
def test_the_variable_is_filled_and_all_else_kept(cli, kind, packing):
    netcdf("in.nc", np.stack([HOLED, HOLED + 10]), kind, **packing)
    with netCDF4.Dataset("in.nc", "r+") as file:
        file.createVariable("depth", "f4", ("lat", "lon"))[:] = HOLED
        file.title = "Alborán"
    assert "in.nc[sst]" in cli("fill", "in.nc", "-o", "out.nc", status=2).stderr
    assert "Warning" not in cli("fill", "in.nc[SST]", "-o", "out.nc", *FAST).stderr
    np.testing.assert_allclose(values("out.nc").filled(0), [RAMP, RAMP + 10], atol=1)
    np.testing.assert_array_equal(*(values(name, stored=True)[:, ~HOLE] for name in ("in.nc", "out.nc")))
    np.testing.assert_array_equal(values("out.nc", "depth"), HOLED)
    with netCDF4.Dataset("out.nc") as file:
        assert (file.data_model, file.title, file["sst"].units) == (kind, "Alborán", "K")


@pytest.mark.parametrize("step", [0.25, -0.25])
@pytest.mark.parametrize("order", [("lat", "lon"), ("lon", "lat")])
def test_either_order_lands_at_its_place(cli, step, order):
    netcdf("in.nc", RAMP + 500 * HOLE, latitudes=step, order=order)
    north_up = rasterio.Affine(0.25, 0, 19.875, 0, -0.25, 10.125 + max(47 * step, 0))
    geotiff("mask.tif", HOLE[:: -1 if step > 0 else 1].astype("u1"), crs="EPSG:4326", transform=north_up).close()
    cli("fill", "in.nc", "--mask", "mask.tif", "-o", "out.tif", *FAST)
    cli("fill", "in.nc", "--mask", "mask.tif", "-o", "out.nc", *FAST)
    with rasterio.open("out.tif") as result:
        assert result.transform == north_up and result.units == ("K",)
        assert abs(result.read(1)[result.index(20 + 30 / 4, 10 + 20 * step)] - RAMP[20, 30]) < 1
    cli("compare", "out.nc", "out.tif", "--strict")


def test_bounds_survive_the_packing_and_the_land_stays_missing(cli):
    land = np.indices(RAMP.shape)[1] < 9
    netcdf("in.nc", np.where(land, np.nan, HOLED), **PACKED | {"scale_factor": 2.0})
    cli("fill", "in.nc", "-o", "out.nc", "--enclosed", "--bounds", "130.5,137.5", *FAST)
    result = values("out.nc")
    assert np.array_equal(result.mask, land) and (result.min(), result.max()) == (132, 136)


def test_only_netcdf_becomes_netcdf(cli):
    np.save("in.npy", HOLED)
    assert "NetCDF input" in cli("fill", "in.npy", "-o", "out.nc", status=2).stderr and not Path("out.nc").exists()


def raw(values, dimensions="lat lon", kind="NETCDF4", storage=(), **attributes):
    """Write in.nc, whose variable `sst` stores exactly these values, and return it open."""
    file = netCDF4.Dataset("in.nc", "w", format=kind)
    for name, length in zip(dimensions.split(), values.shape):
        file.createDimension(name, length)
        file.createVariable(name, "f8", name)[:] = np.arange(length)
    fill_value = attributes.pop("_FillValue", None)
    variable = file.createVariable("sst", values.dtype, dimensions.split(), fill_value=fill_value, **dict(storage))
    variable[:] = values
    variable.setncatts(attributes)
    return file


TENTHS = {"scale_factor": np.float32(0.1), "add_offset": np.float32(125)}


@pytest.mark.parametrize(
    ("stored", "attributes"),
    [
        (HOLED + np.float32(0.02), {"least_significant_digit": 1}),
        (HOLED + np.float32(0.02), {"storage": {"significant_digits": 3}}),
        (np.where(HOLE, 9999, (RAMP - 125) * 10).astype("i2"), TENTHS | {"valid_range": np.float32([50, 350])}),
        (np.where(HOLE, 9999, (RAMP - 125) * 10).astype("i2"), TENTHS | {"valid_max": np.int16(900)}),
        (np.where(HOLE, -999.9, RAMP).astype("f4"), {"missing_value": np.float64(-999.9)}),
        (np.where(HOLE, 255, RAMP).astype("u1").view("i1"), {"_Unsigned": "true", "_FillValue": np.int8(-1)}),
        (np.where(HOLE, -9999, RAMP).astype("i2"), {"_FillValue": -9999, "storage": {"compression": "zlib"}}),
        (np.where(HOLE, 250, RAMP).astype("u1"), {"flag_values": np.uint8([250]), "valid_max": np.uint8(200)}),
    ],
)
def test_known_values_come_back_bit_for_bit(cli, stored, attributes):
    raw(stored, **attributes).close()
    with netCDF4.Dataset("in.nc") as file:
        names = file["sst"].ncattrs()
    cli("fill", "in.nc", "-o", "out.nc", *FAST)
    np.testing.assert_array_equal(*(values(name, stored=True)[~HOLE] for name in ("in.nc", "out.nc")))
    result = values("out.nc", stored=True).view("u1" if "_Unsigned" in attributes else stored.dtype)
    np.testing.assert_allclose(
        result * attributes.get("scale_factor", 1) + attributes.get("add_offset", 0), RAMP, atol=1.5
    )
    with netCDF4.Dataset("out.nc") as file:
        assert sorted(file["sst"].ncattrs()) == sorted(names) and "recon" in file.history


def test_255_is_a_value_in_bytes_and_flags_are_classes(cli):
    cover = np.where(np.indices(HOLE.shape)[1] < 30, 10, 255).astype("u1")
    raw(cover * ~HOLE, missing_value=np.uint8(0), flag_values=np.uint8([10, 255])).close()
    cli("fill", "in.nc", "-o", "out.nc")
    assert np.mean(values("out.nc", stored=True) == cover) > 0.995
    assert np.unique(values("out.nc", stored=True)).tolist() == [10, 255]
    cli("fill", "in.nc", "-o", "bounded.nc", "--bounds", "0,200", *FAST)


@pytest.mark.parametrize("chunks", [(3, 2, 8, 8), (1, 1, 48, 64)])
def test_the_series_runs_along_time_and_an_empty_depth_is_named(cli, monkeypatch, chunks):
    monkeypatch.setattr("recon.io.formats.netcdf.STRIP_PIXELS", 1000)
    stack = np.full((3, 2, 48, 64), np.nan, "f4")
    stack[0, 0], stack[2, 0] = HOLED, RAMP + 20
    with raw(stack, "step depth lat lon", storage={"chunksizes": chunks}) as file:
        file["step"][:], file["step"].units = [0, 1, 4], "days since 2000-01-01"
    assert "lack of data: page 2, page 4, page 6" in cli("fill", "in.nc", "-o", "out.nc", *FAST).output
    np.testing.assert_allclose(values("out.nc")[:, 0], [RAMP, RAMP + 5, RAMP + 20], atol=0.5)
    assert np.isnan(values("out.nc")[:, 1]).all()


def test_a_grid_mapping_in_kilometres_places_the_result(cli):
    mapping = {"grid_mapping_name": "lambert_azimuthal_equal_area", "false_easting": 0.0, "false_northing": 0.0}
    mapping |= {"longitude_of_projection_origin": 10.0, "latitude_of_projection_origin": 52.0}
    with raw(HOLED, "y x", "NETCDF3_CLASSIC", grid_mapping="crs: x y") as file:
        file.createVariable("crs", "i4").setncatts(mapping)
        file["x"].units = file["y"].units = "km"
        file.setncattr("mode", "delayed")
    cli("fill", "in.nc", "-o", "out.tif", *FAST)
    with rasterio.open("out.tif") as file:
        origin = rasterio.warp.transform(file.crs, "EPSG:4326", *np.reshape(file.xy(47, 0), (2, 1)))
        assert file.res == (1000, 1000) and np.allclose(np.ravel(origin), (10, 52))


@pytest.mark.parametrize("kind", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_DATA"])
@pytest.mark.parametrize("small", [0, 2**24])
def test_a_classic_file_is_refused_only_if_it_is_cut(cli, monkeypatch, kind, small):
    monkeypatch.setattr("recon.io.formats.netcdf.SMALL_FILE", small)
    with raw(HOLED[19:21, 24:28] if small else HOLED, kind=kind) as file:
        file.comment = "A header that is longer than the data. " * 120
    cli("fill", "in.nc", "-o", "out.nc", *FAST)
    netcdf("whole.nc", np.stack([HOLED] * 2), kind)
    Path("cut.nc").write_bytes(Path("whole.nc").read_bytes()[:-2])
    assert "cut off" in cli("fill", "cut.nc", "-o", "cut.tif", status=2).output


@pytest.mark.parametrize(
    ("hole", "limit"),
    [
        (-9000, {"valid_min": np.int16(-5000)}),
        (9000, {"valid_max": np.int16(5000)}),
        (9000, {"valid_min": np.float32(0)}),
        (-9000, {"valid_max": np.float32(500)}),
        (9000, {"valid_range": np.float32([0, 500])}),
        (9000, {"valid_range": np.int32([-99999, 5000])}),
    ],
)
def test_a_negative_scale_keeps_the_valid_range(cli, hole, limit):
    raw(np.where(HOLE, hole, RAMP * -10).astype("i2"), scale_factor=-0.1, **limit).close()
    cli("fill", "in.nc", "-o", "out.nc", *FAST)
    np.testing.assert_allclose(values("out.nc", stored=True) / -10, RAMP, atol=1)


@pytest.mark.parametrize("limits", [np.int16([1, 255]), np.int8([1, -1])])
def test_bytes_are_unsigned_if_their_valid_range_says_so(cli, limits):
    raw(np.where(HOLE, 0, RAMP).astype("u1").view("i1"), kind="NETCDF3_CLASSIC", valid_range=limits).close()
    cli("fill", "in.nc", "-o", "out.nc", *FAST)
    np.testing.assert_allclose(values("out.nc", stored=True).view("u1"), RAMP, atol=1.5)


def test_an_enum_holds_classes_and_may_keep_holes(cli):
    columns = np.indices(HOLE.shape)[1]
    cover = np.ma.masked_array(np.where(columns < 30, 10, 90).astype("u1"), HOLE | (columns > 60))
    with raw(RAMP) as file:
        kind = file.createEnumType("u1", "kind", {"crops": 10, "water": 90})
        variable = file.createVariable("cover", kind, ("lat", "lon"), fill_value=255)
        for row, line in enumerate(cover):
            for run in np.ma.clump_unmasked(line):
                variable[row, run] = line[run].data
    cli("fill", "in.nc[cover]", "-o", "out.nc", "--enclosed")
    result = values("out.nc", "cover")
    assert np.array_equal(result.mask, columns > 60) and np.mean(result == cover.data) > 0.995
    assert "enum" in cli("fill", "in.nc[cover]", "-o", "free.nc", "--bounds", "0,99", *FAST, status=2).output


@pytest.mark.parametrize("name", ["crs", "/crs", "../crs", "other: lat lon /crs: x y"])
def test_a_grid_mapping_is_found_and_its_false_origin_has_the_axes_unit(cli, name):
    mapping = {"grid_mapping_name": "lambert_azimuthal_equal_area", "false_easting": 30.0, "false_northing": 20.0}
    mapping |= {"longitude_of_projection_origin": 10.0, "latitude_of_projection_origin": 52.0}
    with raw(RAMP, "y x") as file:
        file.createVariable("crs", "i4").setncatts(mapping)
        file["x"].units = file["y"].units = "km"
        inner = file.createGroup("data").createVariable("wind", "f4", ("y", "x"))
        inner[:], inner.grid_mapping = HOLED, name
    cli("fill", "in.nc[wind]", "-o", "out.tif", *FAST)
    with rasterio.open("out.tif") as file:
        origin = rasterio.warp.transform(file.crs, "EPSG:4326", *np.reshape(file.xy(47 - 20, 30), (2, 1)))
        np.testing.assert_allclose(np.ravel(origin), (10, 52))


def test_an_absent_grid_mapping_is_named(cli):
    raw(HOLED, "y x", grid_mapping="lambert").close()
    assert "grid mapping lambert" in cli("fill", "in.nc", "-o", "out.tif", *FAST).output
