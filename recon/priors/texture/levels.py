"""A hole and its surroundings at each scale, as patches are compared there."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recon.common import Array, Window
from recon.grids import windows
from recon.grids.morphology import dilate
from recon.model.filters import blur, spread_in
from recon.priors.texture.kernels import FEATURES, SIDE

COLOURS = 3  # of the features; the others tell of detail, or smooth patches would always win (Newson et al., 2014)
DETAIL = 3.0  # weight of detail beside brightness
CHROMA = 1.5
DEEPEST = 7.0  # cells from the rim to the middle at the coarsest level; with more, a horizon may not get across
LEAST_SOURCES = 150


@dataclass(frozen=True, eq=False)
class Level:
    planes: Array  # (height, width, channels), with a first guess in the hole
    features: Array  # (height, width, FEATURES)
    hole: Array
    known: Array  # not in this hole, nor in another
    depth: Array  # in the hole, the distance from its rim

    @cached_property
    def usable(self) -> Array:
        """The corners of the patches that are wholly known."""
        unusable = dilate(~self.known, SIDE)[SIDE // 2 - 1 :, SIDE // 2 - 1 :]
        rows, columns = (max(length - SIDE + 1, 0) for length in self.hole.shape)
        return np.ascontiguousarray(~unusable[:rows, :columns])

    def grid(self, stride: int) -> tuple[Window, Array]:
        """The window that the patches about the hole span, and which of them touch it."""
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
    features, grey = np.zeros((FEATURES, *known.shape), "f4"), picture[0]
    features[: min(len(picture), COLOURS)] = picture[:COLOURS]
    features[1:COLOURS] *= CHROMA
    steps = [np.abs(np.diff(grey, axis=axis, append=grey.take([-1], axis))) for axis in (0, 1)]
    clear = ~dilate(~known, 3)
    sizes = np.stack([*steps, np.abs(blur(grey, 1.2) - blur(grey, 4.0))])
    total, weight = blur(sizes * clear, 2.0), blur(clear, 2.0)
    features[COLOURS:] = DETAIL * spread_in(total / (weight + 1e-6), clear)
    return features


def pyramid(picture: Array, hole: Array, known: Array, depth: Array) -> list[Level]:
    """The coarsest first; none if there is too little to copy from. All are padded to halve evenly."""
    halvings = max(int(np.ceil(np.log2(depth[hole].max() / DEEPEST))), 0)
    rims = [(0, -length % 2**halvings + 2**halvings) for length in hole.shape]
    planes, features = (
        np.ascontiguousarray(np.moveaxis(np.pad(each, [(0, 0), *rims], "edge"), 0, 2), "f4")
        for each in (picture, _features(picture, known))
    )
    levels = [Level(planes, features, np.pad(hole, rims), np.pad(known, rims), np.pad(depth * hole, rims))]
    for _ in range(halvings):
        levels.append(levels[-1].halved())
    return list(itertools.takewhile(lambda level: level.usable.sum() >= LEAST_SOURCES, levels))[::-1]
