"""One image with all that is known beside it."""

from dataclasses import dataclass, replace

import numpy as np

from recon.app.settings import Settings
from recon.common import Array, Grid, InputError, Window, strips
from recon.grids.masked import MaskedImage
from recon.model.area import Area
from recon.model.meaning import Classes, Counts, Meaning

SUREST = 1e4  # times a usual pixel's weight; one whose noise is 0 gets this


@dataclass(frozen=True, eq=False)
class _Weights:
    """A noise map as weights, of which the `usual` deviation has 1."""

    deviations: MaskedImage
    usual: float
    dtype = np.dtype("f4")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.deviations.shape

    def __getitem__(self, window: Window) -> Array:
        with np.errstate(divide="ignore", over="ignore"):
            weights = np.clip(self.usual**2 / np.mean(self.deviations.floats(window) ** 2, axis=0), 0, SUREST)
        return np.asarray(np.where(weights > 1e-12, weights, 0), "f4")

    def __setitem__(self, window: Window, values: Array) -> None:
        raise TypeError("A noise map is read-only.")


@dataclass(frozen=True, eq=False)
class Job:
    image: MaskedImage
    settings: Settings
    reference: MaskedImage | None = None
    within: Grid | None = None  # (height, width)

    def __post_init__(self) -> None:
        for name, other in (("reference", self.reference), ("mask of --within", self.within)):
            if other is not None:
                self._check_size(name, other.shape)

    def _check_size(self, name: str, shape: tuple[int, ...]) -> None:
        if shape[:2] != self.image.shape:
            sizes = ["{1} x {0}".format(*each) for each in (shape, self.image.shape)]
            raise InputError(f"The {name} is {sizes[0]} pixels, but the image is {sizes[1]}. They must match.")

    def with_noise(self, deviations: MaskedImage) -> "Job":
        """Each pixel's standard deviation. Where that is missing, so is the pixel."""
        self._check_size("noise map", deviations.shape)
        if self.image.weight is not None:
            raise InputError("Points carry their noise in a column `sigma`, so --noise cannot name a map.")
        logarithms, count = 0.0, 0
        for window in strips(deviations.shape):
            seen = deviations.floats(window)[:, ~self.image.read(window)[1].all(2)]
            if np.any(seen < 0):
                raise InputError(
                    f"The noise map holds {np.nanmin(seen):g}, but a standard deviation is never negative."
                )
            usable = seen[np.isfinite(seen) & (seen > 0)].astype("f8")
            logarithms, count = logarithms + float(np.log(usable).sum()), count + usable.size
        usual = float(np.exp(logarithms / count)) if count else 0.0
        image = replace(self.image, weight=_Weights(deviations, usual or 1.0))
        return replace(self, image=image, settings=replace(self.settings, noise=usual))

    def meaning(self) -> Meaning:
        if self.settings.classes:
            return Classes.of(self.image)
        return (Counts if self.settings.noise == "poisson" else Meaning)(*self.settings.bounds or ())

    def area(self) -> Area:
        return Area(self.within, self.settings.enclosed, self.settings.max_distance)
