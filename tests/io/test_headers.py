"""An image's size is read from its header."""

import netCDF4
import numpy as np
import pytest

from recon.io import formats
from recon.io.raster import Raster

PAGE = np.zeros((20, 30, 3), "u1")


@pytest.mark.parametrize(
    ("suffix", "pages"),
    [*((each, 1) for each in ("png", "jpg", "webp", "bmp", "ppm", "tif", "npy")), ("tif", 5), ("npy", 5), ("fits", 5)],
)
def test_the_pixels_of_all_pages_are_counted(tmp_path, suffix, pages):
    path = tmp_path / f"in.{suffix}"
    formats.write(path, Raster([PAGE] if pages == 1 else [PAGE[..., :1]] * pages, stack=(pages,) * (pages > 1)))
    assert formats.pixel_count(path) == 600 * pages


def test_a_raster_that_only_gdal_reads(tmp_path):
    (tmp_path / "in.asc").write_text("ncols 3\nnrows 2\nxllcorner 0\nyllcorner 0\ncellsize 1\n1 2 3\n4 5 6\n")
    assert formats.pixel_count(tmp_path / "in.asc") == 6


def test_a_netcdf_variable(tmp_path):
    with netCDF4.Dataset(tmp_path / "in.nc", "w") as file:
        for name, length in {"time": 2, "y": 20, "x": 30}.items():
            file.createDimension(name, length)
        file.createVariable("height", "f4", ("time", "y", "x"))
    assert formats.pixel_count(tmp_path / "in.nc") == 1200
