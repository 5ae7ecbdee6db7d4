"""From an image's bands to its measurement: the noise is measured, and the outliers are judged, here and once."""

import functools

import numpy as np

from recon.common import Array, Window
from recon.grids import windows
from recon.model.bands import Bands
from recon.model.measurement import Measurement
from recon.model.sample import Sample
from recon.model.source import Source
from recon.model.spectrum import has_peaks, without_waves
from recon.native import threads
from recon.native.mapper import Mapper
from recon.selection import noise, outliers

PIECE_PIXELS = 2**20  # Outliers are judged in pieces of this many pixels, which bounds the memory.
MAX_NOISE = 1e3  # More noise than this many of the image's deviations changes nothing, and would overflow.


def _suspects(piece: tuple[Measurement, Window], fraction: float) -> Array:
    """Return the suspected outliers in the piece's core."""
    measurement, (rows, columns) = piece
    with threads.using(None):
        found = outliers.suspects(measurement, fraction)
    inside = (found["row"] >= rows.start) & (found["row"] < rows.stop)
    return np.asarray(found[inside & (found["column"] >= columns.start) & (found["column"] < columns.stop)])


def measure(
    bands: Bands, sample: Sample, deviation: float | None, robust: bool, mapper: Mapper, keep_rare: bool = False
) -> Source:
    """Measure the noise, unless its `deviation` is given in the data's units. With `robust`, look for outliers.

    Widespread outliers are discounted. So are rare ones, unless `keep_rare` is set: they may be a storm or a mast.
    """
    measurement = sample.read(bands.read)
    given = None if deviation is None else np.full(len(bands.channels), min(deviation / bands.scale, MAX_NOISE))
    if (given is None or robust) and has_peaks(measurement):
        # The patch mixture knows photographs, so it would take a fine lattice for noise or outliers.
        rest = noise.measure(sample.read(lambda window: without_waves(bands.read(window))), given, robust=False)
        most = [noise.ceiling(measurement, channel) for channel in range(len(bands.channels))]
        found = noise.measure(measurement, np.minimum(rest.deviation, most) if given is None else given, robust=False)
    else:
        found = noise.measure(measurement, given, robust)
    if not robust:
        return Source(bands, found)
    cores = windows.cut(bands.shape, PIECE_PIXELS, windows.STEP)
    pieces = ((found.added_to(bands.read(windows.widened(core, windows.STEP, bands.shape))), core) for core in cores)
    suspects = np.concatenate(
        list(mapper(functools.partial(_suspects, fraction=found.outliers), pieces, len(cores), 1))
    )
    if keep_rare and found.outliers < outliers.WIDESPREAD:
        strays = suspects[suspects["probability"] > 0.5]
        return Source(bands, found, extremes=np.column_stack([strays["row"], strays["column"]]))
    return Source(bands, found, suspects=suspects)
