"""What it takes to fill one file: its paths and the user's options, checked before any work starts."""

import numbers
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from recon.app import arrays, checks, library
from recon.app.settings import Settings, is_number
from recon.common import MAX_PIXELS, InputError
from recon.io import atomic, formats, templates
from recon.io.gridding import Gridding
from recon.io.holes import Marking
from recon.io.raster import Limits
from recon.priors.parts.query import Query

SETTINGS = (
    *("quality", "denoise", "outliers", "smoothness", "symmetry", "texture", "max_memory"),
    *("bounds", "classes", "period", "wrap", "enclosed", "max_distance"),
)
SEARCH = ("adapt", "scale_range", "count", "place")
READING = (
    "mask",
    "invert_mask",
    "grow",
    "nodata",
    "size",
    "pixel_size",
    "extent",
    "y_up",
    "columns",
    "encoding",
    "crs",
    "max_pixels",
)
PATHS = ("reference", "within", "uncertainty", "figure")
OPTIONS = (*SETTINGS, *SEARCH, *READING, *PATHS, "noise", "templates", "dtype", "threads")


@dataclass(frozen=True)
class Reading:
    """How an input is opened."""

    marking: Marking = field(default_factory=Marking)
    gridding: Gridding = field(default_factory=Gridding)
    max_pixels: int = MAX_PIXELS

    @classmethod
    def of(cls, options: dict[str, Any]) -> "Reading":
        get, grow, most = options.get, options.get("grow") or 0, options.get("max_pixels") or MAX_PIXELS
        if get("invert_mask") and get("mask") is None:
            raise InputError("--invert-mask needs --mask.")
        if not (isinstance(grow, numbers.Integral) and int(grow) >= 0 and is_number(most, 1)):
            raise InputError(f"`grow` and `max_pixels` are counts of pixels; got {grow!r} and {most!r}.")
        mask = None if get("mask") is None else checks.path("mask", get("mask"))
        marking = Marking(mask, bool(get("invert_mask")), int(grow), arrays.nodata_from(get("nodata")))
        columns, crs = get("columns") and tuple(map(str, options["columns"])), get("crs") and str(get("crs"))
        grid = (get("size"), checks.sizes(get("pixel_size")), get("extent"), bool(get("y_up")))
        return cls(
            marking, Gridding(*grid, columns, get("encoding"), crs, bool(get("classes")), get("period")), int(most)
        )


@dataclass(frozen=True)
class Task:
    """Everything is a path or a plain value, so that a task can travel to another process or machine."""

    source: Path
    output: Path
    settings: Settings
    reading: Reading
    templates: str | None
    search: dict[str, Any]  # the other fields of a Query
    noise_map: Path | None
    reference: Path | None
    within: Path | None
    uncertainty: Path | None
    figure: Path | None
    dtype: str | None
    threads: int | None
    in_batch: bool = False

    @classmethod
    def of(cls, source: Any, output: Any, options: dict[str, Any], in_batch: bool = False) -> "Task":
        """From the options of `recon fill`, by their names in Python."""
        if unknown := options.keys() - set(OPTIONS):
            raise InputError(f"There is no option `{min(unknown)}`.")
        given = {name: value for name, value in options.items() if value is not None}
        noise, directory, dtype = given.get("noise"), given.get("templates"), checks.dtype(given.get("dtype"))
        mapped = noise is not None and not isinstance(noise, numbers.Real) and str(noise) != "poisson"
        search = checks.search(directory, *map(given.get, SEARCH))
        settings = {name: given[name] for name in SETTINGS if name in given}
        return cls(
            source=checks.path("source", source),
            output=checks.path("output", output),
            settings=Settings(noise=1.0 if mapped else noise, **settings),
            reading=Reading.of(given),
            templates=directory if directory in (None, templates.BUILT_IN) else os.path.abspath(directory),  # noqa: PTH100
            search=search,
            noise_map=checks.path("noise", noise) if mapped else None,
            **{name: checks.path(name, given[name]) if name in given else None for name in PATHS},
            dtype=None if dtype is None else dtype.name,
            threads=checks.threads(given.get("threads")),
            in_batch=in_batch,
        )

    @property
    def limits(self) -> Limits:
        return Limits(self.reading.max_pixels, self.settings.max_memory // 32)

    def read(self) -> list[Path]:
        paths = (self.source, self.reading.marking.mask, self.noise_map, self.reference, self.within)
        return [formats.split(path)[0] for path in paths if path]

    def written(self) -> list[Path]:
        return [path for path in (self.output, self.uncertainty, self.figure) if path]

    def check(self, replacing: bool, hint: str) -> None:
        """Refuse outputs that cannot be written."""
        if formats.for_output(self.output) is not formats.TIFF and self.reading.gridding.crs:
            raise InputError(f"Cannot write {self.output}: with --crs the result is a GeoTIFF, so name a .tif file.")
        if self.uncertainty and formats.for_output(self.uncertainty).name not in ("TIFF", "FITS", "NPY"):
            raise InputError(
                f"Cannot write {self.uncertainty}: the uncertainty is in floats, so it needs TIFF, FITS or NPY."
            )
        if self.figure:
            from recon.app.figures import check_suffix

            check_suffix(self.figure)
        for path in self.written():
            atomic.check_target(path, replacing, hint)

    def query(self) -> Query | None:
        return None if self.templates is None else library.query(self.templates, **self.search)


def refuse_clashes(tasks: Sequence[Task], report: Path | None) -> None:
    """Names that differ only in case clash too, as they do on many file systems."""
    read = {atomic.real(path) for task in tasks for path in task.read()}
    if tasks[0].templates:
        read.update(templates.files_read(tasks[0].templates))
    written = dict[str, Path]()
    owned: Iterable[tuple[Path, Path]] = [(task.source, path) for task in tasks for path in task.written()]
    for owner, path in [*owned, (report, report)] if report else owned:
        if atomic.real(path) in read:
            raise InputError(f"{path} is an input, and would be lost. Write the result elsewhere.")
        if (key := str(atomic.real(path)).casefold()) in written:
            same = written[key] == owner
            advice = "Give each output a name of its own." if same else "Put {stem} in the path, or rename one input."
            raise InputError(f"{path} would be written twice, for {written[key]} and for {owner}. {advice}")
        written[key] = owner
