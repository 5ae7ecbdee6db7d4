"""Holding observed pixels back, shaped like the real gaps, and weighing priors by their error there (§3.2)."""

import itertools

import numpy as np

from recon.common import SEED, Array
from recon.grids.morphology import dilate, erode
from recon.priors.observations import Observations

SHARE = 0.1  # of the observed pixels, at most
ENOUGH = 6000  # pixels; more no longer change a choice
LEAST = 12  # pixels; fewer would choose by chance
PIECE = 24  # side of the pieces cut from real gaps: many small ones tell more than one large one
GROUPS, RESAMPLES = 96, 24  # stretches of held-back pixels that count as independent, and draws of them
USUAL_DEPARTURE = 0.25  # of the best weights from those leant towards
LEAST_WEIGHT = 0.1


def _blocks(shape: tuple[int, ...], side: int, rng: np.random.Generator) -> Array:
    """Uniform random numbers, constant on square blocks."""
    draws = rng.random((-(-shape[0] // side), -(-shape[1] // side)), "f4")
    return draws.repeat(side, 0).repeat(side, 1)[: shape[0], : shape[1]]


def _copies_of_gaps(observations: Observations, allowed: Array, count: float, rng: np.random.Generator) -> Array:
    """Pieces of the real gaps, moved a little onto observed ground."""
    known, held = observations.known, np.zeros(observations.shape, bool)
    clear = allowed & erode(known, 3)
    count = min(count, max(2 * np.sum(~known), ENOUGH / 4))
    for attempt in range(40):
        reach = np.minimum(PIECE * (1 + attempt), observations.shape)
        tries = (np.roll(~known, rng.integers(-reach, reach + 1), (0, 1)) & clear for _ in range(8))
        moved = max(tries, key=np.count_nonzero)  # the copy that real gaps cut into least
        if moved.any():
            held |= moved & (_blocks(held.shape, PIECE, rng) < min((count - held.sum()) / moved.sum(), 0.5))
            clear &= ~dilate(held, 5)
        if held.sum() > 0.8 * count:
            break
    return held


def hold_back(observations: Observations, allowed: Array) -> Array:
    """Which observed pixels to hide from every prior. None, if too few could be spared."""
    known, rng = observations.known, np.random.default_rng(SEED)
    count = min(SHARE * known.sum(), ENOUGH)
    held = np.zeros(observations.shape, bool)
    if not known.all() and erode(known, 3).sum() > known.sum() / 4:
        held = _copies_of_gaps(observations, allowed, count, rng)
    if held.sum() < max(LEAST, count / 50):
        held = _scattered(observations, allowed, count / known.sum(), rng)
    return held if held.sum() >= LEAST else np.zeros_like(held)


def _scattered(observations: Observations, allowed: Array, share: float, rng: np.random.Generator) -> Array:
    """Single pixels, or blocks where the samples come in lines or clumps and so lie nearer each other than the gaps."""
    known = observations.known
    gap = 0.0 if known.all() else np.median(observations.distance[~known])
    for side in (1, 4, 8, 16):
        held = known & allowed & (_blocks(known.shape, side, rng) < share)
        if gap <= 1 or held.sum() < 20 * LEAST or np.median(observations.without(held).distance[held]) >= 0.6 * gap:
            break
    return np.asarray(held)


def _best_blend(scatter: Array) -> Array:
    """The w ≥ 0 of sum 1 with the least wᵀ scatter w: the best among the solutions on each subset."""
    scatter = scatter + 1e-9 * (np.trace(scatter) + 1e-20) * np.eye(len(scatter))
    best, most = np.eye(len(scatter))[0], 0.0
    for chosen in itertools.product((False, True), repeat=len(scatter)):
        pull = np.zeros(len(scatter))
        pull[list(chosen)] = np.linalg.solve(scatter[np.ix_(chosen, chosen)], np.ones(sum(chosen)))
        if pull.min() >= 0 and pull.sum() > most:
            best, most = pull / pull.sum(), pull.sum()
    return np.asarray(best)


def mix(errors: dict[str, Array]) -> dict[str, float]:
    """Weights for the priors whose errors, (channels, held), are given. Those that add too little are left out.

    A few edges hold most of the error, so a small sample chooses partly by chance. As far as resampling shows
    that, the weights lean towards the last prior, which started from the blend of the others.
    """
    stacked = np.array(list(errors.values()), "f8")
    scatters = np.array([np.einsum("icn,jcn->ij", each, each) for each in np.array_split(stacked, GROUPS, axis=2)])
    resampled = np.tensordot(np.random.default_rng(SEED).exponential(size=(RESAMPLES, GROUPS)), scatters, 1)
    blends = np.array([_best_blend(each) for each in resampled])
    chance = blends.var(0).sum() / (blends.var(0).sum() + USUAL_DEPARTURE**2)
    weights = (1 - chance) * blends.mean(0) + chance * np.eye(len(errors))[-1]
    weights[weights < LEAST_WEIGHT] = 0
    return {name: float(weight / weights.sum()) for name, weight in zip(errors, weights) if weight}
