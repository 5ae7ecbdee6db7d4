"""The kernels against what this machine can do, their vector instructions, and their gain from a second thread."""

import os
import re
import tempfile

CACHE = tempfile.TemporaryDirectory()
os.environ["NUMBA_CACHE_DIR"] = CACHE.name  # code loaded from a cache cannot be inspected

import numpy as np  # noqa: E402
from common import heading, mosaic, row, thin, timed  # noqa: E402

from recon.multigrid import Multigrid, Stencil, level  # noqa: E402
from recon.native import threads  # noqa: E402
from recon.priors import lanes, patch_kernels, similar_kernels  # noqa: E402
from recon.priors.observations import Observations  # noqa: E402
from recon.priors.patches import Patches  # noqa: E402
from recon.priors.similar import Similar  # noqa: E402


def best(function):
    return timed(function, repeats=7)[1]


def bandwidth():
    """Bytes a second, read and written, of a copy on all threads."""
    source, target = np.ones((2, 64, 2**20), "f4")
    return 2 * source.nbytes / best(lambda: threads.split(lambda a, b: np.copyto(target[a:b], source[a:b]), 64, 10**9))


def smoother():
    heading("Smoother at 2048², all threads", "GB/s", "Share of a copy's")
    known, copying = np.isfinite(thin(mosaic(2048), 0.2)), bandwidth()
    row("Copy", copying / 1e9, 1.0)
    for name, bend in (("Weights that vary by pixel", np.ones(known.shape)), ("Uniform weights", 1.0)):
        finest = Multigrid(Stencil(1e4 * known, 0.0, bend), known.shape).levels[0]
        moved = finest.couplings.nbytes + 5 * finest.x.nbytes  # mass, inverse diagonal, b, and x both ways
        rate = moved / best(lambda: finest.smooth(False))  # noqa: B023
        row(name, rate / 1e9, rate / copying)


def arithmetic():
    heading("One thread, float32", "GFLOP/s", "Share of a matrix product's")
    rng, n, count = np.random.default_rng(0), 30, 2000
    square, guide = rng.random((1000, 1000), "f4"), rng.random((1, 256, 288), "f4")
    corners, places, distances = (
        rng.integers(15, 230, (count, 2)),
        np.empty((count, 48), "i8"),
        np.empty((count, 48), "f4"),
    )
    systems = np.tile(np.repeat((np.eye(n + 2) + 0.1)[np.tril_indices(n + 2)], 16).astype("f4"), (count // 10, 1))
    flat, noise = guide.reshape(1, -1), (rng.random((1, guide.size)) < 0.2) * np.float32(0.01)
    offsets, weights = np.add.outer(256 * np.arange(8), np.arange(8)).ravel(), np.full((count, 48), 1 / 48, "f4")
    ones = [np.ones(shape, "f4") for shape in ((count, 1), (1, 1), 64, count, (3, guide.size))]
    jobs = {
        "Matrix product": (2e9, lambda: square @ square),
        "Cholesky in lanes, n = 30": (
            16 * len(systems) * (n**3 / 3 + 2 * n**2),
            lambda: [lanes.factorise(each, 0, n, n + 2) for each in systems],
        ),
        "Patch matching, selection included": (
            count * 3 * 64 * 31**2,
            lambda: similar_kernels.match(guide, 256, corners, 8, 15, places, distances),
        ),
        "Learning and conditioning a group": (
            count * (48 * 64**2 + 16 * (13**3 / 3 + 2 * 13 * 64)),
            lambda: similar_kernels.condition(flat, flat, noise, places, weights, offsets, *ones),
        ),
    }
    rates = {name: operations / best(job) / 1e9 for name, (operations, job) in jobs.items()}
    for name, rate in rates.items():
        row(name, rate, rate / rates["Matrix product"])


def scaling():
    heading("Job", "Seconds on one thread", "On two", "Gain")
    sparse = (thin(mosaic(512), 0.2)[None] - 128) / 50
    seen, guide = (
        Observations(np.nan_to_num(sparse), np.isfinite(sparse[0]).astype("f4"), np.zeros(1)),
        mosaic(512)[None] / 50,
    )
    multigrid = Multigrid(Stencil(1e4 * np.isfinite(thin(mosaic(2048), 0.2)), 0.0, 1.0), (2048, 2048))
    jobs = {
        "Smoother, 2048²": lambda: multigrid.levels[0].smooth(False),
        "V-cycle, 2048²": multigrid.cycle,
        "Patch mixture, 512²": lambda: Patches((1.0,)).predict(seen, guide, 1.0),
        "Self-similar pass, 512²": lambda: Similar((1.0,), 0.2).predict(seen, guide, 1.0),
    }
    for name, job in jobs.items():
        one, two = (threads.using(count)(best)(job) for count in (1, 2))
        row(name, f"{one:.3f}", f"{two:.3f}", one / two)


def instructions():
    heading("Kernel", "Vector multiply-adds in its machine code")
    for kernel in (
        level._sweep,
        lanes.factorise,
        patch_kernels.posterior,
        similar_kernels.match,
        similar_kernels.condition,
    ):
        code = kernel.inspect_asm(kernel.signatures[0])
        row(f"`{kernel.__name__}`", len(re.findall(r"vfn?madd\d+ps\s.*[yz]mm|fml[as]\s.*\.4s", code)))


if __name__ == "__main__":
    with threads.using(None):
        for section in (smoother, arithmetic, scaling, instructions):
            section()
