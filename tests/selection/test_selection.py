"""What the data choose."""

from dataclasses import dataclass

import numpy as np
import pytest
from helpers import camera, field, observe, sample, thin
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

import recon
from recon.grids.masked import MaskedImage
from recon.model.bands import Bands
from recon.model.prior import Answer, Cue, Expert, Validation
from recon.model.sample import Sample
from recon.model.solve import Solution
from recon.native.mapper import here
from recon.priors.smooth import Smooth
from recon.selection.choose import best_step, choose
from recon.selection.counts import looks_like_counts
from recon.selection.measure import measure
from recon.selection.uncertainty import Calibration, variogram
from recon.selection.validation import validation_pixels


def measured(image, robust=False):
    bands = Bands.of(MaskedImage(image[..., None]), [0])
    return measure(bands, Sample.of(bands), None, robust, here)


@dataclass(frozen=True, eq=False)
class Told(Expert):
    name: str
    image: np.ndarray

    def answer(self, measurement, h, beta, state):
        assert measurement.known.sum() < 0.28 * measurement.known.size, "it sees the validation pixels"
        return Answer(image=self.image, weight=1.0)


def test_validation_pixels_are_shaped_like_the_gaps():
    scattered, striped = observe(thin(camera(), 0.3)), observe(np.where(np.arange(96) % 24 < 4, np.nan, camera()))
    allowed = np.indices((96, 96))[0] >= 10
    for measurement, least, most in ((scattered, 0, 0.15), (striped, 0.8, 1)):
        held = validation_pixels(measurement, allowed)
        assert not np.any(held & ~(measurement.known & allowed)) and 0.03 < held.sum() / measurement.known.sum() < 0.15
        assert least <= np.sum(held[1:] & held[:-1]) / held.sum() <= most


def test_the_best_step_is_that_of_least_squares_unless_chance_decides():
    before, other = np.random.default_rng(0).normal(size=(2, 1, 20_000))
    assert best_step(before, 2 * other) == pytest.approx(1 / 5, abs=0.02)
    assert (
        best_step(before[:, :4], 2 * other[:, :4], usual=1) > best_step(before[:, :4], 2 * other[:, :4], usual=0) + 0.2
    )


def test_experts_are_weighed_by_their_errors_or_dropped():
    truth = field((96, 96), 1.0)
    source = measured(thin(truth, 0.3))
    right, noise = (
        np.moveaxis(source.bands.normalise(truth[..., None]), 2, 0),
        np.random.default_rng(1).normal(size=(3, 1, 96, 96)),
    )
    experts = [Told("junk", 5 * noise[0]), Told("good", right + 0.1 * noise[1]), Told("worse", right + 0.15 * noise[2])]
    choice = choose(source, [Smooth(), *experts])
    assert choice.dropped == ("junk",) and choice.shares["smooth"] < 0.1
    assert choice.shares["good"] / choice.shares["worse"] == pytest.approx(1.5**2, rel=0.3)


def test_noise_and_outliers_are_told_apart():
    sparse, wild = thin(sample("camera"), 0.3, 6), np.random.default_rng(1).random((256, 256)) < 0.04
    source = measured(sparse + 120 * wild, robust=True)
    found = source.outlying((slice(0, 256), slice(0, 256)))[np.isfinite(sparse)] > 0.5
    assert np.mean(found != wild[np.isfinite(sparse)]) < 0.01
    assert source.noise.deviation[0] * source.bands.scale == pytest.approx(6, rel=0.2)


def test_error_bars_learn_the_cue_that_the_errors_follow():
    rng, measurement = np.random.default_rng(0), observe(thin(field((128, 128), 3), 0.4))
    variance, held = (
        np.where(np.arange(128) < 64, 1e-4, 1e-2) + np.zeros((1, 128, 128)),
        validation_pixels(measurement, measurement.known),
    )
    image = (field((128, 128), 3)[None] - 128) / 50 + np.sqrt(variance) * rng.normal(size=variance.shape)
    solution = Solution(image, {"own": Answer(cues=[Cue(0.1, variance / 3)])})
    validation = Validation(measurement.without(held), held, measurement.values[:, held], (), image)
    bars = Calibration.fit(measurement, validation, solution).variance(measurement, solution)
    assert np.median(bars[..., 70:]) == pytest.approx(1e-2, rel=0.35) and np.median(bars[..., :58]) < 1e-3


def test_the_variogram_of_a_ramp():
    ramp = np.indices((80, 80))[1][None] * 1.0
    np.testing.assert_allclose(variogram(ramp)[0, :4], np.array([1, 2, 4, 8]) ** 2 / 4, rtol=0.03)


def test_the_sample_of_a_large_image_lies_where_the_gaps_are():
    image = np.zeros((1200, 1200))
    image[700:1100, 100:500] = thin(image[:400, :400], 0.5)
    windows = Sample.of(Bands.of(MaskedImage(image[..., None]), [0])).windows
    assert len(windows) == 4 and all(np.isnan(image[each]).any() for each in windows)


def test_a_nearly_saturated_channel_is_not_all_outliers():
    rng = np.random.default_rng(0)
    sky = np.full((128, 128, 2), 255.0)
    sky[*rng.integers(128, size=(2, 35)), 1] -= rng.integers(1, 4, 35)
    bands = Bands.of(MaskedImage(np.where(rng.random((128, 128, 1)) < 0.2, sky, np.nan)), [0, 1])
    assert len(measure(bands, Sample.of(bands), None, True, here).suspects) <= 35


def test_edges_among_flat_places_do_not_pass_for_photon_noise():
    rng = np.random.default_rng(0)
    level = np.where(np.arange(200)[:, None] < 100, 20, 180) * np.ones((200, 200), int)
    rare = level + (rng.random(level.shape) < 0.22) * np.rint(3.2 * np.sqrt(level) * rng.standard_normal(level.shape))
    known = np.ones(level.shape, bool)
    assert looks_like_counts(rng.poisson(level), known) and not looks_like_counts(rare.clip(0), known)


@pytest.mark.parametrize("clear", [50, 20, 12])
def test_a_page_under_one_large_cloud_still_has_a_test(clear):
    measurement = observe(np.where(np.add(*np.indices((96, 96))) < 2 * clear, camera(), np.nan))
    assert 0 < validation_pixels(measurement, measurement.known).sum() <= measurement.known.sum() / 2


def test_bold_print_is_no_noise():
    canvas, font = Image.new("L", (192, 128), 230), ImageFont.load_default(16)
    for top in range(-2, 128, 14):
        ImageDraw.Draw(canvas).text((-top % 7 - 7, top), "shake oak ashes " * 2, 30, font, stroke_width=0.25)
    assert recon.fill(thin(np.array(canvas, "f4"), 0.15, 3), quality="fast").report.noise < 20


def test_the_thin_lines_of_a_sparse_map_are_no_outliers():
    height = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(160, 160)), 18, mode="wrap")
    height *= 3 / height.std()
    contours = 235 - 170 * np.exp(-((((height + 0.5) % 1 - 0.5) / np.hypot(*np.gradient(height)) / 0.8) ** 2))
    assert recon.fill(thin(contours, 0.12, 2), quality="fast").report.outliers == 0
