"""Which of the missing pixels are to be filled."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from recon.common import Array, Grid, InputError, strips
from recon.grids import windows
from recon.grids.masked import MaskedImage
from recon.grids.views import View


@dataclass(frozen=True, eq=False)
class Area:
    within: Grid | None = None  # (height, width). Only pixels where it is True may change.
    enclosed: bool = False  # Whether holes that touch the border are left alone.
    max_distance: float | None = None  # Pixels further than this from the data are left alone.
    avoided: Grid | None = None  # (height, width). Known pixels where it is True are neither changed nor used.

    def through(self, view: View) -> "Area":
        within, avoided = (None if each is None else view.of(each) for each in (self.within, self.avoided))
        return replace(self, within=within, avoided=avoided)

    def of(self, image: MaskedImage, channel: int) -> Grid | None:
        """Return the pixels that may change, given the holes of one channel, or None if all may."""
        if self.within is None and self.avoided is None and not self.enclosed and self.max_distance is None:
            return image.area
        everything = windows.whole(image.shape)
        missing = np.concatenate([image.read(window)[1][..., channel] for window in strips(image.pixels.shape)])
        area = np.broadcast_to(image.changeable(everything), image.shape).copy()
        if self.within is not None:
            area &= self.within[everything]
        if self.enclosed:
            area &= scipy.ndimage.binary_fill_holes(~missing)
        if self.max_distance is not None:
            area &= _near(missing, self.max_distance)
        return area if self.avoided is None else area & (missing | ~self.avoided[everything])

    def check(self, image: MaskedImage) -> None:
        """Refuse an area in which nothing could be filled."""
        pieces = list(strips(image.pixels.shape))
        if self.within is not None and not any(self.within[window].any() for window in pieces):
            raise InputError("The mask of --within is set nowhere, so there is nothing to fill.")

    def check_distance(self, image: MaskedImage) -> None:
        """After a fill that filled nothing, refuse the `max_distance` if that was the cause."""
        if self.max_distance is None:
            return
        everything, unlimited = windows.whole(image.shape), replace(self, max_distance=None)
        for channel, *_ in image.groups():
            missing, area = image.read(everything)[1][..., channel], unlimited.of(image, channel)
            if not missing.all() and np.any(missing & (True if area is None else area[everything])):
                raise InputError(f"No pixel that is to be filled has data within --max-distance {self.max_distance:g}.")


def _near(missing: Array, distance: float) -> Array:
    """Return the pixels within `distance` of a known one. The distance transform is taken a strip at a time."""
    near, margin = np.zeros(missing.shape, bool), int(min(distance, len(missing))) + 1
    for window in strips(missing.shape, margin):
        wider = windows.widened(window, margin, (len(missing), missing.shape[1]))
        if not missing[wider].all():
            distances = scipy.ndimage.distance_transform_edt(missing[wider])
            near[window] = distances[windows.within(window, wider)] <= distance
    return near
