"""`LiveAccount`: a backtest that is kept on disk and goes on as prices arrive, beside the user's real money."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from driftwise.backtesting.options import BacktestOptions, TradingOptions
from driftwise.engine.strategy import Strategy
from driftwise.engine.trader import Trader
from driftwise.live import updating
from driftwise.live.answers import record_answers
from driftwise.live.book import Book
from driftwise.live.gate import OrdersHeld
from driftwise.live.matching import Download
from driftwise.live.migration import migrate
from driftwise.live.options import ExportOptions, OrderOptions, RevisionOptions
from driftwise.live.positions import Execution, record_fills, record_money, revalue
from driftwise.live.results import Decision, Orders, Performance
from driftwise.live.rows import label
from driftwise.live.settings import absolute, is_own, remembered, revive
from driftwise.live.store import FORMAT_VERSION, Mode, transaction
from driftwise.markets.market import Market
from driftwise.parameters import Parameter, method_takes, parameter
from driftwise.reading.loading import read
from driftwise.reading.options import ReadOptions
from driftwise.strategies import as_strategy

if TYPE_CHECKING:
    from driftwise.backtesting.setup import Setup

CHECKED_ON_OPENING = 2**20  # bytes. Of a larger file, an update checks what it reads, and `show` checks all.
JOURNAL_COLUMNS = (
    *("time", "action", "close", "weights", "source", "new_periods", "changes", "orders", "release"),
    *("questions", "answers", "splits", "fills", "amount"),
)
_AMOUNT = Parameter(0.0, above=0, kind=float)


class _InitArguments(BacktestOptions):
    folder: str | os.PathLike[str] = parameter(help="Where to keep the account.")
    strategy: str | Strategy = parameter(help="A spec, or a strategy object.")
    data: Any = parameter(help="The history to learn from: whatever `load` takes.")


class _UpdateArguments(ReadOptions, RevisionOptions):
    data: Any = parameter(help="Whatever `load` takes. It must include the account's last close.")


class _OrderArguments(OrderOptions):
    holdings: Any = parameter(
        None, "Shares by asset, a DataFrame or a broker's file. The default is the recorded ones."
    )


class _FillArguments(ExportOptions):
    fills: Any = parameter(
        None,
        "A DataFrame or file with asset, shares and price, and perhaps side, fee and date; or [] if nothing was "
        "filled. The default is the latest orders, as they were listed.",
    )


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
            if book.file.path.stat().st_size <= CHECKED_ON_OPENING:
                book.verify()
            if strategy is not None:
                revive(book.head.strategy, strategy)
            self._reading = book.head.reading

    def __repr__(self) -> str:
        return f"LiveAccount({str(self.folder)!r})"

    @classmethod
    @method_takes(_InitArguments)
    def init(cls, given: _InitArguments) -> Self:
        """Learn from history, and save the state. The options are those of `backtest`."""
        from driftwise.backtesting.setup import Setup  # an update need not load it

        strategy, reading = as_strategy(given.strategy), ReadOptions.of(given).changed()
        market = _load(given.data, reading)
        setup = Setup.of(market, BacktestOptions(**TradingOptions.of(given).changed()))
        Trader.open(
            strategy, setup.rules, setup.market, setup.warmup
        )  # so that bad input leaves no file behind
        with transaction(Path(given.folder).expanduser(), "create") as file:
            updating.start(
                file,
                strategy,
                setup,
                given.data,
                remembered(reading),
                _benchmark_text(given.benchmark, setup),
            )
        # One that can be made again from its text is, so that a file of targets is read anew by every call.
        return cls(given.folder, strategy if is_own(strategy) else None)

    @property
    def reading(self) -> dict[str, Any]:
        """The options of `load` that the account remembers."""
        return dict(self._reading)

    @method_takes(_UpdateArguments)
    def update(self, given: _UpdateArguments) -> Decision:
        """Take the rows that are new or corrected, or raise OrdersHeld. Options of `load` are remembered."""
        reading = self._reading | ReadOptions.of(given).changed()
        # The gate asks about a split itself, and remembers the answer.
        download = Download.of(
            _load(given.data, {"splits": "real"} | reading), given.data, given.correct, given.replay
        )
        with self._book("write") as book:
            book.head.reading = remembered(reading)
            return updating.update(book, download)

    def answer(self, answers: str | Mapping[str, Any] | Iterable[str]) -> Decision:
        """Answer the questions that hold the orders, as in {"A": "real"}, and take the download that waited.

        Raises OrdersHeld if questions are left. The answers are kept even so.
        """
        with self._book("write") as book:
            record_answers(book, answers)
            revalue(book)
            book.save()
            if waiting := book.file.get_large("download", 0):
                return updating.update(book.reread(), Download.unpack(waiting), answered=True)
            return Decision.of(book.head)

    @method_takes(_OrderArguments)
    def orders(self, given: _OrderArguments) -> Orders:
        """The orders that take your holdings to the target, or OrdersHeld. Holdings that you give are recorded."""
        from driftwise.live.ordering import plan  # an update need not load it

        with self._book("write") as book:
            return plan(book, given.holdings, given)

    @method_takes(_FillArguments)
    def fill(self, given: _FillArguments) -> pd.DataFrame:
        """Record trades that were made, and return them. A file's rows that were recorded before are skipped."""
        from driftwise.live.holdings import read_fills
        from driftwise.live.ordering import vocabulary

        with self._book("write") as book:
            source = given.fills
            if source is not None and not (isinstance(source, list | tuple) and not source):
                source = read_fills(source, book.head.assets, given.decimal, vocabulary(book.head, given))
            fills = record_fills(book, source, isinstance(given.fills, str | os.PathLike))
        return pd.DataFrame(fills, columns=list(Execution._fields))

    def deposit(self, amount: float, *, income: bool = False) -> None:
        """Record money paid in, which the next orders invest. `income`, such as a dividend, counts as a return."""
        with self._book("write") as book:
            record_money(book, _AMOUNT.checked(amount, "A deposit"), income)

    def withdraw(self, amount: float, *, charge: bool = False) -> None:
        """Record money taken out, which the next orders raise. A `charge`, such as interest, counts as a loss."""
        with self._book("write") as book:
            record_money(book, -_AMOUNT.checked(amount, "A withdrawal"), charge)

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
        """What the model holds in the coming period."""
        return self.decision.weights

    def performance(self, benchmark: Any = None) -> Performance | None:
        """Your real return beside the model's, or None until positions are recorded. `benchmark` replaces init's."""
        from driftwise.live.performance import measure

        with self._book("read") as book:
            return measure(book, benchmark)

    def journal(self) -> pd.DataFrame:
        """All that has happened, oldest first: its `time`, `action`, `close`, `weights` and details."""
        with self._book("read") as book:
            entries = [each | {"close": label(each["close"], book.head.dated)} for each in book.entries()]
        frame = pd.DataFrame(entries, columns=list(JOURNAL_COLUMNS))
        return frame.astype({"new_periods": "Int64", "changes": "Int64"})

    @contextmanager
    def _book(self, mode: Mode) -> Iterator[Book]:
        """A call that ends in OrdersHeld keeps its questions, and none of its unsaved changes to the head."""
        held = None
        for attempt in (mode, "write"):
            with transaction(self.folder, attempt) as file:
                if file.version < FORMAT_VERSION and attempt == "read":
                    continue
                migrate(file)
                book = Book.read(file, self._strategy)
                try:
                    yield book
                except OrdersHeld as error:
                    held, told, book = error, book.head, book.reread()
                    book.head.questions, book.head.columns, book.head.reading = (
                        held.questions,
                        told.columns,
                        told.reading,
                    )
                    book.note("held", questions=[question.text for question in held.questions])
            self._reading = book.head.reading
            break
        if held:
            raise held


def _load(data: Any, reading: Mapping[str, Any]) -> Market:
    """A Market has been read already, so most options only wait for the next file."""
    if isinstance(data, Market):
        signals = {
            name: each for name, each in reading.get("signals", {}).items() if name not in data.field_values
        }
        volume = None if "volume" in data.field_values else reading.get("volume")
        close_time = reading.get("close_time") if signals else None
        reading = {
            "assets": reading.get("assets"),
            "signals": signals,
            "volume": volume,
            "close_time": close_time,
        }
        return read(data, ReadOptions(**reading))
    market = read(data, ReadOptions(**reading))
    logging.getLogger("driftwise").info("%s", market.description)
    return market


def _benchmark_text(given: Any, setup: "Setup") -> str | None:
    """None for what cannot be stored, which `performance` takes again."""
    if isinstance(setup.benchmark, Strategy):
        return None if given is None or is_own(setup.benchmark) else setup.benchmark.spec
    if not isinstance(given, str | os.PathLike):
        return None
    return str(given) if given in setup.market.assets else absolute(given)
