"""Dust that no mask marks, beside an editor's filter. It is drawn in other ways than for the network's training.

python benchmarks/dust.py [FOLDER]
"""

import sys

import numpy as np
from common import fill, heading, pictures, psnr, row
from PIL import Image, ImageDraw
from scipy import ndimage


def cover(shape, zoom, rng):
    """How far specks and hairs hide each pixel."""
    sheet = Image.new("L", shape[::-1])
    draw = ImageDraw.Draw(sheet)
    for number, (x, y) in enumerate(rng.uniform(0, sheet.size, (80, 2))):
        level, start = int(rng.uniform(130, 255)), rng.uniform(0, 360)
        if number % 4:
            draw.regular_polygon((x, y, zoom * rng.uniform(1, 3.5)), 5, start, level)
        else:
            draw.arc((x, y, *((x, y) + zoom * rng.uniform(10, 50, 2))), start, start + 140, level, 2 * zoom)
    return ndimage.gaussian_filter(np.array(sheet) / 255, 0.55 * zoom)


def scans(zoom, dust):
    """Each one's truth and scan, with grain. The dust is light on every other one, and else dark."""
    rng = np.random.default_rng(0)
    for number, picture in enumerate(pictures(*sys.argv[1:]).values()):
        picture = ndimage.zoom(picture, zoom, order=1)
        hidden, grain = dust * cover(picture.shape, zoom, rng), 2 * rng.standard_normal(picture.shape)
        both = (picture + share * ((245, 15)[number % 2] - picture) + grain for share in (0, hidden))
        yield tuple(each.clip(0, 255).round().astype("u1") for each in both)


def median_filter(scan, zoom):
    """An editor's "dust and scratches": a pixel that is far from the median around it becomes that median."""
    median = ndimage.median_filter(scan, 6 * zoom + 1)
    return np.where(np.abs(1.0 * scan - median) > 60, median, scan)


METHODS = {
    "Untouched": lambda scan, zoom: scan,
    "Median filter": median_filter,
    "recon `--find-damage`": lambda scan, zoom: fill(scan, "--find-damage").image,
}

if __name__ == "__main__":
    heading("", "Specks to 7 pixels, dB", "To 21 pixels, dB", "Of a clean scan, % kept")
    for name, method in METHODS.items():
        scores = [np.mean([psnr(method(scan, zoom), truth) for truth, scan in scans(zoom, 1)]) for zoom in (1, 3)]
        row(name, *scores, 100 * np.mean([np.mean(method(scan, 1) == scan) for _, scan in scans(1, 0)]))
