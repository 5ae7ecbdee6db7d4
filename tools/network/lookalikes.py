"""Drawn things that look like damage and are none: lettering, wires, twigs, rivets, stars and cells."""

import string
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage, signal

from network.marks import Pen, Rng, between
from network.scenes import undulation

SIDE = 512
FONTS = [
    Path(matplotlib.get_data_path(), "fonts", "ttf", f"{name}.ttf")
    for name in ("DejaVuSans", "DejaVuSans-Bold", "DejaVuSerif", "DejaVuSerif-Italic", "STIXGeneral", "cmr10", "cmmi10")
]


def _lettering(pen: Pen, rng: Rng) -> None:
    letters = list(rng.choice([string.ascii_lowercase * 3 + string.digits + ".,:;'", string.ascii_uppercase + "1.-"]))
    font = ImageFont.truetype(rng.choice(FONTS), size := between(18, 110, rng))
    page = rng.random() < 0.4
    for _ in range(1 if page else rng.integers(4, 12)):
        rows, words = (int(2 * SIDE / size), 20) if page else rng.integers(1, 4, 2)
        lines = (" ".join("".join(rng.choice(letters, rng.integers(1, 8))) for _ in range(words)) for _ in range(rows))
        pen.text((0, 0) if page else tuple(rng.uniform(0, 1.7 * SIDE, 2)), "\n".join(lines), 255, font)


def _form(pen: Pen, rng: Rng) -> None:
    """A printed form or a list, with wide spaces, figures, much punctuation, rows of dots and ruled lines."""
    font = ImageFont.truetype(rng.choice(FONTS), size := between(20, 80, rng))
    alphabets = [list(each) for each in (string.ascii_lowercase + "iijäö", string.digits + ".,", string.ascii_letters)]
    spacing, ruled = size * rng.uniform(1.15, 2.6), rng.uniform(0, 0.5) * rng.integers(2)

    def word() -> str:
        if rng.random() < 0.1:
            return str(rng.choice([". ", ".", "- ", "_"])) * int(rng.integers(1, 12))
        letters = "".join(rng.choice(alphabets[rng.integers(3)], rng.integers(1, 8)))
        return letters + str(rng.choice(["", "", "", *".,.:;!'"])) + " " * int(between(1, 5, rng))

    for top in np.arange(0, 2 * SIDE, spacing):
        pen.text((rng.uniform(-size, 3 * size), top), "".join(word() for _ in range(rng.integers(4, 20))), 255, font)
        if rng.random() < ruled:
            y = top + (size + spacing) / 2
            pen.line(
                [rng.uniform(-SIDE, SIDE / 2), y, 2 * SIDE, y], int(between(50, 255, rng)), int(rng.integers(1, 5))
            )


def _spokes(pen: Pen, rng: Rng) -> None:
    """Wind turbines on their masts, and clocks with their hands and ticks."""
    for _ in range(rng.integers(5, 12)):
        hub, reach, turn = complex(*rng.uniform(0, 2 * SIDE, 2)), between(20, 200, rng), rng.uniform(0, 7)
        width = max(reach * between(0.025, 0.07, rng), 1.3)
        if rng.random() < 0.5:
            arms = [*(reach * np.exp(1j * (turn + np.arange(3) * 2 * np.pi / 3))), reach * rng.uniform(1.5, 4) * 1j]
        else:
            arms = reach * np.array([0.55, 0.8]) * np.exp(1j * rng.uniform(0, 7, 2))
            for tick in reach * np.exp(1j * np.pi / 6 * np.arange(12)):
                inner, outer = hub + 0.87 * tick, hub + tick
                pen.line([inner.real, inner.imag, outer.real, outer.imag], 255, round(width))
            pen.circle((hub.real, hub.imag), 1.1 * reach, None, 255, round(width * rng.uniform(1, 3)))
        for arm in arms:
            across = 1j * arm / abs(arm) * width
            corners = [hub + across, hub + arm + 0.35 * across, hub + arm - 0.35 * across, hub - across]
            pen.polygon([(each.real, each.imag) for each in corners], 255)


def _buttons(pen: Pen, rng: Rng) -> None:
    """Short rows of like discs, which lie far apart along a seam. Some have a rim or holes."""
    for _ in range(rng.integers(7, 14)):
        radius, seam, count = between(3.5, 13, rng), int(rng.uniform(0, 90)), rng.integers(4, 12)
        way = np.exp(1j * (rng.uniform(0, 7) + np.cumsum(rng.normal(0, 0.06, count))))
        points = complex(*rng.uniform(0, 2 * SIDE, 2)) + np.cumsum(way * min(radius * between(3.5, 10, rng), 70))
        pen.line([(each.real, each.imag) for each in points + 2j * radius * way], seam, int(rng.integers(2, 6)))
        middle, inner = int(rng.uniform(100, 255)), rng.uniform(0.2, 0.7)
        for point in points:
            pen.circle((point.real, point.imag), radius, 255)
            pen.circle((point.real, point.imag), inner * radius, middle)


def _wires(pen: Pen, rng: Rng) -> None:
    """Poles with crossbars, and the wires or rigging that hang from them."""
    along = np.linspace(0, 1, 40)
    for _ in range(rng.integers(2, 6)):
        top, width = complex(*rng.uniform(0, 2 * SIDE, 2)), int(between(3, 14, rng))
        pen.line([top.real, top.imag, top.real + rng.normal(0, 20), 2 * SIDE], 255, width)
        for drop in rng.uniform(0, 90, rng.integers(3)):
            pen.line([top.real - 6 * width, top.imag + drop, top.real + 6 * width, top.imag + drop], 255, width // 2)
        way, sag = 2500 * np.exp(1j * rng.choice([rng.normal(0, 0.3), rng.uniform(0, 3)])), rng.exponential(500)
        gauge, spacing = int(between(1.2, 5, rng)), between(8, 50, rng)
        for strand in range(rng.integers(1, 5)):
            for side in (1, -1):
                path = top + 1j * strand * spacing + side * way * along + 1j * sag * along * (1 - along)
                pen.line(np.column_stack([path.real, path.imag]).ravel().tolist(), 255, gauge, "curve")


def _twigs(pen: Pen, rng: Rng) -> None:
    """Branches, grass or stray hairs, which all grow out of something."""

    def grow(start: complex, way: float, width: float) -> None:
        path = start + np.cumsum(np.exp(1j * (way + np.cumsum(rng.normal(0, 0.12, 8))))) * rng.uniform(4, 14)
        points = np.append(start, path)
        pen.line(np.column_stack([points.real, points.imag]).ravel().tolist(), 255, round(width), "curve")
        for _ in range(rng.integers(1, 4) if width > 1.6 else 0):
            grow(path[rng.integers(3, 8)], way + rng.normal(0, 0.6), width * rng.uniform(0.45, 0.8))

    for _ in range(rng.integers(1, 4)):
        centre, radius = complex(*rng.uniform(0, 2 * SIDE, 2)), between(40, 250, rng)
        pen.circle((centre.real, centre.imag), radius, 255)
        thickest = between(1.2, 12, rng)
        for way in rng.uniform(0, 7, int(radius / thickest) + 3):
            grow(centre + 0.95 * radius * np.exp(1j * way), way + rng.normal(0, 0.6), thickest * rng.uniform(0.6, 1))


def _fittings(pen: Pen, rng: Rng) -> None:
    """Aerials, signs, lamps and ornaments: straight bars and knobs on a stem, which stands on a body."""
    for _ in range(rng.integers(4, 10)):
        foot, size = complex(*rng.uniform(0, 2 * SIDE, 2)), between(25, 220, rng)
        up, width = np.exp(1j * rng.normal(-np.pi / 2, 0.15)), max(int(size * between(0.03, 0.14, rng)), 2)
        body = size * between(0.15, 1, rng)
        pen.regular_polygon((foot.real, foot.imag + 0.8 * body, body), int(rng.integers(3, 9)), rng.uniform(0, 90), 255)
        pen.line(
            [foot.real, 2 * SIDE, foot.real, foot.imag, (foot + size * up).real, (foot + size * up).imag], 255, width
        )
        for joint in foot + size * up * rng.uniform(0.2, 1, rng.integers(1, 5)):
            arm = 1j * up * size * between(0.08, 0.5, rng) * np.exp(1j * rng.normal(0, 0.5) * rng.integers(2))
            if rng.random() < 0.3:
                pen.circle((joint.real, joint.imag), width * rng.uniform(0.8, 2), 255)
            else:
                pen.line([(joint - arm).real, (joint - arm).imag, (joint + arm).real, (joint + arm).imag], 255, width)


def _rivets(pen: Pen, rng: Rng) -> None:
    """Rows of like dots or dashes, such as buttons, beads, stitches and lamps."""
    for _ in range(rng.integers(3, 9)):
        radius, dashed, bend = between(2, 9, rng), rng.random() < 0.3, rng.normal(0, 0.06) * rng.integers(2)
        steps = radius * between(2.5, 7, rng) * np.exp(1j * (rng.uniform(0, 7) + bend * np.arange(rng.integers(6, 40))))
        for point, step in zip(complex(*rng.uniform(0, 2 * SIDE, 2)) + np.cumsum(steps), steps):
            if dashed:
                pen.line([point.real, point.imag, (point + step / 2).real, (point + step / 2).imag], 255, int(radius))
            else:
                pen.circle((point.real, point.imag), radius, 255)


def ground(rng: Rng) -> Image.Image:
    """A sky, a wall or anything out of focus."""
    shades = rng.uniform(30, 225) + rng.normal(0, 20, 3)
    for knots in (3, 6, 14, 40):
        shades = shades + rng.exponential(30 / knots) * undulation(SIDE, knots, rng)[..., None] * rng.normal(1, 0.2, 3)
    return Image.fromarray(shades.clip(0, 255).astype("u1"))


def furnished(background: Image.Image, rng: Rng) -> Image.Image:
    """The background with one kind of thin or small things before it."""
    shares = {_lettering: 0.08, _form: 0.2, _wires: 0.14, _twigs: 0.09, _fittings: 0.15, _spokes: 0.13}
    shares |= {_rivets: 0.04, _buttons: 0.17}
    kind = rng.choice(list(shares), p=list(shares.values()))
    outline, picture = Image.new("L", (2 * SIDE, 2 * SIDE)), background.resize((SIDE, SIDE))
    kind(ImageDraw.Draw(outline), rng)
    is_printed = kind is _form and rng.random() < 0.7
    if is_printed:
        picture = Image.blend(picture, Image.new("RGB", picture.size, "white"), min(rng.uniform(0.6, 1.4), 1))
    outline = outline.rotate(rng.normal(0, 15) * rng.integers(2), Image.Resampling.BILINEAR)
    cover = ndimage.gaussian_filter(np.asarray(outline.reduce(2)), rng.uniform(0.1, 0.8))
    is_dark = is_printed or rng.random() < (0.8 if kind in (_wires, _twigs) else 0.5)
    ink = rng.uniform(0, 70) if is_dark else rng.uniform(170, 255)
    shading = rng.exponential(10) * undulation(SIDE, int(between(20, 150, rng)), rng)[..., None]
    paint = (ink + rng.normal(0, 15, 3) + shading).clip(0, 255).astype("u1")
    picture.paste(Image.fromarray(paint), mask=Image.fromarray(cover))
    return picture


def sources(side: int, rng: Rng) -> np.ndarray:
    """The photons expected from stars, beads or cells on a glow, all through one lens."""
    offsets, width = np.arange(-12, 13), between(0.55, 3, rng) if rng.random() < 0.7 else between(0.52, 0.8, rng)
    squares = np.add.outer(offsets**2, (offsets * rng.uniform(0.85, 1.15)) ** 2) / (2 * width**2)
    lens = np.exp(-squares) if rng.random() < 0.5 else (1 + squares / 3) ** -3
    level, count = between(10, 3000, rng), int(between(1, 70, rng))
    points, brightest = np.zeros((side, side)), between(8, 2000, rng)
    peaks = np.sqrt(level) * brightest * rng.random(count) ** rng.uniform(0.5, 6)
    points[tuple(rng.integers(side, size=(2, count)))] = peaks
    if rng.random() < 0.2:
        radius = between(1.5, 8, rng)
        bodies = signal.fftconvolve(points, np.hypot(*np.meshgrid(offsets, offsets)) < radius, "same")
        points = bodies * np.exp(0.3 * undulation(side, side // 4, rng)) / lens.sum()
    glow = np.exp(rng.exponential(0.15) * undulation(side, int(between(2, side / 4, rng)), rng))
    return level * glow + signal.fftconvolve(points, lens, "same").clip(0)
