"""Decides when to record a computation, and when its recording may stand in for it.

Autograd costs far more than the arithmetic of a small problem. A recording has none of it, and gives the
same bits. With each replay the losses run once, forward only, to show that they still make the same calls,
and that the recording still computes their values.
"""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from driftwise.bilevel.pytorch.fingerprint import Fingerprint, Unrepeatable, signature
from driftwise.bilevel.pytorch.recorder import Recorder

T = TypeVar("T")

_MOST_RECORDINGS = 32
_MOST_SIGHTINGS = 1024


class _Recording(NamedTuple):
    replay: Callable[[list[Tensor]], Any]
    fingerprints: dict[str, Fingerprint]


class Replays:
    def __init__(self, enabled: bool) -> None:
        self.enabled = enabled
        self._recordings: dict[Hashable, _Recording] = {}
        self._sightings: Counter[Hashable] = Counter()
        self._patience = 2  # sightings before a recording, which costs some tens of plain runs
        self._watched: dict[str, Fingerprint] | None = None
        self._inputs: list[Tensor] = []

    def call(self, name: str, loss: Callable[[], T], inputs: list[Tensor]) -> T:
        """Evaluate a user's loss. While it is watched, every call must do what the first did."""
        if self._watched is None:
            return loss()
        # The other loss's data count as inputs too, since a closure may hold them for only some rounds.
        fingerprint = Fingerprint(inputs + self._inputs, self._watched.get(name))
        self._watched.setdefault(name, fingerprint)
        value: T = fingerprint.of(loss)
        return value

    def run(
        self, job: Hashable, inputs: list[Tensor], compute: Callable[[], T], rehearse: Callable[[str], Tensor]
    ) -> T:
        """The result of `compute`, a function of `inputs` alone. `rehearse` evaluates the named loss."""
        if not self.enabled:
            return compute()
        self._inputs = inputs
        try:
            places = {id(tensor): place for place, tensor in enumerate(inputs)}
            key = (
                job,
                torch.get_default_dtype(),
                *((places[id(tensor)], signature(tensor)) for tensor in inputs),
            )
            if (recording := self._recordings.pop(key, None)) is not None:
                self._watched = recording.fingerprints
                losses = [rehearse(name) for name in recording.fingerprints]
                result: T
                result, replayed = recording.replay(inputs)
                if not _same(replayed, losses):  # some kernels, as of a packed sequence, read sizes unseen
                    raise Unrepeatable
                self._recordings[key] = recording
                return result
            if self._is_due(key):
                return self._record(key, inputs, compute, rehearse)
        except Unrepeatable:
            self._patience = min(4 * self._patience, 1 << 30)
        finally:
            self._watched, self._inputs = None, []
        return compute()

    def _is_due(self, key: Hashable) -> bool:
        if len(self._sightings) > _MOST_SIGHTINGS:
            self._sightings.clear()
        self._sightings[key] += 1
        return self._sightings[key] >= self._patience + len(self._recordings)

    def _record(
        self, key: Hashable, inputs: list[Tensor], compute: Callable[[], T], rehearse: Callable[[str], Tensor]
    ) -> T:
        del self._sightings[key]
        fingerprints: dict[str, Fingerprint] = {}
        self._watched = fingerprints
        recorder = Recorder(inputs, lambda: [t for found in fingerprints.values() for t in found.outside])
        try:
            replay = recorder.record(lambda: (compute(), [rehearse(name) for name in fingerprints]))
            self._watched = None
            replayed, _ = replay(inputs)
        except Exception:
            raise Unrepeatable from None  # if the fault is the loss's own, the plain run raises it again
        result = compute()
        if not _same(replayed, result):
            self._patience *= 4
            return result
        if len(self._recordings) == _MOST_RECORDINGS:
            del self._recordings[next(iter(self._recordings))]
            self._patience *= 2
        self._recordings[key] = _Recording(replay, fingerprints)
        return result


def _same(a: Any, b: Any) -> bool:
    return torch.equal(a, b) if isinstance(a, Tensor) else all(map(_same, a, b))
