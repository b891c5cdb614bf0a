"""A strategy at work. A backtest advances it by a block of rows, and live use by one."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np

from driftwise import progress
from driftwise.arrays import Floats
from driftwise.engine import loop
from driftwise.engine.alone import resized
from driftwise.engine.costs import Charges
from driftwise.engine.ledger import update_rates
from driftwise.engine.limits import check_limits
from driftwise.engine.liquidity import NO_LIQUIDITY, Liquidity, empty_liquidity, measure, observe
from driftwise.engine.orders import GRACE
from driftwise.engine.pace import Pace, check_memory
from driftwise.engine.portfolio import Bar, Portfolio, empty_portfolio, terms_of
from driftwise.engine.rules import Rules
from driftwise.engine.states import carry_over, conform_weights
from driftwise.engine.strategy import Feed, Period, Strategy, begun, nested, show
from driftwise.engine.tape import Tape, check_volumes, tape_of, with_cash
from driftwise.errors import DataError, InputError, StrategyError, unknown_choice
from driftwise.markets.calendar import date_text
from driftwise.markets.market import Market
from driftwise.numerics.jit import Shortcuts, is_compiled


class Delisting(NamedTuple):
    period: int  # its position among the record's periods
    asset: str
    weight: float  # the share of wealth sold, before the haircut
    worthless: bool  # a price of zero, rather than a long absence


class Record(NamedTuple):
    """What happened in each period of a run. See `loop.Log` and `loop.Outcome`."""

    assets: tuple[str, ...]
    delistings: list[Delisting]
    weights: Floats
    illiquidity: Floats
    charge_table: Floats
    log_growth: Floats
    turnover: Floats
    overnight: Floats
    kept: Floats

    @property
    def charges(self) -> Any:
        """`Charges` of which each is an array by period."""
        return Charges(*self.charge_table.T)

    def after(self, periods: int) -> "Record":
        """The record without its first `periods` periods."""
        if not periods:
            return self
        assets, delistings, *tables = self
        later = [each._replace(period=each.period - periods) for each in delistings if each.period >= periods]
        return Record(assets, later, *(table[periods:] for table in tables))


@dataclass
class Trader:
    """All that a run carries from one close to the next. Its arrays cover `assets`, those listed now."""

    strategy: Strategy
    rules: Rules
    assets: tuple[str, ...]
    state: Any
    portfolio: Portfolio
    liquidity: Liquidity
    born: int  # the close at which the state began
    first_trade: int  # the close at which the warm-up ends
    due: bool  # whether weights are chosen at the latest close

    def __post_init__(self) -> None:
        self.strategy = as_traded(self.strategy, self.rules)

    @classmethod
    def open(cls, strategy: Strategy, rules: Rules, market: Market, warmup: int = 0) -> Self:
        """A trader at the market's first close, with nothing bought. Refuses what cannot be run."""
        if strategy.hindsight:
            raise InputError(f"{strategy.name} is chosen with hindsight, so it cannot be traded.")
        if not rules.short and any(each.sells_short for each in nested(strategy)):
            raise InputError(
                f"{strategy.spec} has negative weights, which need --short (short=True in Python)."
            )
        if rules.impact:
            check_volumes(market)
        assets, periods = (
            with_cash(market.rows(0, 2), rules).assets if rules.cash else market.assets,
            len(market.years),
        )
        if unknown := sorted(rules.named_fees.keys() - set(assets) if rules.named_fees else ()):
            raise unknown_choice("asset in the fees", unknown[0], assets)
        check_limits(rules, assets)
        strategy.check_market(assets, periods)
        check_memory(strategy.effort(len(assets), periods), strategy.name, len(assets), periods)
        return cls.fresh(strategy, rules, market, warmup)

    @classmethod
    def fresh(cls, strategy: Strategy, rules: Rules, market: Market, warmup: int = 0, born: int = 0) -> Self:
        """As `open`, without its checks. `born` is the number of the market's first close on the true clock."""
        strategy = as_traded(strategy, rules)
        whole, market = market, with_cash(market.rows(0, 2), rules) if rules.cash else market
        columns = np.flatnonzero(market.moves[0] > 0)
        assets = tuple(market.assets[column] for column in columns.tolist())
        if not assets:
            raise DataError(f"No asset has a price at the first close, {date_text(market.closes[0])}.")
        state = strategy.init(assets)
        conform_weights(strategy.name, assets, state)
        portfolio = empty_portfolio(len(assets), rules.lag, strategy.from_holdings, strategy.as_given)
        portfolio.ledger.clock[0] = born
        liquidity = empty_liquidity(len(assets)) if rules.impact else NO_LIQUIDITY
        trader = cls(strategy, rules, assets, state, portfolio, liquidity, born, born + warmup, warmup == 0)
        if rules.impact:
            observe(liquidity, np.full(len(assets), np.nan), market.rows(0, 1).money_traded[0, columns])
        if type(strategy).begin is not Strategy.begin:
            trader.state = begun(strategy, assets, state, trader._first_close(market, columns, whole.closes))
        return trader

    @property
    def clock(self) -> int:
        return int(self.portfolio.ledger.clock[0])

    @property
    def log_wealth(self) -> float:
        return float(self.portfolio.ledger.log_wealth[0])

    def advance(self, market: Market, watch: Callable[[Self], None] | None = None) -> Record:
        """Run the periods of `market`, whose first close is the latest seen and which has every listed asset.

        `watch` is called at each close but the last, once the weights for the coming period are chosen.
        """
        market, strategy, clock = with_cash(market, self.rules), self.strategy, self.clock
        periods, width = len(market.years), len(market.assets)
        fields = strategy.reads(tuple(market.field_values))
        tape = tape_of(market, self.rules, fields, clock - self.first_trade)
        tape.due[0] = self.due
        log = self._log(periods, width)
        column_of = {asset: column for column, asset in enumerate(market.assets)}
        delistings: list[Delisting] = []

        row, status, name = 0, loop.ASSETS_CHANGED, f"{strategy.name} on {market.name}"
        pace = Pace(strategy.effort(width, periods), name, width, periods)
        with progress.task(name, periods) as report:
            while row < periods:
                if status == loop.ASSETS_CHANGED:
                    self.state = strategy.reserve(self.state, clock + periods - self.born)
                    run = self._run(tape, log, np.fromiter(map(column_of.get, self.assets), np.int64))
                    run_rows = loop.loop_around(self._step(run, market, fields, clock), self.state, run)
                if watch:
                    watch(self)
                start = row
                row, status = run_rows(row, min(row + (1 if watch else pace.rows), periods))
                if status == loop.BAD_WEIGHTS:
                    raise self._bad_weights(date_text(market.closes[row]))
                if status == loop.ASSETS_CHANGED:
                    delistings += self._follow_listings(market, run, row)
                pace.ran(row - start)
                report(row - start)
        self.due = bool(tape.due[-1])
        return Record(market.assets, delistings, log.weights, log.illiquidity, log.charges, *log.outcomes)

    def next_weights(self) -> Floats:
        """What to hold in the coming period, by listed asset: the outcome of the next trade, at today's prices."""
        run = self._standing_still()
        if loop.run_rows(run, self.state.weights, 0, 0, 0, 1)[1] == loop.BAD_WEIGHTS:
            raise self._bad_weights("the last close")
        return np.asarray(run.log.weights[0])

    def compile_step(self) -> None:
        """Have the strategy's step compiled before a run needs it."""
        loop.loop_around(self.strategy.step, self.state, self._standing_still())

    def _standing_still(self) -> loop.Workspace:
        """A copy of this trader, about to run one period in which no price moves."""
        size = len(self.assets)
        still = np.tile(np.where(self.portfolio.ledger.unpriced == 0, 1.0, np.nan), (2, 1))
        due, stamps = np.full(2, self.due), np.zeros(2, np.int64)
        tape = Tape(still, still, still, np.empty((2, 0, size)), due, np.zeros(1), stamps)
        run = self._run(tape, self._log(1, size), np.arange(size))
        return run._replace(portfolio=copy.deepcopy(run.portfolio), liquidity=copy.deepcopy(run.liquidity))

    def _log(self, periods: int, width: int) -> loop.Log:
        return loop.Log(
            np.zeros((periods, width)),
            np.zeros((periods if self.rules.impact else 0, width)),
            np.empty((len(loop.Outcome._fields), periods)),
            np.empty((periods, len(Charges._fields))),
        )

    def illiquidity(self) -> Floats:
        """At the latest close, as `update_rates` takes it."""
        illiquidity = np.zeros(len(self.assets))
        if self.rules.impact:
            measure(self.liquidity, self.rules.costs_of(self.assets).cash, illiquidity)
        return illiquidity

    def _run(self, tape: Tape, log: loop.Log, columns: Any) -> loop.Workspace:
        size = len(columns)
        moves, to_open, money, illiquidity, relatives = np.zeros((5, size))
        listing = loop.Listing(
            columns,
            bool((columns == np.arange(size)).all()),
            np.flatnonzero(np.bincount(columns, minlength=tape.moves.shape[1]) == 0),
            *(moves, to_open, money, illiquidity, self.illiquidity(), relatives),
            np.zeros(size, np.bool_),
            np.zeros((tape.fields.shape[1], size)),
        )
        terms = terms_of(self.rules, self.assets)
        return loop.Workspace(self.portfolio, self.liquidity, terms, tape, listing, log, self.born)

    def _step(
        self, run: loop.Workspace, market: Market, fields: Sequence[str], clock: int
    ) -> Callable[[Any, Period], None]:
        """The strategy's step. One in plain Python is shown labels and names."""
        strategy, assets, tape, listing = self.strategy, self.assets, run.tape, run.listing
        if is_compiled(strategy.step):
            return strategy.step
        named, labels = dict(zip(fields, listing.fields, strict=True)), market.labels
        arrays = listing.moves, listing.to_open, listing.illiquidity, listing.latest_illiquidity
        shortcuts = Shortcuts()

        def step(state: Any, period: Period) -> None:
            row = period.number - clock
            feed = Feed(
                self.rules,
                run.terms,
                Bar(*arrays, tape.due[row - 1], tape.years[row - 1]),
                period.time,
                shortcuts,
            )
            show(strategy, assets, state, Period(*period[:7], labels[row], named, *period[9:12], feed))

        return step

    def _first_close(self, market: Market, columns: Any, closes: Any) -> Period:
        terms, ones, illiquidity = (
            terms_of(self.rules, self.assets),
            np.ones(len(columns)),
            self.illiquidity(),
        )
        update_rates(terms.costs, illiquidity, 0.0)
        calendar = Market(
            np.empty((len(closes), 0)), closes, (), market.name, zone=market.zone, span=market.span
        )
        return Period(
            number=self.born,
            relatives=ones,
            holdings=np.zeros(len(columns)),
            tradable=ones > 0,
            fees=terms.costs.fees,
            limits=terms.limits.most,
            lag=self.rules.lag,
            time=market.closes[0],
            fields={name: values[0, columns] for name, values in market.field_values.items()},
            age=0,
            costs=terms.costs,
            bounds=terms.limits,
            feed=Feed(
                self.rules,
                terms,
                Bar(ones, ones, illiquidity, illiquidity, False, 0.0),
                int(market.stamps[0]),
                Shortcuts(),
                calendar,
            ),
        )

    def _follow_listings(self, market: Market, run: loop.Workspace, close: int) -> list[Delisting]:
        """Let assets join and leave at `close`, so that a strategy never knows of one that is yet to list."""
        moves, listing, sold = market.moves[close], run.listing, self.portfolio.sold
        delistings = [
            Delisting(close - 1, self.assets[i], float(sold[i]), bool(listing.moves[i] == 0))
            for i in np.flatnonzero(~np.isnan(sold))
        ]
        sold[:] = np.nan
        # By name, so that the order does not depend on the file's.
        joining = sorted(listing.unlisted[moves[listing.unlisted] > 0], key=market.assets.__getitem__)
        self._resize((*self.assets, *(market.assets[column] for column in joining)))
        if joining and 0 <= self.clock - self.first_trade < GRACE:  # it may only have had a holiday
            run.tape.due[close] = True
        if joining and self.rules.impact:
            money = np.r_[np.full(len(listing.columns), np.nan), run.tape.money_traded[close, joining]]
            observe(self.liquidity, np.full(len(money), np.nan), money)
        staying = (self.portfolio.ledger.unpriced < self.rules.delist_after).tolist()
        self._resize(tuple(compress(self.assets, staying)))
        return delistings

    def _resize(self, assets: tuple[str, ...]) -> None:
        if len(assets) in (0, len(self.assets)):  # the last assets stay, untradable, until others list
            return
        self.state = self.strategy.resize(self.state, self.assets, assets)
        conform_weights(self.strategy.name, assets, self.state)
        self.portfolio = resized(self.portfolio, self.assets, assets)
        if self.rules.impact:
            self.liquidity = carry_over(self.liquidity, empty_liquidity(len(assets)), self.assets, assets)
        self.assets = assets

    def _bad_weights(self, close: str) -> StrategyError:
        kind = "non-finite" if self.rules.short else "negative or non-finite"
        return StrategyError(f"{self.strategy.spec} chose {kind} weights at {close}.")


def as_traded(strategy: Strategy, rules: Rules) -> Strategy:
    """The strategy, in the wrapper that a volatility target needs. Only then is the risk model loaded."""
    if rules.volatility is None:
        return strategy
    from driftwise.engine.scaling import Scaled

    return strategy if isinstance(strategy, Scaled) else Scaled(strategy, rules.volatility)
