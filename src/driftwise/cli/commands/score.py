from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import driftwise as dw
from driftwise.cli.commands.forecast import Forecasting
from driftwise.cli.files import check_outputs
from driftwise.cli.inputs import read_market
from driftwise.cli.options import DEFAULT_READING, Data, Json, Reading
from driftwise.cli.output import print_json, print_table, print_text
from driftwise.forecasting.options import DEFAULT_FORECAST, DEFAULT_ORIGINS, OriginOptions


def command(
    data: Data,
    /,
    *,
    options: Forecasting = DEFAULT_FORECAST,
    origins: Annotated[OriginOptions, Parameter(name="*", group="Origins")] = DEFAULT_ORIGINS,
    out: Path | None = None,
    reading: Reading = DEFAULT_READING,
    json: Json = False,
) -> None:
    """Backtest the forecasts and their bands from a rolling origin, beside a random walk.

    Parameters
    ----------
    out
        Also save every forecast, with the price that came, to this .csv or .parquet file.
    """
    from driftwise.writing import check_table_path, write_table

    if out:
        check_outputs([data, options.events], [check_table_path(out)])
    market = read_market(data, reading)
    scores = dw.score_forecasts(market, date_order=reading.date_order, **asdict(options), **asdict(origins))
    if out:
        write_table(scores.forecasts, out)
    if json:
        print_json(scores.to_dict())
        return
    table = scores.table
    rows = [
        [
            f"{100 * level:g}%",
            f"{row['covered']:.1%}",
            f"{row['walk_covered']:.1%}",
            f"{row['score_ratio']:.3f}",
        ]
        for level, row in zip(options.bands, table.to_dict("records"), strict=True)
    ]
    title = f"{table['forecasts'].iloc[0]:,} forecasts, up to {options.horizon} bars ahead"
    print_table(["level", "covered", "covered by the walk", "interval score / walk's"], rows, title)
    print_text(
        f"The squared error is {table['error_ratio'].iloc[0]:.3f} times the last price's. Ratios below 1 are better."
    )
