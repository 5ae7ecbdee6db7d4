"""A mixture of Gaussians on 12 x 12 patches, learnt from photographs, and what it says of observed pixels."""

import functools
from dataclasses import dataclass
from importlib import resources

import numpy as np

from recon.common import SEED, Array
from recon.model.measurement import Measurement
from recon.native import threads
from recon.native.simd import LANES
from recon.priors.patches import grid
from recon.priors.patches import kernels as patch_kernels
from recon.priors.patches.kernels import PIXELS, SIDE

PAD = 4  # lets a patch's trusted middle reach the image's border
LEAST_NOISE = 0.004  # in the mixture's units; keeps float32 factorisations sound

_ORDER = np.argsort(-grid.gaussian_window(SIDE, SIDE).ravel(), kind="stable")
_WINDOW = grid.gaussian_window(SIDE, 0.2 * SIDE).ravel()[_ORDER]


@dataclass(frozen=True, eq=False)
class Mixture:
    log_prior: Array  # (components,), in order of contrast
    table: Array  # (components / 16, packed covariance x 16 lanes), the pixels numbered outwards from the centre


@functools.cache
def mixture() -> Mixture:
    """The shipped file has a row a component: its log prior, then the lower triangle of its Cholesky factor."""
    with resources.files(__package__).joinpath("mixture.npy").open("rb") as file:
        stored = np.load(file).astype("f4")
    stored = stored[np.argsort(np.einsum("ij,ij->i", stored[:, 1:], stored[:, 1:]))]
    lower = np.flatnonzero(np.tri(PIXELS))
    packed, factor = np.empty((len(stored), len(lower)), "f4"), np.zeros((PIXELS, PIXELS), "f4")
    for covariance, row in zip(packed, stored):
        factor.put(lower, row[1:])
        outward = factor[_ORDER]
        covariance[:] = (outward @ outward.T).take(lower)
    return Mixture(
        stored[:, 0].copy(), packed.reshape(-1, LANES, len(lower)).swapaxes(1, 2).reshape(-1, LANES * len(lower))
    )


@functools.lru_cache(8)
def _offsets(width: int) -> Array:
    return np.asarray(_ORDER // SIDE * width + _ORDER % SIDE)


def _padded(planes: Array) -> Array:
    """With a rim of missing pixels, and large enough for one patch."""
    rims = [(PAD, max(PAD, SIDE - PAD - length)) for length in planes.shape[-2:]]
    return np.pad(planes, [(0, 0)] * (planes.ndim - 2) + rims)


def _unpadded(planes: Array, measurement: Measurement) -> Array:
    return planes[..., PAD : PAD + measurement.shape[0], PAD : PAD + measurement.shape[1]]


def sample_patches(measurement: Measurement, count: int) -> Measurement:
    """Up to `count` patches that hold some data, spread evenly over the image and stacked in one column."""
    planes = _padded(np.concatenate([measurement.weight[None], measurement.values]))
    corners = grid.corners(planes.shape[1:], SIDE, SIDE if measurement.known.mean() > 0.15 else SIDE // 2)
    corners = corners[np.random.default_rng(SEED).permutation(len(corners))[: 16 * count]]
    windows = np.lib.stride_tricks.sliding_window_view(planes, (SIDE, SIDE), axis=(1, 2))
    filled = np.count_nonzero(windows[0, corners[:, 0], corners[:, 1]], axis=(1, 2)) > 1
    rows, columns = corners[filled][:count].T
    stack = np.ascontiguousarray(windows[:, rows, columns]).reshape(len(planes), -1, SIDE)
    return Measurement(stack[1:], stack[0], measurement.noise, measurement.contrast)


def log_evidence(stack: Measurement, channel: int, gain: float) -> Array:
    """ln p(y), up to a constant, of each patch in a column of them, under the mixture times `gain`."""
    model, starts = mixture(), np.arange(0, stack.weight.size, PIXELS)
    values = stack.values[channel].ravel() / np.float32(gain)
    noise = stack.noise_variance(channel, gain, LEAST_NOISE).ravel()
    scores = np.zeros(len(starts))

    def job(part: slice) -> None:
        patch_kernels.evidence(model.table, model.log_prior, values, noise, starts[part], _offsets(SIDE), scores[part])

    list(threads.each(job, [slice(first, first + 24) for first in range(0, len(starts), 24)]))
    counts = np.minimum(stack.known.reshape(-1, PIXELS).sum(1), patch_kernels.JUDGED)
    return np.asarray(scores - np.maximum(counts - 1, 0) * np.log(gain))


def log_density_given_others(measurement: Measurement, stride: int, doubt: Array, wanted: Array) -> Array:
    """ln p(y | its neighbours) of each `wanted` value, (channels, height, width); NaN where too few are near.

    `doubt` is a further variance of each value, which counts only where it serves as a neighbour.
    """
    model, values = mixture(), _padded(measurement.values / np.array(measurement.contrast, "f4")[:, None, None])
    usual = _padded(
        np.stack([measurement.noise_variance(*each, LEAST_NOISE) for each in enumerate(measurement.contrast)])
    )
    width, extra, wanted = values.shape[2], _padded(doubt.astype("f4")), _padded(wanted)

    def job(rows: slice, corners: Array) -> Array:
        sums = np.zeros((len(values), 2, (rows.stop - rows.start) * width))
        for channel, out in enumerate(sums):
            own = usual[channel, rows].ravel()
            noise = own + extra[channel, rows].ravel() * (own > 0) / np.float32(measurement.contrast[channel] ** 2)
            data = values[channel, rows].ravel(), noise, own * wanted[rows].ravel(), corners @ (width, 1)
            patch_kernels.leave_one_out(model.table, model.log_prior, *data, _offsets(width), _WINDOW, out)
        return sums.reshape(len(values), 2, -1, width)

    if measurement.shape[1] == stride == SIDE:  # a column of sampled patches
        asked = _unpadded(wanted, measurement).reshape(-1, PIXELS).any(1)
        corners = grid.corners(measurement.shape, SIDE, SIDE)[asked] + PAD
    else:
        corners = grid.corners(values.shape[1:], SIDE, stride, wanted)
    sums = grid.accumulate(job, corners, np.zeros((len(values), 2, *values.shape[1:])), 0, SIDE)
    total, density = _unpadded(sums, measurement).swapaxes(0, 1)
    return np.asarray(
        np.log(density / np.where(total > 0, total, np.nan) + 1e-30) - np.log(measurement.contrast)[:, None, None]
    )
