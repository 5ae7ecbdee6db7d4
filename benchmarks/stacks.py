"""Stacks beside the peers: seven frames of a camera that pans, turns and flickers over every fourth picture.

python benchmarks/stacks.py [FOLDER]
"""

import sys

import numpy as np
from common import fill, heading, peer, pictures, psnr, row, thin
from scipy import ndimage

COUNT, SIDE, RADIUS = 7, 128, 16


def clip(picture):
    rng = np.random.default_rng(0)
    frames = [ndimage.shift(ndimage.rotate(picture, 0.4 * i, reshape=False), (0.7 * i, -1.6 * i)) for i in range(COUNT)]
    top, left = (np.array(picture.shape) - SIDE) // 2
    frames = np.array(frames)[:, top : top + SIDE, left : left + SIDE] * rng.uniform(0.94, 1, (COUNT, 1, 1))
    return (frames + rng.normal(0, 2, frames.shape)).clip(0, 255).astype("f4")


def blotched(truth):
    centres = np.random.default_rng(0).uniform(RADIUS, SIDE - RADIUS, (2, COUNT, 1, 1))
    return np.where(np.hypot(*(np.indices((1, SIDE, SIDE))[1:] - centres)) < RADIUS, np.nan, truth)


def lost(truth):
    return np.where(np.arange(COUNT)[:, None, None] == COUNT // 2, np.nan, truth)


def along_time(damaged):
    """Linear between the nearest frames that show the pixel; biharmonic where none does."""
    times, result = np.arange(COUNT), damaged.copy()
    for y, x in np.argwhere(np.isnan(damaged).any(0) & ~np.isnan(damaged).all(0)):
        known = np.isfinite(damaged[:, y, x])
        result[:, y, x] = np.interp(times, times[known], damaged[known, y, x])
    return each_alone("scikit-image biharmonic", result)


def each_alone(name, damaged):
    return np.array([peer(name, page).image if 0 < np.isnan(page).mean() < 1 else page for page in damaged])


DAMAGE = {"10% known": lambda truth: thin(truth, 0.1), "A blotch on each": blotched, "A lost frame": lost}
METHODS = {
    "OpenCV FSR (fast), each alone": lambda damaged: each_alone("OpenCV FSR (fast)", damaged),
    "Linear in time": along_time,
    "recon `--quality fast`": lambda damaged: fill(damaged, "--quality", "fast").image,
    "recon": lambda damaged: fill(damaged).image,
}


def main():
    truths = [clip(each) for each in list(pictures(*sys.argv[1:]).values())[::4]]
    heading("PSNR in dB, on the missing pixels", *DAMAGE)
    for name, method in METHODS.items():
        scores = [[psnr(method(hurt(each)), each, np.isnan(hurt(each))) for hurt in DAMAGE.values()] for each in truths]
        row(name, *(mean if np.isfinite(mean) else "" for mean in np.mean(scores, axis=0)))


if __name__ == "__main__":
    main()
