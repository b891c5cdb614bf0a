"""An account inside one transaction: its closes, the model that runs over them, and the journal."""

import json
import logging
import math
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Self

import numpy as np

from driftwise.engine.rules import Rules
from driftwise.engine.strategy import Strategy
from driftwise.engine.tape import due_closes
from driftwise.engine.trader import Trader
from driftwise.live.head import Head
from driftwise.live.packing import Unpackable
from driftwise.live.rows import AS_TRADED, Rows, label
from driftwise.live.settings import describe, revive
from driftwise.live.snapshots import Snapshots, release
from driftwise.live.store import FIRST, LAST, AccountFile, damaged
from driftwise.markets.calendar import date_text
from driftwise.markets.market import Market

logger = logging.getLogger("driftwise")

EDITED = "The strategy has changed what it holds"
SAME_WEIGHT = 1e-3


class Book:
    def __init__(self, file: AccountFile, head: Head, given: str | Strategy | None) -> None:
        self.file, self.head, self._given = file, head, given
        self._decided = head.last  # the close of `head.weights`
        self._edited = False  # whether other code or other targets chose them

    @classmethod
    def read(cls, file: AccountFile, given: str | Strategy | None) -> Self:
        body = file.get("head", 0)
        if body is None:
            raise damaged(file.path, "its settings are missing")
        head = Head.unpack(body)
        if file.key_up_to("closes", LAST) != head.last:
            raise damaged(file.path, "its last close is missing")
        return cls(file, head, given)

    def reread(self) -> "Book":
        """As it was last saved."""
        return Book.read(self.file, self._given)

    def save(self) -> None:
        self.file.put("head", [(0, self.head.pack())])

    def verify(self) -> None:
        counts = self.file.verify()
        if (counts["closes"], counts["journal"]) != (self.head.closes, self.head.entries):
            raise damaged(self.file.path, "some of its records are missing")

    @cached_property
    def rules(self) -> Rules:
        return Rules(**self.head.rules)

    @cached_property
    def strategy(self) -> Strategy:
        return revive(self.head.strategy, self._given)

    @cached_property
    def snapshots(self) -> Snapshots:
        return Snapshots(self.strategy, self.rules)

    @property
    def fields_used(self) -> set[str]:
        """Those that a decision depends on."""
        stored = tuple(name for name in self.head.fields if name != AS_TRADED)
        by_rules = {"open": self.rules.fill == "open", "volume": self.rules.impact}
        return {*self.strategy.reads(stored), *(name for name, used in by_rules.items() if used)}

    def text(self, key: int) -> str:
        """A close, as messages name it."""
        return date_text(label(key, True)) if self.head.dated else f"close {key}"

    def rows(self, first: int = FIRST, last: int = LAST) -> Rows:
        head = self.head
        rows = Rows.unpack(self.file.records("closes", first, last), len(head.assets), head.fields)
        if first <= head.first and last >= head.last and len(rows) != head.closes:
            raise damaged(self.file.path, "some of its closes are missing")
        return rows

    def rows_before(self, key: int, count: int) -> Rows:
        records = self.file.records_before("closes", key, count)
        return Rows.unpack(records, len(self.head.assets), self.head.fields)

    def close_before(self, key: int) -> int | None:
        return self.file.key_up_to("closes", key - 1)

    def market(self, rows: Rows) -> Market:
        return rows.market(self.head.assets, self.head.dated, self.head.zone, self.head.span)

    def rewrite(self, rows: Rows, same: int, replaced: int) -> None:
        """Put `rows` in place of the last `replaced` closes. The first `same` are stored already."""
        head = self.head
        self.file.delete("closes", int(rows.keys[same - 1]) + 1 if same else int(rows.keys[0]))
        self.file.put("closes", rows.take(slice(same, None)).pack())
        head.closes += len(rows) - replaced
        head.last = int(rows.keys[-1])

        quoted = ~np.isnan(rows.moves)
        firsts = rows.keys[quoted.argmax(axis=0)].tolist()
        latest = rows.prices[-1 - quoted[::-1].argmax(axis=0), np.arange(len(head.assets))].tolist()
        start = int(rows.keys[0])
        head.joined = {asset: key for asset, key in head.joined.items() if key < start}
        for column in np.flatnonzero(quoted.any(axis=0)).tolist():
            asset = head.assets[column]
            head.joined.setdefault(asset, firsts[column])
            head.prices[asset] = latest[column]
            if math.isnan(latest[column]):
                del head.prices[asset]

    def saved_trader(self) -> Trader | None:
        """At the last close, unless the strategy or its code has changed since."""
        return self.snapshots.unpack(self.file.get_large("snapshots", self.head.last))

    def before_last_close(self) -> tuple[Trader, Rows, bool]:
        """The trader one close before the last, those two closes, and whether that trader is saved as it is."""
        head = self.head
        key = self.file.large_key_up_to("snapshots", head.last - 1)
        trader = None if key is None else self.snapshots.unpack(self.file.get_large("snapshots", key))
        self._edited = key is not None and not trader
        if self._edited:
            logger.info("The strategy or its code has changed. Running the history again.")
        rows = self.rows(FIRST if trader is None or key is None else key)
        saved = trader is not None and len(rows) == 2
        if trader is None:
            head.strategy, head.turns = describe(self.strategy), []
            warmup = max(int(np.searchsorted(rows.keys, head.first_trade, "right")) - 1, 0)
            trader = Trader.open(self.strategy, self.rules, self.market(rows), warmup)
        if len(rows) > 2:
            self._advance(trader, rows.take(slice(-1)))
        return trader, rows.take(slice(-2, None)), saved

    def catch_up(self) -> Trader:
        """Run the strategy to the last close, and keep its state there and a close before."""
        head = self.head
        trader, ending, saved = self.before_last_close()
        previous = int(ending.keys[0])
        self.file.delete_large("snapshots", last=previous - saved)
        if not saved:
            self._keep(trader, previous)
        self._advance(trader, ending)
        self._keep(trader, head.last)
        head.weights = dict(zip(trader.assets, trader.next_weights().tolist(), strict=True))
        head.log_wealth = trader.log_wealth
        return trader

    def _advance(self, trader: Trader, rows: Rows) -> None:
        """An edit may change trades that are past, and done. The user's holdings must then follow out of turn."""
        head = self.head
        if self._edited and head.positions.shares and self._decided in rows.keys[1:]:
            at = int(np.searchsorted(rows.keys, self._decided))
            self._run(trader, rows.take(slice(at + 1)))
            weights = zip(trader.assets, trader.next_weights().tolist(), strict=True)
            if any(abs(weight - head.weights.get(asset, 0.0)) > SAME_WEIGHT for asset, weight in weights):
                head.positions.cause = EDITED
            rows = rows.take(slice(at, None))
        if len(rows) > 1:
            self._run(trader, rows)

    def _run(self, trader: Trader, rows: Rows) -> None:
        """Also note when the model trades, and what it has made and paid since the account opened."""
        head, market, clock, due = self.head, self.market(rows), trader.clock, trader.due
        before = trader.log_wealth
        record = trader.advance(market)

        turns = np.flatnonzero(record.turnover > 0).tolist()
        if not self.strategy.as_given:  # the model may have had nothing to trade, where the user has
            chosen = due_closes(self.rules, market.closes[:-1], clock - trader.first_trade)
            chosen[0] = due
            turns += (np.flatnonzero(chosen) + self.rules.lag).tolist()
        head.turns = sorted({*head.turns, *(clock + turn for turn in turns)})[-self.rules.lag - 2 :]

        later = rows.keys[1:] > head.opened
        if rows.keys[0] <= head.opened:
            earned = float(record.log_growth[~later].sum())
            head.opening_log_wealth = before + earned if later.any() else trader.log_wealth
        periods = np.column_stack([record.log_growth, record.charge_table.sum(axis=1)])[later].tolist()
        self.file.delete(
            "model", int(rows.keys[0]) + 1, int(rows.keys[-1]) if trader.clock < head.closes - 1 else LAST
        )
        bodies = (json.dumps(each).encode() for each in periods)
        self.file.put("model", zip(rows.keys[1:][later].tolist(), bodies, strict=True))

    def _keep(self, trader: Trader, key: int) -> None:
        try:
            self.file.put_large("snapshots", key, self.snapshots.pack(trader))
        except Unpackable as what:
            if key == self.head.last:
                logger.warning(
                    "The state of %s holds %s, which cannot be saved, so each update runs the whole history.",
                    self.head.spec,
                    what,
                )

    def note(self, action: str, weights: dict[str, float] | None = None, **details: Any) -> None:
        """Add to the journal, and save the head. Orders or questions that repeat the last entry are not added."""
        head = self.head
        weights = head.weights if weights is None else weights
        entry = {
            "action": action,
            "close": head.last,
            "weights": {asset: weight for asset, weight in weights.items() if weight},
            "release": release(),
            **details,
        }
        repeatable = action in ("orders", "held")
        if not (repeatable and self.entries(head.entries - 1)[0] | {"time": 0} == entry | {"time": 0}):
            entry["time"] = datetime.now(UTC).isoformat(timespec="seconds")
            self.file.put("journal", [(head.entries, json.dumps(entry).encode())])
            head.entries += 1
        self.save()

    def entries(self, first: int = 0) -> list[dict[str, Any]]:
        entries = [json.loads(body) for _, body in self.file.records("journal", first)]
        if len(entries) != self.head.entries - first:
            raise damaged(self.file.path, "some of its journal is missing")
        return entries
