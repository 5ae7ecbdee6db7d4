"""The network's odds that a pixel is damaged, on a scan or a reduced copy of it."""

import math

import numpy as np

from recon.common import SEED, Array, Window, strips
from recon.damage.layout import CELL, forward, inputs
from recon.grids import windows
from recon.grids.masked import MaskedImage
from recon.model.filters import blur, spread_in
from recon.model.labels import labelled
from recon.native import threads
from recon.native.progress import progress
from recon.priors.network.layers import Trained

# One run of the network takes so many pixels. In a rim of so many, it sees too little.
PIECE = 2**19
HALO = 32
# The odds are kept as whole numbers, so many to a nat.
NAT = 8
# They keep within this size, which leaves room in a byte to shift them.
LIMIT = 88
# The picture's range is taken from about so many pixels, without this share of them at either end.
SAMPLED = 2**18
TAIL = 0.001
# Few pictures reach from black to white, so the range is widened by this share of it at either end.
HEADROOM = 0.3
# The range counts as at least this share of the brightest value, or a bare sky's grain would look like bold detail.
MIN_RANGE = 0.6
# On a smooth ground without grain, rounding leaves blots of one level. Noise of this many levels hides them.
DITHER = 0.8
# A spike is this share of a spot's pixels at most. What it has beyond their spread counts as contrast by this factor.
SPIKE_SHARE = 0.1
SPIKE_WEIGHT = 0.3
# A picture with fewer levels than this is a drawing, and its levels are no rounding.
FEWEST_LEVELS = 32


def levels(image: MaskedImage, channels: list[int]) -> tuple[float, float, float]:
    """Return the values that the network sees as 0 and 1, and the least step between two of the picture's values.

    They follow the picture, whatever its type and exposure.
    """
    step, seen = math.ceil(math.sqrt(math.prod(image.shape) / SAMPLED)), []
    for window in strips(image.pixels.shape, step):
        pixels, missing = (each[::step, ::step][..., channels] for each in image.read(window))
        seen.append(pixels[~missing].astype("f8"))
    values = np.concatenate(seen)
    if len(steps := np.unique(values)) < 2:
        return 0.0, float(np.abs(steps).sum()) or 1.0, 0.0
    low, high = np.quantile(values, (TAIL, 1 - TAIL)).tolist()
    span = max(high - low, MIN_RANGE * high) or float(np.ptp(steps))
    middle, reach = (low + high) / 2, (0.5 + HEADROOM) * span
    return middle - reach, middle + reach, min(float(np.diff(steps).min()), span / FEWEST_LEVELS)


def contrast(image: MaskedImage, channels: list[int], factor: int, asked: Array) -> Array:
    """Return the size nearby of the finest detail on squares of side `factor`, as a share of the picture's range.

    A sharp star looks faint on such squares. So in those that are `asked`, the pixels' own spread counts too.
    """
    black, white, _ = levels(image, channels)
    planes, counts = image.reduced(factor, windows.whole(image.shape), channels)
    grey = np.clip(spread_in(planes - black, counts > 0).mean(0) / (white - black), -1e3, 1e3)
    sizes = np.sqrt(blur((blur(grey, 0.5) - blur(grey, 1.5)) ** 2, 2.0))
    for box in labelled(asked)[1]:
        pixels, seen = image.reduced(1, windows.scaled(box, factor, image.shape), channels)
        values = pixels.mean(0)[seen > 0] / (white - black)
        if len(values) > 1:
            spike = values.max() - np.quantile(values, 1 - SPIKE_SHARE) - values.std()
            sizes[box] = np.maximum(sizes[box], SPIKE_WEIGHT * spike)
    return np.asarray(sizes)


def log_odds(image: MaskedImage, channels: list[int], factor: int) -> Array:
    """Return the odds of light and dark marks on squares of side `factor`, in 1/NAT. `channels` are one or three."""
    shape = (-(-image.shape[0] // factor), -(-image.shape[1] // factor))
    black, white, step = levels(image, channels)

    def piece(core: Window) -> Array:
        window = windows.widened(core, HALO, shape)
        planes, counts = image.reduced(factor, windows.scaled(window, factor, image.shape), channels)
        planes += DITHER * step / factor * np.random.default_rng(SEED).standard_normal(counts.shape, "f4")
        planes = np.clip((planes - black) / (white - black), -1e3, 1e3).astype("f4")
        rims = [(0, 0), *((0, -length % CELL) for length in counts.shape)]
        picture = np.pad(spread_in(planes, counts > 0), rims, "symmetric").repeat(3 // len(planes), 0)
        inner = windows.within(core, window)
        answer = forward(inputs(picture), Trained("recon.damage"))[inner]
        return np.where(counts[inner][..., None] > 0, np.clip(np.rint(NAT * answer), -LIMIT, LIMIT), -LIMIT).astype(
            "i1"
        )

    odds, cores = np.empty((*shape, 2), "i1"), windows.cut(shape, PIECE, HALO)
    for core, done in zip(cores, progress(threads.several(piece, cores, len(cores)), len(cores), "piece")):
        odds[core] = done
    return odds
