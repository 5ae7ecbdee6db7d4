"""Deciding for each mark between "picture" and "damage" (Lemm, Remark 9).

The network was trained with the cost of each mistake, so its odds say whether mending does more good than harm.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recon.common import Array, Grid
from recon.damage.neighbours import shown_by
from recon.damage.odds import LIMIT, NAT, log_odds
from recon.grids import windows
from recon.grids.masked import MaskedImage
from recon.grids.morphology import dilate
from recon.model.labels import labelled

# A mark is mended if its surest pixel has these log odds. --sensitivity moves them by up to half of this range.
SURE = 1.125
RANGE = 4.0
# Pixels beside a mark are mended too if their log odds lie within this many nats of that, or a ring would stay.
RIM = 2.5
# The marks with at least these log odds show how common each kind of damage is on a scan.
PLAIN = 3.0
# The network's odds hold as they are on a scan with this many plain marks of one kind for each pixel.
USUAL_RATE = 3e-5
# So many pixels at that rate are counted in beforehand, so that a small picture does not tell much.
PRIOR_PIXELS = 70_000
# The rate moves the log odds within these limits. So a plain mark is mended even if it is the only one.
RATE_LIMITS = (-1.5, 0.5)
# The network knows marks up to about 15 pixels wide. Wider or softer ones are sought on a copy reduced so many times.
REDUCTION = 4
# A false alarm on that copy erases more, so its log odds count this many nats less.
WIDE_COST = 1.0
# A copy with a side of fewer pixels than this shows too little to judge by.
MIN_SIDE = 32


@dataclass(frozen=True, eq=False)
class Damage:
    mask: Array
    marks: int  # How many connected marks the mask holds.
    doubtful: int  # How many were left, though they came close to being mended.


def _weighed(odds: Array) -> Array:
    """Join the odds (height, width, 2) of light and dark marks, each times its rate on this scan (Bayes's rule).

    A scan's dirt is of few kinds. Where a kind has no plain marks, its doubtful ones are mostly picture.
    """
    light, dark = odds[..., 0], odds[..., 1]
    weighed = []
    for own, other in ((light, dark), (dark, light)):
        count = len(labelled((own > NAT * PLAIN) & (own > other))[1])
        ratio = (count / USUAL_RATE + PRIOR_PIXELS) / (own.size + PRIOR_PIXELS)
        weighed.append(own + np.int8(round(NAT * np.clip(np.log(ratio), *RATE_LIMITS))))
    return np.asarray(np.maximum(*weighed))


def _odds(image: MaskedImage) -> Array:
    """Return the highest odds that any channel or size gives each pixel. Three colours are judged together."""
    count = image.pixels.shape[2]
    groups = [[0, 1, 2]] if count in (3, 4) else [[channel] for channel in range(count)]

    def at(factor: int) -> Array:
        return functools.reduce(np.maximum, (_weighed(log_odds(image, channels, factor)) for channels in groups))

    odds = at(1)
    if min(image.shape) >= REDUCTION * MIN_SIDE:
        coarse = (at(REDUCTION) - round(NAT * WIDE_COST)).repeat(REDUCTION, 0).repeat(REDUCTION, 1)
        np.maximum(odds, coarse[windows.whole(image.shape)], out=odds)
    return odds


def find_damage(
    image: MaskedImage, area: Grid | None, sensitivity: float, neighbours: Sequence[MaskedImage] = ()
) -> Damage:
    """Find the damage within `area`. What one of the `neighbours` in a series also shows is picture."""
    odds, sure = _odds(image), SURE + RANGE * (0.5 - sensitivity)
    if area is not None:
        odds[~area[windows.whole(image.shape)]] = -LIMIT
    mask = odds > NAT * (sure - SURE)
    labels, boxes = labelled(mask)
    members, peaks = labels[mask] - 1, np.full(len(boxes), -np.inf)
    np.maximum.at(peaks, members, odds[mask] / NAT)
    for neighbour in neighbours if np.any(peaks > sure - SURE) else ():
        peaks[shown_by(neighbour, image, labels, len(boxes))] = -np.inf
    mask[mask] = peaks[members] > sure
    mask = dilate(mask, 3) & (odds > NAT * (sure - RIM))
    return Damage(mask, int(np.sum(peaks > sure)), int(np.sum((peaks > sure - SURE / 2) & (peaks <= sure))))
