"""Sheets of drawn damage. A sheet says how far each pixel is covered, from 0 to 1."""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from network.scenes import undulation

SHEET = 320  # pixels in the side of a sheet
FINE = 3  # Marks are drawn this many times as large, and then reduced.

Rng = np.random.Generator
Pen = ImageDraw.ImageDraw


def between(low: float, high: float, rng: Rng) -> float:
    """A number whose logarithm is uniform."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _wave(count: int, length: float, rng: Rng) -> np.ndarray:
    """A smooth random curve of unit deviation, which changes over about `length` samples."""
    return ndimage.gaussian_filter1d(rng.standard_normal(count), length, mode="wrap") * np.sqrt(3.5 * length)


def _somewhere(rng: Rng) -> complex:
    return complex(*rng.uniform(0, SHEET, 2))


def _stroke(pen: Pen, path: np.ndarray, widths: np.ndarray, strengths: np.ndarray) -> None:
    for point, width, strength in zip(FINE * path, FINE * widths, np.clip(255 * strengths, 0, 255)):
        pen.circle((point.real, point.imag), max(width / 2 - 0.4, 0.3), int(strength))


def _patch(pen: Pen, centre: complex, radius: float, raggedness: float, strength: float, rng: Rng) -> None:
    angles = np.linspace(0, 2 * np.pi, 32)
    waves = (rng.normal(0, raggedness / k) * np.cos(k * angles + rng.uniform(0, 7)) for k in (2, 2, 3, 4, 5, 7, 9))
    outline = FINE * (centre + radius * np.exp(sum(waves) + 1j * angles))
    pen.polygon(np.column_stack([outline.real, outline.imag]).ravel().tolist(), int(255 * strength))


def _fibre(pen: Pen, length: float, width: float, strength: float, rng: Rng) -> None:
    count, stiffness = int(2 * length) + 2, between(2, 25, rng)
    kinks = (rng.random(count) < rng.uniform(0, 0.04)) * rng.normal(0, 0.9, count)
    heading = rng.uniform(0, 7) + np.cumsum(_wave(count, stiffness, rng) * between(0.01, 0.1, rng) + kinks)
    widths = width * np.exp(_wave(count, 4, rng) * rng.uniform(0, 0.35))
    strengths = strength * np.exp(_wave(count, 6, rng) * rng.uniform(0, 0.35))
    _stroke(pen, _somewhere(rng) + np.cumsum(np.exp(1j * heading)) / 2, widths, strengths)


def dust(pen: Pen, rng: Rng) -> None:
    """Specks, crumbs and hairs of about one size."""
    size, hairs, faintest = between(0.55, 3.2, rng), rng.uniform(0.05, 0.45), between(0.15, 0.9, rng)
    for _ in range(int(between(14, 420, rng) / size) + 2):
        kind, strength = rng.random(), rng.uniform(faintest, 1)
        if kind < hairs:
            length = np.clip(rng.lognormal(3, 0.7) * np.sqrt(size), 6, 160)
            _fibre(pen, length, size * rng.lognormal(0.25, 0.3), strength, rng)
        elif kind < hairs + 0.2:
            _fibre(pen, size * rng.uniform(2, 8), size * rng.lognormal(0.6, 0.3), strength, rng)
        else:
            _patch(
                pen, _somewhere(rng), min(size * rng.lognormal(0.3, 0.45), 9), between(0.02, 0.4, rng), strength, rng
            )


def lint(pen: Pen, rng: Rng) -> None:
    """The coarse and nearly opaque dirt of a film that nobody has cleaned."""
    size, hairs, faintest = between(1.2, 3.6, rng), rng.uniform(0.1, 0.45), rng.uniform(0.45, 0.95)
    for _ in range(int(between(90, 450, rng) / size)):
        strength = rng.uniform(faintest, 1)
        if rng.random() < hairs:
            _fibre(pen, size * between(3, 35, rng), size * rng.lognormal(0.25, 0.25), strength, rng)
        else:
            radius = min(size * rng.lognormal(0.1, 0.4), 9)
            _patch(pen, _somewhere(rng), radius, between(0.01, 0.4, rng), strength, rng)


def blots(pen: Pen, rng: Rng) -> None:
    """Flakes of lost emulsion and stains, each with a spray of crumbs about it."""
    for _ in range(rng.integers(3, 12)):
        centre, radius, strength = _somewhere(rng), between(3, 15, rng), rng.uniform(0.4, 1)
        _patch(pen, centre, radius, rng.uniform(0.25, 0.6), strength, rng)
        for _ in range(rng.integers(12)):
            crumb = centre + radius * complex(*rng.normal(0, 1.1, 2))
            _patch(pen, crumb, between(0.5, 2.5, rng), 0.4, strength * rng.uniform(0.4, 1), rng)


def scratches(pen: Pen, rng: Rng) -> None:
    """Thin straight lines. Most follow the way in which the film was pulled, and fade in and out."""
    way, scatter = rng.normal(0, 0.008), 0.004 if rng.random() < 0.8 else rng.choice([0.1, 2])
    usual_length, usual_width = between(10, 900, rng), between(0.7, 3.2, rng)
    for _ in range(int(between(1.5, 10, rng) * (SHEET / min(usual_length, SHEET)) ** 0.8) + 1):
        count = int(2 * min(usual_length * rng.lognormal(0, 0.6), 2 * SHEET)) + 8
        along = np.linspace(-0.25, 0.25, count) * count
        wobble = _wave(count, 40, rng) * rng.exponential(0.2)
        path = _somewhere(rng) + (along + 1j * wobble) * np.exp(1j * rng.normal(way, scatter))
        fading = np.exp(_wave(count, between(3, 60, rng), rng) * rng.uniform(0.05, 0.5))
        strengths = rng.uniform(0.35, 1) * fading * np.sin(np.linspace(0.1, 3, count)) ** 0.4
        _stroke(pen, path, np.full(count, usual_width * rng.lognormal(0, 0.2)), strengths)


def _crack(pen: Pen, start: complex, way: float, length: float, width: float, rng: Rng) -> None:
    count = int(2 * length) + 8
    heading = way + _wave(count, 80, rng) * rng.uniform(0, 0.25) + _wave(count, 3, rng) * rng.uniform(0.1, 0.5)
    path = start + np.cumsum(np.exp(1j * heading)) / 2
    swell = _wave(count, 30, rng) * rng.uniform(0.15, 0.45) + _wave(count, 2, rng) * rng.uniform(0.1, 0.3)
    widths = width * np.exp(swell) * np.linspace(1, rng.uniform(0.2, 1), count)
    _stroke(pen, path, widths, rng.uniform(0.75, 1.15) * np.exp(_wave(count, 5, rng) * rng.uniform(0, 0.25)))
    for at in rng.integers(count, size=rng.poisson(length / 25) if width > 2 else 0):
        branch = rng.choice([between(3, 14, rng), between(10, 100, rng)], p=[0.85, 0.15])
        _crack(pen, path[at], way + rng.normal(0, 0.8), branch, min(width / 2, between(0.7, 2, rng)), rng)


def creases(pen: Pen, rng: Rng) -> None:
    """Ragged cracks with side branches, where a print was folded."""
    for _ in range(rng.integers(2, 7)):
        way = rng.uniform(0, 7) if rng.random() < 0.7 else np.pi / 2 * rng.integers(4)
        length = between(40, 500, rng)
        _crack(pen, _somewhere(rng) - length / 2 * np.exp(1j * way), way, length, between(1.3, 10, rng), rng)


def folds(pen: Pen, rng: Rng) -> None:
    """Nearly straight creases. The emulsion has broken off in places, and between those the line is faint."""
    for _ in range(rng.integers(3, 7)):
        count, way = int(2 * between(90, 500, rng)), rng.uniform(0, 7) if rng.random() < 0.6 else rng.normal(0, 0.03)
        along = np.linspace(-0.25, 0.25, count) * count
        wobble = _wave(count, 60, rng) * rng.uniform(0, 1.5) + _wave(count, 4, rng) * rng.uniform(0.1, 0.5)
        path = _somewhere(rng) + (along + 1j * wobble) * np.exp(1j * way)
        broken = _wave(count, between(6, 30, rng), rng) + 0.5 * _wave(count, 2, rng)
        widths = between(1.3, 4.5, rng) * np.exp(rng.uniform(0.12, 0.35) * broken)
        _stroke(pen, path, widths, (rng.uniform(0.45, 1.1) * np.exp(rng.uniform(0.2, 0.5) * broken)).clip(0.15))


def grit(pen: Pen, rng: Rng) -> None:
    """Dust of only a pixel or two, as on a scan of a whole negative."""
    size = between(0.55, 1.1, rng)
    for _ in range(int(between(40, 400, rng))):
        _patch(pen, _somewhere(rng), size * rng.lognormal(0, 0.3), rng.uniform(0.1, 0.5), rng.uniform(0.4, 1), rng)


def soft_spots(pen: Pen, rng: Rng) -> None:
    """The shadows of dirt on a sensor. They are blurred later, as they lie out of focus."""
    radius = between(2, 12, rng)
    for _ in range(int(between(25, 140, rng) / radius) + 2):
        _patch(pen, _somewhere(rng), radius * rng.lognormal(0, 0.2), 0.08, rng.uniform(0.4, 1), rng)


def sheet(kind: Callable[[Pen, Rng], None], rng: Rng) -> np.ndarray:
    """A sheet of one kind of damage."""
    canvas = Image.new("L", (FINE * SHEET, FINE * SHEET))
    kind(ImageDraw.Draw(canvas), rng)
    cover = np.asarray(canvas.reduce(FINE), "f4") / 255
    if kind is soft_spots:
        return ndimage.gaussian_filter(cover, between(1.2, 4, rng))
    mottling = rng.exponential(0.06 if kind in (dust, grit, lint, scratches) else 0.2)
    return cover * (1 - mottling * np.abs(undulation(SHEET, SHEET // rng.integers(2, 6), rng))).clip(0.15, 1)


def sensor_faults(side: int, rng: Rng) -> np.ndarray:
    """Hot and dead pixels, cosmic rays and stretches of a row, from -1 to 1. No lens has blurred them."""
    canvas = Image.new("F", (side, side))
    pen, present = ImageDraw.Draw(canvas), rng.random(4) < [0.65, 0.25, 0.5, 0.25]
    hot, dead, rays, rows = present * [int(between(1, most, rng) + 0.5) for most in (50, 15, 12, 2)]
    for sign in [1] * hot + [-1] * dead:
        pen.point(rng.integers(side, size=2).tolist(), sign * between(0.2, 1, rng))
    for start in rng.uniform(0, side, (rays, 2)):
        end = start + rng.normal(0, between(1, 9, rng), 2)
        pen.line([*start, *end], between(0.3, 1, rng), 1 + int(rng.random() < 0.15))
    for x, y in rng.integers(side, size=(rows, 2)):
        reach = between(4, side, rng)
        pen.line([x - reach, y, x + reach, y], rng.choice([-1, 1]) * between(0.2, 1, rng))
    unevenness = np.exp(rng.uniform(0, 0.4) * rng.standard_normal((side, side), "f4"))
    return np.rot90(np.asarray(canvas) * unevenness, rng.integers(2))
