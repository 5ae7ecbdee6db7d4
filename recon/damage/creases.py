"""Creases: the long, thin, light lines where a print was folded.

The network sees only a short stretch of one at a time, and loses it where it crosses something light. But the stretches
vouch for each other, and a fold runs on straight.
"""

import numpy as np

from recon.common import Array, Window
from recon.damage.odds import NAT
from recon.grids import windows
from recon.grids.masked import MaskedImage
from recon.grids.morphology import dilate
from recon.model.labels import labelled
from recon.pose.pose import centres
from recon.pose.sampling import linear

# These constants are empirical.
LIKELY = -0.75  # A crease's clearest stretch is a connected run of pixels with at least these log odds,
MIN_LENGTH = 40  # of at least this many pixels' length,
MAX_WIDTH = 5.0  # and at most this many wide on average.
RIDGE = 0.5  # It exceeds its lighter side by this share of the step between its sides.
LENGTH_BONUS = 0.4  # Such a run has the log odds of its surest pixel, and this many nats more.
POSSIBLE = -2.5  # From there, the crease is followed through pixels with at least these log odds,
STRAY = 3.0  # which lie within this many pixels of its straight line,
LONGEST_GAP = 14  # across gaps of up to this many pixels,
FURTHEST = 1.5  # and for at most this many times its length each way.


def _direction(places: Array) -> complex:
    return complex(np.exp(0.5j * np.angle(np.sum((places - places.mean()) ** 2))))


def _is_ridge(grey: Array, stretch: Array) -> bool:
    """Whether a stretch is lighter than both its sides. Sharpening draws a light line along an edge too."""
    places = centres(windows.whole(grey.shape))[stretch]
    aside = 1j * MAX_WIDTH * _direction(places)
    middle, one, other = (linear(grey, places + each).mean() for each in (0, aside, -aside))
    return bool(middle - max(one, other) > RIDGE * abs(one - other))


def _followed(odds: Array, stretch: Array) -> Array:
    """Return the pixels of the whole crease, given those of its clearest `stretch`."""
    places = centres(windows.whole(odds.shape))
    own = (places - places[stretch].mean()) / _direction(places[stretch])
    possible = ((abs(own.imag) < STRAY) | dilate(stretch, 3)) & (odds > NAT * POSSIBLE)
    labels = labelled(dilate(possible, LONGEST_GAP + 1))[0]
    possible &= labels == labels[stretch].max()
    # Where it crosses something light it is hard to see, but still there.
    order = np.argsort(own.real[possible])
    along, aside = own.real[possible][order], own.imag[possible][order]
    course = np.interp(own.real, along, aside, np.inf, np.inf)
    return np.asarray(possible | (abs(own.imag - course) < 1))


def creases(image: MaskedImage, channels: list[int], odds: Array, least: float) -> list[tuple[Window, Array, float]]:
    """Return a window about each crease that has log odds over `least`, its pixels there, and those log odds.

    `odds` are the network's, for light marks.
    """
    labels, boxes = labelled(odds > NAT * LIKELY)
    found = []
    for label, box in enumerate(boxes, 1):
        if (length := float(np.hypot(*windows.size(box)))) < MIN_LENGTH:
            continue
        own = odds[box][labels[box] == label]
        if len(own) < MAX_WIDTH * length and (log_odds := float(own.max()) / NAT + LENGTH_BONUS) > least:
            at = windows.widened(box, round(FURTHEST * length), odds.shape)
            stretch = labels[at] == label
            if _is_ridge(image.reduced(1, at, channels)[0].mean(0), stretch):
                found.append((at, _followed(odds[at], stretch), log_odds))
    return found
