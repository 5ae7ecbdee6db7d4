"""Hard negative mining: the places in clean pictures that the shipped network takes for damage."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from recon.damage.odds import NAT, log_odds
from recon.grids.masked import MaskedImage

REDUCTIONS = (1, 2, 4)  # Each picture is searched at these scales.
MIN_SIDE = 96  # A smaller copy is not searched.
LEAST_ODDS = -1.0  # A place with lower log odds than these is no alarm.
SPACING = 25  # Alarms lie about this many pixels apart.
FOCUS = 1.7  # The weights are raised to this power, so that a short training sees the worst alarms several times.


class Alarm(NamedTuple):
    picture: int  # Its number in the album.
    x: float
    y: float
    reduction: int
    weight: float  # How often it is shown, relative to the others.


def _alarms_in(number: int, picture: Image.Image) -> Iterator[Alarm]:
    for reduction in REDUCTIONS:
        if min(picture.size) < reduction * MIN_SIDE:
            return
        pixels = np.asarray(picture.reduce(reduction))
        odds = log_odds(MaskedImage(pixels), [0, 1, 2], 1).max(2) / NAT
        # The rounded odds have flat tops, which a little blur turns into single peaks.
        smooth, grey = ndimage.gaussian_filter(odds, 0.6), pixels.mean(2)
        contrast = ndimage.maximum_filter(np.abs(grey - ndimage.gaussian_filter(grey, 3)), 3)
        for y, x in np.argwhere((odds > LEAST_ODDS) & (smooth == ndimage.maximum_filter(smooth, SPACING))):
            # A faint speck may be real dirt, and its loss does no harm. So an alarm counts by its contrast.
            weight = min(odds[y, x] - LEAST_ODDS + 0.3, 4) ** 1.5 * min(contrast[y, x] / 30, 1) ** 2
            yield Alarm(number, reduction * (x + 0.5), reduction * (y + 0.5), reduction, weight)


def false_alarms(pictures: list[Image.Image]) -> list[Alarm]:
    """Return the alarms in all the pictures. Those of a picture with many count less, so that no picture prevails."""
    alarms = []
    for number, picture in enumerate(pictures):
        own = list(_alarms_in(number, picture))
        total = sum(each.weight for each in own) + 1
        alarms += [each._replace(weight=(each.weight / np.sqrt(total)) ** FOCUS) for each in own]
    return alarms
