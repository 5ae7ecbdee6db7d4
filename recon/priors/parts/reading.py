"""Reading a template directory as a library of parts, learning from it, and writing one."""

import functools
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from recon.common import Box
from recon.faces.networks import Networks
from recon.grids import windows
from recon.grids.casting import convert
from recon.io import cache, layout, templates
from recon.model.inputs import Companion
from recon.native import threads
from recon.native.progress import progress
from recon.options import Settings
from recon.pose.pose import Pose
from recon.pose.sampling import resized
from recon.priors.parts.face import Portrait
from recon.priors.parts.learn.build import aligned_crops
from recon.priors.parts.learn.examples import LARGEST_SIDE, MAX_LEARNT, learn_all
from recon.priors.parts.learn.faces import with_landmarks
from recon.priors.parts.learn.portraits import portraits_in
from recon.priors.parts.learn.scenes import without_scenes
from recon.priors.parts.learn.signatures import with_signature
from recon.priors.parts.learn.sites import UsualFace, with_sites
from recon.priors.parts.library import Example, Library, Part, Relation
from recon.priors.parts.model import FEW, PartModel
from recon.priors.parts.query import Placed, Query

# How far a child strays if the layout does not say: x and y in its parent's widths, log width, and tilt in degrees.
USUAL_SPREAD = [0.03, 0.03, 0.08, 3.0]
MOST_PHOTOGRAPHS = 24  # At most this many faces of whole photographs are kept, since each is tried on each torn face.
PHOTOGRAPH_SIDE = 2048  # Faces are cut from a copy with at most this many pixels a side.
TRIED_PHOTOGRAPHS = 2  # A folder is taken to hold no people if so many of its first pictures show none.
CROPPED = 0.6  # A picture is a crop if a face spans this share of its width.
KEPT_SIDE = 4 * LARGEST_SIDE  # An example with a longer side, in pixels, is shrunk as it is read.
KEPT_PIXELS = 2**25  # Examples are shrunk further if together they could have more pixels than this.


def _example(path: Path, variant: str | None, longest: int) -> Example:
    pixels, outline = templates.read_example(path)
    if max(pixels.shape) <= longest:
        return Example(pixels, outline, variant, file=str(path))
    shrink = max(pixels.shape) / longest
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


def _sample(files: list[templates.Listed]) -> list[templates.Listed]:
    """Keep at most `MAX_LEARNT` examples of each part, evenly spread."""
    counts, seen = Counter(name for name, _, _ in files), defaultdict[str, Iterator[int]](itertools.count)
    return [each for each in files if next(seen[each[0]]) % math.ceil(counts[each[0]] / MAX_LEARNT) == 0]


def read(directory: Path) -> Library:
    library, files = Library(), _sample(templates.list_examples(directory))
    longest = int(np.clip(math.sqrt(KEPT_PIXELS / len(files)), LARGEST_SIDE, KEPT_SIDE))
    examples = progress(threads.each(lambda file: _example(file[2], file[1], longest), files), len(files), "example")
    for (name, _, _), example in zip(files, examples):
        library.setdefault(name, Part()).examples.append(example)
    entries = layout.read(directory / layout.NAME, library) if (directory / layout.NAME).exists() else {}
    return {name: _arranged(library[name], entries.get(name, {})) for name in [*entries, *library]}


def write(directory: Path, library: Library, dtype: np.dtype[Any]) -> None:
    crops = {name: [(each.pixels, each.variant) for each in part.examples] for name, part in library.items()}
    templates.write_directory(directory, crops, {name: _entry(part) for name, part in library.items()}, dtype)


@dataclass(frozen=True, eq=False)
class Learnt:
    models: dict[str, PartModel]
    portraits: tuple[Portrait, ...]  # The faces in those examples that are whole photographs.


def load(name: str | Path) -> dict[str, PartModel]:
    """Return the learnt parts. A directory is learnt once, for as long as its files stay the same."""
    return _loaded(templates.find(name), templates.stamps(name)).models


def _placed(label: str, numbers: tuple[float, ...]) -> Placed:
    """Read a place whose label is PART or PART/VARIANT."""
    name, _, variant = label.partition("/")
    return Placed(name, Box(*numbers[:4]), (*numbers, 0.0)[4], variant or None)


def query(settings: Settings, references: Sequence[Companion] = ()) -> Query:
    """Return what the settings, which name a template directory, ask to look for.

    A directory of photographs of people has no parts of a face, so the built-in ones are sought.
    """
    assert settings["templates"] is not None
    directory = templates.find(settings["templates"])
    learnt = _loaded(directory, templates.stamps(settings["templates"]))
    models, portraits, networks = learnt.models, learnt.portraits, None
    if portraits and settings["adapt"] == "scale" and not _has_face(models):
        models = load(templates.BUILT_IN) | models
    if any(each.is_facial for each in models.values()):
        networks = Networks.load(templates.mesh_file(directory))
        for each in references:
            pixels, missing = each.image.read(windows.whole(each.image.shape))
            portraits += tuple(portraits_in("reference", pixels, ~np.asarray(missing.any(2)), networks))
    place, count = tuple(_placed(*each) for each in settings["place"]), settings["count"] or "any"
    return Query(
        models, settings["adapt"], settings["scale_range"], count, place, networks=networks, portraits=portraits
    )


def _has_face(models: dict[str, PartModel]) -> bool:
    return any(each.landmarks is not None for each in models.values())


@functools.lru_cache(maxsize=3)
def _loaded(directory: Path, stamps: templates.Stamps) -> Learnt:
    key = cache.key(templates.list_examples(directory), (path for path, _, _ in stamps))
    return cache.remembered(key, functools.partial(_learnt, directory))


def _portraits(part: Part, networks: Networks) -> list[Portrait]:
    """Return the faces in a part's examples if these are whole photographs of people, and else none."""
    found = list[Portrait]()
    for number, example in enumerate(part.examples[:MOST_PHOTOGRAPHS]):
        if number == TRIED_PHOTOGRAPHS and not found:
            break
        pixels = _example(Path(example.file), None, PHOTOGRAPH_SIDE).pixels if example.shrunk > 1 else example.pixels
        found += portraits_in(f"example: {example.file}", pixels, np.ones(pixels.shape[:2], bool), networks)
    # Many pictures that a face fills are crops, from which a face can be learnt.
    spans = [each.share for each in found]
    return [] if len(part.examples) > FEW and np.median(spans or 0) > CROPPED else found


def _usual_face() -> UsualFace:
    key = cache.key("usual face", (path for path, _, _ in templates.stamps(templates.BUILT_IN)))
    return cache.remembered(key, lambda: UsualFace.of(load(templates.BUILT_IN)["face"]))


def _learnt(directory: Path) -> Learnt:
    with threads.using(None):
        library, networks = read(directory), Networks.load(templates.mesh_file(directory))
        arranged = layout.part_names(directory / layout.NAME) if (directory / layout.NAME).exists() else ()
        photographs = {name: _portraits(part, networks) for name, part in library.items() if name not in arranged}
        library = library if arranged else without_scenes(library)
        library = {name: part for name, part in library.items() if not photographs.get(name)}
        if not arranged:
            library = {name: replace(part, examples=aligned_crops(part.examples)) for name, part in library.items()}
        models = {name: with_signature(with_landmarks(each, networks)) for name, each in learn_all(library).items()}
        if not _has_face(models) and not all(each.nested or each.few for each in models.values()):
            models = with_sites(models, _usual_face())
        return Learnt(models, tuple(itertools.chain(*photographs.values()))[:MOST_PHOTOGRAPHS])
