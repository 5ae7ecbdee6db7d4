"""Laying patches over an image, and summing the threads' results for them in a fixed order."""

from collections.abc import Callable

import numpy as np

from recon.common import Array
from recon.grids.morphology import dilate
from recon.native import threads

BAND = 32  # One thread's job takes the patches whose corners lie in this many rows.


def gaussian_window(side: int, sigma: float) -> Array:
    line = np.exp(-0.5 * ((np.arange(side) - (side - 1) / 2) / sigma) ** 2)
    return np.outer(line, line).astype("f4")


def corners(shape: tuple[int, ...], side: int, stride: int, wanted: "Array | None" = None, shift: int = 0) -> Array:
    """Return the top-left corners (row, column) of patches that cover an image, or its `wanted` pixels."""
    rows, columns = (
        np.unique(np.clip(np.arange(-(shift % stride), length - side + stride, stride), 0, length - side))
        for length in shape
    )
    grid = np.stack(np.meshgrid(rows, columns, indexing="ij"), axis=-1).reshape(-1, 2)
    if wanted is None:
        return grid
    near = dilate(wanted, side - 2)[np.ix_(rows + side // 2, columns + side // 2)]
    return np.asarray(grid[near.ravel()])


def accumulate(job: Callable[[slice, Array], Array], grid: Array, sums: Array, above: int, below: int) -> Array:
    """Add `job(rows, corners counted from rows.start)` to `sums[..., rows, :]`, for each band of the grid.

    A job may reach from `above` rows over a corner to `below` rows under it.
    """
    bands = np.split(grid, np.flatnonzero(np.diff(grid[:, 0] // BAND)) + 1) if len(grid) else []
    spans = [slice(max(band[0, 0] - above, 0), min(band[-1, 0] + below, sums.shape[-2])) for band in bands]
    results = threads.each(lambda i: job(spans[i], bands[i] - (spans[i].start, 0)), range(len(bands)))
    for rows, result in zip(spans, results):
        sums[..., rows, :] += result
    return sums
