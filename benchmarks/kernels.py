"""The kernels against what this machine can do, their vector instructions, and their gain from a second thread."""

import functools
import os
import re
import tempfile

CACHE = tempfile.TemporaryDirectory()
os.environ["NUMBA_CACHE_DIR"] = CACHE.name  # code loaded from a cache cannot be inspected

import numpy as np  # noqa: E402
from common import heading, mosaic, row, thin, timed  # noqa: E402

import recon  # noqa: E402
from recon.model.measurement import Measurement  # noqa: E402
from recon.multigrid import Multigrid, Stencil, level, stencil, transfer  # noqa: E402
from recon.native import threads  # noqa: E402
from recon.native.jit import kernel  # noqa: E402
from recon.native.simd import LANES  # noqa: E402
from recon.patches import kernels as patch_kernels  # noqa: E402
from recon.patches import lanes  # noqa: E402
from recon.priors.examples import kernels as example_kernels  # noqa: E402
from recon.priors.examples.bank import Bank, Points  # noqa: E402
from recon.priors.network import kernels as network_kernels  # noqa: E402
from recon.priors.network.layers import Convolution  # noqa: E402
from recon.priors.network.prior import corrected  # noqa: E402
from recon.priors.similar import kernels as similar_kernels  # noqa: E402
from recon.priors.similar.prior import Similar  # noqa: E402


def best(*jobs, repeats=9):
    """Each job's least time. They take turns, so that a busy spell of the machine hits all alike."""
    return np.min([[timed(job)[1] for job in jobs] for _ in range(repeats)], axis=0)


def smoother():
    heading("2048², all threads", "GB/s", "Share of a copy's")
    known, (source, target) = np.isfinite(thin(mosaic(2048), 0.2)), np.ones((2, 64, 2**20), "f4")

    def copy():
        threads.split(lambda first, last: np.copyto(target[first:last], source[first:last]), len(source), source.size)

    jobs = {"Copy, read and written": (2 * source.nbytes, copy)}
    for name, bend in (("weights that vary by pixel", np.ones(known.shape)), ("uniform weights", 1.0)):
        finest = Multigrid(Stencil(1e4 * known, 0.0, bend), known.shape).levels[0]
        moved = finest.couplings.nbytes + 5 * finest.x.nbytes  # mass, inverse diagonal, b, and x both ways
        jobs[f"Smoother, {name}"] = (moved, functools.partial(finest.smooth, False))
    rates(jobs)


def rates(jobs):
    """`jobs` maps names to an amount and what does it. Shares are of the first."""
    amounts, functions = zip(*jobs.values())
    found = np.array(amounts) / best(*functions) / 1e9
    for name, rate in zip(jobs, found):
        row(name, rate, rate / found[0])


@kernel
def factorise(system, work, n, count):
    for _ in range(count):
        for at in range(len(system)):
            work[at] = system[at]
        lanes.factorise(work, 0, n, n + 2)


def arithmetic():
    heading("One thread, float32", "GFLOP/s", "Share of a matrix product's")
    rng, n, count = np.random.default_rng(0), 30, 2000
    square, guide = rng.random((1000, 1000), "f4"), rng.random((1, 256, 288), "f4")
    corners = rng.integers(31, 217, (count, 2))
    places, distances = np.empty((count, 48), "i8"), np.empty((count, 48), "f4")
    system = np.repeat((np.eye(n + 2) + 0.1)[np.tril_indices(n + 2)], 16).astype("f4")
    flat, noise = guide.reshape(1, -1), (rng.random((1, guide.size)) < 0.2) * np.float32(0.01)
    offsets, weights = np.add.outer(256 * np.arange(8), np.arange(8)).ravel(), np.full((count, 48), 1 / 48, "f4")
    ones = [np.ones(shape, "f4") for shape in ((count, 1), (1, 1), (8, 16), count, (3, guide.size))]
    cells, layer = rng.random((64, 256, 32), "f4"), Convolution(rng.random((3, 3, 32, 32)), np.zeros(32))
    rates(
        {
            "Matrix product": (2e9, lambda: square @ square),
            "Network: a 3 x 3 convolution of 32 channels": (
                cells.size * 32 * 9,  # Winograd's form has half the products
                functools.partial(layer, cells, slice(0, 64), np.empty_like(cells)),
            ),
            "Patch mixture: Cholesky factors, n = 30": (
                16 * count * (n**3 / 3 + 2 * n**2),
                lambda: factorise(system, system.copy(), n, count),
            ),
            "Self-similar: matching, selection included": (
                count * 3 * 16 * 63**2,
                lambda: similar_kernels.match(guide, 256, corners, 8, 31, places, distances),
            ),
            "Self-similar: learning and conditioning": (
                count * (48 * 64**2 + 16 * (13**3 / 3 + 2 * 13 * 64)),
                lambda: similar_kernels.condition(flat, flat, noise, places, weights, offsets, *ones),
            ),
        }
    )


def example_search():
    """Each way finds the best 96 windows of 22 x 22 for 64 patches, on 56 pixels of each."""
    heading("Search of 70,000 windows, one thread", "Milliseconds", "Times as fast as NumPy", "Share of its windows")
    rng, side, patches, count, kept = np.random.default_rng(0), 22, 64, 56, 96
    bank = Bank.of([mosaic(258)[..., None] / 50])
    pixels = rng.permuted(np.tile(np.arange(side**2), (patches, 1)), axis=1)[:, :count]
    sought = bank.cut(rng.integers(0, bank.windows, patches), 0, side) + rng.normal(0, 0.1, (patches, side**2))
    points = Points(*np.divmod(pixels, side), np.take_along_axis(sought, pixels, 1), np.full(patches, count))
    values, (masks, spread) = points.centred, np.zeros((2, patches, side**2), "f4")
    np.put_along_axis(masks, pixels, 1, 1)
    np.put_along_axis(spread, pixels, values, 1)
    ridges, windows = 2 * np.sum(values**2, 1), bank.cut(np.arange(bank.windows), 0, side).T
    squares, offsets = windows**2, points.rows * bank.width + points.columns

    def by_products():  # Cutting out and squaring the windows is not timed.
        products, sums = np.split(np.vstack([spread, masks]) @ windows, 2)
        ridge = ridges[:, None]
        costs = np.maximum(products + ridge, 0) ** 2 / (sums**2 / count - masks @ squares - ridge)
        return np.argpartition(costs, kept)[:, :kept]

    def by_kernel():
        places, costs = np.zeros((patches, kept), "i8"), np.full((patches, kept), np.inf, "f4")
        flat, scratch = bank.planes.ravel(), np.empty(example_kernels.CHUNK + LANES, "f4")
        example_kernels.scan(flat, bank.windows, offsets, values, points.counts, ridges, places, costs, scratch)
        return places

    jobs = {
        "NumPy: two matrix products and a partition": by_products,
        "The kernel, on every window": by_kernel,
        "The kernel, coarse and then fine, as recon runs it": lambda: bank.nearest(points, 2.0, kept, count)[0],
    }
    exact, seconds = by_products(), best(*jobs.values(), repeats=5)
    for (name, job), own in zip(jobs.items(), seconds):
        row(name, 1000 * own, seconds[0] / own, np.mean(list(map(np.isin, exact, job()))))


def scaling():
    heading("Job", "Seconds on one thread", "On two", "Gain")
    small, large, guide = thin(mosaic(512), 0.2), thin(mosaic(4096), 0.1), mosaic(512)[None] / 50
    seen = Measurement(np.nan_to_num(small[None] / 50), np.isfinite(small).astype("f4"), np.zeros(1))
    multigrid = Multigrid(Stencil(1e4 * np.isfinite(large[:2048, :2048]), 0.0, 1.0), (2048, 2048))
    jobs = {
        "Smoother, 2048²": lambda: multigrid.levels[0].smooth(False),
        "V-cycle, 2048²": multigrid.cycle,
        "Network run, 512²": lambda: corrected(seen, guide, [0]),
        "Self-similar pass, 512²": lambda: Similar().answer(seen, guide, 1.0, None),
        "`recon.fill`, default, 512²": lambda: recon.fill(small),
        "`recon.fill`, fast, 4096²": lambda: recon.fill(large, quality="fast"),
    }
    for name, job in jobs.items():
        one, two = best(*(threads.using(count)(job) for count in (1, 2)), repeats=4 if "fill" in name else 9)
        row(name, f"{one:.3f}", f"{two:.3f}", one / two)


def instructions():
    heading("Kernel", "Vector multiply-adds in its machine code")
    kernels = {
        "Smoother": level._sweep,
        "Operator": stencil._apply,
        "Galerkin product": transfer._galerkin,
        "Patch mixture": patch_kernels.evidence,
        "Network": network_kernels.convolve,
        "Self-similar: matching": similar_kernels.match,
        "Self-similar: conditioning": similar_kernels.condition,
        "Examples: search": example_kernels.scan,
    }
    for name, each in kernels.items():
        code = each.inspect_asm(each.signatures[0])
        row(name, len(re.findall(r"vfn?m(?:add|sub)\d+p[sd]\s.*[yz]mm|fml[as]\s.*\.(?:4s|2d)", code)))


if __name__ == "__main__":
    with threads.using(None):
        for section in (smoother, arithmetic, example_search, scaling, instructions):
            section()
