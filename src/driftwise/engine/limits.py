"""Limits by asset, by group and on leverage, and the nearest portfolio that keeps them.

Nearest means the least Σ (x − w)² / |w| with the same net weight. So what a limit cuts goes to the other wanted
assets pro rata, no weight changes sign, and a weight of zero stays zero unless a least weight demands it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftwise.arrays import Bools, Floats, Ints
from driftwise.engine.rules import CASH, Range, Rules
from driftwise.errors import InputError, unknown_choice
from driftwise.numerics.jit import deferred, kernel, vectorised
from driftwise.numerics.simplex import total

DUST = 1e-13  # a difference in weight that is only rounding
ALL_GROUPS = -1
FAR = 1e300  # a tilt that takes every wanted asset to a limit


class Limits(NamedTuple):
    least: Floats
    most: Floats
    group: Ints
    """Each asset's row of `group_ranges`. The last is for the assets whose group has no limits."""
    group_ranges: Floats
    """The least and the most net weight of each group."""
    leverage: float
    short: bool
    binding: bool
    """Whether a long-only, fully invested portfolio could break them."""


def limits_of(rules: Rules, assets: Sequence[str]) -> Limits:
    named, size = rules.named_limits, len(assets)
    least, most = (np.full(size, end) for end in rules.asset_range)
    groups = _limited_groups(rules)
    group = np.full(size, len(groups))
    for i, asset in enumerate(assets if named else ()):
        least[i], most[i] = _within(named.get(asset, (None, None)), rules.asset_range)
        group[i] = groups.get(rules.named_groups.get(asset, ""), len(groups))
    if rules.cash and CASH in assets:
        least[assets.index(CASH)], most[assets.index(CASH)] = -np.inf, np.inf
    ranges = np.array([_within(each, (-np.inf, np.inf)) for each in (*map(named.get, groups), None)])
    binding = bool(named or rules.min_weight or rules.short or min(rules.max_weight, rules.most_leverage) < 1)
    return Limits(least, most, group, ranges, rules.most_leverage, rules.short, binding)


def _limited_groups(rules: Rules) -> dict[str, int]:
    names = sorted(rules.named_limits.keys() & rules.named_groups.values())
    return {name: row for row, name in enumerate(names)}


def _within(given: Range | None, otherwise: tuple[float, float]) -> tuple[float, float]:
    least, most = given or (None, None)
    return otherwise[0] if least is None else least, otherwise[1] if most is None else most


def check_limits(rules: Rules, assets: Sequence[str]) -> None:
    """Refuse limits that name nothing in the market, or that cannot all hold."""
    if not rules.named_limits and rules.min_weight is None:
        return
    groups, risky = _limited_groups(rules), [asset for asset in assets if not (rules.cash and asset == CASH)]
    known = sorted({rules.named_groups[asset] for asset in risky if asset in rules.named_groups})
    for name in rules.named_limits:
        if name not in (*risky, *known):
            raise unknown_choice("asset or group in the limits", name, [*known, *risky])
        if name in groups and name in risky:
            raise InputError(f"{name} in the limits is both an asset and a group. Rename the group.")
    limits = limits_of(rules, risky)
    for asset, least, most in zip(risky, limits.least, limits.most, strict=True):
        if least < 0 and not rules.short:
            raise InputError(f"The least weight of {asset} is {least:g}, which needs short.")
        if least > most:
            raise InputError(f"The limits of {asset} cannot hold: at least {least:g} and at most {most:g}.")
    needed = 0.0
    for row, name in enumerate([*groups, ""]):
        least, most = limits.least[limits.group == row], limits.most[limits.group == row]
        low, high = limits.group_ranges[row]
        if max(low, least.sum()) > min(high, most.sum()) + DUST:
            raise InputError(
                f"The limits of {name} cannot hold: the group must have {low:g} to {high:g}, "
                f"and its assets' limits allow {least.sum():g} to {most.sum():g}."
            )
        smallest = np.clip(0.0, least, most)
        needed += np.abs(smallest).sum() + abs(np.clip(smallest.sum(), low, high) - smallest.sum())
    if needed > limits.leverage + 1e-9:
        floors = [name for name, (least, _) in rules.named_limits.items() if least]
        causes = ", ".join(["min_weight", *floors] if rules.min_weight else floors or rules.named_limits)
        raise InputError(
            f"The limits of {causes} cannot all hold: they need {needed:g} of wealth, "
            f"and leverage allows {limits.leverage:g}."
        )


@deferred
def breaks(limits: Limits, weights: Floats, tradable: Bools, cash: int) -> bool:
    faults = _gross(weights, cash) > limits.leverage + DUST
    for i in range(len(weights)):
        faults |= tradable[i] & ((weights[i] > limits.most[i] + DUST) | (weights[i] < limits.least[i] - DUST))
    for group in range(len(limits.group_ranges) - 1):
        net = 0.0
        for i in range(len(weights)):
            net += weights[i] if limits.group[i] == group else 0.0
        faults |= abs(_allowed(limits, group, net) - net) > DUST
    return bool(faults)


@deferred
def keep_limits(limits: Limits, weights: Floats, tradable: Bools, cash: int) -> None:
    """Move the tradable weights to the nearest that keep the limits. What fits nowhere is left out."""
    previous = math.inf
    for attempt in range(1000):  # more than once only where least weights bring back leverage that was cut
        gross, fixed = _gross(weights, cash), 0.0
        if gross > previous - DUST or not breaks(limits, weights, tradable, cash):
            return
        previous = gross if attempt > 0 else math.inf
        for i in range(len(weights) if gross > limits.leverage + DUST else 0):
            fixed += 0.0 if tradable[i] else abs(weights[i])
        if gross > max(limits.leverage + DUST, fixed):
            scale = max(limits.leverage - fixed, 0.0) / (gross - fixed)
            for i in range(len(weights)):
                weights[i] *= scale if tradable[i] else 1.0
        tilt = _tilt_to(limits, weights, tradable, ALL_GROUPS, total(weights))
        for group in range(len(limits.group_ranges)):
            _tilt_group(limits, weights, tradable, group, tilt)
        if _gross(weights, cash) <= limits.leverage + DUST:
            return


@kernel
def _tilt_group(limits: Limits, weights: Floats, tradable: Bools, group: int, tilt: float) -> None:
    net = _net(limits, weights, tradable, group, tilt)[0] if group < len(limits.group_ranges) - 1 else 0.0
    goal = _allowed(limits, group, net)
    for last_try in range(2):
        if goal != net:
            tilt = _tilt_to(limits, weights, tradable, group, goal)
        missing = goal - _net(limits, weights, tradable, group, tilt)[0] if goal != net else 0.0
        for i in range(len(weights)):
            if limits.group[i] == group and tradable[i]:
                weights[i] = min(max(_tilted(weights[i], tilt), limits.least[i]), limits.most[i])
                if weights[i] == 0.0 and abs(missing) > DUST and not last_try:
                    weights[i] = math.copysign(1e-9, missing)  # the wanted assets cannot meet the limit alone
        if abs(missing) <= DUST:
            return


@kernel
def _tilt_to(limits: Limits, weights: Floats, tradable: Bools, group: int, goal: float) -> float:
    """The tilt at which a group, or all within their ranges, has this net weight. Newton's method, in a bracket."""
    low, high, tilt = -math.inf, math.inf, 0.0
    for _ in range(200):
        net, slope = 0.0, 0.0
        for each in range(len(limits.group_ranges)):
            if group in (each, ALL_GROUPS):
                part, rise = _net(limits, weights, tradable, each, tilt)
                allowed = part if group == each else _allowed(limits, each, part)
                net, slope = net + allowed, slope + (rise if allowed == part else 0.0)
        low, high = (tilt, high) if net < goal else (low, tilt)
        if abs(net - goal) < DUST / 100 or low == FAR or high == -FAR:
            break
        step = tilt + (goal - net) / slope
        if not low < step < high:
            step = math.sinh(0.5 * (math.asinh(low) + math.asinh(high)))
        step = min(max(step, -FAR), FAR)
        if step == tilt:
            break
        tilt = step
    return tilt


@vectorised
def _net(limits: Limits, weights: Floats, tradable: Bools, group: int, tilt: float) -> tuple[float, float]:
    """A group's net weight under a tilt, within its assets' limits, and the slope of that."""
    net, slope = 0.0, 0.0
    for i in range(len(weights)):
        weight, member, free = weights[i], limits.group[i] == group, tradable[i]
        moved = _tilted(weight, tilt)
        allowed = min(max(moved, limits.least[i]), limits.most[i])
        net += (allowed if free else weight) if member else 0.0
        slope += abs(weight) if member & free & (allowed == moved) & (moved != 0.0) else 0.0
    return net, slope


@kernel
def _tilted(weight: float, tilt: float) -> float:
    return weight * max(1.0 + (tilt if weight > 0.0 else -tilt), 0.0)


@kernel
def _allowed(limits: Limits, group: int, net: float) -> float:
    return float(min(max(net, limits.group_ranges[group, 0]), limits.group_ranges[group, 1]))


@vectorised
def _gross(weights: Floats, cash: int) -> float:
    gross = 0.0
    for i in range(len(weights)):
        gross += abs(weights[i])
    return gross - abs(weights[cash]) if cash >= 0 else gross
