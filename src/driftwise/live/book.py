"""What an account's file holds: a head, every close, snapshots at the last two, and the journal."""

import json
import logging
import math
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Self

import numpy as np

from driftwise.engine.rules import Rules
from driftwise.engine.strategy import Strategy
from driftwise.engine.trader import Trader
from driftwise.live.fingerprint import release
from driftwise.live.packing import Unpackable
from driftwise.live.rows import Rows, label
from driftwise.live.settings import Description, revive
from driftwise.live.snapshots import Snapshots
from driftwise.live.store import FIRST, LAST, Store, damaged
from driftwise.markets.calendar import date_text

logger = logging.getLogger("driftwise")


@dataclass
class Head:
    """The settings, and where the account stands. Closes are named by their keys; see Rows."""

    strategy: Description
    spec: str
    rules: dict[str, Any]
    reading: dict[str, Any]
    dated: bool
    first: int
    first_trade: int
    settled: int  # the close before those that the last update added
    last: int
    closes: int = 0
    entries: int = 0  # in the journal
    assets: list[str] = field(default_factory=list)  # all ever seen, without CASH
    joined: dict[str, int] = field(default_factory=dict)  # the close of each one's first price
    prices: dict[str, float] = field(default_factory=dict)  # each one's latest
    weights: dict[str, float] = field(default_factory=dict)  # of the assets listed now
    log_wealth: float = 0.0


class Book:
    """An account, inside one transaction."""

    def __init__(self, store: Store, head: Head, given: str | Strategy | None) -> None:
        self.store, self.head, self._given = store, head, given

    @classmethod
    def read(cls, store: Store, given: str | Strategy | None) -> Self:
        body = store.get("head", 0)
        if body is None:
            raise damaged(store.path, "its settings are missing")
        head = Head(**json.loads(body))
        if store.key_up_to("closes", LAST) != head.last:
            raise damaged(store.path, "its last close is missing")
        return cls(store, head, given)

    @cached_property
    def rules(self) -> Rules:
        return Rules(**self.head.rules)

    @cached_property
    def snapshots(self) -> Snapshots:
        return Snapshots(revive(self.head.strategy, self._given), self.rules)

    def verify(self) -> None:
        counts = self.store.verify()
        if (counts["closes"], counts["journal"]) != (self.head.closes, self.head.entries):
            raise damaged(self.store.path, "some of its records are missing")

    def text(self, key: int) -> str:
        """A close, as messages name it."""
        return date_text(label(key, True)) if self.head.dated else f"close {key}"

    def rows(self, first: int = FIRST) -> Rows:
        rows = Rows.unpack(self.store.records("closes", first), len(self.head.assets))
        if first <= self.head.first and len(rows.keys) != self.head.closes:
            raise damaged(self.store.path, "some of its closes are missing")
        return rows

    def row(self, key: int) -> Rows:
        return Rows.unpack(self.store.records("closes", key, key), len(self.head.assets))

    def close_before(self, key: int) -> int | None:
        return self.store.key_up_to("closes", key - 1)

    def rewrite(self, rows: Rows, same: int, replaced: int) -> None:
        """Put `rows` in place of the last `replaced` closes. The first `same` are stored already."""
        head, start = self.head, int(rows.keys[same - 1]) + 1 if same else int(rows.keys[0])
        self.store.delete("closes", start)
        self.store.delete("snapshots", start)
        self.store.put("closes", rows.take(slice(same, None)).pack())
        head.closes += len(rows.keys) - replaced
        head.last = int(rows.keys[-1])

        quoted = ~np.isnan(rows.moves)
        firsts = rows.keys[quoted.argmax(axis=0)].tolist()
        latest = rows.prices[-1 - quoted[::-1].argmax(axis=0), np.arange(len(head.assets))].tolist()
        head.joined = {asset: key for asset, key in head.joined.items() if key < rows.keys[0]}
        for column in np.flatnonzero(quoted.any(axis=0)).tolist():
            asset = head.assets[column]
            head.joined.setdefault(asset, firsts[column])
            head.prices[asset] = latest[column]
            if math.isnan(latest[column]):
                del head.prices[asset]

    def before_last_close(self, afresh: bool = False) -> tuple[Trader, Rows, bool]:
        """The trader one close before the last, those two closes, and whether that trader is saved as it is."""
        head = self.head
        key = None if afresh else self.store.key_up_to("snapshots", head.last - 1)
        packed = None if key is None else self.store.get("snapshots", key)
        trader = None if packed is None else self.snapshots.unpack(packed)
        if packed and not trader:
            logger.warning("The code has changed since the state was saved. Running the history again.")
        rows = self.rows(FIRST if trader is None or key is None else key)
        saved = trader is not None and len(rows.keys) == 2
        if trader is None:
            warmup = int(np.searchsorted(rows.keys, head.first_trade))
            trader = Trader.open(
                self.snapshots.strategy, self.rules, rows.market(head.assets, head.dated), warmup
            )
        if len(rows.keys) > 2:
            trader.advance(rows.take(slice(-1)).market(head.assets, head.dated))
        return trader, rows.take(slice(-2, None)), saved

    def catch_up(self, afresh: bool = False) -> bool:
        """Run the strategy to the last close, and save it. False if that gave what was saved already."""
        head = self.head
        trader, ending, saved = self.before_last_close(afresh)
        previous = int(ending.keys[0])
        packed = {} if saved else {previous: self._packed(trader)}
        trader.advance(ending.market(head.assets, head.dated))
        packed[head.last] = self._packed(trader, warn=True)
        outcome = (
            dict(zip(trader.assets, trader.next_weights().tolist(), strict=True)),
            trader.log_wealth,
        )
        if outcome == (head.weights, head.log_wealth) and all(
            self.store.get("snapshots", key) == body for key, body in packed.items()
        ):
            return False
        head.weights, head.log_wealth = outcome
        self.store.delete("snapshots", last=previous - 1)
        self.store.delete("snapshots", first=min(packed))
        self.store.put("snapshots", [(key, body) for key, body in packed.items() if body])
        return True

    def note(self, action: str, weights: dict[str, float], **details: Any) -> None:
        """Add to the journal and save the head. Orders that repeat the last entry are not added."""
        head = self.head
        entry = {
            "action": action,
            "close": head.last,
            "weights": {asset: weight for asset, weight in weights.items() if weight},
            "release": release(),
            **details,
        }
        if action == "orders" and self.entries(head.entries - 1)[0] | {"time": 0} == entry | {"time": 0}:
            return
        entry["time"] = datetime.now(UTC).isoformat(timespec="seconds")
        self.store.put("journal", [(head.entries, json.dumps(entry).encode())])
        head.entries += 1
        self.store.put("head", [(0, json.dumps(vars(head)).encode())])

    def entries(self, first: int = 0) -> list[dict[str, Any]]:
        entries = [json.loads(body) for _, body in self.store.records("journal", first)]
        if len(entries) != self.head.entries - first:
            raise damaged(self.store.path, "some of its journal is missing")
        return entries

    def _packed(self, trader: Trader, warn: bool = False) -> bytes | None:
        try:
            return self.snapshots.pack(trader)
        except Unpackable as what:
            if warn:
                logger.warning(
                    "The state of %s holds %s, which cannot be saved, so each update runs the whole history.",
                    self.head.spec,
                    what,
                )
            return None
