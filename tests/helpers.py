"""Pictures and small tools that tests share."""

from pathlib import Path

import netCDF4
import numpy as np
import rasterio
from PIL import Image
from scipy import ndimage

from recon.model.measurement import Measurement

ROOT = Path(__file__).parents[1]
SAMPLES = ROOT / "sample_images"
ROWS, COLUMNS = np.indices((48, 64))
RAMP = (100 + ROWS + COLUMNS / 2).astype("f4")
HOLE = (abs(ROWS - 20) < 4) & (abs(COLUMNS - 30) < 5)
HOLED = np.where(HOLE, np.nan, RAMP)
PLACE = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 4e6)}


def geotiff(name, bands, **profile):
    bands = bands.reshape(-1, *bands.shape[-2:])
    file = rasterio.open(name, "w", "GTiff", *bands.shape[::-1], dtype=bands.dtype, **PLACE | profile)
    file.write(bands)
    return file


def netcdf(name, values, kind="NETCDF4", latitudes=0.25, order=("lat", "lon"), dtype="f4", **attributes):
    """With the variable `sst`, masked where `values` are NaN."""
    with netCDF4.Dataset(name, "w", format=kind) as file:
        file.createDimension("time", None)
        for axis, length, start, step in (
            ("lat", values.shape[-2], 10, latitudes),
            ("lon", values.shape[-1], 20, 0.25),
        ):
            file.createDimension(axis, length)
            file.createVariable(axis, "f4", axis)[:] = start + step * np.arange(length)
        axes, fill_value = ("time", *order)[-values.ndim :], attributes.pop("_FillValue", None)
        variable = file.createVariable("sst", dtype, axes, fill_value=fill_value, zlib=True)
        variable.setncatts(attributes | {"units": "K"})
        values = values.swapaxes(-1, -2) if order[0] == "lon" else values
        variable[:] = np.ma.masked_array(np.nan_to_num(values, nan=150), np.isnan(values))


def sample(name, mode="L"):
    return np.array(Image.open(SAMPLES / f"{name}.png").convert(mode), "f8")


def camera(side=96):
    return sample("camera")[40 : 40 + side, 70 : 70 + side]


def field(shape, scale=4.0, seed=0):
    """A smooth random surface of mean about 100 and deviation 30."""
    values = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(shape), scale)
    return 100 + 30 * values / values.std()


def thin(image, keep, noise=0.0, seed=0):
    rng = np.random.default_rng(seed)
    sparse = image + noise * rng.standard_normal(image.shape)
    sparse[rng.random(image.shape[:2]) >= keep] = np.nan
    return sparse


def with_hole(image, x, y, width, height):
    holed = np.array(image, "f8")
    holed[y : y + height, x : x + width] = np.nan
    return holed


def rms(a, b=0.0, where=...):
    return float(np.sqrt(np.mean((np.asarray(a, "f8") - b)[where] ** 2)))


def observe(sparse, noise=0.0):
    """Grey levels with NaN holes, in units of 50 about 128."""
    values = np.nan_to_num((sparse - 128) / 50)[None].astype("f4")
    return Measurement(values, np.isfinite(sparse).astype("f4"), np.array([noise / 50]))


def dense(apply, shape):
    return np.array([apply(unit.reshape(shape)).ravel() for unit in np.eye(shape[0] * shape[1])]).T
