"""A report as a line or two for people."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from recon.app.fill.report import Report, summed
from recon.parts.query import FoundPart

MOST_NAMED = 4  # A summary describes at most this many parts, holes or pages. The report has all.
MOST_LISTED = 12  # A warning lists at most this many pages by name.


@dataclass(frozen=True)
class Asked:
    """What the wording depends on, beside the report."""

    causes: tuple[str, ...]  # What marked the holes.
    channels: int
    parts: tuple[str, ...]  # The names of the templates.
    texture: bool
    classes: bool
    narrowed: bool  # Whether bounds, or the output's type, may change known values.
    passing: bool  # Whether nothing was marked.


def list_parts(parts: Sequence[FoundPart]) -> str:
    counts = Counter(part.name + " (invented)" * part.invented for part in parts)
    return ", ".join(f"{count} x {name}" if count > 1 else name for name, count in counts.items()) or "none found"


def _warnings(report: Report, narrowed: bool) -> Iterator[str]:
    if report.clipped and narrowed:  # Otherwise it is no news: any estimate may overshoot the input's own range.
        yield f"Warning: {report.clipped} values were clipped to the bounds or the range of the output's type."
    if report.huge:
        advice = "if they mark holes, give their value to --nodata"
        yield f"Warning: {report.huge} pixels are so far larger than the rest that they had no say; {advice}."
    if report.extremes:
        count, places = len(report.extremes), "; ".join(f"{x},{y}" for x, y in report.extremes[:MOST_NAMED])
        subject = "a value looks stray, but was" if count == 1 else f"{count} values look stray, but were"
        yield f"Warning: {subject} kept, at {places}{'; …' * (count > MOST_NAMED)}. --outliers discounts such values."
    if not report.converged:
        yield "Warning: the solver did not converge."
    if report.reference_gain == 0 and not report.reference_edges:
        cause = "did not help" if report.held_out_pixels else "could not be tested"
        yield f"Warning: the reference {cause}, and was not used."
    if report.like_counts:
        yield "Warning: the values and their noise look like photon counts; if they are, give --noise poisson."


def _inventions(report: Report, asked: Asked) -> Iterator[str]:
    """Say what was invented or borrowed, and which wide holes got no detail."""
    counts = {"detail": report.textured, "grain": report.grained}
    invented = [f"{what} of {count} pixels" for what, count in counts.items() if count]
    if invented:
        verb = "are" if len(invented) > 1 else "is"
        yield f"The {' and the '.join(invented)} {verb} invented; --no-texture gives the mean instead."
    smooth = report.wide - report.textured
    if smooth > report.wide / 20 and not (report.neighbours or report.reference_gain):
        cause = ", as --texture had too little to copy from, or other priors knew them"
        advice = "; --texture gives them sharp, plausible detail"
        yield f"{smooth} pixels in wide holes were filled smoothly{cause if asked.texture else advice}."
    sources = list(dict.fromkeys(f"{part.name} from {part.source}" for part in report.parts if part.source))
    if sources:
        yield f"Borrowed detail: {'; '.join(sources[:MOST_NAMED])}{'; …' if len(sources) > MOST_NAMED else ''}."
    for hole in report.uncovered[:MOST_NAMED]:
        # A hole's shape does not tell an eye from a mouth, so the hint names a part only if there is no other.
        hint = (hole if len(asked.parts) == 1 else hole._replace(name="NAME")).option
        yield f"Warning: no part covers the hole at {hole.box.x:g},{hole.box.y:g}. If one belongs there, try {hint}."


def of_page(report: Report, asked: Asked) -> list[str]:
    lines = list(_warnings(report, asked.narrowed))
    empty = ", ".join(map(str, report.empty_channels))
    where = f" in channel {empty}" if 0 < len(report.empty_channels) < asked.channels else ""
    if report.made_from:
        sources = " and ".join(report.made_from)
        lines.append(f"Warning: it has {'no' if empty else 'next to no'} data{where}, and was made from {sources}.")
    elif empty:
        lines.append(f"Warning: it has no data{where}, so that stays missing.")
    return [*lines, *_outcome(report, asked)]


def of_series(reports: Mapping[str, Report], asked: Asked) -> list[str]:
    """Sum up many pages, whose reports are given by their names, in a few lines."""
    total = replace(summed(list(reports.values())), neighbours={}, made_from=(), dropped_priors=(), uncovered=())
    total = replace(total, parts=tuple(part for each in reports.values() for part in each.parts))
    lines = list(_warnings(total, asked.narrowed))
    made = [name for name, each in reports.items() if each.made_from]
    empty = [name for name, each in reports.items() if each.empty_channels and not each.made_from]
    for fate, names in (("made from their neighbours", made), ("not filled, in whole or in a channel", empty)):
        if names:
            more = f" and {len(names) - MOST_LISTED} more" if len(names) > MOST_LISTED else ""
            lines.append(f"Warning: {fate}, for lack of data: {', '.join(names[:MOST_LISTED])}{more}.")
    closing = f"These are the totals and the worst errors of {len(reports)} pages; --report gives each one's."
    return [*lines, *_outcome(total, asked), closing]


def _doubts(report: Report) -> Iterator[str]:
    if report.doubtful:
        marks = f"{report.doubtful} doubtful {'marks were' if report.doubtful > 1 else 'mark was'} left"
        yield f"{marks}; a higher --sensitivity mends more, and may erase real detail."


def _outcome(report: Report, asked: Asked) -> Iterator[str]:
    ending = "no pixel was filled" if asked.narrowed else "the image passes through unchanged"
    if asked.passing and not (report.denoised or report.outliers):
        yield f"Warning: nothing is marked as missing, so {ending}."
    elif report.specks == 0 and not (report.filled or report.denoised or report.outliers):
        yield f"Found no {'sure damage' if report.doubtful else 'damage'}, so {ending}."
        yield from _doubts(report)
    elif report.observed or report.held_out_pixels:
        yield from _figures(report, asked)
        if not asked.classes:
            yield from _inventions(report, asked)


def _figures(report: Report, asked: Asked) -> Iterator[str]:
    """Say how much was filled, how well, and with what."""
    share = report.filled / (report.filled + report.left + report.observed)
    marked = f", marked by {' and '.join(asked.causes)}" if asked.causes else ""
    if report.specks is not None:
        specks = "1 speck" if report.specks == 1 else f"{report.specks} specks"
        marked += f"{' or' if asked.causes else ','} in {specks} of damage found"
    others = "denoised" if report.denoised else "kept"
    outliers = f", {report.outliers} of them discounted as outliers" if report.outliers else ""
    left = f" {report.left} pixels stay missing." if report.left else ""
    yield f"Filled {report.filled} pixels ({share:.1%}){marked}; the others were {others}{outliers}.{left}"
    error = "not measured (too few pixels)" if report.held_out_error is None else f"{report.held_out_error:.3g}"
    if asked.classes:
        yield f"Share of held-back labels guessed wrongly: {error}."
    else:
        parts = f"; parts: {list_parts(report.parts)}" if asked.parts else ""
        yield f"Noise {report.noise:.3g}; held-out error {error}{parts}."
    if report.untested:
        yield f"That does not speak for {report.untested} pixels, which lie deeper in gaps than any test."
    yield from _doubts(report)
    if report.dropped_priors:
        yield f"Dropped, as no help on held-back pixels: {', '.join(report.dropped_priors)}."
    helpers = [name for name, worth in Counter(report.neighbours).most_common(MOST_NAMED) if worth > 0]
    if helpers:
        yield f"Neighbours that helped most: {', '.join(helpers)}."
