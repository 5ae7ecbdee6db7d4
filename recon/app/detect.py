"""Finding parts without filling anything (Example 2)."""

import math

import numpy as np

from recon.common import Array, InputError
from recon.grids.masked import MaskedImage
from recon.model.bands import Bands
from recon.model.solve import cooling
from recon.native import threads
from recon.native.mapper import here
from recon.priors.parts.build import cut_example
from recon.priors.parts.family import Family
from recon.priors.parts.learn import learn
from recon.priors.parts.library import Part
from recon.priors.parts.pose import Pose
from recon.priors.parts.propose import propose
from recon.priors.parts.query import FoundPart, Query
from recon.selection.measure import measure
from recon.selection.sample import Sample

SIMILAR_SCALES = (0.6, 1.7)
SIMILAR_ROUNDS = 3  # what one round finds teaches the next how the part varies


def detect(image: MaskedImage, query: Query) -> list[FoundPart]:
    """The parts are proposed and annealed as in a fill, but not painted."""
    with threads.using(None):
        bands, found = Bands.all_of(image)[0], []
        if not bands.observed:
            raise InputError("Every pixel is missing, so nothing can be found.")
        source = measure(bands, Sample.of(bands), None, bands.density < 0.5, here)
        for proposal in propose(source, query, here):
            family = Family.of(proposal.root, source.read(proposal.region))
            for beta in cooling(3)[1:]:
                family = family.moved(beta, bands.basis).repainted(beta, bands.basis)
            found += family.found(bands.density)
        return found


def find_similar(picture: Array, drawn: list[Pose], aspect: float, name: str) -> list[Pose]:
    """The other places in `picture` that look like the drawn ones."""
    found, width = list[Pose](), float(np.median([pose.width for pose in drawn]))
    with threads.using(None):
        for _ in range(SIMILAR_ROUNDS):
            examples = [cut_example(picture, pose, aspect, width, 0.0, None) for pose in drawn + found]
            query = Query({name: learn(name, Part(), examples)}, scale_range=SIMILAR_SCALES, count="any")
            known = [pose.box(aspect) for pose in drawn + found]
            parts = detect(MaskedImage(picture), query)
            new = [each for each in parts if all(each.box.overlap(box) < box.area / 3 for box in known)]
            if not new:
                break
            found += [Pose.of(each.box, aspect)._replace(tilt=math.radians(each.tilt)) for each in new]
    return found
