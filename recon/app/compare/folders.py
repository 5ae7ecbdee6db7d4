"""Comparing two folders, whose files are paired by their paths."""

import filecmp
from collections.abc import Iterator, Sequence
from pathlib import Path

from recon.app import checks
from recon.app.compare.images import Comparison, Tolerance, compare_pair
from recon.common import Box, InputError
from recon.io import atomic, formats, inputs
from recon.io.formats.sidecars import sidecars

# These files are known to hold no picture. Any other might, so it is compared.
NOTE_SUFFIXES = (".txt", ".md", ".rst", ".log", ".json", ".jsonl", ".xml", ".yaml", ".yml", ".toml", ".html", ".ini")
SCRIPT_SUFFIXES = (".py", ".pyc", ".sh")
NOTE_NAMES = ("readme", "license", "makefile", "thumbs.db")


def _below(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield the files below a folder, and links that lead nowhere. Links to folders are followed unless they loop."""
    if atomic.real(folder) in above:
        return
    for path in folder.iterdir():
        if path.is_dir():
            yield from _below(path, (*above, atomic.real(folder)))
        elif path.is_file() or not path.exists():
            yield path


def _is_readable(path: Path) -> bool:
    """Whether the file's name, or the start of a text, promises a format that recon reads."""
    return formats.suffix(path) in formats.BY_SUFFIX or (path.suffix.lower() == ".txt" and not inputs.is_table(path))


def _names(root: Path) -> set[Path]:
    """List the files that may hold a picture. Sidecars are left out, as they are read with their images."""
    files = [each for each in _below(root) if not each.name.startswith(".")]
    images = {each for each in files if _is_readable(each)}
    others = {
        each
        for each in files
        if each.suffix.lower() not in NOTE_SUFFIXES + SCRIPT_SUFFIXES
        and each.name.lower() not in NOTE_NAMES
        and not any(part.startswith(".") for part in each.relative_to(root).parts)
    }
    return {each.relative_to(root) for each in images | others.difference(*map(sidecars, images))}


def _compared(result: Path, golden: Path, tolerance: Tolerance, ignore: Sequence[Box | Path]) -> Comparison:
    """Compare two files of one name. Whatever keeps them from being read is a fault, and the other pairs go on."""
    try:
        with checks.on_files():
            if _is_readable(result) or _is_readable(golden):
                return compare_pair(result, golden, tolerance, ignore, None, in_folder=True)
            same = filecmp.cmp(result, golden, shallow=False)
            faults = [] if same else ["the bytes differ, and recon cannot read this type to say by how much"]
    except InputError as error:
        faults = [str(error).removesuffix(".")]
    return Comparison(str(result), str(golden), faults)


def compare_folders(
    folder: Path, golden: Path, tolerance: Tolerance, ignore: Sequence[Box | Path], diffs: Path | None
) -> list[Comparison]:
    """Compare the files that have the same path below both folders. Each pair that fails gets a picture in `diffs`."""
    for region in ignore:
        if isinstance(region, Path):
            formats.read(region)  # A mask that cannot be read is a wrong call, and no fault of each pair.
    with checks.on_files():
        own, theirs = _names(folder), _names(golden)
    if not own | theirs:
        raise InputError(f"Neither {folder} nor {golden} holds an image.")
    found = []
    for name in sorted(own | theirs):
        pair = folder / name, golden / name
        if name in own and name in theirs:
            comparison = _compared(*pair, tolerance, ignore)
        else:
            fault = f"it is missing from {golden if name in own else folder}"
            comparison = Comparison(str(pair[0]), str(pair[1]), [fault])
        if diffs and not comparison and comparison.differing:
            compare_pair(*pair, tolerance, ignore, diffs / f"{name}.diff.png", in_folder=True)
        elif diffs:
            (diffs / f"{name}.diff.png").unlink(missing_ok=True)
        found.append(comparison)
    return found
