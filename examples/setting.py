"""The signal of Lemm's Figure 3, which several examples share. His data are not printed, so ours are drawn anew."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from recon.concepts import Concept, Laplacians, anneal

POINTS = 40
ALPHA = (POINTS - 1) / (3 * np.pi)
x = np.arange(POINTS)

t_a, t_b = (wave - wave.mean() for wave in (-np.sin(x / ALPHA)[None], np.sin(x / ALPHA)[None] ** 2))
K_0 = Laplacians(0.1, 0.1 * ALPHA**2, 0.1 * ALPHA**4)

_rng = np.random.default_rng(3)
counts = np.isin(x, _rng.choice(31, 15, replace=False))[None] * 1.0
samples = counts * (0.65 * t_a + 0.35 * t_b + 0.25 * _rng.standard_normal(t_a.shape))

data, like_a, like_b = Concept(samples, Laplacians(counts)), Concept(t_a, K_0), Concept(t_b, K_0)


def solve(model, start, beta=1.0):
    *_, last = anneal(model, start, [beta], steps=2000, tolerance=1e-7)
    return last.h


def draw_data(axes):
    axes.plot(x, t_a[0], "--", color="grey", label="$t_a$")
    axes.plot(x, t_b[0], ":", color="grey", label="$t_b$")
    axes.plot(x[counts[0] > 0], samples[counts > 0], "k.", label="data")


def panels(count=2):
    figure = Figure((4.6 * count, 3.2), layout="constrained")
    return figure, figure.subplots(1, count)


def save(figure, name):
    """Into the folder named on the command line, or `out`."""
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "out")
    folder.mkdir(parents=True, exist_ok=True)
    for axes in figure.axes:
        axes.legend(fontsize=8)
    figure.savefig(folder / f"{name}.png", dpi=90)
