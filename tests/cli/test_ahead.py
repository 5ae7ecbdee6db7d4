"""The second process of a first fill."""

import subprocess
import sys

import pytest

from recon.cli import ahead
from recon.native import jit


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


@pytest.mark.parametrize(("worthwhile", "kernels", "expected"), [(True, 2, 1), (True, 0, 0), (False, 1, 0)])
def test_one_starts_if_kernels_compile_and_it_ends_with_the_fill(processes, worthwhile, kernels, expected):
    with ahead.compiling(worthwhile):
        for _ in range(kernels):
            compile_a_kernel()
    assert [each.poll() is not None for each in processes] == [True] * expected


def test_it_compiles_the_kernels_that_a_fill_calls():
    script = """
import runpy, numpy as np, recon
from recon.priors.similar import kernels as similar
from recon.priors.network import kernels as network
runpy.run_module("recon.cli.ahead", run_name="__main__")
kernels = similar.match, similar.condition, network.convolve, network.gate
print(*(len(each.signatures) for each in kernels))
rng = np.random.default_rng(0)
recon.fill(rng.random((50, 60)).cumsum(0), rng.random((50, 60)) > 0.3)
print(*(len(each.signatures) for each in kernels))
"""
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"1"] * 8
