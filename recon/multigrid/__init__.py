"""Conjugate gradients with a geometric multigrid preconditioner, for (W₀ + DᵀW₁D + LᵀW₂L) x = b on a grid."""

from recon.multigrid.conjugate import Iterate, solve
from recon.multigrid.cycle import Multigrid
from recon.multigrid.stencil import Stencil

__all__ = ["Iterate", "Multigrid", "Stencil", "solve"]
