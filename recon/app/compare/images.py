"""Comparing one image with its golden copy."""

import math
import numbers
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from recon.app import arrays, checks
from recon.app.compare import beside
from recon.app.compare.pair import Pair, Region, matched
from recon.common import Box, InputError
from recon.grids.boxes import covered
from recon.io import atomic, formats
from recon.io.disk import allocate
from recon.io.masks import Mask
from recon.io.raster import EVERYTHING, Limits, Raster, from_inks, in_colours, rows_like
from recon.options.kinds import REGIONS

SSIM_WINDOW = 7  # The side, in pixels, of scikit-image's window for structural similarity.
FAINTEST = 64  # The grey level of the least difference in a picture of differences, so that it shows.


@dataclass(frozen=True)
class Tolerance:
    """How far two images may differ. If nothing is given, their values must be equal."""

    atol: float | None = None
    min_psnr: float | None = None
    min_ssim: float | None = None
    max_differing: int | None = None
    strict: bool = False

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if value is not None and not (isinstance(value, numbers.Real) and float(value) >= 0):
                raise InputError(f"`{name}` is a number of 0 or more, not {value!r}.")

    @property
    def allowed(self) -> float:
        """The difference past which a pixel counts."""
        by_score = self.max_differing is None and (self.min_psnr, self.min_ssim) != (None, None)
        return self.atol if self.atol is not None else math.inf if by_score else 0.0


@dataclass(frozen=True)
class Comparison:
    """How two images differ. `differing` counts values. `psnr` is None if all are equal, and `ssim` unless asked."""

    first: str
    second: str
    faults: list[str]
    differing: int | None = None
    largest: float | None = None
    psnr: float | None = None
    ssim: float | None = None
    warnings: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        """Whether the two agree within the tolerance."""
        return not self.faults


def _ssim(pair: Pair, peak: float) -> float:
    """The mean structural similarity of the values that both images have. Holes are set to one level in both."""
    from skimage.metrics import structural_similarity

    total, count = 0.0, 0
    for page in range(len(pair.golden.pages)):
        data = pair.apart(page, EVERYTHING)[1]
        a, b = (each.pages[page][EVERYTHING].astype("f8") / peak for each in (pair.result, pair.golden))
        level = b[data].mean() if data.any() else 0
        padding = [(0, max(SSIM_WINDOW - side, 0)) for side in a.shape[:2]] + [(0, 0)]  # The window must fit.
        a, b = (np.pad(np.where(data, each, level), padding, "edge") for each in (a, b))
        with np.errstate(over="ignore", invalid="ignore"):
            scores = structural_similarity(a, b, data_range=1, channel_axis=2, full=True)[1]
        inner = (slice(SSIM_WINDOW // 2, -(SSIM_WINDOW // 2)),) * 2
        counted = np.pad(data, padding, "edge")[inner]
        total, count = total + float(scores[inner][counted].sum()), count + int(counted.sum())
    return total / count if count else 1.0


def _write_difference(path: Path, pair: Pair, largest: float) -> None:
    """Write the differences exactly if the format holds floats; else the worst of each pixel, as a grey picture."""
    first = pair.result
    exact, shape = formats.for_output(path).holds(np.dtype("f4")), first.pages[0].shape
    pages = allocate((len(first.pages), *shape) if exact else (1, *shape[:2], 1), "f4" if exact else "u1", Limits())
    for index, window in pair.windows():
        apart = pair.apart(index, window)[0]
        if exact:
            pages[index][window] = apart
        else:
            worst = apart.max(2, keepdims=True)
            grey = (worst > 0) * (FAINTEST + (255 - FAINTEST) * np.minimum(worst / (largest or 1), 1))
            pages[0][window] = np.maximum(pages[0][window], grey)
    formats.write(path, Raster(pages, stack=first.stack if exact else ()))


def _opened(name: str, image: "ArrayLike | Path") -> Raster:
    if isinstance(image, Path):
        return formats.read(image, indexed=True, inks=True)
    masked = arrays.masked(name, image)
    return Raster([masked.pixels], invalid=None if masked.mask is None else [masked.mask])


def _region(given: Any, golden: Raster, name: str) -> Region:
    """Lay a box, a mask file or an array of flags on the golden image."""
    size = golden.pages[0].shape[0], golden.pages[0].shape[1]
    if isinstance(given, Path):
        return Mask(given, False, golden, Path(name), Limits()).marks
    marks = covered([given], size, "--ignore") if isinstance(given, Box) else arrays.numeric("ignored region", given)
    if marks.shape != size:
        raise InputError(f"A mask in `ignore` has shape {marks.shape}, but the images have {size}.")
    return lambda _, window: np.asarray(marks[window] != 0)


def _ignored(ignore: Sequence[Any], golden: Raster, name: str, in_folder: bool) -> list[Region]:
    """Return the regions to ignore. A folder's images may have any size, so there a box need not touch each."""
    regions = []
    for each in ignore:
        try:
            regions.append(_region(each, golden, name))
        except InputError:
            if not (in_folder and isinstance(each, Box)):
                raise
    return regions


def _as_path(given: Any) -> Any:
    return Path(given) if isinstance(given, str | os.PathLike) else given


def compare(
    result: "ArrayLike | str | Path",
    golden: "ArrayLike | str | Path",
    *,
    atol: float | None = None,
    min_psnr: float | None = None,
    min_ssim: float | None = None,
    max_differing: int | None = None,
    strict: bool = False,
    ignore: "ArrayLike | str | Path | Sequence[ArrayLike | str | Path] | None" = None,
    diff: str | Path | None = None,
) -> Comparison:
    """Compare two arrays or files, as `recon compare` does. The answer is true if they agree.

    `ignore` is a box (x, y, width, height), a mask as an array or a file, or a list of those.
    """
    tolerance = Tolerance(atol, min_psnr, min_ssim, max_differing, strict)
    try:
        regions = [] if ignore is None else list(map(_as_path, REGIONS.check(ignore)))
    except (ValueError, TypeError) as error:
        raise InputError(f"`ignore` takes {REGIONS.rule}, or a list of them; not {ignore!r}.") from error
    path = None if diff is None else checks.path("diff", diff)
    return compare_pair(_as_path(result), _as_path(golden), tolerance, regions, path)


def compare_pair(
    result: "ArrayLike | Path",
    golden: "ArrayLike | Path",
    tolerance: Tolerance,
    ignore: Sequence[Any],
    diff: Path | None,
    in_folder: bool = False,
) -> Comparison:
    """Compare two images, and any further ones that both files hold."""
    with checks.on_files():
        read = [formats.split(each)[0] for each in (result, golden, *ignore) if isinstance(each, Path)]
        if diff and atomic.real(diff) in map(atomic.real, read):
            raise InputError(f"--diff {diff} would be written over one of the images. Put it elsewhere.")
        names = [
            str(each) if isinstance(each, Path) else role for each, role in ((result, "result"), (golden, "golden"))
        ]
        first, second = _opened("result", result), _opened("golden", golden)
        is_bare = [not isinstance(each, Path) or formats.suffix(each) == ".npy" for each in (result, golden)]
        first, second = _coded_alike(first, second, is_bare)
        pair = Pair(*matched(first, second, is_bare))
        if not _have_one_shape(pair.result, pair.golden):
            return Comparison(names[0], names[1], [f"the shapes differ: {first.shape} and {second.shape}"])
        pair = replace(pair, ignored=_ignored(ignore, second, names[1], in_folder))
        if not any(pair.counted(*each).any() for each in pair.windows()):
            raise InputError(f"--ignore covers all of {names[1]}, so nothing is left to compare.")
        found = _by_values(names[0], names[1], pair, tolerance)
        if diff:
            _write_difference(diff, pair, found.largest or 0)
        if not (isinstance(result, Path) and isinstance(golden, Path)):
            return found
        faults, warnings = beside.differences(result, golden, first, second)
        for own, theirs in beside.further_images(result, golden, first, second):
            further = compare_pair(own, theirs, tolerance, ignore, None, in_folder=True)
            faults += [f"in {own.name}, {each}" for each in further.faults]
        faults, warnings = (faults + warnings, []) if tolerance.strict else (faults, warnings)
        return replace(found, faults=found.faults + faults, warnings=tuple(warnings))


def _coded_alike(first: Raster, second: Raster, is_bare: Sequence[bool]) -> tuple[Raster, Raster]:
    """Turn classes and inks into colours unless both have them, and let the rows run the same way."""
    if not (first.metadata.georeferencing and second.metadata.georeferencing):  # Maps keep their classes.
        first, second = in_colours(first), in_colours(second)
    if not all(each.metadata.inks or (bare and each.channels >= 4) for each, bare in zip((first, second), is_bare)):
        first, second = from_inks(first), from_inks(second)
    return rows_like(first, second), second


def _have_one_shape(first: Raster, second: Raster) -> bool:
    """Whether the pages match. Many formats number theirs along one axis, which goes with any axes of the other."""
    stacks = [[length for length in each.stack if length > 1] for each in (first, second)]
    axes_agree = stacks[0] == stacks[1] or min(map(len, stacks)) < 2
    return axes_agree and (len(first.pages), first.pages[0].shape) == (len(second.pages), second.pages[0].shape)


def _by_values(name: str, other: str, pair: Pair, tolerance: Tolerance) -> Comparison:
    differing = beyond = holes = count = 0
    largest = squares = 0.0
    peak, least_psnr, least_ssim = pair.peak(), tolerance.min_psnr, tolerance.min_ssim
    for page, window in pair.windows():
        apart, data = pair.apart(page, window)
        count += int(data.sum())
        finite = np.where(np.isfinite(apart), apart, 0)
        differing, holes = differing + int(np.count_nonzero(apart)), holes + int(np.isinf(apart).sum())
        beyond += int(np.count_nonzero(finite.max(2) > tolerance.allowed))
        with np.errstate(over="ignore"):
            largest, squares = max(largest, float(finite.max())), squares + float(np.sum((finite / peak) ** 2))
    psnr = 10 * (math.log10(count) - math.log10(squares)) if 0 < squares < math.inf else None
    ssim = None if least_ssim is None else _ssim(pair, peak)
    faults = [f"{holes} values are missing in only one image"] if holes else []
    if beyond > (tolerance.max_differing or 0):
        faults.append(f"{beyond} pixels differ by more than {tolerance.allowed:g}, by up to {largest:.6g}")
    if least_psnr is not None and squares and (reached := -math.inf if psnr is None else psnr) < least_psnr:
        faults.append(f"the PSNR is {reached:.2f} dB, under {least_psnr:g}")
    if ssim is not None and least_ssim is not None and not ssim >= least_ssim:  # NaN fails too.
        faults.append(f"the SSIM is {ssim:.4f}, under {least_ssim:g}")
    return Comparison(name, other, faults, differing, largest, psnr, ssim)
