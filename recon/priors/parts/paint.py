"""What one instance says about the pixels under it, in every channel and variant."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from recon.common import Array
from recon.priors.observations import Observations
from recon.priors.parts.expert import Painting
from recon.priors.parts.kriging import Kriging
from recon.priors.parts.model import resized
from recon.priors.parts.points import Points, gather
from recon.priors.parts.search import Instance

MOST_POINTS, TUNING_POINTS = 2400, 500
MOST_CELLS, VARIANCE_CELLS = 26_000, 1200  # of the grids on which the mean and the variance are computed
KEPT = 0.5  # share of the covariance that is kept at any distance
REACH = 0.16  # correlation length of the residual, in part sizes
LEAST_NOISE = 0.015  # in gains; resampling the examples errs by about this much
RIM = 0.06  # a part fades out over this share of its size, or over its margin


@dataclass(frozen=True, eq=False)
class _Process:
    """One instance's covariance. The modes enter tapered; the residual is a Laplacian-type field."""

    instance: Instance
    planes: Array  # (rows, columns, channels, variants + modes + 2), in the image's channels

    def features(self, places: Array) -> Array:
        """(channels, n, variants + modes + 2)."""
        sampled = self.instance.model.sample(self.planes, self.instance.fit.pose.to_part(places))
        return np.ascontiguousarray(sampled.swapaxes(0, 1))

    def kernels(self, a: Array, b: Array) -> tuple[Array, Array]:
        """The taper and the residual's correlation between two sets of places."""
        model = self.instance.model
        u, v = (self.instance.fit.pose.to_part(each).astype("c8") for each in (a, b))
        apart = np.sqrt(np.square(u.real[:, None] - v.real) + np.square(u.imag[:, None] - v.imag))
        taper = np.float32(KEPT) + np.float32(1 - KEPT) * model.taper(u, v)
        return taper, np.exp(apart * np.float32(-1 / (REACH * np.sqrt(model.aspect))))


def _in_channels(instance: Instance, colours: Array, cell: int) -> Array:
    """The model in the image's channels, with two more modes for the doubt over its pose.

    `colours` is (the image's own channels, its decorrelated ones).
    """
    model, fit = instance.model, instance.fit
    planes = model.blur(model.planes, fit.pose.width / cell)
    if planes.shape[2] == len(colours) == 3:
        planes = np.einsum("yxkm,kc->yxcm", planes, colours.astype("f4"), optimize=True)
    else:
        planes = np.repeat(planes.mean(2, keepdims=True) * np.float32(np.sqrt(len(colours))), colours.shape[1], axis=2)
    slopes = np.moveaxis(np.gradient(planes[..., int(fit.variants.argmax())], axis=(0, 1)), 0, -1)
    return np.concatenate([planes, slopes * np.float32(fit.wobble * model.resolution / fit.pose.width)], axis=-1)


def _grid(shape: tuple[int, ...], most: int) -> Array:
    """The centres of at most about `most` cells that cover an image of `shape`."""
    step = max(np.sqrt(shape[0] * shape[1] / most), 1)
    down, across = (
        (np.arange(count) + 0.5) * length / count for length in shape for count in [max(round(length / step), 1)]
    )
    return np.asarray(across + 1j * down[:, None])


def _fade(instance: Instance, places: Array) -> Array:
    model = instance.model
    own = instance.fit.pose.to_part(places)
    depth = np.minimum(model.extent.real / 2 - abs(own.real), model.extent.imag / 2 - abs(own.imag))
    ramp = np.clip(depth / max(model.part.margin, RIM * np.sqrt(model.aspect)), 0, 1)
    return np.asarray(ramp**2 * (3 - 2 * ramp) * np.clip(2 * model.sample(model.outline, own) - 1, 0, 1), "f4")


def _choose(observations: Observations, instance: Instance) -> Points:
    """The samples under the part. If there are too many, those beside holes, or opposite them, go first."""
    model, pose = instance.model, instance.fit.pose
    points = gather(observations, model, pose, model.extent, MOST_POINTS)
    points = points.take(model.sample(model.outline, pose.to_part(points.places)) > 0.5)
    beside = ndimage.maximum_filter(
        observations.distance > max(np.median(observations.distance), 0.5), 4 * points.cell + 1
    )
    mirrored = pose.to_image(-pose.to_part(points.places).conj())
    places = np.array([points.places, mirrored] if model.symmetric else [points.places])
    useful = ndimage.map_coordinates(beside, (places.imag - 0.5, places.real - 0.5), order=0).any(0)
    return points.thin(MOST_POINTS, np.where(useful, 8, 1))


def paint(observations: Observations, instance: Instance, colours: Array, gain: float) -> Painting | None:
    """`observations` is a window around the instance; `gain` is its contrast in the first channel's units."""
    points, count = _choose(observations, instance), len(instance.model.variants)
    if not len(points.places):
        return None
    process = _Process(instance, _in_channels(instance, colours, points.cell))
    kernels = process.kernels(points.places, points.places)
    tuning = np.arange(0, len(points.places), -(-len(points.places) // TUNING_POINTS))
    noises = observations.noise[:, None] ** 2 / points.weight + (LEAST_NOISE * gain) ** 2
    channels = [
        Kriging(each[:, :count], each[:, count:], kernels, y, noise, gain, tuning)
        for each, y, noise in zip(process.features(points.places), points.values, noises)
    ]
    if points.cell > 1:  # the points were averaged, but the picture should be as sharp as the model
        process = _Process(instance, _in_channels(instance, colours, 1))
    fine, coarse, pieces = _grid(observations.shape, MOST_CELLS), _grid(observations.shape, VARIANCE_CELLS), []
    for places in np.array_split(fine.ravel(), -(-fine.size // 512)):
        kernels, features = process.kernels(places, points.places), process.features(places)
        pieces.append([c.mean(each[:, :count], each[:, count:], kernels) for c, each in zip(channels, features)])
    means: Array = np.concatenate(pieces, axis=1).transpose(1, 2, 0).reshape(*fine.shape, -1)
    kernels, features = process.kernels(coarse.ravel(), points.places), process.features(coarse.ravel())
    variance = np.stack([c.variance(each[:, count:], kernels) for c, each in zip(channels, features)], axis=-1)
    return Painting(
        (slice(0, observations.shape[0]), slice(0, observations.shape[1])),
        resized(means, observations.shape).transpose(2, 0, 1).reshape(count, len(channels), *observations.shape),
        np.exp(resized(np.log(variance + 1e-12).reshape(*coarse.shape, -1), observations.shape)).transpose(2, 0, 1),
        _fade(instance, _grid(observations.shape, observations.weight.size)),
        np.sum([each.log_likelihood for each in channels], axis=0),
        instance.model.log_prior,
        instance.probability,
        instance.model.part.relation is not None,
    )
