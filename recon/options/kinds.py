"""The kinds of value that options take: how each is typed on the command line, and how it is checked."""

import math
import numbers
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recon.common import Box, composed


@dataclass(frozen=True)
class Kind:
    form: str  # How the help shows a value, such as X,Y,W,H.
    rule: str  # The words that complete "… must be" in a refusal.
    check: Callable[[Any], Any]  # It returns the value as `Settings` holds it, or raises ValueError or TypeError.
    parse: Callable[[str], Any] = lambda text: text  # It reads a value from the command line.
    repeats: bool = False  # Whether the value is a list, of which the command line gives one entry at a time.


def _provided(condition: object, value: Any) -> Any:
    """Return `value` provided that `condition` holds."""
    if not condition:
        raise ValueError
    return value


def _real(value: Any) -> Any:
    """Return a scalar as a Python number. Integers stay integers, since a float would round the largest."""
    value = value.item() if getattr(value, "shape", None) == () else value
    return _provided(isinstance(value, numbers.Real), value)


def _parse_number(text: str) -> float:
    return int(text) if re.fullmatch(r"\s*[-+]?\d+\s*", text) else float(text)


def _parse_numbers(text: str) -> tuple[float, ...]:
    return tuple(map(float, re.split("[,xX×]", text)))


def number(form: str, least: float = 0, most: float = math.inf, rule: str = "") -> Kind:
    def check(value: Any) -> Any:
        return _provided(least <= _real(value) <= most and math.isfinite(value), _real(value))

    return Kind(form, rule or f"a number of {least:g} or more", check, float)


def integer(least: int) -> Kind:
    def check(value: Any) -> int:
        return int(_provided(least <= _real(value) and not value % 1, value))

    return Kind("N", f"a whole number of {least} or more", check, _parse_number)


def several(form: str, rule: str, valid: Callable[..., object], plain: Callable[[Any], Any] = tuple) -> Kind:
    """A kind of several numbers. They are the arguments of `valid`, which so also says how many there are."""

    def check(given: Any) -> Any:
        values = [_real(given)] if isinstance(given, numbers.Real) else list(map(_real, given))
        return plain(_provided(valid(*values), values))

    return Kind(form, rule, check, _parse_numbers)


def choice(*words: str) -> Kind:
    return Kind("|".join(words), f"one of {', '.join(words)}", lambda value: _provided(value in words, value))


def positive(*values: float) -> bool:
    return all(0 < each < math.inf for each in values)


def _is_box(x: float, y: float, width: float, height: float) -> bool:
    return math.isfinite(x + y) and positive(width, height)


def _parse_bytes(text: str) -> int:
    digits, unit = re.split(r"(?=[KMGT]?$)", re.sub("I?B$", "", text.upper()), maxsplit=1)
    return int(float(digits) * 1024 ** " KMGT".index(unit or " "))


def _parse_noise(text: str) -> Any:
    try:
        return float(text)
    except ValueError:
        return "poisson" if text.lower() == "poisson" else Path(text)


def _noise(value: Any) -> Any:
    is_scalar = isinstance(value, numbers.Real) or getattr(value, "shape", None) == ()
    return NON_NEGATIVE.check(value) if is_scalar else value


def _nodata(given: Any) -> tuple[tuple[float, ...], ...]:
    def listed(value: Any) -> list[Any]:
        return list(value) if hasattr(value, "__len__") and getattr(value, "shape", None) != () else [value]

    return tuple(tuple(map(_real, _provided(listed(each), listed(each)))) for each in listed(given))


def _places(given: Any) -> tuple[tuple[str, tuple[float, ...]], ...]:
    items = given.items() if isinstance(given, Mapping) else given
    tilted = several("", "", lambda x, y, width, height, tilt=0: _is_box(x, y, width, height) and math.isfinite(tilt))
    return tuple((composed(_provided(name, str(name))), tilted.check(box)) for name, box in items)


def _parse_place(text: str) -> tuple[str, tuple[float, ...]]:
    name, _, box = text.rpartition("=")
    return name, _parse_numbers(box)


def _images(given: Any) -> tuple[Any, ...]:
    """Return one image or a list of them as a tuple. A list of lists of numbers is one image."""
    many = isinstance(given, list | tuple) and all(
        isinstance(each, str | os.PathLike) or getattr(each, "ndim", 0) > 1 for each in given
    )
    return tuple(given) if many else (given,)


def _regions(given: Any) -> list[Any]:
    """Return one region or several as a list. Four numbers are one box, and an array is one mask."""
    many = isinstance(given, list | tuple) and not (given and isinstance(given[0], numbers.Real))
    return list(given) if many else [given]


def _box_or_mask(given: Any) -> Any:
    return given if isinstance(given, str | os.PathLike) or getattr(given, "ndim", 0) > 1 else BOX.check(given)


def _parse_box_or_path(text: str) -> Any:
    return _parse_numbers(text) if re.fullmatch(r"[-+\d\s.,xX×]+", text) else Path(text)


def _dtype(given: Any) -> str:
    import numpy as np

    return str(_provided(np.dtype(given).kind in "biuf", np.dtype(given).name))


FLAG = Kind("", "True, False or None", lambda value: bool(_provided(value in (True, False), value)))
TEXT = Kind("NAME", "a name", str)
PATH = Kind("FILE", "a path", Path, Path)
IMAGE = Kind("FILE", "an image", lambda value: value, Path)  # It is an array or a path, as the input is.
IMAGES = Kind("FILE", "an image, or a list of them", _images, Path, repeats=True)
FOLDER = Kind("DIR", "a path", lambda value: _provided(isinstance(value, str | os.PathLike), value))
NON_NEGATIVE = number("NUMBER")
BOX = several("X,Y,W,H", "x, y, and a positive width and height", _is_box, Box._make)
BOXES = Kind(BOX.form, BOX.rule, lambda given: tuple(map(BOX.check, _regions(given))), _parse_numbers, repeats=True)
REGIONS = Kind(
    "X,Y,W,H|FILE", "a box with a positive width and height, or a mask",
    lambda given: tuple(map(_box_or_mask, _regions(given))), _parse_box_or_path, repeats=True,
)  # fmt: skip
BYTES = Kind("SIZE", "at least 512M, or 536870912 bytes", number("", 2**29).check, _parse_bytes)
DTYPE = Kind("TYPE", "a type of real numbers, such as uint16 or float32", _dtype)
NOISE = Kind("SIGMA|FILE|poisson", "a standard deviation of 0 or more, a map of them, or poisson", _noise, _parse_noise)
NODATA = Kind(
    "VALUE", "a number, or a list of numbers or of colours such as 255,0,0", _nodata,
    lambda text: tuple(map(_parse_number, text.split(","))), repeats=True,
)  # fmt: skip
PLACES = Kind(
    "NAME=X,Y,W,H[,TILT]", "a part's name with its x, y, width, height and perhaps tilt",
    _places, _parse_place, repeats=True,
)  # fmt: skip
COUNT = Kind(
    "N|any", "a positive whole number, or any", lambda value: value if value == "any" else integer(1).check(value),
    lambda text: "any" if text.lower() == "any" else int(text),
)  # fmt: skip
AXIS = Kind(
    "N|none", "an axis's number, such as 0 or -1, or none",
    lambda value: value if value in ("auto", "none") else int(_provided(not _real(value) % 1, value)),
    lambda text: text.lower() if text.isalpha() else int(text),
)  # fmt: skip
COLUMNS = Kind("X,Y,VALUE", "a list of columns", lambda names: tuple(map(str, names)), lambda text: text.split(","))
