"""Choosing validation pixels: observed pixels that are hidden from the priors, to measure their errors (Lemm, 3.2).

A fill's error grows with the distance from the data, which is called a pixel's depth here. So the validation pixels
imitate the real gaps. A picture with holes gets shifted copies of those, and scattered samples get scattered pixels or
blocks. Importance weights then correct for the difference in depth that remains.

The constants are empirical: none follows from a formula.
"""

import numpy as np

from recon.common import SEED, Array
from recon.grids.morphology import dilate, erode
from recon.grids.windows import random_blocks
from recon.model.measurement import Measurement

TARGET_FRACTION = 0.1  # This fraction of the observed pixels is sought, which leaves the priors nearly all their data.
ENOUGH_PIXELS = 6000  # More validation pixels than this no longer change a choice.
MIN_PIXELS = 12  # Fewer than this would choose by chance, so no validation is made.

# Copies of the gaps are cut into square pieces, since many small pieces tell more than one large one.
MIN_PIECE = 24  # A piece has at least this many pixels a side,
MAX_PIECE = 144  # and at most this many.
PIECE_PER_DEPTH = 10  # Between those, its side is this many times the gaps' depth, so that it spans a whole gap.
DEPTH_QUANTILE = 0.8  # The gaps' depth is this quantile of their pixels' depths, which favours the wide gaps.
MAX_COPIES = 40  # At most this many copies are made, which bounds the time where there is little room for them.
SHIFTS_PER_COPY = 8  # Each copy is the best of this many random shifts.
MAX_OF_COPY = 0.5  # At most this fraction of one copy is used, so that the pieces come from several shifts.
NEARLY_ENOUGH = 0.8  # Copying stops at this fraction of the target, since whole pieces cannot meet it exactly.
TARGET_PER_COPIED = 50  # If the target is over this many times what the copies yield, scattered pixels are used.

# Scattered validation pixels are merged into ever larger blocks until they are about as deep as the missing pixels.
BLOCK_SIDES = (4, 8, 16, 32)  # These are the sides in pixels.
PIXEL_DEPTH_RATIO = 0.7  # Single pixels will do if their mean depth is this many times that of the missing ones.
BLOCK_DEPTH_RATIO = 1.2  # Blocks must be deeper, since a hidden stretch of a scan line still has the next lines nearby.

# Depths beyond this quantile of the validation pixels share one bin, or a few pixels would get huge importance weights.
LAST_BIN_QUANTILE = 0.97


def validation_pixels(measurement: Measurement, allowed: Array) -> Array:
    """Return a mask of validation pixels among the `allowed` ones. It is empty if too few can be spared.

    They are drawn with the image flipped and transposed so that its centre of mass lies in one fixed octant. A rotated
    or mirrored image then gets the same validation pixels, and so the same settings.
    """
    if not measurement.known.any():
        return np.zeros(measurement.shape, bool)
    mass = measurement.weight * (2 + np.tanh(measurement.values[0]))  # It is positive, and grows with the brightness.
    down = mass.sum(1, "f8") @ np.linspace(-1, 1, mass.shape[0])
    across = mass.sum(0, "f8") @ np.linspace(-1, 1, mass.shape[1])

    def canonical_view(plane: Array) -> Array:
        flipped = plane[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
        return flipped.T if abs(down) < abs(across) else flipped

    weight = canonical_view(measurement.weight).copy()
    layout = Measurement(weight[None], weight, np.zeros(1))  # The draw looks only at which pixels are known.
    held = np.zeros(measurement.shape, bool)
    canonical_view(held)[:] = _draw(layout, canonical_view(allowed))
    return held


def importance_weights(measurement: Measurement, held: Array) -> Array:
    """Return weights of mean 1 that give the validation pixels the missing pixels' histogram of depths, in octaves."""
    if not held.any() or measurement.known.all():
        return np.ones(np.count_nonzero(held))
    held_bins = np.log2(measurement.without(held).distance[held]).astype(int)
    missing_bins = np.log2(measurement.distance[~measurement.known]).astype(int)
    last = int(np.quantile(held_bins, LAST_BIN_QUANTILE))
    held_bins, missing_bins = np.minimum(held_bins, last), np.minimum(missing_bins, last)
    missing_counts = np.bincount(missing_bins, minlength=last + 1) + 1  # Adding 1 leaves no weight at 0.
    weights = missing_counts[held_bins] / np.bincount(held_bins)[held_bins]
    return np.asarray(weights / weights.mean())


def _draw(measurement: Measurement, allowed: Array) -> Array:
    """Draw copies of the gaps where the data are dense enough to hold them, and otherwise scattered pixels."""
    known, rng = measurement.known, np.random.default_rng(SEED)
    target = min(TARGET_FRACTION * known.sum(), ENOUGH_PIXELS)
    held = np.zeros(measurement.shape, bool)
    is_dense = erode(known, 3).sum() > known.sum() / 4
    if is_dense and not known.all():
        held = _copies_of_gaps(measurement, allowed, target, rng)
    if held.sum() < max(MIN_PIXELS, target / TARGET_PER_COPIED):
        held = _scattered(measurement, allowed, target / known.sum(), rng)
    return held if held.sum() >= MIN_PIXELS else np.zeros_like(held)


def _copies_of_gaps(measurement: Measurement, allowed: Array, target: float, rng: np.random.Generator) -> Array:
    """Shift the mask of the gaps onto observed pixels, ever further, and take random pieces of each copy."""
    known, held = measurement.known, np.zeros(measurement.shape, bool)
    free = allowed & erode(known, 3)  # A copy must not touch a real gap, which would make both wider.
    piece, target = _piece_and_target(measurement, target)
    for copies in range(1, MAX_COPIES + 1):
        max_shift = np.minimum(piece * copies, measurement.shape)
        shifts = (rng.integers(-max_shift, max_shift + 1) for _ in range(SHIFTS_PER_COPY))
        copy = max((np.roll(~known, shift, (0, 1)) & free for shift in shifts), key=np.count_nonzero)
        if copy.any():
            fraction = min((target - held.sum()) / copy.sum(), MAX_OF_COPY)
            held |= copy & (random_blocks(held.shape, piece, rng) < fraction)
            if held.sum() > known.sum() / 2:  # The priors must keep at least half of the data.
                held &= ~copy
            free &= ~dilate(held, 5)  # Later copies stay two pixels away.
        if held.sum() > NEARLY_ENOUGH * target:
            break
    return held


def _piece_and_target(measurement: Measurement, target: float) -> tuple[int, float]:
    """Return the pieces' side, and the number of validation pixels to seek with pieces of that size."""
    known = measurement.known
    depth = float(np.quantile(measurement.distance[~known], DEPTH_QUANTILE))
    piece = int(np.clip(PIECE_PER_DEPTH * depth, MIN_PIECE, MAX_PIECE))
    target = min(target, max(2 * np.sum(~known), ENOUGH_PIXELS / 4))  # A few small gaps need few validation pixels.
    if piece > MIN_PIECE:  # Wide gaps need the area of two pieces, if a third of the data allows it.
        target = min(max(target, 2 * piece**2), known.sum() / 3)
    return piece, target


def _scattered(measurement: Measurement, allowed: Array, fraction: float, rng: np.random.Generator) -> Array:
    """Draw single pixels. Where samples come in lines or clumps, those are too easy to predict, so draw blocks."""
    known, eligible = measurement.known, measurement.known & allowed
    gap_depth = 0.0 if known.all() else measurement.distance[~known].mean()
    held = eligible & (random_blocks(known.shape, 1, rng) < fraction)
    needed_depth = PIXEL_DEPTH_RATIO * gap_depth
    for side in BLOCK_SIDES:
        if not held.any() or measurement.without(held).distance[held].mean() >= needed_depth:
            break
        draws = random_blocks(known.shape, side, rng)
        blocks = eligible & (draws <= np.quantile(draws[eligible], fraction, method="lower"))
        if blocks.sum() <= known.sum() / 3:  # In a small image, one block may hold most of the data.
            held = blocks
        needed_depth = BLOCK_DEPTH_RATIO * gap_depth
    return np.asarray(held)
