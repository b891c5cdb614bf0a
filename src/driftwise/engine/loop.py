"""The one loop: trade, record the weights, and only then reveal the period."""

import copy
import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from driftwise.arrays import Bools, Floats, Ints
from driftwise.engine.ledger import Ledger, delist, revalue, trade
from driftwise.engine.orders import Queue, apply_order, copy_portfolio, expect_holdings, make_feasible
from driftwise.engine.states import conform_weights
from driftwise.engine.strategy import Period, Strategy
from driftwise.errors import StrategyError
from driftwise.numerics.jit import is_compiled, kernel, specialised
from driftwise.numerics.simplex import total

DONE, ASSETS_CHANGED, BAD_WEIGHTS = range(3)
LOG_GROWTH, TURNOVER, FEES = range(3)
LARGEST_MOVE = 1e8  # as strategies see it, so that a total loss gives them no logarithm of zero


class Terms(NamedTuple):
    """The rules, as arrays over the listed assets."""

    fees: Floats
    limits: Floats
    band: float
    cash: int  # its position, or -1
    delist_after: int
    haircut: float
    from_holdings: bool


class Block(NamedTuple):
    """Rows to run through, and room for what happens in them. Strategies never see it."""

    moves: Floats  # closes by columns
    due: Bools  # whether weights are chosen at each close
    listed: Ints  # the column of each listed asset
    unlisted: Ints  # the other columns
    weights: Floats  # periods by columns
    accounts: Floats  # periods by LOG_GROWTH, TURNOVER and FEES
    sold: Floats  # by listed asset, at the latest delisting
    scratch: Floats  # three rows by listed asset
    tradable: Bools


@kernel
def rebalance(ledger: Ledger, queue: Queue, terms: Terms, due: bool, target: Floats) -> tuple[float, float]:
    """Queue the weights in `target`, and fill the order whose turn it is. Returns the turnover and the fees."""
    holdings, clock, rows = ledger.holdings, ledger.clock[0], len(queue.placed)
    if rows > 1:
        newest, oldest = clock % rows, (clock + 1) % rows
        expect_holdings(queue, clock, holdings, terms.from_holdings, queue.bases[newest])
        queue.placed[newest] = due and total(target) > 0.0
        copy_portfolio(target, queue.targets[newest])
        due = queue.placed[oldest]
        apply_order(queue.targets[oldest], queue.bases[oldest], holdings, terms.from_holdings, target)
    free = make_feasible(target, holdings, ledger.silence, terms.limits, terms.band) if due else 0.0
    if free == 0.0:
        return 0.0, 0.0
    return trade(holdings, ledger.silence, target, free, terms.fees, terms.cash)


@kernel
def pass_period(
    ledger: Ledger, queue: Queue, terms: Terms, block: Block, row: int, moves: Floats, period: Period
) -> bool:
    """Trade to the weights in `moves`, then reveal the row and fill `period` in. True if the assets change."""
    holdings, silence, listed = ledger.holdings, ledger.silence, block.listed
    turnover, paid = rebalance(ledger, queue, terms, block.due[row], moves)
    for i in range(len(listed)):
        block.weights[row, listed[i]] = holdings[i]
        moves[i] = block.moves[row + 1, listed[i]]

    growth, troubled = revalue(holdings, silence, moves)
    changed = False
    if troubled:
        survives, changed = delist(
            holdings, silence, moves, terms.fees, terms.delist_after, terms.haircut, block.sold
        )
        growth *= survives
    for column in block.unlisted:
        changed |= block.moves[row + 1, column] > 0.0

    log_growth = math.log(growth * (1.0 - paid))
    ledger.log_wealth[0] += log_growth
    ledger.clock[0] += 1
    block.accounts[row, LOG_GROWTH] = log_growth
    block.accounts[row, TURNOVER] = turnover
    block.accounts[row, FEES] = paid

    for i in range(len(listed)):
        period.relatives[i] = min(max(moves[i], 1.0 / LARGEST_MOVE), LARGEST_MOVE) if moves[i] >= 0.0 else 1.0
        period.tradable[i] = silence[i] == 0
    expect_holdings(queue, ledger.clock[0], holdings, terms.from_holdings, period.holdings)
    return changed


def _step(state: Any, period: Period) -> None:
    """Stands for the strategy's step: each strategy runs its own copy of `_run_rows`."""


def _run_rows(
    state: Any, ledger: Ledger, queue: Queue, terms: Terms, block: Block, start: int, stop: int
) -> tuple[int, int]:
    """Run periods `start` to `stop`, or until the assets change. Returns the next period, and why it stopped."""
    scratch, relatives, holdings = block.scratch[0], block.scratch[1], block.scratch[2]
    lag = len(queue.placed) - 1
    for row in range(start, stop):
        if not copy_portfolio(state.weights, scratch):
            return row, BAD_WEIGHTS
        period = Period(
            int(ledger.clock[0]) + 1, relatives, holdings, block.tradable, terms.fees, terms.limits, lag
        )
        changed = pass_period(ledger, queue, terms, block, row, scratch, period)
        _step(state, period)
        if changed:
            return row + 1, ASSETS_CHANGED
    return stop, DONE


Loop = Callable[[Any, Ledger, Queue, Terms, Block, int, int], tuple[int, int]]


def loop_for(strategy: Strategy, assets: Sequence[str]) -> Loop:
    if is_compiled(strategy.step):
        return _compiled_loop(strategy.step)
    return specialised(_run_rows, "_step", partial(step_from_python, strategy, assets))


def step_from_python(strategy: Strategy, assets: Sequence[str], state: Any, period: Period) -> None:
    """Run any strategy's step. One in plain Python gets copies, since it may keep what it is shown."""
    if is_compiled(strategy.step):
        strategy.step(state, period)
    elif strategy.step(state, Period._make(map(copy.copy, period))) is None:  # type: ignore[func-returns-value]
        conform_weights(strategy.name, assets, state)
    else:
        raise StrategyError(f"{strategy.name}: step must set state.weights, and return nothing.")


@cache
def _compiled_loop(step: Callable[[Any, Period], None]) -> Loop:
    return specialised(_run_rows, "_step", step)
