"""Quality and time beside the peers, on grey pictures of up to 384 x 384 pixels. Draws out/quality.png.

python benchmarks/quality.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
from common import PEERS, WORK, fill, heading, peer, pictures, psnr, row, scratched, thin
from matplotlib.figure import Figure

QUALITIES = ("fast", "balanced", "best")


CASES = {
    "20% known": lambda truth: thin(truth, 0.2),
    "20%, noise 10": lambda truth: thin(truth, 0.2, 10),
    "5% known": lambda truth: thin(truth, 0.05),
    "scratches": scratched,
}


def measure(method, case, truth):
    """PSNR, seconds, and the share of the missing pixels that the 95% bars cover."""
    damaged, bars = CASES[case](truth), Path(WORK.name, "bars.npy")
    run = peer(method, damaged) if method in PEERS else fill(damaged, "--quality", method, "--uncertainty", bars)
    covered = np.abs(run.image - truth) <= (np.nan if method in PEERS else 1.96 * np.load(bars))
    missing = np.isnan(damaged)
    return psnr(run.image, truth, missing if case == "scratches" else ...), run.seconds, covered[missing].mean()


def plot(scores):
    """The first case. recon's labels go above and the peers' below, as their points can lie close together."""
    figure = Figure((7, 4.2), layout="constrained")
    axes = figure.subplots()
    for method, table in scores.items():
        (quality, seconds, _), offset = table[0].mean(0), (0, -13 if method in PEERS else 6)
        axes.semilogx(seconds, quality, "o", color="grey" if method in PEERS else "crimson")
        axes.annotate(method, (seconds, quality), offset, textcoords="offset points", ha="center", size=8)
    axes.set(xlabel="seconds (recon: the whole process; peers: the call alone)", ylabel="PSNR in dB, 20% known")
    axes.set_title("recon's three qualities in red, and its peers in grey", size=10)
    axes.margins(0.15)
    Path("out").mkdir(exist_ok=True)
    figure.savefig("out/quality.png", dpi=100)


def label(method):
    return method if method in PEERS else f"recon {method}"


def main():
    images, scores = pictures(*sys.argv[1:]), {}
    fill(thin(next(iter(images.values())), 0.2))  # so that no other run includes compiling
    heading("PSNR in dB", *CASES, "Seconds, 20% known")
    for method in [*PEERS, *QUALITIES]:
        scores[method] = np.array([[measure(method, case, truth) for truth in images.values()] for case in CASES])
        row(label(method), *scores[method][..., 0].mean(1), scores[method][0, :, 1].mean())
    plot(scores)
    heading("Of the missing pixels, within the 95% bars", *CASES)
    row("recon balanced", *(f"{share:.1%}" for share in scores["balanced"][..., 2].mean(1)))
    theirs = np.array([scores[name][..., 0] for name in PEERS])
    heading("The default's lead over the best peer, in dB", *CASES)
    for index, name in enumerate(images):
        leads = scores["balanced"][:, index, 0] - theirs[..., index].max(0)
        winners = [list(PEERS)[each] for each in theirs[..., index].argmax(0)]
        row(name, *(lead if lead >= 0 else f"**{lead:.2f}** ({winner})" for lead, winner in zip(leads, winners)))


if __name__ == "__main__":
    main()
