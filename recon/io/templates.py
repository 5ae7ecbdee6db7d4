"""Reading and writing the files of a template directory."""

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
MESH = "mesh.npz"  # This file holds the networks that find faces.
EXAMPLE_LIMITS = Limits(pixels=10**8)  # An example's picture is held in memory whole.
LEAST_SIDE = 4  # An example is at least this many pixels wide and high.

Crop = tuple[Array, str | None]  # an example's pixels, and its variant
Listed = tuple[str, str | None, Path]  # an example's part, its variant, and its file
Stamps = tuple[tuple[Path, int, int], ...]


def find(name: str | Path) -> Path:
    """The bare word `face` is the built-in directory; a folder of that name is `./face`."""
    if name == BUILT_IN:
        package = Path(__file__).parents[1]
        installed = package / "templates" / BUILT_IN
        return installed if installed.is_dir() else package.parent / "templates" / BUILT_IN
    if not Path(name).is_dir():
        raise InputError(f"The template directory {name} does not exist. The built-in one is named {BUILT_IN}.")
    return Path(name)


def mesh_file(directory: Path) -> Path:
    """Return the file of the networks that find faces: the directory's own, or else the built-in one."""
    return directory / MESH if (directory / MESH).exists() else find(BUILT_IN) / MESH


def _entries(folder: Path) -> list[Path]:
    """List what a folder holds, but for hidden names. A file holds nothing."""
    if not folder.is_dir():
        return []
    with atomic.os_errors("read", folder):
        return sorted(each for each in folder.iterdir() if not each.name.startswith((".", "__")))


def _files(directory: Path) -> Iterator[Listed]:
    """Yield the part, the variant and the path of each PART.png, PART/*.png and PART/VARIANT/*.png."""
    entries = _entries(directory)
    # Images that are numbered as `write_examples` numbers them are all examples of one part, and so are very many.
    loose = {each for each in entries if formats.is_image(each)}
    are_one_part = len(loose) > MAX_PARTS or any(re.fullmatch(r"0\d{3}", each.stem) for each in loose)
    for entry in entries:
        if entry in loose:
            yield directory.resolve().name if are_one_part else entry.stem, None, entry
        for inner in _entries(entry):
            if formats.is_image(inner):
                yield entry.name, None, inner
            yield from ((entry.name, inner.name, each) for each in _entries(inner) if formats.is_image(each))


def read_picture(path: Path, limits: Limits = EXAMPLE_LIMITS) -> tuple[Array, "Array | None"]:
    """Return the first page as grey or RGB, and its opacity from 0 to 1 if it has one."""
    raster = formats.read(path, limits)
    page = raster.pages[0][EVERYTHING]
    colours = page[..., : raster.channels - raster.alpha]
    if raster.alpha and (visible := page[..., -1] > 0).any():  # What lies under transparency is arbitrary.
        colours = np.where(visible[..., None], colours, colours[visible].mean(0).astype(colours.dtype))
    if not np.isfinite(colours).all():
        raise InputError(f"{path} has holes, but examples must be whole.")
    opacity = page[..., -1] / np.float32(page[..., -1].max() or 1) if raster.alpha else None
    return colours if colours.shape[2] in (1, 3) else colours.mean(2, keepdims=True), opacity


def read_example(path: Path) -> tuple[Array, "Array | None"]:
    pixels, outline = read_picture(path)
    if min(pixels.shape[:2]) < LEAST_SIDE:
        raise InputError(f"The example {path} is under {LEAST_SIDE} pixels wide or high.")
    return pixels, outline


def check_counts(source: Path, names: list[str]) -> None:
    """Refuse too many parts or examples. `names` has the part of each example."""
    if len(names) > MAX_EXAMPLES or len(set(names)) > MAX_PARTS:
        raise InputError(f"{source} is past the limit of {MAX_PARTS} parts and {MAX_EXAMPLES} examples.")


def list_examples(directory: Path) -> list[Listed]:
    """Return the part, the variant and the path of each example."""
    listed = itertools.islice(_files(directory), MAX_EXAMPLES + 1)
    files = [(composed(name), variant and composed(variant), path) for name, variant, path in listed]
    if not files:
        raise InputError(f"The template directory {directory} holds no images.")
    check_counts(directory, [name for name, _, _ in files])
    return files


def write_examples(folder: Path, examples: Iterable[Crop], dtype: np.dtype[Any]) -> None:
    """Write examples under unused numbers: as PNG if that holds the pictures' `dtype`, else as float TIFF."""
    suffix, dtype = (".png", dtype) if dtype.name in ("uint8", "uint16") else (".tif", np.dtype("f4"))
    numbers = itertools.count(1)
    for pixels, variant in examples:
        candidates = (folder / (variant or "") / f"{number:04}{suffix}" for number in numbers)
        path = next(each for each in candidates if not each.exists())
        formats.write(path, Raster([convert(pixels, dtype)[0]]))


def _built_files(directory: Path) -> list[Path]:
    """List what an earlier build wrote: the layout, then each of its parts' numbered examples of one size."""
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
    """Return the resolved paths of a template directory's examples, layout and face networks."""
    directory = find(name)
    examples = (path for _, _, path in itertools.islice(_files(directory), MAX_EXAMPLES))
    return [atomic.real(path) for path in (*examples, *directory.glob(layout.NAME), mesh_file(directory))]


def stamps(name: str | Path) -> Stamps:
    """Return each file's path, time and size, which tell whether a directory has changed."""
    return tuple((path, (status := path.stat()).st_mtime_ns, status.st_size) for path in files_read(name))


def write_directory(
    directory: Path, parts: dict[str, list[Crop]], entries: layout.Entries, dtype: np.dtype[Any]
) -> None:
    """Write a template directory. An earlier build's files go once all new ones are written; other files stay."""
    with atomic.os_errors("write", directory):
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
                    with contextlib.suppress(OSError):  # The folder is not empty.
                        (directory / folder).rmdir()
            for path in written:
                os.renames(path, directory / path.relative_to(scratch))
