"""Finding the part of a sweep that a figure shows."""

from typing import Any

import pandas as pd

from driftwise.analysis.lineup import Lineup
from driftwise.analysis.sweeping.table import Sweep
from driftwise.errors import InputError, unknown_choice

_RICHEST = 10


def winner_of(sweep: Sweep, where: dict[str, Any]) -> tuple["pd.Series[Any]", dict[str, Any]]:
    """The first row of `winners` that meets `where`, and all of its conditions."""
    winners = sweep.winners
    if winners.empty:
        raise InputError(f"There is nothing to draw. {sweep.verdict}")
    for key, value in where.items():
        if key not in sweep.conditions:
            raise unknown_choice("condition", key, sweep.conditions)
        if not (winners[key] == value).any():
            raise unknown_choice(key, value, map(str, winners[key].unique()))
        winners = winners[winners[key] == value]
    winner = winners.iloc[0]
    return winner, {key: winner[key] for key in sweep.conditions}


def benchmark_name(sweep: Sweep) -> str:
    return next(iter(sweep.plan.datasets.values())).setup.benchmark_name


def marked_runs(sweep: Sweep) -> pd.DataFrame:
    """The runs that finished. `spec` names every swept value, and it and `strategy` mark hindsight."""
    labels = [setting.label() for setting in sweep.plan.settings] * len(sweep.plan.scenarios)
    runs = pd.DataFrame(sweep).assign(spec=pd.Series(labels))[sweep["error"] == ""].copy()
    for column in ("strategy", "spec"):
        runs[column] = runs[column].mask(runs["hindsight"], runs[column] + " (hindsight)")
    return runs


def richest_runs(sweep: Sweep) -> pd.DataFrame:
    """About ten runs, shared among the combinations of conditions, and at least one for each."""
    ranked = marked_runs(sweep).sort_values("wealth", ascending=False, kind="stable")
    groups = ranked.groupby(sweep.conditions)
    return groups.head(max(1, _RICHEST // max(1, groups.ngroups))).sort_values(
        sweep.conditions, kind="stable"
    )


def runs_of(sweep: Sweep, where: dict[str, Any], hindsight: bool = True) -> pd.DataFrame:
    runs = matching(marked_runs(sweep), where)
    return runs if hindsight else runs[~runs["hindsight"]]


def matching(table: pd.DataFrame, where: dict[str, Any]) -> pd.DataFrame:
    return table[table[list(where)].eq(pd.Series(where, dtype=object)).all(axis=1)]


def best_run(sweep: Sweep, **where: Any) -> Lineup:
    """The richest run, made again and labelled as the hindsight that it is."""
    row: Any = runs_of(sweep, winner_of(sweep, where)[1], hindsight=False)["wealth"].idxmax()
    return Lineup({"richest run (hindsight)": sweep.plan.run(int(row))})
