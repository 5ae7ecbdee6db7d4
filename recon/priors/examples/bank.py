"""The examples side by side in one picture, at the size and the angle that they have in the image."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recon.common import Array
from recon.native.simd import LANES
from recon.pose.pose import Pose, cut_out
from recon.priors.examples import kernels
from recon.priors.examples.pieces import BORDER, PIECE_SIDE, cut_up

USUAL_WIDTH = 256  # Small pieces lie side by side up to this width, so that few windows run over the right edge.
MAX_REACH = 192  # A window spans at most this many of the bank's rows and columns.
LEAST_RIDGE = 1e-4  # This much stiffness for each point keeps a flat patch from matching a window of any contrast.


class View(NamedTuple):
    """How the examples appear in the image."""

    scale: float = 1.0
    angle: float = 0.0  # In radians, clockwise.

    @property
    def turn(self) -> complex:
        """The factor that takes an offset x + iy in the examples to one in the image."""
        return self.scale * complex(math.cos(self.angle), math.sin(self.angle))

    def record(self) -> dict[str, float]:
        """Return the view as the report gives it, with the angle in degrees."""
        return {"scale": round(self.scale, 3), "angle": round(math.degrees(math.remainder(self.angle, math.tau)), 1)}

    def of(self, piece: Array) -> Array:
        """Resample a piece (height, width, channels). Where it is turned, its edge is repeated into the corners."""
        if self == View():
            return piece
        height, width = piece.shape[:2]
        along, across = abs(self.turn.real), abs(self.turn.imag)
        rows, columns = max(round(along * height + across * width), 2), max(round(along * width + across * height), 2)
        pose = Pose(width / 2, height / 2, -math.log(self.scale), -self.angle)
        return cut_out(piece, pose, complex(columns, rows), (rows, columns))

    def of_all(self, pieces: Iterable[Array]) -> Iterator[Array]:
        """Resample pieces one by one. Those that would grow too large are cut first."""
        return (self.of(part) for piece in pieces for part in cut_up(piece, PIECE_SIDE / max(self.scale, 1)))


class Points(NamedTuple):
    """The pixels on which patches are compared with windows. Each patch uses its first `counts`."""

    rows: Array  # (patches, points), from the patch's top.
    columns: Array  # (patches, points), from its left.
    values: Array  # (patches, points)
    counts: Array  # (patches,)

    @property
    def used(self) -> Array:
        return np.asarray(np.arange(self.rows.shape[1]) < self.counts[:, None])

    @property
    def centred(self) -> Array:
        means = np.sum(self.values * self.used, 1, keepdims=True) / self.counts[:, None]
        return np.asarray((self.values - means) * self.used, "f4")

    def take(self, chosen: "Array | slice") -> "Points":
        return Points(*(each[chosen] for each in self))

    def first(self, most: int) -> "Points":
        """Keep at `most` so many points of each patch."""
        return Points(self.rows[:, :most], self.columns[:, :most], self.values[:, :most], np.minimum(self.counts, most))


@dataclass(frozen=True, eq=False)
class Bank:
    """A window is named by the flat index of its top-left pixel. It may straddle two pieces, or the right edge."""

    planes: Array  # (channels, rows, width) float32. The last rows repeat the first, as room for the last windows.
    windows: int
    phases: Array  # (2, 2, rows / 2, width / 2). The first channel's means over 2 x 2, from even and odd pixels.
    owners: Array  # (rows, width). The number of the piece that each pixel belongs to, or -1.

    @classmethod
    def of(cls, pieces: list[Array]) -> "Bank":
        """Lay out pieces (height, width, channels) in rows, the tallest first."""
        sizes = [np.add(each.shape[:2], 2 * BORDER) for each in pieces]
        # The search spends as long on empty room as on examples, so the widest pieces fill their rows exactly.
        widest = max(int(each[1] + each[1] % 2) for each in sizes)
        width, corners = widest * max(USUAL_WIDTH // widest, 1), dict[int, tuple[int, int]]()
        top = left = bottom = 0
        for number in sorted(range(len(pieces)), key=lambda each: -sizes[each][0]):
            if left + sizes[number][1] > width:
                top, left = bottom, 0
            corners[number] = top, left
            left, bottom = left + sizes[number][1], max(bottom, top + sizes[number][0])
        bottom += bottom % 2
        planes, owners = np.zeros((pieces[0].shape[2], bottom, width), "f4"), np.full((bottom, width), -1, "i4")
        for number, (top, left) in corners.items():
            # The piece's edge runs on to the right and down, until a later piece covers it.
            piece, (rows, columns) = pieces[number], sizes[number]
            down = np.clip(np.arange(min(2 * rows, bottom - top)) - BORDER, 0, piece.shape[0] - 1)
            across = np.clip(np.arange(width - left) - BORDER, 0, piece.shape[1] - 1)
            planes[:, top : top + len(down), left:] = piece[down[:, None], across].transpose(2, 0, 1)
            owners[top : top + rows, left : left + columns] = number
        planes -= planes.mean((1, 2), keepdims=True)  # This keeps float32 sums of squares precise.
        room = bottom + MAX_REACH + 4 * (kernels.CHUNK // width + 1)
        planes = np.ascontiguousarray(planes[:, np.arange(room) % bottom])
        pairs = planes[0] + np.roll(planes[0], -1, 0)
        phases = ((pairs + np.roll(pairs, -1, 1)) / 4).reshape(room // 2, 2, width // 2, 2).transpose(1, 3, 0, 2)
        return cls(planes, int(bottom * width), np.ascontiguousarray(phases), owners)

    @property
    def width(self) -> int:
        return int(self.planes.shape[2])

    def scaled(self, gain: float) -> "Bank":
        return Bank(self.planes * np.float32(gain), self.windows, self.phases * np.float32(gain), self.owners)

    def _shortlist(self, points: Points, stiffness: Array, count: int) -> Array:
        """Return each patch's `count` best blocks of 2 x 2 windows, by their mean. Each is named by its first."""
        (rows, row_phases), (columns, column_phases) = np.divmod(points.rows, 2), np.divmod(points.columns, 2)
        offsets = np.ravel_multi_index((row_phases, column_phases, rows, columns), self.phases.shape, mode="clip")
        places, costs = np.zeros((len(offsets), count), "i8"), np.full((len(offsets), count), np.inf, "f4")
        scratch, counts = np.empty(kernels.CHUNK + LANES, "f4"), points.counts.astype("i8")
        kernels.scan(
            self.phases.ravel(), self.windows // 4, offsets, points.centred, counts, stiffness, places, costs, scratch
        )
        rows, columns = np.divmod(places, self.width // 2)
        return np.asarray(2 * (rows * self.width + columns))

    def nearest(self, points: Points, stiffness: float, count: int, scanned: int) -> tuple[Array, Array]:
        """Return each patch's `count` best windows on the first channel, and their misfits, the best first.

        Brightness is free. A gain of 1 + g costs g² times the `stiffness` times the patch's own squared deviations.
        A coarse scan compares only the first `scanned` points. Each window in its best blocks is then compared on all.
        """
        first = points.first(scanned)
        ridges = [
            (stiffness * np.sum(each.centred**2, 1) + LEAST_RIDGE * each.counts).astype("f4")
            for each in (first, points)
        ]
        starts = np.add.outer(self._shortlist(first, ridges[0], count), (0, self.width)).reshape(len(first.counts), -1)
        values, costs = points.centred, np.empty((*starts.shape, LANES), "f4")
        offsets, counts = (points.rows * self.width + points.columns).astype("i8"), points.counts.astype("i8")
        kernels.compare_rows(self.planes[0].ravel(), starts, offsets, values, counts, ridges[1], costs)
        places, costs = np.hstack([starts, starts + 1]), np.hstack([costs[..., 0], costs[..., 1]])
        order = np.argsort(costs, axis=1, kind="stable")[:, :count]
        misfits = np.take_along_axis(costs, order, 1) + (np.sum(values**2, 1) + ridges[1])[:, None]
        return np.take_along_axis(places, order, 1), np.maximum(misfits, 0)

    def cut(self, places: Array, channel: int, side: int) -> Array:
        """Return the pixels (..., side²) of the windows at these flat indices."""
        flat, step = self.planes[channel].ravel(), self.planes.itemsize
        squares = np.lib.stride_tricks.as_strided(flat, (self.windows + 1, side, side), (step, step * self.width, step))
        return squares[places].reshape(*places.shape, -1)
