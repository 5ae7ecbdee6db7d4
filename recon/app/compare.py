"""Comparing images with their golden copies, whatever their formats and types."""

import itertools
import math
import numbers
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from recon.app import arrays, checks
from recon.common import Array, InputError, Window, strips
from recon.io import atomic, formats
from recon.io.disk import allocate
from recon.io.holes import own_holes
from recon.io.raster import EVERYTHING, Limits, Raster, in_colours, placed_apart, rows_like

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


def _peak(golden: Raster) -> float:
    """The peak for PSNR: 255 for 8 bits, else the range of the data, as few deeper images use all of their type's."""
    if golden.dtype == "u1":
        return 255.0
    colours, ends = golden.channels - golden.alpha, list[float]()
    for page, window in itertools.product(range(len(golden.pages)), strips(golden.pages[0].shape)):
        data = golden.pages[page][window][..., :colours][~own_holes(golden, page, window)[..., :colours]]
        ends += [float(data.min()), float(data.max())] if data.size else []
    return max(ends, default=0) - min(ends, default=0) or 1.0


def _apart(first: Raster, second: Raster, page: int, window: Window) -> tuple[Array, Array]:
    """Return |a − b|, and where both have data. It is 0 where both have a hole, and infinite where only one has."""
    a, b = first.pages[page][window], second.pages[page][window]
    with np.errstate(invalid="ignore", over="ignore"):
        if a.dtype == b.dtype and a.dtype.kind in "iu":  # This way is exact, even past 2⁵³.
            apart = (np.maximum(a, b) - np.minimum(a, b)).view(f"u{a.itemsize}").astype("f8")
        else:
            apart = np.abs(a.astype("f8") - b.astype("f8"))
    own, theirs = own_holes(first, page, window), own_holes(second, page, window)
    return np.where(own != theirs, np.inf, np.where(own, 0, apart)), ~own & ~theirs


def _calibration(raster: Raster) -> list[tuple[float, ...]]:
    """The scale and the offset of each page's bands."""
    units = map(raster.units, range(len(raster.pages)))
    return [pair[:2] for each in units for pair in np.broadcast(each.scales, each.offsets, np.zeros(raster.channels))]


def _ssim(first: Raster, second: Raster, peak: float) -> float:
    """The mean structural similarity of the values that both images have. Holes are set to one level in both."""
    from skimage.metrics import structural_similarity

    total, count = 0.0, 0
    for page in range(len(first.pages)):
        data = _apart(first, second, page, EVERYTHING)[1]
        a, b = (each.pages[page][EVERYTHING].astype("f8") for each in (first, second))
        level = b[data].mean() if data.any() else 0
        padding = [(0, max(SSIM_WINDOW - side, 0)) for side in a.shape[:2]] + [(0, 0)]  # The window must fit.
        a, b = (np.pad(np.where(data, each, level), padding, "edge") for each in (a, b))
        scores = structural_similarity(a, b, data_range=peak, channel_axis=2, full=True)[1]
        inner = (slice(SSIM_WINDOW // 2, -(SSIM_WINDOW // 2)),) * 2
        counted = np.pad(data, padding, "edge")[inner]
        total, count = total + float(scores[inner][counted].sum()), count + int(counted.sum())
    return total / count if count else 1.0


def _write_difference(path: Path, first: Raster, second: Raster, largest: float) -> None:
    """Write the differences exactly if the format holds floats; else the worst of each pixel, as a grey picture."""
    exact, shape = formats.for_output(path).holds(np.dtype("f4")), first.pages[0].shape
    pages = allocate((len(first.pages), *shape) if exact else (1, *shape[:2], 1), "f4" if exact else "u1", Limits())
    for index in range(len(first.pages)):
        for window in strips(shape):
            apart = _apart(first, second, index, window)[0]
            if exact:
                pages[index][window] = apart
            else:
                worst = apart.max(2, keepdims=True)
                grey = (worst > 0) * (FAINTEST + (255 - FAINTEST) * np.minimum(worst / (largest or 1), 1))
                pages[0][window] = np.maximum(pages[0][window], grey)
    formats.write(path, Raster(pages, stack=first.stack if exact else ()))


def _opened(name: str, image: "ArrayLike | str | Path") -> tuple[str, Raster]:
    if isinstance(image, str | os.PathLike):
        return str(image), formats.read(checks.path(name, image), indexed=True)
    masked = arrays.masked(name, image)
    return name, Raster([masked.pixels], invalid=None if masked.mask is None else [masked.mask])


def compare(
    result: "ArrayLike | str | Path",
    golden: "ArrayLike | str | Path",
    *,
    atol: float | None = None,
    min_psnr: float | None = None,
    min_ssim: float | None = None,
    max_differing: int | None = None,
    strict: bool = False,
    diff: str | Path | None = None,
) -> Comparison:
    """Compare two arrays or files, as `recon compare` does. The answer is true if they agree."""
    tolerance = Tolerance(atol, min_psnr, min_ssim, max_differing, strict)
    with checks.on_files():
        (name, first), (other, second) = _opened("result", result), _opened("golden", golden)
        if not (first.metadata.georeferencing and second.metadata.georeferencing):  # Maps keep their classes.
            first, second = in_colours(first), in_colours(second)
        first = rows_like(first, second)
        path = None if diff is None else checks.path("diff", diff)
        if path and atomic.real(path) in (atomic.real(formats.split(Path(each))[0]) for each in (name, other)):
            raise InputError(f"--diff {path} would be written over one of the images. Put it elsewhere.")
        found = _compared(name, other, first, second, tolerance)
        if path and found.largest is not None:
            _write_difference(path, first, second, found.largest)
        return found


def _compared(name: str, other: str, first: Raster, second: Raster, tolerance: Tolerance) -> Comparison:
    if (len(first.pages), first.pages[0].shape) != (len(second.pages), second.pages[0].shape):
        return Comparison(name, other, [f"the shapes differ: {first.shape} and {second.shape}"])
    differing = beyond = holes = count = 0
    largest = squares = 0.0
    for page, window in itertools.product(range(len(first.pages)), strips(first.pages[0].shape)):
        apart, data = _apart(first, second, page, window)
        count += int(data.sum())
        finite = np.where(np.isfinite(apart), apart, 0)
        differing, holes = differing + int(np.count_nonzero(apart)), holes + int(np.isinf(apart).sum())
        beyond += int(np.count_nonzero(finite.max(2) > tolerance.allowed))
        with np.errstate(over="ignore"):
            largest, squares = max(largest, float(finite.max())), squares + float(np.sum(finite**2))
    peak, least_psnr, least_ssim = _peak(second), tolerance.min_psnr, tolerance.min_ssim
    psnr = 20 * math.log10(peak) - 10 * math.log10(squares / count) if 0 < squares < math.inf else None
    ssim = None if least_ssim is None else _ssim(first, second, peak)
    files = name != "result" and other != "golden"
    faults, warnings = list[str](), list[str]()
    if holes:
        faults.append(f"{holes} values are missing in only one image")
    if files and placed_apart(first, second):
        (faults if tolerance.strict else warnings).append("the georeferencing differs")
    if files and not np.allclose(_calibration(first), _calibration(second), 1e-6, 0):
        faults.append("the scale or the offset of the values differs")
    if beyond > (tolerance.max_differing or 0):
        faults.append(f"{beyond} pixels differ by more than {tolerance.allowed:g}, by up to {largest:.6g}")
    if least_psnr is not None and squares and (psnr or -math.inf) < least_psnr:
        faults.append(f"the PSNR is {psnr or -math.inf:.2f} dB, under {least_psnr:g}")
    if ssim is not None and least_ssim is not None and ssim < least_ssim:
        faults.append(f"the SSIM is {ssim:.4f}, under {least_ssim:g}")
    return Comparison(name, other, faults, differing, largest, psnr, ssim, tuple(warnings))


def compare_folders(folder: Path, golden: Path, diffs: Path | None, **tolerance: Any) -> list[Comparison]:
    """Compare the images that have the same path below both folders. Each pair that fails gets a picture in `diffs`."""
    own, theirs = (
        {each.relative_to(root) for each in root.rglob("*") if formats.is_image(each)} for root in (folder, golden)
    )
    if not own | theirs:
        raise InputError(f"Neither {folder} nor {golden} holds an image.")
    found = []
    for name in sorted(own | theirs):
        pair = folder / name, golden / name
        if name in own and name in theirs:
            comparison = compare(*pair, **tolerance)
        else:
            fault = f"it is missing from {golden if name in own else folder}"
            comparison = Comparison(str(pair[0]), str(pair[1]), [fault])
        if diffs and not comparison and comparison.differing:
            compare(*pair, diff=diffs / f"{name}.diff.png")
        elif diffs:
            (diffs / f"{name}.diff.png").unlink(missing_ok=True)
        found.append(comparison)
    return found
