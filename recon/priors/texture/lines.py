"""A first guess for a hole, in which straight edges that enter it on two sides run through."""

from dataclasses import replace

import numpy as np

from recon.common import Array
from recon.model.filters import blur
from recon.priors.texture.levels import Level

# These constants are empirical, unless their comment gives a source.
LONGEST = 24  # A line must reach the boundary within this many cells.
STRETCH = 4  # Beyond the boundary, an edge must be straight for this many cells.
ALONG_PENALTY = 6.0  # A gradient along the line counts against an edge with this weight.
STEP_PENALTY = 0.15  # A step in brightness between the line's two ends counts against it with this weight.


def _at(planes: Array, places: Array) -> Array:
    """Return the cells nearest to the places x + iy."""
    rows, columns = (np.rint(each).astype(int) for each in (places.imag, places.real))
    return np.asarray(planes[rows.clip(0, len(planes) - 1), columns.clip(0, planes.shape[1] - 1)])


def _end(level: Level, gradients: Array, places: Array, step: complex) -> tuple[Array, Array, Array]:
    """Follow lines from `places` out of the hole. Return their lengths, first known cells and gradients beyond."""
    known = _at(level.known, places[:, None] + step * np.arange(1, LONGEST + 1))
    length = known.argmax(1) + 1
    beyond = places[:, None] + step * (length[:, None] + np.arange(STRETCH))
    return length, beyond[:, 0], _at(gradients, beyond) * known.any(1, keepdims=True)


def with_lines(level: Level, directions: int) -> Level:
    """Interpolate each cell of the hole along the directions in which an edge near it crosses the whole hole."""
    rows, columns = np.nonzero(level.hole)
    down, across = np.gradient(blur(level.features[..., 0], 0.6))
    places, gradients = columns + 1j * rows, (across + 1j * down) * level.known
    both = np.dstack([level.planes, level.features])
    # The smooth guess weighs as much as an edge of the surroundings' usual steepness.
    weights = np.full(len(places), np.mean(np.abs(gradients[level.known]) ** 2) ** 2 + 1e-30)
    total, plane = weights[:, None] * both[level.hole], np.zeros(level.hole.shape, "f4")
    for step in np.exp(1j * np.pi * np.arange(directions) / directions):
        (a, first, one), (b, second, other) = (_end(level, gradients / step, places, each) for each in (step, -step))
        ends = _at(both, first), _at(both, second)
        # An edge has a gradient across the line, of one sign, at both ends.
        edge = np.minimum(one.imag.mean(1) ** 2, other.imag.mean(1) ** 2) * (one.imag.sum(1) * other.imag.sum(1) > 0)
        edge -= ALONG_PENALTY * (one.real.mean(1) ** 2 + other.real.mean(1) ** 2) + one.imag.var(1) + other.imag.var(1)
        edge -= STEP_PENALTY * (ends[0][:, 0] - ends[1][:, 0]) ** 2
        plane[level.hole] = edge.clip(0)
        weight = blur(plane, 1.0)[level.hole] ** 2
        total += weight[:, None] * (b[:, None] * ends[0] + a[:, None] * ends[1]) / (a + b)[:, None]
        weights += weight
    both[level.hole] = total / weights[:, None]
    return replace(level, features=np.ascontiguousarray(both[..., level.planes.shape[2] :]))
