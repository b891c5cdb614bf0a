"""Modules that a loss calls but the optimiser was not given, such as the frozen trunk under a head."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import get_ident
from typing import Any

from torch import nn
from torch.nn.modules.module import register_module_forward_pre_hook


class Bystanders:
    """They are found in each loss's first call. Only real inner steps may change their buffers."""

    def __init__(self, given: list[nn.Module]) -> None:
        self._found: list[nn.Module] = []
        self._known = set(given)
        self._unwatched = {"inner", "outer"}

    def may_be_called(self) -> bool:
        return bool(self._found or self._unwatched)

    @contextmanager
    def around(self, loss: str, learning: bool) -> Iterator[None]:
        thread = get_ident()

        def spare(layer: nn.Module) -> None:
            for key, buffer in () if learning else [*layer.named_buffers(recurse=False)]:
                undo.callback(setattr, layer, key, buffer)
                setattr(layer, key, buffer.clone())

        def meet(layer: nn.Module, _: Any) -> None:
            if layer not in self._known and get_ident() == thread:
                self._known.add(layer)
                self._found.append(layer)
                spare(layer)

        with ExitStack() as undo:
            for layer in self._found:
                spare(layer)
            if loss in self._unwatched:
                undo.enter_context(register_module_forward_pre_hook(meet))
            yield
        self._unwatched.discard(loss)
