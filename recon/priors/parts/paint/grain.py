"""Giving borrowed pixels the sharpness and the grain of the picture that they go into."""

import itertools

import numpy as np

from recon.common import SEED, Array
from recon.grids.morphology import erode
from recon.model.filters import blur

SCALES = (0.7, 1.4, 2.8)  # Blurs of so many pixels part the fine bands.
GRAINY = (1.0, 0.9, 0.4)  # This share of each band is grain, and not shape.
GRAIN_QUANTILE = 0.12  # This quantile of a band's size tells of the grain,
EDGE_QUANTILE = 0.97  # and this one of the sharpest edges.
EDGE_ALLOWANCE = 2.0  # A part may have edges this many times as strong as any around it.
MIN_SEEN = 50  # Fewer observed pixels than this say nothing of the grain.


def _bands(planes: Array) -> tuple[list[Array], Array]:
    blurred = [planes, *(blur(planes, sigma) for sigma in SCALES)]
    return [finer - coarser for finer, coarser in itertools.pairwise(blurred)], blurred[-1]


def _edges(band: Array, where: Array) -> float:
    return float(np.quantile(np.abs(band[0, where]), EDGE_QUANTILE)) + 1e-9


def _grain(band: Array, where: Array) -> Array:
    """Each channel's variance in the calmest places."""
    return np.asarray(np.quantile(blur(band**2, 3.0)[:, where], GRAIN_QUANTILE, axis=1)[:, None, None] + 1e-18)


def matched(template: Array, lent: Array, picture: Array, seen: Array) -> Array:
    """Band by band, `template` where it is `lent` is made as soft as `picture` where it is `seen`, and as grainy."""
    clear = erode(seen, 5)
    if clear.sum() < MIN_SEEN or not lent.any():
        return template
    bands, result = _bands(template)
    noise = _bands(np.random.default_rng(SEED).standard_normal(template.shape, "f4"))[0]
    for band, model, grain, share in zip(bands, _bands(picture)[0], noise, GRAINY):
        softened = min(EDGE_ALLOWANCE * _edges(model, clear) / _edges(band, lent), 1) * band
        lack = np.maximum(_grain(model, clear) - _grain(softened, lent), 0)
        result = result + softened + share * np.sqrt(lack / _grain(grain, lent)) * grain
    return result
