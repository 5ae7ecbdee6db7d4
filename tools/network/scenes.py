"""Grey pictures to learn from: views of photographs, drawn scenes of made things, and random fields."""

import bz2
import functools
import pickle
import string
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

SIDE = 192
LEAST_DETAIL = 3.0  # grey levels between neighbours; flatter views teach little

WALLPAPERS = ("aitzgorri", "friends", "life", "picosdeeuropa", "Picture_0B", "Picture_1A", "seeding", "Wine")
SCIKIT_IMAGE = ("brick", "chelsea", "coffee", "grass", "gravel", "rocket", "text")


@functools.cache
def photographs(root: Path, mode: str = "F") -> list[Image.Image]:
    """From the unpacked packages, each at the largest size at which it is sharp and free of JPEG blocks."""
    share, python = root / "usr/share", root / "usr/lib/python3/dist-packages"
    large = [Image.open(next(share.glob(f"backgrounds/{name}_by_*"))) for name in WALLPAPERS]
    large.append(Image.open(share / "libjxl-testdata/jxl/flower/flower.png"))
    paths = sorted(share.glob("libjxl-testdata/external/wesaturate/500px/*_srgb8.png"))
    paths += sorted(python.glob("sklearn/datasets/images/*.jpg"))
    arrays = [getattr(skimage.data, name)() for name in SCIKIT_IMAGE]
    arrays.append(np.array(pickle.loads((python / "scipy/misc/ascent.dat").read_bytes()), "u1"))
    raccoon = bz2.decompress((python / "scipy/misc/face.dat").read_bytes())
    arrays.append(np.frombuffer(raccoon, "u1").reshape(768, 1024, 3))
    small = [*map(Image.open, paths), *map(Image.fromarray, arrays)]
    return [each.convert(mode).reduce(max(each.size) // 1000) for each in large] + [
        each.convert(mode) for each in small
    ]


def _view(pictures: list[Image.Image], side: int, rng: np.random.Generator) -> np.ndarray:
    """A square of some photograph at some scale, sometimes turned. Large photographs are chosen more often."""
    sizes = np.array([min(each.size) for each in pictures])
    picture = pictures[rng.choice(len(pictures), p=sizes / sizes.sum())]
    reach = min(picture.size)
    span = min(round(side * np.exp(rng.uniform(-0.2, np.log(max(reach / side, 1))))), reach)
    left, top = (rng.integers(length - span + 1) for length in picture.size)
    if rng.random() < 0.3:
        turned = picture.rotate(rng.uniform(-25, 25), Image.Resampling.BICUBIC, fillcolor=np.nan)
        picture = turned if np.isfinite(turned.crop((left, top, left + span, top + span))).all() else picture
    kernel = rng.choice([Image.Resampling.LANCZOS, Image.Resampling.BICUBIC, Image.Resampling.HAMMING])
    return np.array(picture.crop((left, top, left + span, top + span)).resize((side, side), kernel))


def undulation(side: int, knots: int, rng: np.random.Generator) -> np.ndarray:
    coarse = Image.fromarray(rng.standard_normal((knots, knots), "f4"))
    return np.asarray(coarse.resize((side, side), Image.Resampling.BICUBIC))


def _outline(side: int, rng: np.random.Generator) -> np.ndarray:
    """A disc, a box, a triangle, a blot, a few strands, a grating or a word."""
    canvas, kind = Image.new("L", (side, side)), rng.integers(8)
    draw, margin = ImageDraw.Draw(canvas), side * rng.uniform(0.15, 0.47)
    if kind < 3:
        (draw.ellipse, draw.rectangle, draw.rectangle)[kind]([0.15 * side, margin, 0.85 * side, side - margin], 255)
    elif kind == 3:
        draw.polygon(rng.uniform(0, side, 6).tolist(), 255)
    elif kind == 4:
        radius = np.hypot(*(np.indices((side, side)) / side - 0.5))
        return (radius + 0.06 * undulation(side, rng.integers(3, 12), rng) < 0.3).astype("f4")
    elif kind == 5:
        along, width = np.linspace(-1, 1, 40), int(rng.integers(1, 8))
        for _ in range(rng.integers(1, 4)):
            across = np.polyval(rng.normal(0, 0.15, 4) * [rng.integers(2), rng.integers(2), 1, 1], along)
            draw.line(((np.column_stack([along, across]) + 1) * side / 2).ravel().tolist(), 255, width, "curve")
    elif kind == 6:
        pitch, filled = rng.uniform(10, 50, 2), rng.uniform(0.25, 1.2, 2)
        rows, columns = (np.arange(side) % each < share * each for each, share in zip(pitch, filled))
        bars = np.outer(rows, columns) ^ (rng.random() < 0.5)
        canvas.paste(
            Image.fromarray(bars.astype("u1") * 255).crop((0, 0, int(0.7 * side), side // 2)), (side // 7,) * 2
        )
    else:
        word = "".join(rng.choice(list(string.ascii_letters + string.digits), 5))
        draw.text((side / 2, side / 2), word, 255, ImageFont.load_default(np.clip(side / 4, 14, 70)), "mm")
    angle = rng.uniform(0, 360) if rng.random() < 0.6 else 90 * rng.integers(2) + rng.normal(0, 3)
    return np.asarray(canvas.rotate(angle, Image.Resampling.BILINEAR), "f4") / 255


def _surface(side: int, textures: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """A shaded grey, plain or with a photograph's texture or bent stripes."""
    surface, kind = rng.uniform(10, 245) + rng.exponential(12) * undulation(side, rng.integers(2, 5), rng), rng.random()
    if kind < 0.5:
        texture = textures[rng.integers(len(textures))]
        top, left = rng.integers(len(texture) - side + 1, size=2)
        piece = texture[top : top + side, left : left + side]
        return surface + rng.uniform(0.1, 0.9) * (piece - piece.mean())
    if kind < 0.68:
        angle, (rows, columns) = rng.uniform(0, np.pi), np.indices((side, side), "f4")
        along = rows * np.cos(angle) + columns * np.sin(angle) + side * rng.exponential(0.04) * undulation(side, 3, rng)
        wave = np.sin(2 * np.pi * along / np.exp(rng.uniform(np.log(5.5), np.log(32)))) + rng.normal(0, 0.3)
        return surface + rng.uniform(5, 45) * np.tanh(rng.uniform(1, 4) * wave)
    return surface


def drawn(pictures: list[Image.Image], rng: np.random.Generator) -> np.ndarray:
    """Shapes that hide each other, the far ones out of focus, drawn at twice the size."""
    side = 2 * SIDE
    textures = [_view(pictures, side, rng) for _ in range(4)]
    canvas = np.pad(textures[0], side // 2)
    for _ in range(rng.integers(15, 90)):
        size = int(24 / np.sqrt(rng.uniform(0.0625, 1) ** 2 * rng.uniform(0.0625, 1)).clip(24 / side))
        top, left = rng.integers(side // 2 - size // 2, 3 * side // 2 - size // 2, 2)
        outline, behind = _outline(size, rng), canvas[top : top + size, left : left + size]
        if rng.random() < 0.25:  # its shadow
            behind *= 1 - 0.6 * ndimage.gaussian_filter(np.roll(outline, rng.integers(-6, 7, 2), (0, 1)), 2)
        outline = ndimage.gaussian_filter(outline, rng.uniform(1, 3)) if rng.random() < 0.15 else outline
        behind += outline * (_surface(size, textures, rng) - behind)
    scene = ndimage.gaussian_filter(canvas[side // 2 : -side // 2, side // 2 : -side // 2], rng.uniform(0.3, 1.4))
    return np.asarray(Image.fromarray(scene).resize((SIDE, SIDE), Image.Resampling.LANCZOS))


def _field(rng: np.random.Generator) -> np.ndarray:
    """Like terrain, weather or sky: a fractal of any roughness, perhaps with ridges, blur or stars."""
    frequency = np.hypot(np.fft.fftfreq(2 * SIDE)[:, None], np.fft.rfftfreq(2 * SIDE))

    def fractal(power: float) -> np.ndarray:
        waves = np.fft.rfft2(rng.standard_normal((2 * SIDE, 2 * SIDE))) / np.hypot(frequency, 0.01) ** power
        values = np.fft.irfft2(waves)[:SIDE, :SIDE]
        return (values - values.mean()) / values.std()

    field = fractal(rng.uniform(1.3, 2.8))
    if rng.random() < 0.4:
        field += rng.uniform(0.5, 3) * np.abs(fractal(rng.uniform(2.2, 3.2)))
    if rng.random() < 0.2:
        stars = (rng.random(field.shape) < 0.002) * rng.exponential(15, field.shape)
        field += ndimage.gaussian_filter(stars, rng.uniform(0.8, 2))
    field = ndimage.gaussian_filter(field, np.exp(rng.uniform(-1, 2)))
    return (rng.uniform(15, 60) * field / field.std()).astype("f4")


def scene(root: Path, rng: np.random.Generator) -> np.ndarray:
    """Over half are photographs. Lens, tone curve and grain vary."""
    pictures, kind = photographs(root), rng.random()
    if kind < 0.12:
        return _field(rng)
    if kind < 0.4:
        image = drawn(pictures, rng)
    else:
        while np.diff(image := _view(pictures, SIDE, rng)).std() < LEAST_DETAIL * rng.uniform(1, 4):
            pass
        image += rng.uniform(-0.8, 0.4) * (image - ndimage.gaussian_filter(image, 0.9))
    image = ndimage.gaussian_filter(image, rng.uniform(0.8, 2.5)) if rng.random() < 0.06 else image
    image = 255 * (image.clip(0, 255) / 255) ** np.exp(rng.normal(0, 0.2))
    return np.round(image + rng.normal(0, rng.exponential(1.3), image.shape)).astype("f4")
