"""Stacks and folders of dates, through real files."""

import json
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import rasterio
import tifffile
from helpers import field, geotiff, netcdf, rms, with_hole

TRUTH = np.array([field((48, 64), 1.0) + 3 * page for page in range(3)], "f4")
HOLED = np.array([with_hole(page, 6 + 18 * i, 12, 14, 14) for i, page in enumerate(TRUTH)], "f4")
FAST = ("--quality", "fast")


def error(filled):
    return rms(filled, TRUTH, np.isnan(HOLED))


@pytest.fixture
def dates(cli):
    Path("dates").mkdir()
    for day, page in zip((9, 10, 11), HOLED):
        with geotiff(f"dates/day{day}.tif", page, nodata=np.nan) as file:
            file.update_tags(DAY=day)
    return ("fill", "dates", "--series", "--out-dir", "out", *FAST)


def test_a_stack_is_a_series_unless_that_is_turned_off(cli):
    tifffile.imwrite("in.tif", HOLED, photometric="minisblack")
    said = cli("fill", "in.tif", "-o", "on.tif", "--report", "r.json", "--figure", "sheet.png", *FAST).output
    cli("fill", "in.tif", "-o", "off.tif", "--no-series", *FAST)
    assert error(tifffile.imread("on.tif")) < 2 < 15 < error(tifffile.imread("off.tif"))
    assert "Page 2: Neighbours that helped most" in said
    assert set(json.loads(Path("r.json").read_text())["pages"][1]["neighbours"]) == {"page 1", "page 3"}
    assert Path("sheet.png").exists()


def test_a_hyperstacks_channels_are_not_each_others_neighbours(cli):
    both = np.stack([HOLED, np.where(np.arange(3)[:, None, None] == 1, np.nan, 500 + TRUTH)], 1).astype("f4")
    tifffile.imwrite("in.tif", both, imagej=True, metadata={"axes": "TCYX"})
    assert "made from page 2 and page 6" in cli("fill", "in.tif", "-o", "out.tif", *FAST).output
    assert rms(tifffile.imread("out.tif")[1, 1], 500 + TRUTH[1]) < 0.1


def test_netcdf_dates_are_a_series(cli):
    netcdf("in.nc", HOLED)
    cli("fill", "in.nc", "-o", "out.nc", *FAST)
    with netCDF4.Dataset("out.nc") as file:
        assert error(file["sst"][:]) < 2


def test_dated_files_keep_their_own_tags_and_their_natural_order(cli, dates):
    cli(*dates, "--report", "r.jsonl")
    files = [rasterio.open(f"out/day{day}.tif") for day in (9, 10, 11)]
    assert [file.tags()["DAY"] for file in files] == ["9", "10", "11"]
    assert error([file.read(1) for file in files]) < 2
    lines = [json.loads(line) for line in Path("r.jsonl").read_text().splitlines()]
    assert [Path(each["input"]).stem for each in lines] == ["day9", "day10", "day11"]


def test_a_resumed_series_and_one_with_workers_give_the_same_files(cli, dates):
    cli(*dates)
    whole = tifffile.imread("out/day10.tif")
    Path("out/day10.tif").unlink()
    assert "1 done, 2 skipped" in cli(*dates, "--skip-existing", "--jobs", 2).output
    assert np.array_equal(tifffile.imread("out/day10.tif"), whole)


@pytest.mark.parametrize(
    ("page", "profile", "cause"),
    [
        (HOLED[0, :40], {}, "one size"),
        (HOLED[0], {"transform": rasterio.Affine(10, 0, 500_050, 0, -10, 4e6)}, "one place"),
    ],
)
def test_an_unlike_file_is_named_before_anything_is_written(cli, dates, page, profile, cause):
    geotiff("dates/day12.tif", page, **profile).close()
    said = cli(*dates, status=2).output
    assert "day12.tif" in said and cause in said
    assert not list(Path("out").glob("*"))
