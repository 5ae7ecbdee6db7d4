"""Nothing is lost: not a good output, not a page, and not a setting of the host program."""

import os
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
from astropy.io import fits
from helpers import HOLED, PLACE, RAMP, geotiff, netcdf
from PIL import Image

from recon import InputError
from recon.io import formats
from recon.io.raster import Metadata, Raster

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
FAST = ("--quality", "fast")
VRT = (
    '<VRTDataset rasterXSize="64" rasterYSize="48"><VRTRasterBand dataType="Byte" band="1"><SimpleSource>'
    '<SourceFilename relativeToVRT="1">other.tif</SourceFilename></SimpleSource></VRTRasterBand></VRTDataset>'
)


@pytest.mark.parametrize(
    "name", ["a.tif", "geo.tif", "lzw.tif", "a.png", "a.jpg", "a.npy", "a.fits", "a.fits.gz", "a.pgm", "a.nc"]
)
def test_a_write_that_fails_anywhere_leaves_the_old_file(cli, name):
    place = {"crs": PLACE["crs"], "transform": PLACE["transform"][:6]}
    metadata = Metadata(georeferencing=place, compression="lzw" * (name == "lzw.tif")) if name[0] != "a" else Metadata()
    raster = Raster([RAMP.astype("u1")[..., None]], metadata=metadata)
    if name == "a.nc":
        netcdf("in.nc", RAMP, kind="NETCDF3_CLASSIC")
        raster = formats.read(Path("in.nc"))
    formats.write(path := Path(name), raster)
    good, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in (10, len(good) // 2, len(good) - 1):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(InputError, match="Cannot write"):
                formats.write(path, raster)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert path.read_bytes() == good and not list(Path().glob(".*"))


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_replaced_outputs_keep_their_mode(cli, mode):
    geotiff("in.tif", HOLED).close()
    for name in (names := ("out.tif", "sd.npy", "report.json")):
        Path(name).touch()
        Path(name).chmod(mode)
    cli("fill", "in.tif", "-o", "out.tif", "--uncertainty", "sd.npy", "--report", "report.json", "--overwrite", *FAST)
    assert {Path(name).stat().st_mode & 0o777 for name in names} == {mode}


@pytest.mark.parametrize("name", ["in.asc", "in.tif.msk", "in.tif.ovr"])
def test_a_file_cannot_send_gdal_to_another(cli, name):
    for each in ("in.tif", "other.tif"):
        geotiff(each, HOLED).close()
    Path(name).write_text(VRT)
    assert "cannot be read" in cli("fill", name[:6], "-o", "out.npy", status=2).stderr


def test_the_host_keeps_its_settings_and_a_thread_may_outlive_it(tmp_path):
    Image.fromarray(np.dstack([RAMP, np.isfinite(HOLED) * 255]).astype("u1")).save(tmp_path / "in.png")
    script = """
import logging, threading, warnings, recon
from PIL import Image
Image.MAX_IMAGE_PIXELS = 100
def later():
    threading.main_thread().join()
    recon.fill_file("in.png", "out.tif", threads=2)
    print(Image.MAX_IMAGE_PIXELS, logging.getLogger("tifffile").level)
threading.Thread(target=later).start()
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.stdout.split() == ["100", "0"], done.stderr


@pytest.mark.parametrize(
    "kind", [{"metadata": None}, {"imagej": True}, {"ome": True}, {"compression": "zlib"}], ids=str
)
@pytest.mark.parametrize("share", [0.3, 0.7, 0.99])
def test_a_stack_that_is_cut_off_is_never_read_short(cli, kind, share):
    stack = np.stack([HOLED + page for page in range(5)])
    tifffile.imwrite("in.tif", stack, **kind)
    os.truncate("in.tif", int(share * Path("in.tif").stat().st_size))
    with pytest.raises(InputError, match="cannot be read"):
        formats.read(Path("in.tif"))


def test_other_formats_that_are_cut_off(cli):
    netcdf("in.nc", np.stack([HOLED] * 3), kind="NETCDF3_CLASSIC")
    fits.HDUList([fits.PrimaryHDU(HOLED), fits.ImageHDU(RAMP)]).writeto("in.fits")
    for name, lost in (("in.nc", 40), ("in.fits", 4000)):
        os.truncate(name, Path(name).stat().st_size - lost)
        cli("fill", name, "-o", "out.npy", status=2)
    Path("in.pgm").write_bytes(b"P5 2 1 255\n\0\5" * 2)
    assert "later pictures" in cli("fill", "in.pgm", "--nodata", 0, "-o", "out.pgm", *FAST).stderr


def test_an_absent_companion_is_refused_and_the_own_page_can_be_named(cli):
    planes = "".join(
        f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1"><UUID FileName="z{z}.ome.tif">urn:uuid:{z}</UUID></TiffData>'
        for z in range(2)
    )
    description = (
        '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:0">'
        '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="float" SizeX="64" SizeY="48" '
        f'SizeZ="2" SizeC="1" SizeT="1"><Channel ID="Channel:0:0" SamplesPerPixel="1"/>{planes}</Pixels></Image></OME>'
    )
    tifffile.imwrite("z0.ome.tif", HOLED, description=description, metadata=None)
    assert "absent" in cli("fill", "z0.ome.tif", "-o", "out.tif", status=2).stderr
    cli("fill", "z0.ome.tif[1]", "-o", "out.tif", *FAST)
    np.testing.assert_allclose(tifffile.imread("out.tif"), RAMP, atol=1)


def test_unlike_pages_keep_their_order_and_their_own_orientation(cli):
    for page, options in enumerate([{}, {"compression": "zlib"}, {}, {"extratags": [(274, "H", 1, 3, True)]}]):
        tifffile.imwrite("in.tif", RAMP + page, append=True, metadata=None, **options)
    expected = [RAMP, RAMP + 1, RAMP + 2, RAMP[::-1, ::-1] + 3]
    np.testing.assert_array_equal(formats.read(Path("in.tif")).array(), expected)
    np.testing.assert_array_equal(formats.read(Path("in.tif[2]")).array(), expected[1])
    assert "from 1 to 4" in cli("fill", "in.tif[0]", "-o", "out.tif", status=2).stderr


def test_each_page_keeps_its_place_and_scale(cli):
    geotiff("in.tif", HOLED).close()
    with geotiff("in.tif", HOLED, append_subdataset="yes", transform=rasterio.Affine(10, 0, 6e5, 0, -10, 4e6)) as file:
        file.scales = [2]
    cli("fill", "in.tif", "-o", "out.tif", "--uncertainty", "sd.tif", *FAST)
    cli("fill", "in.tif[2]", "-o", "one.tif", *FAST)
    for name in ("GTIFF_DIR:2:out.tif", "GTIFF_DIR:2:sd.tif", "one.tif"):
        with rasterio.open(name) as file:
            assert (file.bounds.left, file.scales) == (6e5, (2,))
