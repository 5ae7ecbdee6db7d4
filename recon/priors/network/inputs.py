"""What the network sees. All is in units of the local contrast, so that it serves any range of values."""

import numpy as np

from recon.common import Array
from recon.model.filters import blur
from recon.model.measurement import Measurement

SIGNED = 6  # the first planes change sign with the image
FLAT = 0.03  # the least local contrast, in units of the channel's


def inputs(measurement: Measurement, channel: int, h: Array) -> tuple[Array, Array]:
    """(height, width, 10), and the local contrast. `h` is that channel of the image so far."""
    h, contrast, noise = h.astype("f4"), float(measurement.contrast[channel]), float(measurement.noise[channel])
    soft, rimmed = blur(h, 2), np.pad(h, 1, "edge")
    unit = np.sqrt(blur((h - soft) ** 2, 3) + np.float32((FLAT * contrast) ** 2 + (noise / 4) ** 2))
    precision = measurement.weight * unit**2
    trust = precision / (precision + np.float32(noise**2 + (FLAT * contrast / 4) ** 2))
    down, across = rimmed[2:, 1:-1] - h, rimmed[1:-1, 2:] - h
    bend = down + across + rimmed[:-2, 1:-1] + rimmed[1:-1, :-2] - 2 * h
    misfit = trust * (measurement.values[channel] - h)
    signed = [each / unit for each in (1.5 * down, 1.5 * across, 2 * bend, h - soft, soft - blur(soft, 3), 3 * misfit)]
    distance = np.minimum(measurement.distance, 8) / 2 - 0.5
    others = [2 * trust - 0.5, np.log(unit / contrast) + 2, noise / 2 / unit, distance]
    return np.stack(signed + others, axis=-1, dtype="f4").clip(-12, 12), unit
