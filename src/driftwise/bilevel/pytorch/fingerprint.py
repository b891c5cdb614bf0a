"""What a loss does, as the list of its PyTorch calls. Equal lists mean the same function of the inputs."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

_PLAIN = (
    int,
    float,
    str,
    type(None),
    type(...),
    torch.dtype,
    torch.device,
    torch.layout,
    torch.memory_format,
    np.number,
)
_METADATA = {"__get__", "__len__", "size", "dim", "numel", "is_floating_point", "is_contiguous"}
_WRITERS = {"__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__"}
# These make a new tensor of a list, reading any tensors in it where no recording can see.
_BUILDERS = {"tensor", "as_tensor", "asarray", "new", "new_tensor", "__getitem__", "__setitem__"}


class Fingerprint(TorchFunctionMode):
    """Notes each call while active, and whether a replay could repeat it. Never gets in the loss's way."""

    def __init__(self, inputs: list[Tensor]) -> None:
        self.calls: list[Any] = []
        self.outside: list[Tensor] = []  # tensors that the loss finds for itself, as in a closure
        self.repeatable = True
        self._alive = list(inputs)  # or their ids could be used again
        self._given = len(inputs)
        self._places = {id(tensor): place for place, tensor in reversed([*enumerate(inputs)])}

    def of(self, loss: Callable[[], Any]) -> Any:
        with self:
            value = loss()
        self.calls.append(self._describe(value))
        self._alive = []
        return value

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not self.repeatable:
            return func(*args, **(kwargs or {}))
        name = func.__name__
        writes = name in _WRITERS or (name.endswith("_") and not name.endswith("__"))
        if (
            not torch.is_grad_enabled()  # as inside a custom autograd.Function, whose backward we cannot see
            or torch.is_autocast_enabled()
            or torch.is_autocast_enabled("cpu")
            or (
                name in _BUILDERS
                and _lists_tensors((*args, *(kwargs or {}).values()), name.endswith("item__"))
            )
            or (writes and args and self._places.get(id(args[0]), -1) < self._given)
        ):
            self.repeatable = False
        self.calls.append(
            (func, [self._describe(arg) for arg in args], kwargs and self._describe([*kwargs.items()]))
        )
        result = func(*args, **kwargs) if kwargs else func(*args)
        for part in result if isinstance(result, (tuple, list)) and result else (result,):
            if isinstance(part, Tensor):
                self._places[id(part)] = len(self._alive)
                self._alive.append(part)
            elif not writes and not (name in _METADATA and isinstance(part, (*_PLAIN, torch.Size))):
                self.repeatable = False  # Python may branch on a value, or hang a hook on a grad_fn
        return result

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
        self.repeatable = False
        return None


def _lists_tensors(args: tuple[Any, ...], indexing: bool) -> bool:
    if indexing and isinstance(args[1], tuple):
        args = (*args[1], *args[2:])
    lists = [arg for arg in args if isinstance(arg, (tuple, list))]
    return bool(lists) and any(isinstance(leaf, Tensor) for leaf in tree_leaves(lists))


def signature(tensor: Tensor) -> tuple[Any, ...]:
    """All about a tensor but its values."""
    if tensor.layout != torch.strided or tensor.is_nested:
        return (object(),)  # equal to no other, so never replayed
    return tensor.shape, tensor.stride(), tensor.dtype, tensor.device
