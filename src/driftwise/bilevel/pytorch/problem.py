"""A bilevel problem made of a user's two PyTorch losses, and its derivatives by autograd."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from copy import deepcopy
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._pytree import tree_flatten

from driftwise.arrays import Floats
from driftwise.bilevel.problem import Loss, NoSecondDerivativeError, Problem, Pullback, Round
from driftwise.bilevel.pytorch.bystanders import Bystanders
from driftwise.bilevel.pytorch.data import Data, map_arrays
from driftwise.bilevel.pytorch.layers import is_deep, watch_layers
from driftwise.bilevel.pytorch.layout import Layout, StandIns
from driftwise.bilevel.pytorch.row_products import RowProducts
from driftwise.bilevel.solvers import Array
from driftwise.domains import Box
from driftwise.errors import InputError, StateError

T = TypeVar("T")

REPLAY_TESTED_ON = ("2.13",)  # replays lean on PyTorch's internals, which any release may change


class TorchProblem(Problem):
    def __init__(
        self, inner: Loss, outer: Loss, params: Any, hyper: Any, batch: int | None, trace: bool, proximal: Any
    ) -> None:
        if params is None or hyper is None:
            raise InputError("Losses written in PyTorch need starting values: pass params= and hyper=.")
        self.params = Layout("params", params, batch)
        self.hyper = Layout("hyper", hyper, batch, like=self.params.first)
        self.batch, self.proximal, self.replays = batch, proximal, None
        tested = torch.__version__.startswith(tuple(f"{release}." for release in REPLAY_TESTED_ON))
        if trace and tested and self.params.first.is_cpu:
            from driftwise.bilevel.pytorch.replay import Replays

            self.replays = Replays()
        self.is_deep, self.hyper_is_deep = is_deep(self.params.module), is_deep(self.hyper.module)
        self._losses = {"inner": inner, "outer": outer}
        self._looped: set[str] = set()
        modules = [each.module for each in (self.params, self.hyper) if each.module is not None]
        self._layers = [layer for module in modules for layer in module.modules()]
        self._bystanders = Bystanders(self._layers)
        self.is_twice_differentiable = False  # as far as is known

    def first_point(self) -> tuple[Tensor, Floats]:
        return self.params.first, self.to_numpy(self.hyper.first)

    def pose(self, hyper: Floats, train: Any, validation: Any) -> Round:
        if torch.is_inference_mode_enabled():
            raise InputError("step takes derivatives, which torch.inference_mode forbids. Use torch.no_grad.")
        data = {"inner": Data(train, self.batch), "outer": Data(validation, self.batch)}
        return TorchRound(self, self._tensor(hyper).requires_grad_(), data)

    def loss(self, which: str, params: Tensor, hyper: Tensor, data: Data, learning: bool) -> Tensor:
        """The inner or the outer loss of each problem. Only while `learning` may it change a module's buffers."""
        live = [self.params.buffers(), self.hyper.buffers()]
        in_place, others = learning and self.batch is None, self._bystanders.may_be_called()
        recurrent = params.is_cuda and any(isinstance(layer, nn.RNNBase) for layer in self._layers)

        def one(params: Tensor, hyper: Tensor, tensors: list[Tensor], *buffers: list[Tensor]) -> Tensor:
            value = data.value if tensors is data.tensors else data.holding(tensors)
            own, tuned = self.params.pieces(params), self.hyper.pieces(hyper)
            own_buffers, tuned_buffers = ([b if learning else b.clone() for b in each] for each in buffers)
            stand_ins = {id(original): tuned[place] for place, original in self.hyper.originals.items()}
            stand_ins |= {id(original): own[place] for place, original in self.params.originals.items()}

            def call() -> Any:
                with (
                    self.params.lent(own, None if in_place else own_buffers) as p,
                    self.hyper.lent(tuned, None if in_place else tuned_buffers) as h,
                    StandIns(stand_ins) if stand_ins else nullcontext(),
                    self._bystanders.around(which, learning) if others else nullcontext(),
                ):
                    return self._losses[which](p, h, value)

            # Compiled code, and the fused kernels of attention and of recurrent layers, have no second derivative.
            with (
                torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else nullcontext(),
                sdpa_kernel(SDPBackend.MATH) if self._layers or others else nullcontext(),
                torch.backends.cudnn.flags(enabled=False) if recurrent else nullcontext(),
            ):
                inputs = own + tuned + tensors + own_buffers + tuned_buffers
                loss = self.replays.call(which, call, inputs) if self.replays else call()
            if not isinstance(loss, Tensor) or loss.numel() != 1:
                raise InputError(f"The {which} loss must return a tensor of one number, such as a mean.")
            return loss.reshape(()) if loss.ndim else loss

        losses = self._each(which, one, params, hyper, data.tensors, *live)
        if (
            in_place
            and any(live)
            and [*map(id, self.live_buffers())] != [id(b) for each in live for b in each]
        ):
            self.replays = None  # a replay would not rebind the buffer
        return losses

    def proximal_point(self, point: Tensor, hyper: Tensor, lr: Tensor) -> Tensor:
        if isinstance(self.proximal, Box):
            return point.clamp(point.new_tensor(self.proximal.lower), point.new_tensor(self.proximal.upper))

        def one(point: Tensor, hyper: Tensor, lr: Tensor) -> Tensor:
            with self.hyper.lent(self.hyper.pieces(hyper), None) as h:
                image = self.proximal(self.params.shaped(self.params.pieces(point)), h, lr)
            return self.params.flattened(image, "proximal")

        return self._each("proximal", one, point, hyper, lr[..., 0])

    def learned_lr(self, function: Callable[[Any], Any], hyper: Tensor) -> Tensor:
        def one(hyper: Tensor) -> Tensor:
            with self.hyper.lent(self.hyper.pieces(hyper), None) as h:
                lr = function(h)
            single = isinstance(lr, Tensor) and lr.numel() == 1
            return (
                lr.reshape(1)
                if single
                else self.params.flattened(lr, "inner_lr, unless it gives one number,")
            )

        return self._each("inner_lr", one, hyper)

    def names(self, size: int) -> list[str]:
        return self.hyper.names() or super().names(size)

    def shown_hyper(self, hyper: Floats) -> Any:
        return self.hyper.shown(self._tensor(hyper))

    def shown_params(self, params: Array) -> Any:
        return self.params.shown(params)

    def publish(self, params: Array, hyper: Floats) -> None:
        if self.params.in_place:
            self.params.publish(params)
        if self.hyper.in_place:
            self.hyper.publish(self._tensor(hyper))

    def collect(self, params: Array, hyper: Floats) -> tuple[Array, Floats]:
        own, tuned = self.params.collect(), self.hyper.collect()
        if tuned is not None:  # ours have more digits than the module's
            live = self.to_numpy(tuned)
            hyper = np.where(live == self.to_numpy(self._tensor(hyper)), hyper, live)
        return params if own is None else own, hyper

    def live_buffers(self) -> list[Tensor]:
        return self.params.buffers() + self.hyper.buffers()

    def buffers(self) -> list[Array]:
        return [buffer.clone() for buffer in self.live_buffers()]

    def restore_buffers(self, saved: list[Array]) -> None:
        live = self.live_buffers()
        shapes = [buffer.shape for buffer in saved]
        # In the first release's states, the problems of a batch share their buffers.
        if shapes not in ([b.shape for b in live], [b.shape[bool(self.batch) :] for b in live]):
            raise StateError("The saved buffers belong to another module.")
        for buffer, value in zip(live, saved, strict=True):
            buffer.detach().copy_(value)

    def to_numpy(self, array: Array) -> Floats:
        return (
            array.to("cpu", torch.float64).numpy(force=True)
            if isinstance(array, Tensor)
            else np.asarray(array)
        )

    def like_params(self, array: Array) -> Array:
        return torch.as_tensor(array).to(self.params.first, copy=True)

    def as_params(self, array: Array) -> Array:
        params = self.like_params(array)
        if params.shape != self.params.first.shape:
            raise StateError(
                f"The saved params have {params.numel()} entries, not {self.params.first.numel()}."
            )
        return params

    def for_saving(self, array: Floats) -> Array:
        return torch.tensor(array)  # by default torch.load refuses NumPy arrays

    def keep(self, data: T) -> T:
        kept: T = deepcopy(map_arrays(lambda x: x.detach().clone() if isinstance(x, Tensor) else x, data))
        return kept

    def _each(self, name: str, one: Callable[..., Tensor], *arguments: Any) -> Tensor:
        """`one` for each problem. An argument is a tensor or a list of them."""
        if self.batch is None:
            return one(*arguments)
        if name not in self._looped:
            try:
                with RowProducts():
                    results: Tensor = torch.vmap(one, randomness="different")(*arguments)
            except RuntimeError:
                pass  # as when the loss branches on a tensor; a fault in the loss is raised again below
            else:
                return results
        leaves, tree = tree_flatten(arguments)
        rows = zip(*(leaf.unbind() if leaf.requires_grad else leaf.data for leaf in leaves), strict=True)
        results = torch.stack([one(*tree.unflatten(row)) for row in rows])
        self._looped.add(name)
        self.replays = None
        return results

    def _tensor(self, hyper: Floats) -> Tensor:
        return torch.from_numpy(hyper).to(self.hyper.first, copy=True)


class TorchRound(Round):
    def __init__(
        self, problem: TorchProblem, hyper: Tensor, data: dict[str, Data], learns: bool = True
    ) -> None:
        self.problem, self.hyper, self.data, self._learns = problem, hyper, data, learns
        self.has_proximal = problem.proximal is not None
        self._l1: Tensor | None = None
        self._graph: tuple[Tensor, Tensor, Tensor, Tensor] | None = None
        self._first: dict[str, tuple[Tensor, Tensor]] = {}
        self._rehearsed: dict[str, tuple[Tensor, Tensor]] = {}

    def start(self, previous: Array | None) -> Array:
        return previous

    def inner(self, params: Array) -> tuple[Array, Array]:
        _, loss, gradient = self._inner(params)
        return loss.detach(), gradient

    def inner_for_step(self, params: Array) -> tuple[Array, Array]:
        _, loss, gradient = self._inner(params, self._learns)
        return loss.detach(), gradient

    def linearise(self, params: Array) -> tuple[Array, Array, Pullback]:
        leaf, loss, gradient = self._inner(params, self._learns, create_graph=True)
        self._graph = params, leaf, loss, gradient
        return loss.detach(), gradient.detach(), partial(_pull, gradient, (leaf, self.hyper))

    def outer(self, params: Array) -> tuple[Array, Array, Array]:
        leaf, loss = self._loss("outer", params)
        by_params, by_hyper = self._gradients(loss, (leaf, self.hyper))
        return loss.detach(), _or_zeros(by_params, leaf), _or_zeros(by_hyper, self.hyper)

    def hessian_times(self, params: Array, vector: Array) -> Array:
        leaf, _, gradient = self._differentiable(params)
        return _pull(gradient, (leaf,), vector)[0]

    def mixed_times(self, params: Array, vector: Array) -> Array:
        return _pull(self._differentiable(params)[-1], (self.hyper,), vector)[0]

    def hyper_gradient_change(self, params: Array, moved: Array) -> Array:
        with self.same_noise():
            after = self._loss("inner", moved)[1]
        with torch.enable_grad():
            change = after - self._loss("inner", params)[1]
        return _pull(change, (self.hyper,), _seed(change))[0]

    def matrices(self, vector: Array) -> list[Array]:
        return self.problem.params.matrices(vector)

    def watch_layers(self, rows: int, rng: np.random.Generator) -> AbstractContextManager[dict[int, Array]]:
        return watch_layers(self.problem.params.module, self.problem.params.originals, rows, rng)

    def safe_lr(self) -> Array:
        return 0.1  # a custom, since nothing bounds an arbitrary loss's curvature

    def learned_lr(self, function: Callable[[Any], Any]) -> tuple[Array, Callable[[Array], Array]]:
        with torch.enable_grad():
            lr = self.problem.learned_lr(function, self.hyper)
        return lr.detach(), lambda vector: _pull(lr, (self.hyper,), vector.sum_to_size(lr.shape))[0]

    def find_l1(self, params: Array, sample: Any) -> None:
        """An L1 penalty's weights are half the jump of the gradient across zero, whatever the other signs."""
        if not _takes_absolute_values(sample._loss("inner", params)[1]):
            return
        tiny = torch.full_like(params, 1e-20)
        signs = 1 - 2 * (torch.arange(params.shape[-1], device=params.device) % 2)
        gradients = []
        for point in (tiny, -tiny, signs * tiny):
            with self.same_noise():
                gradients.append(sample.inner(point)[1])
        above, below, mixed = gradients
        weights = (above - below) / 2
        separate = (mixed - torch.where(signs > 0, above, below)).abs() < 1e-2 * weights
        self._l1 = torch.where(separate & (weights > 1e-15), weights, 0)
        self.has_proximal = bool(self._l1.any())

    def proximal_step(self, params: Array, gradient: Array, lr: Array) -> tuple[Array, Pullback]:
        if self._l1 is not None:
            gradient = gradient - self._l1 * params.sign()
        point = (params - lr * gradient).requires_grad_()
        with torch.enable_grad():
            if self._l1 is None:
                image = self.problem.proximal_point(point, self.hyper, lr * torch.ones_like(params[..., :1]))
            else:
                image = torch.where(point.abs() >= lr * self._l1, point - lr * self._l1 * point.sign(), 0)
        return image.detach(), partial(_pull, image, (point, self.hyper))

    def sample(self, size: int, rng: np.random.Generator) -> Round:
        return self._sibling(
            {which: data.sample(size, rng) for which, data in self.data.items()}, self._learns
        )

    def trial(self) -> Round:
        return self._sibling(self.data, False)

    def checksum(self) -> Array | None:
        dense = [tensor.flatten() for tensor in self.data["inner"].tensors if tensor.layout == torch.strided]
        like = self.problem.params.first
        return sum(tensor.nansum().abs().log1p().to(like) for tensor in dense) if dense else None

    @contextmanager
    def same_noise(self) -> Iterator[None]:
        device = self.problem.params.first.device
        with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
            yield

    def run(self, function: Callable[..., T], *arguments: Any) -> T:
        if self.problem.replays is None or self.has_proximal:
            return function(self, *arguments)

        def compute() -> tuple[T, dict[str, tuple[Tensor, Tensor]]]:
            self._first = {}
            return function(self, *arguments), self._first

        def rehearse(which: str, params: Tensor) -> Tensor:
            # Kept for the plain run that follows a mismatch, so that no loss is called more often for it.
            self._rehearsed[which] = self._loss(which, params, which == "inner" and self._learns)
            return self._rehearsed[which][-1]

        leaves = tree_flatten(arguments)[0]
        settings = [None if isinstance(leaf, Tensor) else leaf for leaf in leaves]
        settings += [name for each in arguments if isinstance(each, dict) for name in each]
        inputs = [leaf for leaf in leaves if isinstance(leaf, Tensor)] + self.problem.live_buffers()
        inputs += [self.hyper, *self.data["inner"].tensors, *self.data["outer"].tensors]
        try:
            return self.problem.replays.run((function, *settings), inputs, compute, rehearse)
        finally:
            self._rehearsed = {}

    def _sibling(self, data: dict[str, Data], learns: bool) -> "TorchRound":
        other = TorchRound(self.problem, self.hyper, data, learns)
        other._l1, other.has_proximal = self._l1, self.has_proximal
        return other

    def _loss(self, which: str, params: Tensor, learning: bool = False) -> tuple[Tensor, Tensor]:
        if (ready := self._rehearsed.pop(which, None)) and torch.equal(ready[0], params):
            return ready
        leaf = params.detach().requires_grad_()
        with torch.enable_grad():
            loss = self.problem.loss(which, leaf, self.hyper, self.data[which], learning)
        self._first.setdefault(which, (params, loss.detach()))
        return leaf, loss

    def _gradients(self, loss: Tensor, inputs: tuple[Tensor, ...], create_graph: bool = False) -> Any:
        if not loss.requires_grad:
            return [None] * len(inputs)
        layouts = self.problem.params, self.problem.hyper
        originals = [tensor for layout in layouts for tensor in layout.originals.values()]
        found = torch.autograd.grad(
            loss, [*inputs, *originals], _seed(loss), create_graph=create_graph, allow_unused=True
        )
        if any(gradient is not None for gradient in found[len(inputs) :]):
            raise InputError(
                "A loss uses a tensor that was computed from params or hyper before the round, and so cannot "
                "follow them. Compute it inside the loss, or detach() it if it is meant to stay fixed."
            )
        return found[: len(inputs)]

    def _inner(
        self, params: Tensor, learning: bool = False, create_graph: bool = False
    ) -> tuple[Tensor, ...]:
        leaf, loss = self._loss("inner", params, learning)
        (gradient,) = self._gradients(loss, (leaf,), create_graph)
        if gradient is None:
            raise InputError(
                "The inner loss does not depend on its first argument. Compute it from that argument; "
                "for a network, pass the module itself as params."
            )
        if create_graph and not self.problem.is_twice_differentiable:
            # Autograd would pass this node by, and give a second derivative of zero.
            if any(node.name() == "torch::autograd::Error" for node in _nodes(gradient)):
                raise NoSecondDerivativeError("a function is marked once_differentiable")
            self.problem.is_twice_differentiable = True
        return leaf, loss, gradient

    def _differentiable(self, params: Tensor) -> tuple[Tensor, ...]:
        """The inner gradient with its graph, which all products at the same point share."""
        if self._graph is None or self._graph[0] is not params:
            leaf, loss, gradient = self._inner(params, create_graph=True)
            self._graph = params, leaf, loss, gradient
        return self._graph[1:]


def _seed(loss: Tensor) -> Tensor | None:
    return torch.ones_like(loss) if loss.ndim else None  # autograd is slow to check one that it is given


def _or_zeros(gradient: Tensor | None, like: Tensor) -> Tensor:
    return torch.zeros_like(like) if gradient is None else gradient


def _pull(output: Tensor, inputs: tuple[Tensor, ...], vector: Tensor | None) -> Any:
    """The vector-Jacobian product, with zeros for the inputs that play no part."""
    if not output.requires_grad:
        return tuple(map(torch.zeros_like, inputs))
    try:
        found = torch.autograd.grad(output, inputs, vector, retain_graph=True, allow_unused=True)
    except RuntimeError as error:
        if re.search("derivative for .* not implemented", str(error)):
            raise NoSecondDerivativeError(error) from None
        raise
    return tuple(map(_or_zeros, found, inputs))


def _takes_absolute_values(loss: Tensor) -> bool:
    return any(
        node.name().startswith("Abs") or 1 in (getattr(node, "_saved_ord", 0), getattr(node, "_saved_p", 0))
        for node in _nodes(loss)
    )


def _nodes(result: Tensor) -> Iterator[Any]:
    """Those of autograd's graph."""
    waiting: list[Any] = [result.grad_fn]
    met = {None}
    while waiting:
        if (node := waiting.pop()) not in met:
            yield node
            met.add(node)
            waiting += [source for source, _ in node.next_functions]
