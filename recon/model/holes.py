"""The wide holes of a whole image."""

from dataclasses import dataclass, replace

import numpy as np

from recon.common import Window
from recon.grids import windows
from recon.model.bands import BLOCK
from recon.model.labels import labelled
from recon.model.measurement import WIDE
from recon.model.source import Source

PIECE_PIXELS = 2**22  # looked at in one go


@dataclass(frozen=True)
class Hole:
    window: Window  # the smallest that holds it
    area: int


def find_holes(source: Source) -> list[Hole]:
    """Only the surroundings of blocks with enough gaps are read."""
    depth = max(WIDE, source.chance)
    shape, margin, holes = source.bands.shape, 2 * int(depth) + BLOCK, list[Hole]()
    gappy = source.bands.gaps() >= min(int(depth), BLOCK) ** 2
    for blocks in windows.clusters(gappy, 2 * margin // BLOCK):
        cluster = windows.widened(windows.scaled(blocks, BLOCK, shape), margin, shape)
        for piece in windows.cut(windows.size(cluster), PIECE_PIXELS, margin):
            core = windows.moved(piece, cluster[0].start, cluster[1].start)
            seen = source.bands.read(windows.widened(core, margin, shape))
            if (mask := replace(seen, chance=depth).holes[windows.within(core, seen.window)]).any():
                labels, boxes = labelled(mask)
                for box, area in zip(boxes, np.bincount(labels.ravel())[1:].tolist()):
                    if seen.distance[windows.within(core, seen.window)][box].max() >= depth:
                        holes.append(Hole(windows.moved(box, core[0].start, core[1].start), area))
    return holes
