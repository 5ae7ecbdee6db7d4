"""Scans to learn from: views of clean pictures, under dust and hairs that are drawn here."""

import functools
import io
import string
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from network import faces
from network.scenes import drawn, photographs, undulation

SIDE, SHEET = 96, 384  # pixels in the side of a scan, and of a sheet of damage


def _print(rng: np.random.Generator) -> Image.Image:
    page, size = Image.new("RGB", (384, 384), tuple(rng.integers(170, 256, 3))), rng.uniform(12, 50)
    letters = list(string.ascii_letters + string.digits + ".,:;' " * 3)
    text = "\n".join("".join(rng.choice(letters, 60)) for _ in range(30))
    ImageDraw.Draw(page).text((0, 0), text, tuple(rng.integers(0, 90, 3)), ImageFont.load_default(size))
    return page.point(lambda value: 255 - value) if rng.random() < 0.25 else page


def _tinted(grey: np.ndarray, rng: np.random.Generator) -> Image.Image:
    """Each grey gets some colour."""
    tints = np.stack([np.interp(grey, np.linspace(0, 255, 7), rng.normal(0, 18, 7)) for _ in range(3)], -1)
    return Image.fromarray((grey[..., None] + tints).clip(0, 255).astype("u1"))


@functools.cache
def _shelves(root: Path, portraits: float) -> list[tuple[float, list[Image.Image]]]:
    """Kinds of pictures, each with its share. All but the first hold much that looks like damage and is none."""
    rng = np.random.default_rng(0)
    astronaut, stars = (Image.fromarray(each()) for each in (skimage.data.astronaut, skimage.data.hubble_deep_field))
    soft = [each.resize((184, 224), Image.Resampling.BICUBIC) for each in faces.photographed()]
    return [
        (0.70, [*photographs(root, "RGB"), *[astronaut] * 3]),
        (0.14, [_tinted(drawn(photographs(root), rng), rng) for _ in range(150)]),
        (0.09, [*soft, *[astronaut.crop((140, 40, 310, 210))] * (len(soft) // 8)]),
        (0.04, [_print(rng) for _ in range(40)]),
        (0.03, [stars]),
        (portraits / 2, [faces.sharpened(each, rng) for each in 2 * faces.photographed()]),
        (portraits / 2, [faces.drawn_features(rng) for _ in range(250)]),
    ]


def _view(root: Path, portraits: float, zoom: float, rng: np.random.Generator) -> np.ndarray:
    """Of two squares of some picture the busier one, in 0..1. At a high `zoom` it may be enlarged."""
    shares, shelves = zip(*_shelves(root, portraits))
    shelf = shelves[rng.choice(len(shelves), p=np.divide(shares, sum(shares)))]
    picture, views = shelf[rng.integers(len(shelf))], []
    reach = min(picture.size)
    span = min(SIDE / zoom * np.exp(rng.uniform(-0.15, np.log(max(reach / SIDE / 1.7, 1.3)))), reach)
    for _ in range(2):
        left, top = (rng.uniform(0, length - span) for length in picture.size)
        kernel = rng.choice([Image.Resampling.LANCZOS, Image.Resampling.BICUBIC, Image.Resampling.HAMMING])
        views.append(np.asarray(picture.resize((SIDE, SIDE), kernel, (left, top, left + span, top + span)), "f4") / 255)
    return max(views, key=lambda view: np.diff(view[::4, :, 1]).std())


def _developed(view: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With another lens, palette and exposure."""
    view = np.rot90(view[:: rng.choice([1, -1])], rng.integers(4))
    view = view + rng.uniform(-0.6, 0.9) * (view - ndimage.gaussian_filter(view, (0.9, 0.9, 0)))
    view = view[..., rng.permutation(3)] if rng.random() < 0.4 else view
    grey = view.mean(-1, keepdims=True)
    view = grey + (view - grey) * (0 if rng.random() < 0.35 else rng.uniform(0.3, 1.5))
    view = 1 - view if rng.random() < 0.06 else view
    view = view.mean() + (view - view.mean()) * np.exp(rng.normal(0.05, 0.25))
    return view.clip(0, 1) ** np.exp(rng.normal(0, 0.3))


def _outline(rng: np.random.Generator, zoom: float, hairs: float) -> np.ndarray:
    """A hair, a crumb or a round speck: the share of each pixel that it covers. It is drawn three times as large."""
    kind, scale = rng.random(), 3 * zoom
    if kind < 0.65 - hairs:
        angles, radius = np.linspace(0, 2 * np.pi, 24), scale * np.clip(rng.lognormal(0.6, 0.45), 0.7, 7)
        ragged = np.exp(sum(rng.normal(0, 0.16 / k) * np.cos(k * angles + rng.uniform(0, 7)) for k in (2, 2, 3, 4, 5)))
        path, widths = radius * ragged * np.exp(1j * angles), None
    else:
        length = rng.uniform(2, 9) if kind < 1 - hairs else np.clip(rng.lognormal(3.2, 0.7), 8, 160)
        count = int(2 * length)
        bend = ndimage.gaussian_filter1d(rng.standard_normal(count), stiffness := rng.uniform(2, 16))
        kinks = (rng.random(count) < rng.uniform(0, 0.04)) * rng.normal(0, 0.9, count)
        heading = rng.uniform(0, 7) + np.cumsum(bend * np.sqrt(stiffness) * rng.uniform(0.03, 0.16) + kinks)
        path = np.cumsum(np.exp(1j * heading)) * scale / 2
        swell = ndimage.gaussian_filter1d(rng.standard_normal(count), 4) * rng.uniform(0, 1.3)
        widths = scale * np.clip(rng.lognormal(0.85, 0.35) * np.exp(swell), 0.8, 7)
    points = np.column_stack([path.real, path.imag])
    points += 8 * scale - points.min(0)
    canvas = Image.new("L", tuple(int(each + 8 * scale) for each in points.max(0)))
    draw = ImageDraw.Draw(canvas)
    if widths is None:
        draw.polygon(points.ravel().tolist(), 255)
    for point, width in zip(points, [] if widths is None else widths):
        draw.circle(point.tolist(), width / 2, 255)
    return np.asarray(canvas.reduce(3), "f4") / 255


def sheet(rng: np.random.Generator, zoom: float) -> np.ndarray:
    """How far damage hides each pixel of a sheet, in 0..1."""
    cover, hairs, faintest = np.zeros((SHEET, SHEET), "f4"), rng.uniform(0.05, 0.45), rng.uniform(0.25, 0.8)
    for _ in range(int(rng.uniform(40, 220) / zoom**1.7) + 1):
        outline = _outline(rng, zoom, hairs)[:SHEET, :SHEET]
        top, left = rng.integers(np.subtract(SHEET + 1, outline.shape))
        under = cover[top:, left:][: len(outline), : outline.shape[1]]
        np.maximum(under, outline * rng.uniform(faintest, 1), out=under)
    cover *= (1 - rng.exponential(0.04) * np.abs(undulation(SHEET, int(SHEET / 5 / zoom), rng))).clip(0.5, 1)
    return ndimage.gaussian_filter(cover, zoom * np.clip(rng.lognormal(-0.8, 0.45), 0.2, 1.2))


def _scanned(picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With noise or grain, in eight bits, and sometimes compressed."""
    grey = np.ptp(picture[::8, ::8], axis=-1).max() < 0.01
    noise = rng.standard_normal((SIDE, SIDE, 1 if grey or rng.random() < 0.4 else 3), "f4")
    if rng.random() < 0.35:
        noise = ndimage.gaussian_filter(noise, (*[rng.uniform(0.5, 1.5)] * 2, 0))
    levels = (255 * picture + rng.exponential(3) * noise / noise.std()).clip(0, 255).round().astype("u1")
    if rng.random() < 0.12:
        Image.fromarray(levels).save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(70, 96)))
        levels = np.asarray(Image.open(file))
    return levels / np.float32(255)


def scan(
    root: Path, portraits: float, zoom: float, cover: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """A scan and its clean picture, each (SIDE, SIDE, 3), and the cover by light and by dark damage (SIDE, SIDE, 2)."""
    clean = _developed(_view(root, portraits, zoom if rng.random() < 0.88 else rng.uniform(2, 4), rng), rng)
    picture, covers, grey = clean, np.zeros((SIDE, SIDE, 2), "f4"), np.ptp(clean, axis=-1).max() < 0.01
    for tone in [(), (0,), (1,), (0, 1)][rng.choice(4, p=[0.1, 0.39, 0.39, 0.12])]:
        top, left = rng.integers(SHEET - SIDE + 1, size=2)
        covers[..., tone] = np.rot90(cover[top:, left:][:SIDE, :SIDE], rng.integers(4))
        colour = abs(1 - tone - min(rng.exponential(0.06), 0.25)) + rng.normal(
            0, 0 if grey else rng.exponential(0.012), 3
        )
        picture = picture + covers[..., tone, None] * (colour.astype("f4") - picture)
    if rng.random() < 0.2:  # faded, or toned
        black, white = rng.uniform(0, 0.15) + rng.normal(0, 0.02, 3), rng.uniform(0.6, 1) + rng.normal(0, 0.04, 3)
        picture, clean = (black + each * (white - black) for each in (picture, clean))
    return _scanned(picture, rng), clean, covers
