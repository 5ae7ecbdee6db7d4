"""Where a hidden part can borrow its detail: a visible twin in the picture, or one of the examples."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy

from recon.common import Array, Window
from recon.model.filters import blur
from recon.priors.parts.pose import Pose
from recon.priors.parts.sampling import cubic, linear

CELLS = 32  # across a part while a donor is aligned
RIM = 0.08  # of a part's width: what lies further from its hole counts ever less
WORTH = 150  # independent gradients that a rim is worth
FACING = 0.5  # radians; a twin that lies this nearly beside a part is its plain reflection
STEEP = 5.0  # times the median gradient; steeper ones, as of an object's outline, are held back
STARTS = 4
TURN_SPREAD = 0.04  # of the log size and the tilt


@dataclass(frozen=True, eq=False)
class Donor:
    """Pixels, and the similarity that takes the receiver's image to them."""

    pixels: Array  # (height, width, channels), in the measurement's units
    visible: Array  # (height, width)
    origin: complex  # the receiver's centre
    own: Pose  # the donor's, in its pixels
    turn: complex
    mirrored: bool
    facing: bool = False  # in the same picture, and reflected about the line half-way between the two

    @classmethod
    def posed(cls, pixels: Array, visible: Array, own: Pose, receiver: Pose, mirrored: bool) -> "Donor":
        tilt = own.tilt + receiver.tilt if mirrored else own.tilt - receiver.tilt
        turn = np.exp(complex(own.log_width - receiver.log_width, tilt)) * (-1 if mirrored else 1)
        return cls(pixels, visible, complex(receiver.x, receiver.y), own, complex(turn), mirrored)

    @classmethod
    def twin(cls, pixels: Array, visible: Array, own: Pose, receiver: Pose, mirrored: bool) -> "Donor":
        """From another place of the same picture."""
        donor = cls.posed(pixels, visible, own, receiver, mirrored)
        way = donor.centre - donor.origin
        beside = abs(way) > own.width / 2 and abs(np.angle(way**2 * np.exp(-2j * own.tilt))) < 2 * FACING
        if mirrored and beside and abs(own.log_width - receiver.log_width) < 0.3:
            return replace(donor, turn=-((way / abs(way)) ** 2), facing=True)
        return donor

    @property
    def centre(self) -> complex:
        return complex(self.own.x, self.own.y)

    @property
    def receiver(self) -> Pose:
        """The pose that the donor's has in the receiver's image."""
        turn = np.log(-self.turn if self.mirrored else self.turn)
        tilt = turn.imag - self.own.tilt if self.mirrored else self.own.tilt - turn.imag
        return Pose(self.origin.real, self.origin.imag, float(self.own.log_width - turn.real), float(tilt))

    def places(self, points: Array) -> Array:
        offsets = points - self.origin
        return np.asarray(self.centre + self.turn * (offsets.conj() if self.mirrored else offsets))

    def moved(self, move: Array) -> "Donor":
        """The receiver shifted by the first two entries; the log size and the tilt changed by the others."""
        origin, turn = self.origin + complex(*move[:2]), self.turn * np.exp(complex(*move[2:]))
        if self.facing:
            turn *= np.exp(2j * np.angle((self.centre - origin) / (self.centre - self.origin)))
        return replace(self, origin=origin, turn=turn)

    def on(self, window: Window) -> tuple[Array, Array]:
        """Its pixels (channels, height, width) at those of `window`, and how far they were visible."""
        places, shrinking = self.places(centres(window)), abs(self.turn)
        planes = np.moveaxis(self.pixels, 2, 0)
        pixels = np.moveaxis(blur(planes, np.sqrt((shrinking**2 - 1) / 10)), 0, 2) if shrinking > 1.2 else self.pixels
        return np.moveaxis(cubic(pixels, places), 2, 0), linear(self.visible, places)


def centres(window: Window, step: float = 1.0) -> Array:
    down, across = (np.arange(span.start + step / 2, span.stop, step) for span in window)
    return np.asarray(across + 1j * down[:, None])


def _softened(plane: Array, weight: Array, sigma: float) -> Array:
    """The plane blurred where it has weight, and that weight: (height, width, 2)."""
    total, share = blur(np.stack([plane * weight, weight]), sigma)
    return np.dstack([total / (share + 1e-6), share])


def _gradients(cells: Array) -> Array:
    return np.concatenate([np.diff(cells, axis=0).ravel(), np.diff(cells, axis=1).ravel()])


def _pairs(cells: Array) -> Array:
    """The lesser of each two neighbours, in the order of `_gradients`."""
    return np.concatenate([np.minimum(cells[1:], cells[:-1]).ravel(), np.minimum(cells[:, 1:], cells[:, :-1]).ravel()])


def rim_weight(hidden: Array, width: float) -> Array:
    """Where a donor is compared with the picture: near the hole, and never in it."""
    near = blur(hidden, RIM * width)
    return np.asarray(~hidden * np.minimum(4 * near / (near.max() + 1e-9), 1))


def aligned(
    donor: Donor, target: Array, weight: Array, window: Window, width: float, spread: float
) -> tuple[Donor, float]:
    """The donor moved so that its gradients match those of `target`, and how alike they then are, up to 1.

    `target` and `weight` cover `window`. The receiver is `width` pixels wide, and its place is known to `spread`.
    """
    step = max(width / CELLS, 1.0)
    points = centres(window, step)
    local = points - complex(window[1].start, window[0].start)
    cells = linear(_softened(target, weight > 0, step / 2), local)
    weights = _pairs(linear(weight, local) * (cells[..., 1] > 0.9))
    if not weights.any():
        return donor, 0.0
    source = _softened(donor.pixels[..., 0], donor.visible, step * abs(donor.turn) / 2)
    steep = STEEP * np.median(np.abs(_gradients(cells[..., 0]))[weights > 0]) + 1e-6
    own, spreads = _gradients(cells[..., 0]), np.array([spread, spread, TURN_SPREAD, TURN_SPREAD])

    def unlikeness(move: Array) -> float:
        lent = linear(source, donor.moved(move).places(points))
        other = _gradients(lent[..., 0]) * (_pairs(lent[..., 1]) > 0.9)
        sizes = own**2 + other**2
        tamed = weights / (sizes + steep**2)
        return float((tamed @ (own - other) ** 2 + 1e-9) / (tamed @ sizes + 1e-9))

    def energy(move: Array) -> float:
        return float(WORTH * np.log(unlikeness(move) + 1e-3) + np.sum((move / spreads) ** 2)) / 2

    move = _lowest(energy, spread, step, width)
    return donor.moved(move), 1 - unlikeness(move)


def _lowest(energy: Callable[[Array], float], spread: float, step: float, width: float) -> Array:
    """Descents, an entry at a time, from the best few hollows of a grid of shifts."""
    reach = min(round(2.5 * spread / step), 5)
    shifts = np.arange(-reach, reach + 1) * max(step, spread / 2)
    grid = np.array([[energy(np.array([x, y, 0, 0])) for x in shifts] for y in shifts])
    hollows = np.argwhere(grid == scipy.ndimage.minimum_filter(grid, 3))
    ends = []
    for row, column in hollows[np.argsort(grid[*hollows.T], kind="stable")[:STARTS]]:
        lowest, move = grid[row, column], np.array([shifts[column], shifts[row], 0, 0])
        for share, axis, sign in itertools.product((0.5, 0.5, 0.25, 0.1), range(4), (1, -1)):
            stride = sign * share * np.eye(4)[axis] * (step if axis < 2 else 2 * step / width)
            while (lower := energy(move + stride)) < lowest:
                lowest, move = lower, move + stride
        ends.append((lowest, move))
    return min(ends, key=lambda end: end[0])[1]
