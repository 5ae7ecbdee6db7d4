"""Each wide hole as a place for a part of which nothing is seen, judged on its size and its rim."""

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
from recon.priors.parts.find.instance import MOST_OVERSIZE, Instance
from recon.priors.parts.find.search import compete, in_grey, search, share_a_place, width_range
from recon.priors.parts.find.twins import LIKE_A_TWIN, SPREAD, Scene
from recon.priors.parts.model import PartModel
from recon.priors.parts.query import Query

HIDDEN = 5.0  # A gap that reaches this many pixels from the data hides something that a part may lend.
MAX_HOLES = 40  # So many of the largest holes are judged.
SHAPE_SPREAD = 0.2  # The standard deviation of a hole's log aspect about its part's,
SIZE_SPREAD = 0.15  # and of its log width.
AROUND = 2.5  # Twins and other rims are sought within this many of a hole's sides.
HOPELESS = -8.0  # If a hole's size and shape give lower log odds than this, its rim is not looked at.
NATS_PER_SIMILARITY = 30.0  # This turns the correlation of two rims into log odds.
LIKE_AN_EXAMPLE = 0.5  # At this correlation with an example's rim, the odds are even.
RIM_POINTS = 32  # A rim is read at so many points,
RIM_OFFSET = 0.02  # which lie this share of its width outside the hole.
USUAL_RIMS = 600  # So many rims at random places nearby show what is usual there.
NUGGET = 0.5  # This share of the examples' variance at a point of the rim is taken as noise.
AMONG_PARTS = 4.0  # A part gets so many nats if others were found nearby.
DARKEST = 0.02  # Logarithms stop at this share of the brightest value.


def _outline(half: complex) -> Array:
    """Return points on a box about the origin, whose corner is at `half`. They are evenly spaced in angle."""
    rays = np.exp(2j * np.pi * (np.arange(RIM_POINTS) + 0.5) / RIM_POINTS)
    square = rays / np.maximum(abs(rays.real), abs(rays.imag))
    return np.asarray(square.real * half.real + 1j * square.imag * half.imag)


def _logarithm(rims: Array, brightest: float) -> Array:
    """Return the logarithms less their mean, in which the strength of the light no longer shows."""
    logs = np.log(np.maximum(rims, DARKEST * brightest + 1e-30))
    return np.asarray(logs - logs.mean(-1, keepdims=True))


def _examples_rims(model: PartModel) -> Array:
    shape = (max(round(24 * model.extent.imag), 2), round(24 * model.extent.real))
    outline = _outline(complex(1, model.aspect) / 2)
    greys = [resized(each.pixels, shape).mean(2) for variant in model.examples for each in variant]
    greys += [grey[:, ::-1] for grey in greys] * model.symmetric
    return np.array([_logarithm(model.sample(grey, outline), grey.max()) for grey in greys])


def _log_density(rim: Array, covariance: Array, scales: tuple[float, ...]) -> float:
    """Return the log density of a mixture of Gaussians that differ in scale, up to a constant."""
    square = rim @ np.linalg.solve(covariance, rim)
    each = [-square / scale**2 / 2 - len(rim) * np.log(scale) for scale in scales]
    return float(np.logaddexp.reduce(each) - np.log(len(scales)) - np.linalg.slogdet(covariance)[1] / 2)


def _rim_odds(model: PartModel, box: Box, brightness: Array, seen: Array) -> float:
    """Return the log odds that light and dark along the rim of `box` are as in the examples, and not as nearby."""
    sigma = max(0.75 * RIM_OFFSET * box.width, 1)
    outline = _outline(complex(box.width, box.height) / 2 + RIM_OFFSET * box.width * (1 + 1j))
    others = np.random.default_rng(SEED).random((USUAL_RIMS, 2)) * seen.shape @ (1j, 1)
    places = np.append(complex(box.x + box.width / 2, box.y + box.height / 2), others)[:, None] + outline
    values, shares = np.moveaxis(
        linear(np.dstack([local_mean(brightness, seen, sigma), blur(seen, sigma)]), places), 2, 0
    )
    rims = _logarithm(values[np.append(True, shares[1:].min(1) > 0.3)], float(brightness.max()))
    if len(rims) < RIM_POINTS or shares[0].min() < 0.01:
        return -np.inf
    own, usual = _examples_rims(model), rims[1:].T @ rims[1:] / len(rims)
    if model.few:  # A few examples do not tell how rims vary, so the best of them counts.
        similarity = own @ rims[0] / (np.linalg.norm(own, axis=1) * np.linalg.norm(rims[0]) + 1e-9)
        return float(NATS_PER_SIMILARITY * (similarity.max() - LIKE_AN_EXAMPLE))
    spread = own - own.mean(0)
    learnt = (spread.T @ spread + usual) / (len(own) + 1)
    nugget = np.diag(NUGGET * learnt.diagonal() + 1e-5)
    present = _log_density(rims[0] - own.mean(0), learnt + nugget, (0.5, 0.7, 1, 1.4))
    return present - _log_density(rims[0], usual + nugget, (0.06, 0.12, 0.25, 0.5, 1, 2))


def _sized(model: PartModel, box: Box, found: list[Instance]) -> tuple[Pose, float]:
    """Return the part's pose in a hole, and log odds from the hole's shape and its size beside the parts `found`."""
    pose = Pose.of(box, model.aspect)
    odds = -((np.log(box.height / box.width / model.aspect) / SHAPE_SPREAD) ** 2) / 2
    if not found:
        return pose, odds
    nearest = min(found, key=lambda each: abs(each.pose.centre - pose.centre))
    usual = nearest.pose.log_width + np.log(model.width / nearest.model.width)
    oversize = pose.log_width - usual
    odds -= ((oversize - np.clip(oversize, 0, MOST_OVERSIZE)) / SIZE_SPREAD) ** 2 / 2
    log_width = usual if nearest.model is model else min(pose.log_width, usual + SIZE_SPREAD)
    return pose._replace(log_width=float(log_width), tilt=nearest.pose.tilt), odds


def _judged(name: str, model: PartModel, box: Box, scene: Scene, bands: Bands) -> Instance:
    """Judge a part in the hole with this box, by a visible twin's rim or else by the examples' rims."""
    pose, odds = _sized(model, box, scene.instances)
    exposures = [each.fit.gain / each.model.contrast for each in scene.instances]
    exposure = float(np.median(exposures)) if exposures else None
    hidden = Instance(name, model, PosePrior(pose), Fit.blind(model, PosePrior(pose)), odds, exposure=exposure)
    hidden = replace(hidden, orphan=model.part.relation is not None)
    if odds < HOPELESS:
        return hidden
    twin = replace(scene, instances=[hidden, *scene.instances]).best_twin(hidden, scene.hidden, SPREAD)
    if twin:  # A twin with another rim speaks against it, as a mouth does against a hole in a forehead.
        odds += NATS_PER_SIMILARITY * (twin.similarity - LIKE_A_TWIN)
        return replace(hidden.at(twin.pose), pose_prior=PosePrior(twin.pose), log_odds=odds, twin=twin)
    if hidden.orphan:
        return replace(hidden, log_odds=-np.inf)
    odds += _rim_odds(model, box, bands.restore(scene.picture).mean(2), ~scene.hidden)
    odds += AMONG_PARTS * bool(scene.instances)
    return replace(hidden, log_odds=odds)


def with_exposure(instance: Instance, source: Source) -> Instance:
    """Where no part that is seen tells the contrast, it is taken to go with the brightness, as light does."""
    seen = source.bands.read(instance.window(source.bands.shape, 2.0))
    if instance.exposure or not seen.known.any() or instance.model.brightness <= 0:
        return instance
    brightness = float(source.bands.restore(seen.values)[seen.known].mean())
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
    grey = replace(in_grey(source.read(window), source.bands.basis), wanted=None)
    found = [each.shifted(*grey.origin) for each in compete(search(grey, alone), 1)]
    return next((replace(each, model=other, orphan=True) for each in found if each.well_seen), None)


def _best_part(hole: Hole, source: Source, query: Query, found: list[Instance]) -> list[Instance]:
    """Return the best part for the hole, if there is one, followed by any twin that was found for it."""
    window = windows.widened(hole.window, round(AROUND * max(windows.size(hole.window))), source.bands.shape)
    seen, box = source.read(window), Box.of(hole.window)
    scene = Scene([], seen.rough_fill(), seen.gaps(HIDDEN))

    def judged(name: str, others: list[Instance]) -> Instance:
        near = [each.shifted(-window[0].start, -window[1].start) for each in others if each.box.overlap(Box.of(window))]
        local = replace(scene, instances=[each for each in near if each.well_seen])
        part = _judged(name, query.models[name], Box.of(windows.within(hole.window, window)), local, source.bands)
        return with_exposure(part.shifted(*seen.origin), source)

    choices = list[list[Instance]]()
    for name, model in query.models.items():
        low, high = width_range(replace(query, widths=(0, np.inf)), model, source.bands.shape)
        if not low / 1.2 <= Pose.of(box, model.aspect).width <= high * np.exp(MOST_OVERSIZE):
            continue
        if name in query.searched and sum(each.name == name for each in found) < query.most:
            choices.append([judged(name, found)])
        elif _sized(model, box, [])[1] > HOPELESS and (twin := lone_twin(source, query, name, box)):
            choices.append([judged(name, [twin]), twin])
    best = max(choices, key=lambda each: each[0].log_odds, default=[])
    return best if best and best[0].log_odds > 0 else []


def _largest_holes(source: Source) -> list[Hole]:
    return sorted(find_holes(source), key=lambda each: -each.area)[:MAX_HOLES]


def in_holes(source: Source, query: Query, found: list[Instance], placed: list[Instance]) -> list[Instance]:
    """Add parts for the wide holes to those `found`. They displace any there of which little is seen."""
    sure, added = [each for each in found if each.well_seen or each.placed], list[Instance]()
    for hole in _largest_holes(source) if query.adapt != "none" and query.searched else []:
        box = Box.of(hole.window)
        covered = any(each.box.overlap(box) > box.area / 3 for each in sure + placed)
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
        if odds > HOPELESS and not any(each.box.overlap(box) > box.area / 3 for each in parts):
            places.append(Place(name, box))
    return tuple(places)
