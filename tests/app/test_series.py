"""Neighbouring pages and references help where they know something, and cost nothing where they do not."""

import numpy as np
import pytest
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
