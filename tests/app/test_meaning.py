"""Noise maps, photons, guides, bounds, classes and areas."""

import numpy as np
import pytest
from helpers import camera, dense, field, rms, sample, thin, with_hole
from scipy import stats

import recon
from recon.concepts import Laplacians
from recon.model.meaning import Counts, Meaning
from recon.multigrid import Multigrid, solve
from recon.tiling import layout

ROWS, COLUMNS = np.indices((96, 96))
COVER = np.select([COLUMNS < 40, ROWS < 30], [10, 80], 50).astype("u1")


def photons(side=128):
    truth = 1 + 300 * (field((side, side), 8).clip(40, 170) - 40) ** 3 / 130**3
    return truth, thin(np.random.default_rng(0).poisson(truth) * 1.0, 0.5)


def test_edge_weights_agree_with_a_dense_solve():
    shape, rng = (9, 14), np.random.default_rng(0)
    mass, edges, b = 1.0 * (rng.random(shape) < 0.2), 10 ** rng.uniform(-4, 1, (2, *shape)), rng.standard_normal(shape)
    down, across = np.kron(np.diff(np.eye(9), axis=0), np.eye(14)), np.kron(np.eye(9), np.diff(np.eye(14), axis=0))
    matrix = (
        np.diag(mass.ravel()) + down.T * edges[0, :-1].ravel() @ down + across.T * edges[1, :, :-1].ravel() @ across
    )
    operator = Laplacians(mass, edges=edges)
    np.testing.assert_allclose(dense(operator.apply, shape), matrix, atol=1e-12)
    found = solve(operator.apply, b, Multigrid(operator._stencil, shape), np.zeros(shape), 1e-9)
    np.testing.assert_allclose(found.x.ravel(), np.linalg.solve(matrix, b.ravel()), rtol=1e-5, atol=1e-6)


def test_a_depth_edge_stays_a_step_beside_a_photograph():
    near = np.hypot(ROWS - 48, COLUMNS - 40) < 25
    depth, photo = np.where(near, 900.0, 1500 + 2 * ROWS), thin(np.where(near ^ (COLUMNS > 80), 60.0, 180), 1, 3)
    guided, blind = (recon.fill(thin(depth, 0.05), reference=each, quality="fast") for each in (photo, None))
    assert guided.report.reference_edges and rms(guided.image, depth) < 0.3 * rms(blind.image, depth)
    assert np.mean((guided.image > 950) & (guided.image < 1450)) < 0.003


def test_a_noise_map_beats_one_level_and_equals_a_column_of_sigma():
    sigma = np.random.default_rng(1).choice([2.0, 40.0], (96, 96))
    sparse = thin(camera(), 0.5) + sigma * np.random.default_rng(2).standard_normal(sigma.shape)
    mapped = recon.fill(sparse, noise=sigma, quality="fast", uncertainty=True)
    assert rms(mapped.image, camera()) < 0.85 * rms(recon.fill(sparse, quality="fast", denoise=True).image, camera())
    known = np.isfinite(sparse)
    assert mapped.uncertainty[known & (sigma == 2)].mean() < 0.5 * mapped.uncertainty[known & (sigma == 40)].mean()
    points = recon.fill_points(COLUMNS[known], ROWS[known], sparse[known], sigma=sigma[known], quality="fast")
    assert rms(points.image, mapped.image) < 0.3 * rms(mapped.image, camera())


def test_the_inverse_of_anscombes_transform_is_unbiased():
    rates, counts = np.array([0.5, 2, 10, 200]), np.arange(500)[:, None]
    means = np.sum(stats.poisson.pmf(counts, rates) * 2 * np.sqrt(counts + 3 / 8), axis=0)
    np.testing.assert_allclose(Counts().values(means), rates, rtol=0.02, atol=0.02)


def test_photon_counts_are_suggested_and_calibrated_in_bright_and_dark():
    truth, sparse = photons()
    blind, told = (recon.fill(sparse, noise=each, denoise=True, uncertainty=True) for each in (None, "poisson"))
    assert blind.report.like_counts and not recon.fill(thin(sample("camera"), 0.5), quality="fast").report.like_counts
    assert rms(told.image, truth) < rms(blind.image, truth)
    covered = np.abs(told.image - truth) < 1.96 * told.uncertainty
    assert all(
        covered[part].mean() > 0.87 for part in (truth > np.quantile(truth, 0.8), truth < np.quantile(truth, 0.3))
    )


def test_bounds_hold_and_count_in_the_errors():
    rain = np.maximum(20 * np.sin(ROWS / 5) * np.sin(COLUMNS / 6), 0)
    free, bounded = (
        recon.fill(thin(rain, 0.1), bounds=each, quality="fast", uncertainty=True) for each in (None, (0, np.inf))
    )
    assert free.image.min() < 0 == bounded.image.min() and bounded.report.held_out_error < free.report.held_out_error
    assert bounded.uncertainty[free.image < 0].mean() < 0.8 * free.uncertainty[free.image < 0].mean()


def test_the_bounded_deviation_is_that_of_a_clipped_gaussian():
    draws = np.clip(0.5 + 2 * np.random.default_rng(0).standard_normal(10**5), 0, 3)
    assert Meaning(0, 3).deviation(np.array([0.5]), np.array([2.0]))[0] == pytest.approx(rms(draws, 0.5), rel=0.01)


@pytest.mark.parametrize("labels", [COVER, np.dstack([COVER, 255 - COVER, COVER // 2])], ids=["codes", "colours"])
def test_classes_are_not_blended(labels):
    result = recon.fill(labels, np.isnan(with_hole(COVER, 25, 15, 30, 30)), classes=True, uncertainty=True)
    assert set(np.unique(result.image)) == set(np.unique(labels)) and np.mean(result.image == labels) > 0.99
    assert (
        result.uncertainty[30, 40].min() > 0.3 > result.uncertainty[17, 27].max() and result.report.held_out_error < 0.1
    )


@pytest.mark.parametrize("tiled", [False, True])
@pytest.mark.parametrize("keep", [1, 0.3])
def test_only_the_area_is_filled(monkeypatch, tiled, keep):
    if tiled:
        monkeypatch.setattr(layout, "pixel_budget", lambda *_: 250**2)
    truth, (rows, columns) = field((300, 300), 20), np.indices((300, 300))
    holed = np.where(columns < 170, np.nan, with_hole(thin(truth, keep, 1), 220, 110, 20, 30))

    def left(**options):
        result = recon.fill(holed, quality="fast", uncertainty=True, **options)
        assert np.array_equal(np.isnan(result.image), np.isnan(result.uncertainty))
        assert (
            result.report.left == np.isnan(result.image).sum() and np.nanmax(np.abs(result.image - truth)[:, 170:]) < 10
        )
        return np.isnan(result.image)

    np.testing.assert_array_equal(left(within=rows < 200), np.isnan(holed) & (rows >= 200))
    if keep == 1:
        np.testing.assert_array_equal(left(enclosed=True), columns < 170)
        np.testing.assert_array_equal(left(max_distance=10), columns < 160)


def test_what_stays_missing_keeps_its_marks():
    coast = np.where((COLUMNS < 60) | (np.hypot(ROWS - 40, COLUMNS - 80) < 5), -9999, ROWS).astype("i2")
    result = recon.fill(coast, nodata=-9999, enclosed=True)
    assert np.array_equal(result.image == -9999, COLUMNS < 60) and not result.report.denoised
    np.testing.assert_array_equal(recon.fill(np.ma.masked_equal(coast, -9999), enclosed=True).image.mask, COLUMNS < 60)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise": np.ones((4, 5))}, "noise map is 5 x 4"),
        ({"noise": -np.ones((96, 96))}, "never negative"),
        ({"noise": "poisson", "nodata": 7}, "cannot be negative"),
        ({"noise": "gauss"}, "poisson"),
        ({"bounds": (3, 1)}, "lower first"),
        ({"classes": True}, "hardly classes"),
        ({"classes": True, "bounds": (0, 1)}, "--classes.*--bounds"),
        ({"within": ROWS < 0}, "set nowhere"),
        ({"within": COLUMNS < 5, "max_distance": 3}, "within --max-distance 3"),
        ({"enclosed": True, "dtype": "u1"}, "cannot hold"),
        ({"texture": "yes"}, "texture"),
        ({"dtype": "text"}, "dtype"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(recon.InputError, match=message):
        recon.fill(np.where(COLUMNS < 20, np.nan, field((96, 96)) - 100), quality="fast", **options)


def test_a_pixel_that_the_noise_map_lacks_has_the_usual_noise():
    image, deviations = with_hole(thin(field((48, 48)), 1, 2), 5, 5, 6, 6), np.full((48, 48), 2.0)
    partial = np.where(np.arange(48) < 24, deviations, np.nan)
    whole, partly = (recon.fill(image, noise=each, quality="fast") for each in (deviations, partial))
    np.testing.assert_allclose(partly.image, whole.image)
    assert partly.report.filled == 36
