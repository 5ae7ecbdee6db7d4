"""One image with all that is known beside it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recon.app.settings import Settings
from recon.common import Array, Grid, InputError, Window, strips
from recon.grids.casting import convert
from recon.grids.masked import MaskedImage
from recon.grids.views import View, colours, wrapped
from recon.model.area import Area
from recon.model.meaning import Angles, Classes, Counts, Meaning

SUREST, EXACT = 1e4, 10_001.0  # times a usual pixel's weight: the most for a noisy pixel, and for one without noise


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
            weights = self.usual**2 / np.mean(self.deviations.floats(window) ** 2, axis=0)
        weights = np.where(np.isinf(weights), EXACT, np.minimum(weights, SUREST))
        return np.asarray(np.where(weights > 1e-12, weights, 0), "f4")

    def __setitem__(self, window: Window, values: Array) -> None:
        raise TypeError("A noise map is read-only.")


@dataclass(frozen=True, eq=False)
class Job:
    image: MaskedImage
    settings: Settings
    reference: MaskedImage | None = None
    within: Grid | None = None  # (height, width)
    mosaic: bool = False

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

    def exact(self, window: Window) -> "Array | bool":
        """The pixels whose noise is given as 0."""
        weight = self.image.weight
        return weight is not None and self.settings.noise is not None and weight[window] == EXACT

    def views(self) -> list[View]:
        """None if the image's own grid serves."""
        return colours(self.image.shape) if self.mosaic else [wrapped(self.image)] if self.settings.wrap else []

    def through(self, view: View) -> "Job":
        job, parts = self, self.settings.parts
        if view.step > 1:  # distances and holes are those of the whole mosaic
            image, settings = replace(self.image, area=self.area().of(self.image, 0)), self.settings
            job = replace(self, image=image, within=None, settings=replace(settings, enclosed=False, max_distance=None))
        parts = parts and replace(parts, place=tuple((name, view.box_in(box)) for name, box in parts.place))
        within = None if job.within is None else view.of(job.within)
        reference = job.reference and view.image(job.reference)
        return Job(view.image(job.image), replace(job.settings, parts=parts), reference, within)

    def meaning(self, dtype: np.dtype[Any]) -> Meaning:
        """For a result of this type."""
        if self.settings.period:
            return Angles.of(self.image, self.settings.period, dtype.kind != "f")
        if self.settings.classes:
            classes = Classes.of(self.image)
            if not np.array_equal(convert(classes.labels, dtype)[0], classes.labels):
                raise InputError(
                    f"{dtype} cannot hold all of the labels, and --classes changes none. Try another --dtype."
                )
            return classes
        return (Counts if self.settings.noise == "poisson" else Meaning)(*self.settings.bounds or ())

    def area(self) -> Area:
        return Area(self.within, self.settings.enclosed, self.settings.max_distance)
