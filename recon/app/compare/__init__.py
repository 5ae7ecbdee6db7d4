"""`recon compare`: images against their golden copies, whatever their formats and types."""

from recon.app.compare.images import Comparison, compare

__all__ = ["Comparison", "compare"]
