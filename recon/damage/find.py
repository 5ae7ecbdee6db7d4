"""Deciding for each mark between "picture" and "damage" (Lemm, Remark 9).

The network was trained with the cost of each mistake, so its odds say whether mending does more good than harm.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recon.common import Array, Box, Grid
from recon.damage.neighbours import shown_by
from recon.damage.odds import LIMIT, NAT, contrast, log_odds
from recon.grids import windows
from recon.grids.masked import MaskedImage
from recon.grids.morphology import dilate
from recon.model.labels import labelled
from recon.model.report import Mark

# A mark is mended if its surest pixel has these log odds. --sensitivity moves them by up to half of this range.
SURE = 1.5
RANGE = 4.0
# Pixels beside a mark are mended too if their log odds lie within this many nats of that, or a ring would stay.
RIM = 2.75
# The marks with at least these log odds show how common each kind of damage is on a scan.
PLAIN = 3.0
# The network's odds hold as they are on a scan with this many plain marks of one kind for each pixel.
USUAL_RATE = 2e-5
# So many pixels at that rate are counted in beforehand, so that a small picture does not tell much.
PRIOR_PIXELS = 70_000
# The rate moves the log odds by at most this many nats. So a plain mark is mended even if it is the only one.
MAX_SHIFT = 1.5
# The network knows marks up to about 15 pixels wide. Wider or softer ones are sought on a copy reduced so many times.
REDUCTION = 5
# A false alarm on that copy erases more, so its log odds count this many nats less.
WIDE_COST = 1.0
# There, stars, cells, eyes and buttons look like specks. So a contrast of the picture's whole range costs so many nats,
CONTRAST_COST = 60.0
# unless the copy shows hairs with this many cells of length in all. They prove that the scan's dust is so wide.
MIN_HAIRS = 20
# A hair is at least this many cells long, and fills at most this share of the square of that length.
HAIR_LENGTH = 6
HAIR_SHARE = 0.4
# A copy with a side of fewer pixels than this shows too little to judge by.
MIN_SIDE = 32


@dataclass(frozen=True, eq=False)
class Damage:
    mask: Array
    marks: list[Mark]  # The connected parts of the mask, and those that came close to being mended.


def _weighed(odds: Array, counted: "Array | bool") -> Array:
    """Join the odds (height, width, 2) of light and dark marks, each times its rate among the `counted` pixels.

    This is Bayes's rule: where a kind of damage has no plain marks, its doubtful ones are mostly picture.
    Of the result's two planes, the first says whether a mark is damage, and the second how far it reaches.
    A high rate raises only the first, or each mark would spread over the faint detail beside it.
    """
    light, dark = odds[..., 0], odds[..., 1]
    weighed = []
    for own, other in ((light, dark), (dark, light)):
        count = len(labelled((own > NAT * PLAIN) & (own > other) & counted)[1])
        ratio = (count / USUAL_RATE + PRIOR_PIXELS) / (own.size + PRIOR_PIXELS)
        shift = round(NAT * np.clip(np.log(ratio), -MAX_SHIFT, MAX_SHIFT))
        weighed.append(np.stack([own + shift, own + min(shift, 0)]))
    return np.asarray(np.maximum(*weighed))


def _length_of_hairs(marks: Array) -> int:
    labels, boxes = labelled(marks)
    lengths, areas = np.array([max(windows.size(box)) for box in boxes]), np.bincount(labels.ravel())[1:]
    return int(lengths[(lengths >= HAIR_LENGTH) & (areas < HAIR_SHARE * lengths**2)].sum())


def _odds(image: MaskedImage, channels: list[int], sure: float) -> Array:
    """Return the `_weighed` odds of thin marks or of wide ones, whichever are higher."""
    odds = _weighed(log_odds(image, channels, 1), True)
    if min(image.shape) < REDUCTION * MIN_SIDE:
        return odds
    # The copy shows the thin marks too, but those say nothing of how common wide ones are.
    counted = ~dilate(windows.block_sums(odds[0] > NAT * SURE, REDUCTION) > 0, 3)
    wide = log_odds(image, channels, REDUCTION)
    if _length_of_hairs((wide.max(2) > NAT * SURE) & counted) < MIN_HAIRS:
        cost = NAT * CONTRAST_COST * contrast(image, channels, REDUCTION)
        wide = np.maximum(np.rint(wide - cost[..., None]), -LIMIT).astype("i1")
    wide = _weighed(wide, counted) - round(NAT * WIDE_COST)
    wide[1, dilate(wide[0] > NAT * sure, 3)] = LIMIT  # A wide mark has a wide rim, so it grows by one cell.
    return np.maximum(odds, wide.repeat(REDUCTION, 1).repeat(REDUCTION, 2)[:, *windows.whole(image.shape)], out=odds)


def _listed(mask: Array, odds: Array, mended: bool) -> list[Mark]:
    """Describe the connected parts of a mask. Each has the `odds` of its surest pixel."""
    labels, boxes = labelled(mask)
    members, peaks = labels[mask] - 1, np.full(len(boxes), -np.inf)
    np.maximum.at(peaks, members, odds[mask] / NAT)
    described = zip(boxes, np.exp(peaks).round(2).tolist(), np.bincount(members).tolist())
    return [Mark(Box.of(box), peak, area, mended) for box, peak, area in described]


def find_damage(
    image: MaskedImage, area: Grid | None, sensitivity: float, neighbours: Sequence[MaskedImage] = ()
) -> Damage:
    """Find the damage within `area`. What one of the `neighbours` in a series also shows is picture."""
    sure = SURE + RANGE * (0.5 - sensitivity)
    count = image.pixels.shape[2]
    groups = [[0, 1, 2]] if count in (3, 4) else [[each] for each in range(count)]  # Colours are judged together.
    odds, reach = functools.reduce(np.maximum, (_odds(image, channels, sure) for channels in groups))
    if area is not None:
        reach[~area[windows.whole(image.shape)]] = -LIMIT
    mask = reach > NAT * (sure - SURE)
    labels, boxes = labelled(mask)
    members, peaks = labels[mask] - 1, np.full(len(boxes), -np.inf)
    np.maximum.at(peaks, members, odds[mask] / NAT)
    for neighbour in neighbours if np.any(peaks > sure - SURE) else ():
        peaks[shown_by(neighbour, image, labels, len(boxes))] = -np.inf
    doubtful = np.zeros_like(mask)
    doubtful[mask] = ((peaks > sure - SURE / 2) & (peaks <= sure))[members]
    mask[mask] = peaks[members] > sure
    mask = dilate(mask, 3) & (reach > NAT * (sure - RIM))
    return Damage(mask, _listed(mask, odds, True) + _listed(doubtful, odds, False))
