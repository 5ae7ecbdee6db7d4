"""How likely a picture is to be damaged at all. The network sees too little of it at once to know that.

Two things tell. Dust lies on the film or the print, so the camera's lens has not blurred it: in a soft picture a
sharp speck is dirt, while a crisp picture is full of sharp specks of its own. And damage ignores the picture, so it
stands out: on a dusty scan the network takes the most conspicuous specks for damage, and on a clean one it knows them.
"""

import functools
import math

import numpy as np

from recon.common import Array, Shape, Window
from recon.damage.odds import NAT, levels
from recon.grids.masked import MaskedImage
from recon.grids.morphology import dilate
from recon.model.filters import blur, box_mean, spread_in

# These constants are empirical, unless their comment gives a source.
SIDE = 400  # A large scan is judged by windows of this many pixels a side,
WINDOWS = 3  # of which this many lie along each axis.
STRONGEST = 0.998  # This quantile of the detail's size stands for the picture's strongest edges.
NOISE_QUANTILE = 4.6  # For Gaussian noise, that quantile is this many times the median.
FAINTEST = 0.0025  # Detail counts as at least this share of the range, so that a flat ground divides nothing by zero.
SUSPECT = 0.5  # What has higher log odds than these is left out of the picture's own detail.
SPECK = 5  # A speck is narrower than this many pixels.
LONE = 6.0  # A failed pixel departs from its neighbours by this many times their spread. The sharpest star stays below.
BEYOND_GRAIN = 4.0  # It also departs by this many times the spread that the grain gives them.
PIXELS_PER_SPECK = 8000  # One conspicuous speck is taken for so many pixels.
MOST_SAID = 4.0  # One speck's log odds count up to this size.
# The suspicion in nats is this times the specks' mean log odds, plus so much at these values of the crispness.
# Any picture of clouds is soft, so more softness adds nothing until it is that of a scan finer than its film.
SPECK_WEIGHT = 1.3
BY_CRISPNESS = ((-1.2, -0.85, -0.45, 0.3, 0.9), (7.5, 2.95, 2.95, -1.55, -9.0))
LEAST = -4.5  # It is no lower than this, so that an unmistakable mark is mended on any picture.


def _windows(shape: Shape) -> list[Window]:
    def spans(length: int) -> list[slice]:
        if length <= WINDOWS * SIDE:
            return [slice(0, length)]
        starts = (round((index + 0.5) * length / WINDOWS - SIDE / 2) for index in range(WINDOWS))
        return [slice(start, start + SIDE) for start in starts]

    return [(rows, columns) for rows in spans(shape[0]) for columns in spans(shape[1])]


def prominence(grey: Array) -> Array:
    """Return how far each pixel is lighter than its ground if it belongs to a speck, in sizes of the detail nearby."""
    softer, smoothed = blur(grey, 0.8), blur(grey, 0.5)
    detail = abs(grey - softer) + abs(softer - blur(grey, 1.6))
    top_hat = smoothed - dilate(-dilate(-smoothed, SPECK), SPECK)
    return np.asarray(top_hat / (blur(np.sqrt(detail), 5.0) ** 2 + FAINTEST))


def lone_pixels(grey: Array) -> Array:
    """Return the pixels that are far from the middle of every pair of opposite neighbours, while those pairs agree."""
    around, (height, width) = np.pad(grey, 1, "edge"), grey.shape
    pairs = [
        around[1 + y : 1 + y + height, 1 + x : 1 + x + width] + around[1 - y : 1 - y + height, 1 - x : 1 - x + width]
        for y, x in ((0, 1), (1, 0), (1, 1), (1, -1))
    ]
    low, high = functools.reduce(np.minimum, pairs) / 2, functools.reduce(np.maximum, pairs) / 2
    usual = box_mean(np.sqrt(high - low), 9) ** 2  # This much of the pairs' spread is grain.
    least = LONE * np.maximum(high - low - usual, 0) + BEYOND_GRAIN * usual + 2 * FAINTEST
    return np.asarray(np.maximum(low - grey, grey - high) > least)


def details(grey: Array) -> tuple[Array, Array]:
    """Return the size of the fine detail, and that of coarser detail."""
    return abs(grey - blur(grey, 0.8)), abs(blur(grey, 1.6) - blur(grey, 3.2))


def _measures(grey: Array) -> Array:
    """Return four planes: the size of fine and of coarser detail, and the prominence of light and dark specks."""
    both = np.stack([prominence(grey), prominence(-grey)])
    return np.stack([*details(grey), *np.where(both == dilate(both, 2 * SPECK - 1), both, 0)])


def _crispness(fine: Array, coarse: Array) -> float:
    """Return the log ratio of the strongest fine detail to the strongest coarse detail, beyond what grain explains.

    It is about 0 for edges that are one pixel wide. A bare ground counts as soft.
    """
    grain, strongest = np.quantile([fine, coarse], (0.5, STRONGEST), axis=1)
    beyond = np.sqrt(np.maximum(strongest**2 - (NOISE_QUANTILE * grain) ** 2, 0))
    floor = 2 * grain[0] + FAINTEST
    return math.log((beyond[0] + floor / 2) / (beyond[1] + floor))


def _evidence(image: MaskedImage, channels: list[int], odds: Array) -> tuple[Array, float]:
    """Return the mean log odds of the most conspicuous light specks and dark ones, and the picture's crispness."""
    black, white, _ = levels(image, channels)
    samples = []
    for window in _windows(image.shape):
        planes, counts = image.reduced(1, window, channels)
        grey = np.clip(spread_in((planes - black) / (white - black), counts > 0).mean(0), -1e3, 1e3)
        nearby = dilate(np.moveaxis(odds[window], 2, 0), 3) / np.float32(NAT)
        highest = dilate(np.where(lone_pixels(grey), np.inf, nearby.max(0)), SPECK)
        samples.append(np.stack([*_measures(grey), *nearby, highest])[:, counts > 0])
    sizes, prominences, verdicts, (highest,) = np.split(np.concatenate(samples, axis=1), [2, 4, 6])
    own, count = highest < SUSPECT, len(highest) // PIXELS_PER_SPECK + 1
    if not own.any():
        return np.zeros(2), 0.0
    conspicuous = np.take_along_axis(verdicts, np.argsort(prominences, kind="stable")[:, -count:], 1)
    return conspicuous.clip(-MOST_SAID, MOST_SAID).mean(1), _crispness(*sizes[:, own])


def suspicion(image: MaskedImage, channels: list[int], odds: Array) -> tuple[Array, float]:
    """Return the nats that the picture may add to the `odds` of light marks and of dark ones, and its crispness."""
    verdicts, crispness = _evidence(image, channels, odds)
    return np.maximum(SPECK_WEIGHT * verdicts + np.interp(crispness, *BY_CRISPNESS), LEAST), crispness
