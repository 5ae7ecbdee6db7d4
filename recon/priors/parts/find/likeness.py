"""What a face would look like by its other side, or by another photograph of the person, laid over it by the mesh."""

import numpy as np

from recon.common import Array, Window
from recon.faces import landmarks
from recon.model.filters import blur
from recon.pose.sampling import cubic, linear
from recon.priors.parts.face import Face, Portrait

# These constants are empirical. Lengths in an eye are in halves of the distance between its corners.
OUTWARD = 0.08  # An iris that looks straight ahead lies this far out from the middle between the corners.
STRAIGHT = 0.1  # The corners are known to about this length.
IRIS_SHARE = 0.45  # The iris is the darkest part of the eyeball, and covers about this share of it.
MIN_EYEBALL = 12  # An eyeball of fewer pixels shows no gaze.
LID_EDGE = 0.08  # The eyeball fades into the lids over this length.
EYEBALL = (0.6, 0.85)  # It fades into the corners between these distances from the middle.
EYES = ((landmarks.LEFT_UPPER_LID, landmarks.LEFT_LOWER_LID), (landmarks.RIGHT_UPPER_LID, landmarks.RIGHT_LOWER_LID))


def _sampled(pixels: Array, visible: Array, places: Array) -> tuple[Array, Array]:
    """Return planes (channels, height, width) at these places, and whether each place is visible in them."""
    top, left = (max(int(each.min()) - 3, 0) for each in (places.imag, places.real))
    near = np.s_[
        min(top, len(visible) - 1) : max(int(places.imag.max()) + 4, 1),
        min(left, visible.shape[1] - 1) : max(int(places.real.max()) + 4, 1),
    ]
    places, pixels = places - complex(near[1].start, near[0].start), pixels[:, *near]
    shrinking = float(np.median(abs(np.diff(places, axis=1)))) if places.shape[1] > 1 else 1.0
    if shrinking > 1.3:
        pixels = blur(pixels, np.sqrt((shrinking**2 - 1) / 10))
    seen = linear(np.pad(visible[near], 1), places + 1 + 1j) > 0.99
    return np.moveaxis(cubic(np.moveaxis(pixels, 0, 2), places), 2, 0), seen


def _eyeball(own: Array, upper: Array, lower: Array) -> Array:
    """Return how far points lie on the eyeball, from 0 to 1. They and the lids run from −1 to 1 between the corners."""
    above, below = (np.interp(own.real, np.sort(lid.real), lid.imag[np.argsort(lid.real)]) for lid in (upper, lower))
    depth = np.minimum(own.imag - above, below - own.imag)
    return np.asarray(np.clip(depth / LID_EDGE + 0.7, 0, 1) * np.interp(abs(own.real), EYEBALL, (1, 0)))


def mirrored(face: Face, pixels: Array, visible: Array, window: Window) -> tuple[Array, Array]:
    """Return the face's other side in a `window` of its picture, and where that is visible.

    Eyes turn together and reflect the same light, so an eyeball is carried across without being mirrored.
    """
    places = face.warp(face.mirrored, window)
    image, seen = _sampled(pixels, visible, places)
    for side, (upper, lower) in zip((-1, 1), EYES):
        outer, inner = face.points[[upper[0], upper[-1]]]
        middle, half = (outer + inner) / 2, side * (outer - inner) / 2
        own, lids = (places - middle) / half, [(face.points[each] - middle) / half for each in (upper, lower)]
        on_eyeball = _eyeball(own, *lids)
        if (core := (on_eyeball > 0.9) & seen).sum() < MIN_EYEBALL:
            continue
        brightness = image[0, core]
        iris = float(own.real[core][brightness <= np.quantile(brightness, IRIS_SHARE)].mean())
        # The flip is about the iris itself if that looks straight ahead, as far as the landmarks can tell.
        axis = float(np.clip(iris, side * OUTWARD - STRAIGHT, side * OUTWARD + STRAIGHT))
        unmirrored = 2 * axis - own.conj()
        if (weight := on_eyeball * _eyeball(unmirrored, *lids)).any():
            eyeball, shown = _sampled(pixels, visible, np.where(weight > 0, middle + half * unmirrored, middle))
            image += (weight * shown).astype("f4") * (eyeball - image)
    return image, seen


def from_portrait(face: Face, portrait: Portrait, window: Window) -> tuple[Array, Array]:
    """Return the portrait (1 or 3, height, width) on the face in a `window`, and where it is visible."""
    places = face.warp(portrait.points, window)
    return _sampled(np.moveaxis(portrait.pixels, 2, 0).astype("f4"), portrait.visible, places)
