"""A report as a line or two for people."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from recon.app.fill.report import Report, summed
from recon.parts.query import FoundPart

MOST_NAMED = 4  # parts, holes or pages; the report has all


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


def _warnings(report: Report, narrowed: bool) -> list[str]:
    """Clipping is news only if the output's type is `narrowed`: any estimate may overshoot the input's own range."""
    causes = {
        f"{report.clipped} values were clipped to the bounds or the range of the output's type": report.clipped
        and narrowed,
        f"{report.huge} pixels are so far larger than the rest that they had no say; if they mark holes, "
        "give their value to --nodata": report.huge,
        "the solver did not converge": not report.converged,
        f"the reference {'did not help' if report.held_out_pixels else 'could not be tested'}, and was not used": (
            report.reference_gain == 0 and not report.reference_edges
        ),
        "the values and their noise look like photon counts; if they are, give --noise poisson": report.like_counts,
    }
    return [f"Warning: {text}." for text, applies in causes.items() if applies]


def _inventions(report: Report, with_texture: bool, names: tuple[str, ...]) -> list[str]:
    smooth = report.wide - report.textured
    way_out = (
        ", as --texture had too little to copy from, or other priors knew them"
        if with_texture
        else "; --texture gives them sharp, plausible detail"
    )
    invented = {f"detail of {report.textured}": report.textured, f"grain of {report.grained}": report.grained}
    what = " and the ".join(f"{text} pixels" for text, count in invented.items() if count)
    lines = {
        f"The {what} {'are' if all(invented.values()) else 'is'} invented; --no-texture gives the mean instead.": what,
        f"{smooth} pixels in wide holes were filled smoothly{way_out}.": smooth > report.wide / 20
        and not (report.neighbours or report.reference_gain),
    }
    sources = Counter(f"{part.name} from {part.source}" for part in report.parts if part.source)
    borrowed = [f"Borrowed detail: {'; '.join(list(sources)[:MOST_NAMED])}{'; …' * (len(sources) > MOST_NAMED)}."]
    # A hole's shape does not tell an eye from a mouth, so a hint names a part only if there is no other.
    hints = [each if len(names) == 1 else each._replace(name="NAME") for each in report.uncovered[:MOST_NAMED]]
    bare = [
        f"Warning: no part covers the hole at {each.box.x:g},{each.box.y:g}. If one belongs there, try {each.option}."
        for each in hints
    ]
    return [line for line, applies in lines.items() if applies] + borrowed * bool(sources) + bare


def _lack_of_data(report: Report, channels: int) -> str | None:
    empty = ", ".join(map(str, report.empty_channels))
    where = f" in channel {empty}" * (0 < len(report.empty_channels) < channels)
    if report.made_from:
        return f"{'no' if empty else 'next to no'} data{where}, and was made from {' and '.join(report.made_from)}"
    return f"no data{where}, so that stays missing" if empty else None


def of_page(report: Report, asked: Asked) -> list[str]:
    lack = _lack_of_data(report, asked.channels)
    return _warnings(report, asked.narrowed) + [f"Warning: it has {lack}."] * bool(lack) + _outcome(report, asked)


def of_series(reports: Mapping[str, Report], asked: Asked) -> list[str]:
    """A few lines for many pages, which are given by their names."""
    total = replace(summed(list(reports.values())), neighbours={}, made_from=(), dropped_priors=(), uncovered=())
    total = replace(total, parts=tuple(part for each in reports.values() for part in each.parts))
    groups = {
        "Made from their neighbours, for lack of data": [name for name, each in reports.items() if each.made_from],
        "Not filled, in whole or in a channel, for lack of data": [
            name for name, each in reports.items() if each.empty_channels and not each.made_from
        ],
    }
    named = [f"Warning: {text.lower()}: {listed(names)}." for text, names in groups.items() if names]
    closing = f"These are the totals and the worst errors of {len(reports)} pages; --report gives each one's."
    return [*_warnings(total, asked.narrowed), *named, *_outcome(total, asked), closing]


def listed(names: Sequence[str]) -> str:
    more = len(names) - 3 * MOST_NAMED
    return ", ".join(names[: 3 * MOST_NAMED]) + f" and {more} more" * (more > 0)


def _outcome(report: Report, asked: Asked) -> list[str]:
    causes, with_parts, with_texture, classes = asked.causes, asked.parts, asked.texture, asked.classes
    ending = "no pixel was filled" if asked.narrowed else "the image passes through unchanged"
    left_over = f"{report.doubtful} doubtful mark{'s were' if report.doubtful > 1 else ' was'} left"
    doubt = [f"{left_over}; a higher --sensitivity mends more, and may erase real detail."] * bool(report.doubtful)
    if asked.passing and not (report.denoised or report.outliers):
        return [f"Warning: nothing is marked as missing, so {ending}."]
    if report.specks == 0 and not (report.filled or report.denoised or report.outliers):
        return [f"Found no {'sure ' * bool(report.doubtful)}damage, so {ending}.", *doubt]
    if not report.observed and not report.held_out_pixels:
        return []
    share = report.filled / (report.filled + report.left + report.observed)
    marked = f", marked by {' and '.join(causes)}" if causes else ""
    if report.specks is not None:
        marked += f"{' or' if causes else ','} in {report.specks} speck{'s' * (report.specks != 1)} of damage found"
    others = "denoised" if report.denoised else "kept"
    outliers = f", {report.outliers} of them discounted as outliers" if report.outliers else ""
    error = "not measured (too few pixels)" if report.held_out_error is None else f"{report.held_out_error:.3g}"
    left = f" {report.left} pixels stay missing." if report.left else ""
    parts = f"; parts: {list_parts(report.parts)}" if with_parts else ""
    dropped = ", ".join(report.dropped_priors)
    helpers = [name for name, share in Counter(report.neighbours).most_common() if share > 0]
    return [
        f"Filled {report.filled} pixels ({share:.1%}){marked}; the others were {others}{outliers}.{left}",
        f"Share of held-back labels guessed wrongly: {error}."
        if classes
        else f"Noise {report.noise:.3g}; held-out error {error}{parts}.",
        *[f"That does not speak for {report.untested} pixels, which lie deeper in gaps than any test."]
        * bool(report.untested),
        *doubt,
        *[f"Dropped, as no help on held-back pixels: {dropped}."] * bool(dropped),
        *[f"Neighbours that helped most: {', '.join(helpers[:MOST_NAMED])}."] * bool(helpers),
        *_inventions(report, with_texture, asked.parts) * (not classes),
    ]
