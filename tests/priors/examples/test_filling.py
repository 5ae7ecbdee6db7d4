"""`recon fill --templates` with plain pictures as examples, on drawn print that the examples do not contain."""

import functools
import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from helpers import field, rms, thin
from PIL import Image, ImageDraw, ImageFont

from recon.tiling import layout

SHAPE, EXAMPLE_SHAPE = (56, 72), (80, 128)
USEFUL, WRONG_LETTER, USELESS = "lowered the held-out error by", "may be the wrong one", "were of no use"


def page(shape, seed, scale=1.0):
    """Random letters of a small alphabet, which are drawn large and then reduced."""
    rng, font = np.random.default_rng(seed), ImageFont.load_default(64)
    canvas = Image.new("L", [round(4 * each / scale) for each in shape[::-1]], 230)
    for top in range(-8, canvas.height, 56):
        line = "".join(rng.choice(list("aehkos"), canvas.width // 25))
        ImageDraw.Draw(canvas).text((0, top), line, 30, font, stroke_width=1)
    return np.array(canvas.resize(shape[::-1], Image.Resampling.BOX), "f8")


def save(path, picture, dtype="u1"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(picture.astype(dtype)).save(path)


def tinted(grey):
    return grey[..., None] * (0.9, 0.7, 0.3) + (10, 30, 120)


@pytest.fixture
def fill(cli):
    """Returns the image, the summary and the report."""

    def run(damaged, *flags):
        tifffile.imwrite("in.tif", damaged.astype("f4"), photometric="rgb" if damaged.shape[2:] == (3,) else 1)
        said = cli("fill", "in.tif", "-o", "out.tif", "--report", "r.json", "--overwrite", *flags).output
        return tifffile.imread("out.tif"), said, json.loads(Path("r.json").read_text())

    return run


@pytest.fixture
def gain(fill):
    """Returns what the directory `examples` gains in dB at the missing pixels, the summary and the report."""

    def run(truth, damaged, *flags, searching=("--adapt", "translate")):
        error = functools.partial(rms, b=truth, where=np.isnan(damaged))
        image, said, report = fill(damaged, "--templates", "examples", *flags, *searching)
        return 20 * np.log10(error(fill(damaged, *flags)[0]) / error(image)), said, report

    return run


def test_a_whole_page_makes_sparse_print_far_better_and_the_summary_warns_of_wrong_letters(gain):
    save("examples/page.png", page(EXAMPLE_SHAPE, 1))
    truth = page(SHAPE, 0)
    decibels, said, report = gain(truth, thin(truth, 0.15, 3), searching=())
    assert decibels > 3 and USEFUL in said and WRONG_LETTER in said
    assert report["findings"]["examples"]["views"] == [{"scale": 1, "angle": 0}]


def test_close_matches_overrule_a_noise_level_that_is_far_too_high(fill):
    save("examples/page.png", page(EXAMPLE_SHAPE, 1))
    truth = page(SHAPE, 0)
    damaged = thin(truth, 0.15, 3)
    image, _, _ = fill(damaged, "--templates", "examples", "--adapt", "translate", "--noise", 60, "--denoise")
    assert rms(image, truth, np.isfinite(damaged)) < 12


def test_colour_crops_serve_a_colour_image(gain):
    for seed in range(1, 5):
        save(f"examples/words/{seed}.png", tinted(page((36 + seed, 64), seed)))
    truth = tinted(page(SHAPE, 0))
    assert gain(truth, thin(truth, 0.15, 3))[0] > 2


def test_dim_grey_examples_of_16_bits_serve_a_colour_image(gain):
    save("examples/page.png", 3000 + 20 * page(EXAMPLE_SHAPE, 1), "u2")
    truth = tinted(page(SHAPE, 0))
    assert gain(truth, thin(truth, 0.15, 3))[0] > 3


@pytest.mark.parametrize(("scale", "turns", "flags"), [(1.5, 1, ()), (0.32, 0, ("--scale-range", "0.28,0.34"))])
def test_the_size_and_the_angle_of_the_examples_are_found(gain, scale, turns, flags):
    save("examples/page.png", np.rot90(page(np.divide(EXAMPLE_SHAPE, scale).astype(int).tolist(), 1, 1 / scale), turns))
    truth = page(SHAPE, 0)
    decibels, _, report = gain(truth, thin(truth, 0.15, 3), searching=flags)
    view = report["findings"]["examples"]["views"][0]
    assert decibels > 2 and view["scale"] == pytest.approx(scale, 0.06) and abs(view["angle"] - 90 * turns) < 4


def test_unrelated_examples_do_no_harm_and_the_summary_says_so(gain):
    save("examples/page.png", page(EXAMPLE_SHAPE, 1))
    truth = field(SHAPE, 2)
    decibels, said, _ = gain(truth, thin(truth, 0.15, 1), searching=())
    assert decibels > -0.05 and USELESS in said and WRONG_LETTER not in said


def test_letters_are_completed_across_holes(gain):
    save("examples/page.png", page(EXAMPLE_SHAPE, 1))
    truth = page(SHAPE, 0)
    damaged = truth.copy()
    damaged[10:50, 20:25] = damaged[33:38, 35:68] = damaged[8:16, 60:68] = np.nan
    assert gain(truth, damaged)[0] > 3


def test_tiles_gain_as_much_as_the_whole_image(fill, monkeypatch):
    save("examples/page.png", page(EXAMPLE_SHAPE, 1))
    truth = page((40, 200), 0)
    damaged, flags = thin(truth, 0.15, 3), ("--templates", "examples", "--adapt", "translate", "--max-memory", "512M")
    whole, _, _ = fill(damaged, *flags)
    monkeypatch.setattr(layout, "OVERHEAD_BYTES", 510 * 2**20)  # so that a small image needs tiles
    tiled, _, report = fill(damaged, *flags)
    assert report["tiles"] > 1 and report["weights"]["examples"] > 0.5
    assert rms(tiled, truth) < 1.05 * rms(whole, truth)


def test_the_pages_of_a_series_gain(gain):
    save("examples/page.png", page(EXAMPLE_SHAPE, 1))
    truth = np.array([page((40, 56), seed) for seed in (2, 3)])
    damaged = np.array([thin(each, 0.2, 3, seed) for seed, each in enumerate(truth)])
    assert gain(truth, damaged, "--series")[0] > 2
