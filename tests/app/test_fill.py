"""`recon.fill` without templates."""

import numpy as np
import pytest
import skimage.data
from helpers import camera, field, rms, sample, thin, with_hole
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.restoration import inpaint_biharmonic

import recon
from recon.priors import presets


def test_each_quality_beats_the_one_before_and_biharmonic():
    truth = camera(128)
    sparse = thin(truth, 0.2)
    fast, balanced, best = (rms(recon.fill(sparse, quality=each).image, truth) for each in ("fast", "balanced", "best"))
    assert fast < 1.02 * rms(inpaint_biharmonic(np.nan_to_num(sparse), np.isnan(sparse)), truth)
    assert best < balanced < 0.93 * fast


@pytest.mark.parametrize(
    ("name", "truth"),
    [("similar", np.tile(field((16, 16), 1.2), (6, 6))), ("network", camera())],
    ids=["similar", "network"],
)
def test_each_expert_earns_its_place(monkeypatch, name, truth):
    sparse, others = thin(truth, 0.2), [each for each in presets.PRIORS if each.__name__ != "Spectral"]
    monkeypatch.setattr(presets, "PRIORS", others)
    with_it = rms(recon.fill(sparse).image, truth)
    monkeypatch.setattr(presets, "PRIORS", [each for each in others if each.__name__.lower() != name])
    assert with_it < 0.97 * rms(recon.fill(sparse).image, truth)


@pytest.mark.parametrize("sigma", [5, 10, 20])
def test_a_known_noise_level_is_recovered(sigma):
    assert recon.fill(thin(sample("camera"), 0.25, sigma), quality="fast").report.noise == pytest.approx(
        sigma, rel=0.12
    )


@pytest.mark.parametrize(("gain", "offset"), [(1e-6, 5), (1e9, -1e12), (1e-30, 0)])
def test_units_do_not_matter(gain, offset):
    sparse = thin(camera(64), 0.3, 5)
    plain, scaled = recon.fill(sparse, uncertainty=True), recon.fill(sparse * gain + offset, uncertainty=True)
    np.testing.assert_allclose((scaled.image - offset) / gain, plain.image, atol=0.05)
    np.testing.assert_allclose(scaled.uncertainty / gain, plain.uncertainty, atol=0.05)


def test_threads_change_no_bit():
    sparse = thin(sample("astronaut", "RGB")[50:170, 45:155], 0.2, 5)
    one, three = (recon.fill(sparse, threads=count, templates="face", uncertainty=True) for count in (1, 3))
    assert (one.image.tobytes(), one.uncertainty.tobytes()) == (three.image.tobytes(), three.uncertainty.tobytes())


def test_known_pixels_are_kept_bit_for_bit():
    truth = (camera() * 257).astype("u2")
    mask = np.isnan(with_hole(truth, 20, 30, 40, 5))
    result = recon.fill(truth * ~mask, mask)
    assert result.image.dtype == "u2" and not result.report.denoised
    np.testing.assert_array_equal(result.image[~mask], truth[~mask])
    assert rms(result.image, truth, mask) < 0.3 * truth.std()


def test_grain_is_invented_only_where_most_pixels_are_known():
    mask = np.random.default_rng(0).random((64, 64))
    grainy = np.random.default_rng(1).normal(100, 8, mask.shape)
    options = {"quality": "fast", "texture": True, "denoise": False}
    assert [recon.fill(grainy, mask > keep, **options).report.grained > 0 for keep in (0.9, 0.45)] == [True, False]


def test_a_whole_image_is_denoised_on_request():
    assert rms(recon.fill(thin(camera(), 1, 15), denoise=True).image, camera()) < 8


def test_a_lattice_is_left_to_the_spectral_prior():
    rows, columns = np.indices((160, 160))
    truth = np.cos(0.9 * rows + 0.2 * columns) + np.cos(0.8 * columns - 0.3 * rows)
    result = recon.fill(thin(truth, 0.06))
    assert result.report.weights["spectral"] > 10 * result.report.weights.get("network", 0)
    assert rms(result.image, truth) < 0.25


def test_a_smooth_field_is_no_worse_than_by_the_smooth_prior():
    truth = field((128, 128), 6)
    assert rms(recon.fill(thin(truth, 0.05)).image, truth) < 1.02 * rms(
        recon.fill(thin(truth, 0.05), quality="fast").image, truth
    )


@pytest.mark.parametrize("quality", ["fast", "balanced"])
def test_outliers_are_discounted(quality):
    truth, rng = camera(160), np.random.default_rng(5)
    sparse = thin(truth, 0.3, 3)
    wild = np.isfinite(sparse) & (rng.random(truth.shape) < 0.05)
    sparse[wild] = rng.uniform(0, 255, wild.sum())
    result = recon.fill(sparse, quality=quality)
    assert np.sum(np.abs(sparse - truth) > 80) <= result.report.outliers <= wild.sum()  # some land near the truth
    assert rms(result.image, truth) < 0.8 * rms(recon.fill(sparse, quality=quality, outliers=False).image, truth)


def test_a_single_spike_is_discounted_on_request():
    truth = field((80, 80))
    sparse = thin(truth, 0.3)
    sparse[40, 40] = 9999
    result = recon.fill(sparse, outliers=True)
    assert result.report.outliers == 1 and np.abs(result.image - truth)[30:50, 30:50].max() < 5


@pytest.mark.parametrize(("keep", "noise", "storm"), [(0.03, 0.0, 95), (0.2, 0.5, 95), (0.2, 0.5, 1e6)])
def test_a_rare_extreme_is_kept_and_its_place_is_named(keep, noise, storm):
    rain = thin(field((90, 90), 10) / 15, keep, noise)
    rain[50, 40] = storm
    result = recon.fill(rain, quality="fast")
    assert result.image[50, 40] == storm and result.report.extremes == ((40, 50),) and not result.report.outliers


@pytest.mark.parametrize("shore", [30, 60, 84])
def test_a_wide_sea_does_not_make_the_land_sparse(shore):
    land = thin(field((96, 96)), 1, 2)
    land[:, :shore] = np.nan
    result = recon.fill(land, quality="fast")
    assert not result.report.denoised
    np.testing.assert_array_equal(result.image[:, shore:], land[:, shore:])


@pytest.mark.parametrize(("period", "keep", "noise"), [(7.3, 0.05, 1), (5.1, 0.1, 8), (6, 0.3, 2), (9, 0.9, 3)])
def test_the_noise_of_a_lattice_is_read_apart_from_its_waves(period, keep, noise):
    rows, columns = 2 * np.pi / period * np.indices((128, 128))
    lattice = 20 * sum(np.cos(columns * np.cos(turn) + rows * np.sin(turn)) for turn in (0.2, 1.25, 2.3))
    assert recon.fill(thin(lattice, keep, noise), quality="fast").report.noise == pytest.approx(noise, rel=0.3)


@pytest.mark.parametrize("width", [1, 3, 7])
def test_error_bars_hold_where_a_slope_runs_on_to_the_border(width):
    slope = thin(np.add.outer(np.arange(100.0), -3 * np.arange(100.0)), 1, 0.02)
    frame = np.pad(np.zeros((100 - 2 * width,) * 2, bool), width, constant_values=True)
    result = recon.fill(slope, frame, quality="fast", uncertainty=True)
    errors, bars = np.abs(result.image - slope)[frame], result.uncertainty[frame]
    assert np.mean(errors <= 1.96 * bars) > 0.85 and bars.mean() < 3 * errors.mean()


@pytest.mark.parametrize(("huge", "count"), [(9.97e36, 1), (-1e9, 1), (9.97e36, 500)])
@pytest.mark.parametrize("keep", [0.3, 0.9])
def test_huge_samples_take_no_part_in_the_fill(huge, count, keep):
    truth = field((80, 80))
    sparse = thin(truth, keep)
    sparse.flat[1000 : 1000 + 7 * count : 7] = huge
    result = recon.fill(sparse, quality="fast")
    assert result.report.huge == count and 0 < result.report.held_out_error < 1
    assert np.abs(result.image - truth)[sparse != huge].max() < 10
    is_denoised_marker = keep < 0.5 and huge > 1e30
    assert np.all((result.image == huge)[sparse == huge] != is_denoised_marker)


def test_a_page_without_data_is_mirrored_without_a_warning(recwarn):
    stack = np.stack([with_hole(field((40, 40), seed=page), 3, 3, 6, 6) for page in range(3)])
    stack[1] = np.nan
    assert np.isfinite(recon.fill(stack, series=True, symmetry="left-right").image).all() and not recwarn


@pytest.mark.parametrize("turn", [np.rot90, np.fliplr, np.transpose])
def test_turning_the_picture_turns_the_fill(turn):
    holed = with_hole(with_hole(camera(128), 0, 119, 128, 9), 0, 50, 25, 30)
    assert (
        np.abs(turn(recon.fill(holed, quality="fast").image) - recon.fill(turn(holed), quality="fast").image).max() < 3
    )


def test_clean_samples_are_kept_and_no_denoising_is_claimed():
    sparse = thin(camera(), 0.2)
    result = recon.fill(sparse, noise=0, quality="fast")
    assert not result.report.denoised
    np.testing.assert_array_equal(result.image[np.isfinite(sparse)], sparse[np.isfinite(sparse)])


def test_symmetry_is_dropped_beside_a_good_reference():
    truth, sparse = sample("portrait"), thin(sample("portrait"), 0.2)
    alone, both = (recon.fill(sparse, reference=thin(truth, 1, 1), symmetry=each) for each in (None, "left-right"))
    assert "symmetry" in both.report.dropped_priors and rms(both.image, truth) < 1.02 * rms(alone.image, truth)


def test_a_few_bright_stars_keep_their_light():
    rng, points = np.random.default_rng(0), np.zeros((200, 200))
    points[*rng.integers(0, 200, (2, 12))] = rng.uniform(2e3, 5e4, 12)
    stars = ndimage.gaussian_filter(points, 0.9)
    result = recon.fill(thin(stars, 0.45, 3), quality="fast")
    assert result.report.outliers == 0 and result.image.sum() == pytest.approx(stars.sum(), rel=0.25)


def test_stars_and_print_are_not_outliers():
    rng = np.random.default_rng(2)
    stars = ndimage.gaussian_filter((rng.random((160, 160)) < 0.002) * rng.pareto(1.5, (160, 160)) * 3000, 1.0)
    for clean in (thin(stars + 100, 0.3, 1), thin(skimage.data.page()[:, :200] * 1.0, 0.2)):
        assert recon.fill(clean, quality="fast").report.outliers == 0


@pytest.mark.parametrize("quality", ["fast", "balanced"])
def test_error_bars_cover_and_grow_inside_holes(quality):
    truth = sample("camera")
    sparse = with_hole(thin(truth, 0.25, 8), 30, 150, 50, 50)
    result = recon.fill(sparse, quality=quality, uncertainty=True)
    assert 0.92 < np.mean((np.abs(result.image - truth) < 1.96 * result.uncertainty)[np.isnan(sparse)]) < 0.985
    assert 0.92 < result.report.coverage < 0.98
    assert result.uncertainty[170:180, 50:60].mean() > 2 * result.uncertainty[152:156, 35:75].mean()
    assert result.report.training_error < result.report.held_out_error


def test_a_wide_hole_stays_within_the_range_of_the_data():
    result = recon.fill(with_hole(sample("camera"), 80, 60, 100, 100))
    assert result.report.converged and -25 < result.image.min() < result.image.max() < 280


def test_a_reference_lends_its_detail_whatever_its_brightness():
    truth = camera(128)
    holed, reference = with_hole(truth, 40, 30, 40, 40), thin(0.5 * truth + 70 + np.arange(128) / 8, 0.97, 0.5)
    assert rms(recon.fill(holed, reference=reference).image, truth) < 0.25 * rms(recon.fill(holed).image, truth)


@pytest.mark.parametrize("sparse", [thin(camera(), 0.2), with_hole(camera(), 30, 30, 30, 30)], ids=["sparse", "hole"])
def test_a_wrong_reference_costs_nothing(sparse):
    result = recon.fill(sparse, reference=sample("coins")[:96, :96])
    assert rms(result.image, camera()) < 1.01 * rms(recon.fill(sparse).image, camera())


@pytest.mark.parametrize("direction", ["left-right", "up-down"])
def test_symmetry_finds_its_axis_and_fills_the_hidden_side(direction):
    truth = np.hstack([camera()[:, :60], camera()[:, 60:20:-1]])
    holed, turn = with_hole(truth, 68, 30, 25, 35), np.transpose if direction == "up-down" else np.asarray
    result = recon.fill(turn(holed), symmetry=direction)
    assert result.report.symmetry_axis == 60.5
    assert rms(turn(result.image), truth) < 0.3 * rms(recon.fill(holed).image, truth)


def test_channels_may_be_many_and_have_different_holes():
    truth = np.dstack([field((40, 50), seed=seed) * 10**seed for seed in range(5)])
    holed = thin(truth, 0.8)
    holed[10:14, :, 1] = np.nan
    result = recon.fill(holed).image
    np.testing.assert_array_equal(result[np.isfinite(holed)], truth[np.isfinite(holed)])
    assert np.all(np.sqrt(np.mean((result - truth) ** 2, axis=(0, 1))) < 0.05 * truth.std((0, 1)))


def test_fixed_smoothness_solves_equation_97():
    signal = np.array([0, np.nan, np.nan, 3.0])
    np.testing.assert_allclose(
        recon.fill(signal, smoothness=(0, 1e-6, 0), quality="fast").image, [0, 1, 2, 3], atol=0.01
    )


def test_a_filled_value_is_never_the_nodata_value():
    ramp = np.tile(np.arange(-10, 11, dtype="i2"), (9, 1))
    assert np.all(np.abs(recon.fill(ramp, nodata=0).image[:, 10]) == 1)


@given(st.integers(1, 30), st.integers(1, 30), st.sampled_from([(), (2,), (3,)]), st.floats(0, 1), st.booleans())
def test_any_small_image_gets_a_finite_answer(height, width, channels, keep, flat):
    sparse = thin(np.random.default_rng(1).integers(0, 1 if flat else 256, (height, width, *channels)) * 1.0, keep)
    sparse[0, 0] = 0
    result = recon.fill(sparse, uncertainty=True)
    assert result.image.shape == sparse.shape and np.isfinite([result.image, result.uncertainty]).all()
    assert not flat or np.abs(result.image).max() < 1e-6


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.full((4, 4), np.nan), {}, "Every pixel"),
        (np.ones((2, 2, 2, 2)), {}, "shape"),
        (np.ones((4, 4)), {"mask": np.ones((2, 2))}, "mask has shape"),
        (np.ones((4, 4)), {"within": np.ones((2, 2))}, "within is 2 x 2"),
        (np.ones((4, 4)), {"quality": "good"}, "fast, balanced, best"),
        (np.ones((4, 4)), {"noise": -1}, "noise"),
        (np.ones((4, 4)), {"templates": "face", "place": {"ear": (0, 0, 4, 4)}}, "ear"),
        ("photo.png", {}, "not a path"),
        (np.ones((4, 4)), {"max_memory": "1G"}, "bytes"),
        (np.ones((4, 4)), {"count": 2}, "needs --templates"),
    ],
)
def test_bad_input_is_named(image, options, message):
    with pytest.raises(recon.InputError, match=message):
        recon.fill(image, **options)


@pytest.mark.parametrize("quality", ["fast", "balanced"])
def test_error_bars_allow_for_an_edge_hidden_in_a_shadow(quality):
    depth, shadow = np.add.outer(2.0 * np.arange(80), 8.0 * np.arange(96)) + 1500, np.s_[25:55, 36:40]
    depth[25:55, 40:75] = 900
    holed = thin(depth, 0.9)
    holed[shadow] = np.nan
    result = recon.fill(holed, quality=quality, uncertainty=True)
    assert np.mean((np.abs(result.image - depth) < 1.96 * result.uncertainty)[shadow]) > 0.7
    assert np.median(result.uncertainty[:15][np.isnan(holed[:15])]) < 10
