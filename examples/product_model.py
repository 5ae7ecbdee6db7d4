"""Example 17: the Landau-Ginzburg model d_D² + β d_a² d_b² (Eq. 113) has one solution when hot and two when cold."""

import numpy as np
from setting import data, draw_data, like_a, like_b, panels, save, solve, t_a, t_b, x

model = data & like_a * like_b
HOT, COLD = 0.02, 3.0


def solutions(beta):
    return solve(model, t_a, beta), solve(model, t_b, beta)


if __name__ == "__main__":
    figure, (signal, apart) = panels()
    draw_data(signal)
    signal.plot(x, solutions(HOT)[0][0], label=f"β = {HOT}, from either")
    for h, name in zip(solutions(COLD), ("$t_a$", "$t_b$")):
        signal.plot(x, h[0], label=f"β = {COLD}, from {name}")
    betas = np.geomspace(HOT, COLD, 25)
    apart.semilogx(
        betas, [np.abs(np.subtract(*solutions(beta))).max() for beta in betas], ".", label="between the two starts"
    )
    apart.set(xlabel="β", ylabel="largest difference")
    save(figure, "product_model")
