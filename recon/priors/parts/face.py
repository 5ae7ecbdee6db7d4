"""A face in a picture, known by its landmarks, and how they map one face onto another."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from skimage.draw import polygon2mask

from recon.common import Array, Window
from recon.faces import landmarks
from recon.faces.mesh import Mesh
from recon.faces.networks import Networks
from recon.grids import windows
from recon.pose.pose import Pose, centres, lattice
from recon.pose.sampling import linear
from recon.pose.spline import thin_plate

# These constants are empirical.
SHAPE_REACH = 1.0  # A part's size, tilt and skew follow the landmarks within about this many of its widths,
PLACE_REACH = 0.3  # and its centre follows those within about this many.
SKEW_SHARE = 0.6  # A part takes this share of their skew, which is partly expression and not the head's turn.
# These are half the width + i half the height of an eye's area, with its brow, and of the mouth's. The unit is the
# distance between the eyes.
EYE = 0.38 + 0.36j
MOUTH = 0.52 + 0.27j
SMOOTHING = 0.5  # The thin-plate spline's smoothing, with the face's width as the unit.
NODES = 32  # The spline is evaluated on this many nodes a side, and interpolated between them.
# The network cannot see how far a hidden eye or mouth is open, so these landmarks do not steer a warp. Of the rest,
# every third is enough.
MOVING = [*landmarks.LEFT_EYE, *landmarks.RIGHT_EYE, *landmarks.INNER_LIPS]
CORNERS = [*landmarks.LEFT_EYE_CORNERS, *landmarks.RIGHT_EYE_CORNERS]
STEADY = np.union1d(np.setdiff1d(np.arange(0, landmarks.LANDMARKS, 3), MOVING), CORNERS)


@dataclass(frozen=True, eq=False)
class Portrait:
    """The face in another photograph, which may show the same person."""

    name: str
    pixels: Array  # (height, width, 1 or 3), in any units
    visible: Array  # (height, width)
    points: Array  # Its landmarks among those pixels.
    share: float  # The face spans this share of the photograph's width.


@dataclass(frozen=True, eq=False)
class Face:
    mesh: Mesh
    networks: Networks
    portraits: tuple[Portrait, ...] = ()

    @property
    def points(self) -> Array:
        return self.mesh.points

    @property
    def mirrored(self) -> Array:
        """For each landmark, the place of its partner on the other side."""
        return np.asarray(self.points[self.networks.mirror])

    @property
    def size(self) -> float:
        """The distance between the eyes, in pixels."""
        return float(abs(self.points[landmarks.RIGHT_EYE].mean() - self.points[landmarks.LEFT_EYE].mean()))

    def _filled(self, outline: list[int], shape: tuple[int, ...]) -> Array:
        corners = self.points[outline] - (0.5 + 0.5j)
        return np.asarray(polygon2mask(shape, np.column_stack([corners.imag, corners.real])))

    def inside(self, shape: tuple[int, ...]) -> Array:
        """Return the face's pixels in a picture of this `shape`."""
        return self._filled(landmarks.FACE_OVAL, shape)

    def openings(self, shape: tuple[int, ...]) -> Array:
        """Return the pixels of the eyeballs, and those within the lips' outline."""
        outlines = (landmarks.LEFT_EYE, landmarks.RIGHT_EYE, landmarks.OUTER_LIPS)
        return np.asarray(np.any([self._filled(each, shape) for each in outlines], axis=0))

    def features(self, shape: tuple[int, ...]) -> Iterator[Array]:
        """Yield a soft ellipse, from 0 to 1, for each eye and for the mouth."""
        places = centres(windows.whole((shape[0], shape[1])))
        turn = np.exp(-1j * self.mesh.frame[0].tilt) / self.size
        left = [*landmarks.LEFT_EYE, *landmarks.LEFT_EYEBROW]
        for outline, half in ((left, EYE), (self.networks.mirror[left], EYE), (landmarks.OUTER_LIPS, MOUTH)):
            own = (places - self.points[outline].mean()) * turn
            yield np.exp(-(np.minimum((own.real / half.real) ** 2 + (own.imag / half.imag) ** 2, 5) ** 2))

    def seen_from(self, window: Window) -> "Face":
        return self.carried(Pose(-window[1].start, -window[0].start, 0))

    def carried(self, frame: Pose) -> "Face":
        return replace(self, mesh=self.mesh.carried(frame))

    def pose_of(self, own: Array) -> Pose:
        """Return the pose of a part in whose own coordinates a usual face has these landmarks."""
        wide, narrow = (np.exp(-((abs(own) / reach) ** 2) / 4) for reach in (SHAPE_REACH, PLACE_REACH))
        design = np.column_stack([np.ones(len(own)), own, own.conj()])
        _, turn, skew = np.linalg.lstsq(wide[:, None] * design, wide * self.points)[0]
        centre = np.average(self.points - turn * own - SKEW_SHARE * skew * own.conj(), weights=narrow**2 + 1e-12)
        size, shape = np.log(turn), SKEW_SHARE * skew / turn
        return Pose(*map(float, (centre.real, centre.imag, size.real, size.imag, shape.real, shape.imag)))

    def warp(self, others: Array, window: Window) -> Array:
        """Return, for each pixel of the `window`, the same spot on a face whose landmarks are `others`."""
        (height, width), (frame, _) = windows.size(window), self.mesh.frame
        corner, extent = complex(window[1].start, window[0].start), complex(width, height)
        # The outermost nodes lie on the window's edge, so that no pixel is extrapolated.
        nodes = corner + extent / 2 + lattice((NODES, NODES), extent * NODES / (NODES - 1))
        places = thin_plate(frame.to_own(self.points[STEADY]), others[STEADY], frame.to_own(nodes), SMOOTHING)
        offsets = centres(window) - corner
        steps = (NODES - 1) * (offsets.real / width + 1j * offsets.imag / height) + 0.5 + 0.5j
        return np.asarray(linear(np.dstack([places.real, places.imag]), steps) @ (1, 1j))
