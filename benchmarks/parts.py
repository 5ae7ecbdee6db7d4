"""Templates beside the peers, on the grey sample images and on drawn print and icons.

No template was cut from what is scored.
"""

from pathlib import Path

import numpy as np
from common import FOR_HOLES, WORK, command, fill, heading, peer, psnr, row, scratched, thin
from PIL import Image, ImageDraw, ImageFont

SAMPLES = Path(__file__).parents[1] / "sample_images"
EYE, MOUTH = np.s_[80:102, 63:95], np.s_[120:144, 78:123]
LEARNT_ROWS = 154  # of the coins' picture: its upper two rows of coins
FINER = 4  # Pictures are drawn at this many times their size and then reduced, so that shapes fall between pixels.
DRAWN, DRAWN_EXAMPLE = (240, 160), (320, 400)  # Their widths and heights.


def read(name):
    return np.array(Image.open(SAMPLES / f"{name}.png").convert("F"))


def coin_templates():
    upper, folder = Path(WORK.name, "upper.png"), Path(WORK.name, "parts")
    Image.fromarray(read("coins")[:LEARNT_ROWS].astype("u1")).save(upper)
    command("templates", "add", folder / "coin", upper, "--box", "75,100,50,50", "--find-similar")
    return folder


def print_on(canvas, rng):
    """Lines of random words, with letters about as frequent as in English."""
    letters = list("eeeeeetttttaaaaooooiiiinnnnssshhhrrrddllcumwfgypbvk" + 11 * " ")
    for top in range(0, canvas.height, 20 * FINER):
        line = "".join(rng.choice(letters, canvas.width // (5 * FINER)))
        ImageDraw.Draw(canvas).text((0, top), line, 30, ImageFont.load_default(17 * FINER), stroke_width=1)


def icons_on(canvas, rng):
    """Rings, squares and polygons with a dot or a bar, in various greys and a little out of line."""
    draw, radius = ImageDraw.Draw(canvas), 10 * FINER
    for cell in np.ndindex(canvas.width // (26 * FINER), canvas.height // (26 * FINER)):
        x, y = (26 * np.add(cell, 0.5) + rng.uniform(-2, 2, 2)) * FINER
        corners, ink = int(rng.choice([3, 4, 5, 6, 60])), int(rng.integers(10, 90))
        draw.regular_polygon((x, y, radius), corners, 90 * int(rng.integers(2)), outline=ink, width=2 * FINER)
        across, down = FINER * np.array([(2, 2), (4, 1), (1, 4)][rng.integers(3)])
        draw.rectangle((x - across, y - down, x + across, y + down), ink)


def drawn(paint, size, seed):
    canvas = Image.new("L", (FINER * size[0], FINER * size[1]), 230)
    paint(canvas, np.random.default_rng(seed))
    return canvas.reduce(FINER)


def drawn_cases():
    """The only example is another whole picture of the same kind."""
    for name, paint in (("Print", print_on), ("Icons", icons_on)):
        truth, folder = np.array(drawn(paint, DRAWN, 0), "f4"), Path(WORK.name, name)
        folder.mkdir()
        drawn(paint, DRAWN_EXAMPLE, 1).save(folder / "example.png")
        yield f"{name}, 10% known", (truth, thin(truth, 0.1, 3), ..., folder)
        damaged = scratched(truth)
        yield f"{name}, scratched", (truth, damaged, np.isnan(damaged), folder)


def cases():
    """By name: the truth, the damaged picture, where it is scored, and the templates."""
    astronaut, portrait, coins = read("astronaut"), read("portrait"), read("coins")[LEARNT_ROWS:]
    for name, window in (("A hidden eye", EYE), ("A hidden mouth", MOUTH)):
        damaged = astronaut.copy()
        damaged[window] = np.nan
        yield name, (astronaut, damaged, window, "face")
    yield "A face, 5% known", (portrait, thin(portrait, 0.05), ..., "face")
    for seed in (1, 2):
        yield f"Other pixels, seed {seed}", (portrait, thin(portrait, 0.05, seed=seed), ..., "face")
    yield "Coins, 5% known", (coins, thin(coins, 0.05), ..., coin_templates())


def table(jobs):
    methods = {name: lambda damaged, _, name=name: peer(name, damaged) for name in FOR_HOLES}
    methods["recon, no templates"] = lambda damaged, _: fill(damaged)
    methods["recon `--templates`"] = lambda damaged, folder: fill(damaged, "--templates", folder)
    methods["The same with `--texture`"] = lambda damaged, folder: fill(damaged, "--templates", folder, "--texture")
    heading("PSNR in dB", *jobs)
    for name, method in methods.items():
        row(name, *(psnr(method(seen, folder).image, truth, where) for truth, seen, where, folder in jobs.values()))


if __name__ == "__main__":
    table(dict(cases()))
    table(dict(drawn_cases()))
