"""The wide holes of a whole image."""

from dataclasses import dataclass, replace

import numpy as np

from recon.common import Window
from recon.grids import windows
from recon.model.bands import BLOCK
from recon.model.labels import labelled
from recon.model.measurement import WIDE
from recon.model.source import Source

PIECE_PIXELS = 2**22  # At most this many pixels are read at once, which bounds the memory.


@dataclass(frozen=True)
class Hole:
    window: Window  # The smallest window that holds the hole.
    area: int  # Its number of pixels.
    depth: float  # The greatest distance from the data in that window.


def find_holes(source: Source) -> list[Hole]:
    """Return the wide holes. Only the surroundings of blocks with enough missing pixels are read."""
    shape, depth = source.bands.shape, max(WIDE, source.chance)
    margin = 2 * int(depth) + BLOCK
    gappy = source.bands.gaps() >= min(int(depth), BLOCK) ** 2
    holes = []
    for blocks in windows.clusters(gappy, 2 * margin // BLOCK):
        cluster = windows.widened(windows.scaled(blocks, BLOCK, shape), margin, shape)
        for piece in windows.cut(windows.size(cluster), PIECE_PIXELS, margin):
            core = windows.moved(piece, cluster[0].start, cluster[1].start)
            measurement = replace(source.bands.read(windows.widened(core, margin, shape)), chance=depth)
            inner = windows.within(core, measurement.window)
            labels, boxes = labelled(measurement.holes[inner])
            for box, area in zip(boxes, np.bincount(labels.ravel())[1:].tolist()):
                if (deepest := float(measurement.distance[inner][box].max())) >= depth:
                    holes.append(Hole(windows.moved(box, core[0].start, core[1].start), area, deepest))
    return holes
