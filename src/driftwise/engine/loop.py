"""The one loop: trade, record the weights, and only then show the period to the strategy."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

from driftwise.arrays import Bools, Floats, Ints
from driftwise.engine.ledger import paid, update_rates
from driftwise.engine.liquidity import Liquidity, measure, observe
from driftwise.engine.portfolio import Bar, Portfolio, Terms, close_period, open_period
from driftwise.engine.strategy import Period
from driftwise.engine.tape import Tape
from driftwise.numerics.jit import Shortcuts, is_compiled, pasted, specialised

DONE, ASSETS_CHANGED, BAD_WEIGHTS = range(3)
LARGEST_MOVE = 1e8  # as strategies see it, so that a total loss gives them no logarithm of zero


class Outcome(NamedTuple):
    """Of one period."""

    log_growth: Any
    turnover: Any  # as a share of the wealth before trading
    overnight: Any  # the growth of wealth before the trade
    kept: Any  # the share of wealth that the trade left


class Log(NamedTuple):
    """Room for what happens. Rows are periods."""

    weights: Floats
    illiquidity: Floats  # that each trade was priced by; empty without impact
    outcomes: Floats  # a row for each field, so that each series lies together
    charges: Floats


class Listing(NamedTuple):
    """Where the listed assets are on the tape, and room for their part of one row."""

    columns: Ints
    unlisted: Ints
    moves: Floats
    since_open: Floats
    money_traded: Floats
    illiquidity: Floats  # at the close before
    latest_illiquidity: Floats
    relatives: Floats
    tradable: Bools
    fields: Floats


class Run(NamedTuple):
    portfolio: Portfolio
    liquidity: Liquidity
    terms: Terms
    tape: Tape
    listing: Listing
    log: Log
    born: int  # the close at which the strategy's state began


@pasted
def pass_row(run: Run, row: int, weights: Floats) -> int:
    """Take the portfolio through a period, and fill in what the strategy will be shown of it."""
    portfolio, liquidity, terms, tape, listing, log, _ = run
    ledger, columns, moves, impact = (
        portfolio.ledger,
        listing.columns,
        listing.moves,
        terms.costs.impact_scale > 0,
    )
    for i in range(len(columns)):
        moves[i] = tape.moves[row + 1, columns[i]]
    for i in range(len(columns) if terms.at_open else 0):
        listing.since_open[i] = tape.since_open[row + 1, columns[i]]
    for i in range(len(columns) if impact else 0):
        listing.illiquidity[i] = listing.latest_illiquidity[i]
        listing.money_traded[i] = tape.money_traded[row + 1, columns[i]]
    bar = Bar(
        moves,
        listing.since_open,
        listing.illiquidity,
        listing.latest_illiquidity,
        tape.due[row],
        tape.years[row],
    )

    fill = open_period(portfolio, terms, bar, weights)
    if not fill.valid:
        return BAD_WEIGHTS
    for i in range(len(columns)):
        log.weights[row, columns[i]] = ledger.holdings[i]
    log_growth, charges, changed = close_period(portfolio, terms, bar, fill)
    outcome = Outcome(log_growth, fill.turnover, fill.overnight, max(1.0 - paid(fill.charges), 0.0))
    for figure in range(len(outcome)):
        log.outcomes[figure, row] = outcome[figure]
    for kind in range(len(charges)):
        log.charges[row, kind] = fill.charges[kind] + charges[kind]

    if impact:
        filled = ledger.clock[0] % len(portfolio.queue.placed)
        for i in range(len(columns)):
            log.illiquidity[row, columns[i]] = portfolio.queue.illiquidity[filled, i]
        observe(liquidity, moves, listing.money_traded)
        measure(liquidity, terms.costs.cash, listing.latest_illiquidity)
        update_rates(terms.costs, listing.latest_illiquidity, ledger.log_wealth[0])
    for i in range(len(columns)):
        seen = min(max(moves[i], 1.0 / LARGEST_MOVE), LARGEST_MOVE)
        listing.relatives[i] = 1.0 if math.isnan(moves[i]) else seen
        listing.tradable[i] = moves[i] > 0.0
    for field in range(len(listing.fields)):
        for i in range(len(columns)):
            listing.fields[field, i] = tape.fields[row + 1, field, columns[i]]
    for column in listing.unlisted:
        changed |= tape.moves[row + 1, column] > 0.0
    return ASSETS_CHANGED if changed else DONE


def _step(state: Any, period: Period) -> None:
    """Stands for the strategy's step: each strategy runs its own copy of `_run_rows`."""


def _run_rows(state: Any, run: Run, start: int, stop: int) -> tuple[int, int]:
    """Run periods `start` to `stop`, or until the assets change. Returns the next period, and why it stopped."""
    portfolio, listing, (costs, limits, _, _, _) = run.portfolio, run.listing, run.terms
    for row in range(start, stop):
        status = pass_row(run, row, state.weights)
        if status == BAD_WEIGHTS:
            return row, status
        number = int(portfolio.ledger.clock[0])
        period = Period(
            number,
            listing.relatives,
            portfolio.expected,
            listing.tradable,
            costs.fees,
            limits.most,
            len(portfolio.queue.placed) - 1,
            run.tape.stamps[row + 1],
            listing.fields,
            number - run.born,
            costs,
            limits,
            None,
        )
        _step(state, period)
        if status == ASSETS_CHANGED:
            return row + 1, status
    return stop, DONE


Loop = Callable[[Any, Run, int, int], tuple[int, int]]


def loop_around(step: Callable[[Any, Period], None]) -> Loop:
    shortcuts = Shortcuts()
    if is_compiled(step):
        return partial(shortcuts.call, _compiled_loop(step), None)
    return specialised(_run_rows, "_step", step, pass_row=partial(shortcuts.call, pass_row, None))


@cache
def _compiled_loop(step: Callable[[Any, Period], None]) -> Loop:
    return specialised(_run_rows, "_step", step)
