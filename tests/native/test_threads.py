import subprocess
import sys
import threading

import pytest

from recon.native import threads


@pytest.mark.parametrize(("count", "most", "at_once"), [(1, 5, 1), (4, 1, 1), (4, 2, 2), (3, 9, 3)])
def test_several_keeps_the_order_and_makes_few_items_ahead(count, most, at_once):
    made, together = [], threading.Barrier(at_once, timeout=60)

    def work(item):
        together.wait()
        return sum(threads.each(abs, [item, item]))

    with threads.using(count):
        for index, answer in enumerate(threads.several(work, (made.append(i) or i for i in range(12)), most)):
            assert answer == 2 * index and len(made) <= index + at_once + 1
    assert len(made) == 12


@pytest.mark.parametrize(("pixels", "ranges"), [(1000, [(0, 10)]), (10**6, [(0, 3), (3, 6), (6, 10)])])
def test_split_covers_each_block_once_and_keeps_small_work_on_one_thread(pixels, ranges):
    called = []
    with threads.using(3):
        threads.split(lambda first, last: called.append((first, last)), 10, pixels)
    assert sorted(called) == ranges


def test_several_passes_an_error_on():
    with threads.using(2), pytest.raises(ZeroDivisionError):
        list(threads.several(lambda item: 1 / item, [1, 0, 2, 3], 2))


def test_blas_is_held_to_one_thread_even_if_loaded_late_and_is_then_let_go():
    script = """
import os; os.environ["OPENBLAS_NUM_THREADS"] = "2"
import numpy, threadpoolctl
from recon.native import threads
counts = lambda: {each["num_threads"] for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"}
before = counts()
with threads.using(None):
    import scipy.linalg
    with threads.using(None):
        assert counts() <= {1}
assert counts() == before
"""
    subprocess.run([sys.executable, "-c", script], check=True)
