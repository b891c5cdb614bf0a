from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import driftwise as dw
from driftwise.cli.files import check_outputs
from driftwise.cli.inputs import read_market
from driftwise.cli.options import DEFAULT_READING, Data, Json, Reading
from driftwise.cli.output import print_json, print_table
from driftwise.cli.reports import typed_command
from driftwise.errors import InputError
from driftwise.forecasting.options import DEFAULT_FORECAST, ForecastOptions

if TYPE_CHECKING:
    import pandas as pd

Forecasting = Annotated[ForecastOptions, Parameter(name="*", group="Forecast")]


def command(
    data: Data,
    /,
    *,
    options: Forecasting = DEFAULT_FORECAST,
    plot: Path | None = None,
    out: Path | None = None,
    reading: Reading = DEFAULT_READING,
    json: Json = False,
) -> None:
    """Forecast the next bars, with prediction intervals.

    Parameters
    ----------
    plot
        Also write the forecasts as a page to this .html file, which works offline.
    out
        Also save the forecasts to this .csv or .parquet file.
    """
    from driftwise.markets.calendar import date_text
    from driftwise.writing import check_table_path, write_table

    if out:
        check_table_path(out)
    if plot and plot.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"Cannot write {plot}: --plot takes a file that ends in .html.")
    check_outputs([data, options.events], [path.expanduser() for path in (out, plot) if path])
    market = read_market(data, reading)
    frames = dw.Forecaster(market, date_order=reading.date_order, **asdict(options)).by_asset()
    if plot:
        from driftwise.report.page.forecasts import forecast_page
        from driftwise.report.page.write import write_page

        write_page(
            forecast_page(market, frames, options, reading.date_order, typed_command()), plot.expanduser()
        )
    if out:
        import pandas as pd

        write_table(pd.concat(frames, names=["asset"]), out)
    assets: dict[str, dict[Any, Any]] = {}
    for asset, frame in frames.items():
        prices = market.prices[asset].dropna()
        latest = {"as_of": date_text(prices.index[-1]), "last": prices.iloc[-1]}
        assets[asset] = latest | frame.attrs | {name: frame[name].to_numpy() for name in frame}
    if json:
        left_out = [asset for asset in market.assets if asset not in frames]
        print_json(
            {
                "horizon": options.horizon,
                "level": options.level,
                "model": options.model,
                "assets": assets,
                "left_out": left_out,
            }
        )
    elif len(frames) == 1:
        _print_one(*next(iter(assets.items())), *frames.values(), options=options)
    else:
        _print_many(assets, options)


def _print_one(asset: str, facts: dict[str, Any], frame: "pd.DataFrame", *, options: ForecastOptions) -> None:
    title = f"{asset} after {facts['as_of']}, at {facts['last']:.6g}, with {options.percents} intervals"
    rows = [[ahead, *(f"{price:.6g}" for price in prices)] for ahead, *prices in frame.itertuples()]
    print_table(["bars ahead", *frame.columns], rows, title, text=0)
    print(
        "Penalties: " + ", ".join(f"{name} {value:.3g}" for name, value in facts["penalties"].items()) + "."
    )
    trust = facts["trust"]
    if any(trust.values()):
        print(
            f"The forecast takes {trust['trend']:.0%} of the spline's trend and {trust['level']:.0%} of its level."
        )
    else:
        print("The spline has not clearly beaten the last price on these bars, so the forecast stays there.")


def _print_many(assets: dict[str, dict[str, Any]], options: ForecastOptions) -> None:
    ends = options.columns
    rows = [
        [
            asset,
            facts["as_of"],
            *(f"{price:.6g}" for price in (facts["last"], *(facts[name][-1] for name in ends))),
            f"{facts['trust']['trend']:.0%}",
        ]
        for asset, facts in assets.items()
    ]
    title = f"{options.horizon} bars ahead, with {options.percents} intervals"
    print_table(["asset", "after", "last", *ends, "trust in\ntrend"], rows, title, text=2)
    print("For every bar, choose one asset with --assets NAME, or give --out or --json.")
