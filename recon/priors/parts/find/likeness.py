"""What a face would look like by its other side, or by another photograph of the person, laid over it by the mesh."""

import numpy as np

from recon.common import Array, Window
from recon.faces import landmarks
from recon.grids import windows
from recon.grids.morphology import dilate
from recon.model.filters import blur
from recon.pose.pose import centres
from recon.pose.sampling import cubic, linear
from recon.priors.parts.face import Face, Portrait

# These constants are empirical. Lengths in an eye are in halves of the distance between its corners.
OUTWARD = 0.08  # An iris that looks straight ahead lies this far out from the middle between the corners.
STRAIGHT = (0.15, 0.3)  # Between these offsets, a gaze comes to differ from straight ahead by more than the mesh errs.
IRIS_SHARE = 0.45  # The iris is the darkest part of the eyeball, and covers about this share of it.
MIN_EYEBALL = 12  # An eyeball of fewer pixels shows no gaze.
LID_EDGE = 0.08  # The eyeball fades into the lids over this length.
CORNERS = 0.75  # Beyond this distance from the middle, the corners' shadows would pass for the iris.
IRIS = 0.4  # This is the iris's radius.
PUPIL = 0.3  # A highlight lies within this of the iris's middle,
HIGHLIGHT = 0.12  # and has at most this radius.
BRIGHT = 0.5  # A spot is a highlight if it has this share of the brightest spot's contrast.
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
    return np.asarray(np.clip(depth / LID_EDGE + 0.7, 0, 1) * (abs(own.real) < 1))


def _highlight_turned(image: Array, in_iris: Array, half: complex) -> Array:
    """Return the change that takes the highlight to the other side of the iris. `half` is half the eye's span."""
    side = 2 * max(round(HIGHLIGHT * abs(half)), 1) + 1
    rows, columns = np.nonzero(in_iris)
    near = windows.widened(
        (slice(rows.min(), rows.max() + 1), slice(columns.min(), columns.max() + 1)), side, in_iris.shape
    )
    gleam = (image[:, *near] - dilate(-dilate(-image[:, *near], side), side)) * in_iris[near]
    gleam *= dilate(gleam[0] > BRIGHT * gleam[0].max(), 3)
    places, axis = centres(windows.whole(gleam.shape[1:])), np.exp(1j * np.angle(half))
    middle = places[in_iris[near]].mean()
    turned = linear(np.moveaxis(gleam, 0, 2), middle - axis * ((places - middle) / axis).conj())
    change = np.zeros_like(image)
    change[:, *near] = np.moveaxis(turned, 2, 0) - gleam
    return change


def mirrored(face: Face, pixels: Array, visible: Array, window: Window) -> tuple[Array, Array]:
    """Return the face's other side in a `window` of its picture, and where that is visible.

    Eyes turn together and reflect the same light. So an iris slides to keep its gaze, and its highlight changes sides.
    """
    places = face.warp(face.mirrored, window)
    image, seen = _sampled(pixels, visible, places)
    for side, (upper, lower) in zip((-1, 1), EYES):
        outer, inner = face.points[[upper[0], upper[-1]]]
        middle, half = (outer + inner) / 2, side * (outer - inner) / 2
        own, lids = (places - middle) / half, [(face.points[each] - middle) / half for each in (upper, lower)]
        on_eyeball = _eyeball(own, *lids)
        if (core := (on_eyeball > 0.9) & (abs(own.real) < CORNERS) & seen).sum() < MIN_EYEBALL:
            continue
        darkness = np.maximum(np.quantile(image[0, core], IRIS_SHARE) - image[0, core], 0)
        iris = float(np.average(own.real[core], weights=np.sqrt(darkness) + 1e-12))
        gaze = iris - side * OUTWARD
        target = iris - 2 * gaze * float(np.interp(abs(gaze), STRAIGHT, (0, 1)))
        at = on_eyeball > 0
        slide = on_eyeball[at] * (iris - target) * np.interp(abs(own.real[at] - target), (IRIS, 1.2), (1, 0))
        if iris != target:
            eyeball, shown = _sampled(pixels, visible, (places[at] + half * slide)[:, None])
            image[:, at] = np.where(shown[:, 0], eyeball[..., 0], image[:, at])
        if (in_iris := core & (abs(own.real - target) < PUPIL)).any():
            image += _highlight_turned(image, in_iris, half)
    return image, seen


def from_portrait(face: Face, portrait: Portrait, window: Window) -> tuple[Array, Array]:
    """Return the portrait (1 or 3, height, width) on the face in a `window`, and where it is visible."""
    places = face.warp(portrait.points, window)
    return _sampled(np.moveaxis(portrait.pixels, 2, 0).astype("f4"), portrait.visible, places)
