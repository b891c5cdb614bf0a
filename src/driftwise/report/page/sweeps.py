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
from driftwise.report.page.blocks import Block, Chart, Columns, Menu, Page, Section, TextTable, Verdict
from driftwise.report.page.rerun import sweep_section
from driftwise.report.page.terms import terms_section
from driftwise.report.sweep_rows import benchmark_name, best_run, richest_runs

_MOST_CONDITIONS, _MOST_HEAT_MAPS = 12, 36


def sweep_page(sweep: Sweep, command: str | None) -> Page:
    choices, names = sweep.choices, list(dict.fromkeys(sweep["strategy"]))
    facts = [f"Runs: {len(sweep):,}"]
    if failed := int((sweep["error"] != "").sum()):
        facts.append(f"failed: {failed:,}")
    swept = [name for name in [*sweep.parameters, "seed", *sweep.conditions[1:]] if name in sweep]
    facts += [f"{name}: {count:,} values" for name in swept if (count := sweep[name].nunique()) > 1]
    shown = choices[:_MOST_CONDITIONS]
    verdicts = [Verdict(each.verdict, significant=each.convincing) for each in shown] or [
        Verdict(sweep.verdict)
    ]
    if len(choices) > len(shown):
        verdicts.append(
            Verdict(f"Verdicts and figures cover the first {len(shown)} of {len(choices):,} conditions.")
        )
    places = {place(each.conditions): each.conditions for each in shown}
    return Page(
        f"Sweep of {_listed(names, 'strategies')} on {_listed(list(sweep.markets), 'markets')}",
        " · ".join(facts),
        verdicts,
        [
            Section("Out of sample", _out_of_sample(sweep, places)),
            Section("In sample", _in_sample(sweep, places)),
            Section("Failed runs", _failures(sweep)),
            Section(
                "Data check",
                [block for each in sweep.markets.values() for block in provenance.data_check(each)],
            ),
            terms_section(),
            sweep_section(sweep, command),
        ],
    )


def _listed(names: list[str], plural: str) -> str:
    return ", ".join(names) if len(names) <= 3 else f"{len(names)} {plural}"


def _condition_columns(sweep: Sweep) -> Columns:
    return {name: (name.replace("_", " "), partial(condition_text, name)) for name in sweep.conditions}


def _out_of_sample(sweep: Sweep, places: dict[str, dict[str, Any]]) -> list[Block]:
    if not places:
        return []
    conditions, winners = _condition_columns(sweep), sweep.winners
    columns: Columns = {
        **conditions,
        "walk_forward": ("walk-forward wealth", amount),
        "walk_forward_buy_and_hold": (f"{benchmark_name(sweep)}, same folds", amount),
        "walk_forward_p": ("p of the lead", p_value),
    }
    note = "What choosing the setting from past data alone would have made of 1. This is the figure to quote."
    blocks: list[Block] = [TextTable.of("", winners, columns, words=len(conditions), note=note)]
    walked = zip(places.items(), winners["walk_forward"].notna(), strict=False)
    if charts := {
        name: figures.walk_forward_figure(sweep, **where) for (name, where), long in walked if long
    }:
        folds: Columns = {
            **conditions,
            "first": ("from", date_text),
            "last": ("to", date_text),
            "chosen": ("chosen", str),
            "wealth": ("wealth", amount),
            "buy_and_hold": (benchmark_name(sweep), amount),
        }
        table = sweep.walk_forward
        blocks += [
            Menu.of_figures(charts),
            TextTable.of("Folds", table, folds, words=len(folds) - 2, folded=len(table) > 10),
        ]
    if winners["fee"].nunique() > 1:
        others = [{key: value for key, value in where.items() if key != "fee"} for where in places.values()]
        by_name = {place(where): where for where in others}
        blocks.append(
            Menu.of_figures({name: figures.fee_figure(sweep, **where) for name, where in by_name.items()})
        )
    return blocks


def _in_sample(sweep: Sweep, places: dict[str, dict[str, Any]]) -> list[Block]:
    conditions = _condition_columns(sweep)
    rules: Columns = {name: (name, str) for name in sweep.parameters if name in sweep.plan.swept_rules}
    runs = conditions | {"spec": ("run", str)} | rules | {key: METRIC_FORMATS[key] for key in HEADLINE}
    richest = TextTable.of("The richest runs", richest_runs(sweep), runs, words=len(runs) - len(HEADLINE))
    if not places:
        return [richest]
    columns: Columns = {
        **conditions,
        "winner": ("best setting (hindsight)", str),
        "settings": ("tried", "{:,}".format),
        "wealth": ("wealth", amount),
        "buy_and_hold": (benchmark_name(sweep), amount),
        "break_even_fee": METRIC_FORMATS["break_even_fee"],
        "p_value": ("p among all", p_value),
        "deflated_sharpe": ("deflated Sharpe", percent),
        "overfitting": ("overfitting", percent),
    }
    note = "The best setting is known only afterwards, so its wealth flatters it. The tests allow for that."
    maps = [
        (name, strategy) for name, where in places.items() for strategy in swept_by_strategy(sweep, **where)
    ]
    heat = {
        f"{strategy} on {name}": heat_map(sweep, strategy, **places[name])
        for name, strategy in maps[:_MOST_HEAT_MAPS]
    }
    blocks: list[Block] = [
        TextTable.of("", sweep.winners, columns, words=len(conditions) + 1, note=note),
        Menu.of_figures(heat),
    ]
    if len(maps) > len(heat):
        blocks.append(f"These are the first {len(heat)} of {len(maps)} heat maps.")
    return [
        *blocks,
        richest,
        Menu({name: _all_and_richest(sweep, name, where) for name, where in places.items()}),
    ]


def _all_and_richest(sweep: Sweep, name: str, where: dict[str, Any]) -> list[Block]:
    lineup = best_run(sweep, **where)
    charts = (Chart.of(draw(lineup)) for draw in (paths.wealth_figure, paths.drawdown_figure))
    return [
        Chart.of(figures.runs_figure(sweep, **where)),
        *(replace(chart, title=f"{chart.title} of the richest run on {name}") for chart in charts),
    ]


def _failures(sweep: Sweep) -> list[Block]:
    failed = sweep.summary()[sweep["error"] != ""]
    columns: Columns = {**_condition_columns(sweep), "spec": ("run", str), "error": ("error", str)}
    title = f"Runs that failed: {len(failed):,}"
    return (
        [TextTable.of(title, failed, columns, words=len(columns), folded=len(failed) > 10)]
        if len(failed)
        else []
    )
