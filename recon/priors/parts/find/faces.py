"""Finding faces by their anatomy. The face mesh says where each part of a face belongs, seen or not."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from recon.common import SEED, Array
from recon.faces.landmarks import OUTER_LIPS
from recon.faces.mesh import Mesh, refined
from recon.faces.search import find_faces
from recon.grids import windows
from recon.model.filters import blur
from recon.model.measurement import Measurement
from recon.pose.pose import Pose, cut_out
from recon.pose.sampling import linear
from recon.priors.parts.face import Face
from recon.priors.parts.find import likeness
from recon.priors.parts.find.instance import Instance, anchored
from recon.priors.parts.find.judge import OVERCONFIDENCE
from recon.priors.parts.find.search import gaps_of
from recon.priors.parts.query import Query

# These constants are empirical.
MIN_WIDTH = 24.0  # In pixels. The networks cannot outline a narrower face.
MIN_PIXELS = 400  # The mesh places a face's parts if so many pixels about it are observed.
ROUNDS = 3  # The mesh of a torn face is placed this many times more.
SIDE = 224  # That is done on a copy of this many pixels a side,
AROUND = 1.6  # which spans so many times the face.
SHADING = 0.2  # What is coarser than this share of the eyes' distance is not mirrored.
COVER = 1.1  # The noise that covers a hole has this many times the face's contrast.
LIPS_SEEN = (0.05, 0.2)  # Between these visible shares of the lips, the settled mesh comes to tell their gap.
CLOSED = "closed"  # A variant of this name is a closed mouth.
# With these gaps between the lips, as shares of the mouth's width, a closed mouth gains so many nats.
CLOSED_ODDS = ((0.06, 0.09, 0.13), (8.0, 2.0, -4.0))


def _settled(face: Face, picture: Array, hidden: Array) -> Face:
    """Place the mesh again, with the face's other side in its holes, or else with noise.

    The network takes a smooth hole for skin, and squeezes the eye or the mouth in beside it. It takes noise for
    something in front of the face, and looks past it.
    """
    square = face.mesh.square
    if not hidden[square.window(1 + 1j, hidden.shape)].any():
        return face
    window = square.window(2 * AROUND * (1 + 1j), hidden.shape)
    planes = np.dstack([picture[window], hidden[window]])
    crop = np.moveaxis(cut_out(planes, square.seen_from(window), AROUND * (1 + 1j), (SIDE, SIDE)), 2, 0)
    pixels, holes = crop[:-1], crop[-1] > 0.3
    frame = square.carry(Pose(-AROUND / 2, -AROUND / 2, np.log(AROUND / SIDE)))
    face = face.carried(frame.inverse())
    rng, contrast = np.random.default_rng(SEED), np.std(pixels.mean(0)[face.inside(holes.shape)])
    for number in range(ROUNDS):
        other, shown = likeness.mirrored(face, pixels, ~holes, windows.whole((SIDE, SIDE)))
        change = (other - pixels) - blur(other - pixels, SHADING * face.size)
        lent = blur(shown, 1) * (number > 0)  # The first mesh is too rough to mirror by.
        cover = COVER * contrast * rng.standard_normal(holes.shape)
        mended = np.moveaxis(pixels + holes * (lent * change + (1 - lent) * cover), 0, 2)
        face = replace(face, mesh=refined(face.networks, mended, face.mesh))
    return face.carried(frame)


def _mouth_opening(first: Mesh, settled: Mesh, hidden: Array) -> float:
    """Return the gap between the lips, by the `first` mesh on a smooth fill and the one that `settled` under noise.

    The first sees any hidden mouth as closed, and the other often as open. So that one counts only if some lip shows.
    """
    seen = 1 - linear(hidden, settled.points[OUTER_LIPS]).mean()
    return float(np.interp(seen, LIPS_SEEN, (first.mouth_opening, (first.mouth_opening + settled.mouth_opening) / 2)))


def _with_expression(child: Instance, opening: float) -> Instance:
    """A mouth is closed unless the face shows otherwise. The mesh reads that from the lips, or from cheeks and jaw."""
    is_closed = np.array([each == CLOSED for each in child.model.variants])
    return replace(child, variant_odds=is_closed * np.interp(opening, *CLOSED_ODDS))


def _whole(measurement: Measurement, face: Face, query: Query, name: str, log_odds: float, opening: float) -> Instance:
    """Return the face as an instance of the part `name`, with its children."""
    landmarks, children = query.models[name].landmarks, query.children(name)
    assert landmarks is not None
    places = {each: child.part.relation.place for each, child in children.items() if child.part.relation}
    poses = {each: face.pose_of(place.to_own(landmarks)) for each, place in ({name: Pose(0, 0, 0)} | places).items()}
    parent = anchored(query, poses, log_odds, face)
    # On few pixels the mesh errs more than a face differs from the usual layout, so the children then follow that.
    is_sharp = measurement.known[parent.window(measurement.shape)].sum() >= MIN_PIXELS
    members = (replace(each, is_anchored=bool(is_sharp)) for each in parent.children)
    return replace(parent, children=tuple(_with_expression(each, opening) for each in members))


def by_meshes(measurement: Measurement, picture: Array, hidden: Array, query: Query) -> Iterator[Instance]:
    """Yield the faces in `picture` (height, width, channels), a fill of the measurement, as instances of a part.

    If no part is a whole face, yield those that have their sites on one.
    """
    models = {name: query.models[name] for name in query.searched if query.models[name].is_facial}
    if not models or query.networks is None or query.adapt != "scale" or picture.shape[2] not in (1, 3):
        return
    name = max(models, key=lambda each: len(query.children(each)))
    model = models[name]
    landmarks = model.sites[0] if model.landmarks is None else model.landmarks
    any_width = replace(query, widths=(query.widths[0], np.inf))  # The networks reduce a wide face themselves.
    low, high = np.multiply(any_width.width_range(model, measurement.shape), np.ptp(landmarks.real))
    for mesh in find_faces(query.networks, picture, windows.merged(gaps_of(measurement)), (max(low, MIN_WIDTH), high)):
        face = _settled(Face(mesh, query.networks, query.portraits), picture, hidden)
        log_odds = mesh.detection + mesh.log_odds / OVERCONFIDENCE
        opening = _mouth_opening(mesh, face.mesh, hidden)
        if model.landmarks is not None:
            yield _whole(measurement, face, query, name, log_odds, opening)
        for each, part in models.items():
            for site in part.sites:
                yield _with_expression(anchored(query, {each: face.pose_of(site)}, log_odds), opening)
