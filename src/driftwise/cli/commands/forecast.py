from pathlib import Path
from typing import TYPE_CHECKING, Any

from driftwise.cli.files import check_outputs
from driftwise.cli.inputs import read_market
from driftwise.cli.options import DEFAULT_READING, Data, Json, Reading
from driftwise.cli.output import print_json, print_table
from driftwise.cli.reports import typed_command
from driftwise.errors import InputError
from driftwise.forecasting.options import Model

if TYPE_CHECKING:
    import pandas as pd


def command(
    data: Data,
    /,
    *,
    horizon: int = 10,
    level: float = 0.9,
    model: Model = "default",
    optimizer: str = "obbo",
    lr: float = 0.1,
    plot: Path | None = None,
    out: Path | None = None,
    reading: Reading = DEFAULT_READING,
    json: Json = False,
) -> None:
    """Forecast the next bars, with prediction intervals.

    Parameters
    ----------
    horizon
        Bars to forecast.
    level
        The chance that a price falls within its interval.
    model
        The default follows a trend only as far as its past forecasts have been right. The others are the OBBO
        poster's spline with that penalty, followed without reserve.
    optimizer
        What tunes the penalties: obbo, sobbo, oagd, sobow, adam or sgdm.
    lr
        The optimiser's step size.
    plot
        Also write the forecasts as a page to this .html file, which works offline.
    out
        Also save the forecasts to this .csv or .parquet file.
    """
    from driftwise.forecasting.forecaster import forecast_assets
    from driftwise.markets.calendar import date_text
    from driftwise.writing import check_table_path, write_table

    if out:
        check_table_path(out)
    if plot and plot.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"Cannot write {plot}: --plot takes a file that ends in .html.")
    check_outputs([data], [path.expanduser() for path in (out, plot) if path])
    market = read_market(data, reading)
    frames = forecast_assets(market, horizon, level, model, optimizer, lr)
    if plot:
        from driftwise.report.page.forecasts import forecast_page
        from driftwise.report.page.write import write_page

        options = {"horizon": horizon, "level": level, "model": model, "optimizer": optimizer, "lr": lr}
        write_page(forecast_page(market, frames, options, typed_command()), plot.expanduser())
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
            {"horizon": horizon, "level": level, "model": model, "assets": assets, "left_out": left_out}
        )
    elif len(frames) == 1:
        _print_one(*next(iter(assets.items())), *frames.values(), level=level)
    else:
        _print_many(assets, horizon, level)


def _print_one(asset: str, facts: dict[str, Any], frame: "pd.DataFrame", *, level: float) -> None:
    title = f"{asset} after {facts['as_of']}, at {facts['last']:.6g}, with {100 * level:g}% intervals"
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


def _print_many(assets: dict[str, dict[str, Any]], horizon: int, level: float) -> None:
    ends = ("forecast", "lower", "upper")
    rows = [
        [
            asset,
            facts["as_of"],
            *(f"{price:.6g}" for price in (facts["last"], *(facts[name][-1] for name in ends))),
            *(f"{value:.3g}" for value in facts["penalties"].values()),
            f"{facts['trust']['trend']:.0%}",
        ]
        for asset, facts in assets.items()
    ]
    penalties = [f"{name}\npenalty" for name in next(iter(assets.values()))["penalties"]]
    title = f"{horizon} bars ahead, with {100 * level:g}% intervals"
    print_table(["asset", "after", "last", *ends, *penalties, "trust in\ntrend"], rows, title, text=2)
    print("For every bar, choose one asset with --assets NAME, or give --out or --json.")
