import numpy as np
import pytest
from helpers import field, rms, with_hole
from scipy import ndimage

from recon.pose import flow

PLANE = field((96, 112), 2.0)
ROWS, COLUMNS = np.indices(PLANE.shape)


def between(first, second, share=0.0):
    return flow.flow(flow.pyramid(first, 8), flow.pyramid(second, 8), 8, share)


def test_a_smooth_motion_is_found_and_carried_across_a_hole():
    truth = 3 + ROWS / 60 + 1j * (COLUMNS / 70 - 2)
    first = ndimage.map_coordinates(PLANE, [ROWS + truth.imag, COLUMNS + truth.real], mode="reflect")
    error = np.abs(between(with_hole(first, 40, 36, 26, 22), PLANE + 20) - truth)
    assert error[10:-10, 10:-10].mean() < 0.15
    assert error[36:58, 40:66].max() < 0.5


def test_planes_at_rest_have_no_motion():
    assert np.abs(between(with_hole(PLANE, 40, 36, 26, 22), PLANE)).max() < 1e-3


def test_halfway_the_field_is_the_whole_motion():
    assert np.median(between(PLANE, np.roll(PLANE, 4, 1), 0.5).real) == pytest.approx(4, abs=0.05)


def test_moving_takes_the_holes_along():
    holed = with_hole(PLANE, 40, 36, 26, 22)
    moved = flow.moved(holed[None], np.full(PLANE.shape, 3 + 2j))[0]
    assert np.array_equal(np.isnan(moved[:-2, :-3]), np.isnan(holed[2:, 3:]))
    assert np.isnan(moved[-2:]).all()
    assert rms(np.nan_to_num(moved[:-2, :-3] - holed[2:, 3:])) < 0.1
