"""What it takes to fill one file: its paths and the user's options, checked before any work starts."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recon.app import checks
from recon.common import Box, InputError
from recon.io import atomic, formats, templates
from recon.options import FileOptions, Settings, checked, described
from recon.options.kinds import IMAGE, IMAGES, NOISE, PATH, REGIONS

READ = tuple(name for name, each in described(FileOptions).items() if each.kind in (IMAGE, IMAGES, NOISE, REGIONS))
WRITTEN = tuple(name for name, option in described(FileOptions).items() if option.kind is PATH)


@dataclass(frozen=True)
class Task:
    """Everything is a path or a plain value, so that a task can travel to another process or machine."""

    source: Path
    output: Path
    settings: Settings
    in_batch: bool = False

    @classmethod
    def of(cls, source: Any, output: Any, options: Mapping[str, Any], in_batch: bool = False) -> "Task":
        settings = dict(checked(options, FileOptions))
        for name in READ:
            value = settings[name]
            if described(FileOptions)[name].kind.repeats:
                settings[name] = tuple(each if isinstance(each, Box) else checks.path(name, each) for each in value)
            elif value is not None and not (
                name == "noise" and (isinstance(value, int | float) or str(value) == "poisson")
            ):
                settings[name] = checks.path(name, value)
        if settings["templates"] not in (None, templates.BUILT_IN):
            settings["templates"] = os.path.abspath(settings["templates"])  # noqa: PTH100
        return cls(checks.path("source", source), checks.path("output", output), settings, in_batch)

    def read(self) -> list[Path]:
        paths = [self.source]
        for value in (self.settings[name] for name in READ):
            paths += value if isinstance(value, tuple) else [value]
        return [formats.split(path)[0] for path in paths if isinstance(path, Path)]

    def written(self) -> list[Path]:
        return [path for path in (self.output, *(self.settings[name] for name in WRITTEN)) if path]

    def check(self, replacing: bool, hint: str) -> None:
        """Refuse outputs that cannot be written."""
        if formats.for_output(self.output) is not formats.TIFF and self.settings["crs"]:
            raise InputError(f"Cannot write {self.output}: with --crs the result is a GeoTIFF, so name a .tif file.")
        if (path := self.settings["uncertainty"]) and formats.for_output(path).name not in ("TIFF", "FITS", "NPY"):
            raise InputError(f"Cannot write {path}: the uncertainty is in floats, so it needs TIFF, FITS or NPY.")
        if (path := self.settings["save_mask"]) and formats.for_output(path).name in ("JPEG", "NetCDF"):
            raise InputError(f"Cannot write {path}: a mask needs a plain, lossless format, such as PNG or TIFF.")
        if self.settings["figure"]:
            from recon.app.figures import check_suffix

            check_suffix(self.settings["figure"])
        for path in self.written():
            atomic.check_target(path, replacing, hint)


def refuse_clashes(tasks: Sequence[Task], report: Path | None) -> None:
    """Names that differ only in case clash too, as they do on many file systems."""
    read = {atomic.real(path) for task in tasks for path in task.read()}
    if directory := tasks[0].settings["templates"]:
        read.update(templates.files_read(directory))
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
