"""The network's inputs. They are in units of the local contrast, so that the network serves any range of values."""

import numpy as np

from recon.common import Array
from recon.model.filters import blur
from recon.model.measurement import Measurement

SIGNED = 6  # This many of the input planes, the first ones, change sign with the image.
MIN_CONTRAST = 0.03  # The local contrast is at least this share of the channel's, since the inputs are divided by it.


def inputs(measurement: Measurement, channel: int, h: Array) -> tuple[Array, Array]:
    """Return the inputs (height, width, 10) and the local contrast. `h` is that channel of the image so far."""
    h, contrast, noise = h.astype("f4"), float(measurement.contrast[channel]), float(measurement.noise[channel])
    soft, padded = blur(h, 2), np.pad(h, 1, "edge")
    unit = np.sqrt(blur((h - soft) ** 2, 3) + np.float32((MIN_CONTRAST * contrast) ** 2 + (noise / 4) ** 2))
    precision = measurement.weight * unit**2
    trust = precision / (precision + np.float32(noise**2 + (MIN_CONTRAST * contrast / 4) ** 2))
    down, across = padded[2:, 1:-1] - h, padded[1:-1, 2:] - h
    curvature = down + across + padded[:-2, 1:-1] + padded[1:-1, :-2] - 2 * h
    misfit = trust * (measurement.values[channel] - h)
    signed = [
        each / unit for each in (1.5 * down, 1.5 * across, 2 * curvature, h - soft, soft - blur(soft, 3), 3 * misfit)
    ]
    distance = np.minimum(measurement.distance, 8) / 2 - 0.5
    unsigned = [2 * trust - 0.5, np.log(unit / contrast) + 2, noise / 2 / unit, distance]
    return np.stack(signed + unsigned, axis=-1, dtype="f4").clip(-12, 12), unit
