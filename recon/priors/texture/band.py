"""Copies prove themselves on a band round the hole that is held back."""

import numpy as np

from recon.common import Array, Window
from recon.concepts import Concept, Laplacians
from recon.concepts.schemes import minimise
from recon.grids import windows
from recon.grids.morphology import dilate
from recon.model.filters import blur
from recon.model.solve import TOLERANCE
from recon.priors.texture.levels import pyramid
from recon.priors.texture.synthesis import SEAM, draft

BAND = 3  # pixels
BOLD = 4.0  # times the smooth fill's usual error in the band: copies that change less are not put to the test
FAR_WORSE = 2.0  # times its mean error there. In photographs, good copies err by up to 1.8 times as much


def _smooth(picture: Array, hole: Array) -> Array:
    at, filled = windows.widened(windows.around(windows.clusters(hole, 0)), 2, hole.shape), picture.copy()
    terms = [Concept(picture[:, *at], Laplacians(1.0 * ~hole[at])), Concept(0.0, Laplacians(0.0, 1e-3, 1e-2))]
    np.copyto(filled[:, *at], minimise(terms, picture[:, *at].copy(), TOLERANCE).x, where=hole[at], casting="same_kind")
    return filled


def without_junk(
    picture: Array, hole: Array, known: Array, depth: Array, window: Window, sharp: Array
) -> "Array | None":
    """If copies fail the test: the smooth `picture` in the `window`, with only the grain of the `sharp` one."""
    band, own = dilate(hole, 2 * BAND + 1) & known, picture[:, *window]
    if not band.any():
        return None
    smooth = _smooth(picture, hole | band)
    errors = np.abs(smooth - picture)[0, band]
    if np.abs(sharp - own)[0, hole[window]].mean() <= BOLD * np.median(errors):
        return None
    if not (levels := pyramid(smooth, hole | band, known & ~band, depth + BAND)):
        return None
    copied = draft(levels)[:, *windows.whole(hole.shape)]
    if np.abs(copied - picture)[0, band].mean() <= FAR_WORSE * errors.mean():
        return None
    fine, grain = sharp - blur(sharp, SEAM), 1.5 * np.median(np.abs(picture - blur(picture, 1.0))[0, band])
    return np.asarray(own + hole[window] * fine * np.minimum(grain**2 / (blur(fine[0] ** 2, SEAM) + 1e-12), 1))
