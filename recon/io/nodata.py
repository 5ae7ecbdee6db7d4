"""Values that mean "missing": those that the user names, and those that look as if they should have been named."""

import itertools
import math
from typing import Any

import numpy as np

from recon.common import SEED, Array, Message, strips, warning
from recon.grids.casting import Storage
from recon.grids.masked import MaskedImage
from recon.io.raster import Raster

# Values past this share of the largest float all count as it: writers round it, and not alike in tag and pixels.
EXTREME = 1 - 1e-5
MIN_GUESSED_SHARE = 0.002  # A value is suggested for --nodata only if this share of the pixels have it.
GUESSED_PIXELS = 2**16  # The guess looks at about so many pixels, of which that share is still over a hundred,
GUESSED_PAGES = 16  # on at most so many pages.
FILLER_LEAD = 3  # A filler is at least this many times as common as any other value; a histogram's own peak is not.
# Files commonly mark their holes with these values.
MARKERS = (-99, -999, -9999, -99999, -999999, -32767, -32768, 9999, 99999, 32767, 65535, -(2**31), 2**31 - 1, 2**32 - 1)
OTHER_WAYS = " Or give a box with --hole, seek dust with --find-damage, or use --denoise."

Nodata = tuple[tuple[float, ...], ...]  # Each entry is one value, or one for each colour channel.


def equal_to(pixels: Array, values: tuple[float, ...], together: bool) -> Array:
    """Mark the pixels that have these values, compared in their own type. With `together`, all channels must."""
    if pixels.dtype.kind == "f":
        with np.errstate(over="ignore"):
            hit = pixels == np.array(values, "f8").astype(pixels.dtype)
        if abs(values[0]) > EXTREME * float(np.finfo(pixels.dtype).max):
            hit = np.sign(values[0]) * pixels > EXTREME * float(np.finfo(pixels.dtype).max)
    else:  # Python's own integers compare exactly, even past 2⁵³.
        exact = itertools.cycle(int(each) if float(each).is_integer() else each for each in values)
        hit = np.dstack([plane == each for plane, each in zip(np.moveaxis(pixels, 2, 0), exact)])
    return np.asarray(hit.all(2, keepdims=True) if together else hit)


def is_picture(dtype: "np.dtype[np.generic]", colours: int) -> bool:
    """Whether this is a colour picture, where a nodata value names a colour: 0 is black, and leaves red alone."""
    return dtype.kind == "u" and colours == 3


def storage(dtype: "np.dtype[np.generic]", bounds: tuple[float, float] | None, nodata: Nodata, colours: int) -> Storage:
    """Return a `Storage` that avoids `nodata`. With several `colours`, a single value names a whole colour."""
    single = tuple(each[0] for each in nodata if len(each) == 1 and colours <= 1)
    whole = tuple(each * (colours if len(each) == 1 else 1) for each in nodata if len(each) > 1 or colours > 1)
    return Storage(dtype, bounds or (-np.inf, np.inf), single, whole)


def unmarked(image: MaskedImage) -> list[Message]:
    """Warn of each usual marker that is not masked, and lies far from all other values in the first strip."""
    pixels, missing = image.read(next(strips(image.pixels.shape)))
    known = pixels[~missing] if pixels.dtype.itemsize > 1 else np.zeros(0)
    warnings = []
    for end in {known.min().item(), known.max().item()} & set(MARKERS) if known.size else ():
        others = known[known != end].astype("f8")
        if others.size > 1 and np.abs(others - end).min() > 2 * np.ptp(others) > 0:
            warnings.append(
                warning(f"{end:.0f} lies far from all other values. If it marks holes, add --nodata {end:.0f}.")
            )
    return warnings


def _sample(raster: Raster) -> Array:
    """Return about `GUESSED_PIXELS` pixels (count, colours) from all over the raster, at random to miss no lattice."""
    rng, (height, width, _) = np.random.default_rng(SEED), raster.pages[0].shape
    pages = raster.pages[:: len(raster.pages) // GUESSED_PAGES + 1]
    share = GUESSED_PIXELS / (len(pages) * height * width)
    blocks = (page[window].reshape(-1, raster.channels) for page in pages for window in strips(page.shape))
    chosen = [
        each if share >= 1 else each[rng.integers(len(each), size=math.ceil(share * len(each)))] for each in blocks
    ]
    return np.concatenate(chosen)[:, : raster.channels - raster.alpha]


def _filler(pixels: Array) -> list[tuple[Any, ...]]:
    """Return the commonest of the `pixels` (count, colours), if it is far commoner than any other."""
    values, counts = np.unique(pixels, axis=0, return_counts=True)
    second, first = np.sort(np.append(counts, 1))[-2:]
    return [tuple(values[counts.argmax()])] if first >= FILLER_LEAD * second else []


def _spelt(values: tuple[Any, ...]) -> str:
    """Spell a value for --nodata. NumPy prints the fewest digits that give the same number of its type."""
    values = values[:1] if len(set(values)) == 1 else values
    return ",".join(str(int(each) if isinstance(each, np.bool_) else each) for each in values)


def guess_nodata(raster: Raster) -> str:
    """Give advice for an image with nothing marked: suggest an extreme, a pure colour or a filler, if one is common."""
    page = raster.pages[0]
    if raster.alpha and any(np.ptp(page[window][..., -1].astype("f8")) for window in strips(page.shape)):
        return (
            "; its alpha is only partly erased, and a pixel counts as a hole if it is under half opaque. "
            "Erase the holes fully, or mark them with --mask."
        )
    pixels = _sample(raster)
    suspects: list[tuple[Any, ...]] = [(each,) for each in (pixels.dtype.type(0), pixels.min(), pixels.max())]
    if is_picture(pixels.dtype, pixels.shape[1]):
        suspects += itertools.product((0, np.iinfo(pixels.dtype).max), repeat=3)
    shares = {_spelt(each): np.all(pixels == np.array(each), axis=1).mean() for each in suspects + _filler(pixels)}
    value, share = max(shares.items(), key=lambda item: item[1])
    if share < MIN_GUESSED_SHARE:
        return ". Mark the holes with --mask or --nodata." + OTHER_WAYS
    decimals = 0 if share >= 0.02 else 1
    return f"; {share:.{decimals}%} of its pixels are {value}. Try --nodata {value}.{OTHER_WAYS}"
