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
COUNT = 8  # of each variant
SHAPE = (156, 258)  # The photographs have these proportions.
SKIN, LIPS = np.array([200, 156, 134]), np.array([194, 110, 104])
TEETH, GUMS, THROAT = np.array([[238, 216, 194], [186, 100, 94], [74, 30, 28]])
# Shadows on skin are redder than the skin, as light passes through it.
SHADOWS = np.array([0.8, 1.1, 1.15])


def bump(x: np.ndarray, width: float) -> np.ndarray:
    return np.exp(-((x / width) ** 2))


def noise(rng: np.random.Generator, down: float, across: float) -> np.ndarray:
    field = gaussian_filter(rng.standard_normal(SHAPE), (down, across))
    return field / field.std()


def teeth(x: np.ndarray, depth: np.ndarray, height: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The inside of a mouth that is open by `height`, at a `depth` below the upper lip."""
    borders = np.array([0, 0.24, 0.42, 0.56, 0.67, 0.76, 0.83]) * rng.uniform(0.95, 1.05)
    number = np.interp(abs(x + rng.normal(0, 0.015)), borders, range(7))
    from_gap = np.minimum(number % 1, 1 - number % 1)
    index = number.astype(int) + 7 * (x > 0)
    length = (
        np.minimum(0.9 * height, 0.27 - 0.08 * x**2) + rng.normal(0, 0.006, 14)[index] - 0.025 * bump(from_gap, 0.12)
    )
    row = expit((0.84 - abs(x)) / 0.04)
    upper = expit((length - depth) / 0.01) * row
    lower = 0.6 * expit((depth - length - 0.045) / 0.014) * expit((0.55 - abs(x)) / 0.1)
    gums = expit((0.004 + 0.05 * bump(from_gap, 0.16) - depth) / 0.014)
    shade = (1 - 0.16 * bump(from_gap, 0.09)) * (1 - 0.5 * np.minimum(x**2, 1)) * (1 - 0.22 * bump(depth, 0.06))
    shade = shade * rng.normal(1, 0.02, 14)[index] + 0.06 * bump(from_gap - 0.4, 0.15) * bump(depth - 0.12, 0.05)
    enamel = (TEETH + gums[..., None] * (GUMS - TEETH)) * shade[..., None] ** SHADOWS
    return THROAT + (upper + lower)[..., None] * (enamel - THROAT)


def mouth(smile: float, opening: float, rng: np.random.Generator) -> np.ndarray:
    """A `smile` of 1 lifts the corners, widens the lips and draws them thin. They part by `opening` half widths.

    x runs from −1 to 1 between the corners, and y downwards from the edge of the upper lip.
    """
    rows, columns = np.indices(SHAPE) + 0.5
    half = (0.3 + 0.045 * smile) * SHAPE[1]
    x, y = (columns - SHAPE[1] / 2) / half, (rows - 0.45 * SHAPE[0]) / half + 0.45 * opening
    lift = 0.15 * smile * (1 - 1.3 * opening) * (np.minimum(x**2, 1.3) - 0.25)
    y += lift + (1 - smile / 2) * (0.03 * bump(abs(x) - 0.36, 0.3) - 0.015 * bump(x, 0.17))
    y += 0.004 * noise(rng, 20, 6) + rng.normal(0, 0.012) * x
    within, fullness = np.clip(1 - x**2, 1e-6, 1), rng.uniform(0.95, 1.2)
    gap = opening * within**0.75
    upper = (0.25 - 0.09 * smile) * fullness * within**0.95 * (1 - 0.18 * bump(x, 0.15))
    lower = (0.36 - 0.07 * smile - 0.15 * opening) * fullness * within**0.75
    ends = expit((0.97 - abs(x)) / 0.03)
    lips = expit((y + upper) / 0.022) * expit((gap + lower - y) / 0.035) * ends
    outwards = np.clip(np.where(y < 0, -y / upper, (y - gap) / lower), 0, 1)
    creases = (0.7 * noise(rng, 7, 1.0) + 0.6 * noise(rng, 3, 0.8)) * (1 - smile / 2)

    light = 1 + 0.012 * noise(rng, 0.8, 0.8) + 0.01 * noise(rng, 3, 3) + 0.03 * lips * creases
    light -= lips * np.where(y < 0, 0.08 + 0.2 * (1 - outwards) ** 1.5, 0.2 * bump(outwards, 0.22) + 0.08 * outwards**3)
    light -= 0.1 * lips * x**2 + (0.16 + 0.08 * smile) * bump(abs(x) - 0.99, 0.12) * bump(y, 0.1)
    parting = bump(y, 0.022 + 0.01 * x**2) * ends * (1 + 0.25 * noise(rng, 9, 6))
    light *= np.exp(-(0.15 if opening else 0.45) * parting)
    light -= 0.2 * bump(y - gap - lower - 0.08, 0.12) * bump(x, 0.6)  # The lower lip casts a shadow.
    light += 0.07 * bump(y + upper + 0.025, 0.04) * bump(x, 0.55)  # A ridge runs above the upper one.
    philtrum = 0.03 * bump(abs(x) - 0.2, 0.09) - 0.045 * bump(x, 0.1)
    light += (1 - smile / 2) * philtrum * expit(-(y + upper + 0.06) / 0.03)
    gloss = lips * bump(y - gap - 0.42 * lower, 0.07) * bump(x - rng.uniform(-0.1, 0.1), 0.42) * (1 + 0.7 * creases)

    colour = SKIN + lips[..., None] * rng.uniform(0.85, 1.1) * (LIPS - SKIN)
    colour = colour * light[..., None] ** SHADOWS + 28 * gloss[..., None]
    inside = expit(y / 0.011) * expit((gap - y) / 0.013) * ends * bool(opening)
    return colour + inside[..., None] * (teeth(x, y, gap, rng) - colour)


def main() -> None:
    rng = np.random.default_rng(0)
    for number, share in enumerate(np.linspace(0, 1, COUNT), 1):
        for variant, smile, opening in (("closed", 0.1 + 0.8 * share, 0), ("open", 1, 0.25 + 0.17 * share)):
            pixels = mouth(smile, opening, rng).clip(0, 255).round().astype("u1")
            Image.fromarray(pixels).save(FOLDER / variant / f"drawn-{number}.png")


if __name__ == "__main__":
    main()
