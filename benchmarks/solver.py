"""The solver alone, set-up included, to a largest error of 0.25 grey levels, with 20% known at weight 10⁴.

Iterative solvers stop as soon as they reach that error, and measuring it is not timed.
Assembling the peers' sparse matrix is not counted.
"""

import contextlib

import numpy as np
import pyamg
from common import heading, mosaic, row, thin, timed
from scipy import sparse
from scipy.sparse import linalg

from recon.multigrid import Multigrid, Stencil, solve
from recon.native import threads

ERROR = 0.25
LARGEST_DIRECT = 512  # its time grows with the cube of the side
PRECONDITIONERS = {
    "PyAMG, Ruge-Stüben": lambda a: pyamg.ruge_stuben_solver(a).aspreconditioner(),
    "PyAMG, smoothed aggregation": lambda a: pyamg.smoothed_aggregation_solver(a).aspreconditioner(),
    "PyAMG, aggregation with a strength threshold": lambda a: pyamg.smoothed_aggregation_solver(
        a, strength=("symmetric", {"theta": 0.05})
    ).aspreconditioner(),
    "SciPy, plain conjugate gradients": lambda a: None,
}


class _Arrived(Exception):
    pass


def conjugate_gradients(precondition, matrix, b, start, exact):
    """Seconds, less those spent measuring the error, and iterations."""
    checks = []

    def check(x):
        error, seconds = timed(lambda: np.abs(x - exact).max())
        checks.append(seconds)
        if error < ERROR:
            raise _Arrived

    def run():
        with contextlib.suppress(_Arrived):
            linalg.cg(matrix, b, start, rtol=0, maxiter=20_000, M=precondition(matrix), callback=check)

    return timed(run)[1] - sum(checks), len(checks)


def compare(side, power):
    damaged = thin(mosaic(side), 0.2).astype("f8")
    stencil, start = Stencil(1e4 * np.isfinite(damaged), 2.0 - power, power - 1.0), np.nan_to_num(damaged, nan=128)
    b, label = stencil.mass * start, (f"{side}²", ("Laplacian", "biharmonic")[power - 1])

    def ours(limit):
        return solve(stencil.apply, b, Multigrid(stencil, b.shape), start, 1e-6, limit).x

    exact = ours(100)
    needed = next(limit for limit in range(1, 100) if np.abs(ours(limit) - exact).max() < ERROR)
    seconds = timed(ours, needed, repeats=3)[1]
    row(*label, "recon", needed, seconds, 1.0)
    difference = sparse.diags([-1.0, 1.0], [0, 1], (side - 1, side))
    laplacian = sparse.kronsum(difference.T @ difference, difference.T @ difference, "csr")
    matrix = sparse.csr_matrix(
        sparse.diags(stencil.mass.ravel()) + (laplacian if power == 1 else laplacian @ laplacian)
    )
    for name, precondition in PRECONDITIONERS.items():
        theirs, iterations = conjugate_gradients(precondition, matrix, b.ravel(), start.ravel(), exact.ravel())
        row(*label, name, iterations, theirs, theirs / seconds)
    if side <= LARGEST_DIRECT:
        theirs = timed(linalg.spsolve, matrix.tocsc(), b.ravel(), "MMD_AT_PLUS_A")[1]
        row(*label, "SciPy, direct", "", theirs, theirs / seconds)


if __name__ == "__main__":
    heading("Size", "Operator", "Solver", "Iterations", "Seconds", "Times recon's")
    with threads.using(None):
        for size in (512, 1024):
            compare(size, 1)
            compare(size, 2)
