"""The one place that configures Numba."""

import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core import config, event
from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys

from driftwise.sources import source_digest

F = TypeVar("F", bound=Callable[..., Any])


def compiled(function: F) -> F:
    """Compile on first call, and keep the machine code on disk. Division by zero gives inf or NaN."""
    return _jit(function)


def vectorised(function: F) -> F:
    """As `compiled`, but sums may be reordered and fused so that they use SIMD. NaN and inf still work.

    Keep sums out of loops that also write to an array: such a loop is vectorised or not according to where
    the arrays lie in memory, so its last bits would differ from run to run.
    """
    return _jit(function, fastmath={"reassoc", "contract"})


def kernel(function: F) -> F:
    """As `compiled`, for code that creates and returns no arrays. It skips counting references to them,
    which otherwise costs more than a short step's arithmetic.
    """
    return _jit(function, _nrt=False)


def inlined(function: F) -> F:
    """As `vectorised` and `kernel` at once, and pasted into its callers: for a short loop within a hot one."""
    return _jit(function, fastmath={"reassoc", "contract"}, _nrt=False, forceinline=True)


def pasted(function: F) -> F:
    """As `kernel`, and pasted into its callers: for a part of a hot loop that takes many arrays."""
    return _jit(function, _nrt=False, forceinline=True)


def is_compiled(function: object) -> bool:
    return hasattr(function, "py_func")


class Shortcuts(dict[Any, Any]):
    """Calls compiled functions from Python again and again, working out their arguments' types only the first time.

    That takes longer than a short step. Each `owner` must always bring arguments of the same types.
    """

    def call(self, function: Any, owner: object, *arguments: Any) -> Any:
        if entry := self.get((function, id(owner))):
            return entry(*arguments)
        result = function(*arguments)
        only, *others = function.signatures
        self[function, id(owner)] = function if others else function.get_overload(only)
        return result


def specialised(template: F, name: str, callee: Callable[..., Any], **others: Any) -> F:
    """A copy of `template` in which the global `name` means `callee`. It is compiled if `callee` is,
    and must then create no arrays.

    Numba cannot cache a closure over a compiled function, nor a function that takes one as an argument.
    """
    source = cast(FunctionType, template)
    copy = FunctionType(source.__code__, source.__globals__ | {name: callee} | others)
    if not is_compiled(callee):
        return cast(F, copy)
    copy.__qualname__ = f"{source.__name__}.{callee.__qualname__}"
    return cast(F, _jit(copy, callee.__module__, _nrt=False))


def _jit(function: F, *other_modules: str, **options: Any) -> F:
    # Options left unset would be inherited from whichever caller happens to compile first.
    options = {"fastmath": False, "_nrt": True, "no_cfunc_wrapper": True} | options
    dispatcher: Any = numba.njit(nogil=True, error_model="numpy", **options)(function)
    if folder := _cache_folder((function.__module__, *other_modules)):
        # The setting is global but read only here, so other users of Numba keep theirs.
        previous, vars(config)["CACHE_DIR"] = vars(config)["CACHE_DIR"], folder
        try:
            dispatcher._cache = _QuickCache(function)
        finally:
            vars(config)["CACHE_DIR"] = previous
    return cast(F, dispatcher)


class _QuickCache(FunctionCache):
    """Loads machine code without first readying the whole compiler, which would add 0.2 s to every command."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)


@cache
def _cache_folder(modules: tuple[str, ...]) -> str:
    """A folder named after every source that can reach the modules' machine code, or "" for no caching.

    Numba notices changes only in a function's own file, and would silently run stale callees.
    """
    root = _cache_root()
    if root is None or not all(module.startswith("driftwise.") for module in modules):
        return ""  # what users' code depends on is unknown
    return str(root / source_digest(*modules)[:16])


@cache
def _cache_root() -> Path | None:
    root = Path(vars(config)["CACHE_DIR"] or platformdirs.user_cache_dir()) / "driftwise"
    try:
        root.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=root).close()
    except OSError:
        logging.getLogger("driftwise").warning(
            "Cannot write to %s; set NUMBA_CACHE_DIR to compile once.", root
        )
        return None
    return root


class _CompileNotice(event.Listener):
    """Says once why a first run is slow."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith("driftwise"):
            self.said = True
            logging.getLogger("driftwise").info("Compiling for this machine. Later runs skip this.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
