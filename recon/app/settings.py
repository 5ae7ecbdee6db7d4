"""What a user may choose, checked once."""

import math
import numbers
from dataclasses import dataclass

from recon.common import MAX_MEMORY, InputError
from recon.priors.presets import Presets

LEAST_MEMORY = 2**29


@dataclass(frozen=True)
class Settings(Presets):
    noise: float | None = None
    denoise: bool | None = None
    outliers: bool | None = None
    max_memory: int = MAX_MEMORY

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.noise is not None and not 0 <= self.noise < math.inf:
            raise InputError(f"The noise is a standard deviation of 0 or more, not {self.noise}.")
        if not isinstance(self.max_memory, numbers.Real) or not LEAST_MEMORY <= self.max_memory < math.inf:
            raise InputError(f"The memory limit is at least 512M, or {LEAST_MEMORY} bytes; got {self.max_memory!r}.")
