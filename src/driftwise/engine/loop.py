"""The one loop: trade, record the weights, and only then show the period to the strategy."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba import int64
from numba.types import CPointer

from driftwise.arrays import Bools, Floats, Ints
from driftwise.engine.ledger import paid, update_rates
from driftwise.engine.liquidity import Liquidity, measure, observe
from driftwise.engine.portfolio import Bar, Portfolio, Terms, close_period, open_period
from driftwise.engine.strategy import Period
from driftwise.engine.tape import Tape
from driftwise.numerics.compiler import call_at, copy_to, on_stack, size_of, type_of, value_at
from driftwise.numerics.jit import Shortcuts, is_compiled, kernel, pasted, specialised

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
    in_order: bool  # whether they are the tape's first columns, which can be copied as one piece
    unlisted: Ints
    moves: Floats
    to_open: Floats
    money_traded: Floats
    illiquidity: Floats  # at the close before
    latest_illiquidity: Floats
    relatives: Floats
    tradable: Bools
    fields: Floats


class Workspace(NamedTuple):
    """All that the loop reads and writes, while the assets stay the same."""

    portfolio: Portfolio
    liquidity: Liquidity
    terms: Terms
    tape: Tape
    listing: Listing
    log: Log
    born: int  # the close at which the strategy's state began


@pasted
def _pass_row(run: Workspace, row: int, weights: Floats) -> int:
    """Take the portfolio through a period, and fill in what the strategy will be shown of it."""
    portfolio, liquidity, terms, tape, listing, log, _ = run
    ledger, columns, moves, impact = (
        portfolio.ledger,
        listing.columns,
        listing.moves,
        terms.costs.impact_scale > 0,
    )
    if listing.in_order:
        for i in range(len(columns)):
            moves[i] = tape.moves[row + 1, i]
    else:
        for i in range(len(columns)):
            moves[i] = tape.moves[row + 1, columns[i]]
    for i in range(len(columns) if terms.at_open else 0):
        listing.to_open[i] = tape.to_open[row + 1, columns[i]]
    for i in range(len(columns) if impact else 0):
        listing.illiquidity[i] = listing.latest_illiquidity[i]
        listing.money_traded[i] = tape.money_traded[row + 1, columns[i]]
    bar = Bar(
        moves,
        listing.to_open,
        listing.illiquidity,
        listing.latest_illiquidity,
        tape.due[row],
        tape.years[row],
    )

    fill = open_period(portfolio, terms, bar, weights)
    if not fill.valid:
        return BAD_WEIGHTS
    if listing.in_order:
        for i in range(len(columns)):
            log.weights[row, i] = ledger.holdings[i]
    else:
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


@pasted
def _period(run: Workspace, row: int) -> Period:
    """What the strategy is shown once `row` has passed."""
    portfolio, listing, costs, limits = run.portfolio, run.listing, run.terms.costs, run.terms.limits
    number = int(portfolio.ledger.clock[0])
    return Period(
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


@kernel
def run_rows(
    run: Workspace, weights: Floats, step: int, state: int, start: int, stop: int
) -> tuple[int, int]:
    """Run periods `start` to `stop`, or until the assets change. Returns the next period, and why it stopped.

    `step` and `state` are addresses, so that all strategies share one compiled loop. A `step` of 0 is skipped.
    """
    first, clock, stamps = on_stack(_period(run, start)), run.portfolio.ledger.clock, run.tape.stamps
    for row in range(start, stop):
        status = _pass_row(run, row, weights)
        if status == BAD_WEIGHTS:
            return row, status
        if step:
            call_at(step, (state, first, clock[0], stamps[row + 1], clock[0] - run.born))
        if status == ASSETS_CHANGED:
            return row + 1, status
    return stop, DONE


def _step(state: Any, period: Period) -> None:
    """Stands for the strategy's step: each has its own copy of `_take_step`."""


def _take_step(state: Any, first: Any, number: int, time: int, age: int) -> None:
    """`state` and `first` are pointers. From one period to the next, only its numbers need passing."""
    _, relatives, holdings, tradable, fees, limits, lag, _, fields, _, costs, bounds, _ = value_at(first)
    _step(
        value_at(state),
        Period(
            number, relatives, holdings, tradable, fees, limits, lag, time, fields, age, costs, bounds, None
        ),
    )


@kernel
def _copy_state(state: Any, address: int) -> None:
    copy_to(address, state)


class _CompiledStep(NamedTuple):
    address: int
    state_bytes: int
    state_type: Any  # kept, so that its id is not used again


_steps: dict[tuple[Any, int], _CompiledStep] = {}  # by step and the id of that type, which is slow to hash

_shortcuts = Shortcuts()


def _compiled(step: Callable[[Any, Period], None], state: Any, run: Workspace) -> _CompiledStep:
    state_type = type_of(state)
    if (step, id(state_type)) not in _steps:
        pointers = CPointer(state_type), CPointer(type_of(_period.py_func(run, 0)))  # type: ignore[attr-defined]
        address = specialised(_take_step, "_step", step).address(*pointers, int64, int64, int64)
        _steps[step, id(state_type)] = _CompiledStep(address, size_of(state_type), state_type)
    return _steps[step, id(state_type)]


def loop_around(
    step: Callable[[Any, Period], None], state: Any, run: Workspace
) -> Callable[[int, int], tuple[int, int]]:
    """`run_rows` for this step and state, which takes only `start` and `stop`."""
    call = partial(_shortcuts.call, run_rows, type_of(state.weights), run)  # no other type varies
    if is_compiled(step):
        address, state_bytes, _ = _compiled(step, state, run)
        room = np.empty(state_bytes, np.uint8)
        _copy_state(state, room.ctypes.data)
        return lambda start, stop: call(state.weights, address, room.ctypes.data, start, stop)

    def run_in_python(start: int, stop: int) -> tuple[int, int]:
        for row in range(start, stop):
            reached, status = call(state.weights, 0, 0, row, row + 1)
            if status != BAD_WEIGHTS:
                step(state, _period.py_func(run, row))  # type: ignore[attr-defined]
            if status != DONE:
                return reached, status
        return stop, DONE

    return run_in_python
