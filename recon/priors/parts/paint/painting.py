"""One instance's estimate of the pixels under it, in every channel and variant."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from recon.common import Array, Shape, Window
from recon.grids.morphology import dilate
from recon.model.measurement import Measurement
from recon.pose.pose import Pose, lattice
from recon.pose.sampling import linear, resized
from recon.priors.parts.find.instance import Instance, net_evidence
from recon.priors.parts.find.points import Points, gather
from recon.priors.parts.model import TAPER, PartModel
from recon.priors.parts.paint.kriging import Channel, Kriging

# These constants are empirical, unless their comment gives a source.
UNTAPERED = 0.5  # This fraction of the examples' covariance is kept at any distance.
RESIDUAL_REACH = 0.16  # The residual field is correlated over this many part sizes.
MIN_NOISE = 0.015  # Resampling the examples errs by about this fraction of the gain.
# This is the relative standard deviation of a hidden part's gain. Its boundary alone would often lower the gain by
# more.
HIDDEN_GAIN_DEVIATION = 0.15
FADE_WIDTH = 0.06  # A part fades out over this fraction of its size, or over its margin.
GAIN_WITH_FEW = 0.85  # For full trust, a part with few examples must remove this fraction of a smooth field's error.
GAIN_WITH_MANY = 0.32  # A part with many examples must remove this fraction.
HALFWAY_EXAMPLES = 30  # With this many examples, the demand lies half-way between the two.
# This maps the error removed, as a fraction of that demand, to the blending weight that errs least.
TRUST = ((0, 0.5, 0.85, 1), (0, 0.05, 0.3, 1))
# A parent's children add what its own test cannot show. At these nats of evidence a point, it has at least this trust.
PARENT_TRUST = ((0.15, 0.35), (0.25, 0.75))
CELL_PER_DEVIATION = 12**0.5  # A cell of this width blurs as much as a Gaussian of deviation 1.
NODE_SPACING = 0.4  # A tapered sum is computed at nodes this many lengths of the taper apart, and interpolated.


@dataclass(frozen=True, eq=False)
class Painting:
    """One instance's estimate of the pixels in `window`."""

    window: Window
    means: Array  # (variants, channels, height, width)
    variance: Array  # (channels, height, width)
    fade: Array  # (height, width), from 0 at the part's boundary to 1
    log_likelihood: Array  # (variants,)
    trust: float  # From 0 to 1, this says how far its own observed pixels support it.


def _taper(model: PartModel, a: Array, b: Array) -> Array:
    """Return the taper between two sets of points in the part's coordinates."""
    return np.asarray(np.float32(UNTAPERED) + np.float32(1 - UNTAPERED) * model.taper(a, b))


def _residual(model: PartModel, offsets: Array) -> Array:
    """The correlation of a Laplacian-type field, between points so far apart in the part's coordinates."""
    return np.asarray(np.exp(np.abs(offsets) * np.float32(-1 / (RESIDUAL_REACH * np.sqrt(model.aspect)))))


def shading(values: Array, colours: Array) -> Array:
    """How each channel changes with the grey level among `values` (channels, pixels)."""
    centred = values - values.mean(1, keepdims=True)
    grey, neutral = colours.mean(0) @ centred, colours.sum(0)
    least = 1e-6 * grey.size
    return np.asarray((centred @ grey + least * neutral) / (grey @ grey + least), "f4")


def _deviation(instance: Instance) -> float:
    """Return the standard deviation of the part's position, in pixels. It is doubled for a hidden part."""
    return instance.fit.deviation * (1 if instance.well_seen else 2)


def _as_seen(planes: Array, instance: Instance, cell: int) -> Array:
    """Blur planes as a picture with cells of this side would show them. A hidden part's uncertainty adds blur."""
    side = cell if instance.well_seen else np.hypot(cell, CELL_PER_DEVIATION * _deviation(instance))
    return instance.model.blur(planes, instance.pose.width / side)


def _planes(instance: Instance, colours: Array, points: Points) -> Array:
    """The means, the modes, and two more modes for the uncertainty of the position: (rows, columns, channels, planes).

    `colours` is (the image's own channels, its decorrelated ones). Grey examples take the picture's shading.
    """
    model, planes = instance.model, instance.model.planes
    if planes.shape[2] == len(colours) == 3:
        planes = colours.T.astype("f4") @ planes
    else:
        planes = planes.mean(2, keepdims=True) * shading(points.values, colours)[:, None]
    gradients = np.moveaxis(np.gradient(planes[..., instance.variant], axis=(0, 1)), 0, -1)
    return np.concatenate(
        [planes, gradients * np.float32(_deviation(instance) * model.resolution / instance.pose.width)], axis=-1
    )


def centres(shape: tuple[int, ...], most: float = np.inf) -> Array:
    """Return the centres of at most about `most` cells that cover an image of `shape`."""
    step = max(np.sqrt(shape[0] * shape[1] / most), 1)
    cells = (max(round(shape[0] / step), 1), max(round(shape[1] / step), 1))
    return np.asarray(lattice(cells, complex(shape[1], shape[0])) + complex(shape[1], shape[0]) / 2)


def fade(model: PartModel, places: Array) -> Array:
    ramp = np.clip(model.depth(places) / max(model.part.margin, FADE_WIDTH * np.sqrt(model.aspect)), 0, 1)
    return np.asarray(ramp**2 * (3 - 2 * ramp) * np.clip(2 * model.sample(model.outline, places) - 1, 0, 1), "f4")


def _choose(measurement: Measurement, model: PartModel, pose: Pose, most: int) -> Points:
    """Return the samples under the part. If there are too many, those beside or opposite holes are preferred."""
    points = gather(measurement, model, pose, model.extent, most)
    points = points.take(model.sample(model.outline, pose.to_own(points.places)) > 0.5)
    holes = measurement.distance > max(np.median(measurement.distance), 0.5)
    beside = dilate(holes, 4 * points.cell + 1)
    mirrored = pose.to_image(-pose.to_own(points.places).conj())
    places = np.array([points.places, mirrored] if model.symmetric else [points.places])
    useful = np.any(linear(beside, places) > 0.5, axis=0)
    return points.thin(most, np.where(useful, 8, 1))


def _shapes(model: PartModel, planes: Array, places: Array, channels: list[Kriging]) -> Array:
    """The trend and the modes' term of the posterior mean, on the part's grid: (rows, columns, variants, channels).

    Each mode's weight varies only as slowly as the taper, so it is summed over the points at a few nodes alone.
    """
    spacing, count = NODE_SPACING * TAPER * np.sqrt(model.aspect), len(model.variants)
    nodes = (int(model.extent.imag / spacing) + 1, int(model.extent.real / spacing) + 1)
    taper = _taper(model, lattice(nodes, model.extent).ravel(), places)
    down, across = (resized(np.eye(few)[..., None], (many, few))[..., 0] for many, few in zip(planes.shape, nodes))
    shapes = np.empty((*planes.shape[:2], count, len(channels)), "f4")
    for variant, index in np.ndindex(count, len(channels)):
        kriging, own = channels[index], planes[:, :, index]
        weights = taper @ (kriging.a2 * kriging.modes * kriging.dual_weights[:, variant, None])
        weights = across @ (down @ weights.reshape(nodes[0], -1)).reshape(len(down), nodes[1], -1)
        level, gain = kriging.trends[variant]
        shapes[:, :, variant, index] = level + gain * own[..., variant] + np.vecdot(own[..., count:], weights)
    return shapes


def _residuals(model: PartModel, width: float, points: Points, channels: list[Kriging], shape: Shape) -> Array:
    """The residual's term of the posterior mean, by convolving the dual weights: (variants, channels, *shape)."""
    padded = tuple(fft.next_fast_len(2 * length, real=True) for length in shape)
    down, across = (np.fft.fftfreq(length, width / length).astype("f4") for length in padded)
    spectrum = fft.rfft2(_residual(model, across + 1j * down[:, None]))
    dual_weights = np.stack([each.b2 * each.dual_weights for each in channels], axis=-1)
    spikes = np.zeros((shape[0] + 1, shape[1] + 1, *dual_weights.shape[1:]), "f4")
    (rows, below), (columns, beside) = (np.divmod(each - 0.5, 1) for each in (points.places.imag, points.places.real))
    for dy, dx in np.ndindex(2, 2):
        weight = (below if dy else 1 - below) * (beside if dx else 1 - beside)
        np.add.at(spikes, (rows.astype(int) + dy, columns.astype(int) + dx), weight[:, None, None] * dual_weights)
    spread = fft.irfft2(fft.rfft2(spikes.transpose(2, 3, 0, 1), padded) * spectrum, padded)
    return np.asarray(spread[..., : shape[0], : shape[1]])


def _trust(channel: Channel, kriging: Kriging, examples: int) -> float:
    """Return how far to trust a part. Each point is left out in turn, and predicted with it and by a smooth field.

    The other experts beat that field too, and pose and contrast were fitted to these points. So the part must beat it
    by far, and the more so the fewer its examples.
    """
    field = Kriging.tuned(replace(channel, means=0 * channel.means[:, :1], modes=channel.modes[:, :0]))
    theirs, own = (np.mean(each**2) for each in (field.left_out(0), kriging.left_out(kriging.log_likelihood.argmax())))
    gain = (theirs - own) / max(theirs - channel.noise.mean(), 0.1 * theirs, 1e-12)
    enough = GAIN_WITH_FEW + (GAIN_WITH_MANY - GAIN_WITH_FEW) * examples / (examples + HALFWAY_EXAMPLES)
    return float(np.interp(gain / enough, *TRUST))


def paint(measurement: Measurement, window: Window, instance: Instance, colours: Array, most: int) -> Painting | None:
    """Paint an instance from at `most` so many points. `measurement` covers the instance's `window`."""
    model, pose, count = instance.model, instance.pose.seen_from(window), len(instance.model.variants)
    points = _choose(measurement, model, pose, most)
    if not len(points.places):
        return None
    gain, places = instance.gain or 1 / np.sqrt(len(colours)), pose.to_own(points.places).astype("c8")
    sharp = _planes(instance, colours, points)
    planes = _as_seen(sharp, instance, points.cell)
    taper, residual = _taper(model, places, places), _residual(model, places[:, None] - places)
    noises = measurement.noise[:, None] ** 2 / points.weight + (MIN_NOISE * gain) ** 2
    gain_deviation = HIDDEN_GAIN_DEVIATION if instance.exposure and not instance.well_seen else 1.0
    known = [
        Channel(y, noise, each[:, :count], each[:, count:], taper, residual, gain, gain_deviation)
        for y, noise, each in zip(points.values, noises, model.sample(planes, places).swapaxes(0, 1).copy())
    ]
    channels = [Kriging.tuned(each) for each in known]
    judged = measurement.known.mean() < 0.5 and instance.well_seen and (instance.orphan or not model.part.relation)
    trust = _trust(known[0], channels[0], sum(map(len, model.examples))) if judged else 1.0
    if instance.placed:  # Its pose was not fitted to these points, so they flatter it less.
        trust **= 0.5
    if instance.children and instance.rank is not None:
        evidence = net_evidence(instance.fit) / max(instance.fit.points, 1)
        trust = max(trust, float(np.interp(evidence, *PARENT_TRUST)))
    pixels, cells = (
        pose.to_own(centres(measurement.shape)),
        pose.to_own(centres(measurement.shape, most / 3)).astype("c8"),
    )
    # The points may be averages, but the picture should be as sharp as the model.
    means = model.sample(_as_seen(_shapes(model, sharp, places, channels), instance, 1), pixels).transpose(2, 3, 0, 1)
    means += _residuals(model, pose.width, points, channels, measurement.shape)
    taper, residual = _taper(model, cells.ravel(), places), _residual(model, cells.reshape(-1, 1) - places)
    modes = model.sample(planes, cells.ravel())[..., count:].swapaxes(0, 1)
    variance = np.stack([each.variance(own, taper, residual) for each, own in zip(channels, modes)], axis=-1)
    variance = np.exp(resized(np.log(variance + 1e-12).reshape(*cells.shape, -1), measurement.shape)).transpose(2, 0, 1)
    log_likelihood = np.sum([each.log_likelihood for each in channels], axis=0)
    return Painting(window, means, variance, fade(model, pixels), log_likelihood, trust)
