"""Solla's linear model: errors of Gibbs learning against temperature. It also shows how to write an Operator.

Her formulas hold for the energy Σ(y − Wx)², without a ½, and for E_G as the log-loss of the predictive density.
"""

from dataclasses import dataclass

import numpy as np
from setting import panels, save, solve

from recon.concepts import Concept, Laplacians, Operator

INPUTS, EXAMPLES, NOISE = 10, 200, 0.5
BEST_BETA = 1 / (2 * NOISE**2)


@dataclass(frozen=True, eq=False)
class Dense(Operator):
    """A matrix, acting on an image one pixel high."""

    matrix: np.ndarray

    def apply(self, h):
        return h @ self.matrix

    def scaled(self, factor):
        return Dense(factor * self.matrix)

    def local(self):
        return Laplacians(self.matrix.diagonal()[None])


def formulas(betas):
    learning = INPUTS / (2 * EXAMPLES * betas) + (1 - INPUTS / EXAMPLES) * NOISE**2
    return learning, INPUTS / (2 * EXAMPLES) + betas * NOISE**2 + np.log(np.pi / betas) / 2


def simulate(betas, trials=100):
    """The learning error of weights drawn from exp(−βE), and the log-loss on new examples."""
    rng, totals = np.random.default_rng(0), np.zeros((2, len(betas)))
    for _ in range(trials):
        teacher, inputs = rng.standard_normal(INPUTS), rng.standard_normal((5 * EXAMPLES, INPUTS))
        outputs = inputs @ teacher + NOISE * rng.standard_normal(len(inputs))
        (seen, new), (given, wanted) = np.split(inputs, [EXAMPLES]), np.split(outputs, [EXAMPLES])
        operator = Dense(2 * seen.T @ seen)
        concept = Concept(np.linalg.pinv(seen) @ given, operator)  # the examples, as one concept (Prop. 6)
        best, covariance = solve(concept, np.zeros((1, INPUTS)))[0], np.linalg.inv(operator.matrix)
        strays = rng.multivariate_normal(np.zeros(INPUTS), covariance, 20)
        for index, beta in enumerate(betas):
            variance = (0.5 + np.sum(new @ covariance * new, axis=1)) / beta
            totals[0, index] += np.mean((given - (best + strays / np.sqrt(beta)) @ seen.T) ** 2)
            totals[1, index] += np.mean((wanted - new @ best) ** 2 / variance + np.log(2 * np.pi * variance)) / 2
    return totals / trials


if __name__ == "__main__":
    figure, both = panels()
    betas = BEST_BETA * np.geomspace(1 / 8, 8, 13)
    for axes, formula, simulated, name in zip(
        both, formulas(betas), simulate(betas), ("learning error", "predictive log-loss")
    ):
        axes.semilogx(betas, formula, label="formula")
        axes.semilogx(betas, simulated, "o", label="simulated")
        axes.axvline(BEST_BETA, color="grey", label="β = 1/(2σ²)")
        axes.set(xlabel="β", ylabel=name)
    save(figure, "gibbs_learning")
