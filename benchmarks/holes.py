"""Wide holes beside the peers: three discs of 48 pixels in each grey picture. Draws out/holes.png.

python benchmarks/holes.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
from common import FOR_HOLES, detail, fill, heading, peer, pictures, psnr, row
from PIL import Image

RADIUS, CENTRES = 24, ((0.3, 0.3), (0.5, 0.72), (0.75, 0.4))
FLAGS = {"recon `--no-texture`": "--no-texture", "recon `--texture`": "--texture"}


def discs(shape):
    rows, columns = np.indices(shape)
    return np.any([np.hypot(rows - y * shape[0], columns - x * shape[1]) < RADIUS for y, x in CENTRES], axis=0)


def main():
    truths, sheet = list(pictures(*sys.argv[1:]).values()), []
    heading("In the holes", "PSNR in dB", "Detail", "Seconds")
    for method in [*FOR_HOLES, *FLAGS]:
        scores = []
        for truth in truths:
            holes = discs(truth.shape)
            damaged = np.where(holes, np.nan, truth).astype("f4")
            run = fill(damaged, FLAGS[method]) if method in FLAGS else peer(method, damaged)
            scores.append((psnr(run.image, truth, holes), detail(run.image, truth, holes), run.seconds))
        row(method, *np.mean(scores, axis=0))
        sheet.append(run.image)
    Path("out").mkdir(exist_ok=True)
    Image.fromarray(np.hstack(sheet).clip(0, 255).astype("u1")).save("out/holes.png")


if __name__ == "__main__":
    main()
