"""Approximate mirror symmetry (Eq. 14, 15), with the axis and the strength read from the image."""

from dataclasses import dataclass, replace

import numpy as np

from recon.common import Array, Shape, Window
from recon.concepts import Concept, Laplacians, Mirror
from recon.grids.windows import whole
from recon.model.inputs import Context
from recon.model.measurement import Measurement
from recon.model.prior import Answer, Prior, Validation
from recon.options import Direction
from recon.pose.align import Picture, align
from recon.pose.pose import Pose, PosePrior
from recon.priors.smooth import Smooth

# These constants are empirical, unless their comment gives a source.
EDGE_SCALE = 3.0  # No real symmetry holds to fewer than this many pixels.
MAX_SIMILARITY = 0.95  # This bound on the correlation keeps the system as well conditioned as the smooth prior's.


@dataclass(frozen=True)
class Symmetry(Prior):
    """`similarity` is the correlation ρ between the gradients and their mirror image about `position`."""

    name = "symmetry"
    direction: Direction
    shape: Shape
    position: float = 0.0
    similarity: float = 0.0
    smooth: Smooth = Smooth()  # The chosen smooth prior, whose weights set the scale of this one's.

    @classmethod
    def prepared(cls, context: Context) -> list[Prior]:
        direction = context.settings["symmetry"]
        return [cls(direction, context.source.bands.shape)] if direction else []

    def answer(self, measurement: Measurement, h: Array, beta: float, state: None) -> Answer:
        """The weight makes a hidden side about ρ times the visible one, which is its best linear guess.

        Only gradients are compared, so that coarse shapes are mirrored more faithfully than fine detail.
        """
        smooth = self.smooth.operator(measurement)
        metric = Laplacians(0.0, (smooth.l1 + smooth.l2 / EDGE_SCALE**2) * self.similarity / (1 - self.similarity))
        findings = {"symmetry_axis": self.position, "symmetry_likeness": self.similarity}
        return Answer(Concept(0.0, Mirror(self.direction, self.position, metric)), findings=findings)

    def fit(self, validation: Validation) -> "Symmetry | None":
        if not validation.training.known.any():  # A page that is made from its neighbours shows no axis.
            return None
        position, similarity = _axis(validation.training, validation.image, self.direction)
        smooth = next((prior for prior, _ in validation.members if isinstance(prior, Smooth)), Smooth())
        return replace(
            self, position=position, similarity=similarity, smooth=Smooth(smooth.weights, reach=smooth.reach)
        )

    def regions(self) -> list[Window]:
        return [whole(self.shape)]


def _axis(measurement: Measurement, guide: Array, direction: Direction) -> tuple[float, float]:
    """Return the axis about which the mirrored fill `guide` best matches the observed pixels, and their similarity."""
    near = measurement.distance <= 2 / np.sqrt(measurement.known.mean())
    planes = (guide[0], near, measurement.values[0], measurement.weight)
    image, near, values, weight = (each.T if direction == "up-down" else each for each in planes)
    corner, width = Pose(0, 0, 0), image.shape[1]
    pose_prior = PosePrior(corner._replace(x=width), Pose(width, 0, 0))
    found = align(Picture(image[None], near, corner, mirrored=True), values, weight, pose_prior, EDGE_SCALE, 1.0)
    return round(found.pose.x) / 2, float(np.clip(found.similarity, 0, MAX_SIMILARITY))
