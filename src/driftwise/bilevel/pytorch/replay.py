"""Decides when to record a computation, and when its recording may stand in for it.

Autograd costs far more than the arithmetic of a small problem. A recording has none of it, and gives the
same bits. Only losses that have made the same calls throughout two ordinary runs are recorded. With each
replay they run once, forward only, to show that they still make those calls and give the recording's values.
"""

from collections import Counter
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from driftwise.bilevel.pytorch.fingerprint import Fingerprint, signature
from driftwise.bilevel.pytorch.recorder import Recorder, Unrepeatable

T = TypeVar("T")
Evaluations = dict[str, tuple[Tensor, Tensor]]  # the parameters at which each loss first ran, and its value

_MOST_RECORDINGS = 32
_MOST_SIGHTINGS = 1024


class _Recording(NamedTuple):
    fingerprints: dict[str, Fingerprint]
    replay: Callable[[list[Tensor]], Any] | None = None


class Replays:
    def __init__(self) -> None:
        self._recordings: dict[Hashable, _Recording] = {}
        self._sightings: Counter[Hashable] = Counter()
        self._wait = 2  # sightings before a recording, which costs some tens of plain runs
        self._watched: dict[str, Fingerprint] | None = None
        self._steady = True
        self._inputs: list[Tensor] = []

    def call(self, name: str, loss: Callable[[], T], inputs: list[Tensor]) -> T:
        """Evaluate a user's loss. While it is watched, note whether it does what it first did."""
        if self._watched is None or not self._steady:
            return loss()
        # The other loss's data count as inputs too, since a closure may hold them for only some rounds.
        fingerprint = Fingerprint(inputs + self._inputs)
        first = self._watched.setdefault(name, fingerprint)
        value: T = fingerprint.of(loss)
        self._steady = fingerprint.repeatable and fingerprint.calls == first.calls
        return value

    def run(
        self,
        job: Hashable,
        inputs: list[Tensor],
        compute: Callable[[], tuple[T, Evaluations]],
        rehearse: Callable[[str, Tensor], Tensor],
    ) -> T:
        """The result of `compute`, a function of `inputs` alone. `rehearse` evaluates the named loss."""
        places = {id(tensor): place for place, tensor in enumerate(inputs)}
        key = job, torch.get_default_dtype(), *((places[id(tensor)], signature(tensor)) for tensor in inputs)
        known = self._recordings.pop(key, None)
        if known is None and not self._is_due(key, inputs[0].numel()):
            return compute()[0]
        recording = known or _Recording({})
        self._watched, self._inputs, self._steady = recording.fingerprints, inputs, True
        result: T
        try:
            if recording.replay:
                result = self._replayed(recording.replay, inputs, rehearse)
                result = result if self._steady else compute()[0]
            else:
                generator = torch.get_rng_state()
                result = compute()[0]
                self._steady &= torch.equal(generator, torch.get_rng_state())
                if known and self._steady:
                    recording = self._record(known, inputs, compute, result)
        finally:
            self._watched, self._inputs = None, []
        if not self._steady:
            self._wait = min(4 * self._wait, 1 << 30)
            return result
        if len(self._recordings) == _MOST_RECORDINGS:
            del self._recordings[next(iter(self._recordings))]
            self._wait = min(2 * self._wait, 1 << 30)
        self._recordings[key] = recording
        return result

    def _is_due(self, key: Hashable, parameters: int) -> bool:
        if len(self._sightings) > _MOST_SIGHTINGS:
            self._sightings.clear()
        self._sightings[key] += 1
        # Where arithmetic dominates, a replay saves little, so only a long run repays its recording.
        due = self._wait + len(self._recordings) + parameters // 3000
        return self._sightings[key] >= due and bool(self._sightings.pop(key))

    def _replayed(self, replay: Any, inputs: list[Tensor], rehearse: Callable[[str, Tensor], Tensor]) -> Any:
        try:
            result, evaluations = replay(inputs)
        except Exception:  # if the fault is the loss's own, the plain run raises it again
            self._steady = False
            return None
        for name, (params, value) in evaluations.items():
            # Some kernels, as of a packed sequence, read sizes unseen.
            self._steady = self._steady and torch.equal(rehearse(name, params), value) and self._steady
        return result

    def _record(self, known: _Recording, inputs: list[Tensor], compute: Any, expected: Any) -> _Recording:
        recorder = Recorder(
            inputs, lambda: [t for found in known.fingerprints.values() for t in found.outside]
        )
        with suppress(Exception, Unrepeatable):
            replay = recorder.record(compute)
            pairs = zip(tree_leaves(replay(inputs)[0]), tree_leaves(expected), strict=True)
            if all(torch.equal(*pair) for pair in pairs):
                return known._replace(replay=replay)
        self._steady = False
        return known
