"""Deciding for each mark between "picture" and "damage" (Lemm, Remark 9).

The network was trained with the cost of each mistake, so its odds say whether mending does more good than harm.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recon.common import Array, Grid
from recon.damage.neighbours import shown_by
from recon.damage.odds import NAT, log_odds
from recon.grids import windows
from recon.grids.masked import MaskedImage
from recon.grids.morphology import dilate
from recon.model.labels import labelled

# A mark is mended if its surest pixel has these log odds. --sensitivity moves them by up to half of this range.
SURE = 1.125
RANGE = 4.0
# Pixels beside a mark are mended too if their log odds lie within this many nats of that, or a ring would stay.
RIM = 2.5
# A scan's dirt is mostly light or mostly dark. The marks with at least these log odds show which.
PLAIN = 3.0
# The log of their ratio is added to the odds of each tone, within these limits in nats.
TONE_LIMITS = (-2.0, 0.25)
# The network knows marks up to about 20 pixels wide. Wider or softer ones are sought on a copy reduced so many times.
REDUCTION = 5
# A copy with a side of fewer pixels than this shows too little to judge by.
MIN_SIDE = 32


@dataclass(frozen=True, eq=False)
class Damage:
    mask: Array
    marks: int  # How many connected marks the mask holds.
    doubtful: int  # How many were left, though they came close to being mended.


def _by_tone(odds: Array) -> Array:
    """Join the odds (height, width, 2) of light and dark marks. The tone that is rare on this scan counts less."""
    light, dark = odds[..., 0], odds[..., 1]
    plain = [(own > NAT * PLAIN) & (own > other) for own, other in ((light, dark), (dark, light))]
    counts = [len(labelled(each)[1]) + 2 for each in plain]  # The 2 keeps a few marks from telling much.
    shifts = np.rint(NAT * np.clip(np.log(np.divide(counts, counts[::-1])), *TONE_LIMITS)).astype("i2")
    return np.asarray(np.maximum(light + shifts[0], dark + shifts[1]))


def _odds(image: MaskedImage) -> Array:
    """Return the highest odds that any channel or size gives each pixel. Three colours are judged together."""
    count = image.pixels.shape[2]
    groups = [[0, 1, 2]] if count in (3, 4) else [[channel] for channel in range(count)]
    odds = functools.reduce(np.maximum, (_by_tone(log_odds(image, channels, 1)) for channels in groups))
    if min(image.shape) >= REDUCTION * MIN_SIDE:
        rest = image.without(odds > 0)  # Thin marks are hidden from the copy, which would find them again, far wider.
        coarse = np.max([log_odds(rest, channels, REDUCTION) for channels in groups], axis=(0, 3))
        # A wide mark has a wide rim, so the mark is grown by one cell of the copy.
        coarse[dilate(coarse > NAT * SURE, 3) & (coarse < 1)] = 1
        np.maximum(odds, coarse.repeat(REDUCTION, 0).repeat(REDUCTION, 1)[windows.whole(image.shape)], out=odds)
    return np.asarray(odds)


def find_damage(
    image: MaskedImage, area: Grid | None, sensitivity: float, neighbours: Sequence[MaskedImage] = ()
) -> Damage:
    """Find the damage within `area`. What one of the `neighbours` in a series also shows is picture."""
    odds, sure = _odds(image), SURE + RANGE * (0.5 - sensitivity)
    if area is not None:
        odds[~area[windows.whole(image.shape)]] = -127
    mask = odds > NAT * (sure - SURE)
    labels, boxes = labelled(mask)
    members, peaks = labels[mask] - 1, np.full(len(boxes), -np.inf)
    np.maximum.at(peaks, members, odds[mask] / NAT)
    for neighbour in neighbours if np.any(peaks > sure - SURE) else ():
        peaks[shown_by(neighbour, image, labels, len(boxes))] = -np.inf
    mask[mask] = peaks[members] > sure
    mask = dilate(mask, 3) & (odds > NAT * (sure - RIM))
    return Damage(mask, int(np.sum(peaks > sure)), int(np.sum((peaks > sure - SURE / 2) & (peaks <= sure))))
