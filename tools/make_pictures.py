"""Draw the pictures of docs/, from the project's root. The figures in their titles are measured here."""

import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import skimage.data
from sheets import draw, psnr, read

import recon

IMAGES, SAMPLES = Path("docs/images"), Path("sample_images")


def thin(truth, keep):
    return np.where(np.random.default_rng(1).random(truth.shape) < keep, truth, np.nan)


def holed(truth, x, y, width, height):
    image = truth.copy()
    image[y : y + height, x : x + width] = np.nan
    return image


def titled(truth, where=None, **images):
    return {f"{name.replace('_', ' ')}: {psnr(each, truth, where):.2f} dB": each for name, each in images.items()}


def priors():
    camera, (rows, columns) = read(SAMPLES / "camera.png")[20:180, 50:210], np.indices((160, 160))
    lattice = 128 + 50 * (np.cos(0.8 * rows + 0.2 * columns) + np.cos(0.7 * columns - 0.3 * rows))
    for name, truth, keep in (
        ("network", camera, 0.2),
        ("similar", skimage.data.brick()[:160, :160] * 1.0, 0.1),
        ("spectral", lattice, 0.05),
    ):
        sparse = thin(truth, keep)
        smooth, better = (recon.fill(sparse, quality=quality).image for quality in ("fast", "balanced"))
        draw(
            IMAGES / f"{name}.png",
            {f"{keep:.0%} known": sparse} | titled(truth, smooth=smooth, default=better) | {"truth": truth},
        )
    surface = skimage.data.chelsea()[60:220, 110:270].mean(2)
    sparse = holed(thin(surface, 0.1), 90, 20, 50, 50)
    result = recon.fill(sparse, quality="fast", uncertainty=True)
    shown = {"standard deviation x 5": 5 * result.uncertainty, "truth": surface}
    draw(IMAGES / "smooth.png", {"10% known, a hole": sparse} | titled(surface, smooth=result.image) | shown)


def damage():
    scan = read(SAMPLES / "camera-dusty.png").astype("u1")
    mended = recon.fill(scan, find_damage=True).image
    draw(IMAGES / "damage.png", {"scan": scan, "what was changed": 255 * (mended != scan), "result": mended}, size=3.4)


def guides():
    face = read(SAMPLES / "portrait.png")
    hidden = holed(face, 54, 45, 30, 55)
    filled = {
        name: recon.fill(hidden, symmetry=symmetry).image
        for name, symmetry in (("default", None), ("symmetry", "left-right"))
    }
    draw(
        IMAGES / "symmetry.png",
        {"one side hidden": hidden} | titled(face, np.isnan(hidden), **filled) | {"truth": face},
    )
    bands = skimage.data.coffee()[150:310, 250:410] * 1.0
    truth, other = bands[..., 0], bands[..., 1]
    hidden, wrong = holed(truth, 50, 55, 60, 50), read(SAMPLES / "camera.png")[:160, :160]
    references = {"default": None, "reference": other, "wrong_reference": wrong}
    filled = {name: recon.fill(hidden, reference=each).image for name, each in references.items()}
    draw(
        IMAGES / "reference.png",
        {"a hole in the red band": hidden, "the green band": other} | titled(truth, np.isnan(hidden), **filled),
    )


def templates():
    with tempfile.TemporaryDirectory() as work:
        for line in (
            f"templates add {work}/parts/coin {SAMPLES}/coins.png --box 75,170,55,50 --find-similar",
            f"templates show {work}/parts -o {IMAGES}/coin-library.png --overwrite",
            f"templates show face -o {IMAGES}/face-library.png --overwrite",
            f"degrade {SAMPLES}/coins.png -o {work}/sparse.png --keep 0.08 --seed 1",
            f"fill {work}/sparse.png --templates {work}/parts --count any -o {work}/full.png --overwrite "
            f"--figure {IMAGES}/coin-run.png",
        ):
            subprocess.run([sys.executable, "-m", "recon", *line.split()], check=True)


def recipes():
    told = {
        "depth": {"reference": "photo.png"},
        "counts": {"noise": "poisson"},
        "sky": {"noise": "sigma.npy"},
        "coast": {"enclosed": True},
        "rain": {"bounds": (0, np.inf)},
        "cover": {"classes": True},
    }
    script, picture, rows = (
        Path("examples/recipe_inputs.py").resolve(),
        (IMAGES / "recipes.png").resolve(),
        [{}, {}, {}, {}],
    )
    with tempfile.TemporaryDirectory() as work, contextlib.chdir(work):
        subprocess.run([sys.executable, script], check=True)
        for name, options in told.items():
            truth, grid = np.load(f"{name}-truth.npy"), {"size": (128, 128)} if name == "rain" else {}
            source, low, high = name + (".csv" if grid else ".npy"), np.nanmin(truth) - 3 * bool(grid), np.nanmax(truth)
            recon.fill_file(source, "blind.npy", overwrite=True, denoise=name == "sky" or None, **grid)
            recon.fill_file(source, "told.npy", overwrite=True, **grid, **options)
            given = np.full(truth.shape, np.nan) if grid else np.load(source)
            for x, y, value in np.loadtxt(source, delimiter=",", skiprows=1) if grid else ():
                given[int(y), int(x)] = value
            titles = (name, f"{name}, blind", f"--{next(iter(options))}" + " " * len(rows[0]), f"{name}, truth")
            for row, title, image in zip(rows, titles, (given, np.load("blind.npy"), np.load("told.npy"), truth)):
                row[title] = 255 * (image - low) / (high - low)
    draw(picture, *rows, size=1.7)


if __name__ == "__main__":
    priors()
    damage()
    guides()
    templates()
    recipes()
