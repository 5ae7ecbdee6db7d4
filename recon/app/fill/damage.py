"""The stage that finds damage on a scan, and marks it as missing before the fill."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from recon.app.fill.job import Job
from recon.grids.masked import MaskedImage
from recon.grids.morphology import dilate
from recon.grids.views import colours
from recon.grids.windows import whole
from recon.model.area import Area
from recon.model.report import Report
from recon.native import threads


@dataclass(frozen=True)
class Marks:
    """What the search for damage found."""

    specks: int | None = None  # How many marks are mended, or None if none were sought.
    doubtful: int = 0  # How many were left, though they may be damage.

    def reported(self, report: Report) -> Report:
        return replace(report, specks=self.specks, doubtful=self.doubtful)


def without_damage(job: Job, neighbours: Sequence[MaskedImage] = ()) -> tuple[Job, Marks]:
    """Mark as missing the damage that --find-damage finds. A mark that the `neighbours` show too is no damage."""
    settings, shape = job.settings, job.image.shape
    if not settings["find_damage"]:
        return job, Marks()
    from recon.damage.find import find_damage

    searched = Area(job.area.within, avoided=job.area.avoided).of(job.image, 0)
    mask, specks, doubtful = np.zeros(shape, bool), 0, 0
    for view in colours(shape, job.mosaic) if job.mosaic > 1 else [None]:
        image, *others = (view.image(each) if view else each for each in (job.image, *neighbours))
        area = view.of(searched) if view and searched is not None else searched
        with threads.using(settings["threads"]):
            found = find_damage(image, area, settings["sensitivity"], others)
        (view.of(mask) if view else mask)[whole(image.shape)] = found.mask
        specks, doubtful = specks + found.marks, doubtful + found.doubtful
    if settings["grow"]:
        mask = dilate(mask, 2 * settings["grow"] + 1)
        mask &= True if searched is None else searched[whole(shape)]
    return replace(job, image=job.image.without(mask)), Marks(specks, doubtful)
