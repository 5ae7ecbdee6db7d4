"""Remark 8: solving for one number a sample (Eq. 59, 60) gives what solving on the whole grid does."""

import numpy as np
from setting import K_0, POINTS, counts, data, draw_data, like_a, panels, samples, save, solve, t_a, x


def on_the_grid():
    return solve(data & like_a, t_a)[0]


def by_the_kernel():
    covariance = np.linalg.inv([K_0.apply(unit[None])[0] for unit in np.eye(POINTS)])  # needs λ₀ > 0
    at = np.flatnonzero(counts)
    weights = np.diag(counts[0, at])
    a = np.linalg.solve(np.eye(len(at)) + weights @ covariance[np.ix_(at, at)], weights @ (samples - t_a)[0, at])
    return covariance[:, at] @ a + t_a[0]


if __name__ == "__main__":
    figure, axes = panels(1)
    draw_data(axes)
    axes.plot(x, on_the_grid(), label="multigrid, 40 unknowns")
    axes.plot(x, by_the_kernel(), "o", fillstyle="none", label="kernel form, 15 unknowns")
    save(figure, "kernel_form")
