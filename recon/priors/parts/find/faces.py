"""Proposals for a face, from the cascade of local binary patterns that ships with scikit-image.

It has learnt from thousands of faces in any light, so it knows more of them than a directory's examples do. It only
proposes: the fit to the observed pixels, and their proof, are those of any other part.
"""

import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from recon.common import Array, Box, Window
from recon.grids import windows
from recon.pose.pose import Pose, centres, cut_out
from recon.priors.parts.model import PartModel

# The cascade's window has this many pixels a side.
WINDOW = 24
# It is so many times as wide as the eyes are apart, and its centre lies so far below theirs.
WINDOW_OVER_EYES = 2.4
BELOW_EYES = 0.32
# A face whose window would have fewer pixels a side is left to the scan.
SMALLEST = 48
# Each hit is put to a vote on a crop with this many spare pixels, at these tilts in radians and these log sizes.
SPARE = 8
TILTS = (-0.3, -0.15, 0.0, 0.15, 0.3)
SIZES = (-0.2, -0.1, 0.0, 0.1, 0.2)
# A patch that stands for a hidden part is darker than its place by this many standard deviations of its surroundings.
DARKNESS = 1.5


@functools.cache
def _cascade() -> Any:
    import skimage.data
    import skimage.feature

    return skimage.feature.Cascade(skimage.data.lbp_frontal_face_cascade_filename())


def window_in(name: str, models: Mapping[str, PartModel]) -> Pose | None:
    """Return where the cascade's window lies in a face, which is a part with two eyes. Other parts get None."""
    relations = [models[eye].part.relation for eye in ("left_eye", "right_eye") if eye in models]
    eyes = [each.place.centre for each in relations if each and each.parent == name]
    if len(eyes) < 2 or not (apart := abs(eyes[1] - eyes[0])):
        return None
    centre = sum(eyes) / 2 + 1j * BELOW_EYES * apart
    return Pose(centre.real, centre.imag, np.log(WINDOW_OVER_EYES * apart))


def _hits(guide: Array, pose: Pose, rows: int, columns: int, ways: tuple[int, ...] = (1, -1)) -> Iterator[Pose]:
    """Yield the windows that pass, on a grid of that size about a window at `pose`. The way -1 mirrors the grid."""
    crop = cut_out(guide[..., None], pose, complex(columns, rows) / WINDOW, (rows, columns))[..., 0]
    for way in ways:
        # The detector tries one size between these two, and merges no hits at a threshold above 1.
        for hit in _cascade().detect_multi_scale(crop[:, ::way].copy(), 2, 1, (WINDOW,) * 2, (50, 50), 0, 1.1):
            across, down = hit["c"] + (WINDOW - columns) / 2, hit["r"] + (WINDOW - rows) / 2
            yield pose.carry(Pose(way * across / WINDOW, down / WINDOW, 0.0))


def first_hits(guide: Array, area: Window, width: float) -> list[Pose]:
    """Return the upright windows of one `width` that pass, all over an `area` of a smooth fill."""
    rows, columns = (round(length * WINDOW / width) for length in windows.size(area))
    if width < SMALLEST or min(rows, columns) < WINDOW - SPARE:
        return []
    middle = Pose.of(Box.of(area), 1)._replace(log_width=np.log(width))
    return list(_hits(guide, middle, rows + SPARE, columns + SPARE, (1,)))


def _alike(a: Pose, b: Pose, leeway: float) -> bool:
    return abs(a.centre - b.centre) < 0.2 * leeway * a.width and abs(a.log_width - b.log_width) < 0.3 * leeway


def voted(guide: Array, hits: list[Pose], guesses: list[Pose], window: Pose) -> Iterator[tuple[Pose, int]]:
    """Yield a face's pose and its votes, for each cluster of hits and each of the `guesses` at a pose.

    A true face also passes when it is mirrored, tilted or scaled a little, and each such pass is a vote.
    """
    clusters = sorted(([each for each in hits if _alike(hit, each, 1)] for hit in hits), key=len, reverse=True)
    starts, side = list[Pose](), WINDOW + SPARE
    middles = [Pose(*np.mean(cluster, axis=0)) for cluster in clusters if len(cluster) > 1]
    for start in middles + [each.carry(window) for each in guesses]:
        if start.width < SMALLEST or any(_alike(each, start, 1.5) for each in starts):
            continue
        starts.append(start)
        views = [start.carry(Pose(0, 0, size, tilt)) for size, tilt in itertools.product(SIZES, TILTS)]
        if votes := [hit for view in views for hit in _hits(guide, view, side, side)]:
            yield Pose(*np.mean(votes, axis=0).tolist()).carry(window.inverse()), len(votes)


def darkened(guide: Array, holes: list[Box]) -> Array:
    """Put a dark patch in each hole. To the cascade, that stands for a hidden eye or mouth."""
    guide = guide.copy()
    for hole in holes:
        pose, aspect = Pose.of(hole, hole.height / hole.width), hole.height / hole.width
        around = pose.window(complex(1.6, 1.6 * aspect), (guide.shape[0], guide.shape[1]))
        own = pose.to_own(centres(around))
        guide[around] -= (
            DARKNESS * guide[around].std() * np.exp(-((own.real / 0.33) ** 2) - (own.imag / aspect / 0.22) ** 2)
        )
    return guide
