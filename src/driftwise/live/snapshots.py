"""A trader as bytes. A snapshot only saves time: where none fits, the history is run again."""

import hashlib
import inspect
import json
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from typing import Any

from driftwise.engine.rules import Rules
from driftwise.engine.strategy import Strategy, nested
from driftwise.engine.trader import Trader, as_traded
from driftwise.live.packing import Packer, Unpackable, pack, unpack
from driftwise.sources import source_digest


@cache
def release() -> str:
    return version("driftwise")


def fingerprint(strategy: Strategy) -> str:
    """A digest of the release, of our code that a decision runs, and of the sources of a user's strategies."""
    bases = [base for each in nested(strategy) for base in type(each).__mro__]
    ours = sorted({base.__module__ for base in bases if base.__module__.startswith("driftwise.")})
    members = [vars(base).values() for base in bases if not base.__module__.startswith("driftwise.")]
    members += [vars(each).values() for each in nested(strategy)]
    own = [_source(inspect.unwrap(member)) for each in members for member in each]
    return hashlib.sha256(
        "".join([release(), source_digest(Trader.__module__, *ours), *own]).encode()
    ).hexdigest()


def _source(value: Any) -> str:
    """The file or notebook cell of a user's function."""
    with suppress(OSError):  # typed at a prompt, or generated
        return "".join(inspect.findsource(value)[0]) if inspect.isfunction(value) else ""
    return ""


def _outline(described: Any) -> Any:
    """A description without what may differ from one process to the next."""
    if isinstance(described, dict):
        return {key: _outline(each) for key, each in described.items()}
    if not isinstance(described, list):
        return described
    if described[0] in ("Generator", "RandomState", "Random", "set"):
        return described[0]
    return [_outline(each) for each in described]


class Snapshots:
    """Packs the traders of one account, and unpacks those that today's code could have made.

    Compiled code checks no bounds, and other code may mean something else by the same arrays. So a
    snapshot fits only the code that made it, and only while `init` gives the same layout.
    """

    def __init__(self, strategy: Strategy, rules: Rules) -> None:
        self.strategy, self.rules = as_traded(strategy, rules), rules
        self._code = fingerprint(self.strategy)
        self._classes: dict[str, type] = {}
        self._layouts: dict[tuple[str, ...], int] = {}

    def pack(self, trader: Trader) -> bytes:
        """Raises Unpackable if the state holds what cannot be saved."""
        label = json.dumps([self._code, trader.assets, self._layout(trader.assets)])
        carried = {
            key: each for key, each in vars(trader).items() if key not in ("strategy", "rules", "assets")
        }
        return label.encode() + b"\n" + pack(carried)

    def unpack(self, packed: bytes) -> Trader | None:
        if not packed:
            return None
        label, _, carried = packed.partition(b"\n")
        made_by, assets, layout = json.loads(label)
        try:
            if made_by != self._code or layout != self._layout(assets):
                return None
            return Trader(self.strategy, self.rules, tuple(assets), **unpack(carried, self._classes))
        except Unpackable:
            return None

    def _layout(self, assets: Sequence[str]) -> int:
        """A checksum of a fresh state's classes, fields, scalars, and arrays' types and shapes."""
        listed = tuple(assets)
        if listed not in self._layouts:
            packer = Packer()
            described = [
                _outline(packer.describe(self.strategy.init(listed))),
                list(Trader.__dataclass_fields__),
            ]
            self._layouts[listed] = zlib.crc32(json.dumps(described).encode())
            self._classes |= packer.classes
        return self._layouts[listed]
