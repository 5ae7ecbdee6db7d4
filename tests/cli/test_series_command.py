"""Stacks and folders of dates, through real files."""

import json
from pathlib import Path
from unittest.mock import Mock

import netCDF4
import numpy as np
import pytest
import rasterio
import tifffile
from helpers import field, geotiff, netcdf, rms, with_hole

from recon.app.fill import files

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
    assert "lack of data: page 4." in cli("fill", "in.tif", "-o", "out.tif", *FAST).output
    assert rms(tifffile.imread("out.tif")[1, 1], 500 + TRUTH[1]) < 0.1


def test_netcdf_dates_are_a_series(cli):
    netcdf("in.nc", HOLED)
    cli("fill", "in.nc", "-o", "out.nc", *FAST)
    with netCDF4.Dataset("out.nc") as file:
        assert error(file["sst"][:]) < 2


def test_dated_files_keep_their_own_tags_and_their_natural_order(cli, dates, monkeypatch):
    opening = Mock(wraps=files.open_as_asked)
    monkeypatch.setattr(files, "open_as_asked", opening)
    cli(*dates, "--report", "r.jsonl")
    assert opening.call_count == 3
    results = [rasterio.open(f"out/day{day}.tif") for day in (9, 10, 11)]
    assert [file.tags()["DAY"] for file in results] == ["9", "10", "11"]
    assert error([file.read(1) for file in results]) < 2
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


def test_pages_meet_in_physical_units(cli):
    Path("in").mkdir()
    for date, (scale, offset) in enumerate([(0.1, 0), (0.05, 50), (0.01, -20)]):
        stored = np.where(date == 1, -9999, np.rint((TRUTH[date] - offset) / scale)).astype("i2")
        with geotiff(f"in/{date}.tif", stored, nodata=-9999) as file:
            file.scales, file.offsets = (scale,), (offset,)
    cli("fill", "in", "--series", "--out-dir", "out", *FAST)
    assert rms(0.05 * tifffile.imread("out/1.tif") + 50, TRUTH[1]) < 0.1


def test_frames_of_8_and_16_bits_meet_and_a_mask_may_cover_one(cli):
    frame = TRUTH[0].clip(0, 255).astype("u1")
    for folder in ("in", "masks"):
        Path(folder).mkdir()
    for number, pixels in enumerate([frame, 0 * frame, frame * np.uint16(257)]):
        tifffile.imwrite(f"in/{number}.tif", pixels)
        tifffile.imwrite(f"masks/{number}.tif", np.full(frame.shape, 255 * (number == 1), "u1"))
    said = cli("fill", "in", "--series", "--mask", "masks/{stem}.tif", "--out-dir", "out", *FAST).output
    assert "made from 0.tif and 2.tif" in said
    np.testing.assert_array_equal(tifffile.imread("out/1.tif"), frame)


def test_dated_files_lie_as_far_apart_as_they_say_in_any_units(cli):
    Path("in").mkdir()
    dates = {"a": (0, "days since 2020-01-01"), "b": (0, "hours since 2020-01-11"), "c": (24, "hours since 2020-01-01")}
    for (name, (time, units)), page in zip(dates.items(), (TRUTH[0], TRUTH[0] + 10, TRUTH[0] * np.nan)):
        netcdf(f"in/{name}.nc", page[None])
        with netCDF4.Dataset(f"in/{name}.nc", "r+") as file:
            file.createVariable("time", "f8", "time")[:] = [time]
            file["time"].units = units
    cli("fill", "in", "--series", "--out-dir", "out", *FAST)
    with netCDF4.Dataset("out/c.nc") as file:
        assert rms(file["sst"][0], TRUTH[0] + 1) < 0.1


def test_ome_planes_give_their_times(cli):
    pages = np.array([TRUTH[0], TRUTH[0] * np.nan, TRUTH[0] + 10])
    planes = {"axes": "TYX", "Plane": {"DeltaT": [0.0, 8.0, 10.0]}}
    tifffile.imwrite("in.ome.tif", pages, photometric="minisblack", metadata=planes)
    cli("fill", "in.ome.tif", "-o", "out.tif", *FAST)
    assert rms(tifffile.imread("out.tif")[1], TRUTH[0] + 8) < 0.1


@pytest.mark.parametrize("source", ["in.tif", "in"])
def test_a_long_series_is_told_in_a_few_lines(cli, source):
    pages = np.tile(HOLED, (4, 1, 1))
    pages[7] = np.nan
    tifffile.imwrite("in.tif", pages, photometric="minisblack")
    Path("in").mkdir()
    for number, page in enumerate(pages, 1):
        tifffile.imwrite(f"in/page {number}.tif", page)
    said = cli("fill", source, "--series", "--out-dir", "out", *FAST).output
    assert len(said.splitlines()) < 7 and f"Filled {np.isnan(pages).sum()} pixels" in said
    assert "for lack of data: page 8" in said
