"""Comparing images with their golden copies, whatever their formats and types."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from recon.common import Array, InputError, strips
from recon.io import formats
from recon.io.raster import EVERYTHING, Limits, Raster, allocate

SSIM_WINDOW = 7


@dataclass(frozen=True)
class Tolerance:
    """With none given, values must be equal."""

    atol: float | None = None
    min_psnr: float | None = None
    min_ssim: float | None = None


@dataclass(frozen=True)
class Comparison:
    """`psnr` is None where the values are equal, and `ssim` unless it was asked for."""

    first: str
    second: str
    faults: list[str]
    differing: int | None = None
    largest: float | None = None
    psnr: float | None = None
    ssim: float | None = None


def _peak(golden: Raster) -> float:
    """255 for 8 bits; else the golden image's range, as few deeper images use the whole of their type's."""
    if golden.dtype == "u1":
        return 255.0
    blocks = (page[window].astype("f8") for page in golden.pages for window in strips(page.shape))
    ends = [(finite.min(), finite.max()) for block in blocks if (finite := block[np.isfinite(block)]).size]
    return float(np.ptp(ends)) or 1.0 if ends else 1.0


def _difference(a: Array, b: Array) -> Array:
    """|a − b|; 0 where both are NaN or the same infinity, and infinite where only one is."""
    with np.errstate(invalid="ignore", over="ignore"):
        if a.dtype == b.dtype and a.dtype.kind in "iu":  # exact, even past 2⁵³
            return np.asarray((np.maximum(a, b) - np.minimum(a, b)).view(f"u{a.itemsize}"), "f8")
        apart = np.abs(a.astype("f8") - b.astype("f8"))
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.nan_to_num(apart, nan=np.inf, posinf=np.inf))


def _ssim(first: Raster, second: Raster, peak: float) -> float:
    from skimage.metrics import structural_similarity

    scores = []
    for pair in zip(first.pages, second.pages):
        a, b = (np.nan_to_num(page[EVERYTHING].astype("f8"), posinf=0, neginf=0) for page in pair)
        rim = [(0, max(SSIM_WINDOW - length, 0)) for length in a.shape[:2]] + [(0, 0)]
        scores.append(
            structural_similarity(np.pad(a, rim, "edge"), np.pad(b, rim, "edge"), data_range=peak, channel_axis=2)
        )
    return float(np.mean(scores))


def _write_difference(path: Path, first: Raster, second: Raster, largest: float) -> None:
    """Exact where the format holds floats; else the worst channel, stretched so that any difference shows."""
    exact, shape = formats.for_output(path).holds(np.dtype("f4")), first.pages[0].shape
    pages = allocate((len(first.pages), *shape) if exact else (1, *shape[:2], 1), "f4" if exact else "u1", Limits())
    for index, (a, b) in enumerate(zip(first.pages, second.pages)):
        for window in strips(shape):
            apart = _difference(a[window], b[window])
            if exact:
                pages[index][window] = apart
            else:
                worst = apart.max(2, keepdims=True)
                pages[0][window] = np.maximum(
                    pages[0][window], (worst > 0) * (64 + 191 * np.minimum(worst / (largest or 1), 1))
                )
    formats.write(path, Raster(pages, stack=first.stack if exact else ()))


def compare_files(
    path: Path, golden: Path, tolerance: Tolerance, diff: Path | None, always_diff: bool = True
) -> Comparison:
    first, second = formats.read(path), formats.read(golden)
    if (len(first.pages), first.pages[0].shape) != (len(second.pages), second.pages[0].shape):
        return Comparison(str(path), str(golden), [f"the shapes differ: {first.shape} and {second.shape}"])
    differing, holes, largest, squares = 0, 0, 0.0, 0.0
    for a, b in zip(first.pages, second.pages):
        for window in strips(a.shape):
            apart = _difference(a[window], b[window])
            finite = apart[np.isfinite(apart)]
            differing, holes = differing + int(np.count_nonzero(apart)), holes + apart.size - finite.size
            largest, squares = max(largest, float(finite.max(initial=0))), squares + float(np.sum(finite**2))
    peak = _peak(second)
    psnr = 10 * math.log10(peak**2 * math.prod(first.shape) / squares) if 0 < squares < math.inf else None
    ssim = None if tolerance.min_ssim is None else _ssim(first, second, peak)
    atol = 0 if tolerance == Tolerance() else tolerance.atol
    faults = [f"{holes} values are missing in only one image"] * bool(holes)
    if atol is not None and largest > atol:
        faults.append(f"{differing} values differ, by up to {largest:.6g}")
    if tolerance.min_psnr is not None and squares and (psnr or -math.inf) < tolerance.min_psnr:
        faults.append(f"the PSNR is {psnr or -math.inf:.2f} dB, under {tolerance.min_psnr:g}")
    if ssim is not None and tolerance.min_ssim is not None and ssim < tolerance.min_ssim:
        faults.append(f"the SSIM is {ssim:.4f}, under {tolerance.min_ssim:g}")
    if diff and (faults or always_diff):
        _write_difference(diff, first, second, largest)
    return Comparison(str(path), str(golden), faults, differing, largest, psnr, ssim)


def compare_folders(folder: Path, golden: Path, tolerance: Tolerance, diffs: Path | None) -> list[Comparison]:
    """Images are paired by their paths below the folders. Each pair that fails gets a picture in `diffs`."""
    own, theirs = (
        {each.relative_to(root) for each in root.rglob("*") if formats.is_image(each)} for root in (folder, golden)
    )
    if not own | theirs:
        raise InputError(f"Neither {folder} nor {golden} holds an image.")
    return [
        compare_files(folder / name, golden / name, tolerance, diffs and diffs / f"{name}.diff.png", always_diff=False)
        if name in own & theirs
        else Comparison(
            str(folder / name), str(golden / name), [f"it is missing from {golden if name in own else folder}"]
        )
        for name in sorted(own | theirs)
    ]
