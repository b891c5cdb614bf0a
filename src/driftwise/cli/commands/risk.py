from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import driftwise as dw
from driftwise.cli.inputs import read_market
from driftwise.cli.options import DEFAULT_READING, Data, Json, Reading
from driftwise.cli.output import print_json, print_table, print_text
from driftwise.exposure.options import RiskOptions

if TYPE_CHECKING:
    import pandas as pd

Measure = Annotated[RiskOptions, Parameter(name="*")]

DEFAULT_MEASURE = RiskOptions()
SHOWN_ASSETS = 20


def command(
    data: Data,
    /,
    *,
    weights: str | None = None,
    measure: Measure = DEFAULT_MEASURE,
    reading: Reading = DEFAULT_READING,
    json: Json = False,
) -> None:
    """Forecast what a portfolio may lose, and show where its risk lies.

    Parameters
    ----------
    weights
        Shares of wealth, as ASSET=WEIGHT,ASSET=WEIGHT. The rest is cash.
    """
    market = read_market(data, reading)
    risk = dw.risk(market, weights, **asdict(measure))
    if json:
        print_json(_document(risk))
    else:
        _print(risk)


def _document(risk: "dw.Risk") -> dict[str, object]:
    from driftwise.markets.calendar import date_text

    worst = risk.worst.assign(start=risk.worst["start"].map(date_text), end=risk.worst["end"].map(date_text))
    return vars(risk) | {
        "as_of": date_text(risk.as_of),
        "money": risk.summary()["money"].to_dict() if risk.value else None,
        "assets": risk.assets.to_dict("index"),
        "worst": worst.to_dict("records"),
    }


def _print(risk: "dw.Risk") -> None:
    from driftwise.markets.calendar import date_text

    def cell(column: object, value: object) -> str:
        if isinstance(value, float):
            return f"{value:,.0f}" if column == "money" else f"{value:.2%}"
        return date_text(value)

    def cells(table: "pd.DataFrame") -> list[list[str]]:
        return [[cell(*each) for each in row.items()] for row in table.to_dict("records")]

    money, span = (
        ["money"] if risk.value else [],
        "period" if risk.horizon == 1 else f"{risk.horizon} periods",
    )
    names = ["volatility", f"value at risk, {100 * risk.level:g}%", "expected shortfall"]
    title = f"The {span} after {date_text(risk.as_of)}" + (f", for {risk.value:,.0f}" if risk.value else "")
    print_table(["", "of wealth", *money], cells(risk.summary().set_axis(names).reset_index()), title)
    print_table(
        ["asset", "weight", "annual volatility", "share of risk", *money],
        cells(risk.assets.head(SHOWN_ASSETS).reset_index()),
    )
    if len(risk.assets) > SHOWN_ASSETS:
        print_text(
            f"These are the {SHOWN_ASSETS} largest risks of {len(risk.assets):,}. --json gives them all.\n"
        )
    print_table(
        ["from", "to", "loss", "priced then", *money], cells(risk.worst), "The worst past periods", text=2
    )
    print_text(
        f"Volatility is now {risk.annual_volatility:.1%} a year. Expect to lose more than the value at risk about "
        f"once in {1 / (1 - risk.level):,.0f} times, and then the expected shortfall on average."
    )
