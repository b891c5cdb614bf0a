"""The page of price forecasts."""

from collections.abc import Mapping
from dataclasses import asdict

import pandas as pd

from driftwise.analysis.wording import paragraph, when
from driftwise.forecasting.options import ForecastOptions
from driftwise.markets.market import Market
from driftwise.report.forecasting import fan_figure
from driftwise.report.formats import asset_name, counted
from driftwise.report.page import provenance
from driftwise.report.page.blocks import Block, Chart, Columns, Menu, Page, Section, TextTable, Verdict


def forecast_page(
    market: Market,
    forecasts: Mapping[str, pd.DataFrame],
    options: ForecastOptions,
    date_order: str | None,
    command: str | None,
) -> Page:
    """`forecasts` are by asset."""
    prices = {asset: market.prices[asset].dropna() for asset in forecasts}
    settings = asdict(options) | {"date_order": date_order}
    given = {key: value for key, value in settings.items() if value is not None}
    subject = asset_name(*forecasts) if len(forecasts) == 1 else counted(len(forecasts), "asset")
    script = provenance.script(
        {"market": market}, f"result = {provenance.call('forecast', 'market', **given)}"
    )
    last = max(each.index[-1] for each in prices.values())
    return Page(
        f"Forecast of {subject}",
        f"After {when(last)} · {counted(options.horizon, 'bar')} ahead · {options.percents} intervals",
        [Verdict(_verdict(prices[asset], frame, options)) for asset, frame in forecasts.items()],
        [
            Section(
                "Forecast",
                [Menu({asset: _blocks(prices[asset], frame, options) for asset, frame in forecasts.items()})],
            ),
            Section("Data check", provenance.data_check(market)),
            provenance.rerun_section(command, script, settings, [market]),
        ],
    )


def _verdict(prices: "pd.Series[float]", forecast: pd.DataFrame, options: ForecastOptions) -> str:
    last, end = prices.iloc[-1], forecast.iloc[-1]
    written = {key: f"{_price(price)} ({price / last - 1:+.1%})" for key, price in end.items()}
    return paragraph(
        f"At {when(prices.index[-1])}, {asset_name(prices.name)} closed at {_price(last)}.",
        *(
            f"The chance is {100 * level:g}% that it lies between {written[lower]} and {written[upper]} "
            f"{counted(len(forecast), 'bar')} later."
            for level, (lower, upper) in options.bands.items()
        ),
        f"The forecast is {written['forecast']}."
        if any(forecast.attrs["trust"].values())
        else "No trend has clearly beaten the last price on these bars, so the forecast stays there.",
        "Intervals are learnt from past moves, so the first days of a crash fall outside them.",
    )


def _blocks(prices: "pd.Series[float]", forecast: pd.DataFrame, options: ForecastOptions) -> list[Block]:
    columns: Columns = {"ahead": ("bars ahead", str)} | {str(name): (str(name), _price) for name in forecast}
    trust = forecast.attrs["trust"]
    penalties = ", ".join(f"{key} {each:.3g}" for key, each in forecast.attrs["penalties"].items())
    note = (
        f"The forecast takes {trust['trend']:.0%} of the trend and {trust['level']:.0%} of the level of a curve "
        f"fitted to the prices. The penalties that stiffen it are {penalties}."
    )
    return [
        Chart.of(fan_figure(prices, forecast, options)),
        TextTable.of("Each bar", forecast.reset_index(), columns, None, note=note, folded=len(forecast) > 30),
    ]


def _price(value: float) -> str:
    return f"{value:,.2f}" if value >= 10 else f"{value:.5g}"
