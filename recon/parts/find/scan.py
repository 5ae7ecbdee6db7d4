"""Where a part may be: normalised correlation of its mean with a smooth fill, over all places, sizes and tilts."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from recon.common import Array
from recon.model.measurement import Measurement
from recon.parts.model import PartModel
from recon.pose.pose import Pose, lattice
from recon.pose.sampling import resized

SIZE_STEP = 2 ** (1 / 5)  # refinement bridges half of this
TILTS = (0.0, -0.19, 0.19)  # radians
CELLS = 20  # across a part while it is scanned; more would only narrow the peaks
SHADING = 0.2  # what is smoother than this share of a part's size is lighting
LEAST_SAMPLES = 16  # under a part; fewer cannot outweigh the odds against it
INDEPENDENT = 150  # samples that a scanned part is worth at most
LEAST_SIGNIFICANCE = 2.3


@dataclass(frozen=True)
class Candidate:
    promise: float  # the log odds that its correlation suggests; small parts have more places to match by chance
    name: str
    pose: Pose


class Scan:
    """The image at the resolution for parts of one `size`, the root of their area in pixels."""

    def __init__(self, measurement: Measurement, guide: Array, size: float, longest: float) -> None:
        density = max(float(measurement.known.mean()), 1e-9)
        step = max(size / CELLS, min(0.6 / np.sqrt(density), size / 8), 1.0)
        self.size, self.shape = size, (max(round(guide.shape[0] / step), 1), max(round(guide.shape[1] / step), 1))
        self.cell = complex(guide.shape[1] / self.shape[1], guide.shape[0] / self.shape[0])
        self.cells = size / step
        trusted = measurement.distance <= max(1.2 / np.sqrt(density), step / 2)
        image, trust, samples = np.moveaxis(resized(np.dstack([guide, trusted, measurement.known]), self.shape), 2, 0)
        trust = trust.clip(0, 1)
        detail = image - self._shading(image, trust + 0.01)
        self.padded = tuple(fft.next_fast_len(length + int(longest / step) + 2, real=True) for length in self.shape)
        planes = (trust * detail, trust * detail**2, trust, samples * step**2)
        self.detail, self.energy, self.trust, self.samples = (fft.rfft2(each, self.padded) for each in planes)
        self.floor = 1e-4 * float(np.mean(detail**2)) * self.cells**2 + 1e-12

    def _shading(self, image: Array, weight: Array) -> Array:
        total, count = (
            ndimage.gaussian_filter(e, SHADING * self.cells, truncate=2.5) for e in (image * weight, weight)
        )
        return np.asarray(total / (count + 1e-6))

    def _spectrum(self, kernel: Array) -> Array:
        return np.asarray(fft.rfft2(kernel[::-1, ::-1].astype("f4"), self.padded))

    def _correlate(self, plane: Array, spectrum: Array, kernel: Array) -> Array:
        top, left = kernel.shape[0] // 2, kernel.shape[1] // 2
        return np.asarray(
            fft.irfft2(plane * spectrum, self.padded)[top : top + self.shape[0], left : left + self.shape[1]]
        )

    def candidates(self, name: str, model: PartModel, most: int, tilts: tuple[float, ...]) -> Iterator[Candidate]:
        width = self.size / np.sqrt(model.aspect)
        reach = complex(1 + 0.2 * model.aspect, model.aspect + 0.2) * width
        rows, columns = (
            2 * int(span / cell / 2) + 1 for span, cell in ((reach.imag, self.cell.imag), (reach.real, self.cell.real))
        )
        offsets = lattice((rows, columns), complex(columns * self.cell.real, rows * self.cell.imag)) / width
        inside = model.inside(offsets)
        planes = model.grey(self.cells / np.sqrt(model.aspect))[..., : len(model.variants)]
        varying = model.sample(np.sum(model.grey(self.cells)[..., len(model.variants) :] ** 2, axis=2), offsets)
        inside = inside / (0.5 + varying / (np.mean(varying) + 1e-12))  # where examples differ, a match says less
        inside /= inside.sum() / max(np.count_nonzero(inside), 1) or 1
        outline = self._spectrum(inside)
        energy, samples = (
            np.maximum(self._correlate(each, outline, inside), 0) for each in (self.energy, self.samples)
        )
        worth = np.sqrt(samples / (1 + samples / INDEPENDENT) / (energy + self.floor)) * (samples > LEAST_SAMPLES)
        best, best_tilt = np.zeros(self.shape, "f4"), np.zeros(self.shape, "f4")
        for variant in range(len(model.variants)):
            for tilt in tilts:
                look = model.sample(planes[..., variant], offsets * np.exp(-1j * tilt))
                detail = look - self._shading(look, (inside > 0).astype("f4"))
                kernel = detail * inside
                if tilt == 0:  # how much of the template lies on trusted pixels hardly depends on the tilt
                    seen = np.maximum(self._correlate(self.trust, self._spectrum(kernel * detail), inside), 0)
                    scale = worth / np.sqrt(seen + 0.15 * np.sum(kernel * detail) + 1e-12)
                score = self._correlate(self.detail, self._spectrum(kernel), inside) * scale * (1 - abs(tilt) / 5)
                best_tilt[score > best] = tilt
                np.maximum(best, score, out=best)
        peaks = np.argwhere(
            (best > LEAST_SIGNIFICANCE) & (best == ndimage.maximum_filter(best, int(self.cells / 2) | 1))
        )
        for row, column in peaks[np.argsort(-best[*peaks.T], kind="stable")[:most]].tolist():
            pose = Pose(
                (column + 0.5) * self.cell.real,
                (row + 0.5) * self.cell.imag,
                np.log(width),
                float(best_tilt[row, column]),
            )
            yield Candidate(float(best[row, column] ** 2 / 2 + 2 * np.log(self.size)), name, pose)
