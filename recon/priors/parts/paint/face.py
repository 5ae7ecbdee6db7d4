"""The detail that a torn face borrows from its other side, or from another photograph of the person.

The mesh lays such a likeness over the face, and optical flow fits it to the visible pixels. It then counts as far as
the hole's boundary bears it out. An eye or a mouth is taken whole, since no other prior can draw one.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from recon.common import Array, Window
from recon.grids import windows
from recon.grids.morphology import dilate, erode
from recon.model.detail import Detail, grafted
from recon.model.filters import blur, local_mean
from recon.model.labels import labelled
from recon.pose.flow import flow, pyramid
from recon.pose.pose import centres
from recon.pose.sampling import cubic, resized
from recon.priors.parts.face import Face
from recon.priors.parts.find import likeness
from recon.priors.parts.paint.painting import shading

# These constants are empirical. Lengths are in distances between the eyes.
AROUND = 1.3  # A likeness lends within this many of the face's widths and heights.
WORKING_SIZE = 56.0  # Faces are compared at no more than this many pixels between the eyes.
DETAIL = (0.02, 0.12)  # Only detail between these two blurs is compared, which leaves out grain and lighting.
FAINT = 0.04  # Detail below this share of the face's contrast is no evidence either way.
PATCH = 16  # The flow compares patches of this many pixels.
LONGEST_SHIFT = 0.1  # The mesh errs by no more than this, so a longer shift is a false match.
FLOW_BLUR = 0.22  # The flow is averaged over this length.
BOUNDARY = 0.12  # The agreement is measured within this length of a hole,
NEARBY = (0.15, 0.4)  # and is averaged over the first of these lengths, or else over the second.
REACH = 0.5  # Shading that is coarser than this comes from the other priors.
LIGHT = 0.3  # The light is compared over this length,
DIMMING = ((0.3, 0.8), (0.4, 1.0))  # and at these ratios of the light, a likeness is dimmed by these factors.
COARSE = 0.1  # This length parts a likeness's shapes from its fine detail.
SHAPE_TRUST = (0.05, 0.85)  # Shapes count by the first of these, plus the second times the agreement.
FEATURE_TRUST = 0.55  # A hidden eye or mouth adds this.
DETAIL_TRUST = 0.8  # Fine detail counts by this times the agreement,
# and by these shares of all that where the least error is wanted: if the examples do not suit the face, and if they do.
MEAN_DETAIL = (0.75, 0.4)
RIVAL_SHARE = 0.6  # Examples that suit the face know its shapes as well as its other side does, and keep this share.
MIN_TRUST = 0.35  # Where shapes count less than this, the hole is left to the other priors.
HIDDEN_FEATURE = (0.1, 0.4)  # Between these hidden shares, an eye or a mouth comes to be taken whole.
CRACK_WIDTH = 0.05  # A light line that is narrower than this is a crack,
CRACK_LENGTH = 0.45  # if it is longer than this, and
CRACK_CONTRAST = 5.0  # if it stands out this many times as far as the face's usual fine detail.
SAME_PERSON = 0.7  # A photograph comes before the other side if it agrees with the face at least this share as well.
MIN_AGREEMENT = 0.3  # A photograph that agrees less is not used.


@dataclass(frozen=True, eq=False)
class _Likeness:
    source: str
    pixels: Array  # (channels, height, width)
    shown: Array  # (height, width)
    agreement: Array  # (height, width), from 0 to 1. It is measured on the nearest boundary.
    overall: float  # The agreement over the whole visible face.


@dataclass(frozen=True, eq=False)
class _View:
    """A face in a window of the picture. The picture holds a guess where it is `hidden`."""

    face: Face
    picture: Array
    hidden: Array
    black: Array  # (channels,). This is where the data's 0 lies.

    def _blur(self, length: float, size: float) -> float:
        return max(length * size, 0.6)

    def fitted(self, source: str, pixels: Array, shown: Array) -> _Likeness:
        """Move a likeness onto the visible pixels, and measure how well it then agrees with them."""
        shrink = max(self.face.size / WORKING_SIZE, 1)
        size, shape = self.face.size / shrink, tuple(max(round(each / shrink), 2) for each in self.hidden.shape)
        places = centres((slice(0, shape[0]), slice(0, shape[1])))
        ours, theirs, known, seen, inside = np.moveaxis(
            resized(
                np.dstack([self.picture[0], pixels[0], ~self.hidden, shown, self.face.inside(shown.shape)]),
                (shape[0], shape[1]),
            ),
            2,
            0,
        )
        known, seen = known > 0.99, seen > 0.99
        floor = (FAINT * float(np.std(ours[inside >= inside.max() / 2]))) ** 2 + 1e-12

        def detail(plane: Array, where: Array) -> Array:
            fine, coarse = (local_mean(plane, where, self._blur(each, size)) for each in DETAIL)
            return np.asarray(fine - coarse)

        def levels(plane: Array, where: Array) -> list[Array]:
            own = detail(plane, where)
            even = own / np.sqrt(local_mean(own**2, where, NEARBY[0] * size) + floor)
            return pyramid(np.where(where, even, np.nan), PATCH)[:2]

        shifts = flow(levels(ours, known), levels(theirs, seen), PATCH)
        weight = (known & seen) / (1 + (abs(shifts) / (LONGEST_SHIFT * size)) ** 4)
        *sums, total = blur(np.stack([shifts.real, shifts.imag, np.ones(shape)]) * weight, FLOW_BLUR * size)
        field = np.dstack(sums) / (total[..., None] + 0.1)
        theirs, seen = np.moveaxis(cubic(np.dstack([theirs, seen]), places + field @ (1, 1j)), 2, 0)

        both = known & (seen > 0.9)
        a, b = detail(ours, both), detail(theirs, both)
        near = both * np.minimum(4 * blur(~known, BOUNDARY * size), 1)
        terms = np.stack([(a - b) ** 2 + floor / 2, a * a + b * b + floor])
        misfit, energy = blur(terms * near, NEARBY[0] * size) + 0.03 * blur(terms * near, NEARBY[1] * size)
        agreement = np.clip(1 - (misfit + 1e-6 * floor) / (energy + 2e-6 * floor), 0, 1)
        misfit, energy = np.sum(terms * both * inside, axis=(1, 2)) + floor

        large = resized(np.dstack([field * shrink, agreement]), (self.hidden.shape[0], self.hidden.shape[1]))
        places = centres((slice(0, len(large)), slice(0, large.shape[1]))) + large[..., :2] @ (1, 1j)
        moved = np.moveaxis(cubic(np.dstack([*pixels, shown]), places), 2, 0)
        pixels, shown = self.lit_alike(moved[:-1], moved[-1] > 0.5), moved[-1] > 0.5
        return _Likeness(source, pixels, shown, large[..., 2].clip(0, 1), float(1 - misfit / energy))

    def lit_alike(self, pixels: Array, shown: Array) -> Array:
        """Give a likeness the light of the visible face nearby. Light multiplies, so a shady side has less contrast."""
        both = shown & ~self.hidden & self.face.inside(shown.shape)
        ours, theirs = blur(both * (np.stack([self.picture[0], pixels[0]]) - self.black[0]), LIGHT * self.face.size)
        if not both.any() or min(ours.min(), theirs.min()) < 0:  # The values are then no amounts of light.
            return pixels
        least = 0.02 * theirs.max() + 1e-30
        gain, black = np.interp((ours + least) / (theirs + least), *DIMMING), self.black[:, None, None]
        return np.asarray(black + gain * (pixels - black), "f4")

    def without_cracks(self, pixels: Array) -> Array:
        """Remove long, thin, light lines, which are damage that nobody marked. Eyeballs and teeth are spared."""
        reach, inside = int(CRACK_WIDTH * self.face.size / 2), self.face.inside(self.hidden.shape)
        if not reach or not inside.any():
            return pixels
        side = 2 * reach + 1
        ridges = pixels[0] - dilate(-dilate(-pixels[0], side), side)
        lines = ridges > CRACK_CONTRAST * np.quantile(ridges[inside], 0.8)
        labels, boxes = labelled(dilate(lines & ~dilate(self.face.openings(inside.shape), side), 3))
        is_long = np.array([False, *(np.hypot(*windows.size(each)) > CRACK_LENGTH * self.face.size for each in boxes)])
        return np.where(is_long[labels], local_mean(pixels, ~is_long[labels], side / 2), pixels)

    def in_our_colours(self, pixels: Array, shown: Array, colours: Array) -> Array:
        """Give a photograph (1 or 3, height, width) the picture's channels, and the contrast of its face."""
        both = shown & ~self.hidden & self.face.inside(shown.shape)
        ours, grey = self.picture[:, both], pixels.mean(0)
        gain = np.std(colours.mean(0) @ ours) / (np.std(grey[both]) + 1e-12)
        if len(pixels) == len(colours) == 3:
            return np.asarray(gain * np.tensordot(colours.T, pixels, 1), "f4")
        return np.asarray(gain * grey * shading(ours, colours)[:, None, None], "f4")

    def likenesses(self, colours: Array) -> Iterator[_Likeness]:
        """Yield the other side and the best photograph. The one that comes last has the last word."""
        whole = (slice(0, self.hidden.shape[0]), slice(0, self.hidden.shape[1]))
        pixels, shown = likeness.mirrored(self.face, self.picture, ~self.hidden, whole)
        mirror, photographs = self.fitted("", self.without_cracks(pixels), shown), []
        for portrait in self.face.portraits:
            pixels, shown = likeness.from_portrait(self.face, portrait, whole)
            if np.sum(shown & ~self.hidden & self.face.inside(shown.shape)) > PATCH**2 and (shown & self.hidden).any():
                photographs.append(self.fitted(portrait.name, self.in_our_colours(pixels, shown, colours), shown))
        best = max(photographs, key=lambda each: each.overall, default=None)
        if best is None or best.overall < MIN_AGREEMENT:
            yield mirror
        else:
            yield from (mirror, best) if best.overall > SAME_PERSON * mirror.overall else (best, mirror)

    def hidden_features(self) -> Array:
        """Return a plane that is 1 on the eyes and the mouth if they are hidden, and 0 elsewhere."""
        plane = np.zeros(self.hidden.shape, "f4")
        for area in self.face.features(self.hidden.shape):
            plane += area * np.interp(np.sum(area**4 * self.hidden) / (np.sum(area**4) + 1e-9), HIDDEN_FEATURE, (0, 1))
        return np.minimum(plane, 1)

    def joined(self, lender: _Likeness, sharp: bool, suiting: float) -> tuple[Array, Array]:
        """Return the picture with the likeness in its holes, and where that is trusted."""
        size, features = self.face.size, self.hidden_features()
        difference = np.where(lender.shown, lender.pixels - self.picture, 0)
        change = grafted(difference, erode(lender.shown, 3), self.hidden, REACH * size)
        shapes, shown = local_mean(change, self.hidden, COARSE * size), blur(lender.shown, self._blur(0.03, size))
        trust = shown * np.minimum(SHAPE_TRUST[0] + SHAPE_TRUST[1] * lender.agreement + FEATURE_TRUST * features, 1)
        fine = (
            shown
            * np.maximum(DETAIL_TRUST * lender.agreement, features)
            * (1 if sharp else np.interp(suiting, (0, 1), MEAN_DETAIL))
        )
        change = trust * (1 - RIVAL_SHARE * suiting * (not lender.source)) * shapes + fine * (change - shapes)
        return np.asarray(self.picture + change * self.hidden, "f4"), self.hidden & (trust > MIN_TRUST)


def lent_to_face(
    face: Face, picture: Array, hidden: Array, colours: Array, black: Array, sharp: bool, suiting: float
) -> tuple[Detail, dict[str, Array]] | None:
    """Return the detail for the holes in a face, and for each source the pixels of its window that it gave.

    The source "" is the face's other side. `colours` is (the image's own channels, its decorrelated ones).
    `suiting` says, from 0 to 1, how well the examples that painted the picture suit this face.
    """
    frame, aspect = face.mesh.frame
    window: Window = frame.window(AROUND * complex(1, aspect), hidden.shape)
    if not hidden[window].any() or min(hidden[window].shape) < PATCH:
        return None
    view = _View(face.seen_from(window), picture[:, *window], hidden[window], black)
    sources, share = dict[str, Array](), np.zeros(view.hidden.shape, bool)
    for lender in list(view.likenesses(colours)):
        joined, trusted = view.joined(lender, sharp, suiting)
        sources = {name: pixels & ~trusted for name, pixels in sources.items()} | {lender.source: trusted}
        view, share = replace(view, picture=joined), share | trusted
    return Detail(window, view.picture, share.astype("f4"), np.inf), sources
