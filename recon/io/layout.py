"""A template directory's layout.toml: how its parts lie to each other."""

import math
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import tomli_w

from recon.common import InputError, composed

NAME = "layout.toml"
FORMAT = 1  # Only this version of the file's format is read and written.
LENGTHS = {"box": (4,), "scales": (2,), "place": (3, 4), "spread": (3, 4)}  # Each key takes this many numbers.
KEYS = (*LENGTHS, "margin", "parent", "mirror")

Entries = dict[str, dict[str, Any]]  # for each part, what the layout says of it


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _problem(entry: Any, parts: Collection[str]) -> str | None:
    """Say what is wrong with a part's entry, if anything is."""
    if not isinstance(entry, dict):
        return "must be a table"
    for key, value in entry.items():
        if key not in KEYS:
            return f"has the unknown key {key!r}; the keys are {', '.join(KEYS)}"
        is_numbers = isinstance(value, list) and all(map(_is_number, value))
        if key in LENGTHS and not (is_numbers and len(value) in LENGTHS[key]):
            return f"needs {' or '.join(map(str, LENGTHS[key]))} numbers for {key}"
        if key in ("parent", "mirror") and not (isinstance(value, str) and value in parts):
            return f"has the {key} {value!r}, which is not a part"
    if ("parent" in entry) != ("place" in entry):
        return "needs both a parent and a place, or neither"
    margin, scales = entry.get("margin", 0), entry.get("scales", [])
    if not (_is_number(margin) and 0 <= margin <= 0.5):
        return "needs a margin from 0 to 0.5"
    sizes = [*entry.get("box", ())[2:], *entry.get("place", ())[2:3], *scales]
    if min(sizes, default=1) <= 0 or min(entry.get("spread", [0])) < 0 or scales != sorted(scales):
        return "needs positive sizes, scales in rising order, and no negative spread"
    return None


def _entries(path: Path) -> Entries:
    try:
        layout = tomllib.loads(composed(path.read_text("utf-8-sig")))
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read: {error}.") from error
    version, entries = layout.pop("format", None), layout.get("parts", {})
    if version != FORMAT:
        raise InputError(f"{path} must say format = {FORMAT}, which is what this version reads; it says {version!r}.")
    if set(layout) - {"parts"} or not isinstance(entries, dict):
        raise InputError(f"{path} may hold only `format` and [parts.NAME] tables, not {', '.join(sorted(layout))}.")
    return entries


def part_names(path: Path) -> list[str]:
    return list(_entries(path))


def read(path: Path, parts: Collection[str]) -> Entries:
    """Read the entries, and check them against the `parts` that have examples."""
    entries = _entries(path)
    for name, entry in entries.items():
        problem = _problem(entry, parts) if name in parts else "has no examples"
        if problem:
            raise InputError(f"{path}: the part {name!r} {problem}.")
    for name in entries:
        line = [name]
        while parent := entries.get(line[-1], {}).get("parent"):
            if parent in line:
                raise InputError(f"{path}: the part {parent!r} is its own ancestor.")
            line.append(parent)
    return entries


def text(entries: Entries) -> str:
    return tomli_w.dumps({"format": FORMAT, "parts": entries})
