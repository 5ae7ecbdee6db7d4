"""A hole and its surroundings at each scale, as patches are compared there."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recon.common import Array, Window
from recon.grids import windows
from recon.grids.morphology import dilate
from recon.model.filters import blur, box_mean, gradients, local_mean, spread_in
from recon.priors.texture.kernels import FEATURES, SIDE

# These constants are empirical, unless their comment gives a source.
COLOURS = 3  # So many of the features are colours, and the others say how much detail there is.
DETAIL = 3.0  # Detail has this weight beside colour. Without it, smooth patches always win (Newson et al., 2014).
DEEPEST = 7.0  # On the coarsest level a hole is at most this many cells deep, or a horizon may not get across.
MIN_SOURCES = 150  # A level needs this many patches to copy from.
BOUNDARY_QUANTILES = (0.1, 0.9)  # The usual tones of a hole's boundary lie between these quantiles.


@dataclass(frozen=True, eq=False)
class Level:
    planes: Array  # (height, width, channels), with a first guess in the hole.
    features: Array  # (height, width, FEATURES): what patches are compared by.
    hole: Array
    known: Array  # These cells may be copied.
    depth: Array  # In the hole, this is the distance from its boundary in cells.

    @cached_property
    def usable(self) -> Array:
        """Whether the patch with this top-left corner is wholly known."""
        unusable = dilate(~self.known, SIDE)[SIDE // 2 - 1 :, SIDE // 2 - 1 :]
        rows, columns = (max(length - SIDE + 1, 0) for length in self.hole.shape)
        return np.ascontiguousarray(~unusable[:rows, :columns])

    def tones(self) -> Array:
        """Return the mean brightness of each usable patch."""
        means = box_mean(self.planes[..., 0], SIDE - 1)
        return np.asarray(means[SIDE // 2 :, SIDE // 2 :][np.nonzero(self.usable)])

    def grid(self, stride: int) -> tuple[Window, Array]:
        """Return the window that the patches about the hole span, and which of them touch it."""
        (box,) = windows.clusters(self.hole, sum(self.hole.shape))
        spans = []
        for span, length in zip(windows.widened(box, SIDE - 2, self.hole.shape), self.hole.shape):
            steps = min(max(-(-(span.stop - span.start - SIDE) // stride), 0), (length - SIDE) // stride)
            start = min(span.start, length - SIDE - steps * stride)
            spans.append(slice(start, start + SIDE + steps * stride))
        window = (spans[0], spans[1])
        patches = np.lib.stride_tricks.sliding_window_view(self.hole[window], (SIDE, SIDE))
        return window, np.asarray(patches[::stride, ::stride].any((2, 3)))

    def halved(self) -> "Level":
        def means(planes: Array) -> Array:
            return np.asarray((planes[::2, ::2] + planes[1::2, ::2] + planes[::2, 1::2] + planes[1::2, 1::2]) / 4)

        hole, known = (means(each.astype("f4")) for each in (self.hole, self.known))
        return Level(means(self.planes), means(self.features), hole > 0, known > 0.9, means(self.depth) / 2)


def _features(picture: Array, known: Array) -> Array:
    """Return each pixel's colours, and the usual size nearby of steps down, steps across and coarser detail."""
    features, grey = np.zeros((FEATURES, *known.shape), "f4"), picture[0]
    features[: min(len(picture), COLOURS)] = picture[:COLOURS]
    clear = ~dilate(~known, 3)
    sizes = np.abs([*gradients(grey), blur(grey, 1.2) - blur(grey, 4.0)])
    features[COLOURS:] = DETAIL * spread_in(local_mean(sizes, clear, 2.0), clear)
    return features


def pyramid(picture: Array, hole: Array, known: Array, depth: Array) -> list[Level]:
    """Return the levels, the coarsest first, or none if there is too little to copy. All are padded to halve evenly."""
    halvings = max(int(np.ceil(np.log2(depth[hole].max() / DEEPEST))), 0)
    padding = [(0, -length % 2**halvings + 2**halvings) for length in hole.shape]
    planes, features = (
        np.ascontiguousarray(np.moveaxis(np.pad(each, [(0, 0), *padding], "edge"), 0, 2), "f4")
        for each in (picture, _features(picture, known))
    )
    levels = [Level(planes, features, np.pad(hole, padding), np.pad(known, padding), np.pad(depth * hole, padding))]
    for _ in range(halvings):
        levels.append(levels[-1].halved())
    levels = list(itertools.takewhile(lambda level: level.usable.sum() >= MIN_SOURCES, levels))
    # A coarse level's patches may be wider than the thing that the hole lies in. They could only bring other things.
    low, high = np.quantile(picture[0, dilate(hole, 3) & ~hole], BOUNDARY_QUANTILES)
    while len(levels) > 1 and np.sum(np.abs(levels[-1].tones() - (low + high) / 2) <= high - low) < MIN_SOURCES:
        levels.pop()
    return levels[::-1]
