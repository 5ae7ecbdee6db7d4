"""The decorator of all compiled kernels."""

import functools
import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])


def _compile(function: Function, **options: Any) -> Function:
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # numba found no writable cache: compile on every run instead
        return cast(Function, numba.njit(**options)(function))


def kernel(function: Function) -> Function:
    """Compile `function` at its first call. It runs without the GIL and checks no bounds."""
    return _compile(function, fastmath={"contract", "nsz"})


def reduction(function: Function) -> Function:
    """A kernel whose sums may be regrouped into vector lanes, in an order that is fixed when it compiles."""
    return _compile(function, fastmath={"contract", "nsz", "reassoc"})


@functools.cache
def _announce() -> None:
    logging.getLogger("recon").info("Compiling kernels for this machine; they are cached for later runs.")


class _Notice(event.Listener):  # type: ignore[misc]
    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("recon."):
            _announce()

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Notice())
