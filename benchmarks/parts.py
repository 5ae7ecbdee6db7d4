"""Templates beside the peers, on the grey sample images. No template was cut from what is scored."""

from pathlib import Path

import numpy as np
from common import FOR_HOLES, WORK, command, fill, heading, peer, psnr, row, thin
from PIL import Image

SAMPLES = Path(__file__).parents[1] / "sample_images"
EYE, MOUTH = np.s_[80:102, 63:95], np.s_[120:144, 78:123]
LEARNT_ROWS = 154  # of the coins' picture: its upper two rows of coins


def read(name):
    return np.array(Image.open(SAMPLES / f"{name}.png").convert("F"))


def coin_templates():
    upper, folder = Path(WORK.name, "upper.png"), Path(WORK.name, "parts")
    Image.fromarray(read("coins")[:LEARNT_ROWS].astype("u1")).save(upper)
    command("templates", "add", folder / "coin", upper, "--box", "75,100,50,50", "--find-similar")
    return folder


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


def main():
    jobs = dict(cases())
    methods = {name: lambda damaged, _, name=name: peer(name, damaged) for name in FOR_HOLES}
    methods["recon, no templates"] = lambda damaged, _: fill(damaged)
    methods["recon `--templates`"] = lambda damaged, folder: fill(damaged, "--templates", folder)
    methods["The same with `--texture`"] = lambda damaged, folder: fill(damaged, "--templates", folder, "--texture")
    heading("PSNR in dB", *jobs)
    for name, method in methods.items():
        row(name, *(psnr(method(seen, folder).image, truth, where) for truth, seen, where, folder in jobs.values()))


if __name__ == "__main__":
    main()
