"""Windows: pairs of slices, for rows and columns."""

import itertools
import math
from collections.abc import Iterable

import numpy as np

from recon.common import Array, Shape, Window

STEP = 60  # Pieces start at multiples of this many pixels. Every patch stride divides it, so their patches align.


def whole(shape: Shape) -> Window:
    return slice(0, shape[0]), slice(0, shape[1])


def size(window: Window) -> Shape:
    return window[0].stop - window[0].start, window[1].stop - window[1].start


def area(window: Window) -> int:
    height, width = size(window)
    return height * width


def widened(window: Window, margin: int, shape: Shape) -> Window:
    """Add a margin on every side, but stay inside an image of `shape`."""
    rows, columns = (slice(max(span.start - margin, 0), min(span.stop + margin, n)) for span, n in zip(window, shape))
    return rows, columns


def padded(window: Window, margin: int) -> Window:
    """Add a margin on every side, even past the image's border."""
    rows, columns = window
    return slice(rows.start - margin, rows.stop + margin), slice(columns.start - margin, columns.stop + margin)


def moved(window: Window, down: int, across: int) -> Window:
    rows, columns = window
    return slice(rows.start + down, rows.stop + down), slice(columns.start + across, columns.stop + across)


def scaled(blocks: Window, side: int, shape: Shape) -> Window:
    """Convert a window of blocks of `side` to a window of pixels, inside an image of `shape`."""
    rows, columns = (slice(span.start * side, min(span.stop * side, length)) for span, length in zip(blocks, shape))
    return rows, columns


def within(inner: Window, outer: Window) -> Window:
    """Return `inner`, counted from the corner of `outer`."""
    return moved(inner, -outer[0].start, -outer[1].start)


def shared(first: Window, second: Window) -> Window | None:
    """Return the intersection, or None if it is empty."""
    rows, columns = (slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(first, second))
    return (rows, columns) if rows.start < rows.stop and columns.start < columns.stop else None


def holds(outer: Window, inner: Window) -> bool:
    return shared(outer, inner) == inner


def around(windows: Iterable[Window]) -> Window:
    """Return the smallest window that holds them all."""
    rows, columns = (slice(min(s.start for s in spans), max(s.stop for s in spans)) for spans in zip(*windows))
    return rows, columns


def merged(windows: Iterable[Window]) -> list[Window]:
    """Replace windows that overlap by the window around them, until none overlap."""
    apart: list[Window] = []
    for window in windows:
        while touching := [each for each in apart if shared(each, window)]:
            apart, window = [each for each in apart if each not in touching], around([window, *touching])
        apart.append(window)
    return apart


def clusters(mask: Array, gap: int) -> list[Window]:
    """Return tight windows around a mask's marks, split wherever more than `gap` rows or columns are empty."""
    if not mask.any():
        return []
    runs = []
    for axis in (1, 0):
        used = np.flatnonzero(mask.any(axis))
        pieces = np.split(used, np.flatnonzero(np.diff(used) > gap + 1) + 1)
        runs.append([slice(int(each[0]), int(each[-1]) + 1) for each in pieces])
    cells = list(itertools.product(runs[0], runs[1]))
    if len(cells) == 1:
        return cells
    return [moved(each, cell[0].start, cell[1].start) for cell in cells for each in clusters(mask[cell], gap)]


def cut(shape: Shape, budget: int, margin: int) -> list[Window]:
    """Cut `shape` into pieces of about equal size. Widened by `margin`, each has at most `budget` pixels."""
    side = max(math.isqrt(budget), budget // min(shape))
    longest = max((side - 2 * margin) // STEP, 1) * STEP
    spans = []
    for length in shape:
        count = math.ceil(length / longest)
        piece = length if length <= side else math.ceil(length / count / STEP) * STEP
        spans.append([slice(start, min(start + piece, length)) for start in range(0, length, piece)])
    return list(itertools.product(spans[0], spans[1]))


def block_sums(planes: Array, side: int) -> Array:
    """Sum over squares of `side` on the last two axes."""
    dtype = "f8" if planes.dtype.kind == "f" else "i4"
    rows = planes[..., ::side, :].astype(dtype)
    for first in range(1, min(side, planes.shape[-2])):
        later = planes[..., first::side, :]
        rows[..., : later.shape[-2], :] += later
    return np.asarray(np.add.reduceat(rows, np.arange(0, planes.shape[-1], side), axis=-1))


def block_means(planes: Array, weight: Array, side: int) -> tuple[Array, Array]:
    """Return the weighted means over squares of `side`, and each square's total weight. Without any, the mean is 0."""
    total = block_sums(weight, side)
    return block_sums(planes * weight, side) / np.where(total > 0, total, 1), total


def random_blocks(shape: tuple[int, ...], side: int, rng: np.random.Generator) -> Array:
    """Return uniform random numbers that are constant on squares of `side`."""
    draws = rng.random((-(-shape[0] // side), -(-shape[1] // side)), "f4")
    return draws.repeat(side, 0).repeat(side, 1)[: shape[0], : shape[1]]
