"""Complete images from sparse, noisy pixels.

The names below and the package `recon.concepts` are public; all else is private. They load on first use, so
that `recon --help` need not wait for the numerical libraries.
"""

import importlib
from typing import TYPE_CHECKING, Any

from recon.common import Box, InputError

if TYPE_CHECKING:
    from recon.app.fill import Result, fill
    from recon.app.report import Report
    from recon.priors.parts.query import FoundPart

__version__ = "0.1.0"
__all__ = ["Box", "FoundPart", "InputError", "Report", "Result", "fill"]

_HOMES = {"fill": "app.fill", "Result": "app.fill", "Report": "app.report", "FoundPart": "priors.parts.query"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'recon' has no attribute {name!r}")
    return getattr(importlib.import_module(f"recon.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
