"""Learning the features by which the parts of a layout are found where their pixels vary too much."""

import math
from dataclasses import replace

import numpy as np

from recon.common import Array
from recon.pose.sampling import resized
from recon.priors.parts import features
from recon.priors.parts.model import PartModel

# These constants are empirical.
MOST_EXAMPLES = 64  # The mean of more examples is no better.
# With one example, an instance is taken to have this correlation with it. That counts as so many examples.
USUAL_CORRELATION = 0.5
USUAL_WORTH = 2


def of_examples(model: PartModel, size: float, most: int = MOST_EXAMPLES) -> Array:
    """Return the features (count, rows, columns, channels) of some examples, shown at a `size` as `features.SIZE` is.

    The numbers of rows and columns are odd, so that a feature lies on the part's centre.
    """
    examples = [each for variant in model.examples for each in variant]
    examples = examples[:: math.ceil(len(examples) / most)]
    extent = model.extent * size / math.sqrt(model.aspect)
    height, width = (2 * features.STRIDE * round(each / features.STRIDE / 2) + 1 for each in (extent.imag, extent.real))
    crops = [np.broadcast_to(resized(each.pixels, (height, width)), (height, width, 3)) for each in examples]
    return features.of(np.stack(crops))


def with_signature(model: PartModel) -> PartModel:
    """Return the model with its `signature`, if it has a mirror part and is a parent, or a child beside the axis."""
    if not model.nested or not model.part.mirror or (model.part.relation and not model.part.relation.place.x):
        return model
    own = of_examples(model, features.SIZE if model.part.relation else features.PARENT_SIZE)
    flat = own.reshape(len(own), -1)
    others = flat.sum(0) - flat
    correlations = np.vecdot(flat, others) / (np.linalg.norm(flat, axis=1) * np.linalg.norm(others, axis=1) + 1e-30)
    count = len(own) - 1
    usual = (count * np.median(correlations) + USUAL_WORTH * USUAL_CORRELATION) / (count + USUAL_WORTH)
    return replace(model, signature=features.Signature(own.sum(0) / (np.linalg.norm(own.sum(0)) + 1e-30), float(usual)))
