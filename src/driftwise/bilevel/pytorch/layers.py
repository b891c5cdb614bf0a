"""What whitened steps need of a network's layers: a sample of their inputs, and statistics that keep up."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

_LAYERS = nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d


def is_deep(network: nn.Module | None) -> bool:
    """Whether it trains a layer that can be whitened, and other weights, such as an embedding's or a GRU's."""
    tensors = [] if network is None else network.parameters()
    return bool(_trained_layers(network)) and sum(t.requires_grad and t.ndim > 1 for t in tensors) > 1


@contextmanager
def watch_layers(
    network: nn.Module | None, weights: dict[int, Tensor], rows: int, rng: np.random.Generator
) -> Iterator[dict[int, Tensor]]:
    """Gives a dict that a forward pass fills, under the keys of `weights`, with up to `rows` inputs of each."""
    places, found = {id(weight): place for place, weight in weights.items()}, {}

    def note(place: int, layer: Any, arguments: tuple[Any, ...]) -> None:
        inputs, shape = next(iter(arguments), None), weights[place].shape[1:]
        if not isinstance(inputs, Tensor) or inputs.layout != torch.strided or inputs.is_nested:
            return
        inputs = inputs.detach()[None] if isinstance(layer, nn.Linear) else _patches(layer, inputs.detach())
        positions = inputs.shape[: -len(shape)]
        if inputs.shape[-len(shape) :] == shape and (
            count := positions.numel()
        ):  # not so if filters are grouped
            picked = np.unravel_index(rng.choice(count, min(rows, count), replace=False), positions)
            index = torch.as_tensor(np.array(picked), device=inputs.device).unbind()
            found[place] = inputs[index].flatten(1).to(weights[place].dtype)

    with ExitStack() as undo:
        for layer in _trained_layers(network):
            undo.enter_context(layer.register_forward_pre_hook(partial(note, places[id(layer.weight)])))
        for layer in () if network is None else network.modules():
            if isinstance(layer, _BatchNorm) and layer.momentum and layer.num_batches_tracked is not None:
                # A new layer takes the plain mean of its first batches, or its starting 0 and 1 would outlast the fit.
                undo.callback(setattr, layer, "momentum", layer.momentum)
                layer.momentum = max(layer.momentum, 1 / (int(layer.num_batches_tracked) + 1))
        yield found


def _trained_layers(network: nn.Module | None) -> list[nn.Module]:
    """Those whose weight is itself a parameter, and not computed from others."""
    layers = [] if network is None else [layer for layer in network.modules() if isinstance(layer, _LAYERS)]
    return [layer for layer in layers if getattr(layer._parameters.get("weight"), "requires_grad", False)]


def _patches(layer: Any, images: Tensor) -> Tensor:
    """A view whose last axes are shaped like a filter."""
    axes = len(layer.kernel_size)
    images = nn.functional.pad(images, layer._reversed_padding_repeated_twice)
    for size, stride, dilation in zip(layer.kernel_size, layer.stride, layer.dilation, strict=True):
        images = images.unfold(-axes, dilation * (size - 1) + 1, stride)[..., ::dilation]
    return images.movedim(-2 * axes - 1, -axes - 1)
