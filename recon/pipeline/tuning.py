"""Choosing the smooth prior's weights by their error on held-back pixels."""

from dataclasses import replace

import numpy as np

from recon.common import Array
from recon.priors.observations import Observations
from recon.priors.smooth import TOLERANCE, Smooth

TENSIONS = (0.0, 0.02, 0.1, 0.35, 0.8, 1.0)  # λ₁ / (λ₁ + λ₂)
STIFFNESSES = (1e-4, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 10_000)  # λ₁ + λ₂
WORTHWHILE = 0.001  # share of the error that a step must remove


def weights_at(tension: int, stiffness: int) -> tuple[float, float, float]:
    return 0.0, STIFFNESSES[stiffness] * TENSIONS[tension], STIFFNESSES[stiffness] * (1 - TENSIONS[tension])


def first_guess(noise: float) -> tuple[int, int]:
    return 1, 3 if noise > 0.05 else 0


def tune(smooth: Smooth, training: Observations, held: Array, truth: Array) -> Smooth:
    """Walk downhill over tension and stiffness, judged on the first channel. `truth` is (channels, held)."""
    first = replace(training, values=training.values[:1])
    probe = replace(smooth, template=smooth.template[:1]) if isinstance(smooth.template, np.ndarray) else smooth
    at, tried, start = first_guess(training.noise[0]), {}, None

    def loss(point: tuple[int, int]) -> float:
        nonlocal start
        if not (0 <= point[0] < len(TENSIONS) and 0 <= point[1] < len(STIFFNESSES)):
            return np.inf
        if point not in tried:
            start = replace(probe, weights=weights_at(*point)).solve(first, start, 2 * TOLERANCE).x
            tried[point] = float(np.mean((start[0, held] - truth[0]) ** 2))
        return tried[point]

    for step in 2 * [(0, 2), (0, -2), (1, 0), (-1, 0), (0, 1), (0, -1)]:
        while loss(at) * (1 - WORTHWHILE) > loss(onward := (at[0] + step[0], at[1] + step[1])):
            at = onward
    return replace(smooth, weights=weights_at(*at))
