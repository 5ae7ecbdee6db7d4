"""Holding observed pixels back, shaped like the real gaps, to try priors on (3.2)."""

import numpy as np

from recon.common import SEED, Array
from recon.grids.morphology import dilate, erode
from recon.grids.windows import random_blocks
from recon.model.measurement import Measurement

MAX_SHARE = 0.1  # At most this share of the observed pixels is held back.
ENOUGH_PIXELS = 6000  # More held-back pixels than this no longer change a choice,
MIN_PIXELS = 12  # and fewer than this would choose by chance.
PIECE = 24  # Real gaps are cut into pieces of this many pixels a side: many small ones tell more than one large one.
# Held-back pixels lie at least so many times as far from the data as the missing ones: single ones, and blocks.
# Blocks must lie deeper, since a stretch of a line also has the next lines to go by.
AS_DEEP = (0.7, 1.2)


def _piece(measurement: Measurement) -> int:
    """Return the side of the pieces, which are as wide as the real gaps if those are wider."""
    depth = float(np.quantile(measurement.distance[~measurement.known], 0.8))
    return int(np.clip(10 * depth, PIECE, 6 * PIECE))


def _copies_of_gaps(measurement: Measurement, allowed: Array, count: float, rng: np.random.Generator) -> Array:
    """Pieces of the real gaps, moved a little onto observed pixels."""
    known, held = measurement.known, np.zeros(measurement.shape, bool)
    clear = allowed & erode(known, 3)
    count, piece = min(count, max(2 * np.sum(~known), ENOUGH_PIXELS / 4)), _piece(measurement)
    count = min(max(count, 2 * piece**2), known.sum() / 3) if piece > PIECE else count
    for attempt in range(40):
        reach = np.minimum(piece * (1 + attempt), measurement.shape)
        tries = (np.roll(~known, rng.integers(-reach, reach + 1), (0, 1)) & clear for _ in range(8))
        moved = max(tries, key=np.count_nonzero)  # This is the copy that real gaps cut into least.
        if moved.any():
            held |= moved & (random_blocks(held.shape, piece, rng) < min((count - held.sum()) / moved.sum(), 0.5))
            if held.sum() > known.sum() / 2:
                held &= ~moved
            clear &= ~dilate(held, 5)
        if held.sum() > 0.8 * count:
            break
    return held


def validation_pixels(measurement: Measurement, allowed: Array) -> Array:
    """Which observed pixels to hide from every prior. None, if too few could be spared.

    They are drawn with the image turned so that its centre of mass lies in one fixed octant. A turned or mirrored
    image then holds the same pixels back, and gets the same settings.
    """
    if not measurement.known.any():
        return np.zeros(measurement.shape, bool)
    mass = measurement.weight * (2 + np.tanh(measurement.values[0]))
    down, across = (mass.sum(1 - axis, "f8") @ np.linspace(-1, 1, mass.shape[axis]) for axis in (0, 1))

    def turned(plane: Array) -> Array:
        flipped = plane[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
        return flipped.T if abs(down) < abs(across) else flipped

    weight, held = turned(measurement.weight).copy(), np.zeros(measurement.shape, bool)
    turned(held)[:] = _draw(Measurement(weight[None], weight, np.zeros(1)), turned(allowed))
    return held


def importance_weights(measurement: Measurement, held: Array) -> Array:
    """Weights, of mean 1, with which the held-back pixels lie as deep in their holes as the missing ones do."""
    if not held.any() or measurement.known.all():
        return np.ones(np.count_nonzero(held))
    own, real = (
        np.log2(each).astype(int)
        for each in (measurement.without(held).distance[held], measurement.distance[~measurement.known])
    )
    deepest = int(np.quantile(own, 0.97))
    own, real = np.minimum(own, deepest), np.minimum(real, deepest)
    weights = (np.bincount(real, minlength=deepest + 1) + 1)[own] / np.bincount(own)[own]
    return np.asarray(weights / weights.mean())


def _draw(measurement: Measurement, allowed: Array) -> Array:
    known, rng = measurement.known, np.random.default_rng(SEED)
    count = min(MAX_SHARE * known.sum(), ENOUGH_PIXELS)
    held = np.zeros(measurement.shape, bool)
    if not known.all() and erode(known, 3).sum() > known.sum() / 4:
        held = _copies_of_gaps(measurement, allowed, count, rng)
    if held.sum() < max(MIN_PIXELS, count / 50):
        held = _scattered(measurement, allowed, count / known.sum(), rng)
    return held if held.sum() >= MIN_PIXELS else np.zeros_like(held)


def _scattered(measurement: Measurement, allowed: Array, share: float, rng: np.random.Generator) -> Array:
    """Hold back single pixels, or blocks where samples in lines or clumps lie nearer each other than the gaps."""
    known = measurement.known
    gap = 0.0 if known.all() else measurement.distance[~known].mean()
    held = known & allowed & (random_blocks(known.shape, 1, rng) < share)
    for side in (4, 8, 16, 32):
        if not held.any() or measurement.without(held).distance[held].mean() >= AS_DEEP[side > 4] * gap:
            break
        draws = random_blocks(known.shape, side, rng)
        blocks = known & allowed & (draws <= np.quantile(draws[known & allowed], share, method="lower"))
        held = blocks if blocks.sum() <= known.sum() / 3 else held
    return np.asarray(held)
