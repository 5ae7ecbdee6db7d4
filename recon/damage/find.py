"""Deciding for each mark between "picture" and "damage" (Lemm, Remark 9).

The network was trained with the cost of each mistake, so its odds say whether mending does more good than harm.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recon.common import Array, Grid
from recon.damage.neighbours import shown_by
from recon.damage.odds import NAT, log_odds
from recon.grids import windows
from recon.grids.masked import MaskedImage
from recon.model.labels import labelled

# A mark is mended if its surest pixel has these log odds. --sensitivity moves them by up to half of this range.
SURE = 1.3
RANGE = 4.0
# A mark reaches as far as its log odds stay within this many nats of that, or its faint rim would stay as a ring.
RIM = 2.3
# The network knows marks up to about 20 pixels wide. Wider or softer ones are sought on a copy reduced so many times.
REDUCTION = 5
# A copy with a side of fewer pixels than this shows too little to judge by.
MIN_SIDE = 32


@dataclass(frozen=True, eq=False)
class Damage:
    mask: Array
    marks: int  # How many connected marks the mask holds.
    doubtful: int  # How many were left, though mending was as likely right as wrong.


def _odds(image: MaskedImage) -> Array:
    """Return the highest odds that any channel or size gives each pixel. Three colours are judged together."""
    count = image.pixels.shape[2]
    groups = [[0, 1, 2]] if count in (3, 4) else [[channel] for channel in range(count)]
    odds = np.max([log_odds(image, channels, 1) for channels in groups], axis=0)
    for channels in groups if min(image.shape) >= REDUCTION * MIN_SIDE else ():
        coarse = log_odds(image, channels, REDUCTION)
        np.maximum(odds, coarse.repeat(REDUCTION, 0).repeat(REDUCTION, 1)[windows.whole(image.shape)], out=odds)
    return np.asarray(odds)


def find_damage(
    image: MaskedImage, area: Grid | None, sensitivity: float, neighbours: Sequence[MaskedImage] = ()
) -> Damage:
    """Find the damage within `area`. What one of the `neighbours` in a series also shows is picture."""
    odds, sure = _odds(image), SURE + RANGE * (0.5 - sensitivity)
    mask = odds > NAT * (sure - RIM)
    if area is not None:
        mask &= area[windows.whole(image.shape)]
    labels, boxes = labelled(mask)
    members, peaks = labels[mask] - 1, np.full(len(boxes), -np.inf)
    np.maximum.at(peaks, members, odds[mask] / NAT)
    for neighbour in neighbours if np.any(peaks > sure - SURE) else ():
        peaks[shown_by(neighbour, image, labels, len(boxes))] = -np.inf
    mask[mask] = peaks[members] > sure
    return Damage(mask, int(np.sum(peaks > sure)), int(np.sum((peaks > sure - SURE) & (peaks <= sure))))
