"""Sharp faces in colour, whose pupils, lashes and nostrils look like dark dust and are none."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter
from scipy import ndimage

FACES = Path(__file__).parents[2] / "templates" / "face" / "face"
SIDE = 576  # of the canvas on which features are drawn


def photographed() -> list[Image.Image]:
    return [Image.open(path).convert("RGB") for path in sorted(FACES.glob("*.png"))]


def _skin(rng: np.random.Generator) -> np.ndarray:
    return rng.uniform(110, 245) * np.array([1, green := rng.uniform(0.68, 0.86), green * rng.uniform(0.78, 0.98)])


def sharpened(face: Image.Image, rng: np.random.Generator) -> Image.Image:
    """A small grey photograph, enlarged, with steeper edges and the colour of skin."""
    zoom = rng.uniform(1.8, 3.6)
    grey = np.asarray(face.convert("F").resize([round(zoom * each) for each in face.size], Image.Resampling.BICUBIC))
    detail = grey - ndimage.gaussian_filter(grey, zoom)
    grey = (grey + rng.uniform(0, 25) * np.tanh(detail / 8) ** 3).clip(1) / np.median(grey)
    return Image.fromarray((grey[..., None] ** rng.uniform(1, 1.8) * _skin(rng)).clip(0, 255).astype("u1"))


def _eye(canvas: Image.Image, centre: complex, width: float, skin: np.ndarray, rng: np.random.Generator) -> None:
    along, opening = np.linspace(-1, 1, 25), rng.uniform(0.12, 0.27)
    arch = (1 - along**2) * (1 + rng.uniform(-0.3, 0.3) * along)

    def curve(rise: float, offset: float = 0.0) -> list[tuple[float, float]]:
        return [(z.real, z.imag) for z in centre + width * (along / 2 - 1j * (rise * arch + offset))]

    def shade(share: float) -> tuple[int, ...]:
        return tuple((share * skin).astype(int).tolist())

    ball = Image.new("RGB", canvas.size, tuple((skin.mean() * rng.uniform(0.7, 1.15) + 0.1 * skin).astype(int)))
    iris, radius = centre + width * complex(rng.normal(0, 0.05), -0.05), width * rng.uniform(0.19, 0.25)
    colour = rng.uniform(15, 75) * np.array([1.3, 0.9, 0.7]) if rng.random() < 0.65 else rng.uniform(60, 130, 3)
    draw, glint = ImageDraw.Draw(ball), iris + radius * complex(*rng.uniform(-0.5, 0.4, 2))
    draw.circle((iris.real, iris.imag), radius, tuple(colour.astype(int)), (30, 28, 28), int(radius / 7))
    draw.circle((iris.real, iris.imag), radius * rng.uniform(0.3, 0.6), (int(rng.uniform(3, 25)),) * 3)
    draw.circle((glint.real, glint.imag), radius * rng.uniform(0.03, 0.22), (int(rng.uniform(170, 255)),) * 3)
    shown = Image.new("L", canvas.size)
    ImageDraw.Draw(shown).polygon(curve(opening) + curve(-0.6 * opening)[::-1], 255)
    canvas.paste(ball, mask=shown.filter(ImageFilter.GaussianBlur(1.5)))
    for rise, offset, thick, dark, soft in (
        (opening, 0, 0.07, 0.12, 0.012), (-0.6 * opening, 0, 0.025, 0.6, 0.015), (opening, 0.08, 0.03, 0.6, 0.015),
        (0.1, rng.uniform(0.4, 0.6), 0.15, 0.35, 0.04),
    ):  # fmt: skip
        line = Image.new("L", canvas.size)
        ImageDraw.Draw(line).line(curve(rise, offset), 255, int(thick * width * rng.uniform(0.6, 1.5)) + 1, "curve")
        canvas.paste(shade(dark * rng.uniform(0.4, 1.4)), mask=line.filter(ImageFilter.GaussianBlur(soft * width)))


def drawn_features(rng: np.random.Generator) -> Image.Image:
    """Two eyes with their brows, and nostrils, on shaded skin."""
    skin, width, (rows, columns) = _skin(rng), rng.uniform(90, 160), np.indices((SIDE, SIDE))
    places = (columns - SIDE / 2 + 1j * (rows - SIDE / 3)) / width
    places = np.abs(places.real) + 1j * places.imag  # the right half stands for both
    rough = ndimage.gaussian_filter(rng.standard_normal((SIDE, SIDE)), 2)
    light = 1 - rng.uniform(0.1, 0.45) * np.exp(-3 * np.abs(places - 0.9) ** 2) + rng.uniform(0, 0.2) * rough
    nostril = (places - complex(rng.uniform(0.2, 0.32), 1.4)) * np.exp(1j * rng.uniform(-0.7, 0.4))
    reach = np.hypot(nostril.real / rng.uniform(0.09, 0.17), nostril.imag / rng.uniform(0.04, 0.1))
    light *= 1 - 0.35 * np.exp(-(reach**2) / 7) - 0.6 * np.exp(-(reach ** rng.uniform(2, 6)))
    canvas = Image.fromarray((light[..., None] * skin).clip(0, 255).astype("u1"))
    for side in (-1, 1):
        _eye(canvas, complex(SIDE / 2 + side * width, SIDE / 3), width, skin, rng)
    return canvas.rotate(rng.normal(0, 10), Image.Resampling.BICUBIC, fillcolor=tuple(skin.astype(int))).reduce(2)
