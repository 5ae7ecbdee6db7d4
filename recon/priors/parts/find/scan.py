"""Where a part may be: normalised correlation of its mean with a smooth fill, over all places, sizes and tilts."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from recon.common import Array
from recon.model.filters import local_mean
from recon.model.measurement import Measurement
from recon.pose.correlation import Search, peaks
from recon.pose.pose import Pose, lattice
from recon.pose.sampling import resized
from recon.priors.parts.model import PartModel

SIZE_STEP = 2 ** (1 / 5)  # The scanned sizes lie this factor apart. The later fit bridges half of it.
# These tilts are scanned, in radians. Those of one group are close enough to share an outline.
TILTS = ((-0.19, 0.0, 0.19), (0.39, 0.59), (-0.39, -0.59))
CELLS = 20  # A part is scanned at this many cells across, since more would only narrow the peaks.
SHADING = 0.2  # What is smoother than this share of a part's size is lighting.
MIN_SAMPLES = 16  # Fewer samples under a part cannot outweigh the odds against it.
INDEPENDENT = 150  # However many there are, they are worth at most this many independent ones.
MIN_SIGNIFICANCE = 2.3  # A candidate's correlation lies this many standard errors above 0.


@dataclass(frozen=True)
class Candidate:
    promise: float  # The log odds that its correlation suggests. A small part has more places to match by chance.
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
        # The smooth fill is trusted only near the samples.
        trusted = measurement.distance <= max(1.2 / np.sqrt(density), step / 2)
        image, trust, samples = np.moveaxis(resized(np.dstack([guide, trusted, measurement.known]), self.shape), 2, 0)
        trust = trust.clip(0, 1)
        detail = image - local_mean(image, trust + 0.01, SHADING * self.cells)
        largest = (int(longest / step) + 2,) * 2
        self.search, self.samples = Search(detail, trust, largest), Search(detail, samples * step**2, largest)
        self.floor = 1e-4 * float(np.mean(detail**2)) * self.cells**2 + 1e-12

    def _scores(self, model: PartModel, tilts: tuple[float, ...]) -> Iterator[tuple[float, Array]]:
        """For each variant and tilt, yield that tilt and the significance of the match at every place."""
        width, middle = self.size / np.sqrt(model.aspect), float(np.mean(tilts))
        turn = abs(np.cos(middle)) + 1j * (abs(np.sin(middle)) + 0.2)
        reach = width * complex(turn.real + turn.imag * model.aspect, turn.real * model.aspect + turn.imag)
        rows, columns = 2 * int(reach.imag / self.cell.imag / 2) + 1, 2 * int(reach.real / self.cell.real / 2) + 1
        offsets = lattice((rows, columns), complex(columns * self.cell.real, rows * self.cell.imag)) / width
        own, planes = offsets * np.exp(-1j * middle), model.grey(self.cells / np.sqrt(model.aspect))
        inside = model.inside(own).astype("f4")
        energy, samples = self.search.energy(inside), self.samples.weighted(inside)
        worth = np.sqrt(samples / (1 + samples / INDEPENDENT) / (energy + self.floor)) * (samples > MIN_SAMPLES)
        for variant, tilt in itertools.product(range(len(model.variants)), sorted(tilts, key=abs)):
            look = model.sample(planes[..., variant], offsets * np.exp(-1j * tilt))
            detail = look - local_mean(look, inside, SHADING * self.cells)
            if tilt == min(tilts, key=abs):  # The share of the template on trusted pixels is alike for all tilts.
                seen = self.search.weighted(inside * detail**2)
                scale = worth / np.sqrt(seen + 0.15 * np.sum(inside * detail**2) + 1e-12)
            yield tilt, self.search.products(inside * detail) * scale

    def candidates(self, name: str, model: PartModel, tilted: bool) -> Iterator[Candidate]:
        """Yield the peaks of the best match over variants and tilts, the highest first."""
        best, best_tilt = np.zeros((2, *self.shape), "f4")
        for tilts in TILTS if tilted else [(0.0,)]:
            for tilt, score in self._scores(model, tilts):
                best_tilt[score > best] = tilt
                np.maximum(best, score, out=best)
        found = peaks(best, int(self.cells / 2) | 1, MIN_SIGNIFICANCE)
        log_width = np.log(self.size / np.sqrt(model.aspect))
        for row, column in found[np.argsort(-best[*found.T], kind="stable")].tolist():
            x, y = (column + 0.5) * self.cell.real, (row + 0.5) * self.cell.imag
            pose = Pose(x, y, log_width, float(best_tilt[row, column]))
            yield Candidate(float(best[row, column] ** 2 / 2 + 2 * np.log(self.size)), name, pose)
