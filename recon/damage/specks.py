"""Specks that are sharper than anything a soft picture's lens can draw, and so must lie on the film or the print."""

import numpy as np

from recon.common import Array, Window, strips
from recon.damage.odds import LIMIT, NAT, levels
from recon.damage.suspicion import SPECK, details, lone_pixels, prominence
from recon.grids import windows
from recon.grids.masked import MaskedImage
from recon.grids.morphology import dilate
from recon.model.filters import spread_in
from recon.model.labels import labelled
from recon.native import threads

# These constants are empirical.
SOFTNESS = (0.35, 0.7)  # The gains below grow from nothing to their full size as minus the crispness passes this range.
POINT_AREA = 8  # A mark of up to this many pixels
POINT_BONUS = 2.0  # gains this many nats, if its own log odds
POINT_ODDS = -1.5  # are at least these.
# At these prominences a light speck gains so many nats. Grain and the lens's own detail stay below the first.
PROMINENT = ((7.0, 11.0), (0.0, 5.0))
SHARP = 0.95  # Its fine detail is this many times its coarser detail. A star that the lens has drawn has less.
SPECK_SHARE = 0.35  # A speck's pixels have this share of its peak's prominence,
SPECK_AREA = 30  # and there are at most so many of them.
SUSPECTED = (-0.5, 0.5)  # They also grow from nothing as the picture's suspicion passes this range.
LONE_ODDS = 4.0  # A single pixel that has failed has these log odds.
BORDER = 3  # Within this many pixels of the border, a point may be the tip of something larger.
MARGIN = 24  # A strip is read with this many more rows on either side.


def _small(marks: Array, most: int) -> Array:
    """Return the connected marks of at `most` so many pixels."""
    members, small = labelled(marks)[0][marks], marks.copy()
    small[marks] = np.bincount(members)[members] <= most
    return small


def _speck_gains(grey: Array) -> Array:
    """Return what each pixel gains as part of a prominent light speck, in 1/NAT."""
    own, gains = prominence(grey), np.zeros(grey.shape, "i1")
    peak = dilate(own, SPECK)
    specks = _small((own > SPECK_SHARE * PROMINENT[0][0]) & (own > SPECK_SHARE * peak), SPECK_AREA)
    fine, coarse = dilate(np.stack(details(grey)), SPECK)
    specks &= fine > SHARP * coarse
    gains[specks] = NAT * np.interp(peak[specks], *PROMINENT)
    return dilate(gains, 3)


def _found(image: MaskedImage, channels: list[int]) -> tuple[Array, Array]:
    """Return the `_speck_gains` and the `lone_pixels` of a whole image."""
    black, white, _ = levels(image, channels)

    def in_strip(strip: Window) -> tuple[Array, Array]:
        window = windows.widened(strip, MARGIN, image.shape)
        planes, counts = image.reduced(1, window, channels)
        grey = spread_in((planes.mean(0, keepdims=True) - black) / (white - black), counts > 0)[0].clip(-1e3, 1e3)
        inner = windows.within(strip, window)
        return _speck_gains(grey)[inner], (lone_pixels(grey) & (counts > 0))[inner]

    gains, lone = zip(*threads.each(in_strip, strips(image.pixels.shape)))
    return np.concatenate(gains), np.concatenate(lone)


def favour_specks(odds: Array, image: MaskedImage, channels: list[int], crispness: float, suspected: float) -> None:
    """Raise the odds (2, height, width) of points and of prominent specks, as far as the picture is soft.

    Specks also need the picture to be `suspected`. Single pixels that have failed do not.
    """
    if softness := float(np.interp(-crispness, SOFTNESS, (0, 1))):
        gains, lone = _found(image, channels)
        points = _small(odds[1] > NAT * POINT_ODDS, POINT_AREA)
        gains[points] = np.maximum(gains[points], NAT * POINT_BONUS)
        gains[:BORDER] = gains[-BORDER:] = gains[:, :BORDER] = gains[:, -BORDER:] = 0
        at = gains > 0
        odds[:, at] = np.minimum(odds[:, at] + softness * np.interp(suspected, SUSPECTED, (0, 1)) * gains[at], LIMIT)
        odds[:, lone] = np.maximum(odds[:, lone], round(NAT * softness * LONE_ODDS))
