"""Proposing where the parts of a whole image are. The loop then moves them, and weighs them against "absent"."""

import functools
import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from recon.common import Array, Box, InputError, Window
from recon.grids import windows
from recon.model.bands import BLOCK
from recon.model.measurement import Measurement
from recon.model.source import Source
from recon.native import threads
from recon.native.mapper import Mapper
from recon.pose.pose import Pose, PosePrior
from recon.priors.parts.find.faces import by_meshes
from recon.priors.parts.find.fit import Fit, refine, under
from recon.priors.parts.find.hidden import HIDDEN, in_holes, lone_twin, with_exposure
from recon.priors.parts.find.instance import MANY_POINTS, Instance, expected, net_evidence
from recon.priors.parts.find.judge import OVERCONFIDENCE, SURE, compete, share_a_place
from recon.priors.parts.find.mirrored import by_mirror_parts
from recon.priors.parts.find.search import in_grey, in_opponents, search
from recon.priors.parts.query import Placed, Query

SEARCH_PIXELS = 4_500_000  # A window of at most this many pixels is searched at once.
SEARCH_OVERLAP = 360  # Each reaches this many pixels into the next, so that any part lies whole in one.
REDUCED_PIXELS = 2**16  # Wider parts are sought in a copy of about this many pixels.
NAMED_VARIANT = 1e9  # A variant that the user names gains so many nats, which no data outweigh.
ROOM = 1.6  # A part may move within this many times its extent.


@dataclass(frozen=True, eq=False)
class Proposal:
    region: Window
    root: Instance  # Its poses are counted from the region's corner.
    is_painted: bool = True  # If not, it is only named, and may lend to a twin.


def _search(measurement: Measurement, colours: Array, black: Array, query: Query) -> list[Instance]:
    """Return the top-level parts that were judged in one window. Faces are found by their mesh where that works.

    `colours` is (the image's own channels, its decorrelated ones), and `black` is where the data's 0 lies.
    """
    with threads.using(None):
        fill = measurement.rough_fill()
        seen, guide = in_opponents(measurement, colours), np.tensordot(colours.mean(0), fill, 1).astype("f4")
        picture, hidden = np.moveaxis(fill - black[:, None, None], 0, 2) @ colours.T, seen.gaps(HIDDEN)
        found = list(by_meshes(seen, picture, hidden, query))
        # Where nearly all is seen, the mesh misses no face, and the scan could add only false ones.
        is_plain = query.networks and query.adapt == "scale" and seen.known.mean() > 0.5 and not hidden.any()
        faces = {name for name, model in query.models.items() if is_plain and model.landmarks is not None}
        others = query.without(faces | {each.name for each in found})
        found = search(seen, guide, others, found)
        found += by_mirror_parts(seen, picture, hidden, others.without({e.name for e in found if e.log_odds > SURE}))
        return [each.shifted(*measurement.origin) for each in found]


def _recorded(source: Source, query: Query, name: str) -> Instance:
    """Put a part at the place that its layout records. The data decide whether it is there."""
    model = query.models[name]
    assert model.part.box is not None
    pose = Pose.of(model.part.box, model.aspect)
    window = pose.window(model.extent, source.bands.shape)
    grey, local = in_grey(source.read(window), source.bands.basis), pose.seen_from(window)
    fit = refine(under(grey, model, local, MANY_POINTS), model, local, PosePrior(local), judge=True)
    return Instance(name, model, PosePrior(local), fit, net_evidence(fit) / OVERCONFIDENCE).shifted(*grey.origin)


def _placed(source: Source, query: Query, place: Placed) -> Instance:
    if not place.box.overlap(Box(0, 0, *source.bands.shape[::-1])):
        raise InputError(f"Cannot place {place.name!r}: its box lies outside the image.")
    model = query.models[place.name]
    pose_prior = PosePrior(Pose.of(place.box, model.aspect)._replace(tilt=math.radians(place.tilt)))
    instance = Instance(place.name, model, pose_prior, Fit.blind(model, pose_prior), np.inf, placed=True)
    if place.variant is not None:
        instance = replace(
            instance,
            variant_odds=-NAMED_VARIANT
            * np.not_equal(np.array(model.variants, object), np.array(place.variant, object)),
        )
    return with_exposure(instance, source)


def _pieces(source: Source) -> list[Window]:
    """Return the windows that are searched. Where known pixels are kept, only parts near a gap can matter."""
    shape, areas = source.bands.shape, [windows.whole(source.bands.shape)]
    if not source.denoise:
        gaps = windows.clusters(source.bands.gaps() > 0, 2 * SEARCH_OVERLAP // BLOCK)
        areas = (
            windows.merged(windows.widened(windows.scaled(each, BLOCK, shape), SEARCH_OVERLAP, shape) for each in gaps)
            or areas
        )
    return [
        windows.widened(windows.moved(piece, area[0].start, area[1].start), SEARCH_OVERLAP, shape)
        for area in areas
        for piece in windows.cut(windows.size(area), SEARCH_PIXELS, SEARCH_OVERLAP)
    ]


def _top_level(source: Source, query: Query, mapper: Mapper) -> list[Instance]:
    if query.adapt == "none" or not query.searched:
        return [_recorded(source, query, name) for name in query.searched]
    pieces = _pieces(source)
    in_piece = functools.partial(_search, colours=source.bands.basis, black=source.bands.black, query=query)
    found = list(itertools.chain(*mapper(in_piece, map(source.read, pieces), len(pieces), 1)))
    faces = [each for each in found if each.face]
    return found + [each for each in _large(source, query) if not any(share_a_place(each, face) for face in faces)]


def _large(source: Source, query: Query) -> list[Instance]:
    """Parts too wide for the first search are sought in a reduced picture."""
    free = {name: model for name, model in query.models.items() if not model.part.scales}
    if min(source.bands.shape) < query.widths[1] or query.adapt != "scale" or query.scale_range:
        return []
    factor = math.ceil(math.sqrt(math.prod(source.bands.shape) / REDUCED_PIXELS))
    larger = replace(query, models=free, place=(), widths=(0.8 * query.widths[1] / factor, math.inf))
    found = _search(replace(source.binned(factor), cell=1), source.bands.basis, source.bands.black, larger)
    return [each.carried(Pose(0, 0, math.log(factor))) for each in found if each.name in query.searched]


def _is_inside(child: Instance, parent: Instance) -> bool:
    return child.box.overlap(parent.box) > child.box.area / 2


def _with_children(parent: Instance, source: Source, query: Query, placed: list[Instance]) -> Instance:
    """Each child starts where its parent expects it. One that the user placed is taken out of `placed` instead."""
    children, found = [], {each.name: each for each in parent.children}
    for name, model in query.children(parent.name).items():
        pose_prior = expected(model, parent.pose)
        if child := next((each for each in placed if each.name == name and _is_inside(each, parent)), None):
            placed.remove(child)
        child = (
            child or found.get(name) or Instance(name, model, pose_prior, Fit.blind(model, pose_prior), parent.log_odds)
        )
        child = replace(child, face=parent.face)
        if windows.area(child.window(source.bands.shape, ROOM)):
            children.append(_with_children(child, source, query, placed))
    return replace(parent, children=tuple(children))


def propose(source: Source, query: Query, mapper: Mapper) -> tuple[list[Proposal], Instance | None]:
    """Return a proposal for each family of parts that the user placed, the search found, or a hole suggests.

    Also return the likeliest of the places that were turned down.
    """
    placed = [_placed(source, query, each) for each in query.place]
    roots = [each for each in placed if each.model.part.relation is None]
    children = [each for each in placed if each not in roots]
    judged = [each for each in _top_level(source, query, mapper) if not any(share_a_place(each, r) for r in roots)]
    for each in compete(judged, query.most):
        if sum(root.name == each.name for root in roots) < query.most:
            roots.append(with_exposure(each, source) if each.model.sites else each)
    families = [_with_children(root, source, query, children) for root in in_holes(source, query, roots, children)]
    while children:  # These were placed by the user, and lie in no parent.
        families.append(orphan := _with_children(children.pop(0), source, query, children))
        families += filter(None, [lone_twin(source, query, orphan.name, orphan.box)])
    misses = (each for each in judged if -np.inf < each.log_odds <= 0)
    # Of the places that resemble a part, most fail by their likelihood. One that got so far is the nearer miss.
    nearest = max(misses, key=lambda each: (each.fit.points > 0, each.log_odds), default=None)
    return [_proposal(root, number, source) for number, root in enumerate(families)], nearest


def _proposal(root: Instance, number: int, source: Source) -> Proposal:
    region = windows.around(each.window(source.bands.shape, ROOM) for each in root.family())
    root = replace(root, orphan=root.model.part.relation is not None)
    return Proposal(
        region, root.each_changed(lambda each: replace(each, group=number)).shifted(-region[0].start, -region[1].start)
    )
