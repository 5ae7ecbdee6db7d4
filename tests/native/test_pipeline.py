"""What recon's own compiler passes and its scratch memory owe the kernels."""

import numpy as np
import pytest

from recon.native.jit import helper, kernel
from recon.native.scratch import ALIGNMENT, scratch


@helper
def clipped(value, low, high):
    return min(max(value, low), high)


@kernel
def arithmetic(a, b, n):
    return min(a, b), max(a, b), max(n, a, -1), clipped(n, 0, 3), a**2, n**2, n**2.0, n**3


@pytest.mark.parametrize("a, b, n", [(0.5, -2.0, 7), (-3.0, 4.0, -5), (1.5, np.nan, 2)])
def test_extremes_and_powers_are_those_of_python(a, b, n):
    found, expected = arithmetic(a, b, n), arithmetic.py_func(a, b, n)
    assert found == expected and list(map(type, found[3:])) == list(map(type, expected[3:]))


@kernel
def use_scratch(rows, out):
    """Adds fresh scratch to `out`, soils it, and returns its address. It has two exits."""
    room = scratch((rows, 2, 3), np.float32)
    if len(out) == 0:
        return room.ctypes.data
    for i in range(len(out)):
        for j in range(2):
            for k in range(3):
                room[i, j, k] += 6 * i + 3 * j + k
    for at in range(6 * len(out)):
        out.flat[at] = room.flat[at]
    return room.ctypes.data


def test_scratch_starts_as_aligned_zeros_in_every_call():
    for rows in (1, 5, 5, 1000):
        out = np.empty((rows, 6))
        assert use_scratch(rows, out) % ALIGNMENT == 0
        assert (out.ravel() == np.arange(6 * rows)).all()


@pytest.mark.parametrize("used", [0, 1])
def test_scratch_is_freed_at_every_exit(used):
    """Blocks that were kept would all have different addresses."""
    out = np.empty((used, 6))
    assert len({use_scratch(100_000, out) for _ in range(100)}) < 50


@pytest.mark.parametrize("rows", [2**50, -1000])
def test_scratch_that_cannot_be_had_is_a_memory_error(rows):
    with pytest.raises(MemoryError):
        use_scratch(rows, np.empty((0, 6)))
