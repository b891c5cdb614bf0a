"""A round's data, which may be any object, seen as its tensors and the rest."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_map_only, tree_unflatten

from driftwise.errors import InputError


class Data:
    def __init__(self, value: Any, batch: int | None) -> None:
        leaves = _leaves(value)
        if any(isinstance(leaf, Tensor) and leaf.requires_grad for leaf in leaves):
            value = tree_map_only(Tensor, Tensor.detach, value)
            leaves = _leaves(value)
        self.value, self._batch = value, batch
        self.tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        if batch is not None and any(
            isinstance(leaf, np.ndarray) or (isinstance(leaf, Tensor) and leaf.shape[:1] != (batch,))
            for leaf in leaves
        ):
            raise InputError(
                f"With batch={batch}, every array of the data must be a tensor with a first axis of {batch}. "
                "To share one among the problems, use expand()."
            )

    def holding(self, tensors: list[Tensor]) -> Any:
        """The data, with these tensors in place of its own."""
        replacements = dict(zip(map(id, self.tensors), tensors, strict=True))
        leaves, tree = tree_flatten(self.value)
        return tree_unflatten([replacements.get(id(leaf), leaf) for leaf in leaves], tree)

    def sample(self, size: int, rng: np.random.Generator) -> "Data":
        axis = 0 if self._batch is None else 1
        counts = {tensor.shape[axis] for tensor in self.tensors if tensor.ndim > axis}
        if len(counts) != 1:
            raise InputError("batch_size needs data whose tensors all have the same number of rows.")
        (rows,) = counts
        picked = torch.from_numpy(rng.choice(rows, min(size, rows), replace=False))
        tensors = [t.index_select(axis, picked.to(t.device)) if t.ndim > axis else t for t in self.tensors]
        return Data(self.holding(tensors), self._batch)


def _leaves(value: Any) -> list[Any]:
    # The usual (features, targets) is worth sparing a general traversal.
    if type(value) is tuple and all(isinstance(part, Tensor) for part in value):
        return list(value)
    return tree_flatten(value)[0]
