"""A quicker form of the products of many matrices, each with its own vector."""

from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_PRODUCTS = {torch.matmul, torch.mv, torch.mm, Tensor.matmul, Tensor.mv, Tensor.mm, Tensor.__matmul__}


class RowProducts(TorchFunctionMode):
    """Computes A·v as (vᵀAᵀ)ᵀ, and so its derivatives too.

    Under vmap, PyTorch's CPU kernels multiply a matrix by a column several times more slowly than a row by
    a matrix.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _PRODUCTS and not kwargs and args[0].ndim == 2 and isinstance(args[1], Tensor):
            matrix, other = args
            if other.shape == matrix.shape[1:]:
                return other @ matrix.T
            if other.shape == (matrix.shape[1], 1):
                return (other.T @ matrix.T).T
        return func(*args, **(kwargs or {}))
