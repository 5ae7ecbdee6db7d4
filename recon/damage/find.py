"""Deciding for each speck between "picture" and "dust" (Lemm, Remark 9).

The network sees a small neighbourhood. The scan as a whole says more: its dust has a usual tone and size, and where
dust is, many specks are sure. Highlights and twigs give many doubtful ones. So each tone and size has its own
threshold. The constants come from a logistic regression on drawn dust, on photographs that the network never saw.
"""

import math

import numpy as np

from recon.common import Array, Grid
from recon.damage.odds import NAT, black_and_white, log_odds
from recon.grids import windows
from recon.grids.masked import MaskedImage
from recon.model.filters import blur
from recon.model.labels import labelled

CELLS, FEWEST_CELLS = (1, 2, 4, 8), 64  # the network knows specks up to 12 cells wide; and it needs so many across
SURE, NOTICED = 2.0, 1.0  # nats: a speck's mean odds from which it counts as sure, and its highest to count at all
UNSEEN = 0.5, 10  # sure specks and noticed ones that are counted beforehand, as most scans have little dust
HALF_SURE, STEEPNESS = 0.5, 4.8  # the share of sure specks at which the threshold is 0, and its nats for each factor e
STRICTEST = 4.0  # nats: so that a lone speck passes if it is plain
HALVED, OTHER_TONE = (
    1.2,
    2.0,
)  # nats more: for each halving of the scan, and each factor e by which the other tone leads
RANGE = 6.0  # nats between the least sensitivity and the most


def _specks(odds: Array) -> tuple[Array, float]:
    """Of one tone: for each cell the mean odds of its speck, or −∞; and the logarithm of the share of sure specks."""
    labels = labelled(odds > 0)[0]
    members, nats = labels[odds > 0] - 1, odds[odds > 0] / NAT
    means = np.bincount(members, nats) / np.bincount(members)
    sure, noticed = np.sum(1 / (1 + np.exp(2 * (SURE - means)))), len(np.unique(members[nats > NOTICED]))
    return np.append(-np.inf, means).astype("f2")[labels], float(np.log((sure + UNSEEN[0]) / (noticed + UNSEEN[1])))


def _taken(odds: Array, handicap: float) -> Array:
    """The cells of the light and the dark specks that pass their thresholds."""
    (light, light_share), (dark, dark_share) = _specks(odds[..., 0]), _specks(odds[..., 1])

    def threshold(share: float) -> float:
        own = min(STEEPNESS * (math.log(HALF_SURE) - share), STRICTEST)
        return own + OTHER_TONE * (max(light_share, dark_share) - share) + handicap

    return np.asarray((light > threshold(light_share)) | (dark > threshold(dark_share)))


def _in_pixels(specks: Array, cell: int) -> Array:
    """With rounded corners."""
    return specks if cell == 1 else blur(specks.repeat(cell, 0).repeat(cell, 1), cell / 2) > 0.4


def find_damage(image: MaskedImage, area: Grid | None, sensitivity: float) -> tuple[Array, int]:
    """The damaged pixels within `area`, and the number of specks that they form."""
    damage, whole, ends = np.zeros(image.shape, bool), windows.whole(image.shape), black_and_white(image)
    for cell in (each for each in CELLS if each == 1 or min(image.shape) >= each * FEWEST_CELLS):
        handicap = HALVED * math.log2(cell) + RANGE * (0.5 - sensitivity)
        if (specks := _taken(log_odds(image, cell, *ends), handicap)).any():
            damage |= _in_pixels(specks, cell)[whole]
    if area is not None:
        damage &= area[whole]
    return damage, len(labelled(damage)[1])
