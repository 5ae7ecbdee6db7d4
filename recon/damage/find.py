"""Deciding for each mark between "picture" and "damage" (Lemm, Remark 9).

The network was trained with the cost of each mistake, so its odds say whether mending does more good than harm.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recon.common import Array, Box, Grid, Shape, Window
from recon.damage.creases import creases
from recon.damage.halos import halos
from recon.damage.neighbours import shown_by
from recon.damage.odds import LIMIT, NAT, contrast, log_odds
from recon.damage.rows import in_rows
from recon.damage.specks import favour_specks
from recon.damage.suspicion import suspicion
from recon.grids import windows
from recon.grids.masked import MaskedImage
from recon.grids.morphology import dilate
from recon.model.labels import labelled
from recon.model.report import Mark

# A mark is mended if its surest pixel has these log odds. --sensitivity moves them by up to half of this range.
SURE = 1.5
RANGE = 4.0
# Pixels beside a mark are mended too if their log odds lie within this many nats of that, or a ring would stay.
SOFT_EDGE = 2.75
# The marks with at least these log odds show how common each kind of damage is on a scan.
OBVIOUS = 3.0
# The network's odds hold as they are on a scan with this many obvious marks of one kind for each pixel.
USUAL_RATE = 2e-5
# So many pixels at that rate are counted in beforehand, so that a small picture does not tell much.
PRIOR_PIXELS = 70_000
# The rate moves the log odds by at most this many nats.
MAX_SHIFT = 1.5
# The commoner kind of thin marks gains this many nats more, as far as the `suspicion` of the whole picture allows.
THIN_BONUS = 2.0
# A shift shrinks a mark by at most this many nats, so that one which is mended goes whole.
REACH_SHIFT = 1.0
# A false alarm erases more the wider it is. Beyond this many pixels, each e-fold of a mark's width costs so many nats.
FREE_WIDTH = 3.6
WIDTH_COST = 2.6
# A mark lies flat against the border if it is over this many times as long as it reaches into the image.
FLAT = 3
# The network knows marks up to about 15 pixels wide. Wider or softer ones are sought on a copy reduced so many times.
REDUCTION = 5
# A false alarm on that copy erases more, so its log odds count this many nats less, but not on a fine scan.
WIDE_COST = 1.0
# A crisp picture may have soft spots from its sensor, so wide marks lose only this share of what thin ones do.
WIDE_SUSPICION = 0.3
# There, stars, cells, eyes and buttons look like specks. So a contrast of the picture's whole range costs so many nats.
CONTRAST_COST = 60.0
# Clouds look like soft spots. So each e-fold of a length beyond this many cells costs so many nats.
SPOT_LENGTH = 9
LENGTH_COST = 4.0
# Neither cost holds if a suspect picture shows hairs there, of this many cells in all. Its dust is then so wide.
MIN_HAIRS = 20
# A hair is at least this many cells long, and fills at most this share of the square of that length.
HAIR_LENGTH = 6
HAIR_SHARE = 0.4
# It has at least these log odds.
HAIR_ODDS = 0.5
# A copy with a side of fewer pixels than this shows too little to judge by.
MIN_SIDE = 32


@dataclass(frozen=True, eq=False)
class Damage:
    mask: Array
    marks: list[Mark]  # The connected parts of the mask, and those that came close to being mended.


def _weighed(odds: Array, counted: "Array | bool", bonus: float, limits: Array) -> Array:
    """Join the odds (height, width, 2) of light and dark marks, each times its rate among the `counted` pixels.

    This is Bayes's rule: where a kind of damage has no obvious marks, its doubtful ones are mostly picture.
    The commoner kind gains a `bonus`, but log odds are shifted up by no more than that kind's entry in `limits`.
    Of the result's two planes, the first says whether a mark is damage, and the second how far it reaches.
    A high rate raises only the first, or each mark would spread over the faint detail beside it.
    """
    kinds = odds[..., 0], odds[..., 1]
    counts = [len(labelled((own > NAT * OBVIOUS) & (own > other) & counted)[1]) for own, other in (kinds, kinds[::-1])]
    weighed = []
    for own, count, most in zip(kinds, counts, limits):
        ratio = (count / USUAL_RATE + PRIOR_PIXELS) / (own.size + PRIOR_PIXELS)
        shift = min(max(np.log(ratio), -MAX_SHIFT) + bonus * (count == max(counts)), MAX_SHIFT, most)
        weighed.append(np.stack([own + round(NAT * shift), own + round(NAT * np.clip(shift, -REACH_SHIFT, 0))]))
    return np.asarray(np.maximum(*weighed))


def _lengths(boxes: list[Window]) -> Array:
    return np.array([max(windows.size(box)) for box in boxes], int)


def _length_of_hairs(marks: Array) -> int:
    labels, boxes = labelled(marks)
    lengths, areas = _lengths(boxes), np.bincount(labels.ravel())[1:]
    return int(lengths[(lengths >= HAIR_LENGTH) & (areas < HAIR_SHARE * lengths**2)].sum())


def _along_border(boxes: list[Window], shape: Shape) -> Array:
    """For each mark, whether it lies flat against the border, as a frame or a cut-off object does."""

    def lines(along: slice, across: slice, side: int) -> bool:
        touches, width = across.start == 0 or across.stop == side, across.stop - across.start
        return bool(touches and along.stop - along.start > FLAT * width)

    return np.array([lines(*box, shape[1]) or lines(box[1], box[0], shape[0]) for box in boxes], bool)


def _less_for_shape(odds: Array) -> Array:
    """Lower the `_weighed` odds of wide marks, and rule out those that stand in rows or line the border."""
    labels, boxes = labelled(odds[1] > 0)
    areas = np.bincount(labels[labels > 0])[1:]
    costs = WIDTH_COST * np.log(np.maximum(areas / _lengths(boxes) / FREE_WIDTH, 1))
    costs[in_rows(boxes, areas) | _along_border(boxes, labels.shape)] = np.inf
    charged = dilate(np.append(0, NAT * costs).clip(0, 2 * LIMIT).astype("u1")[labels], 5)  # Their edges pay too.
    odds[0] = np.maximum(odds[0] - charged, -LIMIT)
    return odds


def _less_for_looks(wide: Array, image: MaskedImage, channels: list[int]) -> Array:
    """Lower the odds of the marks on the reduced copy that are too strong or too long for a soft spot."""
    labels, boxes = labelled(wide.max(2) > 0)
    too_long = np.append(0, NAT * LENGTH_COST * np.log(np.maximum(_lengths(boxes) / SPOT_LENGTH, 1)))
    cost = NAT * CONTRAST_COST * contrast(image, channels, REDUCTION, labels > 0) + dilate(too_long[labels], 3)
    return np.asarray(np.maximum(np.rint(wide - cost[..., None]), -LIMIT), "i1")


def _with_creases(
    thin: Array, image: MaskedImage, channels: list[int], raw: Array, suspected: float, sure: float
) -> None:
    """Raise the `_weighed` odds of the creases among the `raw` odds of light marks."""
    # A crisp picture has light lines of its own, so a negative suspicion counts double against a crease.
    shift = min(suspected, 2 * suspected, MAX_SHIFT)
    for at, pixels, own in creases(image, channels, raw, sure - shift):
        whole = dilate(pixels, 3)
        thin[:, *at][:, whole] = np.maximum(thin[:, *at][:, whole], min(round(NAT * (own + shift)), LIMIT))


def _odds(image: MaskedImage, channels: list[int], sure: float) -> Array:
    """Return the `_weighed` odds of thin marks or of wide ones, whichever are higher."""
    raw = log_odds(image, channels, 1)
    suspected, crispness = suspicion(image, channels, raw)
    # At the highest sensitivity the user vouches for the damage, so a negative suspicion counts less towards it.
    suspected = np.maximum(suspected, suspected * np.interp(sure, (SURE - RANGE / 2, SURE), (0.25, 1)))
    thin = _less_for_shape(_weighed(raw, True, THIN_BONUS, suspected))
    favour_specks(thin, image, channels, crispness, float(suspected.max()))
    _with_creases(thin, image, channels, raw[..., 0], float(suspected[0]), sure)
    if min(image.shape) < REDUCTION * MIN_SIDE:
        return thin
    # The copy shows the thin marks too, but those say nothing of how common wide ones are.
    counted = ~dilate(windows.block_sums(thin[1] > NAT * SURE, REDUCTION) > 0, 3)
    wide = log_odds(image, channels, REDUCTION)
    is_fine_scan = suspected.max() > 0 and _length_of_hairs((wide.max(2) > NAT * HAIR_ODDS) & counted) >= MIN_HAIRS
    if not is_fine_scan:
        wide = _less_for_looks(wide, image, channels)
    wide = _weighed(wide, counted, THIN_BONUS * is_fine_scan, MAX_SHIFT + WIDE_SUSPICION * np.minimum(suspected, 0))
    wide -= round(NAT * WIDE_COST * (not is_fine_scan))
    wide[1, dilate(wide[0] > NAT * sure, 3)] = LIMIT  # A wide mark has a wide soft edge, so it grows by one cell.
    wide = wide.repeat(REDUCTION, 1).repeat(REDUCTION, 2)[:, *windows.whole(image.shape)]
    return np.maximum(thin, wide, out=thin)


def _peaks(values: Array, members: Array, count: int) -> Array:
    """Return the largest of the `values` in each of `count` marks, to which the pixels belong as `members` says."""
    peaks = np.full(count, -np.inf)
    np.maximum.at(peaks, members, values.astype("f8"))
    return peaks


def _listed(mask: Array, odds: Array, mended: bool) -> list[Mark]:
    """Describe the connected parts of a mask. Each has the highest `odds` in it."""
    labels, boxes = labelled(mask)
    members = labels[mask] - 1
    ratios = np.exp(_peaks(odds[mask], members, len(boxes)) / NAT).round(2)
    described = zip(boxes, ratios.tolist(), np.bincount(members).tolist())
    return [Mark(Box.of(box), ratio, area, mended) for box, ratio, area in described]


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
    cores = reach > NAT * (sure - SURE)
    labels, boxes = labelled(cores)
    members = labels[cores] - 1
    peaks = _peaks(odds[cores], members, len(boxes)) / NAT
    for neighbour in neighbours if np.any(peaks > sure - SURE) else ():
        peaks[shown_by(neighbour, image, labels, len(boxes))] = -np.inf
    mask, doubtful = (
        np.append(False, each)[labels] for each in (peaks > sure, (peaks > sure - SURE / 2) & (peaks <= sure))
    )
    mask = dilate(mask, 3) & (reach > NAT * (sure - SOFT_EDGE))
    if count in (3, 4):
        mask |= halos(image, mask) & (reach > -LIMIT)
    return Damage(mask, _listed(mask, odds, True) + _listed(doubtful, odds, False))
