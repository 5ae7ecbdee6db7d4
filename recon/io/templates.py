"""Template directories: their files."""

import contextlib
import itertools
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from recon.common import MAX_EXAMPLES, MAX_PARTS, Array, InputError, composed
from recon.grids.casting import convert
from recon.io import atomic, formats, layout
from recon.io.raster import EVERYTHING, Limits, Raster

BUILT_IN = "face"
EXAMPLE_LIMITS = Limits(pixels=10**8)
LEAST_SIDE = 4

Crop = tuple[Array, str | None]  # an example's pixels, and its variant


def find(name: str | Path) -> Path:
    """The bare word `face` is the built-in directory; a folder of that name is `./face`."""
    if name == BUILT_IN:
        package = Path(__file__).parents[1]
        return next(each for root in (package, package.parent) if (each := root / "templates" / BUILT_IN).is_dir())
    if not Path(name).is_dir():
        raise InputError(f"The template directory {name} does not exist. The built-in one is named {BUILT_IN}.")
    return Path(name)


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(each for each in folder.iterdir() if not each.name.startswith((".", "__")))
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error.strerror}.") from error


def _files(directory: Path) -> Iterator[tuple[str, str | None, Path]]:
    entries = _entries(directory)
    numbered = any(re.fullmatch(r"0\d{3}", each.stem) and formats.is_image(each) for each in entries)
    for entry in entries:
        if formats.is_image(entry):  # numbered as `write_examples` does, they are the examples of one part
            yield directory.resolve().name if numbered else entry.stem, None, entry
        for inner in _entries(entry) if entry.is_dir() else ():
            if formats.is_image(inner):
                yield entry.name, None, inner
            yield from (
                (entry.name, inner.name, each)
                for each in (_entries(inner) if inner.is_dir() else ())
                if formats.is_image(each)
            )


def read_picture(path: Path, limits: Limits = EXAMPLE_LIMITS) -> tuple[Array, "Array | None"]:
    """The first page as grey or RGB, and its opacity from 0 to 1 if it has one."""
    raster = formats.read(path, limits)
    page = raster.pages[0][EVERYTHING]
    colours = page[..., : raster.channels - raster.alpha]
    if raster.alpha and (seen := page[..., -1] > 0).any():  # what lies under transparency is arbitrary
        colours = np.where(seen[..., None], colours, colours[seen].mean(0).astype(colours.dtype))
    if not np.isfinite(colours).all():
        raise InputError(f"{path} has holes, but examples must be whole.")
    opacity = page[..., -1] / np.float32(page[..., -1].max() or 1) if raster.alpha else None
    return colours if colours.shape[2] in (1, 3) else colours.mean(2, keepdims=True), opacity


def read_example(path: Path) -> tuple[Array, "Array | None"]:
    pixels, outline = read_picture(path)
    if min(pixels.shape[:2]) < LEAST_SIDE:
        raise InputError(f"The example {path} is under {LEAST_SIDE} pixels wide or high.")
    return pixels, outline


def list_examples(directory: Path) -> list[tuple[str, str | None, Path]]:
    """The part, the variant and the path of each example."""
    listed = itertools.islice(_files(directory), MAX_EXAMPLES + 1)
    files = [(composed(name), variant and composed(variant), path) for name, variant, path in listed]
    if not files:
        raise InputError(f"The template directory {directory} holds no images.")
    if len(files) > MAX_EXAMPLES or len({name for name, _, _ in files}) > MAX_PARTS:
        raise InputError(f"{directory} is past the limit of {MAX_PARTS} parts and {MAX_EXAMPLES} examples.")
    return files


def write_examples(folder: Path, examples: Iterable[Crop], dtype: np.dtype[Any]) -> None:
    """Under numbers not yet taken: as PNG if that holds the pictures' `dtype`, else as float TIFF."""
    suffix, dtype = (".png", dtype) if dtype.name in ("uint8", "uint16") else (".tif", np.dtype("f4"))
    numbers = itertools.count(1)
    for pixels, variant in examples:
        inner = folder / (variant or "")
        path = next(each for number in numbers if not (each := inner / f"{number:04}{suffix}").exists())
        formats.write(path, Raster([convert(pixels, dtype)[0]]))


def _built_files(directory: Path) -> list[Path]:
    """What `write_directory` left there: the layout, and for each part that it lists, numbered examples of one size."""
    path = directory / layout.NAME
    if not path.is_file():
        return []
    built, parts, shapes = [path], layout.part_names(path), dict[str, tuple[int, ...]]()
    for name, _, example in _files(directory):
        if composed(name) in parts and example.parent != directory and re.fullmatch(r"\d{4,}\.(png|tif)", example.name):
            shape = formats.read(example, EXAMPLE_LIMITS).shape[:2]
            if shapes.setdefault(name, shape) == shape:
                built.append(example)
    return built


def check_target(directory: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse a directory that cannot be built without the loss of `inputs`, or of any other file of the user's."""
    if not directory.exists() or (directory.is_dir() and not any(directory.iterdir())):
        return
    if not (directory / layout.NAME).is_file():
        raise InputError(f"{directory} exists and is not a built template directory. Name a new one.")
    if not overwrite:
        raise InputError(f"{directory} exists already. Use --overwrite.")
    replaced = {each.resolve() for each in _built_files(directory)} - {each.resolve() for each in inputs}
    if other := next((path for _, _, path in _files(directory) if path.resolve() not in replaced), None):
        raise InputError(f"{other} is your own picture, and would count as an example. Move it, or build elsewhere.")


def files_read(name: str | Path) -> list[Path]:
    """The examples and the layout of a template directory, resolved."""
    directory = find(name)
    examples = (path for _, _, path in itertools.islice(_files(directory), MAX_EXAMPLES))
    return [atomic.real(path) for path in (*examples, *directory.glob(layout.NAME))]


def write_directory(
    directory: Path, parts: dict[str, list[Crop]], entries: layout.Entries, dtype: np.dtype[Any]
) -> None:
    """An earlier build's files go once the new ones are all written. Other files stay."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=directory) as scratch:
            for name, examples in parts.items():
                write_examples(Path(scratch, name), examples, dtype)
            Path(scratch, layout.NAME).write_text(layout.text(entries), "utf-8")
            written = sorted(each for each in Path(scratch).rglob("*") if each.is_file())
            for path in written:
                if (old := directory / path.relative_to(scratch)).exists():
                    atomic.inherit(path, old.stat())
            for path in _built_files(directory)[1:]:
                path.unlink()
                for folder in path.relative_to(directory).parents[:-1]:
                    with contextlib.suppress(OSError):  # it holds more
                        (directory / folder).rmdir()
            for path in written:
                os.renames(path, directory / path.relative_to(scratch))
    except OSError as error:
        raise InputError(f"Cannot write {directory}: {error.strerror or error}.") from error
