"""Making template directories from boxes drawn on pictures."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from recon.app import checks
from recon.app.templates.detect import find_similar
from recon.common import Array, Box, InputError
from recon.io import atomic, layout, templates
from recon.io.boxes import read_boxes
from recon.native import threads
from recon.pose.pose import Pose
from recon.priors.parts import reading
from recon.priors.parts.learn import build
from recon.priors.parts.library import Library


def _fault(box: Box, picture: Array) -> str | None:
    """Say why no example can be cut from this box, or return None if one can."""
    height, width = picture.shape[:2]
    if not (np.isfinite(box).all() and min(box.width, box.height) >= templates.LEAST_SIDE):
        return f"the box must be four numbers, and at least {templates.LEAST_SIDE} pixels wide and high"
    if box.overlap(Box(0, 0, width, height)) < box.area / 2:
        return f"the box lies mostly outside the {width} x {height} image"
    return None


def build_templates(
    boxes: str | Path,
    directory: str | Path,
    *,
    mirror: bool = False,
    encoding: str | None = None,
    overwrite: bool = False,
) -> dict[str, int]:
    """Make a template directory from a table of boxes, as `recon templates build` does.

    Return the number of examples of each part.
    """
    with checks.on_files():
        built = _build(checks.path("boxes", boxes), checks.path("directory", directory), mirror, encoding, overwrite)
    for name, part in built.items():
        inside = f", inside {part.relation.parent}" if part.relation else ""
        logging.getLogger("recon").info("%s: %d examples%s.", name, len(part.examples), inside)
    return {name: len(part.examples) for name, part in built.items()}


def _build(path: Path, directory: Path, mirror: bool, encoding: str | None, overwrite: bool) -> Library:
    rows, table = read_boxes(path, encoding)
    dtypes, on_picture = set[np.dtype[Any]](), dict[str, list[int]]()
    for index, each in enumerate(rows):
        on_picture.setdefault(each.picture, []).append(index)

    templates.check_target(directory, overwrite, [path.parent / name for name in on_picture])

    def fetch(name: str) -> Array:
        try:
            picture = templates.read_picture(path.parent / name)[0]
        except InputError as error:
            raise table.error(on_picture[name][0], error.cause, *error.advice) from error
        for index in on_picture[name]:
            if problem := _fault(rows[index].box, picture):
                raise table.error(index, f"{problem}.")
        dtypes.add(picture.dtype)
        return picture

    with threads.using(None):
        built = build.build(rows, fetch, mirror)
    reading.write(directory, built, np.result_type(*dtypes))
    return built


def add_examples(folder: Path, image: Path, drawn: list[Box], similar: bool) -> list[Box]:
    """Cut examples from `image` into a part's or a variant's folder. Return their boxes."""
    picture, margin = templates.read_picture(image)[0], 0.0
    for box in drawn:
        if problem := _fault(box, picture):
            raise InputError(f"{image}: {problem}.")
    real = atomic.real(folder)
    for part in (real, real.parent):  # New examples need the margin of the part's old ones.
        if (part.parent / layout.NAME).is_file() and (known := reading.read(part.parent).get(part.name)):
            margin = known.margin
    aspect = float(np.median([box.height / box.width for box in drawn]))
    poses = [Pose.of(box, aspect) for box in drawn]
    if similar:
        poses += find_similar(picture, poses, aspect, folder.name)
    examples = [build.cut_example(picture, pose, aspect, pose.width, margin, None) for pose in poses]
    templates.write_examples(folder, [(each.pixels, None) for each in examples], picture.dtype)
    return [pose.box(aspect) for pose in poses]
