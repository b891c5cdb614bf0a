"""`driftwise live`: daily use."""

import logging
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import App, Parameter

import driftwise as dw
from driftwise.cli.files import check_outputs
from driftwise.cli.options import DEFAULT_READING, DEFAULT_RULES, Data, Json, Reading, Report, Spec, Trading
from driftwise.cli.output import print_json, print_table, print_text
from driftwise.cli.reports import check_report, save_report
from driftwise.errors import InputError
from driftwise.live.options import ExportOptions, OrderOptions, RevisionOptions
from driftwise.report.accounts import about_entry, real_return

if TYPE_CHECKING:
    from driftwise.live.results import Decision, Orders

command = App(help="Keep a strategy running from day to day: saved state, orders, and your real money.")

Folder = Annotated[Path, Parameter(help="The folder that holds the account.")]
Own = Annotated[
    str | None,
    Parameter(name=["--strategy", "-s"], help="A strategy of your own, as for init: no code is stored."),
]
Flags = Parameter(name="*")
NO_REVISION, DEFAULT_ORDERS, DEFAULT_EXPORT = RevisionOptions(), OrderOptions(), ExportOptions()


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
    """Learn from history, save the state, and print the model's weights."""
    account = dw.LiveAccount.init(folder, strategy, data, **rules.changed(), **reading.changed())
    decision = account.decision
    if decision.questions:
        raise dw.OrdersHeld(decision.questions, folder)
    _print(replace(decision, new_periods=decision.periods), json)


@command.command(sort_key=2)
def update(
    folder: Folder,
    data: Data,
    *,
    revision: Annotated[RevisionOptions, Flags] = NO_REVISION,
    strategy: Own = None,
    reading: Reading = DEFAULT_READING,
    json: Json = False,
) -> None:
    """Take a file's new and corrected rows, and print the model's weights.

    The file must include the account's last close. Reading options are remembered.
    """
    decision = dw.LiveAccount(folder, strategy).update(data, **revision.changed(), **reading.changed())
    if not decision.new_periods:
        logging.getLogger("driftwise").info("%s has no new rows.", data)
    _print(decision, json)


@command.command(sort_key=3)
def answer(folder: Folder, answers: list[str], /, *, strategy: Own = None, json: Json = False) -> None:
    """Answer the questions that hold the orders, and take the download that waited.

    Parameters
    ----------
    answers
        Each is ASSET=ANSWER: real, bad, the true price, split:NEW:OLD, rename:NAME, add, ignore or cash.
    """
    _print(dw.LiveAccount(folder, strategy).answer(answers), json)


@command.command(sort_key=4)
def orders(
    folder: Folder,
    holdings: Path | None = None,
    *,
    options: Annotated[OrderOptions, Flags] = DEFAULT_ORDERS,
    strategy: Own = None,
    out: Path | None = None,
    json: Json = False,
) -> None:
    """List the orders that take your holdings to the target, sells first.

    Parameters
    ----------
    holdings
        Your broker's export, or a file of asset and shares. The default is the recorded positions.
    out
        Also write the orders to this CSV file.
    """
    from driftwise.writing import check_table_path, write_table

    if out:
        check_outputs([holdings, options.prices], [check_table_path(out)])
    planned = dw.LiveAccount(folder, strategy).orders(holdings, **options.changed())
    if out:
        write_table(planned.table, out, index=False)
    if not json:
        return _print_orders(planned)
    series = {"weights": planned.weights.to_dict(), "present": planned.present.to_dict()}
    document = (
        vars(planned) | series | {"close": _close(planned.close), "orders": planned.table.to_dict("records")}
    )
    print_json({key: value for key, value in document.items() if key != "table"})


@command.command(sort_key=5)
def fill(
    folder: Folder,
    fills: Path | None = None,
    *,
    none: bool = False,
    options: Annotated[ExportOptions, Flags] = DEFAULT_EXPORT,
    json: Json = False,
) -> None:
    """Record trades that were made, so that the account keeps your positions.

    Parameters
    ----------
    fills
        A file with asset, shares and price, and perhaps side, fee and date. The default is the latest orders.
    none
        Record that none of the latest orders was filled.
    """
    if none and fills:
        raise InputError("Give a file of fills or --none, not both.")
    table = dw.LiveAccount(folder).fill([] if none else fills, **options.changed())
    if json:
        return print_json({"fills": table.to_dict("records")})
    print(f"Recorded {len(table)} fill(s).")


@command.command(sort_key=6)
def deposit(folder: Folder, amount: float, *, income: bool = False, json: Json = False) -> None:
    """Record money paid in, which the next orders invest.

    Parameters
    ----------
    income
        It is a dividend or interest, and counts as a return.
    """
    dw.LiveAccount(folder).deposit(amount, income=income)
    _print_money(amount, json)


@command.command(sort_key=7)
def withdraw(folder: Folder, amount: float, *, charge: bool = False, json: Json = False) -> None:
    """Record money taken out, which the next orders raise.

    Parameters
    ----------
    charge
        It is a fee or interest, and counts as a loss.
    """
    dw.LiveAccount(folder).withdraw(amount, charge=charge)
    _print_money(-amount, json)


@command.command(sort_key=8)
def show(folder: Folder, *, journal: bool = False, report: Report = None, json: Json = False) -> None:
    """Print the model's weights, your real return and any open questions, and check the account for damage.

    Parameters
    ----------
    journal
        Also list all that has happened.
    """
    check_report(report, [])
    account = dw.LiveAccount(folder)
    decision, real = account.show(), account.performance()
    more: dict[str, Any] = {"performance": None}
    if real:
        more["performance"] = vars(real) | {"shares": real.shares.to_dict(), "returns": real.returns}
        del more["performance"]["paths"]
    if journal:
        entries = account.journal()
        entries = (
            entries.astype(object).where(entries.notna(), None).assign(close=entries["close"].map(_close))
        )
        more["journal"] = entries.to_dict("records")
    _print(decision, json, **more)
    if real and not json:
        print_text(real_return(real))
        rows = [(asset, f"{count:,.15g}") for asset, count in real.shares.items()]
        print_table(["asset", "shares"], [*rows, ("(cash)", f"{real.cash:,.2f}")])
    if journal and not json:
        listed = [
            (each["time"], each["action"], each["close"], about_entry(each)) for each in more["journal"]
        ]
        print_table(["time", "action", "close", "details"], listed, "Journal", text=4)
    save_report(account, report)


def _close(label: Any) -> int | str:
    from driftwise.markets.calendar import date_text

    return label if isinstance(label, int) else date_text(label)


def _print_money(amount: float, json: bool) -> None:
    if json:
        return print_json({"amount": amount})
    print(f"Recorded {amount:+,.2f}.")


def _print_orders(planned: "Orders") -> None:
    table = planned.table
    print_text(
        f"{len(table)} order(s) after the close {_close(planned.close)}, for an account worth {planned.value:,.2f}. "
        + planned.reason
    )
    rows = [
        (asset, side, f"{shares:,.15g}", f"{price:,.8g}", *(f"{money:,.2f}" for money in amounts))
        for asset, side, shares, price, *amounts in table.loc[:, :"cash"].to_numpy()
    ]
    if rows:
        title = f"To fill {planned.when}, leaving {planned.cash:,.2f} in cash"
        print_table(list(table.loc[:, :"cash"].columns), rows, title, text=2)
    pairs = zip(planned.present.items(), planned.weights, strict=True)
    weights = [(asset, f"{now:.2%}", f"{target:.2%}") for (asset, now), target in pairs if now or target]
    print_table(["asset", "present", "target"], weights)


def _print(decision: "Decision", json: bool, **more: Any) -> None:
    close, since, weights = _close(decision.close), _close(decision.since), decision.weights.to_dict()
    if json:
        changes = [each._asdict() | {"close": _close(each.close)} for each in decision.corrections]
        plain = {"close": close, "since": since, "weights": weights, "changes": changes}
        document = {key: value for key, value in vars(decision).items() if key != "corrections"}
        return print_json(document | plain | {"questions": list(map(asdict, decision.questions))} | more)
    print(
        f"{decision.strategy}: {decision.periods} periods ({decision.new_periods} new), "
        f"wealth {decision.wealth:.6g} since {since}"
    )
    for word, assets in ("Joined", decision.joined), ("Left", decision.left):
        if assets:
            print(f"{word}: {', '.join(assets)}")
    rows = [
        (asset, f"{weight:.2%}")
        for asset, weight in sorted(weights.items(), key=lambda pair: -pair[1])
        if weight
    ]
    if abs(uninvested := 1 - sum(weights.values())) > 1e-9:
        rows.append(("(uninvested)" if uninvested > 0 else "(borrowed)", f"{uninvested:.2%}"))
    print_table(["asset", "weight"], rows, f"The model's weights after the close {close}")
    if decision.questions:
        print(dw.OrdersHeld(decision.questions))
