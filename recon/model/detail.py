"""Borrowed detail in a hole: a posed template under a Laplacian (2.2, 3.4), whatever its source.

Only the template's gradients count, so it joins the hole's rim without a seam. What is coarser than its `reach`
comes from the mean.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recon.common import Array, Window
from recon.concepts import Concept, Laplacians
from recon.grids.morphology import dilate

PIN = 100.0  # weight of the rim's values, beside 1 for each gradient


@dataclass(frozen=True, eq=False)
class Detail:
    window: Window
    template: Array  # (channels, height, width), on the hole's rim too
    share: Array  # (height, width): where it holds, from 0 to 1
    reach: float  # pixels


@dataclass(frozen=True, eq=False)
class Details:
    """Several details joined into one template. All arrays cover the whole measurement."""

    mean: Array  # the picture, with the posterior mean in its holes
    template: Array
    share: Array  # 0 outside the holes
    pull: Array  # towards the mean: 1/reach²

    @classmethod
    def of(cls, details: Sequence[Detail], mean: Array, holes: Array) -> "Details":
        """Each fades into those after it, at their level."""
        template, share, pull = mean.astype("f4"), *np.zeros((2, *holes.shape), "f4")
        for detail in reversed(details):
            at, below = detail.window, share[detail.window]
            seam = below * detail.share * (1 - detail.share)
            level = np.sum(seam * (template[:, *at] - detail.template), axis=(1, 2), keepdims=True) / (
                seam.sum() + 1e-9
            )
            weight = np.where(below > 0, detail.share, dilate(detail.share > 0, 3))
            template[:, *at] += weight * (detail.template + level - template[:, *at])
            pull[at] += weight * (detail.reach**-2 - pull[at])
            share[at] = np.maximum(below, detail.share)
        return cls(mean, template, share * holes, pull)

    def concepts(self, holes: Array, weight: float) -> list[Concept]:
        if not self.share.any():
            return []
        rim = dilate(self.share > 0, 3) & ~holes
        return [
            Concept(self.template, Laplacians(0.0, weight * self.share)),
            Concept(self.mean, Laplacians(weight * (self.share * self.pull + PIN * rim))),
        ]
