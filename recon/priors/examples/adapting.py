"""Finding the size, the angle and the contrast that the examples have in the image, and which of them to keep.

A few patches serve as probes. A view is good if the probes find windows that correlate well with them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recon.common import SEED, Array
from recon.model.filters import box_mean
from recon.model.measurement import Measurement
from recon.native import threads
from recon.options import Adapt
from recon.priors.examples.bank import Bank, Points, View
from recon.priors.examples.patches import points_of, priorities, squares
from recon.priors.examples.pieces import mixed, within_budget

PROBES = 64  # This many patches serve as probes,
PROBE_POINTS = 64  # each with this many pixels, which is too many to match by chance.
PROBE_SIDES = (24, 44)  # A probe is as wide as those pixels need, within these limits.
PROBED_PIXELS = 2**17  # Views are judged on this many pixels of the examples.
SCALES = (0.35, 2.85)  # These multiples of the examples' size are searched by default.
MAX_ZOOM = 32  # Examples are enlarged or reduced by at most this factor, beyond which a patch shows no shape of theirs.
SCALE_STEP = 2 ** (1 / 4)  # The searched scales lie this factor apart, which print still matches across.
ANGLES = 24  # So many angles are searched near the examples' own size, and only the quarter turns at other sizes.
NEAR_SIZE = 1.25  # Sizes within this factor are near.
FIRST_PROBES = 10  # All views are judged on this many probes,
FINALISTS = 10  # and this many of the best views on all.
REFINEMENTS = (0.08, 0.04)  # The best view then moves by these steps in its log scale and its angle.
REDUCED_BELOW = 0.7  # Below this scale, probes are compared with examples of half the size, or they would alias.
MAX_VIEWS = 4  # The bank holds the examples in at most this many views.
VIEW_COST = 0.1  # Each view other than the examples' own must lower the probes' mean log misfit by this much.
SECOND_CHANCE = 0.3  # A further view must lower it by this much more.
LEAST_MISFIT = 0.02  # This is added to a probe's relative misfit, so that no single exact match decides.
BANK_PIXELS = 2**19  # The bank has about this many pixels at most, since the search takes time in proportion.
RANKED_PIXELS = 2**22  # They are picked from at most this many.


def textured_corners(image: Array, measurement: Measurement, centres: Array, side: int, count: int) -> Array:
    """Draw the corners of up to `count` patches about the marked `centres`, in proportion to their contrast."""
    mean = box_mean(image, side | 1)
    contrast = np.sqrt(np.maximum(box_mean(image**2, side | 1) - mean**2, 0))[centres]
    order = np.argsort(np.random.default_rng(SEED).exponential(size=len(contrast)) / (contrast + 1e-9))[:count]
    return np.asarray(np.clip(np.argwhere(centres)[order] - side // 2, 0, np.subtract(measurement.shape, side)))


def probes_of(measurement: Measurement, image: Array) -> Points | None:
    """Return textured patches near the gaps, or None if none has enough pixels. `image` is a fill of one channel."""
    near = measurement.nearness > 0
    side = int(min(np.clip(np.sqrt(PROBE_POINTS / measurement.known[near].mean()), *PROBE_SIDES), *measurement.shape))
    beside_gaps = near & (box_mean(1.0 * ~measurement.known, 2 * side + 1) > 1e-6)
    corners = textured_corners(image, measurement, beside_gaps if beside_gaps.any() else near, side, PROBES)
    corners = corners[squares(measurement.known, corners, side).sum(1) >= PROBE_POINTS // 4]
    if not len(corners):
        return None
    points = points_of(measurement.values[0], priorities(measurement, ()), corners, side, PROBE_POINTS)
    points = points.take(np.flatnonzero(points.centred.any(1)))
    return points if len(points.counts) else None


def _turned_back(points: Points, turn: complex) -> Points:
    """Return the probes as they would lie in the examples, to the nearest pixel."""
    places = (points.columns + 1j * points.rows) / turn
    rows, columns = (np.rint(each - each.min(1, keepdims=True)).astype(int) for each in (places.imag, places.real))
    return Points(rows, columns, points.values, points.counts)


@dataclass(frozen=True, eq=False)
class _Judge:
    """It turns the probes rather than the examples, which is far quicker."""

    pieces: Sequence[Array]
    probes: Points

    def _bank(self, view: View) -> Bank:
        return Bank.of(list(within_budget(view.of_all(self.pieces), PROBED_PIXELS)))

    @cached_property
    def banks(self) -> tuple[Bank, Bank]:
        """The examples at their own size, and at half of it."""
        return self._bank(View()), self._bank(View(0.5))

    def misfits(self, view: View, count: int = PROBES) -> Array:
        """Return the logarithm of 1 − r² for the first probes, where r is the correlation of each one's best window."""
        is_reduced = view.scale < REDUCED_BELOW
        points = _turned_back(self.probes.take(slice(count)), view.turn * (2 if is_reduced else 1))
        misfits = self.banks[is_reduced].nearest(points, 0.0, 4, PROBE_POINTS)[1][:, 0]
        return np.asarray(np.log(misfits / np.sum(points.centred**2, 1) + LEAST_MISFIT))


def _grid(scales: tuple[float, float]) -> list[View]:
    """Return the views that are searched. The first is the nearest to the examples' own."""
    low, high = (math.log(each, SCALE_STEP) for each in scales)
    steps = sorted(set(np.clip(np.arange(math.floor(low), math.ceil(high) + 1), low, high).tolist()), key=abs)
    views = []
    for scale in (SCALE_STEP**step for step in steps):
        count = ANGLES if max(scale / SCALE_STEP ** steps[0], SCALE_STEP ** steps[0] / scale) < NEAR_SIZE else 4
        views += [View(scale, math.tau * turn / count) for turn in range(count)]
    return views


def best_views(pieces: Sequence[Array], probes: Points, adapt: Adapt, scales: tuple[float, float] | None) -> list[View]:
    """Return the views in which the examples match the image, the best first. The pieces have one channel."""
    if adapt != "scale":
        return [View()]
    low, high = np.clip(scales or SCALES, 1 / MAX_ZOOM, MAX_ZOOM).tolist()
    middle = math.sqrt(low * high)
    if not SCALES[0] <= middle <= SCALES[1]:  # Far from their own size, the examples are resampled first.
        resized = list(within_budget(View(middle).of_all(pieces), PROBED_PIXELS))
        found = best_views(resized, probes, adapt, (low / middle, high / middle))
        return [View(each.scale * middle, each.angle) for each in found]
    judge, grid = _Judge(pieces, probes), _grid((max(low, SCALES[0] / 2), min(high, 2 * SCALES[1])))
    judge.banks  # noqa: B018  (They are made before the threads ask for them.)
    first_look = list(threads.each(lambda view: judge.misfits(view, FIRST_PROBES).mean(), grid))
    finalists = list(dict.fromkeys([grid[0], *(grid[each] for each in np.argsort(first_look)[:FINALISTS])]))
    misfits = dict(zip(finalists, threads.each(judge.misfits, finalists)))

    def cost(views: list[View]) -> float:
        return float(np.min([misfits[each] for each in views], 0).mean() + VIEW_COST * len(set(views) - {grid[0]}))

    chosen = [min(misfits, key=lambda view: cost([view]))]
    for step in REFINEMENTS:
        scale, angle = chosen[0]
        around = [View(scale, angle + step), View(scale, angle - step)]
        around += [View(float(np.clip(scale * math.exp(each), low, high)), angle) for each in (step, -step)]
        misfits |= zip(around, threads.each(judge.misfits, around))
        chosen = [min(misfits, key=lambda view: cost([view]))]
    while len(chosen) < MAX_VIEWS:
        # Any further view gives each probe a second chance, so it must gain more than that.
        best = min(([*chosen, view] for view in misfits), key=cost)
        if cost(best) > cost(chosen) - SECOND_CHANCE:
            break
        chosen = best
    return chosen


def _most_matched(pieces: list[Array], probes: Points) -> list[Array]:
    """Keep as many pieces as fit the bank: those that hold the most of the probes' best windows for their size."""
    if len(list(within_budget(pieces, BANK_PIXELS))) == len(pieces):
        return pieces
    bank = Bank.of([each[..., :1] for each in pieces])
    groups = [probes.take(slice(first, first + 8)) for first in range(0, len(probes.counts), 8)]
    places = np.concatenate(list(threads.each(lambda each: bank.nearest(each, 0.0, 64, PROBE_POINTS)[0], groups)))
    middles = places + int(probes.rows.max()) // 2 * bank.width + int(probes.columns.max()) // 2
    hits = np.bincount(bank.owners.take(middles.ravel(), mode="wrap") + 1, minlength=len(pieces) + 1)[1:]
    order = np.argsort(-hits / [each[..., 0].size for each in pieces], kind="stable")
    return list(within_budget((pieces[each] for each in order), BANK_PIXELS))


def bank_for(pieces: Sequence[Array], views: list[View], probes: Points, colours: Array) -> Bank:
    """Return the bank of these views in the image's units. `colours` is (the examples' channels, the bank's)."""
    resampled = (each for piece in mixed(pieces, colours) for view in views for each in view.of_all([piece]))
    bank = Bank.of(_most_matched(list(within_budget(resampled, RANKED_PIXELS)), probes))
    places = bank.nearest(probes, 0.0, 4, PROBE_POINTS)[0][:, :1]
    theirs = probes._replace(values=bank.planes[0].take(places + probes.rows * bank.width + probes.columns))
    ours, theirs_ = (np.linalg.norm(each.centred, axis=1) for each in (probes, theirs))
    return bank.scaled(float(np.median(ours / (theirs_ + 1e-9))))
