"""Where a part may be: the normalised correlation of its mean with a smooth fill, at all places, sizes and angles."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recon.common import Array, Window
from recon.model.filters import box_mean, local_mean
from recon.model.measurement import Measurement
from recon.pose.correlation import Search, peaks
from recon.pose.pose import Pose, lattice
from recon.pose.sampling import resized
from recon.priors.parts.model import PartModel

# These constants are empirical.
SIZE_STEP = 2 ** (1 / 4)  # The scanned sizes lie this factor apart. The later fit bridges half of it.
ANGLES = 20  # This many angles are scanned. At half a step, a corner of the part is off by under two cells.
CELLS = 15  # A part is scanned at this many cells across, since more would only narrow the peaks.
SAME_LOOK = 0.95  # An angle is skipped if the part has this correlation with itself at an earlier one.
SHADING = 0.2  # What is smoother than this share of a part's size is lighting.
MIN_SAMPLES = 16  # Fewer samples under a part cannot outweigh the odds against it.
INDEPENDENT = 150  # However many there are, they are worth at most this many independent ones.
MIN_SIGNIFICANCE = 2.3  # A candidate's correlation lies this many standard errors above 0.
MAX_PEAKS = 2000  # At one size, at most this many upright peaks are kept, and as many turned ones.
UPRIGHT = 0.35  # A part within this many radians of its examples' angle counts as upright.


@dataclass(frozen=True)
class Candidate:
    promise: float  # The log odds that its correlation suggests. A small part has more places to match by chance.
    name: str
    pose: Pose


class _Template(NamedTuple):
    """A part at one angle, on a grid of cells."""

    tilt: float
    inside: Array  # (rows, columns). It is 1 within the part's outline.
    details: Array  # (variants, rows, columns). The means without their lighting, and 0 outside.


@functools.lru_cache(maxsize=1024)
def _templates(model: PartModel, cells: int, turning: bool) -> list[_Template]:
    """Return the part at each angle that gives it another look, the upright one first. Its size is so many `cells`."""
    width, side = cells / np.sqrt(model.aspect), int(cells * np.sqrt(model.aspect + 1 / model.aspect)) | 1
    means, found = model.grey(width)[..., : len(model.variants)], list[_Template]()
    for turn in sorted(range(1 - ANGLES // 2, 1 + ANGLES // 2), key=abs) if turning else [0]:
        tilt = 2 * np.pi * turn / ANGLES
        own = lattice((side, side), side * (1 + 1j)) * np.exp(-1j * tilt) / width
        inside, looks = model.inside(own).astype("f4"), np.moveaxis(model.sample(means, own), 2, 0)
        details = inside * (looks - local_mean(looks, inside, SHADING * cells))
        details /= np.linalg.norm(details, axis=(1, 2), keepdims=True) + 1e-12
        if all(np.sum(details * each.details, axis=(1, 2)).min() < SAME_LOOK for each in found):
            found.append(_Template(tilt, inside, details))
    return found


class Scan:
    """A `window` of the image, at the resolution for parts of one `size`, the root of their area in pixels."""

    def __init__(self, measurement: Measurement, guide: Array, window: Window, size: float, longest: float) -> None:
        self.corner, guide, known = complex(window[1].start, window[0].start), guide[window], measurement.known[window]
        density = max(float(known.mean()), 1e-9)
        # Cells are no smaller than a pixel, nor much smaller than the samples' spacing.
        self.size, self.cells = size, int(np.clip(size / max(0.6 / np.sqrt(density), 1), min(8, size), CELLS))
        step = size / self.cells
        self.shape = max(round(guide.shape[0] / step), 1), max(round(guide.shape[1] / step), 1)
        self.cell = complex(guide.shape[1] / self.shape[1], guide.shape[0] / self.shape[0])
        # The smooth fill is trusted only near the samples.
        trusted = measurement.distance[window] <= max(1.2 / np.sqrt(density), step / 2)
        image, trust, known = np.moveaxis(resized(np.dstack([guide, trusted, known]), self.shape), 2, 0)
        trust = trust.clip(0, 1)
        detail = image - local_mean(image, trust + 0.01, SHADING * self.cells)
        self.search = Search(detail, trust, (int(longest / step) + 2,) * 2)
        self.floor = 1e-4 * float(np.mean(detail**2)) * self.cells**2 + 1e-12
        # A correlation times this is its distance from 0 in standard errors, less what the hidden cells lack.
        samples, trusted = (box_mean(each, self.cells | 1, ("constant", "constant")) for each in (known, trust))
        samples = samples.clip(0) * size**2
        self.worth = np.sqrt(samples / (1 + samples / INDEPENDENT) / (trusted.clip(0) + 0.15)) * (samples > MIN_SAMPLES)
        self.scales = dict[bytes, Array]()

    def _scores(self, template: _Template) -> Array:
        """Return the significance of the best variant's match at every place."""
        if (key := template.inside.tobytes()) not in self.scales:  # Parts of one shape share their outline.
            self.scales[key] = self.worth / np.sqrt(self.search.energy(template.inside) + self.floor)
        return np.asarray(functools.reduce(np.maximum, map(self.search.products, template.details)) * self.scales[key])

    def candidates(self, name: str, model: PartModel, turning: bool) -> Iterator[Candidate]:
        """Yield the peaks of the best upright match, and those of the best turned one."""
        log_width = np.log(self.size / np.sqrt(model.aspect))
        for _, group in itertools.groupby(
            _templates(model, self.cells, turning), lambda each: abs(each.tilt) < UPRIGHT
        ):
            best, tilts = np.zeros((2, *self.shape), "f4")
            for template in group:
                scores = self._scores(template)
                tilts[scores > best] = template.tilt
                np.maximum(best, scores, out=best)
            found = peaks(best, self.cells // 2 | 1, MIN_SIGNIFICANCE)
            for row, column in found[np.argsort(-best[*found.T], kind="stable")[:MAX_PEAKS]].tolist():
                centre = self.corner + complex((column + 0.5) * self.cell.real, (row + 0.5) * self.cell.imag)
                pose = Pose(centre.real, centre.imag, log_width, float(tilts[row, column]))
                yield Candidate(float(best[row, column] ** 2 / 2 + 2 * np.log(self.size)), name, pose)
