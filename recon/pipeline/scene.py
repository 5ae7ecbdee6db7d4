"""An image with holes as the user gave it, read a window at a time, and its normalised form."""

from dataclasses import dataclass

import numpy as np

from recon.common import Array, Window, strips
from recon.grids.masked import MaskedImage
from recon.priors.observations import Observations

BLOCK = 16  # side of the squares in which observed pixels are counted
SAMPLED_PIXELS = 2**18  # from which the units are taken
FAINT = 0.02  # of the strongest channel's spread
LARGEST = 1e4  # normalised value; sums of its squares must stay well inside float32
QUANTUM = 2.0**-20  # normalised values are rounded to this, so that a change of units flips no later choice


def block_sums(plane: Array, side: int) -> Array:
    rows = np.add.reduceat(
        plane, np.arange(0, plane.shape[-1], side), axis=-1, dtype="f8" if plane.dtype.kind == "f" else "i4"
    )
    return np.asarray(np.add.reduceat(rows, np.arange(0, plane.shape[-2], side), axis=-2))


@dataclass(frozen=True, eq=False)
class Layer:
    """The channels of a scene that share their holes: (pixels − offset) · basis / scale."""

    scene: MaskedImage
    channels: list[int]
    counts: Array  # observed pixels in each block
    offset: Array
    basis: Array  # (channels, channels), orthonormal: the principal axes, in columns
    scale: float
    spreads: Array  # of each channel, in the data's units

    @classmethod
    def of(cls, scene: MaskedImage, channels: list[int]) -> "Layer":
        counts, samples, low, high = [], [], np.inf, -np.inf
        for window in strips(scene.shape, BLOCK):
            pixels, missing = scene.read(window)
            known = ~missing[..., channels[0]]
            counts.append(block_sums(known, BLOCK))
            seen = pixels[known][:, channels]
            if len(seen):
                low, high = np.minimum(low, seen.min(0)), np.maximum(high, seen.max(0))
                samples.append(seen[:: 1 + len(seen) * scene.shape[0] // (len(known) * SAMPLED_PIXELS)].astype("f8"))
        sample = np.concatenate(samples) if samples else np.zeros((1, len(channels)))
        tamed = np.clip(sample, *np.quantile(sample, (0.002, 0.998), axis=0, method="nearest"))
        offset = np.median(tamed, axis=0)
        extent = float(np.max([high - offset, offset - low, 0 * offset]))
        centred = (tamed - tamed.mean(0)) / (extent or 1)
        variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
        basis = axes[:, ::-1] * np.where(axes[:, ::-1].sum(0) < 0, -1, 1)
        spread = np.sqrt(max(variances[-1], 0)) if np.ptp(tamed, axis=0).any() else 0.1
        scale = float(max(spread, 1 / LARGEST) * (extent or 1))
        return cls(scene, channels, np.concatenate(counts), offset, basis, scale, centred.std(0) * extent)

    @classmethod
    def all_of(cls, scene: MaskedImage) -> "list[Layer]":
        """A channel far fainter than the rest is in other units, and would drown in their tolerances."""
        layers, waiting = [], scene.groups()
        while waiting:
            layer = cls.of(scene, waiting.pop())
            faint = layer.spreads < FAINT * layer.spreads.max()
            if faint.any():
                waiting += [np.compress(chosen, layer.channels).tolist() for chosen in (faint, ~faint)]
            else:
                layers.append(layer)
        return sorted(layers, key=lambda layer: (not layer.spreads.any(), layer.channels))

    @property
    def observed(self) -> int:
        return int(self.counts.sum())

    def gaps(self) -> Array:
        """Missing pixels in each block."""
        down, across = (np.minimum(length - np.arange(0, length, BLOCK), BLOCK) for length in self.scene.shape)
        return np.asarray(np.outer(down, across) - self.counts)

    def observations(self, window: Window) -> Observations:
        pixels, missing = self.scene.read(window)
        known = np.ascontiguousarray(~missing[..., self.channels[0]])
        places = np.flatnonzero(known)
        seen = pixels.reshape(known.size, -1)[places][:, self.channels].astype("f8")
        values = np.zeros((len(self.channels), known.size), "f4")
        values[:, places] = np.round((seen - self.offset) @ self.basis / (self.scale * QUANTUM)).T * QUANTUM
        weight = known.astype("f4")
        if self.scene.weight is not None:
            weight[known] = self.scene.weight[window][known]
        return Observations(values.reshape(-1, *known.shape), weight, np.zeros(len(values)))

    def restore(self, image: Array) -> Array:
        """From normalised (channels, height, width) to (height, width, channels) in the data's units."""
        restored = np.einsum("chw,kc->hwk", image, self.basis * self.scale)
        restored += self.offset
        return np.asarray(restored)

    def deviation(self, variance: Array) -> Array:
        """From normalised variances (channels, ...) to standard deviations (..., channels) in the data's units."""
        return np.asarray(np.sqrt(np.einsum("c...,kc->...k", variance, self.basis**2)) * self.scale)
