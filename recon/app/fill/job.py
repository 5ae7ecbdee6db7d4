"""One image with all that is known beside it."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from recon.app.fill.noise_map import EXACT_WEIGHT, weighed
from recon.common import Array, Box, Grid, InputError, Window
from recon.concepts import Term
from recon.grids.boxes import covered
from recon.grids.casting import convert
from recon.grids.masked import MaskedImage
from recon.grids.views import View, colours, wrapped
from recon.grids.windows import whole
from recon.model.area import Area
from recon.model.bands import Bands
from recon.model.inputs import Companion, Prediction, Role
from recon.model.meaning import Angles, Classes, Counts, Meaning, least_value
from recon.options import Settings


def _avoided(image: MaskedImage, regions: Sequence[Box | Grid]) -> "Array | None":
    masks = (covered([each], image.shape, "--avoid") if isinstance(each, Box) else each for each in regions)
    return functools.reduce(np.logical_or, (each[whole(image.shape)] for each in masks)) if regions else None


@dataclass(frozen=True, eq=False)
class Job:
    """An image to fill. What its settings name has been opened, so their noise is a number, "poisson" or None."""

    image: MaskedImage
    settings: Settings
    area: Area
    terms: tuple[Term, ...] = ()  # The user's own priors.
    companions: tuple[Companion, ...] = ()  # Other pictures of the scene.
    mosaic: int = 1  # The side of the cell in which a colour filter repeats.
    prediction: Prediction | None = None

    @classmethod
    def of(
        cls, image: MaskedImage, settings: Settings, *, terms: tuple[Term, ...] = (),
        references: Sequence[tuple[MaskedImage, bool]], within: Grid | None, avoid: Sequence[Box | Grid],
        noise_map: MaskedImage | None,
    ) -> "Job":  # fmt: skip
        """Make a job, and refuse inputs that do not fit the image or each other.

        Each reference comes with whether a georeference has placed it on the image's grid.
        """
        masks = [("mask of --avoid", each) for each in avoid if not isinstance(each, Box)]
        for name, other in (("mask of --within", within), *masks, ("noise map", noise_map)):
            if other is not None and other.shape[:2] != image.shape:
                sizes = ["{1} x {0}".format(*each) for each in (other.shape, image.shape)]
                raise InputError(f"The {name} is {sizes[0]} pixels, but the image is {sizes[1]}. They must match.")
        if noise_map:
            image, usual = weighed(image, noise_map)
            settings = {**settings, "noise": usual}
        if wrong := [each for each in terms if not isinstance(each, Term)]:
            raise InputError(f"A prior is a recon.concepts.Term, not {type(wrong[0]).__name__}.")
        uses = {"--classes": settings["classes"], "--period": settings["period"]}
        uses |= {"--noise poisson": settings["noise"] == "poisson", "`priors`": bool(terms)}
        clash = [name for name, used in uses.items() if used]
        if len(clash) > 1:
            raise InputError(f"{clash[0]} codes the values in a way that {clash[1]} does not know. Give only one.")
        if terms and settings["wrap"]:
            raise InputError("`priors` are stated on the image's own grid, which --wrap changes. Give only one.")
        if settings["find_damage"] and image.weight is not None:
            raise InputError("--find-damage searches a scan, so it goes neither with points nor with a map of noise.")
        area = Area(within, settings["enclosed"], settings["max_distance"], _avoided(image, avoid))
        roles = (Role.PLACED_REFERENCE if is_placed else Role.REFERENCE for _, is_placed in references)
        companions = tuple(Companion("reference", each, role) for (each, _), role in zip(references, roles))
        return cls(image, settings, area, terms, companions)

    def hiding_avoided(self, image: MaskedImage) -> MaskedImage:
        return image if self.area.avoided is None else image.without(self.area.avoided)

    @property
    def usable(self) -> MaskedImage:
        """The image as the model may see it."""
        return self.hiding_avoided(self.image)

    @property
    def given_noise(self) -> float | None:
        """The standard deviation of the noise, if the user or the file gave one."""
        noise = self.settings["noise"]
        return None if noise in (None, "poisson") else cast(float, noise)

    def exact(self, window: Window) -> "Array | bool":
        """The observed pixels whose noise is given as 0."""
        if self.image.weight is None or self.settings["noise"] is None:
            return False
        return np.asarray((self.image.weight[window] == EXACT_WEIGHT) & ~self.image.read(window)[1].any(2))

    def views(self) -> list[View]:
        """The grids on which a mosaic or a wrapping image is filled. There are none if its own grid serves."""
        if self.mosaic > 1:
            return colours(self.image.shape, self.mosaic)
        return [wrapped(self.image)] if self.settings["wrap"] else []

    def through(self, view: View) -> "Job":
        """The same job, on the grid of one view."""
        image, area, prediction = self.image, self.area, self.prediction
        if view.step > 1:  # Distances and holes are those of the whole mosaic.
            image, area = replace(image, area=area.of(image, 0)), Area(avoided=area.avoided)
        places = tuple((name, (*view.box_in(Box(*at[:4])), *at[4:])) for name, at in self.settings["place"])
        companions = tuple(
            each.showing(view.image(each.image)) if each.image.shape == image.shape else each
            for each in self.companions
        )
        if prediction:
            prediction = Prediction(prediction.channels, view.image(prediction.mean), view.of(prediction.deviation))
        settings: Settings = {**self.settings, "place": places}
        return Job(view.image(image), settings, area.through(view), self.terms, companions, prediction=prediction)

    def meaning(self, dtype: np.dtype[Any], beside: Sequence[MaskedImage] = (), signed: bool | None = None) -> Meaning:
        """Return what the values mean, for a result of this type.

        The labels of the pictures `beside` the image may be filled in too. Angles are centred on 0 if they are
        `signed`, which by default is so if the image holds a negative one.
        """
        if self.settings["period"]:
            signed = least_value(self.image) < 0 if signed is None else signed
            return Angles.of(self.settings["period"], signed, dtype.kind != "f")
        if not self.settings["classes"]:
            kind = Counts if self.settings["noise"] == "poisson" else Meaning
            return kind(*self.settings["bounds"] or ())
        classes = Classes.of([self.image, *beside])
        if not np.array_equal(convert(classes.labels, dtype)[0], classes.labels):
            raise InputError(f"{dtype} cannot hold all of the labels, and --classes changes none. Try another --dtype.")
        return classes

    def with_areas(self, coded: MaskedImage, groups: list[Bands]) -> list[Bands]:
        """Give each group of channels the pixels that may change in it."""
        return [bands.within(self.area.of(coded, bands.channels[0])) for bands in groups]


def wants_texture(settings: Settings, pixels: Grid) -> bool:
    """Whether to invent detail. The default is to do so in pictures, but not in measurements.

    Images of 8 bits are usually pictures, and so are colour scans of 16 bits.
    """
    if settings["texture"] is not None:
        return bool(settings["texture"])
    is_scan = settings["find_damage"] and pixels.dtype == "u2" and pixels.shape[2] in (3, 4)
    return bool((pixels.dtype == "u1" or is_scan) and settings["quality"] != "fast" and not settings["classes"])
