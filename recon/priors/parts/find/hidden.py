"""Each wide hole as a place for a part of which nothing is seen, judged on its size and its boundary."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from recon.common import SEED, Array, Box
from recon.grids import windows
from recon.model.bands import Bands
from recon.model.filters import blur, local_mean
from recon.model.holes import Hole, find_holes
from recon.model.report import FoundPart, Place
from recon.model.source import Source
from recon.pose.pose import Pose, PosePrior
from recon.pose.sampling import linear, resized
from recon.priors.parts.find.fit import Fit
from recon.priors.parts.find.instance import Instance
from recon.priors.parts.find.judge import SURE, compete, share_a_place
from recon.priors.parts.find.search import in_opponents, search
from recon.priors.parts.find.twins import LIKE_A_TWIN, SPREAD, Scene
from recon.priors.parts.model import PartModel
from recon.priors.parts.query import Query

# These constants are empirical, unless their comment gives a source.
HIDDEN = 5.0  # A gap that reaches this many pixels from the data may hide a part.
MAX_HOLES = 40  # So many of the largest holes are judged.
MOST_OVERSIZE = 0.5  # A hole's log width may exceed its part's by this much, since people draw masks generously.
SHAPE_SPREAD = 0.2  # This is the standard deviation of a hole's log aspect ratio about its part's.
SIZE_SPREAD = 0.15  # This is the standard deviation of a hole's log width about its part's.
AROUND = 2.5  # Twins and other boundaries are sought within this many of a hole's sides.
MIN_SHAPE_ODDS = -8.0  # If a hole's size and shape give lower log odds than this, its boundary is not looked at.
NATS_PER_SIMILARITY = 30.0  # This turns the correlation of two boundaries into log odds.
EXAMPLE_SIMILARITY = 0.5  # At this correlation with an example's boundary, the odds are even.
BOUNDARY_POINTS = 32  # A hole's boundary is sampled at this many points.
BOUNDARY_OFFSET = 0.02  # The points lie outside the hole by this fraction of its width.
BACKGROUND_BOUNDARIES = 600  # This many boundaries at random places nearby give the background's covariance.
NUGGET = 0.5  # This fraction of the examples' variance at a point of the boundary is taken as noise.
VETO_ODDS = 4.5  # A twin with lower log odds may itself be a mistake.
AMONG_PARTS = 4.0  # A part's log odds rise by this many nats if other parts were found nearby.
DARKEST = 0.02  # Before the logarithm, values are raised to at least this fraction of the brightest.


def _outline(half: complex) -> Array:
    """Return points on a box about the origin, whose corner is at `half`. They are evenly spaced in angle."""
    rays = np.exp(2j * np.pi * (np.arange(BOUNDARY_POINTS) + 0.5) / BOUNDARY_POINTS)
    square = rays / np.maximum(abs(rays.real), abs(rays.imag))
    return np.asarray(square.real * half.real + 1j * square.imag * half.imag)


def _centred_logs(boundaries: Array, brightest: float) -> Array:
    """Return the logarithms less their mean, in which the strength of the light no longer shows."""
    logs = np.log(np.maximum(boundaries, DARKEST * brightest + 1e-30))
    return np.asarray(logs - logs.mean(-1, keepdims=True))


def _example_boundaries(model: PartModel) -> Array:
    shape = (max(round(24 * model.extent.imag), 2), round(24 * model.extent.real))
    outline = _outline(complex(1, model.aspect) / 2)
    greys = [resized(each.pixels, shape).mean(2) for variant in model.examples for each in variant]
    greys += [grey[:, ::-1] for grey in greys] * model.symmetric
    return np.array([_centred_logs(model.sample(grey, outline), grey.max()) for grey in greys])


def _log_density(boundary: Array, covariance: Array, scales: tuple[float, ...]) -> float:
    """Return the log density of a mixture of Gaussians that differ in scale, up to a constant."""
    square = boundary @ np.linalg.solve(covariance, boundary)
    each = [-square / scale**2 / 2 - len(boundary) * np.log(scale) for scale in scales]
    return float(np.logaddexp.reduce(each) - np.log(len(scales)) - np.linalg.slogdet(covariance)[1] / 2)


def _boundary_odds(model: PartModel, box: Box, brightness: Array, known: Array) -> float:
    """Return the log odds that light and dark along the boundary of `box` are as in the examples, and not as nearby."""
    sigma = max(0.75 * BOUNDARY_OFFSET * box.width, 1)
    outline = _outline(complex(box.width, box.height) / 2 + BOUNDARY_OFFSET * box.width * (1 + 1j))
    others = np.random.default_rng(SEED).random((BACKGROUND_BOUNDARIES, 2)) * known.shape @ (1j, 1)
    places = np.append(complex(box.x + box.width / 2, box.y + box.height / 2), others)[:, None] + outline
    values, coverage = np.moveaxis(
        linear(np.dstack([local_mean(brightness, known, sigma), blur(known, sigma)]), places), 2, 0
    )
    boundaries = _centred_logs(values[np.append(True, coverage[1:].min(1) > 0.3)], float(brightness.max()))
    if len(boundaries) < BOUNDARY_POINTS or coverage[0].min() < 0.01:
        return -np.inf
    own, usual = _example_boundaries(model), boundaries[1:].T @ boundaries[1:] / len(boundaries)
    if model.few:  # A few examples do not tell how boundaries vary, so the best of them counts.
        similarity = own @ boundaries[0] / (np.linalg.norm(own, axis=1) * np.linalg.norm(boundaries[0]) + 1e-9)
        return float(NATS_PER_SIMILARITY * (similarity.max() - EXAMPLE_SIMILARITY))
    spread = own - own.mean(0)
    learnt = (spread.T @ spread + usual) / (len(own) + 1)
    nugget = np.diag(NUGGET * learnt.diagonal() + 1e-5)
    present = _log_density(boundaries[0] - own.mean(0), learnt + nugget, (0.5, 0.7, 1, 1.4))
    return present - _log_density(boundaries[0], usual + nugget, (0.06, 0.12, 0.25, 0.5, 1, 2))


def _sized(model: PartModel, box: Box, found: list[Instance]) -> tuple[Pose, float]:
    """Return the part's pose in a hole, and log odds from the hole's shape and its size beside the parts `found`."""
    pose = Pose.of(box, model.aspect)
    odds = -((np.log(box.height / box.width / model.aspect) / SHAPE_SPREAD) ** 2) / 2
    if not found:
        return pose, odds
    sure = [each for each in found if each.log_odds > SURE] or found
    nearest = min(sure, key=lambda each: abs(each.pose.centre - pose.centre))
    usual = nearest.pose.log_width + np.log(model.width / nearest.model.width)
    oversize = pose.log_width - usual
    odds -= ((oversize - np.clip(oversize, 0, MOST_OVERSIZE)) / SIZE_SPREAD) ** 2 / 2
    log_width = usual if nearest.model is model else min(pose.log_width, usual + SIZE_SPREAD)
    return pose._replace(log_width=float(log_width), tilt=nearest.pose.tilt), odds


def _judged(name: str, model: PartModel, box: Box, scene: Scene, bands: Bands) -> Instance:
    """Judge a part in the hole with this box, by a visible twin's boundary or else by the examples' boundaries."""
    pose, odds = _sized(model, box, scene.instances)
    exposures = [each.fit.gain / each.model.contrast for each in scene.instances]
    exposure = float(np.median(exposures)) if exposures else None
    hidden = Instance(name, model, PosePrior(pose), Fit.blind(model, PosePrior(pose)), odds, exposure=exposure)
    hidden = replace(hidden, orphan=model.part.relation is not None)
    if odds < MIN_SHAPE_ODDS:
        return hidden
    twin = replace(scene, instances=[hidden, *scene.instances]).best_twin(hidden, scene.hidden, SPREAD)
    # A twin with another boundary speaks against it, as a mouth does against a hole in a forehead. It must be sure.
    is_sure = twin and any(each.pose == twin.frame and each.log_odds > VETO_ODDS for each in scene.instances)
    if twin and (is_sure or hidden.orphan or twin.similarity > LIKE_A_TWIN):
        odds += NATS_PER_SIMILARITY * (twin.similarity - LIKE_A_TWIN)
        return replace(hidden.at(twin.pose), pose_prior=PosePrior(twin.pose), log_odds=odds, twin=twin)
    if hidden.orphan:
        return replace(hidden, log_odds=-np.inf)
    odds += _boundary_odds(model, box, bands.restore(scene.picture).mean(2), ~scene.hidden)
    odds += AMONG_PARTS * bool(scene.instances)
    return replace(hidden, log_odds=odds)


def with_exposure(instance: Instance, source: Source) -> Instance:
    """Where no visible part gives the contrast, assume that it is proportional to the brightness around the part."""
    measurement = source.bands.read(instance.window(source.bands.shape, 2.0))
    if instance.exposure or not measurement.known.any() or instance.model.brightness <= 0:
        return instance
    brightness = float(source.bands.restore(measurement.values)[measurement.known].mean())
    return replace(
        instance, exposure=brightness / instance.model.brightness / source.bands.scale if brightness > 0 else None
    )


def lone_twin(source: Source, query: Query, name: str, box: Box) -> Instance | None:
    """Seek the mirror part beside a child in this box, without their parent, which may be turned aside."""
    model = query.models[name]
    if (mirror := model.part.mirror) in (None, name) or not model.part.relation or query.adapt != "scale":
        return None
    other, side = query.models[str(mirror)], -np.sign(model.part.relation.place.x)
    beside = Pose.of(box, model.aspect).carry(Pose(1.3 * side, 0, 0))
    window = beside.window(3.2 + 2.5j, source.bands.shape)
    if min(windows.size(window)) < 8:
        return None
    scales = (0.6 * beside.width / other.width, 1.6 * beside.width / other.width)
    alone = Query({str(mirror): replace(other, part=replace(other.part, relation=None))}, scale_range=scales)
    seen = replace(in_opponents(source.read(window), source.bands.basis), wanted=None)
    found = [each.shifted(*seen.origin) for each in compete(search(seen, seen.rough_fill()[0], alone, []), 1)]
    return next((replace(each, model=other, orphan=True) for each in found if each.well_seen), None)


def _best_part(hole: Hole, source: Source, query: Query, found: list[Instance]) -> list[Instance]:
    """Return the best part for the hole, if there is one, followed by any twin that was found for it."""
    window = windows.widened(hole.window, round(AROUND * max(windows.size(hole.window))), source.bands.shape)
    measurement, box = source.read(window), Box.of(hole.window)
    scene = Scene([], measurement.rough_fill(), measurement.gaps(HIDDEN))

    def judged(name: str, others: list[Instance]) -> Instance:
        near = [each.shifted(-window[0].start, -window[1].start) for each in others if each.box.overlap(Box.of(window))]
        local = replace(scene, instances=[each for each in near if each.well_seen])
        part = _judged(name, query.models[name], Box.of(windows.within(hole.window, window)), local, source.bands)
        return with_exposure(part.shifted(*measurement.origin), source)

    choices = list[list[Instance]]()
    for name, model in query.models.items():
        low, high = replace(query, widths=(0, np.inf)).width_range(model, source.bands.shape)
        if not low / 1.2 <= Pose.of(box, model.aspect).width <= high * np.exp(MOST_OVERSIZE):
            continue
        if query.children(name):  # A parent is found by what is seen of it, and never by a hole alone.
            continue
        if name in query.searched and sum(each.name == name for each in found) < query.most:
            choices.append([judged(name, found)])
        elif _sized(model, box, [])[1] > MIN_SHAPE_ODDS and (twin := lone_twin(source, query, name, box)):
            choices.append([judged(name, [twin]), twin])
    best = max(choices, key=lambda each: each[0].log_odds, default=[])
    return best if best and best[0].log_odds > 0 else []


def _largest_holes(source: Source) -> list[Hole]:
    return sorted(find_holes(source), key=lambda each: -each.area)[:MAX_HOLES]


def in_holes(source: Source, query: Query, found: list[Instance], placed: list[Instance]) -> list[Instance]:
    """Add parts for the wide holes to those `found`. They displace any there of which little is seen."""
    sure = [each for each in found if (each.well_seen and each.log_odds > SURE / 2) or each.placed or each.is_anchored]
    added, query = (
        list[Instance](),
        query.without({each.name for each in found if each.is_anchored and not each.children}),
    )
    for hole in _largest_holes(source) if query.adapt != "none" and query.searched else []:
        box = Box.of(hole.window)
        # Where a parent is known, it says where its parts lie, whatever the hole's shape.
        covered = any(each.box.overlap(box) > (0 if each.is_anchored else box.area / 3) for each in sure + placed)
        if not covered and box.area < source.bands.observed / source.bands.density / 4:
            added += _best_part(hole, source, query, sure + added)
    return [each for each in found if each in sure or not any(share_a_place(each, other) for other in added)] + added


def uncovered(source: Source, query: Query, parts: Sequence[FoundPart]) -> tuple[Place, ...]:
    """Return the wide holes that none of the `parts` covers, each named after the part that it is shaped like.

    A hole at the picture's border is left out, since its shape is unknown.
    """
    inner, places = windows.padded(windows.whole(source.bands.shape), -1), []
    for box in (Box.of(hole.window) for hole in _largest_holes(source) if windows.holds(inner, hole.window)):
        odds, name = max((_sized(model, box, [])[1], name) for name, model in query.models.items())
        if odds > MIN_SHAPE_ODDS and not any(each.box.overlap(box) > box.area / 3 for each in parts):
            places.append(Place(name, box))
    return tuple(places)
