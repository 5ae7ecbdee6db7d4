"""What gives the pixels their size, value and place follows them, or is named."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
from astropy.io import fits
from helpers import HOLE, HOLED, RAMP, geotiff
from PIL import Image
from rasterio.rpc import RPC

import recon
from recon.io import formats

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
STATISTICS = '<PAMDataset><PAMRasterBand band="1"><Metadata><MDI key="STATISTICS_MEAN">1</MDI></Metadata></PAMRasterBand></PAMDataset>'  # noqa: E501
RGB = np.dstack([RAMP, RAMP + 20, 255 - RAMP]).astype("u1")


@pytest.fixture
def fill(cli):
    np.save("mask.npy", HOLE)
    return lambda *words: cli("fill", *words, "--mask", "mask.npy", "--quality", "fast").stderr


@pytest.mark.parametrize("turn", [1, 3, 6, 7])
@pytest.mark.parametrize(("name", "mode"), [("a.tif", "CMYK"), ("a.jpg", "RGB"), ("a.png", "1"), ("a.png", "P")])
def test_a_sidecar_changes_no_pixel(cli, name, mode, turn):
    picture = Image.fromarray(RGB).convert(mode)
    picture.getexif()[274] = turn
    picture.save(name, exif=picture.getexif())
    alone = formats.read(Path(name))
    Path(f"{name}.aux.xml").write_text(STATISTICS)
    beside = formats.read(Path(name))
    assert formats.write(Path("b.tif"), beside).count("statistics") == 1
    assert beside.metadata.georeferencing is None
    Path("a.wld").write_text("2\n0\n0\n-2\n6\n10\n")
    Path("a.prj").write_text(rasterio.CRS.from_epsg(32633).to_wkt())
    formats.write(Path("c.tif"), placed := formats.read(Path(name)))
    np.testing.assert_array_equal(beside.array(), alone.array())
    np.testing.assert_array_equal(placed.array(), alone.array())
    with rasterio.open("c.tif") as result:  # the first stored pixel is still where the world file puts it
        height, width = result.shape
        assert result.index(6, 10) == {1: (0, 0), 6: (0, width - 1)}.get(turn, (height - 1, width - 1))
        assert result.crs == "EPSG:32633"


def test_rpcs_in_a_sidecar(fill):
    one, longitude, latitude = np.eye(20)[:3].tolist()
    rpcs = RPC(0, 500, 45, 0.1, one, latitude, 24, 24, 15, 0.1, one, longitude, 32, 32)
    geotiff("in.tif", RAMP, crs=None, transform=None, rpcs=rpcs, profile="baseline", rpb="yes").close()
    Path("in.tif.aux.xml").unlink(missing_ok=True)
    fill("in.tif", "-o", "out.tif")
    with rasterio.open("out.tif") as result:
        assert result.rpcs.samp_num_coeff == longitude


def test_imagej_keeps_its_unit_and_its_curve(fill):
    described = {"unit": "cm", "cf": 0, "c0": -5.0, "c1": 0.5, "vunit": "K"}
    tifffile.imwrite(
        "in.tif", RAMP.astype("u2"), imagej=True, resolution=(100, 100), resolutionunit=3, metadata=described
    )
    assert "Warning" not in fill("in.tif", "-o", "out.tif", "--uncertainty", "sd.tif")
    with tifffile.TiffFile("out.tif") as result, tifffile.TiffFile("sd.tif") as deviation:
        assert result.pages[0].resolution == (100, 100) and described.items() <= result.imagej_metadata.items()
        assert (deviation.imagej_metadata["c0"], deviation.imagej_metadata["c1"]) == (0, 0.5)


@pytest.mark.parametrize(("photometric", "extra"), [("rgb", 1), ("minisblack", 2)])
def test_further_samples_stay_what_they_are(fill, photometric, extra):
    pixels = np.dstack([RGB, RGB])[..., : 4 if photometric == "rgb" else 3]
    tifffile.imwrite(
        "in.tif", pixels, photometric=photometric, extrasamples=[0] * extra, extratags=[(34682, "s", 0, "x")]
    )
    assert "tag FEI_HELIOS" in fill("in.tif", "-o", "out.tif")
    with tifffile.TiffFile("out.tif") as result:
        assert (result.pages[0].photometric.name.lower(), result.pages[0].extrasamples) == (photometric, (0,) * extra)


@pytest.mark.parametrize("placed", [False, True])
def test_twelve_bits_stay_twelve(fill, placed):
    peak = np.minimum(4600 - 6 * np.hypot(*(np.indices(RAMP.shape) - np.array([20, 30])[:, None, None])) ** 2, 4095)
    geotiff("in.tif", peak.clip(0).astype("u2"), nbits=12, **{} if placed else {"crs": None, "transform": None}).close()
    fill("in.tif", "-o", "out.tif")
    with tifffile.TiffFile("out.tif") as result:
        assert result.pages[0].bitspersample == 12 and result.asarray()[HOLE].min() > 4000


@pytest.mark.parametrize(
    ("name", "level", "form"), [("a.asc", 1234567.891, "%.3f"), ("a.txt", 2**33, "%d"), ("a.asc", 7, "%d")]
)
def test_an_ascii_grid_keeps_its_digits(cli, name, level, form):
    values = np.where(HOLE, -9999, level + RAMP.astype("f8").round())
    header = "NCOLS 64\nNROWS 48\nxllcorner 0\nyllcorner 0\ncellsize 10\nNODATA_value -9999"
    np.savetxt(name, values, form, header=header, comments="")
    cli("fill", name, "-o", "out.npy", "--quality", "fast")
    np.testing.assert_allclose(np.load("out.npy")[~HOLE], values[~HOLE], 0, 1e-6)
    assert np.load("out.npy").dtype == ("i4" if level == 7 else "f8")


@pytest.mark.parametrize("name", ["Bad Pixels", " bad pixels , 1", "1"])
def test_fits_extensions_by_any_name(cli, name):
    fits.HDUList([fits.PrimaryHDU(RAMP), fits.ImageHDU(HOLED, name="BAD PIXELS")]).writeto("in.fits")
    np.testing.assert_array_equal(formats.read(Path(f"in.fits[{name}]")).array(), HOLED)


def test_an_alpha_that_is_partly_erased_is_named(cli):
    Image.fromarray(np.dstack([RGB, 255 - 60 * HOLE]).astype("u1")).save("in.png")
    assert "alpha" in cli("fill", "in.png", "-o", "out.png", status=2).stderr


@pytest.mark.parametrize("marker", [float(np.finfo("f4").min), -9999, None])
def test_compare_reads_holes_as_fill_does(cli, marker):
    noise, sea = np.random.default_rng(0).normal(size=RAMP.shape), np.indices(RAMP.shape)[1] > 12
    for name, level in (("golden.tif", 0), ("close.tif", 0.01), ("junk.tif", 20)):
        values = np.where(sea, marker or 1e6 * (1 + level), RAMP + level * noise).astype("f4")
        with geotiff(name, values, nodata=marker) as file:
            if marker is None:
                file.write_mask(~sea)
    for tolerance in ({"min_psnr": 20}, {"min_ssim": 0.7}, {"atol": 0.1}):
        assert recon.compare("close.tif", "golden.tif", **tolerance)
        assert not recon.compare("junk.tif", "golden.tif", **tolerance)
    assert recon.compare(np.where(sea, np.nan, RAMP), "golden.tif") and not recon.compare(RAMP, "golden.tif")
    assert recon.compare(np.ma.masked_array(RAMP, sea), "golden.tif")


def test_another_scale_is_a_difference(cli):
    geotiff("a.tif", RAMP).close()
    with geotiff("b.tif", RAMP) as file:
        file.offsets = [273.15]
    assert "offset" in cli("compare", "a.tif", "b.tif", status=1).stderr


def test_a_fits_mask_has_the_world_coordinates_and_no_unit(cli):
    place = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": 202.5, "CRPIX2": 9.0, "CD1_1": -1e-4}
    fits.writeto("sky.fits", HOLED, fits.Header(place | {"BUNIT": "Jy", "OBJECT": "M 51"}))
    cli("fill", "sky.fits", "-o", "out.fits", "--save-mask", "mask.fits", "--quality", "fast")
    header = fits.getheader("mask.fits")
    assert {key: header[key] for key in place} == place and "BUNIT" not in header and "OBJECT" not in header
    assert fits.getheader("out.fits")["BUNIT"] == "Jy"
