"""Example 14, Figures 3 and 4: a signal is like t_a OR like t_b, and cooling splits one solution into two."""

import numpy as np
from scipy.optimize import brentq
from setting import data, draw_data, like_a, like_b, panels, save, solve, t_a, t_b, x

model = data & (like_a | like_b)
t_1, t_2 = solve(data & like_a, t_a), solve(data & like_b, t_b)  # Eq. 100


def position(h):
    """Along the line from t₂, at −1, to t₁, at 1."""
    return float(np.sum((2 * h - t_1 - t_2) * (t_1 - t_2)) / np.sum((t_1 - t_2) ** 2))


def gap(h):
    """E₂ − E₁."""
    return like_b.energy(h) - like_a.energy(h)


def critical_beta():
    """Where the tanh law (Eq. 101), m = tanh(β(offset + slope · m)/2), gains a second stable root."""
    offset, slope = (gap(t_1) + gap(t_2)) / 2, (gap(t_1) - gap(t_2)) / 2

    def touching(beta):
        m = np.sqrt(1 - 2 / (beta * slope))
        return beta / 2 * (slope * m - abs(offset)) - np.arctanh(m)

    return brentq(touching, 2 / slope + 1e-9, 100)


if __name__ == "__main__":
    figure, (signal, branches) = panels()
    betas = np.geomspace(0.3, 4, 40) * critical_beta()
    draw_data(signal)
    for start, name in ((t_a, "$t_a$"), (t_b, "$t_b$")):
        signal.plot(x, solve(model, start, betas[-1])[0], label=f"cold, from {name}")
        branches.semilogx(betas, [position(solve(model, start, beta)) for beta in betas], ".", label=f"from {name}")
    signal.plot(x, solve(model, t_b, 1e-3)[0], label="hot, from either")
    branches.axvline(critical_beta(), color="grey", label="critical β by the tanh law")
    branches.set(xlabel="β", ylabel="from $t_2$ (−1) to $t_1$ (1)")
    save(figure, "two_templates")
