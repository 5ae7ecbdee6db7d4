"""What it takes to fill one file: its paths and the user's options, checked before any work starts."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recon.app import checks
from recon.common import Box, InputError
from recon.io import atomic, formats, templates
from recon.options import OPTIONS, FileOptions, Settings, checked
from recon.options.kinds import IMAGE, IMAGES, NOISE, PATH, REGIONS

# These options name files that are read, and files that are written.
READ = tuple(name for name, option in OPTIONS.items() if option.kind in (IMAGE, IMAGES, NOISE, REGIONS))
WRITTEN = tuple(name for name, option in OPTIONS.items() if option.kind is PATH)


@dataclass(frozen=True)
class Task:
    """One file to fill. It holds only paths and plain values, so it can travel to another process or machine."""

    source: Path
    output: Path
    settings: Settings
    in_batch: bool = False

    @classmethod
    def of(cls, source: Any, output: Any, options: Mapping[str, Any], in_batch: bool = False) -> "Task":
        settings: Any = checked(options, FileOptions)  # Its entries are taken by names that mypy cannot know.
        for name in READ:
            value = settings[name]
            is_noise_level = name == "noise" and (isinstance(value, int | float) or str(value) == "poisson")
            if OPTIONS[name].kind.repeats:
                settings[name] = tuple(each if isinstance(each, Box) else checks.path(name, each) for each in value)
            elif value is not None and not is_noise_level:
                settings[name] = checks.path(name, value)
        if settings["templates"] not in (None, templates.BUILT_IN):
            settings["templates"] = os.path.abspath(settings["templates"])  # noqa: PTH100
        return cls(checks.path("source", source), checks.path("output", output), settings, in_batch)

    def paths(self, *names: str) -> list[Path]:
        """The files that these options name."""
        values = map(self.settings.get, names)
        entries = (each for value in values for each in (value if isinstance(value, tuple) else [value]))
        return [each for each in entries if isinstance(each, Path)]

    def written(self) -> list[Path]:
        return [self.output, *self.paths(*WRITTEN)]

    @property
    def keeps_inks(self) -> bool:
        """Whether a CMYK picture is filled ink by ink. The result must hold inks, and no option may speak of RGB."""
        settings = self.settings
        in_rgb = settings["templates"] or settings["reference"] or any(len(each) != 4 for each in settings["nodata"])
        return formats.for_output(self.output).inks and not in_rgb and not settings["dtype"]

    def check(self, replacing: bool, hint: str) -> None:
        """Refuse outputs that cannot be written."""
        if formats.for_output(self.output) is not formats.TIFF and self.settings["crs"]:
            raise InputError(f"Cannot write {self.output}: with --crs the result is a GeoTIFF, so name a .tif file.")
        if (path := self.settings["uncertainty"]) and formats.for_output(path).name not in ("TIFF", "FITS", "NPY"):
            raise InputError(f"Cannot write {path}: the uncertainty is in floats, so it needs TIFF, FITS or NPY.")
        if (path := self.settings["save_mask"]) and formats.for_output(path).name in ("JPEG", "AVIF", "NetCDF"):
            raise InputError(f"Cannot write {path}: a mask needs a plain, lossless format, such as PNG or TIFF.")
        if self.settings["figure"]:
            from recon.app.figures import check_suffix

            check_suffix(self.settings["figure"])
        for path in self.written():
            atomic.check_target(path, replacing, hint)


def refuse_clashes(tasks: Sequence[Task], report: Path | None) -> None:
    """Refuse an output that is an input or another output. Case is ignored among outputs, as file systems may."""
    read = {atomic.real(formats.split(path)[0]) for task in tasks for path in (task.source, *task.paths(*READ))}
    if directory := tasks[0].settings["templates"]:
        read.update(templates.files_read(directory))
    written = dict[str, Path]()
    owned = [(task.source, path) for task in tasks for path in task.written()]
    for owner, path in [*owned, (report, report)] if report else owned:
        if atomic.real(path) in read:
            raise InputError(f"{path} is an input, and would be lost. Write the result elsewhere.")
        key = str(atomic.real(path)).casefold()
        if key in written:
            same = written[key] == owner
            advice = "Give each output a name of its own." if same else "Put {stem} in the path, or rename one input."
            raise InputError(f"{path} would be written twice, for {written[key]} and for {owner}. {advice}")
        written[key] = owner
