"""Wide holes that borrow from the picture."""

import numpy as np
import pytest
import skimage.data
from helpers import camera, field, rms, thin, with_hole
from scipy import ndimage

import recon
from recon.concepts import Concept, Laplacians
from recon.concepts.schemes import minimise
from recon.grids import windows
from recon.model.detail import Detail, Details
from recon.model.labels import labelled

HOLE = np.s_[50:100, 45:105]


def filled(truth, **options):
    return recon.fill(with_hole(truth, 45, 50, 60, 50), texture=True, **options)


def detail(image):
    return float(np.std((image - ndimage.gaussian_filter(image, 2, axes=(0, 1)))[HOLE]))


def test_borrowed_detail_keeps_its_gradients_and_takes_its_level_from_the_rim():
    truth, hole = field((30, 30), 2)[None], np.zeros((30, 30), bool)
    hole[8:22, 6:25] = True
    loan = Detail(windows.whole((30, 30)), truth + 50, np.ones((30, 30)), np.inf)
    concepts = Details.of([loan], truth * ~hole, hole).concepts(hole, 1.0)
    known = Concept(truth, Laplacians(1e3 * ~hole))
    np.testing.assert_allclose(minimise([*concepts, known], 0 * truth, 1e-4).x, truth, atol=0.01)


@pytest.mark.parametrize("bands", [1, 5])
def test_a_texture_continues_with_its_contrast(bands):
    gravel = skimage.data.gravel()[:320:2, :320:2] * 1.0
    truth = np.dstack([gravel * (1 + band) + field(gravel.shape, 1, band) / 5 for band in range(bands)])
    result = filled(truth)
    assert 0.75 < detail(result.image) / detail(truth) < 1.25 and result.report.textured == 50 * 60
    assert np.all(np.abs(result.image[HOLE].mean((0, 1)) / truth.mean((0, 1)) - 1) < 0.1)


def test_a_pattern_keeps_its_phase_and_a_horizon_runs_through():
    rows, columns = np.indices((160, 160))
    checks, horizon = (
        150.0 * (((rows + 3) // 10 + (columns + 2) // 10) % 2),
        np.where(rows > 60 + columns / 5, 60.0, 200.0),
    )
    assert rms(filled(checks).image, checks, HOLE) < 10
    assert np.mean(np.abs(filled(thin(horizon, 1, 3)).image - horizon)[HOLE] < 30) > 0.97


def test_a_sky_stays_smooth_and_keeps_its_grain():
    rows, columns = np.indices((160, 160))
    sky = 120 + 50 * np.exp(-((rows - 70) ** 2 + (columns - 80) ** 2) / 1e4)
    result = filled(thin(sky, 1, 2)).image
    membrane = recon.fill(with_hole(sky, 45, 50, 60, 50), smoothness=(0, 1e-4, 0), quality="fast").image
    assert 1.5 < detail(result) < 2.5
    assert rms(ndimage.gaussian_filter(result, 2), sky, HOLE) < rms(membrane, sky, HOLE) + 0.5


def test_several_holes_at_the_border_and_amid_samples_on_any_threads():
    truth = skimage.data.brick()[:170, :170] * 1.0
    holed = with_hole(with_hole(thin(truth, 0.4, 2), 45, 50, 60, 50), 135, 0, 35, 40)
    one, three = (recon.fill(holed, texture=True, quality="fast", threads=count) for count in (1, 3))
    assert one.image.tobytes() == three.image.tobytes()
    assert one.report.textured == one.report.wide >= 60 * 50 + 35 * 40 and detail(one.image) > 0.6 * detail(truth)


def test_the_default_is_on_for_8_bits_alone_and_the_error_bars_grow():
    truth, mask = camera(150), np.isnan(with_hole(camera(150), 45, 50, 60, 50))
    sharp, mean = (recon.fill(truth.astype(kind), mask, uncertainty=True) for kind in ("u1", "u2"))
    assert (sharp.report.textured, mean.report.textured, mean.report.wide) == (3000, 0, 3000)
    assert recon.fill(truth.astype("u1"), mask, quality="fast").report.textured == 0
    assert np.mean((np.abs(sharp.image - truth) < 1.96 * sharp.uncertainty)[mask]) > 0.8


def test_sparse_pixels_are_untouched_by_it():
    truth = camera().astype("u1")
    mask = np.isnan(thin(truth, 0.1))
    np.testing.assert_array_equal(recon.fill(truth, mask).image, recon.fill(truth, mask, texture=False).image)


def test_specks_get_the_grain_of_their_surroundings_and_only_with_texture():
    rows, columns = np.indices((120, 120))
    scan = 100 + rows / 2 + np.random.default_rng(0).standard_normal(rows.shape) * np.where(columns < 60, 2, 7)
    mask = np.hypot(rows % 20 - 10, columns % 20 - 10) < 4
    grainy, mean = (recon.fill(scan, mask, texture=each) for each in (True, False))
    for side, deviation in ((columns < 60, 2), (columns >= 60, 7)):
        assert 0.7 < rms(grainy.image, 100 + rows / 2, mask & side) / deviation < 1.3
    assert rms(mean.image, 100 + rows / 2, mask) < 2.5 and grainy.report.grained > 1000 and not mean.report.grained
    np.testing.assert_array_equal(grainy.image[~mask], scan[~mask])


def test_a_halftone_continues_under_a_stroke():
    rows, columns = np.indices((120, 120))
    dots = thin(128 + 90 * np.tanh(3 * np.sin(0.7 * rows + 0.5 * columns) * np.sin(0.7 * columns - 0.5 * rows)), 1, 3)
    mask = abs(rows - 60 + columns / 5) < 6
    assert rms(recon.fill(dots, mask, texture=True).image, dots, mask) < 0.3 * dots.std()


def test_a_smooth_ball_gets_none_of_the_floor():
    rows, columns = np.indices((200, 200))
    radius = np.hypot(rows - 100, columns - 100)
    scene = thin(np.where(radius < 48, 220 - (radius / 5) ** 2 - rows / 4, skimage.data.gravel()[:200, :200]), 1, 1)
    sharp, mean = (recon.fill(scene, radius < 36, texture=each).image for each in (True, False))
    assert rms(sharp, mean, radius < 36) < 5


def test_a_hole_that_grazes_the_edge_of_a_small_ball_stays_in_the_ball():
    rows, columns = np.indices((150, 150))
    radius = np.hypot(rows - 66, columns - 75)
    scene, hole = np.where(radius < 37, 210 - radius**2 / 50, 30 + rows / 2).astype("u1"), np.zeros(rows.shape, bool)
    hole[56:97, 54:96] = True
    assert rms(recon.fill(scene, hole).image, scene, hole) < 8


def test_a_hole_with_a_white_rim_among_dark_print_becomes_white():
    rows, columns = np.indices((200, 200))
    radius = np.hypot(rows - 100, (columns - 100) / 1.3)
    page = np.where((radius < 55) | (np.sin(rows) * np.sin(columns) < 0), 255, 0).astype("u1")
    hole = radius < 47 + 5 * np.sin(columns / 9)
    assert recon.fill(page, hole).image[hole].min() >= 254


def test_a_bar_that_enters_on_both_sides_stays_straight():
    rows, columns = np.indices((160, 160))
    bar = abs(rows - 50 - columns / 3) < 5
    scene = np.where(bar, 240, skimage.data.gravel()[:160, :160] / 3)
    assert np.mean(filled(scene).image[HOLE][bar[HOLE]] > 170) > 0.85


def test_a_seed_invents_another_texture_and_repeats_it():
    truth = skimage.data.gravel()[:160, :160] * 1.0
    first, again, other = (filled(truth, seed=seed).image for seed in (4, 4, 5))
    assert first.tobytes() == again.tobytes() and rms(first, other, HOLE) > 0.5 * detail(truth)


def test_what_is_avoided_stays_and_has_no_say():
    truth, avoided = skimage.data.gravel()[:160, :160] * 1.0, np.zeros((160, 160), bool)
    avoided[40:110, 105:150] = True
    by_box = recon.fill(np.where(avoided, 900, truth), hole=(45, 50, 60, 50), avoid=(105, 40, 45, 70), texture=True)
    by_mask = filled(np.where(avoided, -900, truth), avoid=avoided)
    np.testing.assert_array_equal(by_box.image[~avoided], by_mask.image[~avoided])
    assert np.all(by_box.image[avoided] == 900) and by_box.report.textured == 3000


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"hole": (200, 0, 9, 9)}, "hole"),
        ({"avoid": (0, 200, 9, 9)}, "--avoid"),
        ({"avoid": (0, 0, 96, 96)}, "avoided"),
    ],
)
def test_a_box_off_the_picture_or_over_all_of_it_is_refused(options, cause):
    with pytest.raises(recon.InputError, match=cause):
        recon.fill(with_hole(camera(), 30, 30, 20, 20), **options)


def test_a_reference_that_knows_the_hole_is_not_overruled():
    truth = camera(150)
    result = filled(truth, reference=thin(truth, 1, 1))
    assert result.report.textured == 0 and rms(result.image, truth, HOLE) < 3


def test_far_holes_get_tiles_of_their_own():
    truth = np.pad(skimage.data.gravel()[:200, :200], (0, 900), "symmetric") * 1.0
    result = recon.fill(with_hole(with_hole(truth, 45, 50, 60, 50), 1000, 900, 40, 40), texture=True)
    assert result.report.tiles == 2 and result.report.textured == 3000 + 1600


def test_labels_and_clusters_agree_with_scipy():
    mask = field((60, 70), 2) > 135
    labels, boxes = labelled(mask)
    np.testing.assert_array_equal(labels, ndimage.label(mask)[0])
    assert boxes == ndimage.find_objects(labels)
    assert sum(mask[each].sum() for each in windows.clusters(mask, 2)) == mask.sum()
