"""Records the kernels that a computation launches, those of autograd's backward passes included."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node
from torch.fx.node import map_aggregate
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakIdKeyDictionary

from driftwise.bilevel.pytorch.program import Program

aten = torch.ops.aten
_META = torch.device("meta")


class Unrepeatable(BaseException):
    """Stops a loss before it does what a replay could not. No `except Exception` in the loss catches it."""


class Recorder(TorchDispatchMode):
    """Stops before anything that is random, that depends on values, or that changes a tensor seen outside.

    `outside` lists the tensors, other than `inputs`, that the losses are known to read.
    """

    def __init__(self, inputs: list[Tensor], outside: Callable[[], list[Tensor]]) -> None:
        TorchDispatchMode.__init__(self)
        self._program, self._outside = Program(), outside
        self._nodes = WeakIdKeyDictionary()
        self._unshared = WeakIdKeyDictionary()  # results that no view looks into, so safe to overwrite
        for tensor in inputs:
            self._nodes[tensor] = self._program.input(tensor)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping it means importing it, which takes a second

    def record(self, compute: Callable[[], Any]) -> Callable[[list[Tensor]], Any]:
        with self:
            result = compute()
        return self._program.finish(map_aggregate(result, self._node))

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is aten.lift_fresh.default:  # torch.tensor(literal)
            self._nodes[args[0]] = self._program.constant(args[0].clone())
            self._unshared[args[0]] = True
            return args[0]
        if kwargs.get("device") == _META or any(isinstance(arg, Tensor) and arg.is_meta for arg in args):
            return func(*args, **kwargs)  # PyTorch working out a shape, as in the second derivative of abs
        schema = func._schema
        if not _is_repeatable(func, args) or (schema.is_mutable and args[0] not in self._unshared):
            raise Unrepeatable
        nodes, options = map_aggregate((args, kwargs), self._node)
        result = func(*args, **kwargs)
        fresh = schema.is_mutable or not any(value.alias_info for value in schema.returns)
        if not fresh:
            self._unshared.pop(args[0], None)
        node = self._program.call(
            _on_a_copy(func) if schema.is_mutable else func, nodes, options, result, fresh
        )
        several = isinstance(result, (tuple, list))
        for place, part in enumerate(result if several else [result]):
            if isinstance(part, Tensor):
                self._nodes[part] = self._program.item(node, place, part) if several else node
                if fresh:
                    self._unshared[part] = True
            elif part is not None:
                raise Unrepeatable
        return result

    def _node(self, value: Any) -> Node | Any:
        if not isinstance(value, Tensor):
            return value
        if value not in self._nodes:
            if not any(value is tensor for tensor in self._outside()):
                raise Unrepeatable
            self._nodes[value] = self._program.reference(value)
        return self._nodes[value]


def _is_repeatable(func: Any, args: Any) -> bool:
    if func is aten.index.Tensor:
        return all(index is None or index.dtype not in (torch.bool, torch.uint8) for index in args[1])
    if "batch_norm" in func.__name__ and any(arg is True for arg in args):
        return False  # in training it updates its running statistics, which its schema does not say
    return _has_repeatable_schema(func)


@cache
def _has_repeatable_schema(func: Any) -> bool:
    tags = {
        torch.Tag.nondeterministic_seeded,
        torch.Tag.dynamic_output_shape,
        torch.Tag.data_dependent_output,
    }
    return (
        func.namespace == "aten"
        and "as_strided" not in func.__name__
        and tags.isdisjoint(func.tags)
        and not any(arg.alias_info and arg.alias_info.is_write for arg in func._schema.arguments[1:])
    )


@cache
def _on_a_copy(func: Any) -> Callable[..., Any]:
    """An in-place operation made pure, so that its input can still be shared."""

    def on_a_copy(tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
        return func(tensor.clone(), *args, **kwargs)

    return on_a_copy
