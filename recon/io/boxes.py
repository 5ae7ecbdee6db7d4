"""Making template directories from boxes drawn on pictures."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from recon.common import Array, Box, InputError
from recon.io import layout, templates
from recon.io.table import plain_name, read_table
from recon.native import threads
from recon.parts import build
from recon.parts.library import MOST_EXAMPLES, MOST_PARTS, Library
from recon.parts.pose import Pose
from recon.pipeline.detect import find_similar

COLUMNS = {
    "image": ("image", "file", "filename", "path"),
    "part": ("part", "name", "label", "class"),
    "x": ("x", "left"),
    "y": ("y", "top"),
    "width": ("width", "w"),
    "height": ("height", "h"),
}
_FOLDER_NAME = re.compile(r'(?!\.|__)[^\x00-\x1f/\\:*?"<>|]{1,200}')


def _misfit(box: Box, picture: Array) -> str | None:
    height, width = picture.shape[:2]
    if not (np.isfinite(box).all() and min(box.width, box.height) >= templates.LEAST_SIDE):
        return f"the box must be four numbers, and at least {templates.LEAST_SIDE} pixels wide and high"
    return (
        f"the box lies mostly outside the {width} x {height} image"
        if box.overlap(Box(0, 0, width, height)) < box.area / 2
        else None
    )


def build_directory(path: Path, directory: Path, mirror: bool, encoding: str | None, overwrite: bool) -> Library:
    """From a table of `image,part,x,y,width,height`. A part written `mouth/open` is a named variant."""
    table = read_table(path, encoding, frozenset(name for names in COLUMNS.values() for name in names))
    header = [plain_name(each) for each in table.header or COLUMNS][: len(table.columns)]
    found = {
        role: next((header.index(name) for name in names if name in header), -1) for role, names in COLUMNS.items()
    }
    if absent := [role for role, column in found.items() if column < 0]:
        raise InputError(f"{path} has no column {', '.join(absent)}. It needs {', '.join(COLUMNS)}.")
    boxes, rows, spellings = np.column_stack([table.numbers(found[role]) for role in Box._fields]), [], dict[str, str]()
    for row, (image, label, box) in enumerate(
        zip(table.columns[found["image"]], table.columns[found["part"]], boxes.tolist())
    ):
        names = [spellings.setdefault(each.strip().lower(), each.strip()) for each in label.split("/", 1)]
        if not all(map(_FOLDER_NAME.fullmatch, names)):
            raise table.error(row, f"{label!r} cannot be the name of a folder, as a part's name must.")
        rows.append(build.Drawn(image.strip().replace("\\", "/"), names[0], Box(*box), (*names, None)[1]))
    if len(rows) > MOST_EXAMPLES or len({row.name for row in rows}) > MOST_PARTS:
        raise InputError(f"{path} is past the limit of {MOST_PARTS} parts and {MOST_EXAMPLES} examples.")
    dtypes, on_picture = set[np.dtype[Any]](), dict[str, list[int]]()
    for index, each in enumerate(rows):
        on_picture.setdefault(each.picture, []).append(index)

    templates.check_target(directory, overwrite, [path.parent / name for name in on_picture])

    def fetch(name: str) -> Array:
        try:
            picture = templates.read_picture(path.parent / name)[0]
        except InputError as error:
            raise table.error(on_picture[name][0], str(error)) from error
        for index in on_picture[name]:
            if problem := _misfit(rows[index].box, picture):
                raise table.error(index, f"{problem}.")
        dtypes.add(picture.dtype)
        return picture

    with threads.using(None):
        library = build.build(rows, fetch, mirror)
    templates.write_library(directory, library, np.result_type(*dtypes))
    return library


def add_examples(folder: Path, image: Path, drawn: list[Box], similar: bool) -> list[Box]:
    """Cut examples from `image` into a part's or a variant's folder. Returns their boxes."""
    picture, margin = templates.read_picture(image)[0], 0.0
    for box in drawn:
        if problem := _misfit(box, picture):
            raise InputError(f"{image}: {problem}.")
    for part in (folder.resolve(), folder.resolve().parent):  # new examples need the margin of the part's old ones
        if (part.parent / layout.NAME).is_file() and (known := templates.read_library(part.parent).get(part.name)):
            margin = known.margin
    aspect = float(np.median([box.height / box.width for box in drawn]))
    poses = [Pose.of(box, aspect) for box in drawn]
    if similar:
        poses += find_similar(picture, poses, aspect, folder.name)
    examples = [build.cut_example(picture, pose, aspect, pose.width, margin, None) for pose in poses]
    templates.write_examples(folder, examples, picture.dtype)
    return [pose.box(aspect) for pose in poses]
