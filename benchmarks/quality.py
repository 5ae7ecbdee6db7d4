"""Quality and time beside the peers, on 256 x 256 grey crops. Draws out/quality.png.

python benchmarks/quality.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
import skimage.data
from common import PEERS, fill, heading, peer, psnr, row, thin
from matplotlib.figure import Figure
from PIL import Image, ImageDraw

SIDE = 256
QUALITIES = ("fast", "balanced", "best")


def pictures():
    """scikit-image's are ones that the patch mixture was not trained on."""
    if len(sys.argv) > 1:
        paths = [
            each for each in sorted(Path(sys.argv[1]).iterdir()) if each.suffix.lower() in Image.registered_extensions()
        ]
        images = {path.name: Image.open(path) for path in paths}
    else:
        images = {
            name: Image.fromarray(getattr(skimage.data, name)()) for name in ("astronaut", "camera", "coins", "moon")
        }
    for name, image in images.items():
        top, left = max(image.height - SIDE, 0) // 3, max(image.width - SIDE, 0) // 2
        grey = np.array(image.convert("F"))[top : top + SIDE, left : left + SIDE]
        yield name, grey * min(255 / max(grey.max(), 1), 1)


def scratched(truth):
    rng, canvas = np.random.default_rng(0), Image.new("1", truth.shape[::-1])
    for _ in range(13):
        path = rng.random(2) * truth.shape[::-1] + rng.normal(0, 25, (4, 2)).cumsum(0)
        ImageDraw.Draw(canvas).line(path.ravel().tolist(), 1, int(rng.integers(2, 8)))
    return np.where(canvas, np.nan, truth).astype("f4")


CASES = {
    "20% known": lambda truth: thin(truth, 0.2),
    "20%, noise 10": lambda truth: thin(truth, 0.2, 10),
    "5% known": lambda truth: thin(truth, 0.05),
    "scratches": scratched,
}


def measure(method, case, truth):
    damaged = CASES[case](truth)
    result, seconds, *_ = peer(method, damaged) if method in PEERS else fill(damaged, "--quality", method)
    return psnr(result, truth, np.isnan(damaged) if case == "scratches" else ...), seconds


def main():
    images, methods = dict(pictures()), [*PEERS, *QUALITIES]
    fill(thin(next(iter(images.values())), 0.2))  # so that no run includes compiling
    figure, scores = Figure((6.5, 4), layout="constrained"), {}
    axes = figure.subplots()
    heading("PSNR in dB", *CASES, "Seconds, 20% known")
    for method in methods:
        scores[method] = np.array([[measure(method, case, truth) for truth in images.values()] for case in CASES])
        (quality, seconds), label = scores[method][0].mean(0), method if method in PEERS else f"recon {method}"
        row(label, *scores[method][..., 0].mean(1), seconds)
        axes.semilogx(seconds, quality, "o", color="grey" if method in PEERS else "crimson")
        axes.annotate(label, (seconds, quality), (0, 6), textcoords="offset points", ha="center", fontsize=8)
    axes.set(xlabel="seconds (recon: the whole process; peers: the call alone)", ylabel="PSNR in dB, 20% known")
    axes.margins(0.15)
    Path("out").mkdir(exist_ok=True)
    figure.savefig("out/quality.png", dpi=100)
    print("\nWhere a peer beats the default quality:")
    for method in PEERS:
        lead = (scores[method] - scores["balanced"])[..., 0]
        for case, image in np.argwhere(lead > 0):
            print(f"- {list(images)[image]}, {list(CASES)[case]}: {method}, by {lead[case, image]:.2f} dB")


if __name__ == "__main__":
    main()
