"""Candidates for faces, from the BlazeFace detector (Bazarevsky et al. 2019) on an image pyramid.

The detector was trained on squares of 128 pixels. It is fully convolutional, so it reads larger tiles at once here,
and these need little overlap.
"""

import functools
from collections.abc import Iterator, Sequence
from itertools import chain, product
from typing import NamedTuple

import numpy as np
from PIL import Image

from recon.common import Array, Window
from recon.faces.networks import CELL, Networks, normalised
from recon.native import threads
from recon.pose.pose import Pose, centres, cut_out

# A level serves faces from this many of its pixels wide to LEVEL_RATIO times as many. The detector misses smaller ones.
LEAST_WIDTH = 32
LEVEL_RATIO = 2
TILE = 256  # A level is cut into tiles of at most this many pixels a side, each with its own contrast.
CONTEXT = 24  # A tile is read with this many more pixels on every side, so that it shows the faces at its edge.
REACH = 0.8  # A face that touches an area has its centre within this many of its widths from it.
MIN_PROPOSAL = -1.0  # Anchors with a lower logit are dropped.
SIDE = 128  # The detector was trained on squares of this many pixels.
CLOSE_UP = 2.0  # A candidate is scored in a square of this many times its side.
SAME_PLACE = 0.3  # Two squares agree if their centres are within this fraction of the larger one's side,
SAME_SIZE = 1.6  # and their sides differ by less than this factor.


class Candidate(NamedTuple):
    square: Pose  # The square that the face fills, level with its eyes.
    detection: float  # The detector's logit.


def candidates(
    networks: Networks, picture: Array, areas: Sequence[Window], widths: tuple[float, float], turns: Sequence[int]
) -> list[Candidate]:
    """Search near the `areas`, with the picture in each of some numbers of quarter `turns`. The best come first."""
    planes = [Image.fromarray(np.ascontiguousarray(plane, "f4")) for plane in np.moveaxis(picture, 2, 0)]
    found = list[Candidate]()
    width = max(widths[0], LEAST_WIDTH / 2)  # Enlarging a picture further shows no more faces.
    while width <= min(widths[1], *picture.shape[:2]):
        size = [round(length * LEAST_WIDTH / width) for length in picture.shape[1::-1]]
        planes = [plane.resize((size[0], size[1]), Image.Resampling.BILINEAR) for plane in planes]
        level, step = np.dstack([np.asarray(plane) for plane in planes]), width / LEAST_WIDTH
        search = functools.partial(_in_tile, networks, level, step, turns)
        found += chain.from_iterable(threads.each(search, _tiles(level, areas, step)))
        width *= LEVEL_RATIO
    return sorted(found, key=lambda each: -each.detection)


def _in_tile(networks: Networks, level: Array, step: float, turns: Sequence[int], tile: Window) -> list[Candidate]:
    crop, centre = _crop(level, tile)
    poses = [Pose(step * centre.real, step * centre.imag, float(np.log(step)), turn * np.pi / 2) for turn in turns]
    return [each for turn, pose in zip(turns, poses) for each in _detect(networks, np.rot90(crop, turn), pose)]


def rescored(networks: Networks, picture: Array, square: Pose) -> Candidate | None:
    """Detect again with the face upright and in the middle, so that all candidates' logits can be compared."""
    crop = 2 * normalised(cut_out(picture, square, CLOSE_UP * (1 + 1j), (SIDE, SIDE))) - 1
    found = _detect(networks, crop, square.carry(Pose(0, 0, float(np.log(CLOSE_UP / SIDE)))))
    return max((each for each in found if agree(each.square, square)), key=lambda each: each.detection, default=None)


def agree(one: Pose, other: Pose) -> bool:
    """Whether two squares have about the same place and size."""
    near = abs(one.centre - other.centre) < SAME_PLACE * max(one.width, other.width)
    return near and bool(abs(one.log_width - other.log_width) < np.log(SAME_SIZE))


def _tiles(level: Array, areas: Sequence[Window], step: float) -> Iterator[Window]:
    """Cover the places where a face that touches an area may be centred. A level's pixel is `step` pixels wide."""
    wanted = np.zeros(level.shape[:2], bool)
    reach = REACH * LEVEL_RATIO * LEAST_WIDTH
    for area in areas:
        wanted[tuple(slice(max(int(s.start / step - reach), 0), int(s.stop / step + reach)) for s in area)] = True
    for down, across in product(*(_spans(np.asarray(wanted.any(axis))) for axis in (1, 0))):
        block = wanted[np.ix_(down, across)]
        if block.any():
            down, across = down[block.any(1)], across[block.any(0)]
            yield slice(down[0], down[-1] + 1), slice(across[0], across[-1] + 1)


def _spans(wanted: Array) -> Iterator[Array]:
    """Cut each run of true values into equal parts no longer than a tile, and give their indices."""
    for start, stop in np.flatnonzero(np.diff(wanted, prepend=False, append=False)).reshape(-1, 2):
        yield from np.array_split(np.arange(start, stop), -(-(stop - start) // TILE))


def _crop(level: Array, tile: Window) -> tuple[Array, complex]:
    """A tile with its context, in whole cells and from −1 to 1, and its centre. The level's edge is repeated."""
    rows, columns = (
        span.start - CONTEXT + np.arange(-(-(span.stop - span.start + 2 * CONTEXT) // CELL) * CELL) for span in tile
    )
    crop = level.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
    return 2 * normalised(crop) - 1, complex(columns.mean() + 0.5, rows.mean() + 0.5)


def _detect(networks: Networks, crop: Array, pose: Pose) -> Iterator[Candidate]:
    """Decode the anchors of a crop. The `pose` maps pixels from its centre to the picture."""
    outputs = [each[0] for each in networks.detector(crop[None])]
    for coordinates, logits in zip(outputs[:2], outputs[2:]):
        rows, columns, _ = logits.shape
        anchors = (centres((slice(0, rows), slice(0, columns))) - complex(columns, rows) / 2) * len(crop) / rows
        # An anchor has the box's offset and size, and then six key points, of which the eyes come first.
        pairs = coordinates.reshape(*logits.shape, -1, 2)
        for row, column, anchor in np.argwhere(logits > MIN_PROPOSAL):
            offset, size, left_eye, right_eye = (complex(*pair) for pair in pairs[row, column, anchor, :4])
            centre, tilt = complex(anchors[row, column] + offset), float(np.angle(right_eye - left_eye))
            square = Pose(centre.real, centre.imag, float(np.log(max(size.real, size.imag, 1))), tilt)
            yield Candidate(pose.carry(square), float(logits[row, column, anchor]))
