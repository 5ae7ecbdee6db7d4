from pathlib import Path

import netCDF4
import numpy as np
import pytest
import rasterio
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
