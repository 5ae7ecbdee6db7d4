"""The hierarchy of ever coarser grids, and its V-cycle."""

from recon.common import Shape
from recon.multigrid.level import Level
from recon.multigrid.stencil import Stencil
from recon.multigrid.transfer import Transfer


class Multigrid:
    """An approximate inverse of `stencil`: a symmetric V-cycle down to one cell, with one sweep down and one up."""

    def __init__(self, stencil: Stencil, shape: Shape) -> None:
        self.levels = [Level.finest(stencil, shape)]
        self.transfers: list[Transfer] = []
        coupled = stencil.order > 0
        while coupled and self.levels[-1].pixels > 1:
            self.transfers.append(Transfer(self.levels[-1], pinned=not self.transfers))
            self.levels.append(self.transfers[-1].coarse)

    def cycle(self) -> None:
        """Set the finest level's `x` from its `b`."""
        for depth, level in enumerate(self.levels):
            level.x.fill(0)
            level.smooth(backward=False)
            if depth < len(self.transfers):
                self.transfers[depth].restrict()
        for transfer in reversed(self.transfers):
            transfer.prolong()
            transfer.fine.smooth(backward=True)
