"""Finding parts without filling anything (Example 2)."""

import math
import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Unpack

import numpy as np
from numpy.typing import ArrayLike

from recon.app import arrays, checks, layout
from recon.common import Array, InputError
from recon.grids import windows
from recon.grids.masked import MaskedImage
from recon.io.inputs import open_as_asked
from recon.model.bands import Bands
from recon.model.prior import Member
from recon.model.report import FoundPart
from recon.model.sample import Sample
from recon.model.solve import Model, cooling, solve
from recon.native import threads
from recon.native.mapper import here
from recon.options import DetectOptions, Reading, checked, described, with_keywords
from recon.pose.pose import Pose
from recon.priors.parts import reading
from recon.priors.parts.expert import ProposedParts, in_order
from recon.priors.parts.learn.build import cut_example
from recon.priors.parts.learn.examples import learn
from recon.priors.parts.library import Part
from recon.priors.parts.query import Query
from recon.priors.smooth import Smooth
from recon.selection.measure import measure

SIMILAR_SCALES = (0.6, 1.7)  # Places like a drawn one are sought at these multiples of its size.
SIMILAR_ROUNDS = 3  # What one round of that search finds teaches the next how the part varies.


class Detection(NamedTuple):
    parts: list[FoundPart]
    nearest_miss: FoundPart | None  # If there are no parts, the likeliest place that was turned down.


@with_keywords(DetectOptions)
def detect(image: ArrayLike | str | Path, templates: str | Path, **options: Unpack[DetectOptions]) -> list[FoundPart]:
    """The parts in an array or a file, which may be whole or sparse, as `recon detect` finds them.

    Of the options that say how a file is read, an array takes only `mask`, `nodata` and `channel_axis`.
    """
    return detected(image, templates, options).parts


def detected(image: ArrayLike | str | Path, templates: str | Path, options: DetectOptions) -> Detection:
    checks.path("templates", templates)
    settings = checked(options, DetectOptions, templates=templates)
    mask = options.get("mask")
    with checks.on_files(), threads.using(settings["threads"]):
        if isinstance(image, str | os.PathLike):
            settings["mask"] = None if mask is None else checks.path("mask", mask)
            images = open_as_asked(Path(image), settings).images
        elif unknown := options.keys() & described(Reading).keys() - {"mask", "channel_axis"}:
            raise InputError(f"There is no option `{min(unknown)}` for an array.")
        else:
            images = arrays.pages(image, mask, settings["nodata"], layout.axes_of(image, mask, settings))
        if len(images) > 1:
            name = image if isinstance(image, str | os.PathLike) else "The image"
            raise InputError(f"{name} is a stack of {len(images)} pages; parts are sought in one image at a time.")
        return find(images[0], reading.query(settings))


def find(image: MaskedImage, query: Query) -> Detection:
    """Find parts by running a fill's loop, in which no pixel is asked for."""
    with threads.using(None):
        bands, found = Bands.all_of(image)[0], dict[int, list[FoundPart]]()
        if not bands.observed:
            raise InputError("Every pixel is missing, so nothing can be found.")
        source = measure(bands, Sample.of(bands), None, bands.density < 0.5, here)
        parts = ProposedParts.proposed(source, query, False, here)
        members = [Member(Smooth()), Member(parts)]
        for region in windows.merged(parts.regions()):
            seen = replace(source.read(region), wanted=np.zeros(windows.size(region), bool))
            for answer in solve(Model(seen, members, cooling(parts.passes))).answers.values():
                found |= answer.findings.get("families", {})
        return Detection(in_order(found), None if in_order(found) else parts.nearest_miss)


def find_similar(picture: Array, drawn: list[Pose], aspect: float, name: str) -> list[Pose]:
    """The other places in `picture` that look like the drawn ones."""
    found, width = list[Pose](), float(np.median([pose.width for pose in drawn]))
    with threads.using(None):
        for _ in range(SIMILAR_ROUNDS):
            examples = [cut_example(picture, pose, aspect, width, 0.0, None) for pose in drawn + found]
            query = Query({name: learn(name, Part(), examples)}, scale_range=SIMILAR_SCALES, count="any")
            known = [pose.box(aspect) for pose in drawn + found]
            parts = find(MaskedImage(picture), query).parts
            new = [each for each in parts if all(each.box.overlap(box) < box.area / 3 for box in known)]
            if not new:
                break
            found += [Pose.of(each.box, aspect)._replace(tilt=math.radians(each.tilt)) for each in new]
    return found
