"""A faster first fill: while it compiles the solver, a second process compiles the experts into the same cache."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from recon.model.measurement import Measurement
from recon.native import jit
from recon.priors.network.prior import Network
from recon.priors.similar.prior import Similar


@contextmanager
def compiling(worthwhile: bool) -> Iterator[None]:
    """Start the second process once a kernel compiles here. Nothing waits for it, so it may fail or be late."""
    started: list[subprocess.Popen[bytes]] = []

    def start() -> None:
        if worthwhile and not started:
            started.append(subprocess.Popen([sys.executable, "-P", "-m", __name__], stderr=subprocess.DEVNULL))

    try:
        with jit.on_compiling(start):
            yield
    finally:
        for process in started:
            process.kill()
            process.wait()


if __name__ == "__main__":
    ramp = np.linspace(0, 1, 32 * 32, dtype="f4").reshape(1, 32, 32)
    for expert in (Network(), Similar()):
        expert.answer(Measurement(ramp, np.ones((32, 32), "f4"), np.zeros(1)), ramp, 1.0, None)
