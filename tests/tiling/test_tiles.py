import numpy as np
import pytest
from helpers import field, rms, sample, thin, with_hole
from hypothesis import given
from hypothesis import strategies as st

import recon
from recon.tiling import layout


@pytest.fixture
def tiled(monkeypatch):
    def fill(*arguments, **options):
        with monkeypatch.context() as patch:
            patch.setattr(layout, "pixel_budget", lambda *_: 250**2)
            result = recon.fill(*arguments, **options)
        assert result.report.tiles > 2
        return result

    return fill


@given(st.integers(1, 9000), st.integers(1, 9000), st.integers(200_000, 5_000_000))
def test_cores_cover_the_image_once_and_windows_fit_the_budget(height, width, budget):
    tiles = layout.cut((height, width), budget)

    def area(window):
        return np.prod([span.stop - span.start for span in window])

    assert sum(area(tile.core) for tile in tiles) == height * width
    assert len({(tile.core[0].start, tile.core[1].start) for tile in tiles}) == len(tiles)
    assert all(area(tile.window) <= budget for tile in tiles)


def test_a_region_across_tiles_takes_its_result_from_one_tile_that_sees_all_of_it():
    shape, region = (480, 480), (slice(100, 150), slice(110, 260))
    owners = np.zeros(shape, int)
    tiles = layout.keeping_whole(layout.cut(shape, 250**2), [region], shape)
    for tile in tiles:
        owners[tile.core] += tile.owned()
    assert np.all(owners == 1) and tiles[-1].core == region
    assert all(span.start % 60 == 0 for tile in tiles for span in tile.window)


@pytest.mark.parametrize("quality", ["fast", "balanced"])
def test_tiles_match_the_whole_and_leave_no_seam(tiled, quality):
    truth = sample("coins")[:280, :280]
    sparse = thin(truth, 0.2, 3)
    whole, cut = (fill(sparse, quality=quality).image for fill in (recon.fill, tiled))
    assert abs(20 * np.log10(rms(cut, truth) / rms(whole, truth))) < 0.05
    steps = np.sqrt(np.mean(np.diff(cut - whole) ** 2, axis=0))
    assert steps[119] < max(2 * np.median(steps), 0.2)


def test_a_hole_wider_than_a_tile_fills_as_in_the_whole(tiled):
    holed = with_hole(field((480, 480), 60), 40, 40, 400, 400)
    whole, cut = (fill(holed, quality="fast").image for fill in (recon.fill, tiled))
    assert np.abs(cut - whole).max() < 1.5
    assert np.abs(np.diff(cut, 2)[60:420, 60:420]).max() < 0.1


def test_a_part_across_tiles_is_painted_whole(tiled):
    truth = np.pad(sample("astronaut"), ((30, 50), (40, 40)), "edge")
    holed = with_hole(thin(truth, 0.3), 103, 110, 32, 22)
    whole, cut = (fill(holed, quality="fast", templates="face") for fill in (recon.fill, tiled))
    assert cut.report.parts == whole.report.parts != ()
    assert rms(cut.image, whole.image, np.s_[110:132, 103:135]) < 1
