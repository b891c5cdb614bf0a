"""A bilevel problem made of a user's two PyTorch losses, and its derivatives by autograd."""

from collections.abc import Callable
from contextlib import nullcontext
from copy import deepcopy
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._pytree import tree_map

from driftwise.arrays import Floats
from driftwise.bilevel.problem import Loss, Problem, Pullback, Round
from driftwise.bilevel.pytorch.data import Data
from driftwise.bilevel.pytorch.layout import Layout
from driftwise.bilevel.pytorch.replay import Replays
from driftwise.bilevel.pytorch.row_products import RowProducts
from driftwise.bilevel.solvers import Array
from driftwise.errors import InputError, StateError

T = TypeVar("T")


class TorchProblem(Problem):
    def __init__(
        self, inner: Loss, outer: Loss, params: Any, hyper: Any, batch: int | None, trace: bool
    ) -> None:
        if params is None or hyper is None:
            raise InputError("Losses written in PyTorch need starting values: pass params= and hyper=.")
        self.params = Layout("params", params, batch)
        self.hyper = Layout("hyper", hyper, batch, like=self.params.first)
        self.batch, self.replays = batch, Replays(enabled=trace)
        self._losses = {"inner": inner, "outer": outer}
        self._looped: set[str] = set()
        self._modules = [layout.module for layout in (self.params, self.hyper) if layout.module is not None]

    def first_point(self) -> tuple[Tensor, Floats]:
        return self.params.first, self.to_numpy(self.hyper.first)

    def pose(self, hyper: Floats, train: Any, validation: Any) -> Round:
        if torch.is_inference_mode_enabled():
            raise InputError("step takes derivatives, which torch.inference_mode forbids. Use torch.no_grad.")
        data = {"inner": Data(train, self.batch), "outer": Data(validation, self.batch)}
        return TorchRound(self, self._tensor(hyper).requires_grad_(), data)

    def loss(self, which: str, params: Tensor, hyper: Tensor, data: Data) -> Tensor:
        """The inner or the outer loss of each problem."""

        def one(params: Tensor, hyper: Tensor, tensors: list[Tensor]) -> Tensor:
            value = data.value if tensors is data.tensors else data.holding(tensors)
            own, tuned = self.params.pieces(params), self.hyper.pieces(hyper)

            def call(p: Any, h: Any) -> Any:
                return self.replays.call(
                    which, lambda: self._losses[which](p, h, value), own + tuned + tensors
                )

            # The fused kernels of attention have no second derivative.
            with sdpa_kernel(SDPBackend.MATH) if self._modules else nullcontext():
                loss = self.params.lend(own, lambda p: self.hyper.lend(tuned, lambda h: call(p, h)))
            if not isinstance(loss, Tensor) or loss.numel() != 1:
                raise InputError(f"The {which} loss must return a tensor of one number, such as a mean.")
            return loss.reshape(()) if loss.ndim else loss

        if self.batch is None:
            return one(params, hyper, data.tensors)
        if which not in self._looped:
            try:
                with RowProducts():
                    losses: Tensor = torch.vmap(one, randomness="different")(params, hyper, data.tensors)
            except RuntimeError:
                pass  # as when the loss branches on a tensor; a fault in the loss is raised again below
            else:
                return losses
        columns = [tensor.unbind() for tensor in (params, hyper, *data.tensors)]
        losses = torch.stack([one(p, h, tensors) for p, h, *tensors in zip(*columns, strict=True)])
        self._looped.add(which)
        self.replays.enabled = False
        return losses

    def names(self, size: int) -> list[str]:
        return self.hyper.names() or super().names(size)

    def shown_hyper(self, hyper: Floats) -> Any:
        return self.hyper.shown(self._tensor(hyper))

    def shown_params(self, params: Array) -> Any:
        return self.params.shown(params)

    def publish(self, params: Array, hyper: Floats) -> None:
        if self._modules:
            self.params.publish(params)
            self.hyper.publish(self._tensor(hyper))

    def collect(self, params: Array, hyper: Floats) -> tuple[Array, Floats]:
        own, tuned = self.params.collect(), self.hyper.collect()
        if tuned is not None:  # ours have more digits than the module's
            live = self.to_numpy(tuned)
            hyper = np.where(live == self.to_numpy(self._tensor(hyper)), hyper, live)
        return params if own is None else own, hyper

    def buffers(self) -> list[Array]:
        return [buffer.clone() for module in self._modules for buffer in module.buffers()]

    def restore_buffers(self, saved: list[Array]) -> None:
        live = [buffer for module in self._modules for buffer in module.buffers()]
        if [buffer.shape for buffer in live] != [buffer.shape for buffer in saved]:
            raise StateError("The saved buffers belong to another module.")
        for buffer, value in zip(live, saved, strict=True):
            buffer.detach().copy_(value)

    def to_numpy(self, array: Array) -> Floats:
        return (
            array.to("cpu", torch.float64).numpy(force=True)
            if isinstance(array, Tensor)
            else np.asarray(array)
        )

    def as_params(self, array: Array) -> Array:
        params = torch.as_tensor(array).to(self.params.first, copy=True)
        if params.shape != self.params.first.shape:
            raise StateError(
                f"The saved params have {params.numel()} entries, not {self.params.first.numel()}."
            )
        return params

    def for_saving(self, array: Floats) -> Array:
        return torch.tensor(array)  # by default torch.load refuses NumPy arrays

    def keep(self, data: T) -> T:
        kept: T = tree_map(lambda x: x.detach().clone() if isinstance(x, Tensor) else deepcopy(x), data)
        return kept

    def _tensor(self, hyper: Floats) -> Tensor:
        return torch.from_numpy(hyper).to(self.hyper.first, copy=True)


class TorchRound(Round):
    def __init__(self, problem: TorchProblem, hyper: Tensor, data: dict[str, Data]) -> None:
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
