"""Giving borrowed pixels the sharpness and the grain of the picture that they go into."""

import numpy as np

from recon.common import SEED, Array
from recon.grids.morphology import erode
from recon.model.filters import blur

SCALES = (0.7, 1.4, 2.8)  # pixels; the blurs that part the fine bands
CALM, EDGES = 0.3, 0.97  # quantiles of a band's size that tell of the grain, and of the sharpest edges
EDGE_ALLOWANCE = 2.0  # a part may well have edges so much stronger than any around it
LEAST_SEEN = 50  # pixels


def _bands(planes: Array) -> tuple[list[Array], Array]:
    blurred = [planes, *(blur(planes, sigma) for sigma in SCALES)]
    return [finer - coarser for finer, coarser in zip(blurred, blurred[1:])], blurred[-1]


def _size(band: Array, where: Array, quantile: float) -> Array:
    return np.asarray(np.quantile(np.abs(band[:, where]), quantile, axis=1)[:, None, None])


def matched(template: Array, lent: Array, picture: Array, seen: Array) -> Array:
    """Band by band, `template` where it is `lent` is made as soft as `picture` where it is `seen`, and as grainy."""
    clear = erode(seen, 5)
    if clear.sum() < LEAST_SEEN or not lent.any():
        return template
    bands, result = _bands(template)
    noise = _bands(np.random.default_rng(SEED).standard_normal(template.shape, "f4"))[0]
    for band, model, grain in zip(bands, _bands(picture)[0], noise):
        edges = EDGE_ALLOWANCE * _size(model[:1], clear, EDGES) / (_size(band[:1], lent, EDGES) + 1e-9)
        softened = np.minimum(edges, 1) * band
        lack = np.maximum(_size(model, clear, CALM) ** 2 - _size(softened, lent, CALM) ** 2, 0)
        result = result + softened + np.sqrt(lack) / (_size(grain, lent, CALM) + 1e-9) * grain
    return result
