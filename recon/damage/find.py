"""Deciding for each speck between "picture" and "dust" (Lemm, Remark 9).

The network sees a small neighbourhood. The scan as a whole says more: its dust has a usual tone and size, and where
dust is, many specks are sure. Highlights and twigs give many doubtful ones. So each kind has its own threshold.
"""

import math
from dataclasses import dataclass

import numpy as np

from recon.common import Array, Grid
from recon.damage.odds import NAT, black_and_white, log_odds
from recon.grids import windows
from recon.grids.masked import MaskedImage
from recon.grids.morphology import dilate, erode
from recon.model.filters import blur
from recon.model.labels import labelled

CELLS, FEWEST_CELLS = (1, 2, 4, 8), 64  # the network knows specks up to 12 cells wide; and it needs so many across
SURE, NOTICED = 2.0, 1.0  # nats: a speck's mean odds from which it counts as sure, and its highest to count at all
UNSEEN = 0.5, 10  # sure specks and noticed ones that are counted beforehand, as most scans have little dust
HALF_SURE, STEEPNESS = 0.5, 4.8  # the share of sure specks at which the threshold is 0, and its nats for each factor e
STRICTEST = 4.3  # nats: so that a lone speck passes if it is plain
BEHIND = 6.0  # nats more, for each factor e by which another kind leads
FINER = 0.35  # the lead of a finer copy that is as sure: a coarser one would then add only nostrils and the like
THICK = 2.4  # the least nats, for each cell of thickness past the first: a pupil or an ear is a great loss
FRINGE = -1.5  # nats from which a speck's neighbours are taken too, as its faint rim would stay as a ring
RANGE = 6.0  # nats between the least sensitivity and the most


@dataclass(frozen=True, eq=False)
class _Specks:
    """Those of one tone, on the scan reduced to squares of side `cell`. They are joined cells with odds above even."""

    cell: int
    odds: Array  # in 1/NAT
    means: Array  # each one's odds, in nats
    thickness: Array  # its cells over those on its rim
    sureness: float  # the logarithm of the share of sure ones

    @classmethod
    def of(cls, cell: int, odds: Array) -> "_Specks":
        members, nats = labelled(odds > 0)[0][odds > 0] - 1, odds[odds > 0] / NAT
        sizes, inner = np.bincount(members), np.bincount(members, erode(odds > 0, 3)[odds > 0])
        means, noticed = np.bincount(members, nats) / sizes, len(np.unique(members[nats > NOTICED]))
        sure = np.sum(1 / (1 + np.exp(2 * (SURE - means))))
        thickness = sizes / np.maximum(sizes - inner, 1)
        return cls(cell, odds, means, thickness, math.log((sure + UNSEEN[0]) / (noticed + UNSEEN[1])))

    def taken(self, kinds: "list[_Specks]", handicap: float) -> "Array | None":
        """The pixels of those that pass, among all `kinds` of specks on the scan."""
        own = min(STEEPNESS * (math.log(HALF_SURE) - self.sureness), STRICTEST)
        lead = max(each.sureness + FINER * (each.cell < self.cell) for each in kinds) - self.sureness
        threshold = own + BEHIND * lead
        least = np.minimum(THICK * (self.thickness - 1), STRICTEST)
        passed = self.means > np.maximum(threshold, least) + handicap
        if not passed.any():
            return None
        cells = np.append(False, passed)[labelled(self.odds > 0)[0]]
        cells = dilate(cells, 3) & (self.odds > NAT * FRINGE)
        if self.cell == 1:
            return np.asarray(cells)
        return blur(cells.repeat(self.cell, 0).repeat(self.cell, 1), self.cell / 2) > 0.5  # with rounded corners


def find_damage(image: MaskedImage, area: Grid | None, sensitivity: float) -> tuple[Array, int]:
    """The damaged pixels within `area`, and the number of specks that they form."""
    damage, whole, ends = np.zeros(image.shape, bool), windows.whole(image.shape), black_and_white(image)
    cells = [each for each in CELLS if each == 1 or min(image.shape) >= each * FEWEST_CELLS]
    kinds = [_Specks.of(cell, tone) for cell in cells for tone in np.moveaxis(log_odds(image, cell, *ends), 2, 0)]
    for kind in kinds:
        if (taken := kind.taken(kinds, RANGE * (0.5 - sensitivity))) is not None:
            damage |= taken[whole]
    if area is not None:
        damage &= area[whole]
    return damage, len(labelled(damage)[1])
