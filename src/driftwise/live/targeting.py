"""What the user should hold, given what they hold and what the model is about to do."""

import copy
import math
from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import numpy as np

from driftwise.arrays import Bools, Floats
from driftwise.engine.costs import Costs
from driftwise.engine.orders import apply_order
from driftwise.engine.portfolio import Bar, Portfolio, Terms, empty_portfolio, open_period, terms_of
from driftwise.engine.rules import CALENDARS, Rules
from driftwise.engine.strategy import Period, Strategy, show
from driftwise.engine.trader import Trader
from driftwise.live.book import EDITED, Book
from driftwise.live.rows import label

DUE, LATE = "A trade is due", "A trade that fell due has not been made"
FIRST_PURCHASE, ASKED = "The portfolio has yet to be bought", "You asked to rebalance"
IDLE = 0.1  # a share of wealth in cash, beyond the model's, that does not wait for the calendar


class Target(NamedTuple):
    weights: Floats  # over the trader's assets
    costs: Costs  # at the user's own wealth
    tradable: Bools
    due: str  # why a trade is due, if one is
    cause: str  # why out of turn, if it is


def lead(rules: Rules) -> int:
    """1 where orders are listed a close before the model fills them. Otherwise it fills them now, or at the open."""
    return int(rules.fill == "close" and rules.lag > 0)


class Standing(NamedTuple):
    """Where the user stands."""

    held: Floats  # shares of wealth, over the trader's assets
    wealth: float
    cause: str  # why a trade is wanted out of turn, if it is
    followed: bool  # whether the holdings are those that the latest orders led to
    filled: bool  # whether those were this close's


def choose(book: Book, trader: Trader, user: Standing, now: bool) -> Target:
    rules, strategy, clock = book.rules, trader.strategy, trader.clock
    model, terms = copy.deepcopy(trader.portfolio), terms_of(rules, trader.assets)
    turnover = _trade(model, terms, trader, trader.state.weights, trader.due)
    queue, waited = model.queue, rules.lag - lead(rules)
    newest, next_up, oldest = ((clock - closes) % (rules.lag + 1) for closes in (0, waited, rules.lag))

    # What the model will hold. It is also the aim of a trade out of turn, since its shares stay the same.
    aim = model.ledger.holdings.copy()
    if lead(rules) and queue.placed[next_up]:
        apply_order(queue, next_up, model.ledger.holdings, aim)
        aim = _outcome(trader, terms, model.ledger.holdings, aim, strategy.as_given, trader.log_wealth)

    turns = [*book.head.turns, *([clock] if turnover or queue.placed[oldest] else [])]
    fresh = bool(queue.placed[next_up]) and not user.filled
    late = any(book.head.positions.done < turn - lead(rules) <= clock for turn in turns) and not user.filled
    cause = ASKED if now else _cause(user, aim, terms.costs.cash)
    due = cause or (DUE if fresh else LATE if late else "")

    order, as_given = aim, True
    if cause == FIRST_PURCHASE:
        pass
    elif now or (not waited if fresh else due and strategy.from_holdings):
        order, as_given = _decide(book, dict(zip(trader.assets, user.held, strict=True))), strategy.as_given
        if np.isnan(order).all():  # nothing new, so its latest order stands
            order = queue.targets[newest]
    elif fresh:
        order, as_given = np.empty(len(aim)), strategy.as_given
        apply_order(queue, next_up, user.held, order)
    if not (
        order.any() or fresh or cause == EDITED or (late and book.strategy.as_given)
    ):  # a model that has yet to buy sells nothing
        due = cause = ""

    terms = terms._replace(band=0.0) if cause else terms
    log_wealth = math.log(user.wealth / rules.capital)
    weights = _outcome(trader, terms, user.held, order if due else None, as_given, log_wealth)
    tradable = (trader.portfolio.ledger.unpriced == 0) & (terms.costs.impact < math.inf)
    return Target(weights, terms.costs, tradable, due, cause)


def _cause(user: Standing, aim: Floats, cash: int) -> str:
    """Why to trade whatever the calendar and the band say, if there is a reason."""
    held, aim = (np.delete(weights, [cash] if cash >= 0 else []) for weights in (user.held, aim))
    spare, model_spare = 1 - held.sum(), 1 - aim.sum()
    if np.abs(held).sum() < np.abs(aim).sum() / 2 and not (user.followed and held.any()):
        return FIRST_PURCHASE
    if user.cause:
        return user.cause
    if spare < -1e-9 <= model_spare:
        return "The cash is overdrawn"
    return "Cash lies idle" if spare > model_spare + IDLE and not user.followed else ""


def next_trade(book: Book, trader: Trader) -> str:
    """When orders will next be listed, in words."""
    rules, clock = book.rules, trader.clock
    if book.strategy.as_given:
        return "when the strategy next gives weights"
    waited = rules.lag - lead(rules)
    coming = [turn - lead(rules) - clock for turn in book.head.turns] + ([waited] if trader.due else [])
    if isinstance(rules.rebalance, int):
        coming.append(rules.rebalance - (clock - trader.first_trade) % rules.rebalance + waited)
    if closes := min((each for each in coming if each > 0), default=0):
        return "at the next close" if closes == 1 else f"in {closes} closes"
    start = (label(book.head.last, True).to_period(CALENDARS[str(rules.rebalance)]) + 1).start_time
    return f"{f'{waited} close(s) after' if waited else 'at'} the first close from {start:%Y-%m-%d} on"


def _trade(portfolio: Portfolio, terms: Terms, trader: Trader, weights: Floats, due: bool) -> float:
    """The engine's own trade, at today's prices. Returns its turnover."""
    still = np.where(trader.portfolio.ledger.unpriced == 0, 1.0, np.nan)
    fill = open_period(portfolio, terms, Bar(still, still, trader.illiquidity(), still, due, 0.0), weights)
    return float(fill.turnover)


def _outcome(
    trader: Trader, terms: Terms, held: Floats, order: Floats | None, as_given: bool, log_wealth: float
) -> Floats:
    """What is held once `order` has met the halts, limits, band and costs."""
    portfolio = empty_portfolio(len(held), 0, False, as_given)
    ledger = portfolio.ledger
    ledger.holdings[:], ledger.unpriced[:], ledger.log_wealth[0] = (
        held,
        trader.portfolio.ledger.unpriced,
        log_wealth,
    )
    _trade(portfolio, terms, trader, np.zeros(len(held)) if order is None else order, order is not None)
    return ledger.holdings


def _decide(book: Book, portions: Mapping[str, float]) -> Floats:
    """The strategy's weights at the last close, had it been shown these shares of wealth there."""
    trader, ending, _ = book.before_last_close()
    trader.strategy = cast(Strategy, _Informed(trader.strategy, trader, portions))
    trader.advance(book.market(ending))
    return np.asarray(trader.state.weights)


class _Informed:
    """Stands in for a strategy, and shows it the actual holdings in place of the model's."""

    def __init__(self, strategy: Strategy, trader: Trader, portions: Mapping[str, float]) -> None:
        self._strategy, self._trader, self._portions = strategy, trader, portions

    def __getattr__(self, name: str) -> Any:
        return getattr(self._strategy, name)

    def step(self, state: Any, period: Period) -> None:
        assets = self._trader.assets
        period.holdings[:] = [self._portions.get(asset, 0.0) for asset in assets]
        show(self._strategy, assets, state, period)
