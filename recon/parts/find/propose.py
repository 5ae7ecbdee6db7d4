"""Proposing where the parts of a whole image are. The loop then moves them, and weighs them against "absent"."""

import functools
import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from recon.common import Array, Box, InputError, Window
from recon.grids import windows
from recon.model.measurement import Measurement
from recon.model.source import Source
from recon.native import threads
from recon.native.mapper import Mapper
from recon.parts.find import search
from recon.parts.find.fit import Fit, refine, under
from recon.parts.find.instance import MANY_POINTS, Instance, expected, net_evidence
from recon.parts.find.rims import in_holes
from recon.parts.query import Query
from recon.pose.pose import Freedom, Pose

SEARCH_PIXELS, SEARCH_OVERLAP = 4_500_000, 360  # of the windows searched at once; any part lies whole in one
REDUCED_PIXELS = 2**16
ROOM = 1.6  # times a part's extent: the region in which it may move


@dataclass(frozen=True, eq=False)
class Proposal:
    region: Window
    root: Instance  # its poses are counted from the region's corner


def in_grey(measurement: Measurement, basis: Array) -> Measurement:
    """The mean of the image's own channels."""
    values = np.tensordot(basis.mean(0).astype("f4"), measurement.values, 1)[None]
    return replace(measurement, values=values, noise=measurement.noise[:1])


def _search(grey: Measurement, query: Query) -> list[Instance]:
    with threads.using(None):
        return [each.shifted(*grey.origin) for each in search.search(grey, query)]


def _recorded(source: Source, query: Query, name: str) -> Instance:
    """At the place in its layout, where the data decide whether it is there."""
    model = query.models[name]
    assert model.part.box is not None
    pose = Pose.of(model.part.box, model.aspect)
    window = pose.window(model.extent, source.bands.shape)
    grey, local = in_grey(source.read(window), source.bands.basis), pose.seen_from(window)
    fit = refine(under(grey, model, local, MANY_POINTS), model, local, Freedom(local), judge=True)
    return Instance(name, model, Freedom(local), fit, net_evidence(fit)).shifted(*grey.origin)


def _placed(source: Source, query: Query, name: str, box: Box) -> Instance:
    if not box.overlap(Box(0, 0, *source.bands.shape[::-1])):
        raise InputError(f"Cannot place {name!r}: its box lies outside the image.")
    model = query.models[name]
    freedom = Freedom(Pose.of(box, model.aspect))
    return Instance(name, model, freedom, Fit.blind(model, freedom), np.inf, placed=True)


def _top_level(source: Source, query: Query, mapper: Mapper) -> list[Instance]:
    if query.adapt == "none" or not query.searched:
        return [_recorded(source, query, name) for name in query.searched]
    shape = source.bands.shape
    pieces = [
        windows.widened(each, SEARCH_OVERLAP, shape) for each in windows.cut(shape, SEARCH_PIXELS, SEARCH_OVERLAP)
    ]
    greys = (in_grey(source.read(piece), source.bands.basis) for piece in pieces)
    found = mapper(functools.partial(_search, query=query), greys, len(pieces), 1)
    return [*itertools.chain(*found), *_large(source, query)]


def _large(source: Source, query: Query) -> list[Instance]:
    """Parts too wide for the first search are sought in a reduced picture."""
    free = {name: model for name, model in query.models.items() if not model.part.scales}
    if min(source.bands.shape) < query.widths[1] or query.adapt != "scale" or query.scale_range:
        return []
    factor = math.ceil(math.sqrt(math.prod(source.bands.shape) / REDUCED_PIXELS))
    reduced = in_grey(source.binned(factor), source.bands.basis)
    larger = Query(free, count=query.count, widths=(0.8 * query.widths[1] / factor, math.inf))
    found = _search(replace(reduced, cell=1), larger)
    return [each.carried(Pose(0, 0, math.log(factor))) for each in found if each.name in query.searched]


def _with_children(parent: Instance, source: Source, query: Query, placed: list[Instance]) -> Instance:
    """Each child starts where its parent expects it. One that the user placed is taken out of `placed` instead."""
    children = []
    for name, model in query.models.items():
        if model.part.relation and model.part.relation.parent == parent.name:
            freedom = expected(model, parent.pose)
            if child := next((each for each in placed if each.name == name and each.box.overlap(parent.box)), None):
                placed.remove(child)
            child = child or Instance(name, model, freedom, Fit.blind(model, freedom), parent.log_odds)
            if windows.area(child.window(source.bands.shape, ROOM)):
                children.append(_with_children(child, source, query, placed))
    return replace(parent, children=tuple(children))


def propose(source: Source, query: Query, mapper: Mapper) -> list[Proposal]:
    placed = [_placed(source, query, name, box) for name, box in query.place]
    roots = [each for each in placed if each.model.part.relation is None]
    placed = [each for each in placed if each not in roots]
    found = [
        each for each in _top_level(source, query, mapper) if not any(search.share_a_place(each, r) for r in roots)
    ]
    for each in search.compete(found, math.inf if query.count == "any" else query.count):
        roots.append(replace(each, threshold=net_evidence(each.fit) - each.log_odds))
    roots = in_holes(source, query, roots)
    families = [_with_children(root, source, query, placed) for root in roots]
    while placed:  # children without a parent
        families.append(_with_children(placed.pop(0), source, query, placed))
    regions = [windows.around(each.window(source.bands.shape, ROOM) for each in root.family()) for root in families]
    return [
        Proposal(region, root.shifted(-region[0].start, -region[1].start)) for region, root in zip(regions, families)
    ]
