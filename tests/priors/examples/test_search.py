"""The search for a patch's best windows, and the bank that it runs over."""

import numpy as np
import pytest
from helpers import field

from recon.native.simd import LANES
from recon.priors.examples import adapting, kernels
from recon.priors.examples.bank import Bank, Points, View
from recon.priors.examples.pieces import cut_up

SIDE = 16


def costs_by_numpy(bank, starts, offsets, values, stiffness):
    """The least of |v − g b|² + λ (g − 1)² over g ≥ 0, less v·v + λ."""
    windows = bank[starts[:, None] + offsets].astype("f8")
    windows -= windows.mean(1, keepdims=True)
    gains = np.maximum(windows @ values + stiffness, 0) / (np.sum(windows**2, 1) + stiffness)
    misfits = np.sum((values - gains[:, None] * windows) ** 2, 1) + stiffness * (gains - 1) ** 2
    return misfits - values @ values - stiffness


@pytest.fixture
def patches():
    """A flat bank, and the offsets, values, counts and stiffnesses of three patches."""
    rng, counts = np.random.default_rng(0), np.array([30, 7, 19])
    points = Points(*rng.integers(0, SIDE, (2, 3, 30)), rng.standard_normal((3, 30)), counts)
    bank = rng.standard_normal(3000 + kernels.CHUNK).astype("f4")
    return bank, 50 * points.rows + points.columns, points.centred, counts, np.array([0.01, 3, 40], "f4")


@pytest.mark.parametrize("windows", [40, kernels.CHUNK, 2001])
def test_the_scan_keeps_the_windows_that_numpy_finds_best(patches, windows):
    bank, offsets, values, counts, stiffness = patches
    places, costs = np.zeros((3, 12), "i8"), np.full((3, 12), np.inf, "f4")
    kernels.scan(bank, windows, *patches[1:], places, costs, np.empty(kernels.CHUNK + LANES, "f4"))
    for patch, count in enumerate(counts):
        own = offsets[patch, :count], values[patch, :count], stiffness[patch]
        expected = costs_by_numpy(bank, np.arange(windows), *own)
        assert set(places[patch]) == set(np.argsort(expected)[:12])
        np.testing.assert_allclose(costs[patch], expected[places[patch]], rtol=1e-4)


def test_chosen_windows_cost_what_numpy_says(patches):
    bank, offsets, values, counts, stiffness = patches
    starts, costs = np.random.default_rng(1).integers(0, 2000, (3, 5)), np.empty((3, 5, LANES), "f4")
    kernels.compare_rows(bank, starts, *patches[1:], costs)
    for patch, count in enumerate(counts):
        own = offsets[patch, :count], values[patch, :count], stiffness[patch]
        expected = costs_by_numpy(bank, np.add.outer(starts[patch], np.arange(LANES)).ravel(), *own)
        np.testing.assert_allclose(costs[patch].ravel(), expected, rtol=1e-4, atol=1e-5)


def points_in(squares, count=40):
    chosen = np.random.default_rng(2).permuted(np.tile(np.arange(SIDE**2), (len(squares), 1)), axis=1)[:, :count]
    values = np.take_along_axis(np.reshape(squares, (len(squares), -1)), chosen, 1)
    return Points(*np.divmod(chosen, SIDE), values, np.full(len(squares), count))


def test_a_patch_finds_the_window_that_it_was_cut_from_at_any_brightness_and_contrast():
    pieces = [field(shape, 2, seed)[..., None] / 30 for seed, shape in enumerate([(40, 90), (70, 31), (25, 300)])]
    corners = [(0, 0), (3, 4), (8, 15), (9, 7)]  # rows and columns, even and odd
    squares = np.array([each[y : y + SIDE, x : x + SIDE, 0].ravel() for each in pieces for y, x in corners])
    bank = Bank.of(pieces)
    places, misfits = bank.nearest(points_in(0.5 * squares + 7), 0.0, 8, 32)
    np.testing.assert_allclose(np.ptp(bank.cut(places[:, 0], 0, SIDE) - squares, 1), 0, atol=1e-5)
    assert (np.diff(misfits) >= 0).all() and misfits[:, 0].max() < 0.01


@pytest.mark.parametrize("shape", [(820, 260), (300, 400), (40, 5000), (600, 150)])
def test_the_bank_holds_every_pixel_and_little_else(shape):
    pieces = cut_up(np.zeros((*shape, 1), "f4"))
    assert sum(each.size for each in pieces) == np.prod(shape) < Bank.of(pieces).windows < 1.4 * np.prod(shape)


@pytest.mark.parametrize(("shape", "view"), [((12, 6000), View(1, 0.7)), ((380, 380), View(12.0))])
def test_the_bank_is_bounded_however_the_examples_are_turned_or_enlarged(monkeypatch, shape, view):
    monkeypatch.setattr(adapting, "BANK_PIXELS", 2**16)
    monkeypatch.setattr(adapting, "RANKED_PIXELS", 2**18)
    picture = field(shape, 2)[..., None] / 30
    probes = points_in([field((SIDE, SIDE), 2, seed) for seed in range(4)])
    assert adapting.bank_for(cut_up(picture), [view], probes, np.full((3, 1), 1 / 3, "f4")).windows < 2**18


def test_the_pieces_that_match_are_the_ones_kept(monkeypatch):
    monkeypatch.setattr(adapting, "BANK_PIXELS", 60**2)
    useful = field((60, 60), 3)[..., None] / 30
    pieces = [*np.random.default_rng(0).standard_normal((9, 60, 60, 1)), useful]
    probes = points_in([useful[at : at + SIDE, at : at + SIDE] for at in range(0, 40, 5)])
    bank = adapting.bank_for(pieces, [View()], probes, np.full((3, 1), 1 / 3, "f4"))
    assert bank.owners.max() == 0 and bank.nearest(probes, 2.0, 4, 40)[1][:, 0].max() < 0.01
