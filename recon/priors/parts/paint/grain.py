"""Giving borrowed pixels the sharpness and the grain of the picture that they go into."""

import itertools

import numpy as np

from recon.common import SEED, Array
from recon.grids.morphology import erode
from recon.model.filters import blur
from recon.model.grain import missing_grain

# These constants are empirical, unless their comment gives a source.
SCALES = (0.7, 1.4, 2.8)  # Blurs of so many pixels separate the fine bands, which lie an octave apart.
EDGE_QUANTILE = 0.97  # This quantile of a band's magnitude stands for its sharpest edges.
EDGE_ALLOWANCE = 2.0  # A part may have edges this many times as strong as any around it.
CALM_SHARE = 0.85  # Grain is taken from this share of the picture, the smoothest, since edges are no grain.
MIN_OBSERVED = 50  # Fewer observed pixels than this say nothing of the sharpness.


def _bands(planes: Array) -> tuple[list[Array], Array]:
    blurred = [planes, *(blur(planes, sigma) for sigma in SCALES)]
    return [finer - coarser for finer, coarser in itertools.pairwise(blurred)], blurred[-1]


def _edges(band: Array, where: Array) -> float:
    return float(np.quantile(np.abs(band[0, where]), EDGE_QUANTILE)) + 1e-9


def matched(template: Array, lent: Array, picture: Array, known: Array) -> Array:
    """Make `template` where it is `lent` as soft as `picture` where that is `known`, and as grainy."""
    clear = erode(known, 5)
    if clear.sum() < MIN_OBSERVED or not lent.any():
        return template
    bands, result = _bands(template)
    for band, model in zip(bands, _bands(picture)[0]):
        result = result + min(EDGE_ALLOWANCE * _edges(model, clear) / _edges(band, lent), 1) * band
    # The template's brightness differs from the picture's, and the step between them must not pass for grain.
    joined = np.where(known, picture, result - blur(result, SCALES[-1]) + blur(picture, SCALES[-1]))
    roughness = blur(abs(picture[0] - blur(picture[0], SCALES[1])), SCALES[2])
    calm = clear & (roughness <= np.quantile(roughness[clear], CALM_SHARE))
    result[:, lent] += missing_grain(joined, calm, lent, np.random.default_rng(SEED), min(lent.shape) // 2)
    return result
