from dataclasses import dataclass

import numpy as np
from helpers import camera, dense, observe, thin, with_hole

from recon.concepts import Concept, Laplacians
from recon.model.prior import Answer, Expert, Member, Prior
from recon.model.solve import Model, cooling, solve
from recon.priors.smooth import Smooth

SMOOTH = Member(Smooth((0, 0.01, 0.1)))


@dataclass(frozen=True, eq=False)
class Oracle(Expert):
    mean: np.ndarray
    name: str = "oracle"

    def answer(self, measurement, h, beta, state):
        return Answer(image=self.mean, weight=measurement.in_reach)


def test_plain_priors_give_the_dense_solution():
    measurement = observe(thin(camera(12), 0.4, 5))
    data, smooth = np.diag(measurement.weight.ravel()), dense(Laplacians(0, 0.01, 0.1).apply, (12, 12))
    expected = np.linalg.solve(data + smooth, data @ measurement.values.ravel())
    np.testing.assert_allclose(solve(Model(measurement, [SMOOTH], tolerance=1e-7)).image.ravel(), expected, atol=1e-5)


def test_an_expert_does_not_let_the_noise_back_in():
    truth, measurement = (camera()[None] - 128) / 50, observe(with_hole(thin(camera(), 0.3, 10), 30, 30, 40, 40), 10)
    image = solve(Model(measurement, [SMOOTH, Member(Oracle(truth), 1e5)], tolerance=1e-5)).image
    assert np.abs(image - truth)[0, measurement.in_reach == 1].max() < 0.002


def test_experts_are_averaged_with_the_plain_solution_by_their_weights():
    measurement = observe(thin(camera(40), 0.3, 10), 10)
    ones, quadratic = np.ones((1, 40, 40)), solve(Model(measurement, [SMOOTH])).image
    image = solve(Model(measurement, [SMOOTH, Member(Oracle(ones), 2), Member(Oracle(-ones, "other"), 1)])).image
    np.testing.assert_allclose(image, (quadratic + 2 - 1) / 4, atol=0.004)


def test_the_laplacian_carries_the_fill_where_support_is_gone():
    ramp = np.add.outer(np.arange(60.0), np.arange(60.0)) + 70
    measurement = observe(with_hole(ramp, 10, 10, 40, 40))
    oracle = Oracle(np.where(measurement.in_reach > 0, (ramp - 128) / 50, 100)[None])
    image = solve(Model(measurement, [SMOOTH, Member(oracle, 1e5)], tolerance=1e-5)).image
    np.testing.assert_allclose(image[0] * 50 + 128, ramp, atol=0.25)


def test_an_adaptive_prior_gets_each_beta_its_own_last_state_and_the_image_so_far():
    class Recorder(Prior):
        name, passes = "recorder", 3

        def answer(self, measurement, h, beta, state):
            return Answer(Concept(h + 1, Laplacians(1e9)), state=[*(state or []), (beta, h.mean())])

    measurement = observe(thin(np.full((20, 20), 128.0), 0.5))
    solution = solve(Model(measurement, [SMOOTH, Member(Recorder())], cooling(3)))
    np.testing.assert_allclose(solution.answers["recorder"].state, [(1 / 36, 0), (1 / 6, 1), (1, 2)], atol=0.01)


def test_samples_that_a_plain_prior_adds_are_data_for_the_solve_and_for_the_experts():
    own, pooled = observe(thin(camera(20), 0.1)), observe(thin(camera(20), 0.5))

    class Lender(Prior):
        name = "lender"

        def answer(self, measurement, h, beta, state):
            return Answer(measurement=pooled)

    class Witness(Expert):
        name = "witness"

        def answer(self, measurement, h, beta, state):
            return Answer(state=measurement)

    solution = solve(Model(own, [SMOOTH, Member(Lender()), Member(Witness())], tolerance=1e-6))
    assert solution.answers["witness"].state is pooled
    np.testing.assert_allclose(solution.image, solve(Model(pooled, [SMOOTH], tolerance=1e-6)).image, atol=1e-4)
