"""Time and memory of the whole process, on a mirrored mosaic of one photograph."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import skimage.data
import tifffile
from common import WORK, command, fill, heading, mosaic, peer, pictures, psnr, row, scratched, thin

FAST = ("--quality", "fast")


def start(photo):
    heading("Start-up", "Seconds")
    with tempfile.TemporaryDirectory() as cache:
        row("The first fill, which compiles", fill(thin(mosaic(128, photo), 0.2), NUMBA_CACHE_DIR=cache).seconds)
    row("`recon --help`", min(command("--help")[0] for _ in range(3)))
    row("A 32 x 32 fill", fill(thin(mosaic(32, photo), 0.2), repeats=3).seconds)


def peers(photo):
    heading("Image", "Quality", "Seconds", "dB", "Peer", "Its seconds", "Its dB", "Times as fast")
    runs = (
        (512, 0.2, "balanced", "OpenCV FSR (fast)"),
        (1024, 0.1, "fast", "scikit-image biharmonic"),
        (4096, 0.1, "fast", "OpenCV Telea"),
    )
    for side, keep, quality, name in runs:
        truth = mosaic(side, photo)
        ours, theirs = fill(thin(truth, keep), "--quality", quality, repeats=3), peer(name, thin(truth, keep))
        own, other = ((each.seconds, psnr(each.image, truth)) for each in (ours, theirs))
        row(f"{side}², {keep:.0%} known", quality, *own, name, *other, theirs.seconds / ours.seconds)


def sizes(photo):
    heading("Fast, 10% known", "Seconds", "Peak MiB", "Bytes a pixel")
    for side in (512, 2048, 8192):
        run = fill(thin(mosaic(side, photo), 0.1), *FAST, repeats=2)
        row(f"{side}²", run.seconds, round(run.peak / 2**20), round(run.peak / side**2))


def jobs(photo):
    heading("Default quality", "Seconds")
    large, portrait = mosaic(2048, photo), thin(mosaic(1024, photo), 0.1)
    large[:340] = scratched(large[:340])
    portrait[:256, :256] = thin(skimage.data.astronaut()[:256, 100:356].mean(2), 0.1)
    for name, damaged, *flags in (
        (f"2048², {np.isnan(large).mean():.1%} scratched", large),
        ("1024², 10% known, with a face in it", portrait),
        ("The same with `--templates face`", portrait, "--templates", "face"),
    ):
        row(name, fill(damaged, *flags, repeats=3).seconds)


def specks(photo):
    heading("Specks of 2 to 6 pixels on 24 megapixels in colour", "Seconds", "Milliseconds a further speck", "Peak MiB")
    frame, rng = np.dstack([mosaic(6000, each)[:4000] for each in skimage.data.astronaut().T]), np.random.default_rng(0)
    before = None
    for count in (300, 3000, 30_000):
        mask = np.zeros(frame.shape[:2], "u1")
        for (top, left), side in zip(rng.integers(0, mask.shape, (count, 2)), rng.integers(2, 7, count)):
            mask[top : top + side, left : left + side] = 255
        tifffile.imwrite(path := Path(WORK.name, "mask.tif"), mask)
        run = fill(frame.astype("u1"), "--mask", path)
        further = 1000 * (run.seconds - before[1]) / (count - before[0]) if before else ""
        row(count, run.seconds, further, round(run.peak / 2**20))
        before = count, run.seconds


def tiles(photo):
    heading("20% known", "Quality", "`--max-memory`", "dB", "Seconds, one run", "Peak MiB")
    for side, quality, memory in ((2048, "balanced", "4G"), (2048, "balanced", "700M"), (10_000, "fast", "2G")):
        truth = mosaic(side, photo)
        run = fill(thin(truth, 0.2), "--quality", quality, "--max-memory", memory)
        row(f"{side}²", quality, memory, f"{psnr(run.image, truth):.3f}", run.seconds, round(run.peak / 2**20))


if __name__ == "__main__":
    sections = {each.__name__: each for each in (start, peers, sizes, jobs, specks, tiles)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", help="its first picture is used, instead of scikit-image's camera")
    parser.add_argument("--only", choices=sections)
    options = parser.parse_args()
    first = next(iter(pictures(options.folder).values())) if options.folder else None
    fill(thin(mosaic(64), 0.2))  # so that no other run includes compiling
    for name in [options.only] if options.only else sections:
        sections[name](first)
