"""Complete the sample images with the installed command, and draw the results in out/.

demo.png shows fills without and with templates, and jobs.png shows other jobs before and after.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
from sheets import draw, read

SAMPLES, OUT = Path("sample_images"), Path("out")
WITH_TEMPLATES = {  # the title, the templates, the undamaged picture, and the part that is shown
    "print-sparse.png": ("10% known", f"{SAMPLES}/pages", "print.png", ...),
    "portrait-sparse.png": ("10% known, an eye hidden", "face", "portrait.png", ...),
    "astronaut-eye.png": ("An eye hidden", "face", "astronaut.png", np.s_[50:158, 42:162]),
}
JOBS = {  # the title and the flags
    "camera-sparse.png": ("20% known", []),
    "rocket.png": ("A rocket too many", ["--mask", f"{SAMPLES}/rocket-mask.png"]),
    "camera-dusty.png": ("A dusty scan, no mask", ["--find-damage"]),
    "pan.tif": ("One of five blotched frames", []),
}


def fill(name, result, *flags):
    command = ["fill", f"{SAMPLES / name}", "-o", f"{OUT / result}", *flags]
    print("recon", *command, flush=True)
    subprocess.run([sys.executable, "-m", "recon", *command, "--overwrite"], check=True)
    return read(OUT / result)


def label(*flags):
    return " ".join(flags).replace(f"{SAMPLES}/", "") or "no flags"


def draw_templates():
    rows = []
    for name, (title, templates, original, shown) in WITH_TEMPLATES.items():
        flags, sheet = ("--templates", templates), f"{OUT / Path(name).stem}-sheet.png"
        row = {
            title: read(SAMPLES / name),
            "Without templates": fill(name, f"plain-{name}"),
            label(*flags): fill(name, name, *flags, "--figure", sheet),
            "The original": read(SAMPLES / original),
        }
        rows.append({heading: picture[shown] for heading, picture in row.items()})
    draw(OUT / "demo.png", *rows, size=2.3)


def draw_jobs():
    before, after = {}, {}
    for name, (title, flags) in JOBS.items():
        before[title] = read(SAMPLES / name)
        after[label(*flags) + " " * len(after)] = fill(name, name, *flags)  # Titles are keys, and so must differ.
    draw(OUT / "jobs.png", before, after, size=2.5)


if __name__ == "__main__":
    draw_templates()
    draw_jobs()
    print(f"See {OUT / 'demo.png'} and {OUT / 'jobs.png'}.")
