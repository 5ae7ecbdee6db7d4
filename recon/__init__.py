"""Complete images from sparse, noisy pixels.

The names below and the package `recon.concepts` are public; all else is private. They load on first use, so
that `recon --help` need not wait for the numerical libraries.
"""

import concurrent.futures.thread  # noqa: F401  (It cannot be imported once the main thread has ended.)
import importlib
from typing import TYPE_CHECKING, Any

from recon.common import Box, InputError
from recon.version import __version__ as __version__

if TYPE_CHECKING:
    from recon.app.compare import Comparison, compare
    from recon.app.fill.arrays import Result, fill, fill_points
    from recon.app.fill.files import fill_file
    from recon.app.templates.building import build_templates
    from recon.app.templates.detect import detect
    from recon.model.report import FoundPart, Mark, Report

__all__ = [
    "Box",
    "Comparison",
    "FoundPart",
    "InputError",
    "Mark",
    "Report",
    "Result",
    "build_templates",
    "compare",
    "detect",
    "fill",
    "fill_file",
    "fill_points",
]

_MODULE_OF = {
    **dict.fromkeys(("fill", "fill_points", "Result"), "app.fill.arrays"),
    **dict.fromkeys(("compare", "Comparison"), "app.compare"),
    "build_templates": "app.templates.building",
    "detect": "app.templates.detect",
    "fill_file": "app.fill.files",
    "Report": "model.report",
    "FoundPart": "model.report",
    "Mark": "model.report",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'recon' has no attribute {name!r}")
    return getattr(importlib.import_module(f"recon.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
