"""A mixture of Gaussians on 12 x 12 patches, learnt from photographs, and what it says of observed pixels."""

import functools
from importlib import resources
from typing import NamedTuple

import numpy as np

from recon.common import SEED, Array
from recon.model.measurement import Measurement
from recon.native import threads
from recon.native.simd import LANES
from recon.patches import grid, kernels
from recon.patches.kernels import PIXELS, SIDE

PAD = 4  # The image is padded by this many pixels, so that a patch's trusted middle reaches its border.
LEAST_NOISE = 0.004  # This least deviation of the noise, in the mixture's units, keeps float32 factorisations sound.

_ORDER = np.argsort(-grid.gaussian_window(SIDE, SIDE).ravel(), kind="stable")  # A patch's pixels, from the centre out.
_WINDOW = grid.gaussian_window(SIDE, 0.2 * SIDE).ravel()[_ORDER]  # A patch's weight at each of them.


class Mixture(NamedTuple):
    table: Array  # (components / 16, packed covariance x 16 lanes), with the pixels in `_ORDER`.
    log_prior: Array  # (components,). The components are in order of contrast.


@functools.cache
def mixture() -> Mixture:
    """Load the mixture. Each row of its file holds a component's log prior and its Cholesky factor's lower triangle."""
    with resources.files(__package__).joinpath("mixture.npy").open("rb") as file:
        stored = np.load(file).astype("f4")
    traces = np.einsum("ij,ij->i", stored[:, 1:], stored[:, 1:])
    stored = stored[np.argsort(traces)]
    lower = np.flatnonzero(np.tri(PIXELS))
    packed, factor = np.empty((len(stored), len(lower)), "f4"), np.zeros((PIXELS, PIXELS), "f4")
    for covariance, row in zip(packed, stored):
        factor.put(lower, row[1:])
        outward = factor[_ORDER]
        covariance[:] = (outward @ outward.T).take(lower)
    table = packed.reshape(-1, LANES, len(lower)).swapaxes(1, 2).reshape(-1, LANES * len(lower))
    return Mixture(table, stored[:, 0].copy())


@functools.lru_cache(16)
def _offsets(width: int) -> Array:
    return np.asarray(_ORDER // SIDE * width + _ORDER % SIDE)


def _padded(planes: Array) -> Array:
    """Add a border of missing pixels, and more if it takes that to hold one patch."""
    padding = [(PAD, max(PAD, SIDE - PAD - length)) for length in planes.shape[-2:]]
    return np.pad(planes, [(0, 0)] * (planes.ndim - 2) + padding)


def _unpadded(planes: Array, measurement: Measurement) -> Array:
    return planes[..., PAD : PAD + measurement.shape[0], PAD : PAD + measurement.shape[1]]


def sample_patches(measurement: Measurement, count: int) -> Measurement:
    """Return up to `count` patches that hold some data, spread evenly over the image and stacked in one column."""
    planes = _padded(np.concatenate([measurement.weight[None], measurement.values]))
    corners = grid.corners(planes.shape[1:], SIDE, SIDE if measurement.known.mean() > 0.15 else SIDE // 2)
    corners = corners[np.random.default_rng(SEED).permutation(len(corners))[: 16 * count]]
    windows = np.lib.stride_tricks.sliding_window_view(planes, (SIDE, SIDE), axis=(1, 2))
    filled = np.count_nonzero(windows[0, corners[:, 0], corners[:, 1]], axis=(1, 2)) > 1
    rows, columns = corners[filled][:count].T
    stack = np.ascontiguousarray(windows[:, rows, columns]).reshape(len(planes), -1, SIDE)
    return Measurement(stack[1:], stack[0], measurement.noise, measurement.contrast)


def log_evidence(stack: Measurement, channel: int, gain: float) -> Array:
    """Return ln p(y), up to a constant, of each patch in a column of them, under the mixture times `gain`."""
    table, log_prior = mixture()
    values = stack.values[channel].ravel() / np.float32(gain)
    noise = stack.noise_variance(channel, gain, LEAST_NOISE).ravel()
    starts = np.arange(0, stack.weight.size, PIXELS)
    scores = np.zeros(len(starts))

    def job(part: slice) -> None:
        kernels.evidence(table, log_prior, values, noise, starts[part], _offsets(SIDE), scores[part])

    list(threads.each(job, [slice(first, first + 24) for first in range(0, len(starts), 24)]))
    counts = np.minimum(stack.known.reshape(-1, PIXELS).sum(1), kernels.JUDGED)
    return np.asarray(scores - np.maximum(counts - 1, 0) * np.log(gain))


def log_density_given_others(measurement: Measurement, stride: int, extra_variance: Array, wanted: Array) -> Array:
    """Return ln p(y | its neighbours) of each `wanted` value, (channels, height, width), or NaN where too few are near.

    `extra_variance` is a further variance of each value, which counts only where it serves as a neighbour.
    """
    (table, log_prior), contrast = mixture(), measurement.contrast
    values = _padded(measurement.values / np.array(contrast, "f4")[:, None, None])
    usual = _padded(np.stack([measurement.noise_variance(c, gain, LEAST_NOISE) for c, gain in enumerate(contrast)]))
    width, wanted, power = values.shape[2], _padded(wanted), np.array([gain**2 for gain in contrast], "f4")
    noise = usual + _padded(extra_variance.astype("f4")) * (usual > 0) / power[:, None, None]
    usual *= wanted  # Only these pixels are judged.

    def job(rows: slice, corners: Array) -> Array:
        sums = np.zeros((len(values), 2, (rows.stop - rows.start) * width))
        starts = corners @ (width, 1)
        for channel, out in enumerate(sums):
            band, variances, judged = (each[channel, rows].ravel() for each in (values, noise, usual))
            kernels.leave_one_out(table, log_prior, band, variances, judged, starts, _offsets(width), _WINDOW, out)
        return sums.reshape(len(values), 2, -1, width)

    if measurement.shape[1] == stride == SIDE:  # The measurement is a column from `sample_patches`.
        asked = _unpadded(wanted, measurement).reshape(-1, PIXELS).any(1)
        corners = grid.corners(measurement.shape, SIDE, SIDE)[asked] + PAD
    else:
        corners = grid.corners(values.shape[1:], SIDE, stride, wanted)
    sums = grid.accumulate(job, corners, np.zeros((len(values), 2, *values.shape[1:])), 0, SIDE)
    total, density = _unpadded(sums, measurement).swapaxes(0, 1)
    return np.asarray(np.log(density / np.where(total > 0, total, np.nan) + 1e-30) - np.log(contrast)[:, None, None])
