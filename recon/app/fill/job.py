"""One image with all that is known beside it."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from recon.common import Array, Box, Grid, InputError, Window, strips
from recon.concepts import Term
from recon.grids.boxes import covered
from recon.grids.casting import convert
from recon.grids.mapped import Computed
from recon.grids.masked import MaskedImage
from recon.grids.morphology import dilate
from recon.grids.units import Units
from recon.grids.views import View, colours, wrapped
from recon.grids.windows import whole
from recon.model.area import Area
from recon.model.meaning import Angles, Classes, Counts, Meaning, least_value
from recon.native import threads
from recon.options import Settings
from recon.parts.query import Query
from recon.priors.presets import Page, Side

# A pixel of the usual noise has the weight 1.
MAX_NOISY_WEIGHT = 1e4  # No pixel with any noise weighs more than this.
EXACT_WEIGHT = 10_001.0  # A pixel without noise has this weight, by which it is later recognised.
MIN_WEIGHT = 1e-12  # A pixel that weighs no more than this counts as missing.


def _weights(deviations: MaskedImage, usual: float, window: Window) -> Array:
    """Turn a window of a noise map into weights: (usual / deviation)². A pixel without one has the usual noise."""
    stated, absent = deviations.read(window)
    filled = np.where(absent & (stated != np.inf), usual, stated.astype("f8"))
    with np.errstate(divide="ignore", over="ignore"):
        weights = usual**2 / np.mean(filled**2, axis=2)
    weights = np.where(np.isinf(weights), EXACT_WEIGHT, np.minimum(weights, MAX_NOISY_WEIGHT))
    return np.asarray(np.where(weights > MIN_WEIGHT, weights, 0), "f4")


def _weighed(image: MaskedImage, deviations: MaskedImage) -> tuple[MaskedImage, float]:
    """Weigh an image by a noise map. Also return the map's geometric mean, which is the usual noise."""
    if image.weight is not None:
        raise InputError("Points carry their noise in a column `sigma`, so --noise cannot name a map.")
    logarithms, count = 0.0, 0
    for window in strips(deviations.shape):
        seen = deviations.floats(window)[:, ~image.read(window)[1].all(2)]
        if np.any(seen < 0):
            raise InputError(f"The noise map holds {np.nanmin(seen):g}, but a standard deviation is never negative.")
        usable = seen[np.isfinite(seen) & (seen > 0)].astype("f8")
        logarithms, count = logarithms + float(np.log(usable).sum()), count + usable.size
    usual = float(np.exp(logarithms / count)) if count else 0.0
    return replace(image, weight=Computed(image.shape, functools.partial(_weights, deviations, usual or 1.0))), usual


def _avoided(image: MaskedImage, regions: Sequence[Box | Grid]) -> "Array | None":
    masks = (covered([each], image.shape, "--avoid") if isinstance(each, Box) else each for each in regions)
    return functools.reduce(np.logical_or, (each[whole(image.shape)] for each in masks)) if regions else None


@dataclass(frozen=True, eq=False)
class Job:
    """An image to fill. What its settings name has been opened, so their noise is a number, "poisson" or None."""

    image: MaskedImage
    settings: Settings
    area: Area
    query: Query | None = None
    terms: tuple[Term, ...] = ()
    references: tuple[tuple[MaskedImage, bool], ...] = ()  # Each comes with whether a georeference has placed it.
    mosaic: int = 1  # The side of the cell in which a colour filter repeats.
    specks: int | None = None  # How many specks of damage were found, once they have been sought.
    doubtful: int = 0  # How many doubtful marks were left.

    # The rest is of use only in a stack or a series.
    alone: bool = True  # If not, the page may have nothing to fill, or nothing to fill from.
    units: Units = Units()
    position: float | None = None  # Its time or depth, if the file gives one.
    sparse: bool | None = None  # Whether under half of the whole series is known.
    centred: bool | None = None  # Whether any angle in the series is negative.
    scant: tuple[int, ...] = ()  # The channels that have next to no data.
    neighbours: tuple[tuple[Page, bool], ...] = ()  # Each comes with whether it is near enough to follow a motion.
    sides: tuple[Side, ...] = ()  # The two pages that were filled last.

    @classmethod
    def of(
        cls, image: MaskedImage, settings: Settings, query: Query | None, *, terms: tuple[Term, ...] = (),
        references: Sequence[tuple[MaskedImage, bool]], within: Grid | None, avoid: Sequence[Box | Grid],
        noise_map: MaskedImage | None,
    ) -> "Job":  # fmt: skip
        """Make a job, and refuse inputs that do not fit the image or each other."""
        masks = [("mask of --avoid", each) for each in avoid if not isinstance(each, Box)]
        for name, other in (("mask of --within", within), *masks, ("noise map", noise_map)):
            if other is not None and other.shape[:2] != image.shape:
                sizes = ["{1} x {0}".format(*each) for each in (other.shape, image.shape)]
                raise InputError(f"The {name} is {sizes[0]} pixels, but the image is {sizes[1]}. They must match.")
        if noise_map:
            image, usual = _weighed(image, noise_map)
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
        return cls(image, settings, area, query, terms, tuple(references))

    def without_damage(self, neighbours: Sequence[MaskedImage] = ()) -> "Job":
        """Mark as missing the damage that --find-damage finds. A mark that the `neighbours` show too is no damage."""
        if not self.settings["find_damage"] or self.specks is not None:
            return self
        from recon.damage.find import find_damage

        searched = Area(self.area.within, avoided=self.area.avoided).of(self.image, 0)
        mask, specks, doubtful = np.zeros(self.image.shape, bool), 0, 0
        for view in colours(self.image.shape, self.mosaic) if self.mosaic > 1 else [None]:
            image, *others = (view.image(each) if view else each for each in (self.image, *neighbours))
            area = view.of(searched) if view and searched is not None else searched
            with threads.using(self.settings["threads"]):
                found = find_damage(image, area, self.settings["sensitivity"], others)
            (view.of(mask) if view else mask)[whole(image.shape)] = found.mask
            specks, doubtful = specks + found.marks, doubtful + found.doubtful
        if self.settings["grow"]:
            mask = dilate(mask, 2 * self.settings["grow"] + 1)
            mask &= True if searched is None else searched[whole(self.image.shape)]
        return replace(self, image=self.image.without(mask), specks=specks, doubtful=doubtful)

    def hiding_avoided(self, image: MaskedImage) -> MaskedImage:
        return image if self.area.avoided is None else image.without(self.area.avoided)

    @property
    def seen(self) -> MaskedImage:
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
        image, area, query = self.image, self.area, self.query
        if view.step > 1:  # Distances and holes are those of the whole mosaic.
            image, area = replace(image, area=area.of(image, 0, not self.alone)), Area(avoided=area.avoided)
        if query:
            query = replace(query, place=tuple(each._replace(box=view.box_in(each.box)) for each in query.place))
        return replace(
            self,
            image=view.image(image),
            area=area.through(view),
            query=query,
            references=tuple((view.image(e) if e.shape == image.shape else e, placed) for e, placed in self.references),
            neighbours=tuple((Page(page.name, view.image(page.image)), near) for page, near in self.neighbours),
            sides=tuple(side._replace(image=view.image(side.image)) for side in self.sides),
        )

    def meaning(self, dtype: np.dtype[Any]) -> Meaning:
        """What the values mean, for a result of this type."""
        if self.settings["period"]:
            centred = least_value(self.image) < 0 if self.centred is None else self.centred
            return Angles.of(self.settings["period"], centred, dtype.kind != "f")
        if not self.settings["classes"]:
            kind = Counts if self.settings["noise"] == "poisson" else Meaning
            return kind(*self.settings["bounds"] or ())
        classes = Classes.of([self.image, *(side.image for side in self.sides if self.scant)])
        if not np.array_equal(convert(classes.labels, dtype)[0], classes.labels):
            raise InputError(f"{dtype} cannot hold all of the labels, and --classes changes none. Try another --dtype.")
        return classes
