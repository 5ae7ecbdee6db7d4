"""The parts prior's entry in the list of priors. The rest is imported only if there are templates, as that is slow."""

from collections import Counter
from collections.abc import Iterator, Sequence

from recon.common import MOST_NAMED, Message, warning
from recon.model.inputs import Context, Role
from recon.model.prior import Preset, Prior
from recon.model.report import FoundPart, Report
from recon.options import Settings


def listed(parts: Sequence[FoundPart]) -> str:
    counts = Counter(part.name + " (invented)" * part.invented for part in parts)
    return ", ".join(f"{count} x {name}" if count > 1 else name for name, count in counts.items()) or "none found"


def missed(part: FoundPart | None) -> str:
    """Return a sentence, with a space before it, that names the nearest miss as `--place` would take it."""
    if part is None:
        return ""
    box = ",".join(f"{each:g}" for each in part.box)
    return f" The nearest miss is {part.name}={box}, with probability {part.probability:.2f}."


class Parts(Preset):
    """Whole things from a template directory, which are found in the image and painted in. See `ProposedParts`."""

    @classmethod
    def check(cls, settings: Settings) -> None:
        if settings["templates"] is not None:
            from recon.priors.parts import reading

            reading.query(settings)

    @classmethod
    def prepared(cls, context: Context) -> list[Prior]:
        settings, bands = context.settings, context.source.bands
        is_constant_alpha = not bands.spreads.any() and bands.channels[0] > 0
        if settings["templates"] is None or not bands.observed or is_constant_alpha:
            return []
        from recon.priors.parts import reading
        from recon.priors.parts.expert import ProposedParts

        query = reading.query(settings, context.in_role(Role.REFERENCE))
        return [ProposedParts.proposed(context.source, query, bool(settings["texture"]), context.mapper)]

    @classmethod
    def described(cls, report: Report, settings: Settings) -> Iterator[Message]:
        if settings["templates"] is None:
            return
        from recon.priors.parts import reading

        # A directory that helped without any part being found is likely to hold whole pictures, and nothing was missed.
        miss = None if "examples" in report.weights else report.nearest_miss
        yield Message(f"Parts: {listed(report.parts)}.{missed(miss)}")
        if sources := list(dict.fromkeys(f"{part.name} from {part.source}" for part in report.parts if part.source)):
            yield Message(f"Borrowed detail: {'; '.join(sources[:MOST_NAMED])}{'; …' * (len(sources) > MOST_NAMED)}.")
        for hole in report.uncovered[:MOST_NAMED]:
            # A hole's shape does not tell an eye from a mouth, so the hint names a part only if there is no other.
            hint = (hole if len(reading.query(settings).models) == 1 else hole._replace(name="NAME")).option
            place = f"{hole.box.x:g},{hole.box.y:g}"
            yield warning(f"no part covers the hole at {place}. If one belongs there, try {hint}.")
