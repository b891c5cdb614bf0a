"""The page of a sweep."""

from dataclasses import replace
from functools import partial
from typing import Any

from driftwise.analysis.sweeping.table import Sweep
from driftwise.analysis.wording import condition_text, place
from driftwise.markets.calendar import date_text
from driftwise.report import paths
from driftwise.report import sweeps as figures
from driftwise.report.formats import HEADLINE, METRIC_FORMATS, amount, p_value, percent
from driftwise.report.heat_maps import heat_map, swept_by_strategy
from driftwise.report.page import provenance
from driftwise.report.page.blocks import Block, Chart, Choice, Columns, Page, Section, Table, Verdict
from driftwise.report.page.patience import Patience, left_out
from driftwise.report.page.rerun import sweep_section
from driftwise.report.sweep_rows import best_run, richest_runs

_MOST_CONDITIONS, _MOST_HEAT_MAPS = 12, 36


def sweep_page(sweep: Sweep, command: str | None, seconds: float) -> Page:
    winners, names = sweep.winners, list(dict.fromkeys(sweep["strategy"]))
    failed = int((sweep["error"] != "").sum())
    swept = [name for name in [*sweep.parameters, "seed", *sweep.conditions[1:]] if name in sweep]
    counts = [f"{name}: {count:,} values" for name in swept if (count := sweep[name].nunique()) > 1]
    page = Page(
        f"Sweep of {_listed(names, 'strategies')} on {_listed(list(sweep.markets), 'markets')}",
        " · ".join([f"Runs: {len(sweep):,}", *[f"failed: {failed:,}"] * bool(failed), *counts]),
        [
            Verdict(text, significant=bool(significant))
            for text, significant in zip(
                sweep.verdict.split("\n\n"), [*winners["significant"], False], strict=False
            )
        ][:_MOST_CONDITIONS],
    )
    if len(winners) > _MOST_CONDITIONS:
        note = f"Verdicts and figures cover the first {_MOST_CONDITIONS} of {len(winners):,} conditions."
        page.verdicts.append(Verdict(note))
    places = {place(where): where for where in _conditions(sweep)[:_MOST_CONDITIONS]}
    sections = {
        "Out of sample": _out_of_sample(sweep, places),
        "In sample": _in_sample(sweep, places, Patience(seconds)),
        "Failed runs": _failures(sweep),
        "Data check": [block for market in sweep.markets.values() for block in provenance.data_check(market)],
    }
    page.sections = [Section(title, blocks) for title, blocks in sections.items() if blocks]
    page.sections.append(sweep_section(sweep, command))
    return page


def _listed(names: list[str], plural: str) -> str:
    return ", ".join(names) if len(names) <= 3 else f"{len(names)} {plural}"


def _conditions(sweep: Sweep) -> list[dict[str, Any]]:
    return [
        {str(key): value for key, value in row.items()}
        for row in sweep.winners[sweep.conditions].to_dict("records")
    ]


def _condition_columns(sweep: Sweep) -> Columns:
    return {name: (name.replace("_", " "), partial(condition_text, name)) for name in sweep.conditions}


def _out_of_sample(sweep: Sweep, places: dict[str, dict[str, Any]]) -> list[Block]:
    if not places:
        return []
    conditions, winners = _condition_columns(sweep), sweep.winners
    columns: Columns = {
        **conditions,
        "walk_forward": ("walk-forward wealth", amount),
        "walk_forward_buy_and_hold": ("buy-and-hold, same folds", amount),
        "walk_forward_p": ("p of the lead", p_value),
    }
    note = "What choosing the setting from past data alone would have made of 1. This is the figure to quote."
    blocks: list[Block] = [Table.of("", winners, columns, words=len(conditions), note=note)]
    walked = zip(places.items(), winners["walk_forward"].notna(), strict=False)
    if charts := [
        (name, figures.walk_forward_figure(sweep, **where)) for (name, where), long in walked if long
    ]:
        folds: Columns = {
            **conditions,
            "first": ("from", date_text),
            "last": ("to", date_text),
            "chosen": ("chosen", str),
            "wealth": ("wealth", amount),
            "buy_and_hold": ("buy-and-hold", amount),
        }
        table = sweep.walk_forward
        blocks += [
            Choice.of(charts),
            Table.of("Folds", table, folds, words=len(folds) - 2, folded=len(table) > 10),
        ]
    if winners["fee"].nunique() > 1:
        others = [{key: value for key, value in where.items() if key != "fee"} for where in places.values()]
        by_name = {place(where): where for where in others}
        blocks.append(
            Choice.of((name, figures.fee_figure(sweep, **where)) for name, where in by_name.items())
        )
    return blocks


def _in_sample(sweep: Sweep, places: dict[str, dict[str, Any]], patience: Patience) -> list[Block]:
    conditions = _condition_columns(sweep)
    rules: Columns = {name: (name, str) for name in sweep.parameters if name in sweep.plan.swept_rules}
    runs = conditions | {"spec": ("run", str)} | rules | {key: METRIC_FORMATS[key] for key in HEADLINE}
    richest = Table.of("The richest runs", richest_runs(sweep), runs, words=len(runs) - len(HEADLINE))
    if not places:
        return [richest]
    columns: Columns = {
        **conditions,
        "winner": ("best setting (hindsight)", str),
        "settings": ("tried", "{:,}".format),
        "wealth": ("wealth", amount),
        "buy_and_hold": ("buy-and-hold", amount),
        "break_even_fee": METRIC_FORMATS["break_even_fee"],
        "p_value": ("p among all", p_value),
        "deflated_sharpe": ("deflated Sharpe", percent),
        "overfitting": ("overfitting", percent),
    }
    note = (
        "The best setting is known only afterwards, so its wealth flatters it. p among all (Hansen's SPA test) and "
        "the deflated Sharpe ratio allow for every setting tried. Overfitting is how often the best setting on half "
        "of the data is below the median on the rest."
    )
    maps = [
        (name, strategy) for name, where in places.items() for strategy in swept_by_strategy(sweep, **where)
    ]
    reruns = {name: patience.attempt(partial(best_run, sweep, **where)) for name, where in places.items()}
    made = {name: results for name, results in reruns.items() if results}
    heat = Choice.of(
        (f"{strategy} on {name}", heat_map(sweep, strategy, **places[name]))
        for name, strategy in maps[:_MOST_HEAT_MAPS]
    )
    return [
        Table.of("", sweep.winners, columns, words=len(conditions) + 1, note=note),
        heat,
        *[f"These are the first {_MOST_HEAT_MAPS} of {len(maps)} heat maps."] * (len(maps) > _MOST_HEAT_MAPS),
        Choice.of((name, figures.runs_figure(sweep, **where)) for name, where in places.items()),
        richest,
        *(
            Choice(
                {
                    name: replace(
                        Chart.of(draw(results)),
                        title=f"{title} of {next(iter(results.values())).strategy.spec}, the richest on {name}",
                    )
                    for name, results in made.items()
                }
            )
            for title, draw in {"Wealth": paths.wealth_figure, "Drawdowns": paths.drawdown_figure}.items()
        ),
        *left_out("Wealth of the richest run", [name for name in reruns if name not in made]),
    ]


def _failures(sweep: Sweep) -> list[Block]:
    failed = sweep.summary()[sweep["error"] != ""]
    columns: Columns = {**_condition_columns(sweep), "spec": ("run", str), "error": ("error", str)}
    title = f"Runs that failed: {len(failed):,}"
    return (
        [Table.of(title, failed, columns, words=len(columns), folded=len(failed) > 10)] if len(failed) else []
    )
