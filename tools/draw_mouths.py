"""Draw the colour mouths of templates/face, which lend their detail where the small grey photographs cannot.

    python tools/draw_mouths.py

They show nobody: each is a few curves, shaded as if lit from above.
"""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.special import expit

FOLDER = Path(__file__).parents[1] / "templates" / "face" / "mouth"
COUNT, SHAPE = 8, (156, 258)  # of the photographs' proportions
HALF_WIDTH = 0.305  # of the lips, in widths of the picture
SKIN, LIPS = np.array([200, 156, 134]), np.array([184, 119, 108])
TEETH, GUMS, THROAT = np.array([[222, 208, 188], [176, 104, 96], [52, 26, 24]])


def bump(x: np.ndarray, width: float) -> np.ndarray:
    return np.exp(-((x / width) ** 2))


def noise(rng: np.random.Generator, down: float, across: float) -> np.ndarray:
    field = gaussian_filter(rng.standard_normal(SHAPE), (down, across))
    return field / field.std()


def mouth(rng: np.random.Generator) -> np.ndarray:
    """x runs from −1 to 1 between the corners, and y downwards from the line where the lips meet."""
    rows, columns = np.indices(SHAPE) + 0.5
    x, y = (columns - SHAPE[1] / 2) / (HALF_WIDTH * SHAPE[1]), (rows - 0.46 * SHAPE[0]) / (HALF_WIDTH * SHAPE[1])
    within, fullness = np.clip(1 - x**2, 1e-6, 1), rng.uniform(0.85, 1.2)
    y += rng.uniform(-0.04, 0.07) * np.minimum(x**2, 1.3) + 0.03 * bump(abs(x) - 0.36, 0.3) - 0.015 * bump(x, 0.17)
    y += 0.003 * noise(rng, 20, 5)
    upper = 0.25 * fullness * (1 - np.minimum(abs(x), 1) ** 1.7) * (1 - 0.2 * bump(x, 0.15)) + 1e-6
    lower = 0.35 * fullness * within**0.9
    ends = expit((0.97 - abs(x)) / 0.03)
    lips = expit((y + upper) / 0.018) * expit((lower - y) / 0.03) * ends
    height = np.clip(np.where(y < 0, -y / upper, y / lower), 0, 1)  # from where the lips meet to their edges
    creases = 0.7 * noise(rng, 7, 0.9) + 0.5 * noise(rng, 3, 0.7)

    light = 1 + 0.012 * noise(rng, 0.8, 0.8) + 0.008 * noise(rng, 3, 3) + 0.028 * lips * creases
    light -= lips * np.where(y < 0, 0.08 + 0.2 * (1 - height) ** 1.5, 0.2 * bump(height, 0.22) + 0.1 * height**3)
    light -= 0.1 * lips * x**2 + 0.15 * bump(abs(x) - 0.98, 0.12) * bump(y, 0.08)
    parting = bump(y, 0.02 + 0.008 * x**2) * expit((0.97 - abs(x)) / 0.04) * (1 + 0.2 * noise(rng, 9, 6))
    light *= np.exp(-0.4 * parting)
    light -= 0.2 * bump(y - lower - 0.08, 0.12) * bump(x, 0.6)  # the shadow under the lower lip
    light += 0.07 * bump(y + upper + 0.025, 0.04) * bump(x, 0.55)  # the ridge above the upper one
    light += (0.03 * bump(abs(x) - 0.2, 0.09) - 0.045 * bump(x, 0.1)) * expit(-(y + upper + 0.06) / 0.03)
    gloss = lips * bump(y - 0.42 * lower, 0.075) * bump(x - rng.uniform(-0.1, 0.1), 0.42) * (1 + 0.55 * creases)

    colour = SKIN + lips[..., None] * rng.uniform(0.85, 1.1) * (LIPS - SKIN)
    return colour * light[..., None] ** np.array([0.9, 1.1, 1.1]) + 26 * gloss[..., None]


def smile(rng: np.random.Generator) -> np.ndarray:
    """As `mouth`, with the upper teeth showing between lips that are drawn thin."""
    rows, columns = np.indices(SHAPE) + 0.5
    half = 1.16 * HALF_WIDTH * SHAPE[1]
    x, y = (columns - SHAPE[1] / 2) / half, (rows - 0.36 * SHAPE[0]) / half + 0.003 * noise(rng, 20, 5)
    within, ends = np.clip(1 - x**2, 1e-6, 1), expit((0.98 - abs(x)) / 0.02)
    top = rng.uniform(0.03, 0.09) * within + 0.015 * bump(x, 0.18)
    bottom = top + rng.uniform(0.24, 0.32) * within**0.85
    upper, lower = 0.15 * within**0.7 * (1 - 0.2 * bump(x, 0.13)), 0.2 * within**0.6
    lips = expit((y - top + upper) / 0.014) * expit((bottom + lower - y) / 0.022) * ends
    opening = expit((y - top) / 0.01) * expit((bottom - y) / 0.01) * ends

    light = 1 + 0.012 * noise(rng, 0.8, 0.8) + 0.008 * noise(rng, 3, 3) + 0.015 * lips * noise(rng, 6, 0.9)
    light -= lips * (0.1 * (y < top) + 0.16 * bump(y - top, 0.05) + 0.16 * bump(y - bottom, 0.04) + 0.14 * x**2)
    light -= 0.25 * bump(abs(x) - 0.98, 0.09) * bump(y, 0.09) + 0.16 * bump(y - bottom - lower - 0.06, 0.09) * bump(
        x, 0.6
    )
    gloss = lips * bump(y - bottom - 0.45 * lower, 0.045) * bump(x - rng.uniform(-0.1, 0.1), 0.4)
    colour = (SKIN + lips[..., None] * rng.uniform(0.85, 1.1) * (LIPS - SKIN)) * light[..., None] + 24 * gloss[
        ..., None
    ]

    tooth = np.interp(abs(x), [0, 0.25, 0.43, 0.57, 0.68, 0.77, 0.85], range(7)) % 1  # they narrow towards the cheeks
    gap = bump(np.minimum(tooth, 1 - tooth), 0.07)
    edge = top + (bottom - top) * rng.uniform(0.8, 0.9) - 0.035 * gap - 0.05 * x**2
    teeth = expit((edge - y) / 0.01) * expit((0.82 - abs(x)) / 0.04)
    gums = expit((top + 0.012 + 0.045 * bump(np.minimum(tooth, 1 - tooth), 0.18) - y) / 0.012)
    shade = (1 - 0.22 * gap) * (1 - 0.62 * x**2) * (1 - 0.28 * bump(y - top, 0.045))
    inside = THROAT + teeth[..., None] * ((TEETH + gums[..., None] * (GUMS - TEETH)) * shade[..., None] - THROAT)
    return colour + opening[..., None] * (inside - colour)


def main() -> None:
    rng = np.random.default_rng(0)
    for variant, draw in (("closed", mouth), ("open", smile)):
        for number in range(1, COUNT + 1):
            pixels = draw(rng).clip(0, 255).round().astype("u1")
            Image.fromarray(pixels).save(FOLDER / variant / f"drawn-{number}.png")


if __name__ == "__main__":
    main()
