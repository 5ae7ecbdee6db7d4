"""One contract for every term, then the formulas of each."""

import numpy as np
import pytest
from helpers import dense
from scipy.stats import multivariate_normal

from recon import InputError
from recon.concepts import EM, Concept, Gaussian, Gradient, Laplacians, Mirror, Or, anneal

SHAPE = (5, 6)
rng = np.random.default_rng(0)
a, b, c, start = rng.standard_normal((4, *SHAPE))
data = Concept(a, Laplacians(3.0 * (rng.random(SHAPE) < 0.5)))
smooth = Concept(b, Laplacians(0.1, rng.random(SHAPE), rng.random(SHAPE)))
stiff, soft = Concept(b, Laplacians(0.5, 0.3)), Concept(c, Laplacians(0.4, 0.2, 0.02))
mirror = Concept(0.0, Mirror("left-right", 2.5, Laplacians(1.0, rng.random(SHAPE))))
TERMS = {
    "concept": smooth,
    "and": data & smooth,
    "or": data & (stiff | soft),
    "or of ands": Or([data & stiff, data & soft & smooth], [1, 3]),
    "nested or": Or([stiff | soft, smooth]),
    "product": data & stiff * soft,
    "product of three": data & stiff * soft * smooth,
    "product of an and": (data & stiff) * (data & soft),
    "symmetry": data & smooth & mirror,
    "up-down": data & soft & Concept(0.0, Mirror("up-down", 3.0)),
}
every_term = pytest.mark.parametrize("term", TERMS.values(), ids=TERMS)


@every_term
def test_gradient_matches_finite_differences(term):
    gradient = sum(concept.gradient(start) for concept in term.concepts(start, 0.3))
    steps = 1e-5 * np.eye(start.size).reshape(-1, *SHAPE)
    numeric = [(term.energy(start + step, 0.3) - term.energy(start - step, 0.3)) / 2e-5 for step in steps]
    np.testing.assert_allclose(gradient.ravel(), numeric, atol=1e-6 * np.abs(gradient).max())


@every_term
def test_operators_are_symmetric_and_positive(term):
    for concept in term.concepts(start, 0.3):
        matrix = dense(concept.operator.apply, SHAPE)
        np.testing.assert_allclose(matrix, matrix.T, atol=1e-9 * np.abs(matrix).max())
        assert np.linalg.eigvalsh(matrix).min() > -1e-9 * np.abs(matrix).max()


@every_term
@pytest.mark.parametrize("scheme", [EM(), Gradient(), Gaussian(1.0)], ids=type)
def test_energy_never_rises(term, scheme):
    energies = [term.energy(start, 0.3), *(step.energy for step in anneal(term, start, [0.3], scheme=scheme, steps=6))]
    assert np.all(np.diff(energies) <= 1e-12 * abs(energies[0]))
    assert energies[-1] < energies[0]


@pytest.mark.parametrize("name", ["and", "symmetry", "up-down"])
def test_a_sum_is_solved_as_its_dense_template_average(name):
    matrices = [
        (dense(each.operator.apply, SHAPE), each.template * np.ones(SHAPE)) for each in TERMS[name].concepts(start)
    ]
    expected = np.linalg.solve(sum(k for k, _ in matrices), sum(k @ t.ravel() for k, t in matrices))
    *_, last = anneal(TERMS[name], start, tolerance=1e-9)
    assert last.converged
    np.testing.assert_allclose(last.h.ravel(), expected, atol=1e-7)


def test_a_small_hole_amid_firm_data_is_solved_as_in_the_whole_image():
    shape = (24, 24)
    weight, values = np.full(shape, 1e7), np.random.default_rng(1).standard_normal(shape)
    weight[9:13, 10:14] = 0
    model = Concept(values, Laplacians(weight)) & Concept(0.0, Laplacians(0.0, 1.0, 1.0))
    matrix = dense(Laplacians(weight, 1.0, 1.0).apply, shape)
    step = next(anneal(model, np.zeros(shape), tolerance=1e-4))
    np.testing.assert_allclose(step.h.ravel(), np.linalg.solve(matrix, (weight * values).ravel()), atol=1e-3)


def test_mixture_weights_are_those_of_normalised_gaussians():
    beta, alternatives, prior = 0.05, [stiff, soft, smooth], [1, 2, 3]
    covariances = [np.linalg.inv(beta * dense(each.operator.apply, SHAPE)) for each in alternatives]
    densities = [
        multivariate_normal(e.template.ravel(), k).pdf(start.ravel()) for e, k in zip(alternatives, covariances)
    ]
    np.testing.assert_allclose(
        Or(alternatives, prior).weights(start, beta), np.multiply(prior, densities) / np.dot(prior, densities)
    )


def test_three_alternatives_are_equally_likely():
    np.testing.assert_allclose((stiff | stiff | stiff).weights(start), 1 / 3)


def test_channels_share_an_operator():
    *_, both = anneal(Concept(np.stack([a, c]), data.operator) & soft, np.zeros((2, *SHAPE)))
    *_, first = anneal(data & soft, start)
    np.testing.assert_allclose(both.h[0], first.h, atol=1e-5)


def test_relaxation_scales_the_step():
    whole, half = (next(anneal(data & smooth, start, relaxation=eta)).h - start for eta in (1.0, 0.5))
    np.testing.assert_allclose(half, whole / 2)


def test_a_mirror_charges_nothing_for_a_symmetric_image():
    symmetric = np.column_stack([a[:, :2], c[:, 0], a[:, 1::-1], c[:, 1]])
    assert mirror.energy(symmetric) == pytest.approx(0)
    assert Concept(0.0, Mirror("left-right", 3.0)).energy(a) == pytest.approx(np.sum((a - a[:, ::-1]) ** 2) / 2)


def test_misuse_is_refused():
    with pytest.raises(InputError, match="positive prior"):
        Or([stiff, soft], [1, 0])
    with pytest.raises(InputError, match="no likelihood"):
        (stiff * soft | smooth).energy(start)
    with pytest.raises(InputError, match="shape"):
        next(anneal(stiff, np.zeros(5)))
