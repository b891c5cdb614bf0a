"""Holdings as brokers export them."""

from pathlib import Path

import pytest

import driftwise as dw

EXPORTS = Path(__file__).parent / "fixtures" / "holdings"
HALVED = [["ZORB", "sell", 20], ["QUIL", "buy", 10]]


@pytest.fixture
def account(folder):
    return dw.LiveAccount.init(folder, "crp", EXPORTS / "account-prices.csv")


def listed(account, text, **options):
    file = account.folder / "holdings.csv"
    file.write_text(text, encoding="utf-8")
    return (
        account.orders(file, as_of="2024-05-15", **options)
        .table[["asset", "side", "shares"]]
        .to_numpy()
        .tolist()
    )


@pytest.mark.parametrize("file", sorted(EXPORTS.glob("hold-*")), ids=lambda file: file.stem)
def test_an_export_is_read_as_it_is(file, account, cli):
    cash = [] if file.stem[5:] in ("schwab", "fidelity", "degiro") else ["--cash", 1000]
    done = cli("live", "orders", account.folder, file, *cash, "--as-of", "2024-05-15", "--json")
    if "currencies" in file.stem:
        assert (done.status, done.out) == (2, "")
        assert "two currencies" in done.err
    else:
        assert [[each["asset"], each["side"], each["shares"]] for each in done.json()["orders"]] == HALVED


@pytest.mark.parametrize(
    "text",
    [
        "asset,shares\nZORB,60\nQUIL,10\nzorb,40\nCash,1000\n",
        "Kind,Symbol,Quantity\nSummary,ZORB,100\nLot,ZORB,50\nLot,ZORB,50\nSummary,QUIL,10\n,Cash,1000\n",
        "Account 1\nSymbol,Qty\nZORB,100\n\nAccount 2\nSymbol,Qty\nQUIL,10\nCash,1000\n",
        "Name,Symbol,Shares,Price\nA Money Market Fund,MMXX,1000,1\nZorb,ZORB,100,50\nQuil,QUIL,10,200\n",
    ],
)
def test_lots_and_accounts_add_up(text, account):
    assert listed(account, text) == HALVED


def test_names_and_columns_are_told_once(account):
    text = "Papier;Bestand;Kurs\nZORB;100;50,00\nQL;10;200,00\nGOLD;3;1.900,50\nGiro;1.000,00;\n"
    with pytest.raises(dw.InputError, match="--columns shares=NAME"):
        listed(account, text)
    with pytest.raises(dw.OrdersHeld) as held:
        listed(account, text, columns="shares=Bestand")
    assert [question.asset for question in held.value.questions] == ["QL", "GOLD", "Giro"]
    account.answer(["QL=rename:QUIL", "GOLD=ignore", "Giro=cash"])
    assert listed(dw.LiveAccount(account.folder), text) == HALVED


def test_every_problem_is_listed_at_once(account):
    with pytest.raises(dw.InputError) as error:
        listed(account, "asset,shares\nZORB,ten\nQUIL,1,000\nZRB,5\n")
    for problem in ("row 2: 'ten'", "row 3: a cell lies past", "row 4: Unknown asset 'ZRB'"):
        assert problem in str(error.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Trade Date,Symbol,Shares\n2024-05-14,ZORB,20\n", "lists trades"),
        ("Symbol,Shares\nZORB,20\n\nTicker,Quantity\nQUIL,3\n", "several tables"),
        ("Symbol,Shares,Price\nZORB,100,$50\nQUIL,10,€200\n", "two currencies"),
    ],
)
def test_a_doubtful_file_is_refused(text, message, account):
    with pytest.raises(dw.InputError, match=message):
        listed(account, text, cash=1000)
