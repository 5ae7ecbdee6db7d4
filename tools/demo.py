"""Complete the sample images with the installed command, and draw them before and after in out/demo.png."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from sheets import draw, read

SAMPLES, OUT = Path("sample_images"), Path("out")
RUNS = {  # the title, the flags, and the part that is shown
    "astronaut-eye.png": ("An eye hidden", ["--templates", "face"], np.s_[45:165, 42:162]),
    "rocket.png": ("A rocket too many", ["--mask", f"{SAMPLES}/rocket-mask.png"], ...),
    "portrait-sparse.png": ("10% known, noisy, no eye", ["--templates", "face"], np.s_[15:107]),
    "camera-dusty.png": ("A dusty scan, no mask", ["--find-damage"], ...),
    "camera-sparse.png": ("20% known", [], ...),
    "pan.tif": ("One of five blotched frames", [], ...),
}

if __name__ == "__main__":
    before, after = {}, {}
    for name, (title, flags, shown) in RUNS.items():
        command = ["fill", f"{SAMPLES / name}", "-o", f"{OUT / name}", "--figure", f"{OUT / Path(name).stem}-sheet.png"]
        print("recon", *command, *flags, flush=True)
        subprocess.run([sys.executable, "-m", "recon", *command, *flags, "--overwrite"], check=True)
        before[title] = read(SAMPLES / name)[shown]
        label = " ".join(flags).replace(f"{SAMPLES}/", "") or "no flags"
        after[label + " " * len(after)] = read(OUT / name)[shown]  # titles are keys, and so must differ
    draw(OUT / "demo.png", before, after, size=2.8)
    print(f"See {OUT / 'demo.png'}.")
