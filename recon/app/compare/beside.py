"""What two files hold beside the values that were read from them, and how that differs."""

import filecmp
from dataclasses import replace
from pathlib import Path

import numpy as np

from recon.common import strips
from recon.io import formats
from recon.io.raster import Raster, placed_apart

# Readers name so the pictures in a file that they do not decode.
UNREAD = ("later pictures", "later frames", "further pictures", "last unit")
GIF_TICK = 10  # GIF rounds a frame's duration to so many milliseconds.


def _calibration(raster: Raster, channels: int) -> list[tuple[float, ...]]:
    """The scale and the offset of each page's first `channels`."""
    units = map(raster.units, range(len(raster.pages)))
    bands = (np.broadcast(each.scales, each.offsets, np.zeros(raster.channels)) for each in units)
    return [pair[:2] for each in bands for pair in list(each)[:channels]]


def _lie_apart(first: Raster, second: Raster) -> bool:
    """Whether any page lies elsewhere than its counterpart."""
    pages = range(len(first.pages) if first.metadata.later or second.metadata.later else 1)
    return any(
        placed_apart(*(replace(each, metadata=each.metadata.of_page(page)) for each in (first, second)))
        for page in pages
    )


def _are_timed_apart(first: Raster, second: Raster) -> bool:
    """Whether the pages have other times or depths, where both files give them."""
    if first.metadata.animation or second.metadata.animation:
        return False
    shared = first.coordinates.keys() & second.coordinates.keys() if first.stack == second.stack else ()
    return any(not np.allclose(first.coordinates[axis], second.coordinates[axis], 1e-12, 0, True) for axis in shared)


def _play_apart(first: Raster, second: Raster) -> bool:
    """Whether two animations that both state their speed show some frame for another time."""
    own, theirs = (each.metadata.animation.durations if each.metadata.animation else () for each in (first, second))
    return any(own) and any(theirs) and bool(np.abs(np.subtract(own, theirs)).max() >= GIF_TICK)


def _are_coloured_apart(first: Raster, second: Raster) -> bool:
    """Whether a class that occurs has another colour in each map's palette."""
    own, theirs = first.metadata.palette, second.metadata.palette
    if own is None or theirs is None:
        return False
    changed = [index for index, (a, b) in enumerate(zip(own, theirs)) if np.any(a[:3] != b[:3])]
    return any(np.isin(page[window], changed).any() for page in second.pages for window in strips(page.shape))


def _extensions(path: Path, raster: Raster) -> list[Path]:
    """Name the images of a FITS file after its first, unless the path picks one."""
    if not raster.metadata.fits or formats.split(path)[1]:
        return []
    from astropy.io import fits

    with fits.open(path) as units:
        images = [index for index, unit in enumerate(units) if unit.is_image and len(unit.shape) >= 2]
    return [Path(f"{path}[{index}]") for index in images[1:]]


def further_images(result: Path, golden: Path, first: Raster, second: Raster) -> list[tuple[Path, Path]]:
    """Pair the images that both files hold after those that were read."""
    return list(zip(_extensions(result, first), _extensions(golden, second)))


def differences(result: Path, golden: Path, first: Raster, second: Raster) -> tuple[list[str], list[str]]:
    """Return the faults, and the differences that are only warnings by default. The rasters have as many pages."""
    channels = min(first.channels, second.channels)
    files = [formats.split(each) for each in (result, golden)]
    is_part = any(chosen for _, chosen in files)
    unread = [any(name.startswith(UNREAD) for name in each.metadata.lost) for each in (first, second)]
    may_differ = any(unread) and not is_part and not filecmp.cmp(files[0][0], files[1][0], shallow=False)
    uneven = not is_part and len(_extensions(result, first)) != len(_extensions(golden, second))
    # Between two formats, this may only mean that one cannot hold a phone's gain map or a FITS file's mask.
    alike = formats.BY_SUFFIX.get(formats.suffix(result)) == formats.BY_SUFFIX.get(formats.suffix(golden))
    further = {
        "one file holds more images than the other": uneven,
        "the bytes differ, and may do so in further pictures that recon does not read": may_differ,
    }
    faults = {
        "the scale or the offset of the values differs": not np.allclose(
            _calibration(first, channels), _calibration(second, channels), 1e-6, 0
        ),
        "the frames' durations differ": _play_apart(first, second),
        "the classes' colours differ": _are_coloured_apart(first, second),
    }
    warnings = {
        "the georeferencing differs": _lie_apart(first, second),
        "the times or depths of the pages differ": _are_timed_apart(first, second),
    }
    (faults if alike else warnings).update(further)
    return [text for text, found in faults.items() if found], [text for text, found in warnings.items() if found]
