"""A strategy at work. A backtest advances it by a block of rows, and live use by one."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any, NamedTuple, Self

import numpy as np

from driftwise import progress
from driftwise.arrays import Floats
from driftwise.engine import loop
from driftwise.engine.calendar import due_closes, with_cash
from driftwise.engine.effort import check_effort
from driftwise.engine.ledger import Ledger, empty_ledger
from driftwise.engine.orders import Queue, copy_portfolio, empty_queue
from driftwise.engine.rules import CASH, Rules
from driftwise.engine.states import carry_over, conform_weights
from driftwise.engine.strategy import Strategy
from driftwise.errors import DataError, InputError, StrategyError
from driftwise.markets.market import Market

FIRST_CELLS = 1000  # in the first call, before its speed is known
SECONDS_A_CALL = 0.1  # compiled code cannot hear Ctrl-C or move a progress bar
BRIEF_CALL = 0.001  # seconds; in a shorter one, the call itself is a cost worth saving


class Delisting(NamedTuple):
    period: int  # its position among the record's periods
    asset: str
    weight: float  # the share of wealth sold, before the haircut
    worthless: bool  # a price of zero, rather than a long silence


class Record(NamedTuple):
    """What happened in each period of a run. Turnover and fees are shares of the wealth before trading."""

    assets: tuple[str, ...]
    weights: Floats
    log_growth: Floats
    turnover: Floats
    fees: Floats
    delistings: list[Delisting]

    def after(self, periods: int) -> "Record":
        """The record without its first `periods` periods."""
        later = [
            each._replace(period=each.period - periods) for each in self.delistings if each.period >= periods
        ]
        rows = slice(periods, None)
        return Record(
            self.assets,
            self.weights[rows],
            self.log_growth[rows],
            self.turnover[rows],
            self.fees[rows],
            later,
        )


@dataclass
class Trader:
    """All that a run carries from one close to the next. Its arrays cover `assets`, those listed now."""

    strategy: Strategy
    rules: Rules
    assets: tuple[str, ...]
    state: Any
    ledger: Ledger
    queue: Queue
    warmup: int  # periods that the strategy learns from before anything is bought
    due: bool  # whether weights are chosen at the latest close

    @classmethod
    def open(cls, strategy: Strategy, rules: Rules, market: Market, warmup: int = 0) -> Self:
        """A trader at the market's first close, with nothing bought."""
        if strategy.hindsight:
            raise InputError(f"{strategy.name} is chosen with hindsight, so it cannot be traded.")
        market = with_cash(market, rules)
        size = len(market.assets), len(market.moves) - 1
        rules.check_assets(market.assets)
        strategy.check_market(market.assets, size[1])
        check_effort(strategy.effort(*size), strategy.name, *size)
        assets = tuple(market.assets[column] for column in np.flatnonzero(market.moves[0] > 0))
        if not assets:
            raise DataError(f"No asset has a price at the first close, {market.closes[0]}.")
        return cls.fresh(strategy, rules, assets, warmup)

    @classmethod
    def fresh(cls, strategy: Strategy, rules: Rules, assets: tuple[str, ...], warmup: int = 0) -> Self:
        """As `open`, for the assets listed at the first close of a market that needs no checks."""
        state = strategy.init(assets)
        conform_weights(strategy.name, assets, state)
        ledger, queue = empty_ledger(len(assets)), empty_queue(rules.lag, len(assets))
        return cls(strategy, rules, assets, state, ledger, queue, warmup, due=warmup == 0)

    def advance(self, market: Market, watch: Callable[[Self], None] | None = None) -> Record:
        """Run the periods of `market`, whose first close is the latest seen and which has every listed asset.

        `watch` is called at each close but the last, once the weights for the coming period are chosen.
        """
        market = with_cash(market, self.rules)
        periods, clock = len(market.moves) - 1, int(self.ledger.clock[0])
        due = due_closes(self.rules, market.closes, clock - self.warmup)
        due[0] = self.due
        weights, accounts = np.zeros((periods, len(market.assets))), np.empty((periods, 3))
        column_of = {asset: column for column, asset in enumerate(market.assets)}
        delistings: list[Delisting] = []

        row, status = 0, loop.ASSETS_CHANGED
        rows_a_call = 1 if watch else min(16, 1 + FIRST_CELLS // len(column_of))
        # Timing cannot foresee steps that turn dear after a cheap warm-up, but the strategy's estimate can.
        seconds_a_row = self.strategy.effort(len(column_of), clock + periods).seconds / max(
            clock + periods, 1
        )
        most_rows = 1 + int(SECONDS_A_CALL / max(seconds_a_row, 1e-9))
        with progress.task(f"{self.strategy.name} on {market.name}", periods) as report:
            while row < periods:
                if status == loop.ASSETS_CHANGED:
                    self.state = self.strategy.reserve(self.state, clock + periods)
                    run_rows, terms = loop.loop_for(self.strategy, self.assets), self._terms()
                    listed = np.array([column_of[asset] for asset in self.assets], dtype=np.int64)
                    unlisted = np.flatnonzero(np.bincount(listed, minlength=len(column_of)) == 0)
                    room = (
                        np.full(len(listed), np.nan),
                        np.empty((3, len(listed))),
                        np.empty(len(listed), np.bool_),
                    )
                    block = loop.Block(market.moves, due, listed, unlisted, weights, accounts, *room)
                if watch:
                    watch(self)
                start, began = row, perf_counter()
                stop = min(row + rows_a_call, row + most_rows, periods)
                row, status = run_rows(self.state, self.ledger, self.queue, terms, block, start, stop)
                if status == loop.BAD_WEIGHTS:
                    raise self._bad_weights(market.closes[row])
                if status == loop.ASSETS_CHANGED:
                    delistings += self._follow_listings(market, block, row)
                if not watch:
                    rows_a_call = _next_call(rows_a_call, row - start, perf_counter() - began)
                report(row - start)
        self.due = bool(due[-1])
        log_growth, turnover, fees = accounts.T
        return Record(market.assets, weights, log_growth, turnover, fees, delistings)

    def next_weights(self) -> Floats:
        """What to hold in the coming period, by listed asset: the outcome of the trade at the latest close."""
        ledger, queue, target = (
            copy.deepcopy(self.ledger),
            copy.deepcopy(self.queue),
            np.empty(len(self.assets)),
        )
        if not copy_portfolio(self.state.weights, target):
            raise self._bad_weights("the last close")
        loop.rebalance(ledger, queue, self._terms(), self.due, target)
        return ledger.holdings

    def _terms(self) -> loop.Terms:
        rules = self.rules
        cash = self.assets.index(CASH) if rules.cash else -1
        limits = np.full(len(self.assets), rules.max_weight if rules.max_weight < 1 else np.inf)
        if rules.cash:
            limits[cash] = np.inf
        fees = np.array(rules.fees_of(self.assets))
        return loop.Terms(
            fees, limits, rules.band, cash, rules.delist_after, rules.haircut, self.strategy.from_holdings
        )

    def _follow_listings(self, market: Market, block: loop.Block, close: int) -> list[Delisting]:
        """Let assets join and leave at `close`, so that a strategy never knows of one that is yet to list."""
        moves = market.moves[close]
        delistings = [
            Delisting(close - 1, self.assets[i], float(block.sold[i]), bool(moves[block.listed[i]] == 0))
            for i in np.flatnonzero(~np.isnan(block.sold))
        ]
        # By name, so that the order does not depend on the file's.
        joining = sorted(market.assets[column] for column in block.unlisted[moves[block.unlisted] > 0])
        self._resize([*self.assets, *joining])
        staying = (self.ledger.silence < self.rules.delist_after).tolist()
        self._resize([asset for asset, stays in zip(self.assets, staying, strict=True) if stays])
        return delistings

    def _resize(self, assets: Sequence[str]) -> None:
        if len(assets) in (0, len(self.assets)):  # the last assets stay, untradable, until others list
            return
        self.state = self.strategy.resize(self.state, self.assets, assets)
        conform_weights(self.strategy.name, assets, self.state)
        self.ledger = carry_over(self.ledger, empty_ledger(len(assets)), self.assets, assets)
        self.queue = carry_over(self.queue, empty_queue(self.rules.lag, len(assets)), self.assets, assets)
        self.assets = tuple(assets)

    def _bad_weights(self, close: object) -> StrategyError:
        return StrategyError(f"{self.strategy.spec} chose negative or non-finite weights at {close}.")


def _next_call(asked: int, done: int, seconds: float) -> int:
    """How many rows to run next. It grows slowly, as steps may get dearer with the cube of the history."""
    most = 6 * asked if seconds < BRIEF_CALL else 3 * asked // 2 + 1
    return max(1, int(min(done * SECONDS_A_CALL / seconds, most)))
