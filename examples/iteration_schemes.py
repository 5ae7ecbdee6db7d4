"""Figure 7: three choices of A in h ← h + η A⁻¹(t − K h) (Eq. 136), on the model of Example 14."""

import numpy as np
from setting import data, like_a, like_b, panels, save, solve, t_b

from recon.concepts import EM, Gaussian, Gradient, anneal

BETA, CLOSE = 0.05, 0.05
model = data & (like_a | like_b)
SCHEMES = {  # each with about the largest η at which it is stable
    "EM": (EM(), 1.0),
    "Gaussian, σ = 2": (Gaussian(2.0), 0.4),
    "Gaussian, σ = 1": (Gaussian(1.0), 0.06),
    "gradient": (Gradient(), 0.004),
}


def errors(name):
    """The largest distance from the solution after each step, until it is close."""
    (scheme, eta), solution, found = SCHEMES[name], solve(model, t_b, BETA), []
    for step in anneal(model, t_b, [BETA], scheme=scheme, relaxation=eta, steps=20_000):
        found.append(np.abs(step.h - solution).max())
        if found[-1] < CLOSE:
            break
    return found


if __name__ == "__main__":
    figure, axes = panels(1)
    for name in SCHEMES:
        found = errors(name)
        axes.loglog(np.arange(len(found)) + 1, found, ".-", markersize=3, label=f"{name}: {len(found)} steps")
    axes.set(xlabel="step", ylabel="largest error")
    save(figure, "iteration_schemes")
