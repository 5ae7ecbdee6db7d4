"""Making a sparse, noisy input from a whole image."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from recon.common import Box, InputError
from recon.grids.boxes import covered
from recon.grids.casting import convert
from recon.io import formats
from recon.io.holes import Marking, find_holes
from recon.io.inputs import is_table
from recon.io.points import write_points
from recon.io.raster import EVERYTHING, Limits

LIMITS = Limits(pixels=10**8)  # The whole image is held in memory.


def degrade(source: Path, output: Path, keep: float, noise: float, holes: list[Box], seed: int) -> float:
    """Return the share of pixels kept. Holes become NaN in floats, transparency in pictures, and no row in a table."""
    given = find_holes(source, formats.read(source, LIMITS), Marking(), LIMITS)
    raster, rng = given.raster, np.random.default_rng(seed)
    chosen = None if is_table(output) else formats.for_output(output)
    colours = raster.channels - raster.alpha
    hidden = covered(holes, given.images[0].shape, "The hole")[EVERYTHING] if holes else np.False_
    floats = chosen is None or chosen.name in ("NPY", "FITS") or raster.dtype.kind != "u" or colours not in (1, 3)
    if chosen and not (chosen.holds(np.dtype("f4")) if floats else colours + 1 in chosen.channels):
        raise InputError(
            f"{output}: {chosen.name} cannot mark holes in {raster.dtype} pixels. Write a TIFF, NPY or CSV file."
        )
    pages, knowns = [], []
    for masked in given.images:
        pixels, missing = (each[..., :colours] for each in masked.read(EVERYTHING))
        known = (rng.random(masked.shape) < keep) & ~hidden & ~missing.any(2)
        noisy = pixels + noise * rng.standard_normal(pixels.shape) if noise else pixels
        if floats:
            pages.append(np.where(known[..., None], noisy, np.nan).astype(np.result_type(raster.dtype, "f4")))
        else:
            opaque = np.full(known.shape, np.iinfo(raster.dtype).max, raster.dtype)
            pages.append(np.dstack([convert(noisy, raster.dtype)[0], opaque]) * known[..., None])
        knowns.append(known)
    if chosen:
        metadata = replace(raster.metadata, nodata=None, masked=False)
        formats.write(output, replace(raster, pages=pages, alpha=not floats, metadata=metadata, invalid=None))
    elif len(pages) > 1:
        raise InputError(f"{output}: a table cannot hold a stack of {len(pages)} pages.")
    else:
        write_points(output, pages[0], knowns[0])
    return float(np.mean(knowns))
