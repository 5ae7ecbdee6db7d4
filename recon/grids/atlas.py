"""Covering scattered gaps with small windows, and laying those side by side so that one solve serves many."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from recon.common import Array, Shape, Window
from recon.grids import windows
from recon.grids.morphology import dilate

# These fractions are empirical.
MAX_CROWDED_SHARE = 0.8  # A box is not cut further once this fraction of it lies near a marked cell.
MAX_PACKED_SHARE = 1 / 8  # A window that needs more than this fraction of an atlas's capacity gets its own atlas.


def _tight(cells: Array, box: Window) -> Window | None:
    """Return the smallest box that holds the marked cells of this one. `windows.clusters` would be slower."""
    rows, columns = np.flatnonzero(cells[box].any(1)), np.flatnonzero(cells[box].any(0))
    if not len(rows):
        return None
    inner = slice(int(rows[0]), int(rows[-1]) + 1), slice(int(columns[0]), int(columns[-1]) + 1)
    return windows.moved(inner, box[0].start, box[1].start)


def cover(cells: Array, cost: Callable[[Window], float], reach: int, whole: "Array | None" = None) -> list[Window]:
    """Return boxes that hold all marked cells, do not overlap, and have a low total `cost`.

    A box is cut in two where its marks are thinnest, and the cut is kept if the halves cost less. Marks that lie
    within `reach` cells of each other would share their margins. No cut parts two cells that are both `whole`.
    """
    near = dilate(cells, 2 * reach + 1)

    def halves(box: Window) -> list[Window]:
        """Cut across the longer side if that is allowed, or else across the shorter. Return [] if neither is."""
        height, width = windows.size(box)
        for axis in (0, 1) if height >= width else (1, 0):
            counts = np.count_nonzero(near[box], 1 - axis)
            # Cuts far from the middle count as more crowded, which keeps the tree of cuts shallow.
            off_centre = np.linspace(-1, 1, len(counts) + 1)[1:-1]
            crowding = (counts[1:] + counts[:-1] + 1) * (0.1 + off_centre**4)
            if whole is not None:
                lines = whole[box].swapaxes(0, axis)
                crowding[np.any(lines[1:] & lines[:-1], 1)] = np.inf
            if len(crowding) and crowding.min() < np.inf:
                at = box[axis].start + int(crowding.argmin()) + 1
                parts = slice(box[axis].start, at), slice(at, box[axis].stop)
                return [(box[0], part) if axis else (part, box[1]) for part in parts]
        return []

    def best(loose: Window) -> tuple[float, list[Window]]:
        """Return the cost and the boxes of the best cover of the marks in a window."""
        box = _tight(cells, loose)
        if box is None:
            return 0.0, []
        crowded = np.count_nonzero(near[box]) >= MAX_CROWDED_SHARE * windows.area(box)
        parts = [] if crowded else [best(each) for each in halves(box)]
        own_cost, cost_apart = cost(box), sum(each[0] for each in parts)
        return (cost_apart, parts[0][1] + parts[1][1]) if parts and cost_apart < own_cost else (own_cost, [box])

    return best(windows.whole((cells.shape[0], cells.shape[1])))[1]


@dataclass(frozen=True)
class Atlas:
    """Windows of an image, side by side. Where one reaches past the image's border, the image is mirrored."""

    bounds: Shape  # The image's shape.
    shape: Shape
    windows: tuple[Window, ...]
    places: tuple[Window, ...]  # Where each window lies on the atlas.
    numbers: tuple[int, ...]  # Each window's index among those that were given to `pack`.

    @classmethod
    def of_one(cls, window: Window, bounds: Shape, number: int) -> "Atlas":
        return cls(bounds, windows.size(window), (window,), (windows.whole(windows.size(window)),), (number,))

    def inside(self) -> list[Window]:
        """Return the part of each window that lies in the image."""
        return [windows.widened(each, 0, self.bounds) for each in self.windows]

    def joined(self, pieces: Sequence[Array]) -> Array:
        """Assemble the atlas (..., height, width) from one piece for each of the windows that `inside` gives."""
        if pieces[0].shape[-2:] == self.shape:
            return pieces[0]
        atlas = np.empty((*pieces[0].shape[:-2], *self.shape), pieces[0].dtype)
        for piece, window, place in zip(pieces, self.windows, self.places):
            if piece.shape[-2:] != windows.size(window):
                padding = [(max(-span.start, 0), max(span.stop - n, 0)) for span, n in zip(window, self.bounds)]
                piece = np.pad(piece, [(0, 0)] * (piece.ndim - 2) + padding, "symmetric")
            atlas[..., *place] = piece
        return atlas

    def assembled(self, read: Callable[[Window], Array]) -> Array:
        """Assemble the atlas from planes that are read a window at a time."""
        return self.joined([read(each) for each in self.inside()])

    def of(self, planes: Array) -> Array:
        """Assemble the atlas from an image (..., height, width) that is in memory."""
        return self.assembled(lambda window: planes[..., *window])

    def labels(self) -> Array:
        """Return the index of the window to which each pixel of the atlas belongs."""
        labels = np.zeros(self.shape, "i4")
        for index, place in enumerate(self.places):
            labels[place] = index
        return labels

    def place(self, index: int, core: Window) -> Window:
        """Return where `core`, a part of the window with this `index`, lies on the atlas."""
        (rows, columns), own = self.places[index], self.windows[index]
        return windows.moved(core, rows.start - own[0].start, columns.start - own[1].start)


def _grown(span: slice, length: int) -> slice:
    """Grow a span equally at both ends, to `length`."""
    start = span.start - (length - (span.stop - span.start)) // 2
    return slice(start, start + length)


def _shelves(numbers: list[int], sizes: Sequence[Shape], width: int) -> Iterator[list[int]]:
    """Split the windows with these `numbers` into rows that are at most `width` wide."""
    shelf, used = list[int](), 0
    for number in numbers:
        if used + sizes[number][1] > width:
            yield shelf
            shelf, used = [], 0
        shelf.append(number)
        used += sizes[number][1]
    yield shelf


def _atlas(numbers: list[int], given: Sequence[Window], sizes: Sequence[Shape], bounds: Shape) -> Atlas:
    """Lay windows out on shelves, the tallest first. Each window grows to fill the room that is left beside it."""
    side = math.isqrt(sum(math.prod(sizes[each]) for each in numbers))
    shelves = list(_shelves(numbers, sizes, max(side, *(sizes[each][1] for each in numbers))))
    used = [sum(sizes[each][1] for each in shelf) for shelf in shelves]
    grown, places = list[Window](), list[Window]()
    top, width = 0, max(used)
    for shelf, taken in zip(shelves, used):
        height, left = sizes[shelf[0]][0], 0
        for index, number in enumerate(shelf):
            length = sizes[number][1] + (width - taken + index) // len(shelf)
            grown.append((_grown(given[number][0], height), _grown(given[number][1], length)))
            places.append((slice(top, top + height), slice(left, left + length)))
            left += length
        top += height
    return Atlas(bounds, (top, width), tuple(grown), tuple(places), tuple(numbers))


def pack(given: Sequence[Window], bounds: Shape, capacity: int) -> list[Atlas]:
    """Lay windows on atlases of about `capacity` pixels at most. A large one is cut to `bounds`, and lies alone."""
    sizes = [windows.size(each) for each in given]
    large = [math.prod(each) > capacity * MAX_PACKED_SHARE or len(given) == 1 for each in sizes]
    atlases = [Atlas.of_one(windows.widened(given[at], 0, bounds), bounds, at) for at in np.flatnonzero(large).tolist()]
    small = sorted(np.flatnonzero(np.logical_not(large)).tolist(), key=lambda number: -sizes[number][0])
    if small:
        ends = np.cumsum([math.prod(sizes[each]) for each in small])
        count = math.ceil(ends[-1] / capacity)
        on_atlas = (ends - 1) * count // ends[-1]  # The atlases get about equal areas.
        for each in set(on_atlas):
            atlases.append(_atlas(np.compress(on_atlas == each, small).tolist(), given, sizes, bounds))
    return atlases
