"""Each compiled kernel against a NumPy twin."""

import numpy as np
import pytest
from helpers import camera, observe, thin
from scipy import ndimage
from scipy.special import logsumexp, softmax

from recon.native.jit import kernel
from recon.patches import kernels as patch_kernels
from recon.patches import lanes, mixture
from recon.patches.kernels import PIXELS
from recon.priors.similar import kernels as similar_kernels
from recon.priors.spectral import prior as spectral

rng = np.random.default_rng(0)


@pytest.mark.parametrize("n", [1, 2, 7, 30])
def test_lanes_solve_sixteen_systems(n):
    roots, sides = rng.standard_normal((16, n, n + 5)), rng.standard_normal((16, n))
    systems = np.zeros((16, n + 1, n + 1))
    systems[:, :n, :n], systems[:, n, :n] = roots @ roots.swapaxes(1, 2), sides
    packed = np.ascontiguousarray(systems[:, *np.tril_indices(n + 1)].T, "f4").ravel()
    kernel(lanes.factorise)(packed, 0, n, n + 1)
    kernel(lanes.back_substitute)(packed, 0, n, n)
    expected = np.linalg.solve(systems[:, :n, :n], sides[..., None])[..., 0]
    np.testing.assert_allclose(packed.reshape(-1, 16)[-n - 1 : -1].T, expected, atol=2e-4)


def log_joint(values, noise, seen):
    """ln p(y, component), with a very wide prior on the brightness."""
    model, (rows, columns) = mixture.mixture(), np.tril_indices(PIXELS)
    packed = model.table.reshape(len(model.table), -1, 16).swapaxes(1, 2).reshape(len(model.log_prior), -1)
    covariances = np.zeros((len(packed), PIXELS, PIXELS))
    covariances[:, rows, columns] = covariances[:, columns, rows] = packed
    observed = covariances[:, seen][:, :, seen] + 1e5 + np.diag(noise[seen])
    energy = np.linalg.solve(observed, values[seen]) @ values[seen] + np.linalg.slogdet(observed)[1] - np.log(1e5)
    return model.log_prior - energy / 2


@pytest.fixture(params=[(10, 10), (40, 30), (70, 60)])
def patch(request):
    """A real patch, with its pixels in the mixture's order."""
    top, left = request.param
    seen = observe(thin(camera()[top : top + 12, left : left + 12], 0.18, 3))
    values, noise = seen.values.ravel()[mixture._ORDER], (0.06**2 * seen.weight).ravel()[mixture._ORDER]
    return values, noise, np.flatnonzero(noise), (np.zeros(1, int), np.arange(PIXELS))


def test_patch_evidence(patch):
    values, noise, seen, places = patch
    model, found = mixture.mixture(), np.zeros(1)
    patch_kernels.evidence(model.table, model.log_prior, values, noise, *places, found)
    assert found[0] == pytest.approx(logsumexp(log_joint(values, noise, seen)), abs=0.02)


def test_patch_leave_one_out(patch):
    values, noise, seen, places = patch
    model, sums = mixture.mixture(), np.zeros((2, PIXELS))
    patch_kernels.leave_one_out(
        model.table, model.log_prior, values, noise, noise, *places, np.ones(PIXELS, "f4"), sums
    )
    whole = logsumexp(log_joint(values, noise, seen))
    expected = [
        whole - logsumexp(log_joint(values, noise, seen[seen != pixel])) - np.log(2 * np.pi) / 2 for pixel in seen
    ]
    np.testing.assert_allclose(np.log(sums[1, seen]), expected, atol=0.01)


@pytest.mark.parametrize(("corner", "radius"), [((0, 0), 15), ((20, 31), 15), ((42, 52), 23), ((9, 40), 79)])
def test_matching_finds_the_nearest_patches(corner, radius):
    guide = rng.standard_normal((2, 50, 60)).astype("f4")
    places, distances = np.empty((1, 40), "i8"), np.empty((1, 40), "f4")
    similar_kernels.match(
        np.pad(guide, ((0, 0), (0, 0), (0, 32))), 60, np.array([corner]), 8, radius, places, distances
    )
    windows = np.lib.stride_tricks.sliding_window_view(guide, (8, 8), axis=(1, 2))
    quarter = np.arange(8) % 4 == np.array([0, 2, 1, 3, 2, 0, 3, 1])[:, None]
    apart = ((windows - windows[:, corner[0], None, corner[1], None]) ** 2)[..., quarter].mean(-1).sum(0)
    rows, columns = np.indices(apart.shape)
    apart[np.maximum(abs(rows - corner[0]), abs(columns - corner[1])) > radius] = np.inf
    nearest = np.argsort(apart, axis=None)[:40]
    np.testing.assert_array_equal(places[0], (rows * 60 + columns).ravel()[nearest])
    np.testing.assert_allclose(distances[0], apart.ravel()[nearest], rtol=1e-5)


def test_in_a_flat_place_ties_do_not_crowd_out_better_matches():
    guide = np.zeros((1, 70, 102), "f4")
    guide[:, 20:28, 20:28] = guide[:, 50:58, 45:53] = 1 + rng.random((8, 8))
    places, distances = np.empty((2, 40), "i8"), np.empty((2, 40), "f4")
    similar_kernels.match(guide, 70, np.array([(20, 20), (2, 40)]), 8, 31, places, distances)
    assert places[0, :2].tolist() == [20 * 70 + 20, 50 * 70 + 45] and places[1, 0] == 2 * 70 + 40
    assert not distances[1].any() and len(set(places[1])) == 40


@pytest.mark.parametrize("side", [8, 10, 16])
def test_conditioning_a_group(side):
    guide, values = rng.standard_normal((2, 2, 900)).astype("f4")
    noise = (np.array([[0.1], [0.2]]) * (rng.random(900) < 0.3)).astype("f4")
    offsets, places = np.add.outer(30 * np.arange(side), np.arange(side)).ravel(), rng.integers(0, 330, (1, 40))
    weights, window = softmax(rng.random((1, 40))).astype("f4"), rng.random(side**2).astype("f4")
    slack, sharing = np.array([[0.05, 0.02]], "f4"), np.array([[1.2, 0.2], [0.1, 1.1]], "f4")
    sums, expected = np.zeros((2, 5, 900), "f4")
    rows = np.pad(window.reshape(side, side), ((0, 0), (0, -side % 16)))
    similar_kernels.condition(
        guide, values, noise, places, weights, offsets, slack, sharing, rows, np.full(1, 2, "f4"), sums
    )
    groups = guide[:, places[0, :, None] + offsets]
    own = [np.cov(group.T, aweights=weights[0], bias=True) for group in groups]
    for at in places[0, :16, None] + offsets:
        seen = noise[0, at] > 0
        for c, mean in enumerate(weights[0] @ groups):
            covariance = np.tensordot(sharing[c], own, 1) + slack[0, c] * np.eye(side**2)
            pull = np.linalg.solve(
                covariance[seen][:, seen] + np.diag(noise[c, at[seen]]), values[c, at[seen]] - mean[seen]
            )
            expected[c, at] += 2 * window * (mean + covariance[:, seen] @ pull)
            expected[2 + c, at] += 2 * window * (mean + covariance[:, seen] @ pull) ** 2
        expected[4, at] += 2 * window
    np.testing.assert_allclose(sums, expected, atol=2e-3, rtol=1e-3)


def test_spectral_kriging_is_the_dense_kernel_form():
    shape, known = (12, 10), rng.random((9, 8)) < 0.4
    samples, spectrum = rng.standard_normal(known.shape), np.abs(np.fft.rfft2(rng.standard_normal(shape))) ** 2 / 120
    rows, columns = (each.ravel() for each in np.indices(known.shape))
    covariance, seen = np.fft.irfft2(spectrum, shape)[rows[:, None] - rows, columns[:, None] - columns], known.ravel()
    expected = covariance[:, seen] @ np.linalg.solve(
        covariance[seen][:, seen] + 0.3 * np.eye(seen.sum()), samples[known]
    )
    np.testing.assert_allclose(spectral.krige(spectrum, shape, samples, known, 0.3)[0].ravel(), expected, atol=0.05)


@pytest.mark.parametrize("shape", [(1, 30), (30, 1), (41, 57)])
def test_distance_to_the_data(shape):
    sparse = thin(np.ones(shape), 0.1 if min(shape) == 1 else 0.004)
    np.testing.assert_array_equal(observe(sparse).distance, ndimage.distance_transform_cdt(np.isnan(sparse)))
