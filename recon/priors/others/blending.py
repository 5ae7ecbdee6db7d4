"""One template from several moved pictures. Each lends its detail as far as that explains the observed pixels nearby.

At each place and in each band, the weights are (Σ + RIDGE · diag(misfits))⁻¹ c. Σ holds the pictures' covariances on
the observed pixels nearby, and c their covariances with the image. In a hole, the nearby pixels are its boundary.
"""

from typing import NamedTuple

import numpy as np

from recon.common import Array
from recon.concepts import Laplacians
from recon.grids import windows
from recon.grids.morphology import dilate, erode
from recon.model.filters import blur, gradients, local_mean, spread_in
from recon.model.measurement import Measurement
from recon.multigrid import Multigrid, Stencil, solve
from recon.pose.pose import centres
from recon.pose.sampling import linear

# These constants are empirical, unless their comment gives a source.
FINE_BLUR = 1.5  # The fine band is what a blur of this many pixels removes. Sparse data widen both blurs.
COARSE_BLUR = 6.0  # The coarse band is what a blur of this many pixels removes besides.
MIN_CELL = 4  # Weights are found for square cells, which are at least this many pixels wide.
MAX_CELLS = 4096  # Cells grow so that there are about this many at most, as each needs a linear solve.
NEIGHBOURHOODS = ((6.0, 1.0), (18.0, 0.1), (54.0, 0.01))  # "Nearby" is a sum of Gaussians: (pixels, weight) of each.
RIDGE = 0.15  # This fraction of each picture's misfit is added to its variance, which favours those that fit.
SHARPEN = 0.6  # In wide holes the fine weights go this far to the coarse ones, since edges recur where grain does not.
BROADEST = 200.0  # What is coarser than this many pixels is left to the image.


class Blend(NamedTuple):
    template: Array  # (channels, height, width)
    shares: Array  # Each picture's mean weight in the gaps.
    explained: Array  # The share of the image's detail that the pictures predict, (height, width).


def _in_cells(planes: Array, cell: int) -> Array:
    """Rearrange (planes, height, width) as (rows, columns, planes, the cell's pixels)."""
    padded = np.pad(planes, [(0, 0), *((0, -length % cell) for length in planes.shape[1:])])
    count, height, width = padded.shape
    cells = padded.reshape(count, height // cell, cell, width // cell, cell).transpose(1, 3, 0, 2, 4)
    return cells.reshape(*cells.shape[:3], -1)


def _gaussian_matrix(count: int, reach: float) -> Array:
    """The matrix of a Gaussian blur along one axis, with 1 on its diagonal."""
    steps = np.arange(count, dtype="f4") / np.float32(reach)
    return np.asarray(np.exp(-np.minimum(np.subtract.outer(steps, steps) ** 2, 80) / 2))


def _nearby(sums: Array, cell: float) -> Array:
    """Add up `sums` (rows, columns, ...) over the cells around each one. The whole window counts faintly too."""
    rows, columns = sums.shape[:2]
    widest, faintest = NEIGHBOURHOODS[-1]
    everywhere = faintest / 30 * min(widest**2 / (rows * columns * cell**2), 1)
    total = np.float32(everywhere) * sums.sum((0, 1), keepdims=True)
    for reach, weight in NEIGHBOURHOODS:
        down = (_gaussian_matrix(rows, reach / cell) @ sums.reshape(rows, -1)).reshape(rows, columns, -1)
        total = total + weight * (_gaussian_matrix(columns, reach / cell) @ down).reshape(sums.shape)
    return np.asarray(total)


def _completed(details: Array, shown_at: Array) -> tuple[Array, Array]:
    """Fill each picture's holes with its regression on the others' mean. Also return the residual variance."""

    def mean(planes: Array) -> Array:
        return np.asarray(np.sum(planes * shown_at, (1, 2), keepdims=True) / (counts + 1e-9), "f4")

    counts = shown_at.sum((1, 2), keepdims=True)
    usual = np.sum(details * shown_at / (np.sqrt(mean(details**2)) + 1e-9), 0) / np.maximum(shown_at.sum(0), 1).astype(
        "f4"
    )
    shares = mean(details * usual) / (mean(usual**2) + 1e-9)
    lacking = mean((details - shares * usual) ** 2).ravel()
    return np.where(shown_at, details, shares * usual), np.where(shown_at.any((1, 2)), lacking, 1.0).astype("f4")


def _weights(own: Array, details: Array, known: Array, valid: Array, cell: int, spacing: float) -> tuple[Array, Array]:
    """Return each cell's weights (rows, columns, pictures), and the share of the image's `own` detail explained."""
    details, lacking = _completed(details, valid & known)
    pixels, count = _in_cells(np.concatenate([details, own[None]]) * known, cell), len(details)
    absent = _in_cells(known & ~valid, cell).sum(-1, dtype="f4")
    sums = pixels @ pixels.swapaxes(-1, -2)
    sums[..., range(count), range(count)] += absent * lacking
    sums = _nearby(sums, cell / spacing).astype("f8")
    sums /= sums[..., -1:, -1:] + 1e-12 * sums[..., -1, -1].max() + 1e-30
    among, with_image = sums[..., :-1, :-1].copy(), sums[..., :-1, -1]
    variances = np.diagonal(among, axis1=-2, axis2=-1) + 1e-9
    misfits = variances * (1.002 - np.minimum(with_image**2 / variances, 1))
    shown = _in_cells(valid, cell).sum(-1) / _in_cells(np.ones((1, *known.shape), bool), cell).sum(-1)
    among[..., range(count), range(count)] += RIDGE * misfits + variances * (1 - shown) / (shown + 1e-4) + 1e-9
    weights = np.linalg.solve(among, with_image[..., None])[..., 0]
    return weights, np.sum(weights * with_image, -1)


def _integrated(steps: Array, mass: float) -> Array:
    """Return the plane whose gradients are nearest to `steps`, by a screened Poisson equation."""
    divergence = -np.diff(steps[0], axis=0, prepend=0) - np.diff(steps[1], axis=1, prepend=0)
    multigrid = Multigrid(Stencil(mass, 1.0), (len(divergence), divergence.shape[1]))
    return solve(Laplacians(mass, 1.0).apply, divergence.astype("f8"), multigrid, np.zeros(divergence.shape), 2e-3).x


def blend(measurement: Measurement, pictures: Array) -> Blend:
    """Blend `pictures` that are already moved to fit: (pictures, channels, height, width), with NaN in their holes.

    The weights are those of the first channel, so that a colour comes with its shape.
    """
    known, valid, shape = measurement.known, np.isfinite(pictures[:, 0]), measurement.shape
    spacing = max(0.6 / np.sqrt(known[measurement.nearness > 0].mean()), 1)
    cell = max(MIN_CELL, int(np.sqrt(known.size / MAX_CELLS)))
    whole = np.stack(
        [spread_in(np.where(shown_at, each, 0), shown_at) for each, shown_at in zip(pictures, valid)], 1
    ).astype("f4")
    clear = ~dilate(erode(~valid, 3), 5)  # Near a wide hole, its crude fill would show in the detail.
    valid &= clear

    observed = np.concatenate([whole[0], measurement.values[:1]]) * known
    soft, softer = (local_mean(observed, known, spacing * each) for each in (FINE_BLUR, COARSE_BLUR))
    places = centres(windows.whole(shape)) / cell
    bands = [_weights(each[-1], each[:-1], known, valid, cell, spacing) for each in (observed - soft, soft - softer)]
    fine, coarse = (np.moveaxis(linear(weights, places), 2, 0) * clear for weights, _ in bands)
    fine = (fine + SHARPEN * (1 - measurement.nearness) * (coarse - fine)) * valid

    def template(planes: Array) -> Array:
        low = blur(planes, spacing * FINE_BLUR)
        blended = np.sum(coarse * gradients(low), axis=1)
        return np.asarray(np.sum(fine * (planes - low), 0) + _integrated(blended, (measurement.cell / BROADEST) ** 2))

    shares = (fine + coarse)[:, ~known if not known.all() else known].mean(1) / 2
    explained = linear(np.maximum(*(share for _, share in bands)), places) * valid.any(0)
    return Blend(np.stack([template(each) for each in whole]), shares, explained)
