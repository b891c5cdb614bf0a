"""Between one flat vector and a user's tensors: alone, in containers, or as a module's parameters."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_unflatten

from driftwise.errors import InputError


class Layout:
    """The shapes of `value`, whose entries are in `first`, with one row a problem if there is a `batch`."""

    def __init__(self, name: str, value: Any, batch: int | None, like: Tensor | None = None) -> None:
        self._name = name
        self.module = value if isinstance(value, nn.Module) else None
        if self.module is not None:
            value = _trainable(self.module)
            self._kinds = _kinds(value)
            self._host = _Host(self.module)
        elif isinstance(value, Iterator):
            value = list(value)
        leaves, self._tree = tree_flatten(value)
        tensors = [_as_floats(name, leaf, like) for leaf in leaves]
        if len({(tensor.dtype, tensor.device) for tensor in tensors}) != 1:
            raise InputError(
                f"{name} must hold at least one tensor to train, all of one dtype on one device."
            )
        self._lead = () if batch is None else (batch,)
        if self.module is not None:
            tensors = [tensor.expand(*self._lead, *tensor.shape) for tensor in tensors]
        if any(tensor.shape[: len(self._lead)] != self._lead for tensor in tensors):
            raise InputError(f"With batch={batch}, every tensor of {name} needs a first axis of {batch}.")
        self._shapes = [tensor.shape[len(self._lead) :] for tensor in tensors]
        self._sizes = [shape.numel() for shape in self._shapes]
        self._keys = list(value) if isinstance(value, dict) and len(value) == len(leaves) else None
        self.first = torch.cat([tensor.reshape(*self._lead, -1) for tensor in tensors], -1)

    def pieces(self, flat: Tensor) -> list[Tensor]:
        parts = flat.split(self._sizes, -1) if len(self._sizes) > 1 else [flat]
        return [
            part if len(shape) == 1 else part.reshape(flat.shape[:-1] + shape)
            for part, shape in zip(parts, self._shapes, strict=True)
        ]

    def lend(self, pieces: list[Tensor], use: Callable[[Any], Tensor]) -> Tensor:
        """Call `use` on the pieces in the user's form. A module has them as its parameters meanwhile."""
        if self.module is None:
            return use(pieces[0] if self._tree.is_leaf() else tree_unflatten(pieces, self._tree))
        named = {f"module.{key}": piece for key, piece in tree_unflatten(pieces, self._tree).items()}
        result: Tensor = torch.func.functional_call(self._host, named, (use,))
        return result

    def shown(self, flat: Tensor) -> Any:
        if self.module is not None and not self._lead:
            return self.module
        return tree_unflatten(self.pieces(flat.clone()), self._tree)

    def publish(self, flat: Tensor) -> None:
        """Write into the module, unless it stands for a whole batch."""
        if self.module is not None and not self._lead:
            for key, piece in tree_unflatten(self.pieces(flat), self._tree).items():
                self.module.get_parameter(key).detach().copy_(piece)

    def collect(self) -> Tensor | None:
        """What `publish` wrote, with any changes that the user has made since."""
        if self.module is None or self._lead:
            return None
        tensors = _trainable(self.module)
        if _kinds(tensors) != self._kinds:
            raise InputError(
                f"The module in {self._name} has changed which parameters it trains, or their shape, dtype or "
                "device. Build a new optimiser, which can start from hyper=optimizer.hyper."
            )
        return torch.cat([tensor.detach().reshape(-1) for tensor in tensors.values()])

    def names(self) -> list[str] | None:
        if self._keys is None:
            return None
        return [
            f"{key}[{i}]" if size > 1 else str(key)
            for key, size in zip(self._keys, self._sizes, strict=True)
            for i in range(size)
        ]


class _Host(nn.Module):
    """Lets `functional_call` run any function of a module, and not only its `forward`."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, use: Callable[[nn.Module], Tensor]) -> Tensor:
        return use(self.module)


def _trainable(module: nn.Module) -> dict[str, Tensor]:
    return {key: tensor for key, tensor in module.named_parameters() if tensor.requires_grad}


def _kinds(tensors: dict[str, Tensor]) -> list[tuple[Any, ...]]:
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
            f"{name} must be a tensor, a dict or list of tensors, or an nn.Module, but holds {leaf!r:.60}."
        ) from None
