"""Train the patch mixture that ships as recon/patches/mixture.npy. Seeded; some minutes on two cores.

    apt-get download lomiri-wallpapers-16.04 libjxl-testdata
    for package in *.deb; do dpkg -x "$package" unpacked; done
    python tools/train_patches.py unpacked

The photographs are CC0, CC BY 4.0 or in the public domain: docs/credits.md names their authors.
"""

import sys
from pathlib import Path

import numpy as np
import scipy.linalg
import skimage.data
from network.scenes import SCIKIT_IMAGE, WALLPAPERS
from PIL import Image, ImageDraw

SIDE, COMPONENTS = 12, 128
ROUNDS, BATCH = 70, 60_000
FLOOR = 0.1  # grey levels squared: about the variance of rounding to 8 bits
UNIT = 50.0  # grey levels in one unit of the stored mixture: a photograph's usual standard deviation
OUTPUT = Path(__file__).parents[1] / "recon" / "patches" / "mixture.npy"


def photographs(root: Path) -> list[Image.Image]:
    """Each picture at two sizes, small enough to be sharp and free of JPEG blocks."""
    paths = [next((root / "usr/share/backgrounds").glob(f"{name}_by_*")) for name in WALLPAPERS]
    paths += sorted((root / "usr/share/libjxl-testdata/external/wesaturate/500px").glob("*_srgb8.png"))
    images = [Image.open(path) for path in paths]
    images += [Image.fromarray(getattr(skimage.data, name)()) for name in SCIKIT_IMAGE]
    sizes = [(image.convert("F"), min(width / image.width, 1)) for image in images for width in (800, 360)]
    return [im.resize((round(im.width * by), round(im.height * by)), Image.Resampling.LANCZOS) for im, by in sizes]


def shapes(rng: np.random.Generator) -> Image.Image:
    """Overlapping discs, polygons and lines: the clean edges of made things, which the photographs lack."""
    canvas = Image.new("L", (2048, 2048), 128)
    draw = ImageDraw.Draw(canvas)
    for radius in np.sort(12 / np.sqrt(rng.uniform(0.0005, 1, 1500)))[::-1]:
        centre, grey, kind = rng.uniform(0, 2048, 2), int(rng.integers(256)), rng.integers(4)
        reach = radius * rng.uniform(0.3, 3, 2)
        corners = (centre + 3 * radius * rng.normal(size=(3, 2))).ravel().tolist()
        if kind < 2:
            (draw.ellipse, draw.rectangle)[kind]([*(centre - reach), *(centre + reach)], grey)
        elif kind == 2:
            draw.polygon(corners, grey)
        else:
            draw.line(corners, grey, int(rng.integers(3, 14)))
    small = np.asarray(canvas.convert("F").resize((512, 512), Image.Resampling.BILINEAR))
    return Image.fromarray((small + rng.normal(0, 1.5, small.shape)).astype("f4"))


def draw_patches(images: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Patches less their means, turned, mirrored and varied in contrast; flat ones are thinned out."""
    chosen = []
    for image in images:
        for turn in range(8):
            view = np.rot90(image.T if turn > 3 else image, turn)
            windows = np.lib.stride_tricks.sliding_window_view(view, (SIDE, SIDE))
            corners = rng.integers(windows.shape[:2], size=(BATCH // (6 * len(images)), 2))
            chosen.append(windows[corners[:, 0], corners[:, 1]].reshape(-1, SIDE**2) * np.exp(rng.normal(0, 0.2)))
    patches = np.concatenate(chosen).astype("f4")
    patches -= patches.mean(1, keepdims=True)
    return patches[rng.random(len(patches)) < 0.25 + patches.std(1) / 10]


def assign(patches: np.ndarray, shares: np.ndarray, covariances: np.ndarray) -> tuple[np.ndarray, float]:
    scores = np.empty((COMPONENTS, len(patches)), "f4")
    for index, factor in enumerate(np.linalg.cholesky(covariances)):
        white = scipy.linalg.blas.strmm(1.0, np.linalg.inv(factor).astype("f4"), patches.T, lower=True)
        scores[index] = (
            np.log(shares[index]) - np.log(factor.diagonal()).sum() - np.einsum("ij,ij->j", white, white) / 2
        )
    return scores.argmax(0), float(scores.max(0).mean())


def first_labels(patches: np.ndarray) -> np.ndarray:
    """Eight bands of contrast times sixteen directions."""
    down, across = np.gradient(patches.reshape(-1, SIDE, SIDE), axis=(1, 2))
    direction = np.angle(((across + 1j * down) ** 2).sum((1, 2))) / (2 * np.pi) + 0.5 / 16
    contrast = patches.std(1).argsort().argsort() * 8 // len(patches)
    return contrast * 16 + (direction % 1 * 16).astype(int) % 16


def train(images: list[np.ndarray], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Stepwise EM with hard assignments: each round's statistics join a fading sum of the earlier ones."""
    counts, scatter = np.full(COMPONENTS, 1e-3), np.zeros((COMPONENTS, SIDE**2, SIDE**2))
    shares, covariances = counts, scatter
    for index in range(ROUNDS):
        patches = draw_patches(images, rng)
        labels, score = assign(patches, shares, covariances) if index > 2 else (first_labels(patches), np.nan)
        memory = 0.75 if index < ROUNDS // 2 else 0.93
        counts = memory * counts + np.bincount(labels, minlength=COMPONENTS)
        for component in range(COMPONENTS):
            members = patches[labels == component]
            scatter[component] = memory * scatter[component] + members.T @ members
        shares, covariances = counts / counts.sum(), scatter / counts[:, None, None] + FLOOR * np.eye(SIDE**2)
        print(f"round {index}: log-likelihood {score:.2f}, smallest component {counts.min():.0f}", flush=True)
    return shares, covariances


def main() -> None:
    rng = np.random.default_rng(0)
    images = photographs(Path(sys.argv[1])) + [shapes(rng) for _ in range(6)]
    shares, covariances = train([np.asarray(image) for image in images], rng)
    rows, columns = np.tril_indices(SIDE**2)
    factors = np.linalg.cholesky(covariances)[:, rows, columns] / UNIT
    np.save(OUTPUT, np.column_stack([np.log(shares), factors]).astype("f2"))


if __name__ == "__main__":
    main()
