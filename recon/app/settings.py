"""What a user may choose, checked once."""

import math
import numbers
from dataclasses import dataclass
from typing import Literal

from recon.common import MAX_MEMORY, InputError, are_numbers
from recon.priors.presets import Presets

LEAST_MEMORY = 2**29
FLAGS = ("denoise", "outliers", "texture", "classes", "enclosed", "wrap")


def is_number(value: object, least: float = -math.inf) -> bool:
    """Finite, and at least so large."""
    return isinstance(value, numbers.Real) and least <= float(value) and math.isfinite(value)


@dataclass(frozen=True)
class Settings(Presets):
    noise: float | Literal["poisson"] | None = None
    denoise: bool | None = None
    outliers: bool | None = None
    bounds: tuple[float, float] | None = None
    classes: bool | None = None
    period: float | None = None
    wrap: bool | None = None
    enclosed: bool = False
    max_distance: float | None = None
    max_memory: int = MAX_MEMORY

    def __post_init__(self) -> None:
        if self.smoothness is not None and not are_numbers(self.smoothness, 3):
            raise InputError(f"The smoothness is three weights; got {self.smoothness!r}.")
        super().__post_init__()
        for name in FLAGS:
            if getattr(self, name) not in (None, True, False):
                raise InputError(f"`{name}` is True, False or None, not {getattr(self, name)!r}.")
        if not (self.noise in (None, "poisson") or is_number(self.noise, 0)):
            raise InputError(f"The noise is a standard deviation of 0 or more, a map, or poisson; not {self.noise!r}.")
        if self.bounds is not None and not (are_numbers(self.bounds, 2) and self.bounds[0] < self.bounds[1]):
            raise InputError(f"The --bounds are two numbers, the lower first; got {self.bounds}.")
        if self.period is not None and not is_number(self.period, 1e-300):
            raise InputError(f"The --period is a positive number, not {self.period!r}.")
        if self.max_distance is not None and not is_number(self.max_distance, 1):
            raise InputError(f"The --max-distance is at least 1 pixel, not {self.max_distance!r}.")
        if not is_number(self.max_memory, LEAST_MEMORY):
            raise InputError(f"The memory limit is at least 512M, or {LEAST_MEMORY} bytes; got {self.max_memory!r}.")
        self._refuse_contradictions()

    def _refuse_contradictions(self) -> None:
        numeric = {
            "--noise": self.noise,
            "--denoise": self.denoise,
            "--outliers": self.outliers,
            "--bounds": self.bounds is not None,
            "--period": self.period,
            "--texture": self.texture,
            "--templates": self.parts,
            "`priors`": self.terms,
        }
        if self.classes and (other := next((name for name, given in numeric.items() if given), None)):
            raise InputError(f"--classes takes the values as labels, but {other} takes them as numbers. Give only one.")
        if self.period and (self.bounds or self.noise == "poisson" or self.terms):
            raise InputError(
                "With --period the values lie on a circle, so they take no bounds, photon counts or priors."
            )
        if self.wrap and self.terms:
            raise InputError("`priors` are stated on the image's own grid, which --wrap changes. Give only one.")
        if self.noise == "poisson" and self.terms:
            raise InputError("`priors` are stated in the data's units, which --noise poisson changes. Give only one.")
