"""Between one flat vector and a user's tensors: alone, in containers, or as a module's parameters."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_flatten, tree_unflatten

from driftwise.errors import InputError

_LOOKUPS = nn.functional.embedding, nn.functional.embedding_bag


class Layout:
    """The shapes of `value`, whose entries are in `first`, with one row a problem if there is a `batch`."""

    def __init__(self, name: str, value: Any, batch: int | None, like: Tensor | None = None) -> None:
        self._name, self._lead = name, () if batch is None else (batch,)
        self.module = value if isinstance(value, nn.Module) else None
        self.in_place = self.module is not None and batch is None
        if self.module is not None:
            value = _trainable(self.module)
        elif isinstance(value, Iterator):
            value = list(value)
            if all(isinstance(each, nn.Parameter) for each in value):  # a module's parameters()
                value, self.in_place = [each for each in value if each.requires_grad], True
        leaves, self._tree = tree_flatten(value)
        tensors = [_as_floats(name, leaf, like) for leaf in leaves]
        if len({(tensor.dtype, tensor.device) for tensor in tensors}) != 1:
            raise InputError(
                f"{name} must hold at least one tensor to train, all of one dtype on one device."
            )
        if self.module is not None:
            tensors = [tensor.expand(*self._lead, *tensor.shape) for tensor in tensors]
        if any(tensor.shape[: len(self._lead)] != self._lead for tensor in tensors):
            raise InputError(f"With batch={batch}, every tensor of {name} needs a first axis of {batch}.")
        self._shapes = [tensor.shape[len(self._lead) :] for tensor in tensors]
        self._sizes = [shape.numel() for shape in self._shapes]
        self._keys = list(value) if isinstance(value, dict) and len(value) == len(leaves) else None
        self.first = torch.cat([tensor.reshape(*self._lead, -1) for tensor in tensors], -1)
        self._find(leaves)
        self._kinds = _kinds(self._owned())
        self._own_buffers = [b.expand(*self._lead, *b.shape).clone() for b in self._module_buffers() if batch]

    def pieces(self, flat: Tensor) -> list[Tensor]:
        parts = flat.split(self._sizes, -1) if len(self._sizes) > 1 else [flat]
        return [
            part if len(shape) == 1 else part.reshape(flat.shape[:-1] + shape)
            for part, shape in zip(parts, self._shapes, strict=True)
        ]

    def matrices(self, flat: Tensor) -> list[Tensor]:
        return [piece.reshape(*piece.shape[:1] or (1,), -1) for piece in self.pieces(flat)]

    def shaped(self, pieces: list[Tensor]) -> Any:
        """The pieces in the user's containers. Those of a module are a dict by name."""
        return pieces[0] if self._tree.is_leaf() else tree_unflatten(pieces, self._tree)

    def flattened(self, value: Any, source: str) -> Tensor:
        """The inverse of `pieces` and `shaped`, for one problem."""
        if isinstance(value, dict) and self._keys and value.keys() == set(self._keys):
            value = [value[key] for key in self._keys]
        tensors = tree_flatten(value)[0]
        if [getattr(tensor, "shape", None) for tensor in tensors] != self._shapes:
            raise InputError(f"{source} must return tensors with the names and shapes of {self._name}.")
        return torch.cat([tensor.reshape(-1) for tensor in tensors])

    def buffers(self) -> list[Tensor]:
        """A module's running statistics and the like. Each problem of a batch has its own."""
        return self._own_buffers or self._module_buffers()

    @contextmanager
    def lent(self, pieces: list[Tensor], buffers: list[Tensor] | None) -> Iterator[Any]:
        """The pieces in the user's form. A module has them as its parameters meanwhile, and these buffers."""
        if self.module is None:
            yield self.shaped(pieces)
            return
        swaps = [(held, key, pieces[place]) for held, key, place in self._parameter_slots]
        if buffers is not None:
            swaps += [(held, key, buffers[place]) for held, key, place in self._buffer_slots]
        before = [(held, key, held[key]) for held, key, _ in swaps]
        try:
            for held, key, tensor in swaps:
                held[key] = tensor
            yield self.module
        finally:
            for held, key, tensor in before:
                held[key] = tensor

    def shown(self, flat: Tensor) -> Any:
        if self.module is not None and not self._lead:
            return self.module
        return tree_unflatten(self.pieces(flat.clone()), self._tree)

    def publish(self, flat: Tensor) -> None:
        """Write into the user's tensors, if they are trained `in_place`."""
        for tensor, piece in zip(self._owned().values(), self.pieces(flat), strict=True):
            tensor.detach().copy_(piece)

    def collect(self) -> Tensor | None:
        """What `publish` wrote, with any changes that the user has made since."""
        if not self.in_place:
            return None
        tensors = self._owned()
        if _kinds(tensors) != self._kinds:
            raise InputError(
                f"The module in {self._name} has changed which parameters it trains, or their shape, dtype or "
                "device. Build a new optimiser, which can start from hyper=optimizer.hyper."
            )
        self._find(list(tensors.values()))
        return torch.cat([tensor.detach().reshape(*self._lead, -1) for tensor in tensors.values()], -1)

    def names(self) -> list[str] | None:
        if self._keys is None:
            return None
        return [
            f"{key}[{i}]" if size > 1 else str(key)
            for key, size in zip(self._keys, self._sizes, strict=True)
            for i in range(size)
        ]

    def _owned(self) -> dict[Any, Tensor]:
        return self.originals if self.module is None else _trainable(self.module)

    def _module_buffers(self) -> list[Tensor]:
        return [] if self.module is None else list(self.module.buffers())

    def _find(self, leaves: list[Any]) -> None:
        """Note the user's own trainable tensors, and each place where a module holds a tensor."""
        self.originals = {
            place: t for place, t in enumerate(leaves) if isinstance(t, Tensor) and t.requires_grad
        }
        layers = [] if self.module is None else list(self.module.modules())
        self._parameter_slots = _slots([layer._parameters for layer in layers], leaves)
        self._buffer_slots = _slots([layer._buffers for layer in layers], self._module_buffers())


class StandIns(TorchFunctionMode):
    """Gives a loss that holds the user's own tensors, as it would under `torch.optim`, their present values."""

    def __init__(self, by_id: dict[int, Tensor]) -> None:
        self._by_id = by_id

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = self._swapped(args), {key: self._swapped(each) for key, each in (kwargs or {}).items()}
        if func in _LOOKUPS:  # a flat vector has no sparse gradient, and max_norm may not write into it
            indices, table, *rest = args
            args = indices, table if kwargs["max_norm"] is None else table.clone(), *rest
            kwargs["sparse"] = False
        return func(*args, **kwargs)

    def _swapped(self, value: Any) -> Any:
        if type(value) in (tuple, list):
            return type(value)(map(self._swapped, value))
        return self._by_id.get(id(value), value)


def _slots(tables: list[Any], tensors: list[Any]) -> list[tuple[Any, str, int]]:
    places = {id(tensor): place for place, tensor in enumerate(tensors)}
    return [
        (table, key, places[id(each)])
        for table in tables
        for key, each in table.items()
        if id(each) in places
    ]


def _trainable(module: nn.Module) -> dict[str, Tensor]:
    return {key: tensor for key, tensor in module.named_parameters() if tensor.requires_grad}


def _kinds(tensors: dict[Any, Tensor]) -> list[tuple[Any, ...]]:
    return [(key, tensor.shape, tensor.dtype, tensor.device) for key, tensor in tensors.items()]


def _as_floats(name: str, leaf: Any, like: Tensor | None) -> Tensor:
    if isinstance(leaf, Tensor) and leaf.is_floating_point():
        return leaf.detach()
    try:
        if like is not None:
            return torch.as_tensor(leaf, dtype=like.dtype, device=like.device)
        return torch.as_tensor(leaf) * 1.0
    except (TypeError, ValueError, RuntimeError):
        raise InputError(
            f"{name} must be a tensor, a dict or list of tensors, or one nn.Module (an nn.ModuleDict joins "
            f"several), but holds {leaf!r:.60}."
        ) from None
