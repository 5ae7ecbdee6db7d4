"""Where known pixels are kept, the work follows the gaps, and the result does not depend on how they are laid out."""

import numpy as np
import pytest
from helpers import field, rms, sample, thin, with_hole
from hypothesis import given, settings
from hypothesis import strategies as st

import recon
from recon.grids import windows
from recon.grids.atlas import cover, pack
from recon.tiling import complete, gaps, layout


def specks(shape, count, widths=(3, 10)):
    rng, mask = np.random.default_rng(0), np.zeros(shape, bool)
    for (top, left), side in zip(rng.integers(0, shape, (count, 2)), rng.integers(*widths, count)):
        mask[top : top + side, left : left + side] = True
    return mask


@pytest.fixture
def solved(monkeypatch):
    """The models that the atlases are solved with."""
    models, solve = [], complete.solve
    monkeypatch.setattr(complete, "solve", lambda model: models.append(model) or solve(model))
    return models


@given(st.integers(1, 60), st.integers(1, 60), st.integers(0, 40))
def test_boxes_hold_each_marked_cell_once_and_leave_a_whole_region_uncut(height, width, count):
    cells, whole = specks((height, width), count, (1, 4)), np.zeros((height, width), bool)
    cells[5:20, 5:9] = whole[5:20, 5:9] = True
    held = np.zeros(cells.shape, int)
    boxes = cover(cells, lambda box: windows.area(windows.padded(box, 1)), 1, whole)
    for box in boxes:
        held[box] += 1
    assert held.max() <= 1 and held[cells].all()
    assert sum(whole[box].any() for box in boxes) == whole.any()


@given(st.lists(st.tuples(*[st.integers(0, 49)] * 2, *[st.integers(1, 12)] * 2), min_size=1, max_size=30))
def test_a_atlas_is_tiled_by_its_windows_and_mirrors_the_border(boxes):
    image = np.arange(2500.0).reshape(50, 50)
    cores = [windows.widened((slice(y, y + h), slice(x, x + w)), 0, (50, 50)) for y, x, h, w in boxes]
    atlases = pack([windows.padded(core, 3) for core in cores], (50, 50), 3000)
    assert sorted(number for atlas in atlases for number in atlas.numbers) == list(range(len(boxes)))
    for atlas in atlases:
        assert sum(map(windows.area, atlas.places)) == np.prod(atlas.shape)
        for index, number in enumerate(atlas.numbers):
            np.testing.assert_array_equal(atlas.of(image)[atlas.place(index, cores[number])], image[cores[number]])


def test_the_pixels_solved_grow_with_the_specks_and_not_with_the_picture(solved):
    def work(side, count):
        solved.clear()
        recon.fill(np.resize(field((100, 100)), (side, side)), specks((side, side), count), quality="fast")
        return sum(model.measurement.weight.size for model in solved)

    few = work(600, 40)
    assert few < 40 * 32**2 and work(1800, 40) < 1.2 * few and 7 * few < work(1800, 400) < 13 * few


@pytest.mark.parametrize(("quality", "loss"), [("fast", 0.02), ("balanced", 0.15)])
def test_specks_lose_next_to_nothing_against_the_whole_picture(monkeypatch, quality, loss):
    truth = np.hstack([sample("camera"), sample("coins")[:256]])
    mask = specks(truth.shape, 60)
    mask[:3, :4] = mask[-2:, 100:108] = True
    apart = recon.fill(truth, mask, quality=quality, uncertainty=True)
    monkeypatch.setattr(gaps.Gaps, "textured", lambda self: self.counts > 0)
    monkeypatch.setattr(gaps.Gaps, "tiles", lambda self, cells, *_: layout.cut(truth.shape, 10**9) * bool(cells.any()))
    whole = recon.fill(truth, mask, quality=quality, uncertainty=True)
    assert 20 * np.log10(rms(apart.image, truth) / rms(whole.image, truth)) < loss
    assert np.median(apart.uncertainty[mask] / whole.uncertainty[mask]) == pytest.approx(1, abs=0.15)
    np.testing.assert_array_equal(apart.image[~mask], truth[~mask])


def test_a_speck_in_a_smooth_area_gets_no_expert(solved):
    truth = np.hstack([sample("camera"), np.full((256, 256), 90.0)])
    mask = specks(truth.shape, 30)
    filled = recon.fill(truth, mask).image
    quadratic = [model for model in solved if not any(each.is_expert for each in model.members)]
    assert 0 < len(quadratic) < len(solved) and np.abs(filled - 90)[:, 280:].max() < 0.5


def test_a_scratch_along_an_edge_does_not_pass_for_a_smooth_area(monkeypatch):
    truth = np.full((128, 256), 30.0)
    truth[60:] = 200
    truth[:, 192:] = sample("camera")[:128, 100:164]
    mask = specks(truth.shape, 20) & (np.arange(256) > 200)
    mask[57:63, 40:100] = True
    filled = recon.fill(truth, mask).image
    monkeypatch.setattr(gaps.Gaps, "textured", lambda self: self.counts > 0)
    with_experts_everywhere = recon.fill(truth, mask).image
    # Nothing tells in which row the edge lies, so only its steepness is compared.
    steepness, full = (np.diff(each[56:64, 64:76], axis=0).max(0).mean() for each in (filled, with_experts_everywhere))
    assert steepness > 0.8 * full > 40


@pytest.mark.parametrize("rows", [slice(122, 128), slice(119, 128), slice(58, 71)])
def test_a_long_gap_has_no_seam_where_it_is_cut(rows):
    truth = field((128, 400), 3)
    holed = with_hole(truth, 100, 10, 6, 6)
    holed[rows] = np.nan
    options = {"quality": "fast", "smoothness": (0, 1e-4, 1e-4)}
    whole = recon.fill(holed, denoise=True, outliers=False, **options).image
    assert np.abs(recon.fill(holed, **options).image - whole).max() < 2


@settings(max_examples=10)
@given(st.integers(0, 999), st.sampled_from([(0, 0, 1e-4), (0, 0.3, 1), (0, 30, 300)]), st.booleans())
def test_distant_gaps_and_distant_brightness_change_no_fill(seed, smoothness, in_a_void):
    rng, (rows, columns) = np.random.default_rng(seed), np.indices((120, 520))
    land, gaps_ = field(rows.shape, 5, seed) / 10, np.zeros(rows.shape, bool)
    for top, left, height, width in zip(*rng.integers((-4, 0, 2, 2), (120, 520, 9, 30), (40, 4)).T):
        gaps_[max(top, 0) : top + height, left : left + width] = True
    near, far = gaps_ & (columns < 150), gaps_ & (columns > 380)
    void = in_a_void & (np.hypot(rows - 60, columns - 80) < 35)
    options = {"quality": "fast", "smoothness": smoothness, "denoise": False}
    alone = recon.fill(land, near | void, within=near, **options).image
    beside = recon.fill(land + 3000 * (columns > 330), near | void | far, within=near | far, **options).image
    assert np.abs(beside - alone)[near].max() < 0.3 * land.std()


def test_a_distant_cliff_costs_the_experts_nothing():
    photograph = np.hstack([sample("camera"), sample("coins")[:256]])
    mask = specks(photograph.shape, 70) & (abs(np.arange(photograph.shape[1]) - 300) > 60)
    level, cliff = (
        recon.fill(photograph + rise * (np.arange(photograph.shape[1]) > 300), mask).image for rise in (0, 30_000)
    )
    near = mask & (np.arange(photograph.shape[1]) < 300)
    assert rms(cliff, photograph, near) < 1.15 * rms(level, photograph, near)


@pytest.mark.parametrize("place", [(2, 40), (50, 50), (95, 0)])
@pytest.mark.parametrize("keep", [0.04, 0.1, 0.4])
def test_a_lone_wanted_pixel_among_sparse_ones_is_filled_from_them(place, keep):
    truth, within = field((96, 96), 6), np.zeros((96, 96), bool)
    sparse = thin(truth, keep)
    sparse[place], within[place] = np.nan, True
    assert abs(recon.fill(sparse, within=within, denoise=False).image[place] - truth[place]) < 15
