"""Find the faces in a picture: the detector proposes them, and the mesh network confirms and outlines them."""

from collections.abc import Iterator, Sequence

import numpy as np

from recon.common import Array, Box, Window
from recon.faces.detector import Candidate, agree, candidates, rescored
from recon.faces.mesh import Mesh, mesh_in, refined
from recon.faces.networks import Networks
from recon.pose.pose import Pose

# The detector decides what is a face. The mesh network only confirms it, as it sees a face in any smooth skin.
MIN_DETECTION = 0.0  # The least logit of the detector, in a close-up of the face.
MIN_LOG_ODDS = 2.5  # The least logit of the mesh network. Ornaments and clutter reach about 2.
HOPELESS_LOG_ODDS = -3.0  # A mesh with a lower logit is not refined, which saves time in cluttered pictures.
PATIENCE = 30  # The search ends after so many places in a row
SURE_DETECTION = 1.0  # with a lower logit than this. A sparse picture's blotches give hundreds of weak proposals.
APART = 0.6  # Two faces have their centres at least this fraction of the larger one's side apart.
WIDTH_TOLERANCE = 1.25  # A face may lie outside the range of widths by this factor, as its outline is not sharp.
LEAST_TURNED_WIDTH = 72.0  # In pixels. Three more searches for the smallest faces would take most of the time.


def find_faces(networks: Networks, picture: Array, areas: Sequence[Window], widths: tuple[float, float]) -> list[Mesh]:
    """The faces that touch one of the `areas` and whose width in pixels is within `widths`, the surest first.

    The `picture` is (height, width, 1 or 3), in any units and without holes. Faces may be tilted by 45 degrees.
    If there is none, the picture may lie on its side or upside down, and is searched that way.
    """
    areas = [_bounded(area, picture) for area in areas]
    for turns, least in (((0,), widths[0]), ((1, 2, 3), max(widths[0], LEAST_TURNED_WIDTH))):
        faces = _confirmed(networks, picture, candidates(networks, picture, areas, (least, widths[1]), turns))
        if faces:
            break
    low, high = widths[0] / WIDTH_TOLERANCE, widths[1] * WIDTH_TOLERANCE
    return [face for face in faces if low <= face.frame[0].width <= high and _touches(face, areas)]


def _rescored(networks: Networks, picture: Array, proposed: list[Candidate]) -> Iterator[Candidate]:
    """Score each proposed place once, the best first, until many in a row turn out to be no face."""
    places, misses = list[Pose](), 0
    for square, _ in proposed:
        if _inside(square, picture) and not any(agree(square, other) for other in places):
            places.append(square)
            found = rescored(networks, picture, square)
            misses = 0 if found and found.detection >= SURE_DETECTION else misses + 1
            yield from filter(None, [found])
        if misses > PATIENCE:
            return


def _confirmed(networks: Networks, picture: Array, proposed: list[Candidate]) -> list[Mesh]:
    """Outline the sure faces among the proposed ones. The best hides those that it overlaps."""
    scored = _rescored(networks, picture, proposed)
    faces, squares = list[Mesh](), list[Pose]()
    for square, detection in sorted(scored, key=lambda each: -each.detection):
        hidden = any(abs(square.centre - other.centre) < APART * max(square.width, other.width) for other in squares)
        if detection >= MIN_DETECTION and not hidden and (face := _outlined(networks, picture, square, detection)):
            faces.append(face)
            squares.append(face.square)
    return faces


def _outlined(networks: Networks, picture: Array, square: Pose, detection: float) -> Mesh | None:
    """The mesh of the face in a square, refined twice, unless it leaves that square or shows no face."""
    mesh = mesh_in(networks, picture, square, detection, mirrored=False)
    for _ in range(2):
        if mesh.log_odds < HOPELESS_LOG_ODDS or not agree(mesh.square, square):
            return None
        mesh = refined(networks, picture, mesh)
    return mesh if mesh.log_odds >= MIN_LOG_ODDS and agree(mesh.square, square) else None


def _bounded(area: Window, picture: Array) -> Window:
    rows, columns = (slice(*span.indices(length)[:2]) for span, length in zip(area, picture.shape))
    return rows, columns


def _inside(square: Pose, picture: Array) -> bool:
    return bool(0 <= square.y <= picture.shape[0] and 0 <= square.x <= picture.shape[1])


def _touches(face: Mesh, areas: Sequence[Window]) -> bool:
    x, y = face.points.real, face.points.imag
    box = Box(x.min(), y.min(), np.ptp(x), np.ptp(y))
    return any(box.overlap(Box.of(area)) > 0 for area in areas)
