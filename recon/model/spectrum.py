"""The periodogram of scattered samples."""

from dataclasses import replace

import numpy as np

from recon.common import Array
from recon.model.filters import blur, box_mean
from recon.model.measurement import Measurement

# The first four values are empirical.
SMOOTHING = 0.8  # The periodogram is averaged over this many frequency cells.
MIN_PEAK_SHARE = 0.12  # An image counts as a lattice if this fraction of its variance lies in sharp peaks.
MAX_WAVELENGTH = 10  # Waves count up to this many spacings of the samples, since any prior can follow a longer one.
MAX_WAVES = 40  # At most this many sinusoids are subtracted, which is enough for a lattice and its harmonics.
SAMPLES_PER_WAVE = 18  # A sinusoid has six parameters, and all together may take a third of the degrees of freedom.
PEAK_NATS = 3.0  # The highest of N cells of noise exceeds (ln N + this) times their mean in one image of twenty.


def detrend(measurement: Measurement, channel: int) -> tuple[Array, Array]:
    """Return the mean over a few hundred samples around each pixel, and the samples less that mean."""
    known, values = measurement.known.astype("f4"), measurement.values[channel]
    size = 2 * round(8 / np.sqrt(known.mean())) + 1
    total, count = (box_mean(box_mean(each, size), size) for each in (values, known))
    trend = (total + 1e-4 * values.sum() / known.sum() * known.mean()) / (count + 1e-4 * known.mean())
    return trend, (values - trend) * known


def periodogram(image: Array, shape: tuple[int, ...]) -> Array:
    power = np.abs(np.fft.rfft2(image, shape)) ** 2 / image.size
    return blur(power, SMOOTHING, ("wrap", "reflect"), truncate=4)


def _is_peaked(samples: Array, density: float) -> bool:
    """Whether a good part of the variance lies at frequencies that stand far above their surroundings."""
    power = periodogram(samples, samples.shape)
    around = np.exp(box_mean(np.log(power + 1e-20), 15, ("wrap", "reflect")))
    frequency = np.hypot(np.fft.fftfreq(len(samples))[:, None], np.fft.rfftfreq(samples.shape[1]))
    short = frequency >= np.sqrt(density) / MAX_WAVELENGTH
    in_peaks = np.mean(np.maximum(power - 4 * around, 0) * short) / density
    return bool(in_peaks > MIN_PEAK_SHARE * power.mean())


def has_peaks(measurement: Measurement) -> bool:
    """Whether the image is a lattice.

    Samples on regular lines or a grid cannot tell: any image gets peaks from them, which validation confirms.
    """
    known, density = measurement.known, float(measurement.known.mean())
    if min(measurement.shape) < 32 or not density or not _is_peaked(detrend(measurement, 0)[1], density):
        return False
    return not _is_peaked(known - density, density)


def without_waves(measurement: Measurement) -> Measurement:
    """Subtract the sinusoids that stand out of the periodogram, the strongest first (matching pursuit).

    Each is fitted with an amplitude that varies linearly across the image, which absorbs an error in its frequency.
    The rest is scaled up for the degrees of freedom that the fits took, so that it has the samples' whole noise.
    """
    rows, columns = np.nonzero(measurement.known)
    if len(rows) < SAMPLES_PER_WAVE:
        return measurement
    (height, width), values = measurement.shape, measurement.values.copy()
    envelopes = np.column_stack([np.ones(len(rows)), rows / height - 0.5, columns / width - 0.5])
    for channel, plane in enumerate(values):
        trend, rest = detrend(measurement, channel)
        parameters = 0
        for _ in range(min(MAX_WAVES, len(rows) // SAMPLES_PER_WAVE)):
            power = np.abs(np.fft.rfft2(rest, (2 * height, 2 * width))) ** 2
            if power.max() <= (np.log(rest.size) + PEAK_NATS) * power.mean():
                break
            down, across = np.unravel_index(power.argmax(), power.shape)
            wave = np.exp(1j * np.pi * (down * rows / height + across * columns / width))[:, None]
            design = np.hstack([envelopes * wave.real, envelopes * wave.imag])
            rest[rows, columns] -= design @ np.linalg.lstsq(design, rest[rows, columns])[0]
            parameters += design.shape[1]
        plane[:] = trend * measurement.known + rest * np.sqrt(len(rows) / (len(rows) - parameters))
    return replace(measurement, values=values)
