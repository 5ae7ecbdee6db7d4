"""Complete the sample images with the installed command, and draw them before and after in out/demo.png."""

import subprocess
import sys
from pathlib import Path

from sheets import draw, psnr, read

SAMPLES, OUT = Path("sample_images"), Path("out")
RUNS = {
    "astronaut-eye": ("An eye hidden", "--templates", "face"),
    "portrait-sparse": ("10% known, noisy, no eye", "--templates", "face"),
    "astronaut-sparse": ("15% known, noisy",),
    "camera-sparse": ("20% known",),
}

if __name__ == "__main__":
    before, after = {}, {}
    for name, (title, *flags) in RUNS.items():
        command = [
            "fill",
            f"{SAMPLES / name}.png",
            "-o",
            f"{OUT / name}.png",
            "--figure",
            f"{OUT / name}-sheet.png",
            *flags,
        ]
        print("recon", *command, flush=True)
        subprocess.run([sys.executable, "-m", "recon", *command, "--overwrite"], check=True)
        result, truth = read(f"{OUT / name}.png"), read(SAMPLES / f"{name.split('-')[0]}.png")
        before[title] = read(f"{SAMPLES / name}.png")
        after[f"{' '.join(flags) or 'no flags'}: {psnr(result, truth):.1f} dB"] = result
    draw(OUT / "demo.png", before, after, size=2.4)
    print(f"See {OUT / 'demo.png'}.")
