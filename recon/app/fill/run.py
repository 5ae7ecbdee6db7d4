"""The one fill, which every image and every page of a series goes through."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from recon.app.fill.damage import without_damage
from recon.app.fill.group import GroupFill
from recon.app.fill.job import Job, wants_texture
from recon.app.fill.output import Output
from recon.app.fill.report import merged, seen_from, summed
from recon.common import InputError, Window, strips
from recon.grids import windows
from recon.grids.masked import MaskedImage
from recon.model.bands import Bands
from recon.model.meaning import Meaning
from recon.model.report import NOTHING, Report
from recon.native import threads
from recon.native.mapper import Mapper
from recon.options import Settings

# By default, known pixels are denoised where they are the minority: under this fraction of the pixels near the data.
SPARSE_DENSITY = 0.5


def fill_alone(job: Job, output: Output, mapper: Mapper) -> Report:
    """Fill an image that is in no series. It is an error if it has nothing to fill from."""
    if all(job.usable.read(window)[1].all() for window in strips(job.image.pixels.shape)):
        avoided = " or avoided" * (job.area.avoided is not None)
        raise InputError(f"Every pixel is missing{avoided}, so there is nothing to fill from.")
    job.area.check(job.image)
    job, marks = without_damage(job)
    report = fill(job, job.meaning(output.image.dtype), output, mapper)
    if not report.filled:
        job.area.check_distance(job.image)
    return marks.reported(report)


def fill(job: Job, meaning: Meaning, output: Output, mapper: Mapper) -> Report:
    """Fill the image into `output`. A colour mosaic, or a map that wraps round, is filled on the grids of its views."""
    with threads.using(job.settings["threads"]):
        reports = []
        for view in job.views():
            report = _fill_groups(job.through(view), meaning, output.through(view), mapper, view.margin)
            reports.append(seen_from(view, report))
        return summed(reports) if reports else _fill_groups(job, meaning, output, mapper, 0)


def _fill_groups(job: Job, meaning: Meaning, output: Output, mapper: Mapper, margin: int) -> Report:
    """Fill each group of channels that share their holes. `margin` columns on either side are only for wrapping.

    A group without data is filled from the series' prediction if there is one, and else stays missing.
    """
    predicted = job.prediction.channels if job.prediction else ()
    groups = meaning.bands(meaning.coded(job.usable))
    groups = list(_split(groups, meaning, predicted))
    groups = job.with_areas(meaning.coded(job.image), groups)
    job = replace(job, settings=_decided(job, groups))
    reports, empty = [], list[int]()
    for index, bands in enumerate(groups):
        channels = meaning.channels(bands.channels)
        empty += [] if bands.observed else channels
        if job.prediction and set(channels) & set(predicted):
            rescaled = bands.in_units_of(job.prediction.mean)
            reports.append(GroupFill(job, meaning, rescaled, output, margin).fill(mapper))
        elif bands.observed:
            reports.append(GroupFill(replace(job, prediction=None), meaning, bands, output, margin).fill(mapper))
        else:
            groups[index] = bands.within(np.broadcast_to(False, bands.shape))
            output.copy(replace(job.image, area=groups[index].image.area), channels)
    core = slice(0, job.image.shape[0]), slice(margin, job.image.shape[1] - margin)
    report = replace(merged(reports or [NOTHING]), empty_channels=tuple(channel + 1 for channel in sorted(empty)))
    if len(groups) == len(reports) == 1:
        return report
    # A pixel may be missing in several groups, so the groups' counts cannot be added.
    areas = [(meaning.channels(bands.channels)[0], bands.image) for bands in groups]
    filled, left = _count_gaps(job.image, areas, core)
    return replace(report, filled=filled, left=left, observed=windows.area(core) - filled - left)


def _split(groups: list[Bands], meaning: Meaning, predicted: tuple[int, ...]) -> Iterator[Bands]:
    """Split the groups of which only some channels are `predicted`."""
    for bands in groups:
        chosen = np.array([meaning.channels([channel])[0] in predicted for channel in bands.channels])
        if chosen.any() and not chosen.all():
            yield from (Bands.of(bands.image, np.compress(each, bands.channels).tolist()) for each in (chosen, ~chosen))
        else:
            yield bands


def _count_gaps(image: MaskedImage, groups: list[tuple[int, MaskedImage]], core: Window) -> tuple[int, int]:
    """How many pixels were filled in any group of channels, and how many others stay missing in any."""
    filled = left = 0
    for window in filter(None, (windows.shared(strip, core) for strip in strips(image.pixels.shape))):
        missing = image.read(window)[1]
        inpainted = np.any([missing[..., channel] & group.changeable(window) for channel, group in groups], axis=0)
        filled += int(inpainted.sum())
        left += int(np.sum(missing.any(2) & ~inpainted))
    return filled, left


def _decided(job: Job, groups: list[Bands]) -> Settings:
    """Return the settings with those defaults decided that depend on the image."""
    settings, noise = job.settings, job.settings["noise"]
    if settings["classes"]:  # The priors and the noise model of photographs do not apply to labels.
        return {**settings, "denoise": False, "outliers": False, "texture": False, "quality": "fast"}
    denoise = settings["denoise"]
    if denoise is None and noise is not None:
        denoise = bool(noise)
    elif denoise is None:
        densities = [each.density_near_data for each in groups if each.observed]
        denoise = bool(np.mean(densities or 1) < SPARSE_DENSITY)
    # Left at None, only widespread outliers are discounted. Pixels that may not change have none.
    outliers = settings["outliers"] if denoise and noise != 0 else bool(settings["outliers"])
    texture = wants_texture(settings, job.image.pixels)
    return {**settings, "denoise": denoise, "outliers": outliers, "texture": texture}
