"""Damage falls at random, so like spots at even steps along a line are picture: buttons, rivets or lamps."""

import numpy as np
import scipy

from recon.common import Array, Window

# These constants are empirical.
MIN_AREA = 12  # A smaller spot has too few pixels to be compared with another.
ROUND = 0.45  # A spot fills at least this share of the square about it.
ALIKE = 2.0  # The areas of like spots differ by less than this factor.
NEAREST = 8  # A spot's two like neighbours are sought among so many.
UNEVEN = 0.35  # The steps to them cancel, but for this share of their mean length.
FARTHEST = 10  # A step is at most this many times as long as the spot is wide.


def in_rows(boxes: list[Window], areas: Array) -> Array:
    """For each mark, whether it is one of at least four like spots in a row."""
    edges = np.array([[rows.start, columns.start, rows.stop, columns.stop] for rows, columns in boxes]).reshape(-1, 4)
    widths, result = np.max(edges[:, 2:] - edges[:, :2], axis=1), np.zeros(len(boxes), bool)
    spots = np.flatnonzero((areas >= MIN_AREA) & (areas >= ROUND * widths**2))
    if len(spots) < 4:
        return result
    centres, sizes = (edges[spots, :2] + edges[spots, 2:]) / 2, np.log(areas[spots])
    near = scipy.spatial.KDTree(centres).query(centres, min(NEAREST + 1, len(spots)))[1][:, 1:]
    unlike = np.abs(sizes[near] - sizes[:, None]) > np.log(ALIKE)
    pairs = np.take_along_axis(near, np.argsort(unlike, axis=1, kind="stable")[:, :2], axis=1)
    steps = centres[pairs] - centres[:, None]
    length = np.linalg.norm(steps, axis=2).mean(1)
    between = (np.sum(~unlike, axis=1) >= 2) & (np.linalg.norm(steps.sum(1), axis=1) < UNEVEN * length)
    between &= length < FARTHEST * widths[spots]
    inner = between & between[pairs].any(1)  # Three in a row are often chance, but four are rare.
    result[spots[inner]] = result[spots[pairs[inner]]] = True
    return result
