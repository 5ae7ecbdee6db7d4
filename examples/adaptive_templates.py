"""Example 18, Figure 6: an OR of two templates that shift and stretch. It also shows how to write a Term."""

import numpy as np
from setting import panels, save, solve

from recon.concepts import Concept, Laplacians, Term

HOT, COLD = 0.1, 2.0
x = np.arange(20)
phases = np.array([np.pi * (x - peak) / span for peak in np.arange(2, 6, 0.1) for span in np.arange(4, 7, 0.1)])


class Adaptive(Term):
    """The best of a family of templates, by complete search, compared in their gradients (Eq. 133)."""

    def __init__(self, family):
        self.family = family

    def concepts(self, h, beta=1.0):
        best = np.sum(np.diff(h - self.family) ** 2, axis=1).argmin()
        return [Concept(self.family[best : best + 1], Laplacians(l1=1.0))]

    def energy(self, h, beta=1.0):
        return self.concepts(h)[0].energy(h)


smooth, steep = Adaptive(2 * np.cos(phases)), Adaptive(2 * np.tanh(4 * np.cos(phases)))
_rng = np.random.default_rng(1)
_wave = np.cos(np.pi * (x - 4) / 5.5)[None]
truth, counts = _wave + np.tanh(4 * _wave), np.isin(x, _rng.choice(20, 10, replace=False))[None] * 1.0
samples = counts * (truth + 0.5 * _rng.standard_normal(truth.shape))
model = Concept(samples, Laplacians(counts)) & (smooth | steep)


def solutions(beta):
    """From each family's best fit to the data alone."""
    starts = [
        each.family[None, np.sum(counts * (each.family - samples) ** 2, axis=1).argmin()] for each in (smooth, steep)
    ]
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
