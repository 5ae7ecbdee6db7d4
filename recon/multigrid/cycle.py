"""The hierarchy and its V-cycle."""

from recon.common import Array, Shape
from recon.multigrid.level import Level
from recon.multigrid.stencil import Stencil
from recon.multigrid.transfer import Transfer


class Multigrid:
    """A symmetric V(1,1) cycle down to a single cell: an approximate inverse of `stencil`."""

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

    def __call__(self, b: Array) -> Array:
        finest = self.levels[0]
        finest.inside(finest.b)[:] = b
        self.cycle()
        return finest.inside(finest.x).copy()
