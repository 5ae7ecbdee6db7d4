"""The examples prior's entry in the list of priors. The rest is imported only if there are templates."""

import math
from collections.abc import Iterator

from recon.common import Message
from recon.model.inputs import Context
from recon.model.prior import Preset, Prior
from recon.model.report import Report
from recon.options import Settings

NAME = "examples"


class Examples(Preset):
    """Every window of every picture in a template directory serves as a template. See `ExampleWindows`."""

    @classmethod
    def prepared(cls, context: Context) -> list[Prior]:
        settings, bands = context.settings, context.source.bands
        if settings["templates"] is None or not bands.spreads.any():
            return []
        from recon.priors.examples import reading
        from recon.priors.examples.expert import ExampleWindows

        pieces = reading.load(settings["templates"])
        return [ExampleWindows.of(pieces, bands, settings)] if pieces else []

    @classmethod
    def described(cls, report: Report, settings: Settings) -> Iterator[Message]:
        """Say what the directory was worth, whichever prior made use of it."""
        if settings["templates"] is None:
            return
        gain = 1 - math.prod(1 - report.gains.get(name, 0.0) for name in (NAME, "parts"))
        if round(gain, 2) > 0:
            yield Message(f"The templates lowered the held-out error by {gain:.0%}.")
        elif not report.parts:
            has_test = report.held_out_pixels
            yield Message("The templates were of no use here." if has_test else "The templates could not be tested.")
        elif "parts" in report.gains:
            yield Message("The templates did not lower the held-out error.")
        if NAME in report.weights:
            yield Message("Shapes are completed from the examples, so a letter or a digit may be the wrong one.")
