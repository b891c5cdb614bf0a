"""One round's derivatives, by autograd."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from driftwise.bilevel.problem import Pullback, Round
from driftwise.bilevel.pytorch.data import Data
from driftwise.bilevel.solvers import Array
from driftwise.errors import InputError

if TYPE_CHECKING:
    from driftwise.bilevel.pytorch.problem import TorchProblem

T = TypeVar("T")


class TorchRound(Round):
    def __init__(self, problem: "TorchProblem", hyper: Tensor, data: dict[str, Data]) -> None:
        self.problem, self.hyper, self.data = problem, hyper, data
        self._graph: tuple[Tensor, Tensor, Tensor] | None = None

    def start(self, previous: Array | None) -> Array:
        return previous

    def inner(self, params: Array) -> tuple[Array, Array]:
        return self._inner(params, create_graph=False)[1:]

    def outer(self, params: Array) -> tuple[Array, Array, Array]:
        leaf, loss = self._loss("outer", params)
        by_params, by_hyper = _pull(loss, (leaf, self.hyper), _seed(loss))
        return loss.detach(), by_params, by_hyper

    def linearise(self, params: Array) -> tuple[Array, Array, Pullback]:
        leaf, loss, gradient = self._inner(params, create_graph=True)
        return loss, gradient.detach(), lambda vector: _pull(gradient, (leaf, self.hyper), vector)

    def hessian_times(self, params: Array, vector: Array) -> Array:
        leaf, gradient = self._differentiable(params)
        return _pull(gradient, (leaf,), vector, retain_graph=True)[0]

    def mixed_times(self, params: Array, vector: Array) -> Array:
        return _pull(self._differentiable(params)[1], (self.hyper,), vector, retain_graph=True)[0]

    def safe_lr(self) -> Array:
        return 0.1  # a custom, since nothing bounds an arbitrary loss's curvature

    def sample(self, size: int, rng: np.random.Generator) -> Round:
        return TorchRound(self.problem, self.hyper, {k: d.sample(size, rng) for k, d in self.data.items()})

    def run(self, function: Callable[..., T], params: Array, *settings: Any) -> T:
        return self.problem.replays.run(
            (function, *settings),
            [params, self.hyper, *self.data["inner"].tensors, *self.data["outer"].tensors],
            lambda: function(self, params, *settings),
            lambda which: self._loss(which, params)[1],
        )

    def _loss(self, which: str, params: Tensor) -> tuple[Tensor, Tensor]:
        leaf = params.detach().requires_grad_()
        with torch.enable_grad():
            return leaf, self.problem.loss(which, leaf, self.hyper, self.data[which])

    def _inner(self, params: Tensor, create_graph: bool) -> tuple[Tensor, Tensor, Tensor]:
        leaf, loss = self._loss("inner", params)
        gradient = None
        if loss.requires_grad:
            (gradient,) = torch.autograd.grad(
                loss, leaf, _seed(loss), create_graph=create_graph, allow_unused=True
            )
        if gradient is None:
            raise InputError(
                "The inner loss does not depend on its first argument. Compute it from that argument; "
                "for a network, pass the module itself as params."
            )
        return leaf, loss.detach(), gradient

    def _differentiable(self, params: Tensor) -> tuple[Tensor, Tensor]:
        """The inner gradient with its graph, which all products at the same point share."""
        if self._graph is None or self._graph[0] is not params:
            leaf, _, gradient = self._inner(params, create_graph=True)
            self._graph = params, leaf, gradient
        return self._graph[1:]


def _seed(loss: Tensor) -> Tensor | None:
    return torch.ones_like(loss) if loss.ndim else None  # autograd is slow to check one that it is given


def _pull(
    output: Tensor, inputs: tuple[Tensor, ...], vector: Tensor | None, retain_graph: bool = False
) -> Any:
    """The vector-Jacobian product, with zeros for the inputs that play no part."""
    if not output.requires_grad:
        return tuple(map(torch.zeros_like, inputs))
    found = torch.autograd.grad(output, inputs, vector, retain_graph=retain_graph, allow_unused=True)
    return tuple(torch.zeros_like(x) if g is None else g for x, g in zip(inputs, found, strict=True))
