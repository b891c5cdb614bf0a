"""What a verdict says of a lead beside luck: whether it outlasts a delay, suspect prices, and fees."""

import math
from typing import NamedTuple

from driftwise.analysis.reruns import Ending, Reruns
from driftwise.analysis.wording import fee_text, to_wealth, wealth_pair
from driftwise.backtesting.break_even import NO_LEAD
from driftwise.backtesting.result import Result

ENOUGH = 0.5  # of a lead in log wealth, to count as having survived
_LEVEL = 0.01  # of the lead before fees: a rerun that ends this near the benchmark is level with it


class Doubt(NamedTuple):
    text: str
    serious: bool = False


def doubts_about(reruns: Reruns) -> list[Doubt]:
    """For a run that leads, at the cost of up to three more."""
    result = reruns.result
    if not NO_LEAD < Ending.of(result).lead < math.inf:
        return []
    return [
        _on_delay(reruns),
        _on_flagged_prices(reruns),
        Doubt(_on_fee(reruns)),
        Doubt(_on_capacity(result)),
    ]


def on_falling_behind(break_even: float) -> str:
    """Whether fees are what prevents a lead."""
    return (
        f"The same trades would lead only at a fee below {fee_text(break_even)}."
        if 0 < break_even < 1
        else ""
    )


def _on_delay(reruns: Reruns) -> Doubt:
    end = reruns.at_lag(reruns.result.rules.lag + 1)
    return _what_is_left(
        reruns.result, end, "Traded one close later", "Most of the lead does not outlast a delay."
    )


def _on_flagged_prices(reruns: Reruns) -> Doubt:
    count = len(reruns.result.market.findings)
    if not count:
        return Doubt("The data check flagged no price.")
    change = f"Without the {count:,} price moves" if count > 1 else "Without the price move"
    return _what_is_left(
        reruns.result,
        reruns.without_flagged_moves(),
        f"{change} that the data check flagged",
        "Most of the lead rests on suspect prices.",
    )


def _what_is_left(result: Result, end: Ending, change: str, warning: str) -> Doubt:
    if end.error:
        return Doubt(end.error, serious=True)
    share = end.lead / Ending.of(result).lead
    left = "all" if share >= 0.995 else f"{share:.0%}" if share >= 0.005 else "none"
    text = f"{change}, it ends at {_against(end)}, which leaves {left} of its extra growth."
    return Doubt(text) if share >= ENOUGH else Doubt(f"{warning} {text}", serious=True)


def _on_fee(reruns: Reruns) -> str:
    result = reruns.result
    fee, benchmark = result.figures["break_even_fee"], result.setup.benchmark_name
    if fee == math.inf:
        return f"No fee removes the lead of these trades, since it trades no more than {benchmark}."
    if not fee > 0:
        return "The lead comes only from paying less in fees."
    end = reruns.at_fee(fee)
    if abs(end.lead) <= _LEVEL * (result.settled.at_fee(0.0) - result.settled.at_fee(fee)):
        return f"The lead vanishes at a fee of {fee_text(fee)}."
    same = f"The same trades would end level at a fee of {fee_text(fee)}"
    return (
        f"{same}."
        if end.error
        else f"{same}, but at that fee it trades otherwise, and ends at {_against(end)}."
    )


def _on_capacity(result: Result) -> str:
    capital = result.figures["capacity"]
    if not 0 < capital < math.inf:
        return ""
    return f"With the same trades, impact removes it at a capital of {float(f'{capital:.2g}'):,.0f}."


def _against(end: Ending) -> str:
    return " against ".join(wealth_pair(to_wealth(end.ours), to_wealth(end.theirs)))
