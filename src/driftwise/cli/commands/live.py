"""`driftwise live`: daily use."""

import logging
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import App, Parameter

import driftwise as dw
from driftwise.cli.files import check_outputs
from driftwise.cli.inputs import read_market
from driftwise.cli.options import DEFAULT_READING, DEFAULT_RULES, Data, Json, Reading, Spec, Trading
from driftwise.cli.output import print_json, print_table
from driftwise.reading.options import Decimal, ReadOptions

if TYPE_CHECKING:
    from driftwise.live.decision import Decision

command = App(help="Keep a strategy running from day to day: saved state, weights and orders.")

Folder = Annotated[Path, Parameter(help="The folder that holds the account.")]


@command.command(sort_key=1)
def init(
    folder: Folder,
    data: Data,
    *,
    strategy: Spec,
    rules: Trading = DEFAULT_RULES,
    reading: Reading = DEFAULT_READING,
    json: Json = False,
) -> None:
    """Learn from history, save the state, and print the target weights."""
    market = read_market(data, reading)
    account = dw.LiveAccount.init(folder, strategy, market, **rules.changed(), **asdict(reading))
    decision = account.decision
    _print(replace(decision, new_periods=decision.periods), json)


@command.command(sort_key=2)
def update(
    folder: Folder,
    data: Data,
    *,
    correct: bool = False,
    replay: bool = False,
    reading: Reading = DEFAULT_READING,
    json: Json = False,
) -> None:
    """Advance by a file's new rows, and print the target weights.

    The file must include the account's last close. Reading options are remembered.

    Parameters
    ----------
    correct
        Also replace the closes that the last update added, such as a bar fetched before the close.
    replay
        Also replace every earlier close that the file has, and run the whole history again.
    """
    account = dw.LiveAccount(folder)
    options = account.reading | {key: value for key, value in asdict(reading).items() if value is not None}
    market = read_market(data, ReadOptions(**options))
    decision = account.update(market, correct=correct, replay=replay, **options)
    if not decision.new_periods:
        logging.getLogger("driftwise").info("%s has no new rows.", data)
    _print(decision, json)


@command.command(sort_key=3)
def show(folder: Folder, *, journal: bool = False, json: Json = False) -> None:
    """Print the latest target weights, and check the whole account for damage.

    Parameters
    ----------
    journal
        Also list every decision so far.
    """
    account = dw.LiveAccount(folder)
    decision = account.show()
    if not journal:
        return _print(decision, json)
    entries = account.journal()
    entries = entries.astype(object).where(entries.notna(), None).assign(close=entries["close"].map(_close))
    _print(decision, json, journal=entries.to_dict("records"))
    if not json:
        shown = entries[["time", "action", "close", "source", "new_periods", "changes"]]
        rows = [["" if cell is None else cell for cell in row] for row in shown.to_numpy()]
        print_table([name.replace("_", " ") for name in shown.columns], rows, "Journal", text=4)


@command.command(sort_key=4)
def orders(
    folder: Folder,
    holdings: Path | None = None,
    *,
    cash: float | None = None,
    prices: Path | None = None,
    fractional: bool = False,
    min_order: float = 0.0,
    decimal: Decimal | None = None,
    out: Path | None = None,
    json: Json = False,
) -> None:
    """List the orders that take your actual holdings to the target, sells first.

    Parameters
    ----------
    holdings
        A file with the columns asset, shares and, optionally, price.
    cash
        The money at hand, unless the holdings have a row named CASH.
    prices
        A file with the columns asset and price. An asset without one here or in the holdings takes its last close.
    fractional
        Trade millionths of a share, rather than whole shares.
    min_order
        The least value worth an order.
    decimal
        The decimal mark in numbers such as 1,234.
    out
        Also write the orders to this CSV file.
    """
    from driftwise.writing import check_table_path, write_table

    if out:
        check_outputs([holdings, prices], [check_table_path(out)])
    planned = dw.LiveAccount(folder).orders(
        holdings, cash=cash, prices=prices, fractional=fractional, min_order=min_order, decimal=decimal
    )
    if out:
        write_table(planned.table, out, index=False)
    close, table = _close(planned.close), planned.table
    if json:
        listed = table.to_dict("records")
        return print_json(
            {"close": close, "weights": planned.weights.to_dict(), "orders": listed, "cash": planned.cash}
        )
    rows = [
        (asset, side, f"{shares:,.15g}", f"{price:,.8g}", *(f"{money:,.2f}" for money in amounts))
        for asset, side, shares, price, *amounts in table.to_numpy()
    ]
    title = f"{len(rows)} order(s) after the close {close}, leaving {planned.cash:,.2f} in cash"
    print_table(list(table.columns), rows, title, text=2)


def _close(label: Any) -> int | str:
    from driftwise.markets.calendar import date_text

    return label if isinstance(label, int) else date_text(label)


def _print(decision: "Decision", json: bool, **more: Any) -> None:
    close, weights = _close(decision.close), decision.weights.to_dict()
    if json:
        changes = [each | {"close": _close(each["close"])} for each in decision.changes.to_dict("records")]
        return print_json(vars(decision) | {"close": close, "weights": weights, "changes": changes} | more)
    print(
        f"{decision.strategy}: {decision.periods} periods ({decision.new_periods} new), wealth {decision.wealth:.6g}"
    )
    for word, assets in ("Joined", decision.joined), ("Left", decision.left):
        if assets:
            print(f"{word}: {', '.join(assets)}")
    rows = [
        (asset, f"{weight:.2%}")
        for asset, weight in sorted(weights.items(), key=lambda pair: -pair[1])
        if weight
    ]
    if (uninvested := 1 - sum(weights.values())) > 1e-9:
        rows.append(("(uninvested)", f"{uninvested:.2%}"))
    print_table(["asset", "weight"], rows, f"Target weights after the close {close}")
