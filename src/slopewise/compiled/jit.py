"""The `kernel` decorator: Numba, with a disk cache that cannot go stale."""

import gc
import hashlib
import os
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core import caching, config, event
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])
_PACKAGE = Path(__file__).parent.parent
_COMPILED_LAYERS = ("compiled", "model", "theory", "inference", "policies", "links")
_config: Any = config  # its settings are made at run time
_decorating = threading.Lock()  # threads make kernels on first use, and the setting is global
_jitable: Any = register_jitable
# Without inlining, half of a step's time goes to copying tuples of arrays from call to call.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True, "forceinline": True}


@cache
def cache_folder() -> Path | None:
    """A writable folder named after the kernels' source, or None if there is none.

    Numba notices a change to a kernel's own file only, and would keep running an old callee.
    """
    digest = hashlib.sha256(f"{numba.__version__} {_config.BOUNDSCHECK}".encode())
    for layer in _COMPILED_LAYERS:
        for path in sorted((_PACKAGE / layer).glob("*.py")):
            digest.update(path.read_bytes())
    for root in (_config.CACHE_DIR, platformdirs.user_cache_dir("slopewise"), _PACKAGE / "__pycache__"):
        if not root:
            continue
        folder = Path(root) / f"kernels-{digest.hexdigest()[:16]}"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError:
            continue
        return folder
    return None


class _ForgivingCache(caching.FunctionCache):
    """A file that a crash or a full disk has damaged is compiled again."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)  # type: ignore[no-untyped-call]
        except Exception:  # unpickling can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk costs only the time to compile again
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]


def kernel(function: F) -> F:
    """Compile on first call. A kernel may not allocate; in return it pays for no reference counts."""
    # Numba reads the folder while decorating, so other code's caches stay where they were.
    with _decorating:
        folder = cache_folder()
        users_folder = _config.CACHE_DIR
        _config.CACHE_DIR = os.fspath(folder or "")
        try:
            compiled: Any = numba.njit(nogil=True, fastmath=False, **_OPTIONS)(function)
            if folder is not None:
                compiled._cache = _ForgivingCache(function)  # noqa: SLF001  Numba has no public way to set a cache
            return cast(F, compiled)
        finally:
            _config.CACHE_DIR = users_folder


def kernel_for(callee: Callable[..., Any]) -> Callable[[F], F]:
    """`kernel`, for a closure over `callee`. It gets cache files of its own, which no other closure races for."""

    def decorate(function: F) -> F:
        function.__qualname__ = function.__name__ = f"{function.__name__}_{callee.__name__}"
        return kernel(function)

    return decorate


def inner(function: F) -> F:
    """Mark a function to be inlined in kernels. Elsewhere it is plain Python, which saves compiling a wrapper."""
    return cast(F, _jitable(fastmath=False, **_OPTIONS)(function))


def vector_inner(function: F) -> F:
    """An inner function whose sums may be reordered, so that they run in vector registers."""
    return cast(F, _jitable(fastmath={"reassoc", "contract"}, **_OPTIONS)(function))


def vector_call(function: F) -> F:
    """Like `vector_inner`, but not inlined, since each copy of a large function takes time to compile."""
    return cast(F, _jitable(fastmath={"reassoc", "contract"}, **_OPTIONS | {"forceinline": False})(function))


def exact_call(function: F) -> F:
    """Like `vector_call`, but with sums in order. A tight loop in its own function keeps its arrays in registers."""
    return cast(F, _jitable(fastmath=False, **_OPTIONS | {"forceinline": False})(function))


def unchecked(function: F) -> F:
    """A kernel that is only ever called with arguments of the very same types and layouts.

    Numba's check of a tuple of arrays takes ten times as long as a decision. It only picks among
    the compiled versions, so with one version there is nothing to pick.
    """
    versions = getattr(function, "overloads", {})
    if len(versions) == 1:
        return cast(F, _only_version(function))
    return function


@cache
def _only_version(function: Any) -> Any:
    return next(iter(function.overloads.values())).entry_point


class _Entries(dict[Any, Any]):
    """`unchecked` kernels, for calls so short that asking for one each time would show."""

    def __missing__(self, function: Any) -> Any:
        if (entry := unchecked(function)) is not function:
            self[function] = entry
        return entry


ENTRIES = _Entries()


class _Compiling(event.Listener):
    """Explains the pause, once, when a kernel really is compiled.

    Meanwhile the cycle collector rests, since walking the compiler's objects again and again adds a tenth to the time.
    """

    has_said = False
    depth = 0
    was_collecting = False

    def on_start(self, event: Any) -> None:
        if not _is_ours(event):
            return
        if not self.depth:
            self.was_collecting = gc.isenabled()
            gc.disable()
        self.depth += 1
        if not self.has_said:
            self.has_said = True
            if cache_folder():
                later = "later runs reuse them"
            else:
                later = "no cache folder is writable, so set NUMBA_CACHE_DIR to keep them"
            print(f"slopewise: compiling kernels, under a minute; {later}.", file=sys.stderr)

    def on_end(self, event: Any) -> None:
        self.depth -= _is_ours(event)
        if _is_ours(event) and not self.depth and self.was_collecting:
            gc.enable()


def _is_ours(event: Any) -> bool:
    return bool((event.data["dispatcher"].py_func.__module__ or "").startswith("slopewise."))


event.register("numba:compile", _Compiling())
