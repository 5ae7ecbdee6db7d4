"""Telling a folder of whole pictures from a folder of crops. Whole pictures lend windows, but are no things to find."""

import numpy as np

from recon.pose.sampling import resized
from recon.priors.parts.library import Example, Library

# These constants are empirical.
MIN_SCENES = 4  # Fewer large pictures may well be large crops, and are quickly searched for.
LARGE = 128  # A whole picture has more pixels than this along both sides.
CELLS = 16  # A single thing keeps this share of its contrast on a grid of so many cells a side,
COARSE_SHARE = 0.6
PLAIN_BORDER = 0.15  # and its border has at most this share, if it stands on a plain ground.


def _is_scene(example: Example) -> bool:
    """Whether a picture is large and opaque, and shows more than one thing on a plain ground."""
    if example.outline is not None or min(example.pixels.shape[:2]) * example.shrunk <= LARGE:
        return False
    grey = example.pixels.mean(2, keepdims=True)
    border = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    is_coarse = resized(grey, (CELLS, CELLS)).std() > COARSE_SHARE * grey.std()
    return not (is_coarse and border.std() < PLAIN_BORDER * grey.std())


def without_scenes(library: Library) -> Library:
    """Leave out the parts that are a single whole picture each, if there are several of those."""
    scenes = {name for name, part in library.items() if len(part.examples) == 1 and _is_scene(part.examples[0])}
    return library if len(scenes) < MIN_SCENES else {name: part for name, part in library.items() if name not in scenes}
