"""Scans to learn from: views of clean pictures, under drawn damage, through a scanner."""

import functools
import io
from collections.abc import Callable
from pathlib import Path

import matplotlib.cbook
import numpy as np
import skimage.data
from PIL import Image

from network import faces, lookalikes, marks
from network.alarms import Alarm, false_alarms
from network.albums import album
from network.marks import Rng, between
from network.scenes import drawn, photographs
from recon.damage.odds import HEADROOM
from recon.model.filters import blur

SIDE = 96  # pixels in the side of a scan

# For each kind of damage: the chance that a damaged scan has it, and the number of sheets that are drawn.
KINDS = {
    marks.dust: (0.65, 800),
    marks.lint: (0.4, 400),
    marks.scratches: (0.33, 400),
    marks.creases: (0.14, 200),
    marks.folds: (0.22, 300),
    marks.grit: (0.2, 100),
    marks.blots: (0.04, 100),
    marks.soft_spots: (0.27, 200),
}
ALARMS = 0.28  # This share of the photographic scans shows a place where the network has raised a false alarm.


def _tinted(grey: np.ndarray, rng: Rng) -> Image.Image:
    """Each grey gets some colour."""
    tints = np.stack([np.interp(grey, np.linspace(0, 255, 7), rng.normal(0, 18, 7)) for _ in range(3)], -1)
    return Image.fromarray((grey[..., None] + tints).clip(0, 255).astype("u1"))


_album = functools.cache(album)


@functools.cache
def _alarms(root: Path) -> tuple[list[Alarm], np.ndarray]:
    """The false alarms, and the chance with which each is shown."""
    alarms = false_alarms(_album(root))
    weights = np.array([each.weight for each in alarms])
    return alarms, weights / weights.sum()


@functools.cache
def _shelves(root: Path) -> list[tuple[float, list[Image.Image]]]:
    """Kinds of pictures, each with its share. Most hold much that looks like damage and is none."""
    rng, photos = np.random.default_rng(0), _album(root)
    astronaut = Image.fromarray(skimage.data.astronaut())
    admiral = Image.open(matplotlib.cbook.get_sample_data("grace_hopper.jpg"))
    people = [astronaut, admiral, astronaut.crop((140, 40, 310, 210)), admiral.crop((130, 100, 400, 370))]
    grounds = [lookalikes.ground(rng) for _ in range(150)]
    return [
        (0.47, photos),
        (0.05, people),
        (0.07, [each.resize((184, 224), Image.Resampling.BICUBIC) for each in faces.photographed()]),
        (0.04, [faces.sharpened(each, rng) for each in 2 * faces.photographed()]),
        (0.05, [faces.drawn_features(rng) for _ in range(250)]),
        (0.05, [_tinted(drawn(photographs(root), rng), rng) for _ in range(120)]),
        (0.18, [lookalikes.furnished(each, rng) for each in 4 * grounds + photos]),
        (0.07, grounds),
        (0.02, [Image.fromarray(skimage.data.hubble_deep_field())]),
    ]


@functools.cache
def _sheets() -> dict:
    rng = np.random.default_rng(0)
    return {kind: [marks.sheet(kind, rng).astype("f2") for _ in range(count)] for kind, (_, count) in KINDS.items()}


def _view(root: Path, rng: Rng) -> np.ndarray:
    """A square (3, SIDE, SIDE) of some picture at some scale, from 0 to 1."""
    shares, shelves = zip(*_shelves(root))
    shelf = shelves[rng.choice(len(shelves), p=shares)]
    picture = shelf[rng.integers(len(shelf))]
    reach = min(picture.size)
    span = SIDE * (between(0.3, 1, rng) if rng.random() < 0.25 else between(0.9, max(reach / SIDE / 1.7, 1.4), rng))
    span = min(span, reach)
    left, top = (rng.uniform(0, length - span) for length in picture.size)
    kernel = rng.choice([Image.Resampling.LANCZOS, Image.Resampling.BICUBIC, Image.Resampling.HAMMING])
    view = picture.resize((SIDE, SIDE), kernel, (left, top, left + span, top + span))
    return np.moveaxis(np.asarray(view, "f4"), 2, 0) / 255


def _view_of_an_alarm(root: Path, rng: Rng) -> np.ndarray:
    """A square about a false alarm, at about the scale at which it was raised."""
    alarms, chances = _alarms(root)
    alarm = alarms[rng.choice(len(alarms), p=chances)]
    picture = _album(root)[alarm.picture]
    span = min(round(SIDE * alarm.reduction * (between(0.7, 1.6, rng) if rng.random() < 0.6 else 1)), *picture.size)
    corner = np.array([alarm.x, alarm.y]) - span * rng.uniform(0.2, 0.8, 2)
    left, top = corner.clip(0, np.subtract(picture.size, span)).astype(int).tolist()
    view = picture.resize((SIDE, SIDE), Image.Resampling.LANCZOS, (left, top, left + span, top + span))
    return np.moveaxis(np.asarray(view, "f4"), 2, 0) / 255


def _developed(view: np.ndarray, grey: bool, rng: Rng) -> np.ndarray:
    """The view with another lens, palette and exposure."""
    view = np.rot90(view[..., :: rng.choice([1, -1])], rng.integers(4) * rng.integers(2), (1, 2))
    view = view + rng.uniform(-0.9, 0.8) * (view - blur(view, 0.9))
    view = view[rng.permutation(3)] if rng.random() < 0.4 else view
    view = view.mean(0) + (view - view.mean(0)) * (0 if grey else rng.uniform(0.3, 1.5))
    view = 1 - view if rng.random() < 0.05 else view
    view = view.mean() + (view - view.mean()) * between(0.6, 1.7, rng)
    return view.clip(0, 1) ** between(0.6, 1.6, rng)


def _cover(kind: Callable, rng: Rng) -> np.ndarray:
    """How far one kind of damage hides each pixel of a scan, from 0 to 1."""
    sheets, (top, left) = _sheets()[kind], rng.integers(marks.SHEET - SIDE + 1, size=2)
    cover = sheets[rng.integers(len(sheets))][top : top + SIDE, left : left + SIDE].astype("f4")
    return blur(np.rot90(cover, rng.integers(4)), np.clip(rng.lognormal(-0.65, 0.5), 0.2, 1.8)).clip(0, 1)


def _damaged(picture: np.ndarray, grey: bool, rng: Rng) -> np.ndarray:
    """The picture under one or more kinds of damage, each of which is light, dark or in one colour."""
    mostly_light = rng.random() < 0.58
    for kind in 2 * list(KINDS):
        if rng.random() > KINDS[kind][0] * 0.6:
            continue
        cover = _cover(kind, rng)
        if kind is marks.soft_spots:
            picture = picture * (1 - between(0.04, 0.3, rng) * cover)
            continue
        is_crack = kind in (marks.creases, marks.folds)
        light = rng.random() < (0.96 if is_crack else 0.8 if mostly_light else 0.2)
        colour = abs(light - min(rng.exponential(0.06), 0.25)) + rng.normal(0, 0 if grey else 0.015, (3, 1, 1))
        faintest = {marks.scratches: 0.05, marks.creases: 0.5, marks.folds: 0.7, marks.lint: 0.8}.get(kind, 0.12)
        strength = 1 if rng.random() < (0.15 if kind is marks.scratches else 0.5) else between(faintest, 1, rng)
        if not grey and not is_crack and kind is not marks.lint and rng.random() < 0.25:
            strength = strength * rng.permutation([1, rng.random() ** 3, rng.random() ** 6])[:, None, None]
        if is_crack and rng.random() < 0.3:  # The lifted edge casts a shadow.
            picture = picture * (1 - rng.uniform(0.2, 0.7) * np.roll(cover, rng.integers(-2, 3, 2), (0, 1)))
        picture = picture + (strength * cover * (colour - picture)).astype("f4")
    return picture


def _grain(grey: bool, rng: Rng) -> np.ndarray:
    noise = rng.standard_normal((3, SIDE, SIDE), "f4")
    noise = noise[0] + noise * (0 if grey or rng.random() < 0.3 else between(0.3, 5, rng))
    noise = blur(noise, between(0.4, 1.6, rng)) if rng.random() < 0.55 else noise
    return noise * (between(0.5, 17, rng) / 255 / noise.std())


def _stored(picture: np.ndarray, rng: Rng) -> np.ndarray:
    """The picture in eight bits, and often compressed."""
    levels = np.moveaxis((255 * picture).clip(0, 255).round().astype("u1"), 0, 2)
    if rng.random() < 0.35:
        Image.fromarray(levels).save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(55, 97)))
        levels = np.asarray(Image.open(file))
    return np.moveaxis(levels, 2, 0) / np.float32(255)


def _with_blurred_colours(pictures: np.ndarray, rng: Rng) -> np.ndarray:
    """Video and JPEG keep colours at a lower resolution, so a mark's colour bleeds beyond its outline."""
    grey = pictures.mean(-3, keepdims=True)
    return grey + blur(pictures - grey, between(0.7, 2, rng))


def _photograph(root: Path, rng: Rng) -> np.ndarray:
    grey, is_alarm = rng.random() < 0.4, rng.random() < ALARMS
    clean = _developed((_view_of_an_alarm if is_alarm else _view)(root, rng), grey, rng)
    if grey and rng.random() < 0.3:  # The print is sepia, but the paper under a crack is white.
        clean = clean ** (1 + rng.uniform(0.1, 0.4) * np.array([-1, 0, 1.3], "f4"))[:, None, None]
    if rng.random() < (0.1 if is_alarm else 0.4):  # The camera's lens has blurred the picture, but not the damage.
        clean = blur(clean, between(0.5, 1.5, rng))
    both = np.stack([clean, clean if rng.random() < (0.35 if is_alarm else 0.1) else _damaged(clean, grey, rng)])
    both = _with_blurred_colours(both, rng) if rng.random() < 0.3 else both
    if rng.random() < 0.35:  # The print has faded, or is toned.
        tones = rng.normal(0, 0.05, (2, 3, 1, 1)) * rng.integers(2)
        black, white = rng.uniform(0, 0.2) + tones[0], rng.uniform(0.6, 1) + tones[1]
        both = (black + both * (white - black)).astype("f4")
    if rng.random() < 0.2:  # The film has a colour cast.
        both = both * rng.permutation([1, rng.uniform(0.7, 1), rng.uniform(0.4, 1)]).astype("f4")[:, None, None]
    softness, sharpening = between(0.5, 1.6, rng) * (rng.random() < 0.3), rng.uniform(0, 1.5) * (rng.random() < 0.3)
    both = blur(both, softness) if softness else both
    both = both + sharpening * (both - blur(both, between(0.7, 1.8, rng))) if sharpening else both
    shading = 1 + rng.uniform(-1.2, 1.2) * (clean.mean(0) - 0.5)
    noise = _grain(grey, rng) * shading * (rng.random() < (0.5 if is_alarm else 0.85))
    scan = _stored(both[1] + noise, rng)
    if rng.random() < 0.05:
        faults = marks.sensor_faults(SIDE, rng) * between(0.2, 1, rng)
        both[1], scan = (np.clip(each + faults, 0, 1) for each in (both[1], scan))
    return np.stack([*both.clip(0, 1), scan])


def _exposure(rng: Rng) -> np.ndarray:
    """A scientific image, in photons."""
    clean = lookalikes.sources(SIDE, rng)
    faults = marks.sensor_faults(SIDE, rng) * np.sqrt(np.median(clean)) * between(15, 500, rng) * (rng.random() < 0.7)
    faults -= clean * (rng.random(clean.shape) < between(2e-4, 4e-3, rng) * (rng.random() < 0.5))  # Dead pixels.
    # Dust casts shadows here too, or any grainy grey picture of round things would be taken to have none.
    shadows = _cover(marks.lint, rng) * rng.uniform(0.4, 1) * (rng.random() < 0.25)
    damaged = np.maximum(clean * (1 - shadows) + faults, 0)
    planes = np.stack([clean, damaged, rng.poisson(damaged)]).astype("f4")
    return planes[:, None].repeat(3, 1)


def scan(root: Path, rng: Rng) -> np.ndarray:
    """The clean picture, the damaged one, and that with its noise, each (3, SIDE, SIDE).

    They are scaled as a whole scan would be, whose range this view may span or not.
    """
    scientific = rng.random() < 0.12
    pictures = _exposure(rng) if scientific else _photograph(root, rng)
    black, white = np.quantile(pictures[2, :, ::2, ::2], [0.001, 0.999])
    if scientific:
        black, white = black + (white - black) * between(0.5, 4, rng) * np.array([-HEADROOM, 1 + HEADROOM])
    else:
        own = min(1.4 * rng.random(), 1) ** 1.5
        black, white = own * black, own * white + 1 - own
        black, white = black + (white - black) * np.array([-HEADROOM, 1 + HEADROOM])
    return ((pictures - black) / max(white - black, 0.02)).astype("f4")
