"""Which axes of an array are pages, rows, columns and channels."""

import numpy as np
import pytest
import xarray
from helpers import HOLE, RAMP, field, geotiff, rms
from PIL import Image

import recon
from recon.io.formats import npy
from recon.io.raster import Limits

FAST = {"quality": "fast"}
UNVISITED = np.random.default_rng(0).random((24, 30)) < 0.4


def spectra(length=40):
    return (field((24, 30))[..., None] * (1 + np.sin(np.arange(length)) ** 2)).astype("f4")


def holed(cube, marker=np.nan):
    return np.where(UNVISITED[..., None], marker, cube).astype(cube.dtype)


@pytest.mark.parametrize("marked_by", ["NaN", "nodata", "picture", "array"])
def test_a_spectrum_at_each_place_is_read_as_channels(cli, marked_by):
    truth = spectra()
    np.save("in.npy", holed(truth, np.nan if marked_by == "NaN" else -1))
    Image.fromarray(UNVISITED).save("mask.png")
    np.save("mask.npy", np.broadcast_to(UNVISITED[..., None], truth.shape))
    options = {"nodata": ("--nodata", "-1"), "picture": ("--mask", "mask.png"), "array": ("--mask", "mask.npy")}
    said = cli("fill", "in.npy", "-o", "out.npy", "--quality", "fast", *options.get(marked_by, ())).output
    assert "40 channels" in said and "--channel-axis" in said
    np.testing.assert_allclose(np.load("out.npy"), recon.fill(holed(truth), **FAST).image, rtol=1e-5)
    assert rms(np.load("out.npy"), truth) < 2


def test_a_dead_band_and_a_few_lost_values_do_not_hide_the_spectra(cli):
    given = holed(spectra(20))
    given[..., 7] = given[3, 4, 2] = np.nan
    np.save("in.npy", given)
    assert "20 channels" in cli("fill", "in.npy", "-o", "out.npy", "--quality", "fast").output


def test_a_stack_that_lost_scan_lines_stays_a_stack(cli):
    stack = np.stack([RAMP] * 3)
    stack[0, 5] = stack[1, 20] = np.nan
    np.save("in.npy", stack)
    assert len(recon.fill_file("in.npy", "out.npy", **FAST)) == 3


def test_the_option_is_named_where_the_holes_say_nothing(cli, caplog):
    given = spectra(64)[:4, :4]
    given[2, 2, 5] = np.nan
    np.save("in.npy", given)
    assert "--channel-axis -1" in cli("fill", "in.npy", "-o", "out.npy", "--quality", "fast").output
    assert not recon.fill(given, **FAST).report.pages and "channel_axis" in caplog.text


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_the_channels_may_lie_on_any_axis(cli, axis):
    given, noise = holed(spectra(3)), np.broadcast_to(np.linspace(1, 2, 30)[:, None], (24, 30, 3))
    expected = recon.fill(given, noise=noise, uncertainty=True, **FAST)
    given, noise = np.moveaxis(given, 2, axis), np.moveaxis(noise, 2, axis)
    result = recon.fill(np.nan_to_num(given), UNVISITED, channel_axis=axis, noise=noise, **FAST)
    np.testing.assert_array_equal(np.moveaxis(result.image, axis, 2), expected.image)
    np.save("in.npy", given)
    np.save("noise.npy", noise)
    options = ("--channel-axis", str(axis), "--noise", "noise.npy", "--uncertainty", "bars.npy", "--quality", "fast")
    cli("fill", "in.npy", "-o", "out.npy", *options)
    np.testing.assert_allclose(np.load("out.npy"), result.image, rtol=1e-5)
    np.testing.assert_allclose(np.moveaxis(np.load("bars.npy"), axis, 2), expected.uncertainty, rtol=1e-3)


@pytest.mark.parametrize("order", ["C", "F"])
def test_an_array_that_stays_on_disk_keeps_its_order(cli, order):
    given = np.arange(2 * 3 * 4 * 5).reshape(2, 3, 4, 5).copy(order)
    np.save("in.npy", given)
    raster = npy.read("in.npy", Limits(in_memory=0), npy.Axes.of(given.shape, 1))
    np.testing.assert_array_equal(raster.array(), np.moveaxis(given, 1, 3))
    with open("out.npy", "wb") as file:  # noqa: PTH123
        npy.write(file, raster, ".npy")
    np.testing.assert_array_equal(np.load("out.npy"), given)


def test_none_means_that_there_are_no_channels(cli):
    stack = np.stack([RAMP[:, :12]] * 3)
    stack[1, 20, 5] = np.nan
    np.save("in.npy", stack)
    assert len(recon.fill(stack, channel_axis=None, **FAST).report.pages) == 3
    assert len(recon.fill_file("in.npy", "out.npy", channel_axis=None, **FAST)) == 3
    assert "Page 3" in cli("fill", "in.npy", "-o", "cli.npy", "--channel-axis", "none", "--quality", "fast").output


def test_an_axis_that_cannot_count_channels_is_refused(cli):
    geotiff("in.tif", np.where(HOLE, np.nan, RAMP)).close()
    assert "its own axes" in cli("fill", "in.tif", "-o", "out.tif", "--channel-axis", "0", status=2).output
    with pytest.raises(recon.InputError, match="cannot be 3"):
        recon.fill(spectra(3), channel_axis=3)
    with pytest.raises(recon.InputError, match="through space"):
        recon.fill(xarray.DataArray(spectra(3), dims=("y", "x", "band")), channel_axis=0)


@pytest.mark.parametrize(
    "dims",
    [("month", "lat", "lon"), ("member", "y", "x"), ("lat", "run", "lon"), ("band", "y", "x"),
     ("time", "depth", "lat", "lon"), ("lat", "lon", "level", "time"), ("run", "time", "band", "y", "x")],
)  # fmt: skip
def test_the_axes_of_space_are_never_channels(dims):
    down, across = (name for name in dims if name in ("lat", "lon", "y", "x"))
    plane = xarray.DataArray(RAMP + 9 * np.sin(np.arange(48) / 2)[:, None], dims=(down, across))
    truth = plane.expand_dims({name: 2 for name in dims if name not in plane.dims}).transpose(*dims)
    line = xarray.zeros_like(plane, bool)
    line[12:36, 30] = True
    np.testing.assert_allclose(recon.fill(truth.where(~line), **FAST).image, truth, atol=1.5)
    np.testing.assert_allclose(recon.fill(truth + 50 * line, line.T, **FAST).image, truth, atol=1.5)
