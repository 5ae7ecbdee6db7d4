"""Recognising where a part without a parent belongs on a human face, as in a bare folder of eyes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from recon.common import Array
from recon.pose.correlation import Search, peaks
from recon.pose.pose import Pose, lattice
from recon.pose.sampling import resized
from recon.priors.parts import features
from recon.priors.parts.learn.signatures import of_examples
from recon.priors.parts.model import PartModel

# These constants are empirical.
# A part of a fixed size is compared with faces of these sizes, the roots of their areas in pixels.
FACE_SIZES = np.geomspace(45, 125, 10)
FACES_SHOWN = 16  # The features of so many faces are averaged.
FINER = 5  # The correlations are interpolated to a grid that is this many times as fine.
LEAST_CORRELATION = 0.2  # Lower peaks are ignored.
# Eyes reach a correlation of about 0.5, and mouths 0.35. Digits, cells and vehicles stay below this.
SURE_CORRELATION = 0.3
SECOND_SITE = 0.85  # A part has a further site where it reaches this share of its best correlation.
SHARPNESS = 25.0  # The sizes at one site are averaged, with the weights exp(SHARPNESS × correlation).


@dataclass(frozen=True, eq=False)
class UsualFace:
    landmarks: Array  # In the face's own coordinates.
    extent: float  # The features span so many of the face's widths.
    features: list[Array]  # For each of the `FACE_SIZES`, the examples' mean (channels, rows, columns).

    @classmethod
    def of(cls, face: PartModel) -> "UsualFace":
        assert face.landmarks is not None
        means = [np.moveaxis(of_examples(face, size, FACES_SHOWN).mean(0), 2, 0) for size in FACE_SIZES]
        return cls(face.landmarks, face.extent.real, means)


class _Match(NamedTuple):
    correlation: float
    name: str
    pose: Pose  # In the face's coordinates.

    def is_near(self, other: "_Match") -> bool:
        return abs(self.pose.centre - other.pose.centre) < self.pose.width / 3


def _matches(name: str, model: PartModel, face: UsualFace) -> Iterator[_Match]:
    """Yield the places on the face whose features are like the part's, at each size."""
    template = np.moveaxis(of_examples(model, features.SIZE).mean(0), 2, 0)
    box = np.ones(template.shape[1:])
    for planes in face.features:
        (rows, columns), everywhere = planes.shape[1:], np.ones(planes.shape[1:])
        energy = Search(np.linalg.norm(planes, axis=0), everywhere, box.shape).energy(box) * np.sum(template**2)
        correlation = Search(planes, everywhere, box.shape).products(template) / np.sqrt(energy + 1e-30)
        pixel = face.extent / (features.STRIDE * (columns - 1) + 1)  # In widths of the face.
        log_width = float(np.log(features.SIZE * pixel / np.sqrt(model.aspect)))
        fine = resized(correlation[..., None], (FINER * rows, FINER * columns))[..., 0]
        places = lattice(fine.shape, features.STRIDE * pixel * complex(columns, rows))
        for at in map(tuple, peaks(fine, 2 * FINER + 1, LEAST_CORRELATION)):
            yield _Match(float(fine[at]), name, Pose(places[at].real, places[at].imag, log_width))


def with_sites(models: dict[str, PartModel], face: UsualFace) -> dict[str, PartModel]:
    """Return the models with their `sites` on the face, if they have any. Each site goes to the part that fits best.

    The mean of a few examples tells its size on the face too poorly, so such a part is sought by its pixels.
    """
    loose = {name: model for name, model in models.items() if not (model.nested or model.few)}
    matches = [each for name, model in loose.items() for each in _matches(name, model, face)]
    taken, sites = list[_Match](), {name: list[Array]() for name in models}
    for match in sorted(matches, reverse=True):
        own = [each for each in matches if each.name == match.name]
        is_sure = match.correlation > max(SURE_CORRELATION, SECOND_SITE * max(own).correlation)
        if is_sure and not any(each.is_near(match) for each in taken):
            taken.append(match)
            correlations, _, poses = zip(*filter(match.is_near, own))
            pose = Pose(*np.average(poses, 0, np.exp(SHARPNESS * np.array(correlations))).tolist())
            sites[match.name].append(pose.to_own(face.landmarks))
    return {name: replace(model, sites=tuple(sites[name])) for name, model in models.items()}
