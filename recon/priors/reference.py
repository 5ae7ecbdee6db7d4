"""Transfer (§2.2): another picture of the scene as the smooth prior's template, so that only its gradients count."""

from dataclasses import replace

import numpy as np

from recon.common import Array
from recon.priors.observations import Observations
from recon.priors.smooth import Smooth, rough_fill

GROUPS = 24  # stretches of held-back pixels whose votes count as independent
DOUBT = 3.0  # standard errors that a reference's gain must exceed


def without_holes(reference: Array) -> Array:
    """(channels, height, width), with its holes filled smoothly, so that they lend no detail."""
    filled = np.array(reference)
    for channel, out in zip(reference, filled):
        known = np.isfinite(channel)
        if not known.any():
            out[:] = 0
        elif not known.all():
            level, spread = channel[known].mean(), channel[known].std() or 1.0
            values = np.where(known, channel - level, 0)[None] / spread
            sparse = Observations(values.astype("f4"), known.astype("f4"), np.zeros(1))
            out[~known] = level + spread * rough_fill(sparse)[0, ~known]
    return filled


def fit_transfer(training: Observations, held: Array, errors: Array, reference: Array, smooth: Smooth) -> Array:
    """The matrix (channels, reference channels) that best turns the reference's detail into the image's.

    Detail is what `smooth` misses at the `held` pixels; `errors` (channels, held) is the image's. The matrix
    shrinks to zero unless its gain is consistent across the image.
    """
    spreads = reference.std((1, 2)) + 1e-300
    scaled = (reference - reference.mean((1, 2), keepdims=True)) / spreads[:, None, None]
    sampled = replace(training, values=(scaled * training.known).astype("f4"))
    detail = (scaled - smooth.solve(sampled).x)[:, held]
    scatter = detail @ detail.T
    transfer = np.linalg.solve(scatter + (1e-3 * np.trace(scatter) + 1e-12) * np.eye(len(detail)), detail @ errors.T).T
    votes = np.array([each.sum() for each in np.array_split(np.sum(transfer @ detail * errors, axis=0), GROUPS)])
    significance = votes.mean() / (votes.std() / np.sqrt(GROUPS) + 1e-30)
    explained = votes.sum() / (np.sum(errors**2) + 1e-30)
    trust = 1.0 if explained > 0.5 else np.clip(2 * (1 - (DOUBT / max(significance, DOUBT)) ** 2), 0, 1)
    return np.asarray(trust * transfer / spreads)
