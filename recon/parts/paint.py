"""What one instance says about the pixels under it: a Gaussian process, conditioned on the data (Eq. 59, 60)."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import linalg, ndimage

from recon.common import Array
from recon.parts.expert import Painting
from recon.parts.model import resized
from recon.parts.points import Points, gather
from recon.parts.search import Instance
from recon.priors.observations import Observations

MOST_POINTS, TUNING_POINTS = 2400, 500
MOST_CELLS, VARIANCE_CELLS = 26_000, 1200  # of the grids on which the mean and the variance are computed
KEPT = 0.5  # share of the covariance that is kept at any distance
REACH = 0.16  # correlation length of the residual, in part sizes
SHAPES = (0.03, 0.12, 0.35, 0.6, 1.0, 1.6)  # amplitudes tried for the modes, in gains
RESIDUALS = (0.004, 0.015, 0.04, 0.08, 0.16, 0.3, 0.6)  # and for the residual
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


class _Conditioned:
    """One channel, given its points. Brightness is free, and the gain is about `gain`."""

    def __init__(
        self,
        means: Array,
        modes: Array,
        kernels: tuple[Array, Array],
        y: Array,
        noise: Array,
        gain: float,
        tuning: Array,
    ) -> None:
        shape, few = (modes @ modes.T) * kernels[0], np.ix_(tuning, tuning)
        trials = [(a * gain, b * gain) for a, b in itertools.product(SHAPES, RESIDUALS)]
        small = (shape[few], kernels[1][few], means[tuning], y[tuning], noise[tuning], gain)
        at, scores = trials.index((gain, 0.08 * gain)), dict[int, float]()
        while True:  # climb on the grid of amplitudes
            around = [at + step for step in (0, 1, -1, len(RESIDUALS), -len(RESIDUALS)) if 0 <= at + step < len(trials)]
            scores |= {i: self._solve(trials[i], *small).max() for i in around if i not in scores}
            if (best := max(around, key=scores.__getitem__)) == at:
                break
            at = best
        self.modes, self.amplitudes = modes, np.square(trials[at], dtype="f4")
        self.log_likelihood = self._solve(trials[at], shape, kernels[1], means, y, noise, gain)

    def _solve(
        self,
        sizes: tuple[float, float],
        shape: Array,
        residual: Array,
        means: Array,
        y: Array,
        noise: Array,
        gain: float,
    ) -> Array:
        covariance = np.float32(sizes[0] ** 2) * shape + np.float32(sizes[1] ** 2) * residual
        covariance.flat[:: len(y) + 1] += noise + 1e-4 * covariance.diagonal()
        self.factor = linalg.cholesky(covariance.T, lower=True, overwrite_a=True, check_finite=False)
        white = self._whiten(np.column_stack([y, np.ones(len(y)), means])).astype("f8")
        self.trends, self.pulls, scores = [], [], []
        for variant in range(means.shape[1]):
            design, precision = white[:, (1, 2 + variant)], np.array([1e-4, 1 / gain**2])
            normal = design.T @ design + np.diag(precision)
            trend = np.linalg.solve(normal, design.T @ white[:, 0] + precision * (0, gain))
            left = white[:, 0] - design @ trend
            scores.append(-(left @ left + precision @ (trend - (0, gain)) ** 2 + np.linalg.slogdet(normal)[1]) / 2)
            self.trends.append(trend)
            self.pulls.append(left)
        return np.asarray(np.array(scores) - np.log(self.factor.diagonal()).sum())

    def _whiten(self, columns: Array, back: bool = False) -> Array:
        return np.asarray(
            linalg.solve_triangular(self.factor, columns.astype("f4"), trans=back, lower=True, check_finite=False)
        )

    def _across(self, modes: Array, kernels: tuple[Array, Array]) -> Array:
        return np.asarray((self.amplitudes[0] * modes) @ self.modes.T * kernels[0] + self.amplitudes[1] * kernels[1])

    def mean(self, means: Array, modes: Array, kernels: tuple[Array, Array]) -> Array:
        """(places, variants)."""
        level, gain = np.transpose(self.trends)
        return np.asarray(
            level + gain * means + self._across(modes, kernels) @ self._whiten(np.transpose(self.pulls), back=True)
        )

    def variance(self, modes: Array, kernels: tuple[Array, Array]) -> Array:
        prior = self.amplitudes[0] * np.sum(modes**2, axis=1) + self.amplitudes[1]
        return np.asarray(
            np.maximum(prior - np.sum(self._whiten(self._across(modes, kernels).T) ** 2, axis=0), 1e-3 * prior)
        )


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
    kernels, tuning = (
        process.kernels(points.places, points.places),
        np.arange(0, len(points.places), -(-len(points.places) // TUNING_POINTS)),
    )
    channels = [
        _Conditioned(
            each[:, :count],
            each[:, count:],
            kernels,
            y,
            sigma**2 / points.weight + (LEAST_NOISE * gain) ** 2,
            gain,
            tuning,
        )
        for each, y, sigma in zip(process.features(points.places), points.values, observations.noise)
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
