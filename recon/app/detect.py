"""Finding parts without filling anything (Example 2)."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from recon.app import arrays, checks, library
from recon.app.task import READING, SEARCH, Reading
from recon.common import Array, InputError
from recon.grids.masked import MaskedImage
from recon.io.inputs import open_input
from recon.io.raster import Limits
from recon.model.bands import Bands
from recon.model.solve import cooling
from recon.native import threads as workers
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


def detect(
    image: ArrayLike | str | Path, templates: str | Path, *, threads: int | None = None, **options: Any
) -> list[FoundPart]:
    """The parts in an array or a file, which may be whole or sparse, as `recon detect` finds them.

    The `options` are `adapt`, `scale_range` and `count`, and those that say what is missing: `mask` and `nodata`, and
    for a file the rest of that command's.
    """
    is_file = isinstance(image, str | os.PathLike)
    if unknown := options.keys() - {*SEARCH[:3], *(READING if is_file else ("mask", "nodata"))}:
        raise InputError(f"There is no option `{min(unknown)}` for {'a file' if is_file else 'an array'}.")
    with checks.on_files(), workers.using(checks.threads(threads)):
        query = library.query(
            templates, **checks.search(checks.path("templates", templates), *map(options.get, SEARCH))
        )
        if not isinstance(image, str | os.PathLike):
            return find(
                arrays.masked("image", image, options.get("mask"), arrays.nodata_from(options.get("nodata"))), query
            )
        reading = Reading.of(options)
        images = open_input(
            checks.path("image", image), reading.marking, reading.gridding, Limits(reading.max_pixels)
        ).images
        if len(images) > 1:
            raise InputError(f"{image!s} is a stack of {len(images)} pages; parts are sought in one image at a time.")
        return find(images[0], query)


def find(image: MaskedImage, query: Query) -> list[FoundPart]:
    """The parts are proposed and annealed as in a fill, but not painted."""
    with workers.using(None):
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
    with workers.using(None):
        for _ in range(SIMILAR_ROUNDS):
            examples = [cut_example(picture, pose, aspect, width, 0.0, None) for pose in drawn + found]
            query = Query({name: learn(name, Part(), examples)}, scale_range=SIMILAR_SCALES, count="any")
            known = [pose.box(aspect) for pose in drawn + found]
            parts = find(MaskedImage(picture), query)
            new = [each for each in parts if all(each.box.overlap(box) < box.area / 3 for box in known)]
            if not new:
                break
            found += [Pose.of(each.box, aspect)._replace(tilt=math.radians(each.tilt)) for each in new]
    return found
