"""A round's data, which may be any object, seen as its tensors and the rest."""

from collections.abc import Callable
from copy import copy
from inspect import ismemberdescriptor
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten

from driftwise.errors import InputError


class Data:
    def __init__(self, value: Any, batch: int | None) -> None:
        self.tensors: list[Tensor] = []
        self._batch = batch
        self.value = map_arrays(self._admit, value)

    def holding(self, tensors: list[Tensor]) -> Any:
        """The data, with these tensors in place of its own."""
        replacements = dict(zip(map(id, self.tensors), tensors, strict=True))
        return map_arrays(lambda array: replacements.get(id(array), array), self.value)

    def sample(self, size: int, rng: np.random.Generator) -> "Data":
        axis = 0 if self._batch is None else 1
        counts = {tensor.shape[axis] for tensor in self.tensors if tensor.ndim > axis}
        if len(counts) != 1:
            raise InputError("batch_size needs data whose tensors all have the same number of rows.")
        (rows,) = counts
        picked = torch.from_numpy(rng.choice(rows, min(size, rows), replace=False))
        tensors = [t.index_select(axis, picked.to(t.device)) if t.ndim > axis else t for t in self.tensors]
        return Data(self.holding(tensors), self._batch)

    def _admit(self, array: Any) -> Any:
        if self._batch and not (isinstance(array, Tensor) and array.shape[:1] == (self._batch,)):
            raise InputError(
                f"With batch={self._batch}, every array of the data must be a tensor with a first axis of "
                f"{self._batch}. To share one among the problems, use expand()."
            )
        if isinstance(array, Tensor):
            array = array.detach() if array.requires_grad else array
            self.tensors.append(array)
        return array


def map_arrays(change: Callable[[Any], Any], value: Any, met: dict[int, Any] | None = None) -> Any:
    """`value` with each array changed, in containers and in attributes. Only what holds a change is copied."""
    if isinstance(value, Tensor) or (hasattr(type(value), "__array__") and not np.isscalar(value)):
        return change(value)
    met = {} if met is None else met
    if id(value) not in met:
        met[id(value)] = value, value  # where an object leads back to itself
        met[id(value)] = value, _map_parts(lambda part: map_arrays(change, part, met), value)
    return met[id(value)][-1]


def _map_parts(change: Callable[[Any], Any], value: Any) -> Any:
    if callable(value) or isinstance(value, ModuleType | int | float | str):
        return value
    # The usual (features, targets) is worth sparing a general traversal.
    parts, tree = (
        (value, None) if type(value) is tuple else tree_flatten(value, lambda part: part is not value)
    )
    if tree is None or not tree.is_leaf():
        changed = [change(part) for part in parts]
        if all(new is old for new, old in zip(changed, parts, strict=True)):
            return value
        return tuple(changed) if tree is None else tree_unflatten(changed, tree)
    slots = [
        name
        for kind in type(value).__mro__
        for name, each in vars(kind).items()
        if ismemberdescriptor(each) and name != "__dict__"
    ]
    attributes: dict[Any, Any] = {name: getattr(value, name, None) for name in slots} | getattr(
        value, "__dict__", {}
    )
    items: dict[Any, Any] = (
        dict(value) if isinstance(value, dict) else dict(enumerate(value)) if isinstance(value, list) else {}
    )
    result: Any = value
    for held, put in ((attributes, object.__setattr__), (items, lambda into, *item: into.__setitem__(*item))):
        for key, old in held.items():
            if (new := change(old)) is not old:
                result = copy(value) if result is value else result
                put(result, key, new)
    return result
