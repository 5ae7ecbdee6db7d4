"""A measurement with pixels held back, on which priors are tried."""

from dataclasses import dataclass

from recon.common import Array
from recon.model.measurement import Measurement
from recon.model.solve import Member


@dataclass(frozen=True, eq=False)
class Trial:
    training: Measurement  # without the held-back pixels
    held: Array  # (height, width)
    truth: Array  # (channels, held)
    members: tuple[Member, ...]  # the priors chosen so far
    image: Array  # and their solution

    @property
    def errors(self) -> Array:
        """(channels, held)."""
        return self.truth - self.image[:, self.held]
