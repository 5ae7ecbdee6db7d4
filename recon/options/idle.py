"""Options that are accepted together, though one of them then does nothing."""

from recon.common import Message, warning
from recon.options import Settings


def idle_options(settings: Settings, textured: bool, pages: int) -> list[Message]:
    """Warn of each option that does nothing, given whether the fill is `textured` and how many `pages` it joins."""
    causes = {
        "--seed does nothing, as no texture is invented": settings["seed"] and not textured,
        "--quality does nothing with classes, which only the smooth prior fills": (
            settings["classes"] and settings["quality"] == "best"
        ),
        "--scale-range does nothing unless --adapt is scale": settings["scale_range"] and settings["adapt"] != "scale",
        "--count does nothing with --adapt none, which places each part once": (
            settings["count"] not in (None, 1) and settings["adapt"] == "none"
        ),
        "with --smoothness, a reference lends its detail but not its edges": (
            settings["smoothness"] and settings["reference"]
        ),
        "--denoise does nothing with --noise 0": (
            settings["denoise"] and isinstance(settings["noise"], int | float) and not settings["noise"]
        ),
        "--series does nothing, as there are no pages of one place to join": settings["series"] and pages < 2,
    }
    return [warning(f"{text}.") for text, applies in causes.items() if applies]
