import numpy as np
import pytest
from helpers import dense, field
from hypothesis import given
from hypothesis import strategies as st

from recon.multigrid import Multigrid, Stencil, solve
from recon.native import threads


def by_definition(stencil, shape):
    """W₀ + DᵀW₁D + LᵀW₂L from explicit difference matrices."""
    mass, slope, bend = (np.broadcast_to(weight, shape).ravel() for weight in stencil.weights[:3])
    down, across = (np.diff(np.eye(length), axis=0) for length in shape)
    differences = np.vstack([np.kron(down, np.eye(shape[1])), np.kron(np.eye(shape[0]), across)])
    laplacian, edges = differences.T @ differences, np.abs(differences) @ slope / 2
    return np.diag(mass) + differences.T * edges @ differences + laplacian * bend @ laplacian


def problem(shape, rng, uniform=False):
    mass = 1e4 * (rng.random(shape) < 0.1)
    mass.flat[0] = 1
    return Stencil(mass, 0.1, 1.0) if uniform else Stencil(mass, *10 ** rng.uniform(-2, 1, (2, *shape)))


@given(st.integers(1, 24), st.integers(1, 24), st.booleans())
def test_agrees_with_a_dense_solve(height, width, uniform):
    shape, rng = (height, width), np.random.default_rng(height * 100 + width)
    stencil, b = problem(shape, rng, uniform), rng.standard_normal(shape)
    matrix = by_definition(stencil, shape)
    np.testing.assert_allclose(dense(stencil.apply, shape), matrix, atol=1e-9)
    found = solve(stencil.apply, b, Multigrid(stencil, shape), np.zeros(shape), 1e-9)
    assert found.converged
    np.testing.assert_allclose(found.x.ravel(), np.linalg.solve(matrix, b.ravel()), atol=1e-6)


@pytest.mark.parametrize("shape", [(1, 301), (301, 1), (3, 130), (75, 13)])
def test_thin_grids(shape):
    rng = np.random.default_rng(0)
    stencil, b = problem(shape, rng), rng.standard_normal(shape)
    found = solve(stencil.apply, b, Multigrid(stencil, shape), np.zeros(shape), 1e-9)
    np.testing.assert_allclose(found.x.ravel(), np.linalg.solve(by_definition(stencil, shape), b.ravel()), atol=1e-6)


@pytest.mark.parametrize("uniform", [False, True])
def test_levels_hold_the_operator_and_its_galerkin_product(uniform):
    shape = (21, 10)
    stencil = problem(shape, np.random.default_rng(1), uniform)
    transfer = Multigrid(stencil, shape).transfers[0]

    def operator_of(level):
        def apply(x):
            level.inside(level.x)[:], level.b[:] = x, 0
            level.update_residual()
            return -level.inside(level.r).astype("f8")

        return dense(apply, level.shape)

    def prolong(x):
        transfer.fine.x[:], transfer.coarse.inside(transfer.coarse.x)[:] = 0, x
        transfer.prolong()
        return transfer.fine.inside(transfer.fine.x).astype("f8")

    matrix, prolongation = by_definition(stencil, shape), dense(prolong, transfer.coarse.shape)
    np.testing.assert_allclose(operator_of(transfer.fine), matrix, rtol=1e-5, atol=1e-4)
    np.testing.assert_allclose(
        operator_of(transfer.coarse), prolongation.T @ matrix @ prolongation, rtol=1e-4, atol=1e-4
    )


def test_the_cycle_is_symmetric_and_positive():
    shape = (70, 7)
    multigrid = Multigrid(problem(shape, np.random.default_rng(2)), shape)
    finest = multigrid.levels[0]

    def apply(b):
        finest.inside(finest.b)[:] = b
        multigrid.cycle()
        return finest.inside(finest.x).copy()

    cycle = dense(apply, shape)
    np.testing.assert_allclose(cycle, cycle.T, atol=1e-5 * cycle.max())
    assert np.linalg.eigvalsh(cycle).min() > 0


@pytest.mark.parametrize(("known", "limits"), [(0.2, (4, 7)), (0.02, (4, 11)), (0.001, (5, 17)), ("disc", (4, 13))])
def test_iterations_to_a_quarter_grey_level(known, limits):
    truth, (rows, columns) = field((512, 512)), np.mgrid[-256:256, -256:256]
    mask = np.hypot(rows, columns) > 128 if known == "disc" else np.random.default_rng(0).random(truth.shape) < known
    for weights, limit in zip(((1.0, 0.0), (0.0, 1.0)), limits):
        stencil = Stencil(1e4 * mask, *weights)
        arguments = (stencil.apply, stencil.mass * truth, Multigrid(stencil, truth.shape), np.where(mask, truth, 100))
        assert np.abs(solve(*arguments, 0, limit).x - solve(*arguments, 1e-5).x).max() < 0.25


def test_running_out_of_iterations_is_reported():
    stencil = problem((40, 40), np.random.default_rng(3))
    assert not solve(
        stencil.apply, field((40, 40)), Multigrid(stencil, (40, 40)), np.zeros((40, 40)), 1e-9, 2
    ).converged


def test_threads_change_no_bit():
    shape, results = (400, 500), []
    stencil, b = problem(shape, np.random.default_rng(4)), field(shape)
    for count in (1, 2, 3):
        with threads.using(count):
            results.append(solve(stencil.apply, b, Multigrid(stencil, shape), np.zeros(shape), 1e-3).x.tobytes())
    assert len(set(results)) == 1
