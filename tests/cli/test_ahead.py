"""The second process of a first fill."""

import subprocess
import sys

import pytest

from recon.cli import ahead
from recon.native import jit, threads


@pytest.fixture
def processes(monkeypatch):
    started, popen = [], subprocess.Popen

    def sleeper(*_, **options):
        started.append(popen([sys.executable, "-c", "import time; time.sleep(60)"], **options))
        return started[-1]

    monkeypatch.setattr(subprocess, "Popen", sleeper)
    return started


def compile_a_kernel():
    space = {"__name__": "recon.test"}
    exec(compile("def seven(): return 7", __file__, "exec"), space)
    assert jit.kernel(space["seven"])() == 7


@pytest.mark.parametrize(
    ("cores", "asked", "kernels", "expected"), [(2, None, 2, 1), (2, None, 0, 0), (2, 1, 1, 0), (1, None, 1, 0)]
)
def test_one_starts_if_kernels_compile_and_it_ends_with_the_fill(
    processes, monkeypatch, cores, asked, kernels, expected
):
    monkeypatch.setattr(threads, "cores", lambda: cores)
    with ahead.compiling({"threads": asked, "quality": "balanced"}):
        for _ in range(kernels):
            compile_a_kernel()
    assert [each.poll() is not None for each in processes] == [True] * expected


@pytest.mark.parametrize(("quality", "expected"), [("balanced", "1 1 1"), ("fast", "1 0 0")])
def test_it_compiles_the_kernels_that_a_fill_calls(quality, expected):
    script = """
import runpy, sys, numpy as np, recon
from recon.priors.similar import kernels as similar
from recon.multigrid import transfer
runpy.run_module("recon.cli.ahead", run_name="__main__")
kernels = transfer._galerkin, similar.match, similar.condition
print(*(len(each.signatures) for each in kernels))
rng = np.random.default_rng(0)
recon.fill(rng.random((50, 60)).cumsum(0), rng.random((50, 60)) > 0.3, quality=sys.argv[1])
print(*(len(each.signatures) for each in kernels))
"""
    assert subprocess.check_output([sys.executable, "-c", script, quality], text=True).splitlines() == [expected] * 2
