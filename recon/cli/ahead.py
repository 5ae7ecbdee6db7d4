"""A faster first fill: while it compiles its first kernels, a second process compiles later ones into the same cache.

That process takes about half of the work: the coarsening of the solver, and then the self-similar prior.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from recon.model.measurement import Measurement
from recon.multigrid.level import Level
from recon.multigrid.transfer import Transfer
from recon.native import jit, threads
from recon.options import Settings
from recon.priors.similar.prior import Similar


@contextmanager
def compiling(settings: Settings) -> Iterator[None]:
    """Start the second process once a kernel compiles here. Nothing waits for it, so it may fail or be late."""
    started: list[subprocess.Popen[bytes]] = []
    has_spare_core = settings["threads"] != 1 and threads.cores() > 1
    command = [sys.executable, "-P", "-m", __name__, settings["quality"]]

    def start() -> None:
        if has_spare_core and not started:
            started.append(subprocess.Popen(command, stderr=subprocess.DEVNULL))

    try:
        with jit.on_compiling(start):
            yield
    finally:
        for process in started:
            process.kill()
            process.wait()


if __name__ == "__main__":
    Transfer(Level((4, 4), 2), pinned=False)
    if sys.argv[1] != "fast":
        ramp = np.linspace(0, 1, 32 * 32, dtype="f4").reshape(1, 32, 32)
        Similar().answer(Measurement(ramp, np.ones((32, 32), "f4"), np.zeros(1)), ramp, 1.0, None)
