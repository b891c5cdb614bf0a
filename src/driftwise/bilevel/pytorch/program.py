"""A straight line of kernels, simplified as it is written, in ways that change no bit of the result."""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx import Node
from torch.fx.node import map_aggregate

from driftwise.bilevel.pytorch.fingerprint import signature

aten = torch.ops.aten

_SHAPE_ONLY = {aten.ones_like.default, aten.zeros_like.default, aten.new_zeros.default, aten.new_ones.default}
_COPIES = {
    aten.detach.default,
    aten.alias.default,
    aten.view.default,
    aten._unsafe_view.default,
    aten.expand.default,
    aten.clone.default,
}
_PRODUCTS = {aten.mul.Tensor, aten.mul.Scalar}
# The same kernels, through bindings that are quicker to call.
_BINDINGS = {
    kernel: getattr(torch, kernel.overloadpacket.__name__)
    for kernel in (
        *(aten.add.Tensor, aten.sub.Tensor, aten.mul.Tensor, aten.div.Tensor, aten.pow.Tensor_Scalar),
        *(aten.mv.default, aten.mm.default, aten.sum.dim_IntList, aten.unsqueeze.default),
        *(aten.where.self, aten.minimum.default, aten.maximum.default, aten.gt.Scalar, aten.lt.Scalar),
    )
}


class Program:
    def __init__(self) -> None:
        self._graph = fx.Graph()
        self._inputs: list[Node] = []
        self._checks: set[Node] = set()
        self._held: dict[Node, Tensor] = {}
        self._constants: dict[Node, Tensor] = {}
        self._signatures: dict[Node, Any] = {}
        self._written: dict[Any, Node] = {}
        self._scalings: dict[Node, tuple[Node, float]] = {}

    def input(self, tensor: Tensor) -> Node:
        self._inputs.append(self._placeholder(tensor))
        return self._inputs[-1]

    def reference(self, tensor: Tensor) -> Node:
        """A tensor that is read afresh in each replay."""
        node = self._placeholder(tensor)
        self._held[node] = tensor
        return node

    def constant(self, tensor: Tensor) -> Node:
        node = self.reference(tensor)
        self._constants[node] = tensor
        return node

    def item(self, node: Node, place: int, result: Tensor) -> Node:
        return self._write(operator.getitem, (node, place), {}, result)

    def call(self, func: Any, args: Any, kwargs: Any, result: Any, fresh: bool) -> Node:
        """The node for `func(*args, **kwargs)`, which gave `result`: a view unless it is `fresh`."""
        if result is None:  # a check, such as that a factorisation succeeded
            self._checks.add(node := self._write(func, args, kwargs, None))
            return node
        if not isinstance(result, Tensor):
            return self._write(func, args, kwargs, None)
        power = args[1] if func is aten.pow.Tensor_Scalar else None
        sources: list[Node] = []
        fx.map_arg((args, kwargs), sources.append)
        if func in _SHAPE_ONLY or power == 0 or all(source in self._constants for source in sources):
            key = func, repr((args, kwargs))
            if key not in self._written:
                self._written[key] = self.constant(result.clone() if fresh else result.detach())
            return self._written[key]
        if (func in _COPIES or power == 1) and self._is_like(args[0], result):
            return sources[0]
        if func in _PRODUCTS and result.dtype in (torch.float32, torch.float64):
            for value, other in (args, args[::-1]):
                if self._is_like(value, result) and (factor := self._uniform(other)) is not None:
                    return self._scale(value, factor, result)
        return self._write(_BINDINGS.get(func, func), args, kwargs, result)

    def finish(self, outputs: Any) -> Callable[[list[Tensor]], Any]:
        """A function from the inputs to `outputs`, which are nodes in any nest of tuples."""
        wanted: list[Node] = []
        fx.map_arg(outputs, wanted.append)
        self._graph.output(wanted)
        kept = {*self._inputs, *self._checks}
        for node in reversed(self._graph.nodes):
            if not node.users and node.op != "output" and node not in kept:
                self._graph.erase_node(node)
        held = [tensor for node, tensor in self._held.items() if node.users]
        forward = fx.GraphModule({}, self._graph).forward

        def replay(inputs: list[Tensor]) -> Any:
            with torch.inference_mode():
                results = forward(*inputs, *held)
            # Autograd refuses tensors made in inference mode.
            copies = (result.clone() for result in results)
            return map_aggregate(outputs, lambda _: next(copies))

        return replay

    def _scale(self, node: Node, factor: float, result: Tensor) -> Node:
        source, earlier = self._scalings.get(node, (node, 1.0))
        if any(abs(math.frexp(x)[0]) == 0.5 for x in (factor, earlier)):  # a power of 2 rounds nothing
            node, factor = source, factor * earlier
        if factor == 1:
            return node
        if (key := (factor, result.dtype)) not in self._written:
            # Multiplying by a tensor takes half the time of multiplying by a Python number.
            self._written[key] = self.constant(torch.tensor(factor, dtype=result.dtype, device="cpu"))
        scaled = self._write(torch.mul, (node, self._written[key]), {}, result)
        self._scalings[scaled] = node, factor
        return scaled

    def _uniform(self, value: Any) -> float | None:
        """The number that `value` holds throughout in every replay, if there is one."""
        if not isinstance(value, Node):
            return float(value)
        tensor = self._constants.get(value)
        if tensor is None or not tensor.numel() or tensor.min() != tensor.max():
            return None
        return float(tensor.max())

    def _is_like(self, value: Any, result: Tensor) -> bool:
        # Strides count, since they decide the order in which later kernels add.
        return isinstance(value, Node) and self._signatures.get(value) == signature(result)

    def _write(self, func: Any, args: Any, kwargs: Any, result: Tensor | None) -> Node:
        key = func, repr((args, kwargs))
        if key not in self._written:
            self._written[key] = node = self._graph.call_function(func, tuple(args), dict(kwargs))
            self._signatures[node] = None if result is None else signature(result)
        return self._written[key]

    def _placeholder(self, tensor: Tensor) -> Node:
        node = self._graph.placeholder(f"tensor_{len(self._signatures)}")
        self._signatures[node] = signature(tensor)
        return node
