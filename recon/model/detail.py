"""Detail that a hole borrows from elsewhere. It is a posed template under a Laplacian (Lemm, §2.2 and §3.4).

Only the template's gradients count, so it joins the hole's boundary without a seam, as in Poisson editing. What is
coarser than its `reach` comes from the mean.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recon.common import Array, Window
from recon.concepts import Concept, Laplacians
from recon.concepts.schemes import minimise
from recon.grids.morphology import dilate

# This weight pins the values on a hole's boundary. It need only be far above that of a gradient, which is 1.
BOUNDARY_WEIGHT = 100.0


def grafted(difference: Array, weight: Array, holes: Array, reach: float) -> Array:
    """Return the change that is 0 outside the `holes`, and within has the `difference`'s gradients times `weight`.

    What is coarser than `reach` pixels is left out.
    """
    pull, edges = np.where(holes, reach**-2, BOUNDARY_WEIGHT).astype("f4"), weight.astype("f4") + 1e-3
    difference = difference.astype("f4")
    concepts = [Concept(difference, Laplacians(0.0, edges)), Concept(0.0, Laplacians(pull, (1 - edges).clip(0)))]
    return np.asarray(minimise(concepts, np.zeros_like(difference), 0.01).x * holes)


@dataclass(frozen=True, eq=False)
class Detail:
    window: Window
    template: Array  # (channels, height, width). It covers the hole's boundary too.
    share: Array  # (height, width). The detail's weight at each pixel, from 0 to 1.
    reach: float  # In pixels. What is coarser than this comes from the mean.


@dataclass(frozen=True, eq=False)
class Details:
    """Several details joined into one template. All arrays cover the whole measurement."""

    mean: Array  # The picture, with the posterior mean in its holes.
    template: Array
    share: Array  # The template's weight, which is 0 outside the holes.
    pull: Array  # The weight of the pull towards the mean, which is 1/reach².

    @classmethod
    def of(cls, details: Sequence[Detail], mean: Array, holes: Array) -> "Details":
        """Join the details. Each fades into those after it in the list, and is shifted to their level at the seam."""
        template = mean.astype("f4")
        share, pull = np.zeros((2, *holes.shape), "f4")
        for detail in reversed(details):
            at, below = detail.window, share[detail.window]
            seam = below * detail.share * (1 - detail.share)
            steps = seam * (template[:, *at] - detail.template)
            level = np.sum(steps, axis=(1, 2), keepdims=True) / (seam.sum() + 1e-9)
            weight = np.where(below > 0, detail.share, dilate(detail.share > 0, 3))
            template[:, *at] += weight * (detail.template + level - template[:, *at])
            pull[at] += weight * (detail.reach**-2 - pull[at])
            share[at] = np.maximum(below, detail.share)
        return cls(mean, template, share * holes, pull)

    def concepts(self, holes: Array, weight: float) -> list[Concept]:
        if not self.share.any():
            return []
        boundary = dilate(self.share > 0, 3) & ~holes
        return [
            Concept(self.template, Laplacians(0.0, weight * self.share)),
            Concept(self.mean, Laplacians(weight * (self.share * self.pull + BOUNDARY_WEIGHT * boundary))),
        ]
