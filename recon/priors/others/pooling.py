"""The samples of sparse neighbours serve as more data. Their noise is the misfit that their page makes nearby."""

import functools
from dataclasses import replace

import numpy as np

from recon.common import Array
from recon.grids import windows
from recon.model.filters import blur
from recon.model.measurement import Measurement
from recon.native import threads
from recon.pose import flow
from recon.pose.pose import centres
from recon.priors.others.pictures import Other

# These constants are empirical, unless their comment gives a source.
REACH = 1.6  # A misfit is averaged over this many spacings of the samples.
EXPOSURE = 5.0  # A difference in brightness that is this many times as broad counts as exposure, and is taken out.
MIN_NOISE_SHARE = 0.15  # This fraction of a misfit counts as noise, even if the image's own noise would explain it all.
MIN_NOISE = 0.006  # Any sample has noise of at least this fraction of the contrast, as the experts assume too.


def _mean(planes: Array, weight: Array, reach: float) -> Array:
    """Return the weighted mean within about `reach` pixels. In a hole, it is the mean of the whole window."""
    faint = np.float32(0.02) * weight.mean() + np.float32(1e-20)
    usual = np.sum(planes * weight, (-2, -1), keepdims=True) / (weight.sum() + 1e-20)
    step = max(int(reach / 2), 1)
    blocks, weights = windows.block_means(planes, weight, step)
    total, count = (blur(each, reach / step) / step**2 for each in (blocks * weights, weights))
    means = ((total + faint * usual) / (count + faint)).repeat(step, -2).repeat(step, -1)
    return np.asarray(means[..., : len(weight), : weight.shape[1]], "f4")


def _own_detail(measurement: Measurement, spacing: float) -> Array:
    """Return the local mean squared error of guessing each sample from the others."""
    known, values = measurement.known.astype("f4"), measurement.values[0]
    point = np.zeros((9, 9), "f4")
    point[4, 4] = 1
    itself = blur(point, spacing / 2, ("constant", "constant"))[4, 4] if spacing < 3 else 2 / (np.pi * spacing**2)
    samples = np.stack([values * known, known])
    total, count = blur(samples, spacing / 2) - itself * samples
    return _mean((values - total / np.maximum(count, 1e-4)) ** 2, known * (count > 0.1 * known.mean()), REACH * spacing)


def _carried(other: Other, field: "Array | None") -> tuple[Array, Array]:
    """Return the other picture's values on the image's grid, and the pixels on which its samples land."""
    if field is None:
        return other.values, other.known
    places, (height, width) = centres(windows.whole(field.shape)) + field, field.shape
    rows, columns = places.imag.astype(int).clip(0, height - 1), places.real.astype(int).clip(0, width - 1)
    return flow.moved(other.values, field), other.known[rows, columns]


def pooled(measurement: Measurement, others: list[tuple[Other, "Array | None"]]) -> tuple[Measurement, list[float]]:
    """Add the others' samples, both at rest and moved by their fields. Also return each one's share of all samples."""
    known, spacing = measurement.known, 1 / np.sqrt(measurement.known[measurement.nearness > 0].mean())
    noise = np.float32(measurement.noise[0] ** 2 + (MIN_NOISE * measurement.contrast[0]) ** 2)
    detail = np.maximum(_own_detail(measurement, spacing), noise)
    total, sums, shares = measurement.weight.copy(), measurement.values * measurement.weight, []

    def judged(other: Other, field: "Array | None") -> tuple[Array, Array, Array]:
        """Return the other picture's values in the image's exposure, where its samples land, and their misfit."""
        values, landed = _carried(other, field)
        valid = np.isfinite(values[0])
        close = (known & valid) * np.minimum(blur(landed, 0.8) + np.float32(0.01), 1)
        errors = np.where(valid, measurement.values - values, 0)
        level = _mean(errors, close, EXPOSURE * REACH * spacing)
        misfit = _mean((errors[0] - level[0]) ** 2, close, REACH * spacing) + noise / 4
        return np.where(valid, values + level, 0), landed & valid, misfit

    for other, field in others:
        tried = list(threads.each(functools.partial(judged, other), [None] if field is None else [None, field]))
        odds = [(detail / misfit) ** 4 for *_, misfit in tried]
        shares.append(0.0)
        for (values, landed, misfit), own in zip(tried, odds):
            variance = noise + np.maximum(misfit - noise, MIN_NOISE_SHARE * misfit)
            weight = landed * own / (sum(odds) + 1e-30) * noise / variance
            weight *= weight * detail > 0.1 * noise  # Drop samples that add little to the image's own.
            total, sums = total + weight, sums + weight * values
            shares[-1] += float(np.sum(weight * detail / (weight * detail + noise)))
    values = (sums / np.maximum(total, 1e-30)).astype("f4")
    everything = sum(shares) + int(known.sum())
    return replace(measurement, values=values, weight=total.astype("f4")), [each / everything for each in shares]
