"""What a run found and guessed."""

from dataclasses import dataclass

from recon.priors.parts.query import FoundPart


@dataclass(frozen=True)
class Report:
    """Errors and noise are root mean squares in the data's units. Counts are of pixels; `clipped` is of values."""

    observed: int
    filled: int
    outliers: int
    clipped: int
    denoised: bool
    noise: float
    smoothness: tuple[float, float, float]
    weights: dict[str, float]
    training_error: float
    held_out_pixels: int
    held_out_error: float | None
    coverage: float | None
    converged: bool
    annealing: tuple[tuple[float, float], ...]
    tiles: int
    parts: tuple[FoundPart, ...]
    reference_gain: float | None
    symmetry_axis: float | None
    symmetry_likeness: float | None
