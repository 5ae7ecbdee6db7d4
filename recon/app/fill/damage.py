"""The stage that finds damage on a scan, and marks it as missing before the fill."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from recon.app.fill.job import Job
from recon.common import Box
from recon.grids.masked import MaskedImage
from recon.grids.morphology import dilate
from recon.grids.views import View, colours
from recon.grids.windows import whole
from recon.model.area import Area
from recon.model.report import Mark, Report
from recon.native import threads


@dataclass(frozen=True)
class Marks:
    """What the search for damage found."""

    found: Sequence[Mark] | None = None  # It is None if none were sought.

    def reported(self, report: Report) -> Report:
        if self.found is None:
            return report
        marks, mended = sorted(self.found, key=lambda mark: -mark.area), sum(mark.mended for mark in self.found)
        return replace(report, marks=tuple(marks), specks=mended, doubtful=len(marks) - mended)


def _box_in_mosaic(view: View, box: Box) -> Box:
    """Return the tight box in the whole image about the pixels of a box in one colour's view."""
    left, top = view.pixel_out(int(box.x), int(box.y))
    return Box(left, top, (box.width - 1) * view.step + 1, (box.height - 1) * view.step + 1)


def without_damage(job: Job, neighbours: Sequence[MaskedImage] = ()) -> tuple[Job, Marks]:
    """Mark as missing the damage that --find-damage finds. A mark that the `neighbours` show too is no damage."""
    settings, shape = job.settings, job.image.shape
    if not settings["find_damage"]:
        return job, Marks()
    from recon.damage.find import find_damage

    searched = Area(job.area.within, avoided=job.area.avoided).of(job.image, 0)
    mask, marks = np.zeros(shape, bool), list[Mark]()
    for view in colours(shape, job.mosaic) if job.mosaic > 1 else [None]:
        image, *others = (view.image(each) if view else each for each in (job.image, *neighbours))
        area = view.of(searched) if view and searched is not None else searched
        with threads.using(settings["threads"]):
            found = find_damage(image, area, settings["sensitivity"], others)
        (view.of(mask) if view else mask)[whole(image.shape)] = found.mask
        marks += [replace(mark, box=_box_in_mosaic(view, mark.box)) if view else mark for mark in found.marks]
    if settings["grow"]:
        mask = dilate(mask, 2 * settings["grow"] + 1)
        mask &= True if searched is None else searched[whole(shape)]
    return replace(job, image=job.image.without(mask)), Marks(marks)
