"""Example 18, Figure 6: an OR of two templates that shift and stretch. It also shows how to write a Term."""

import numpy as np
from scipy.optimize import leastsq
from setting import panels, save, solve

from recon.concepts import Concept, Laplacians, Term

HOT, COLD = 0.1, 5.0
x = np.arange(20)
THETAS = np.mgrid[2:6:0.2, 4:7:0.2].reshape(2, -1)  # the first peak's place, and its distance from the trough


class Adaptive(Term):
    """The best of a family of templates, compared in their gradients (Eq. 133)."""

    def __init__(self, profile):
        self.profile = profile

    def template(self, theta):
        return self.profile(np.cos(np.pi * np.subtract.outer(x, theta[0]) / theta[1])).T

    def best(self, misfit):
        """By complete search on a grid, polished by least squares."""
        start = THETAS[:, np.sum(misfit(self.template(THETAS)) ** 2, axis=1).argmin()]
        return self.template(leastsq(lambda theta: misfit(self.template(theta)), start, ftol=1e-12)[0])[None]

    def concepts(self, h, beta=1.0):
        return [Concept(self.best(lambda t: np.diff(h[0] - t)), Laplacians(l1=1.0))]

    def energy(self, h, beta=1.0):
        return self.concepts(h)[0].energy(h)


smooth, steep = Adaptive(lambda wave: 2 * wave), Adaptive(lambda wave: 2 * np.tanh(2 * wave))
_rng = np.random.default_rng(1)
_wave = np.cos(np.pi * (x - 4) / 5.5)[None]
truth, counts = _wave + np.tanh(2 * _wave), (x % 2 == 0)[None] * 1.0
samples = counts * (truth + 0.5 * _rng.standard_normal(truth.shape))
model = Concept(samples, Laplacians(counts)) & (smooth | steep)


def solutions(beta):
    """From each family's best fit to the data alone."""
    starts = [each.best(lambda t: counts[0] * (t - samples[0])) for each in (smooth, steep)]
    return [solve(model, start, beta) for start in starts]


if __name__ == "__main__":
    figure, both = panels()
    for axes, beta in zip(both, (HOT, COLD)):
        axes.plot(x, truth[0], "--", color="grey", label="truth")
        axes.plot(x[counts[0] > 0], samples[counts > 0], "k.", label="data")
        for h, name, style in zip(solutions(beta), ("smooth", "steep"), ("-", ":")):
            axes.plot(x, h[0], style, linewidth=2, label=f"from the {name} template")
        axes.set_title(f"β = {beta}")
    save(figure, "adaptive_templates")
