"""`LiveAccount`: a backtest that is kept on disk, and goes on as prices arrive."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any, Self

import pandas as pd

from driftwise.backtesting.options import BacktestOptions
from driftwise.backtesting.setup import Setup
from driftwise.engine.strategy import Strategy
from driftwise.engine.trader import Trader
from driftwise.live import updating
from driftwise.live.book import Book
from driftwise.live.decision import Decision, Orders
from driftwise.live.rows import label
from driftwise.live.settings import revive
from driftwise.live.store import Mode, transaction
from driftwise.markets.market import Market
from driftwise.reading.loading import load
from driftwise.reading.options import ReadOptions
from driftwise.strategies import as_strategy

CHECKED_ON_OPENING = 2**20  # bytes. Of a larger file, an update checks what it reads, and `show` checks all.


class LiveAccount:
    """A strategy's saved state, in a folder. Make one with `init`, and open it again with this constructor.

    Parameters
    ----------
    folder
        Where the account is kept.
    strategy
        Needed only for a strategy of your own, since no code is stored.
    """

    def __init__(self, folder: str | os.PathLike[str], strategy: str | Strategy | None = None) -> None:
        self.folder, self._strategy = Path(folder).expanduser().absolute(), strategy
        with self._book("read") as book:
            if book.store.path.stat().st_size <= CHECKED_ON_OPENING:
                book.verify()
            if strategy is not None:
                revive(book.head.strategy, strategy)
            self._reading = book.head.reading

    def __repr__(self) -> str:
        return f"LiveAccount({str(self.folder)!r})"

    @classmethod
    def init(
        cls, folder: str | os.PathLike[str], strategy: str | Strategy, data: Any, **options: Any
    ) -> Self:
        """Learn from `data`, and save the state in `folder`. The other arguments are those of `backtest`."""
        chosen = as_strategy(strategy)
        reading = _given({each.name: options.pop(each.name, None) for each in fields(ReadOptions)})
        setup = Setup.of(_load(data, reading), BacktestOptions(**options))
        market, rules, warmup = setup.market, setup.rules, setup.warmup
        Trader.open(chosen, rules, market, warmup)  # so that bad input leaves no file behind
        with transaction(Path(folder).expanduser(), "create") as store:
            updating.start(store, chosen, market, rules, warmup, reading)
        return cls(folder, chosen)

    @property
    def reading(self) -> dict[str, Any]:
        """The options of `load` that the account remembers."""
        return dict(self._reading)

    def update(self, data: Any, *, correct: bool = False, replay: bool = False, **reading: Any) -> Decision:
        """Advance by the rows of `data` that are new.

        Parameters
        ----------
        data
            Whatever `load` takes. It must include the account's last close.
        correct
            Also replace the closes that the last update added, such as a bar fetched before the close.
        replay
            Also replace every earlier close that `data` has, and run the whole history again.
        **reading
            Options of `load`. They are remembered, as are those given to `init`.
        """
        given = _given(self._reading | reading)
        market = _load(data, given)
        with self._book("write") as book:
            decision = updating.update(book, market, given, correct, replay)
        self._reading = book.head.reading
        return decision

    def show(self) -> Decision:
        """The latest decision. It checks the whole file for damage."""
        with self._book("read") as book:
            book.verify()
            return Decision.of(book.head)

    @property
    def decision(self) -> Decision:
        """The latest decision."""
        with self._book("read") as book:
            return Decision.of(book.head)

    @property
    def weights(self) -> pd.Series:
        """What to hold in the coming period."""
        return self.decision.weights

    def journal(self) -> pd.DataFrame:
        """Every decision, oldest first: its `time`, `action`, `close`, `weights` and details."""
        with self._book("read") as book:
            entries = [each | {"close": label(each["close"], book.head.dated)} for each in book.entries()]
        columns = [
            "time",
            "action",
            "close",
            "weights",
            "source",
            "new_periods",
            "changes",
            "orders",
            "release",
        ]
        return pd.DataFrame(entries, columns=columns).astype({"new_periods": "Int64", "changes": "Int64"})

    def orders(
        self,
        holdings: Any = None,
        *,
        cash: float | None = None,
        prices: Any = None,
        fractional: bool = False,
        min_order: float = 0.0,
        decimal: str | None = None,
    ) -> Orders:
        """The orders that take actual holdings to the target. They are noted in the journal; nothing else moves.

        Parameters
        ----------
        holdings
            Shares by asset, or a file or DataFrame with the columns asset, shares and, optionally, price.
        cash
            The money at hand, unless the holdings have a row named CASH.
        prices
            Prices by asset, or a file or DataFrame with the columns asset and price. An asset without one
            here or in the holdings takes its last close.
        fractional
            Trade millionths of a share, rather than whole shares.
        min_order
            The least value worth an order.
        decimal
            The decimal mark in these files, "point" or "comma", where it is ambiguous.
        """
        from driftwise.live.ordering import plan  # an update need not load it

        with self._book("write") as book:
            return plan(book, holdings, cash, prices, fractional, min_order, decimal)

    @contextmanager
    def _book(self, mode: Mode) -> Iterator[Book]:
        with transaction(self.folder, mode) as store:
            yield Book.read(store, self._strategy)


def _load(data: Any, reading: Mapping[str, Any]) -> Market:
    """A Market has been read already, so the other options only wait for the next file."""
    return load(data, assets=reading.get("assets")) if isinstance(data, Market) else load(data, **reading)


def _given(reading: Mapping[str, Any]) -> dict[str, Any]:
    options = vars(ReadOptions(**reading))
    return {key: value for key, value in options.items() if value is not None}
