"""The decorators of all compiled code."""

import contextlib
import functools
import hashlib
import logging
from collections.abc import Callable
from inspect import isfunction
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, event
from numba.extending import is_jitted, register_jitable

from recon.native.pipeline import Pipeline

Function = TypeVar("Function", bound=Callable[..., Any])

_FUSING = {"contract", "nsz"}  # The compiler may fuse a multiplication with an addition, and ignore the sign of zero.
# Division by zero gives infinity as in NumPy, no wrapper is compiled for callers in C, and no references are counted.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False, "pipeline_class": Pipeline}
# Every kernel depends on these files, so any edit to them compiles all kernels again.
_SHARED = b"".join(Path(__file__).with_stem(name).read_bytes() for name in ("jit", "pipeline", "scratch", "simd"))
_digests: dict[str, str] = {}  # Each module's digest, by the module's name.


def _digest(function: Callable[..., Any]) -> str:
    """Hash all that a function is compiled from: its file, and the numbers and compiled functions which that imports.

    The hash is taken as the module is imported, since an upgrade may replace the files under a running process.
    """
    if function.__module__ not in _digests:
        names = function.__globals__.values()
        numbers = [each for each in names if type(each) in (int, float)]
        imported = [_digests.get(each.__module__) for each in names if isfunction(each) or is_jitted(each)]
        source = Path(function.__code__.co_filename).read_bytes()
        _digests[function.__module__] = hashlib.sha256(
            _SHARED + source + repr((numbers, imported)).encode()
        ).hexdigest()
    return _digests[function.__module__]


class _Files(caching.IndexDataCacheFile):  # type: ignore[misc]
    """Each kernel is stored with its key. numba writes its index first, which may then name an older kernel's file."""

    def save(self, key: Any, data: Any) -> None:
        super().save(key, (key, data))

    def load(self, key: Any) -> Any:
        stored = super().load(key)
        return stored[1] if stored and stored[0] == key else None


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """numba's cache, with four changes. They use its private names, so pyproject.toml bounds its version."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _Files(self._cache_path, self._impl.filename_base, self._impl.locator.get_source_stamp())

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Load a kernel without setting up the compiler. That imports scipy.linalg, and outlasts a small fill."""
        try:
            return self._load_overload(sig, target_context)
        except Exception:  # A damaged file fails to unpickle in many ways.
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        """Ignore a cache that is damaged or cannot be written, since that only means compiling again."""
        with contextlib.suppress(Exception):
            super().save_overload(sig, data)

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        """Add the digest to the key, since numba would notice changes only in the kernel's own file."""
        return super()._index_key(sig, codegen), _digest(self._py_func)


def _compile(function: Function, fastmath: set[str]) -> Function:
    _digest(function)
    compiled = numba.njit(function, nogil=True, fastmath=fastmath, **_OPTIONS)
    with contextlib.suppress(RuntimeError):  # If no cache folder is writable, every run compiles.
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def kernel(function: Function) -> Function:
    """Compile `function` at its first call. It runs without the GIL, checks no bounds and allocates only `scratch`."""
    return _compile(function, _FUSING)


def reduction(function: Function) -> Function:
    """Compile a kernel whose sums may be regrouped into vector lanes, in an order that is fixed when it compiles."""
    return _compile(function, _FUSING | {"reassoc"})


def helper(function: Function) -> Function:
    """Mark a function that only kernels call. It is compiled into each of them."""
    _digest(function)
    return cast(Function, register_jitable(fastmath=_FUSING, **_OPTIONS)(function))


@functools.cache
def _announce() -> None:
    logging.getLogger("recon").info("Compiling kernels for this machine; they are cached for later runs.")


class _Notice(event.Listener):  # type: ignore[misc]
    def __init__(self, call: Callable[[], None]) -> None:
        self.call = call

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("recon."):
            self.call()

    def on_end(self, ended: Any) -> None:
        pass


def on_compiling(call: Callable[[], None]) -> contextlib.AbstractContextManager[object]:
    """Return a context in which `call` is called whenever a kernel is not in the cache."""
    return cast(contextlib.AbstractContextManager[object], event.install_listener("numba:compile", _Notice(call)))


event.register("numba:compile", _Notice(_announce))
