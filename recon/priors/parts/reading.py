"""Reading a template directory as a library of parts, learning from it, and writing one."""

import functools
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from recon.common import Box
from recon.grids.casting import convert
from recon.io import cache, layout, templates
from recon.model.report import Place
from recon.native import threads
from recon.options import Settings
from recon.pose.pose import Pose
from recon.pose.sampling import resized
from recon.priors.parts.learn.build import aligned_crops
from recon.priors.parts.learn.examples import LARGEST_SIDE, learn_all
from recon.priors.parts.library import Example, Library, Part, Relation
from recon.priors.parts.model import PartModel
from recon.priors.parts.query import Query

# How far a child strays if the layout does not say: x and y in its parent's widths, log width, and tilt in degrees.
USUAL_SPREAD = [0.03, 0.03, 0.08, 3.0]
KEPT_SIDE = 4 * LARGEST_SIDE  # An example with a longer side, in pixels, is shrunk as it is read.


def _example(path: Path, variant: str | None) -> Example:
    pixels, outline = templates.read_example(path)
    if max(pixels.shape) <= KEPT_SIDE:
        return Example(pixels, outline, variant, file=str(path))
    shrink = max(pixels.shape) / KEPT_SIDE
    shape = (max(round(pixels.shape[0] / shrink), 2), max(round(pixels.shape[1] / shrink), 2))
    outline = None if outline is None else resized(outline[..., None], shape)[..., 0]
    return Example(convert(resized(pixels, shape), pixels.dtype)[0], outline, variant, shrink, str(path))


def _arranged(part: Part, entry: dict[str, Any]) -> Part:
    """Add to a part what its entry in the layout says."""
    relation = None
    if "parent" in entry:
        x, y, width, tilt = (*entry["place"], 0.0)[:4]
        spread = [*entry.get("spread", USUAL_SPREAD), USUAL_SPREAD[3]]
        place = Pose(x, y, math.log(width), math.radians(tilt))
        relation = Relation(entry["parent"], place, Pose(spread[0], spread[1], spread[2], math.radians(spread[3])))
    box = Box(*entry["box"]) if "box" in entry else None
    scales = tuple(entry.get("scales", ())) or None
    return replace(
        part, margin=entry.get("margin", 0.0), relation=relation, box=box, scales=scales, mirror=entry.get("mirror")
    )


def _entry(part: Part) -> dict[str, Any]:
    """Return a part's entry in the layout."""

    def rounded(*values: float) -> list[float]:
        return [round(float(each), 4) + 0.0 for each in values]  # Adding 0.0 turns -0.0 into 0.0.

    entry = {
        "margin": part.margin,
        "mirror": part.mirror,
        "box": part.box and rounded(*part.box),
        "scales": part.scales,
    }
    if part.relation:
        parent, place, spread = part.relation.parent, part.relation.place, part.relation.spread
        entry["parent"], entry["place"] = parent, rounded(place.x, place.y, place.width, math.degrees(place.tilt))
        entry["spread"] = rounded(*spread[:3], math.degrees(spread.tilt))
    return {key: value for key, value in entry.items() if value}


def read(directory: Path) -> Library:
    library, files = Library(), templates.list_examples(directory)
    for (name, _, _), example in zip(files, threads.each(lambda file: _example(file[2], file[1]), files)):
        library.setdefault(name, Part()).examples.append(example)
    entries = layout.read(directory / layout.NAME, library) if (directory / layout.NAME).exists() else {}
    return {name: _arranged(library[name], entries.get(name, {})) for name in [*entries, *library]}


def write(directory: Path, library: Library, dtype: np.dtype[Any]) -> None:
    crops = {name: [(each.pixels, each.variant) for each in part.examples] for name, part in library.items()}
    templates.write_directory(directory, crops, {name: _entry(part) for name, part in library.items()}, dtype)


def load(name: str | Path) -> dict[str, PartModel]:
    """Return the learnt parts. A directory is learnt once, for as long as its files stay the same."""
    stamps = tuple((path, path.stat().st_mtime_ns, path.stat().st_size) for path in templates.files_read(name))
    return _loaded(templates.find(name), stamps)


def query(settings: Settings) -> Query:
    """Return what the settings, which name a template directory, ask to look for."""
    assert settings["templates"] is not None
    place = tuple(Place(name, Box(*numbers[:4]), *numbers[4:]) for name, numbers in settings["place"])
    models = load(settings["templates"])
    return Query(models, settings["adapt"], settings["scale_range"], settings["count"] or "any", place)


@functools.lru_cache(maxsize=2)
def _loaded(directory: Path, stamps: tuple[tuple[Path, int, int], ...]) -> dict[str, PartModel]:
    key = cache.key(templates.list_examples(directory), (path for path, _, _ in stamps))
    return cache.remembered(key, functools.partial(_learnt, directory))


def _learnt(directory: Path) -> dict[str, PartModel]:
    with threads.using(None):
        library = read(directory)
        if not (directory / layout.NAME).exists():
            library = {name: replace(part, examples=aligned_crops(part.examples)) for name, part in library.items()}
        return learn_all(library)
