"""From an image's bands to its measurement: the noise is measured, and the outliers are judged, here and once."""

import functools

import numpy as np

from recon.common import Array, Window
from recon.grids import windows
from recon.model.bands import Bands
from recon.model.measurement import Measurement
from recon.model.source import Source
from recon.native import threads
from recon.native.mapper import Mapper
from recon.selection import noise, outliers
from recon.selection.sample import Sample

PIECE_PIXELS = 2**20  # Outliers are judged in pieces of this many pixels.
MAX_NOISE = 1e3  # More noise than this many of the image's deviations changes nothing, and would overflow.


def _suspects(piece: tuple[Measurement, Window], share: float) -> Array:
    """Return the suspected outliers in the piece's core."""
    measurement, (rows, columns) = piece
    with threads.using(None):
        found = outliers.suspects(measurement, share)
    inside = (found["row"] >= rows.start) & (found["row"] < rows.stop)
    return np.asarray(found[inside & (found["column"] >= columns.start) & (found["column"] < columns.stop)])


def measure(bands: Bands, sample: Sample, deviation: float | None, robust: bool, mapper: Mapper) -> Source:
    """`deviation` is the noise in the data's units, if it is known. With `robust`, outliers are discounted."""
    found = noise.measure(
        sample.read(bands.read), None if deviation is None else min(deviation / bands.scale, MAX_NOISE), robust
    )
    if not robust:
        return Source(bands, found)
    cores = windows.cut(bands.shape, PIECE_PIXELS, windows.STEP)
    pieces = ((found.added_to(bands.read(windows.widened(core, windows.STEP, bands.shape))), core) for core in cores)
    suspects = mapper(functools.partial(_suspects, share=found.outliers), pieces, len(cores), 1)
    return Source(bands, found, suspects=np.concatenate(list(suspects)))
