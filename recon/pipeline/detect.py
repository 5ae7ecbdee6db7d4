"""Finding parts without filling anything (Example 2)."""

import math

import numpy as np

from recon.common import Array, InputError
from recon.grids.masked import MaskedImage
from recon.native import threads
from recon.pipeline import noise
from recon.pipeline.locate import Locator
from recon.pipeline.sample import Mosaic
from recon.pipeline.scene import Layer
from recon.priors.parts.build import cut_example
from recon.priors.parts.library import Part
from recon.priors.parts.model import learn
from recon.priors.parts.pose import Pose
from recon.priors.parts.query import FoundPart, Query

SIMILAR_SCALES = (0.6, 1.7)
SIMILAR_ROUNDS = 3  # what one round finds teaches the next how the part varies


def _locator(scene: MaskedImage, query: Query) -> Locator:
    layer = Layer.all_of(scene)[0]
    if not layer.observed:
        raise InputError("Every pixel is missing, so nothing can be found.")
    sparse = 2 * layer.observed < math.prod(scene.shape)
    return Locator(
        layer, query, noise.measure(Mosaic.of(layer, thorough=False).observations(layer), None, sparse), sparse
    )


def detect(scene: MaskedImage, query: Query) -> list[FoundPart]:
    with threads.using(None):
        locator = _locator(scene, query)
        return [locator.describe(each) for each in locator.instances()]


def find_similar(picture: Array, drawn: list[Pose], aspect: float, name: str) -> list[Pose]:
    """The other places in `picture` that look like the drawn ones."""
    found, width = list[Pose](), float(np.median([pose.width for pose in drawn]))
    with threads.using(None):
        for _ in range(SIMILAR_ROUNDS):
            examples = [cut_example(picture, pose, aspect, width, 0.0, None) for pose in drawn + found]
            query = Query({name: learn(name, Part(), examples)}, scale_range=SIMILAR_SCALES, count="any")
            known = [pose.box(aspect) for pose in drawn + found]
            instances = _locator(MaskedImage(picture), query).instances()
            new = [each.fit.pose for each in instances if all(each.box.overlap(box) < box.area / 3 for box in known)]
            if not new:
                break
            found += new
    return found
