"""What a loss does, as the list of its PyTorch calls. Equal lists mean the same function of the inputs."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

_PLAIN = (int, float, str, type(None), type(...), torch.dtype, torch.device, torch.memory_format, np.number)
_METADATA = {"__get__", "__len__", "size", "dim", "numel", "is_floating_point", "is_contiguous"}
# These make a new tensor of a list, reading any tensors in it where no recording can see.
_BUILDERS = {"tensor", "as_tensor", "asarray", "new", "new_tensor", "__getitem__", "__setitem__"}


class Unrepeatable(BaseException):
    """Stops a loss before it does what a replay could not. No `except Exception` in the loss catches it."""


class Fingerprint(TorchFunctionMode):
    """Notes each call while active. Given the `expected` one, stops at the first call that differs."""

    def __init__(self, inputs: list[Tensor], expected: "Fingerprint | None") -> None:
        self.calls: list[Any] = []
        self.outside: list[Tensor] = []  # tensors that the loss finds for itself, as in a closure
        self._expected = expected
        self._alive = list(inputs)  # or their ids could be used again
        self._places = {id(tensor): place for place, tensor in enumerate(inputs)}

    def of(self, loss: Callable[[], Any]) -> Any:
        with self:
            value = loss()
        self._note(("return", self._describe(value)))
        self._alive = []
        return value

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # Gradients are off inside a custom autograd.Function, whose backward we cannot see from here.
        if not torch.is_grad_enabled() or torch.is_autocast_enabled() or torch.is_autocast_enabled("cpu"):
            raise Unrepeatable
        if func.__name__ in _BUILDERS and _lists_tensors(
            (*args, *(kwargs or {}).values()), func.__name__.endswith("item__")
        ):
            raise Unrepeatable
        self._note(
            (func, [self._describe(arg) for arg in args], kwargs and self._describe([*kwargs.items()]))
        )
        result = func(*args, **kwargs) if kwargs else func(*args)
        for part in result if isinstance(result, (tuple, list)) and result else (result,):
            if isinstance(part, Tensor):
                self._places[id(part)] = len(self._alive)
                self._alive.append(part)
            elif func.__name__ not in _METADATA and func.__name__ != "__setitem__":
                raise Unrepeatable  # a value has left for Python, which may branch on it
        return result

    def _note(self, call: Any) -> None:
        if self._expected is not None and self._expected.calls[len(self.calls)] != call:
            raise Unrepeatable
        self.calls.append(call)

    def _describe(self, value: Any) -> Any:
        if (place := self._places.get(id(value))) is not None:
            return place
        if isinstance(value, _PLAIN):
            return type(value), value
        if isinstance(value, Tensor):
            self.outside.append(value)
            with torch._C.DisableTorchFunction():
                return id(value), signature(value)
        if isinstance(value, (tuple, list)):
            return type(value), [self._describe(part) for part in value]
        if isinstance(value, slice):
            return slice, self._describe((value.start, value.stop, value.step))
        raise Unrepeatable


def _lists_tensors(args: tuple[Any, ...], indexing: bool) -> bool:
    if indexing and isinstance(args[1], tuple):
        args = (*args[1], *args[2:])
    lists = [arg for arg in args if isinstance(arg, (tuple, list))]
    return bool(lists) and any(isinstance(leaf, Tensor) for leaf in tree_leaves(lists))


def signature(tensor: Tensor) -> tuple[Any, ...]:
    """All about a tensor but its values."""
    if tensor.layout != torch.strided:
        raise Unrepeatable
    return tensor.shape, tensor.stride(), tensor.dtype, tensor.device
