"""The claim of each script in examples/."""

import importlib

import numpy as np
import pytest
from helpers import ROOT


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    return importlib.import_module


@pytest.mark.parametrize("factor", [0.2, 0.9, 1.2, 3])
def test_two_templates_obey_the_tanh_law_on_their_line(example, factor):
    e = example("two_templates")
    beta = factor * e.critical_beta()
    solutions = [e.solve(e.model, start, beta) for start in (e.t_a, e.t_b)]
    for h in solutions:
        np.testing.assert_allclose(
            h, (e.t_1 + e.t_2) / 2 + np.tanh(beta / 2 * e.gap(h)) * (e.t_1 - e.t_2) / 2, atol=1e-5
        )
    apart = np.abs(np.subtract(*solutions)).max()
    assert apart > 0.3 if factor > 1 else apart < 1e-4


@pytest.mark.parametrize("name", ["product_model", "adaptive_templates"])
def test_two_starts_agree_when_hot_and_differ_when_cold(example, name):
    e = example(name)
    assert np.abs(np.subtract(*e.solutions(e.HOT))).max() < 1e-3
    assert np.abs(np.subtract(*e.solutions(e.COLD))).max() > 0.3


def test_em_beats_the_gaussian_scheme_which_beats_the_gradient(example):
    e = example("iteration_schemes")
    em, wide, narrow, gradient = runs = [e.errors(name) for name in e.SCHEMES]
    assert all(run[-1] < e.CLOSE for run in runs)
    assert len(em) < min(len(wide), len(narrow)) <= max(len(wide), len(narrow)) < len(gradient)


def test_the_kernel_form_equals_the_grid_solution(example):
    e = example("kernel_form")
    np.testing.assert_allclose(e.by_the_kernel(), e.on_the_grid(), atol=1e-6)


def test_gibbs_learning_matches_the_formulas(example):
    e = example("gibbs_learning")
    betas = e.BEST_BETA * 2.0 ** np.arange(-2, 2.1, 0.5)
    simulated = e.simulate(betas)
    np.testing.assert_allclose(simulated, e.formulas(betas), rtol=0.025)
    assert betas[simulated[1].argmin()] == e.BEST_BETA
