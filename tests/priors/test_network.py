"""The network against SciPy's convolutions, and what it does to a picture."""

from dataclasses import replace
from importlib import resources

import numpy as np
import pytest
from helpers import camera, observe, rms, thin
from scipy import ndimage, special

import recon
from recon.priors.network import layers, layout, prior

rng = np.random.default_rng(0)


def correlated(x, kernel, bias):
    side, (height, width, _) = len(kernel), x.shape
    padded = np.pad(x.astype("f8"), [(side // 2, side // 2)] * 2 + [(0, 0)])
    return bias + sum(padded[i : i + height, j : j + width] @ kernel[i, j] for i, j in np.ndindex(side, side))


@pytest.mark.parametrize(("shape", "side", "outputs"), [((9, 6, 24), 3, 32), ((1, 1, 32), 3, 4), ((5, 7, 64), 1, 128)])
def test_convolution(shape, side, outputs):
    x, kernel = rng.standard_normal(shape, "f4"), rng.standard_normal((side, side, shape[2], outputs))
    convolution = layers.Convolution(kernel, bias := rng.standard_normal(outputs))
    found = np.full((*shape[:2], len(convolution.bias)), np.nan, "f4")
    for rows in (slice(0, 1), slice(1, None))[: len(x)]:
        convolution(x, rows, found[rows])
    np.testing.assert_allclose(found[..., :outputs], correlated(x, kernel, bias), atol=1e-3)


class Plain:
    """The layers by their formulas."""

    def __init__(self):
        self.arrays = iter(np.load(resources.files("recon.priors.network") / "weights.npz").values())

    def linear(self, x, *_):
        return correlated(x, next(self.arrays), next(self.arrays))

    def gated(self, signal, context):
        u = self.linear(signal)
        g = self.linear(context + np.abs(u))
        return signal + self.linear(u * special.expit(2 * g)), context + np.maximum(g, 0) / 2


@pytest.fixture(scope="module")
def start():
    seen = observe(thin(camera()[:100, :120], 0.2))
    return seen, seen.rough_fill()


def test_the_trained_layers_follow_their_formulas(start):
    seen = prior.inputs(start[0], 0, start[1][0])[0][:40, :28]
    np.testing.assert_allclose(layout.forward(seen, layers.Trained()), layout.forward(seen, Plain()), atol=0.02)


def test_a_negative_gets_the_negative_correction_and_the_same_variance(start):
    seen, h = start
    image, variance = prior.corrected(seen, h, [3])
    negative = prior.corrected(replace(seen, values=-seen.values), -h, [3])
    np.testing.assert_allclose(negative, (-image, variance), atol=1e-4)


def test_all_views_together_favour_no_direction(start):
    seen, h = start
    turned = replace(seen, values=np.rot90(seen.values, axes=(1, 2)), weight=np.rot90(seen.weight))
    image = prior.corrected(turned, np.rot90(h, axes=(1, 2)), list(prior.VIEWS))[0][0]
    np.testing.assert_allclose(image, np.rot90(prior.corrected(seen, h, list(prior.VIEWS))[0][0]), atol=1e-4)


def test_pieces_leave_no_seam(start, monkeypatch):
    whole = prior.corrected(*start, [0])[0]
    monkeypatch.setattr(prior, "PIECE", 90**2)
    assert 0 < rms(prior.corrected(*start, [0])[0], whole) < 0.03 * rms(whole, start[1])


def test_it_restores_a_slanted_edge():
    rows, columns = np.indices((96, 96))
    truth = ndimage.gaussian_filter(200.0 * (rows > 0.6 * columns + 20), 0.7)
    seen = observe(thin(truth, 0.2))
    exact = observe(truth).values
    exact = np.polyval(np.polyfit(exact[0, seen.known], seen.values[0, seen.known], 1), exact)
    answer = prior.Network().answer(seen, seen.rough_fill(), 1.0, None)
    assert rms(answer.image, exact) < 0.6 * rms(seen.rough_fill(), exact)


def test_validation_pixels_drop_it_on_crossed_waves():
    rows, columns = np.indices((120, 120))
    report = recon.fill(thin(np.sin(1.1 * rows + 0.4 * columns) + np.cos(1.7 * columns - 0.3 * rows), 0.1)).report
    assert "network" in report.dropped_priors


def test_the_variance_is_the_mean_of_the_runs_and_a_faint_channel_gets_one_run():
    seen = observe(thin(camera(32), 0.2))
    seen = replace(seen, values=seen.values * np.float32([[[1]], [[0.1]]]), noise=np.zeros(2), contrast=(1.0, 0.1))
    h = seen.rough_fill().astype("f4")
    first = prior.Network().answer(seen, h, 0.01, None)
    last = prior.Network().answer(seen, h, 1.0, first.state)
    (_, early), (image, late) = (prior.corrected(seen, h, [view]) for view in prior.VIEWS[:2])
    np.testing.assert_allclose(last.image, [image[0], h[1]], atol=1e-6)
    np.testing.assert_allclose(last.cues[0].plane, [(early[0] + late[0]) / 2, early[1]], rtol=1e-4)
