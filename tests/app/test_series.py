"""Neighbouring pages and references help where they know something, and cost nothing where they do not."""

import numpy as np
import pytest
import xarray
from helpers import camera, field, rms, sample, thin, with_hole
from scipy import ndimage

import recon

FAST = {"quality": "fast"}


def pan(count=5, step=(1, 2), side=80, picture=None):
    picture = sample("camera") if picture is None else picture
    return np.array([picture[40 + step[0] * i :, 70 + step[1] * i :][:side, :side] for i in range(count)])


def blotched(stack):
    return np.array([with_hole(page, 8 + 40 * (i % 2), 10 + 9 * i, 18, 16) for i, page in enumerate(stack)])


def thinned(stack, keep=0.15):
    return np.array([thin(page, keep, seed=i) for i, page in enumerate(stack)])


def errors(damaged, truth, **options):
    """With the neighbours, and without."""
    alone = np.array([recon.fill(page, **options).image for page in damaged])
    return [rms(each, truth, np.isnan(damaged)) for each in (recon.fill(damaged, series=True, **options).image, alone)]


@pytest.mark.parametrize(("damage", "share"), [(blotched, 0.2), (thinned, 0.8)])
@pytest.mark.parametrize("step", [(0, 0), (1, 2)])
def test_neighbours_help_though_they_move_and_flicker(damage, share, step):
    truth = pan(step=step) + np.array([0, 9, -6, 4, 12])[:, None, None]
    together, alone = errors(damage(truth), truth, **FAST)
    assert together < share * alone


@pytest.mark.parametrize("damage", [blotched, thinned])
def test_unrelated_pages_cost_next_to_nothing(damage):
    truth = np.array([field((80, 80), 2.5, seed) for seed in range(4)])
    together, alone = errors(damage(truth), truth, **FAST)
    assert together < 1.04 * alone


def test_colour_comes_along():
    truth = pan(3, picture=sample("astronaut", "RGB"))
    together, alone = errors(blotched(truth), truth, **FAST)
    assert together < 0.3 * alone


def test_a_lost_page_is_made_along_the_motion_and_one_at_an_end_repeats():
    truth = pan(step=(0, 3))
    damaged = truth.copy()
    damaged[[2, 4]] = np.nan
    result = recon.fill(damaged, series=True, uncertainty=True, **FAST)
    assert rms(result.image[2], truth[2]) < 0.3 * rms((truth[1] + truth[3]) / 2, truth[2])
    assert np.allclose(result.image[4], truth[3])
    assert [page.made_from for page in result.report.pages] == [(), (), ("page 2", "page 4"), (), ("page 4",)]
    assert result.uncertainty[4].mean() > result.uncertainty[2].mean() > result.uncertainty[1].mean()


def test_a_far_date_of_the_same_season_is_found():
    truth = np.array([field((48, 48), 1.5, seed % 24) for seed in range(26)])
    damaged = truth.copy()
    damaged[0] = with_hole(truth[0], 14, 14, 18, 18)
    result = recon.fill(damaged, series=True, **FAST)
    shares = result.report.pages[0].neighbours
    assert max(shares, key=shares.get) == "page 25"
    assert rms(result.image, truth, np.isnan(damaged)) < 3


def test_a_hole_that_all_pages_share_is_not_flattered():
    truth = pan(3, (0, 0))
    damaged = np.array([with_hole(page, 30, 30, 14, 14) for page in truth])
    assert recon.fill(damaged, series=True, **FAST).report.held_out_error > 5


def test_what_no_page_saw_does_not_flicker():
    grain = np.random.default_rng(0).normal(0, 2, (3, 96, 96))
    damaged = np.array([with_hole(page, 34, 34, 28, 28) for page in field((96, 96), 1.0) + grain])
    filled = recon.fill(damaged, series=True, texture=True).image[:, 40:56, 40:56]
    assert filled[0].std() > 15
    assert rms(filled[1:], filled[:-1]) < 0.2 * filled[0].std()


def test_invented_detail_neither_fades_nor_grows_during_a_slow_pan():
    ground = field((80, 110), 0.7)
    pages = [ndimage.shift(ground, (0, -0.6 * page), order=5)[:, :80] for page in range(12)]
    damaged = np.array([with_hole(page, 22, 22, 36, 36) for page in pages])
    filled = recon.fill(damaged, series=True, texture=True, quality="fast").image[:, 30:50, 32:48]
    assert np.abs(np.diff(filled[-1])).mean() == pytest.approx(np.abs(np.diff(pages[-1])).mean(), rel=0.2)


def test_a_series_without_data_or_of_one_plane_is_refused():
    with pytest.raises(recon.InputError, match="every page"):
        recon.fill(np.full((3, 8, 8), np.nan), series=True)
    with pytest.raises(recon.InputError, match="pages, height"):
        recon.fill(camera(), series=True)


def test_references_of_another_framing_and_exposure_fill_each_others_holes():
    scene = sample("camera")
    truth = scene[30:158, 60:188]
    larger = with_hole(ndimage.zoom(scene[20:170, 50:200], 1.25), 60, 60, 22, 50)
    turned = with_hole(
        255 * (ndimage.rotate(scene, 3, reshape=False)[24:164, 56:196].clip(0) / 255) ** 0.8, 70, 50, 20, 40
    )
    damaged = with_hole(truth, 44, 44, 40, 32)
    result = recon.fill(damaged, reference=[larger, turned], **FAST)
    assert rms(result.image, truth, np.isnan(damaged)) < 0.25 * rms(
        recon.fill(damaged, **FAST).image, truth, np.isnan(damaged)
    )
    first, second = (each["pose"] for each in result.report.references)
    assert first["scale"] == pytest.approx(0.8, abs=0.01)
    assert abs(second["tilt"]) == pytest.approx(3, abs=0.3)


def test_a_guide_may_be_larger_than_its_depth_map():
    rows, columns = np.indices((192, 192))
    inside = (np.hypot(rows - 90, columns - 100) < 50) ^ (columns > rows + 70)
    depth = (5.0 + 3 * inside + rows / 100)[::2, ::2]
    sparse = thin(depth, 0.06)
    guided, alone = (recon.fill(sparse, reference=each, **FAST).image for each in (50.0 + 120 * inside, None))
    assert np.abs(guided - depth).mean() < 0.6 * np.abs(alone - depth).mean()


@pytest.fixture(scope="module")
def error_with_none_known():
    truth = pan(step=(0, 1))
    damaged = truth.copy()
    damaged[2] = np.nan
    return rms(recon.fill(damaged, series=True, **FAST).image[2], truth[2])


@pytest.mark.parametrize("known", [np.s_[:8, :8], np.s_[::10, ::10], np.s_[:, :6], np.s_[:30, :30]])
def test_a_few_known_pixels_are_no_worse_than_none(known, error_with_none_known):
    truth = pan(step=(0, 1))
    damaged = truth.copy()
    damaged[2] = np.nan
    damaged[2][known] = truth[2][known]
    result = recon.fill(damaged, series=True, uncertainty=True, **FAST)
    assert rms(result.image[2], truth[2]) < error_with_none_known + 0.5
    assert np.mean(np.abs(result.image - truth)[2] <= 2 * result.uncertainty[2] + 0.01) > 0.9
    np.testing.assert_array_equal(result.image[2][known], truth[2][known])


def test_a_few_known_pixels_give_a_page_its_level():
    truth = pan(3, (0, 0)) + np.array([0, 30, 0])[:, None, None]
    damaged = truth.copy()
    damaged[1, 12:] = damaged[1, :, 20:] = np.nan
    assert rms(recon.fill(damaged, series=True, **FAST).image[1], truth[1]) < 8


def lost_middle(pages):
    damaged = np.array(pages, "f8")
    damaged[1] = np.nan
    return damaged


def test_a_lost_page_keeps_to_labels_and_to_angles():
    labels = field((3, 40, 40), (0.8, 4, 4)) // 40
    result = recon.fill(lost_middle(labels), series=True, classes=True, uncertainty=True)
    assert set(np.unique(result.image)) <= set(np.unique(labels)) and 0 < result.uncertainty.max() <= 1
    angles = np.full((3, 20, 20), [[[350.0]], [[0]], [[20]]])
    np.testing.assert_allclose(recon.fill(lost_middle(angles), series=True, period=360).image[1], 5, atol=0.1)


def test_one_negative_angle_centres_every_page():
    angles = np.array([np.full((30, 30), -20.0), 175 + np.indices((30, 30))[1] / 3])
    angles[1, :, 14:] = np.nan
    filled = recon.fill(angles, series=True, period=360, **FAST).image
    assert filled.min() < -170 and filled.max() <= 180


def test_a_lost_page_copies_no_avoided_pixel_and_keeps_to_max_distance():
    pages = lost_middle([field((40, 40))] * 3)
    pages[:, 10:20, 10:20] += 500
    assert recon.fill(pages, series=True, avoid=(10, 10, 10, 10), **FAST).image[1].max() < 200
    result = recon.fill(pages, series=True, max_distance=3, **FAST)
    assert np.isnan(result.image[1]).all() and result.report.pages[1].left == 1600


def test_a_missing_channel_comes_from_the_neighbours_or_stays_missing():
    truth = pan(3, (0, 0), 40, sample("astronaut", "RGB"))
    damaged = truth.copy()
    damaged[1, ..., 1] = damaged[..., 2] = np.nan
    result = recon.fill(damaged, series=True, **FAST)
    assert rms(result.image[..., :2], truth[..., :2]) < 0.1 and np.isnan(result.image[..., 2]).all()
    assert [page.empty_channels for page in result.report.pages] == [(3,), (2, 3), (3,)]
    assert recon.fill(damaged[0], **FAST).report.left == 1600


@pytest.mark.parametrize(("clouded", "denoised"), [((0.1, 0.1, 0.7), False), ((0.3, 0.7, 0.7), True)])
def test_all_pages_are_denoised_or_none(clouded, denoised):
    pages = np.array([thin(field((48, 48)), 1 - share, 4, seed) for seed, share in enumerate(clouded)])
    assert [page.denoised for page in recon.fill(pages, series=True, **FAST).report.pages] == [denoised] * 3


@pytest.mark.parametrize("order", [("time", "y", "x"), ("y", "x", "time")])
def test_a_data_array_gives_its_axes_and_its_dates(order):
    days = np.array([0, 2, 20])
    truth = field((30, 40)) + days[:, None, None]
    dates = {"time": np.datetime64("2020-01-01") + days}
    given = xarray.DataArray(lost_middle(truth), dates, ("time", "y", "x")).transpose(*order)
    filled = given.copy(data=recon.fill(given, **FAST).image)
    np.testing.assert_allclose(filled.transpose("time", "y", "x"), truth, atol=0.1)
