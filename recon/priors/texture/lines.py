"""A first guess for a hole, in which straight edges that enter it on two sides run through."""

from dataclasses import replace

import numpy as np

from recon.common import Array
from recon.model.filters import blur
from recon.priors.texture.levels import Level

DIRECTIONS = 40
LONGEST, STRETCH = 24, 4  # cells: from a pixel to the rim, and beyond it, over which an edge must be straight
ASLANT, UNLIKE = 6.0, 0.15  # weights against an edge: of its slope along the line, and of the step between its ends
USUAL = 1.0  # an edge counts for half if its squared slope is so many times the surroundings' mean


def _at(planes: Array, places: Array) -> Array:
    """The cells nearest to x + iy."""
    rows, columns = (np.rint(each).astype(int) for each in (places.imag, places.real))
    return np.asarray(planes[rows.clip(0, len(planes) - 1), columns.clip(0, planes.shape[1] - 1)])


def _end(level: Level, slopes: Array, places: Array, step: complex) -> tuple[Array, Array, Array]:
    """Where lines from `places` leave the hole: their lengths, their next cells, and the slopes there, or 0."""
    known = _at(level.known, places[:, None] + step * np.arange(1, LONGEST + 1))
    length = known.argmax(1) + 1
    beyond = places[:, None] + step * (length[:, None] + np.arange(STRETCH))
    return length, beyond[:, 0], _at(slopes, beyond) * known.any(1, keepdims=True)


def with_lines(level: Level) -> Level:
    """Each cell of the hole is interpolated along the directions in which an edge near it meets both rims."""
    rows, columns = np.nonzero(level.hole)
    down, across = np.gradient(blur(level.features[..., 0], 0.6))
    places, slopes = columns + 1j * rows, (across + 1j * down) * level.known
    both = np.dstack([level.planes, level.features])
    weights = np.full(len(places), (USUAL * np.mean(np.abs(slopes[level.known]) ** 2)) ** 2 + 1e-30)
    total, plane = weights[:, None] * both[level.hole], np.zeros(level.hole.shape, "f4")
    for step in np.exp(1j * np.pi * np.arange(DIRECTIONS) / DIRECTIONS):
        (a, first, one), (b, second, other) = (_end(level, slopes / step, places, each) for each in (step, -step))
        ends = _at(both, first), _at(both, second)
        edge = np.minimum(one.imag.mean(1) ** 2, other.imag.mean(1) ** 2) * (one.imag.sum(1) * other.imag.sum(1) > 0)
        edge -= ASLANT * (one.real.mean(1) ** 2 + other.real.mean(1) ** 2) + one.imag.var(1) + other.imag.var(1)
        edge -= UNLIKE * (ends[0][:, 0] - ends[1][:, 0]) ** 2
        plane[level.hole] = edge.clip(0)
        weight = blur(plane, 1.0)[level.hole] ** 2
        total += weight[:, None] * (b[:, None] * ends[0] + a[:, None] * ends[1]) / (a + b)[:, None]
        weights += weight
    both[level.hole] = total / weights[:, None]
    return replace(level, features=np.ascontiguousarray(both[..., level.planes.shape[2] :]))
