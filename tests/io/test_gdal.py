"""Georeferenced rasters, through real files. Right is what GDAL reads."""

import json
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
from helpers import COLUMNS, HOLED, PLACE, RAMP, ROWS, geotiff
from PIL import Image
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp

import recon
from recon.io import formats
from recon.io.disk import OnDisk
from recon.io.raster import Limits

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
HOLE = (ROWS // 16 == 1) & (COLUMNS // 16 == 1)
FAST = ("--quality", "fast")


@pytest.mark.parametrize(
    ("marker", "profile"),
    [
        (-9999, {"nodata": -9999, "tiled": True, "blockxsize": 16, "blockysize": 16, "sparse_ok": True}),
        (np.nan, {"compress": "lerc"}),
        (np.nan, {"profile": "baseline", "tfw": "yes"}),
        (np.finfo("f4").min, {"nodata": -3.4028e38, "compress": "lzw"}),
        (0, None),
    ],
    ids=["absent tiles", "LERC", "sidecars", "rounded nodata", "mask band"],
)
def test_validity_and_place(cli, marker, profile):
    with geotiff("in.tif", np.where(HOLE, np.float32(marker), RAMP), **profile or {}) as file:
        if profile is None:
            file.write_mask(~HOLE)
    cli("fill", "in.tif", "-o", "out.tif", *FAST)
    with rasterio.open("out.tif") as result:
        assert np.abs(result.read(1, masked=True).filled(0) - RAMP).max() < 1.5
        assert (result.crs, result.transform) == (PLACE["crs"], PLACE["transform"])
    assert [each.name for each in Path().glob("*out*")] == ["out.tif"]


def test_bands_keep_their_meaning_and_lose_their_statistics(cli):
    points = [GroundControlPoint(0, 0, 1, 2), GroundControlPoint(9, 0, 1, 3), GroundControlPoint(0, 9, 2, 2)]
    with geotiff(
        "in.tif",
        np.where(HOLE, 0, [RAMP] * 4).astype("u1"),
        nodata=0,
        photometric="minisblack",
        transform=None,
        gcps=points,
        compress="lzw",
    ) as file:
        file.scales, file.offsets, file.descriptions = [0.1] * 4, [1000] * 4, ("blue", "green", "red", "Höhe")
        file.update_tags(1, STATISTICS_MEAN="3", WAVELENGTH="480")
    said = cli("fill", "in.tif", "-o", "out.tif", "--uncertainty", "sd.tif", *FAST).stderr
    with rasterio.open("out.tif") as result, rasterio.open("sd.tif") as deviation:
        assert result.descriptions[3] == "Höhe" and result.offsets == (1000,) * 4 and len(result.gcps[0]) == 3
        assert result.tags(1) == {"WAVELENGTH": "480"} and "statistics" in said
        assert ColorInterp.alpha not in result.colorinterp and result.compression.name == "lzw"
        assert (deviation.scales, deviation.offsets, deviation.nodata) == ((0.1,) * 4, (0,) * 4, None)


def test_the_sea_stays_under_its_mask_band(cli):
    with geotiff("in.tif", np.where(HOLE | (COLUMNS < 9), 0, RAMP)) as file:
        file.write_mask(~HOLE & (COLUMNS >= 9))
    cli("fill", "in.tif", "-o", "out.tif", "--enclosed", *FAST)
    with rasterio.open("out.tif") as result:
        np.testing.assert_array_equal(result.read_masks(1) == 0, COLUMNS < 9)


def test_a_palette_is_classes(cli):
    with geotiff(
        "in.tif", np.where(HOLE, 0, 10 + 70 * (COLUMNS > 24)).astype("u1"), nodata=0, photometric="palette"
    ) as file:
        file.write_colormap(1, {10: (0, 100, 0), 80: (0, 100, 200)})
    cli("fill", "in.tif", "-o", "out.tif")
    with rasterio.open("out.tif") as result:
        assert set(np.unique(result.read())) == {10, 80} and result.colormap(1)[80][:3] == (0, 100, 200)


def test_a_raster_without_voids_passes_and_a_stack_streams(cli):
    geotiff("in.tif", RAMP, nodata=-9999).close()
    geotiff("in.tif", RAMP + 1, nodata=-9999, append_subdataset="yes").close()
    assert "unchanged" in cli("fill", "in.tif", "-o", "out.tif", *FAST).stderr
    read = formats.read(Path("out.tif"), Limits(in_memory=0))
    assert isinstance(read.pages[0], OnDisk) and np.array_equal(read.array(), [RAMP, RAMP + 1])


def test_other_rasters_that_gdal_reads(cli):
    Path("in.asc").write_text(
        "ncols 3\nnrows 2\nxllcorner 5\nyllcorner 7\ncellsize 2\nNODATA_value -1\n1 -1 3\n1 2 3\n"
    )
    Image.fromarray(RAMP.astype("u1")).save("in.png")
    Path("in.pgw").write_text("2\n0\n0\n-2\n6\n10\n")
    for words in (["in.asc"], ["in.png", "--nodata", 120]):
        cli("fill", *words, "-o", "out.tif", "--overwrite", *FAST)
        with rasterio.open("out.tif") as result:
            assert result.transform[:6] == (2, 0, 5, 0, -2, 11)


def test_points_get_a_system_and_may_cross_180_degrees(cli):
    rows = [
        f"{(179.05 + 0.1 * (n % 20) + 180) % 360 - 180:.2f},{0.05 + 0.1 * (n // 20):.2f},{n % 20}" for n in range(200)
    ]
    Path("in.csv").write_text("\n".join(["decimalLongitude,decimalLatitude,z", *rows]))
    cli("fill", "in.csv", "--pixel-size", 0.1, "--crs", "EPSG:4326", "-o", "out.tif", *FAST)
    with rasterio.open("out.tif") as result:
        assert result.crs == "EPSG:4326" and result.transform.e < 0
        np.testing.assert_allclose(result.read(1)[3], np.arange(20), atol=0.1)
    for crs, name, message in (
        ("EPSG:32633", "a.tif", "projected"),
        ("mars", "a.tif", "not a coord"),
        ("EPSG:4326", "a.png", "GeoTIFF"),
    ):
        assert message in cli("fill", "in.csv", "--pixel-size", 0.1, "--crs", crs, "-o", name, status=2).stderr


def test_compare_sees_a_moved_raster(cli):
    geotiff("a.tif", RAMP).close()
    geotiff("b.tif", RAMP, transform=rasterio.Affine(10, 0, 5e5 + 5, 0, -10, 4e6)).close()
    assert json.loads(cli("compare", "a.tif", "b.tif", "--json").stdout)["images"][0]["warnings"]
    assert "georeferencing" in cli("compare", "a.tif", "b.tif", "--strict", status=1).stderr
    assert recon.compare("a.tif", "a.tif", strict=True)


def test_a_sidecar_places_a_page_that_is_named(cli):
    tifffile.imwrite("in.tif", HOLED, metadata=None, extratags=[(42113, "s", 0, "nan", False)])
    place = "<SRS>EPSG:32633</SRS><GeoTransform>500000, 10, 0, 4000000, 0, -10</GeoTransform>"
    Path("in.tif.aux.xml").write_text(f"<PAMDataset>{place}</PAMDataset>")
    cli("fill", "in.tif[1]", "-o", "out.tif", "--quality", "fast")
    with rasterio.open("out.tif") as file:
        assert (file.crs, file.transform) == (PLACE["crs"], PLACE["transform"])
