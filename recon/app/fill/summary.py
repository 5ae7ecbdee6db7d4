"""A report as a line or two for people."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from recon.app.fill.report import summed
from recon.common import MOST_NAMED, Message, warning
from recon.model.report import Report
from recon.options import Settings
from recon.priors import candidates

MOST_LISTED = 12  # A warning lists at most this many pages by name.


@dataclass(frozen=True)
class Asked:
    """What the wording depends on, beside the report."""

    causes: tuple[str, ...]  # What marked the holes.
    channels: int
    settings: Settings  # Whether texture is invented has been decided.
    narrowed: bool  # Whether bounds, or the output's type, may change known values.
    passing: bool  # Whether nothing was marked.


def _warnings(report: Report, narrowed: bool) -> Iterator[Message]:
    if report.clipped and narrowed:  # Otherwise it is no news: any estimate may overshoot the input's own range.
        yield warning(f"{report.clipped} values were clipped to the bounds or the range of the output's type.")
    if report.huge:
        advice = "if they mark holes, give their value to --nodata"
        yield warning(
            f"{report.huge} pixels are so far larger than the rest that they took no part in the fill; {advice}."
        )
    if report.extremes:
        count, places = len(report.extremes), "; ".join(f"{x},{y}" for x, y in report.extremes[:MOST_NAMED])
        subject = "a value looks stray, but was" if count == 1 else f"{count} values look stray, but were"
        yield warning(f"{subject} kept, at {places}{'; …' * (count > MOST_NAMED)}. --outliers discounts such values.")
    if not report.converged:
        yield warning("the solver did not converge.")
    if report.like_counts:
        yield warning("the values and their noise look like photon counts; if they are, give --noise poisson.")


def of_page(report: Report, asked: Asked) -> list[Message]:
    lines = list(_warnings(report, asked.narrowed))
    empty = ", ".join(map(str, report.empty_channels))
    where = f" in channel {empty}" if 0 < len(report.empty_channels) < asked.channels else ""
    if report.made_from:
        sources = " and ".join(report.made_from)
        lines.append(warning(f"it has {'no' if empty else 'next to no'} data{where}, and was made from {sources}."))
    elif empty:
        lines.append(warning(f"it has no data{where}, so that stays missing."))
    return [*lines, *_outcome(report, asked)]


def of_series(reports: Mapping[str, Report], asked: Asked) -> list[Message]:
    """Sum up many pages, whose reports are given by their names, in a few lines."""
    total = replace(summed(list(reports.values())), neighbours={}, made_from=(), dropped_priors=(), uncovered=())
    total = replace(total, parts=tuple(part for each in reports.values() for part in each.parts))
    lines = list(_warnings(total, asked.narrowed))
    made = [name for name, each in reports.items() if each.made_from]
    empty = [name for name, each in reports.items() if each.empty_channels and not each.made_from]
    for fate, names in (("made from their neighbours", made), ("not filled, in whole or in a channel", empty)):
        if names:
            more = f" and {len(names) - MOST_LISTED} more" if len(names) > MOST_LISTED else ""
            lines.append(warning(f"{fate}, for lack of data: {', '.join(names[:MOST_LISTED])}{more}."))
    closing = f"These are the totals and the worst errors of {len(reports)} pages; --report gives each one's."
    return [*lines, *_outcome(total, asked), Message(closing)]


def _marks(report: Report) -> Iterator[Message]:
    """Say where to look first: at the largest mark that was mended, and the largest that was left."""

    def largest(mended: bool) -> str:
        mark = next(each for each in report.marks if each.mended == mended)
        return f"{mark.area} {'pixels' if mark.area > 1 else 'pixel'}, in the box {mark.place}"

    if report.specks:
        yield Message(f"The largest mark that was mended has {largest(True)}; --figure shows the marks.")
    if report.doubtful:
        marks = f"{report.doubtful} doubtful {'marks were' if report.doubtful > 1 else 'mark was'} left"
        advice = "A higher --sensitivity mends more, and may erase real detail."
        yield Message(f"{marks}, the largest of {largest(False)}. {advice}")


def _outcome(report: Report, asked: Asked) -> Iterator[Message]:
    ending = "no pixel was filled" if asked.narrowed else "the image passes through unchanged"
    if asked.passing and not (report.denoised or report.outliers):
        yield warning(f"nothing is marked as missing, so {ending}.")
    elif report.specks == 0 and not (report.filled or report.denoised or report.outliers):
        yield Message(f"Found no {'sure damage' if report.doubtful else 'damage'}, so {ending}.")
        yield from _marks(report)
    elif report.observed or report.held_out_pixels:
        yield from _figures(report, asked)
        # Labels are never smooth or textured, so a wide hole among them needs no comment.
        yield from candidates.described(
            replace(report, wide=0) if asked.settings["classes"] else report, asked.settings
        )


def _figures(report: Report, asked: Asked) -> Iterator[Message]:
    """Say how much was filled, how well, and with what."""
    share = report.filled / (report.filled + report.left + report.observed)
    marked = f", marked by {' and '.join(asked.causes)}" if asked.causes else ""
    if report.specks is not None:
        specks = "1 speck" if report.specks == 1 else f"{report.specks} specks"
        marked += f"{' or' if asked.causes else ','} in {specks} of damage found"
    others = "denoised" if report.denoised else "kept"
    outliers = f", {report.outliers} of them discounted as outliers" if report.outliers else ""
    left = f" {report.left} pixels stay missing." if report.left else ""
    yield Message(f"Filled {report.filled} pixels ({share:.1%}){marked}; the others were {others}{outliers}.{left}")
    error = "not measured (too few pixels)" if report.held_out_error is None else f"{report.held_out_error:.3g}"
    if asked.settings["classes"]:
        yield Message(f"Share of validation labels guessed wrongly: {error}.")
    else:
        yield Message(f"Noise {report.noise:.3g}; held-out error {error}.")
    if report.untested:
        yield Message(f"That does not speak for {report.untested} pixels, which lie deeper in gaps than any test.")
    yield from _marks(report)
    if report.dropped_priors:
        yield Message(f"Dropped, as no help on validation pixels: {', '.join(report.dropped_priors)}.")
