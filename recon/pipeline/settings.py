"""What a user may choose, checked once."""

import math
import numbers
from dataclasses import dataclass
from typing import Literal, get_args

from recon.common import MAX_MEMORY, InputError
from recon.priors.parts.query import Query
from recon.priors.symmetry import Direction

Quality = Literal["fast", "balanced", "best"]

LEAST_MEMORY = 2**29


@dataclass(frozen=True)
class Effort:
    """What a quality spends. Passes are those of the self-similar prior, first on trial and then in earnest."""

    trial_passes: int
    passes: int
    stride: int  # of the patch mixture
    radius: int  # of the search for similar patches
    growth: int  # of those patches while it is hot


EFFORTS = {"fast": None, "balanced": Effort(5, 6, 5, 15, 0), "best": Effort(10, 18, 3, 23, 4)}


@dataclass(frozen=True)
class Settings:
    quality: Quality = "balanced"
    noise: float | None = None
    denoise: bool | None = None
    outliers: bool | None = None
    smoothness: tuple[float, float, float] | None = None
    symmetry: Direction | None = None
    parts: Query | None = None
    max_memory: int = MAX_MEMORY

    def __post_init__(self) -> None:
        if self.quality not in EFFORTS:
            raise InputError(f"The quality is one of {', '.join(EFFORTS)}, not {self.quality!r}.")
        if self.symmetry not in (None, *get_args(Direction)):
            raise InputError(f"The symmetry is {' or '.join(get_args(Direction))}, not {self.symmetry!r}.")
        if self.noise is not None and not 0 <= self.noise < math.inf:
            raise InputError(f"The noise is a standard deviation of 0 or more, not {self.noise}.")
        weights = self.smoothness
        if weights is not None and not (len(weights) == 3 and all(0 <= w < math.inf for w in weights) and any(weights)):
            raise InputError(f"The smoothness is three weights of 0 or more, not all 0; got {weights}.")
        if not isinstance(self.max_memory, numbers.Real) or not LEAST_MEMORY <= self.max_memory < math.inf:
            raise InputError(f"The memory limit is at least 512M, or {LEAST_MEMORY} bytes; got {self.max_memory!r}.")

    @property
    def effort(self) -> Effort | None:
        return EFFORTS[self.quality]
