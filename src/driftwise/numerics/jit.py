"""The decorators of compiled code."""

from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar, cast

from driftwise.numerics.compiler import CompiledFunction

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


def pasted(function: F) -> F:
    """As `kernel`, and pasted into its callers: for a part of a hot loop that takes many arrays."""
    return _jit(function, _nrt=False, forceinline=True)


def deferred(function: F) -> F:
    """As `kernel`, but compiled only once a run reaches it: for a large part of a hot loop that most runs skip.

    Its annotation must give its result's type: None, a number or a tuple of numbers.
    """
    result: Any = kernel(function)
    result.deferred = True
    return cast(F, result)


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
        only, *others = dict.values(function.overloads)  # its own method hashes each key, slowly
        self[function, id(owner)] = function if others else only.entry_point
        return result


def specialised(template: F, name: str, callee: Callable[..., Any]) -> Any:
    """A kernel made of `template`, in which the global `name` means the compiled `callee`.

    A closure over a compiled function could not be cached, nor a function that takes one as an argument.
    """
    source = cast(FunctionType, template)
    copy = FunctionType(source.__code__, source.__globals__ | {name: callee})
    copy.__qualname__ = f"{source.__name__}.{callee.__module__}.{callee.__qualname__}"
    function: Any = kernel(copy)
    function.other_modules = (callee.__module__,)
    return function


def _jit(function: F, **options: Any) -> F:
    # Options left unset would be inherited from whichever caller happens to compile first.
    defaults = {
        "nopython": True,
        "error_model": "numpy",
        "fastmath": False,
        "forceinline": False,
        "_nrt": True,
    }
    return cast(F, CompiledFunction(function, {}, defaults | options))
