"""A year with a careless vendor and a user who answers truthfully and fills every order."""

import numpy as np
import pandas as pd
import pytest

import driftwise as dw

HISTORY, DAYS, WINDOW, ASSETS = 70, 250, 22, 6


class Vendor:
    """Knows the truth, and publishes it rounded, with faults."""

    def __init__(self, random):
        self.random, size = random, (HISTORY + DAYS, ASSETS)
        days = pd.bdate_range("2021-01-01", periods=size[0] + 12)
        self.days = days.delete(random.choice(len(days), 12, replace=False))  # holidays
        self.truth = 100 * np.exp(random.normal(0, 0.015, size).cumsum(axis=0))
        self.truth[HISTORY + 100 :, 0] *= 0.65  # a real crash
        self.names = [f"S{number}" for number in range(ASSETS)]
        cells = zip(
            random.choice(range(HISTORY + 1, size[0] - 5), 34, replace=False),
            random.integers(0, ASSETS, 34),
            strict=True,
        )
        cells = [(day, asset) for day, asset in cells if (day, asset) != (HISTORY + 100, 0)]
        # Each fault has the day on which the vendor mends it, which may be never.
        delays = [0, 1, 3, 999]
        self.splits = [
            (*cell, random.choice([4, 2, 1.5, 0.1]), cell[0] + random.choice(delays)) for cell in cells[:5]
        ]
        self.ticks = [
            (*cell, random.choice([0.1, 0.6, 0, 1.6, 10]), cell[0] + random.choice(delays[1:]))
            for cell in cells[5:15]
        ]
        self.renames = dict(cells[15:17])
        self.dividends = [(*cell, 0.99, cell[0] + random.choice([0, 0, 4])) for cell in cells[17:]]
        self.traded = self.truth.copy()
        for day, asset, ratio, _ in self.splits:
            self.traded[day:, asset] /= ratio
        for day, asset, factor, _ in self.dividends:
            self.traded[day:, asset] *= factor
        self.traded = self.traded.round(4)

    def download(self, today, rows=WINDOW):
        prices = self.traded[: today + 1].copy()
        for day, asset, ratio, mended in self.splits:
            prices[:day, asset] /= ratio if mended <= today else 1
        for day, asset, factor, mended in self.dividends:
            prices[:day, asset] *= factor if mended <= today else 1
        for day, asset, factor, mended in self.ticks:
            if day <= today < mended:
                prices[day, asset] *= factor
        return pd.DataFrame(prices.round(4), self.days[: today + 1], self.names)[-rows:]

    def answer(self, question, today):
        if question.topic == "new asset":
            return next(iter(question.choices))
        asset = self.names.index(question.asset)
        if question.topic == "move":
            day = self.days.get_loc(pd.Timestamp(question.seen["closes"][0], unit="us"))
            for _, _, ratio, _ in (each for each in self.splits if each[:2] == (day, asset)):
                return f"{question.asset}=split:{ratio}"
            for *_, mended in (each for each in self.ticks if each[:2] == (day, asset)):
                ticks, self.ticks = self.ticks, []
                price, self.ticks = self.download(today).loc[self.days[day], question.asset], ticks
                return f"{question.asset}={price if mended > 999 else 'bad'}"
            assert (day, asset) == (HISTORY + 100, 0), question
            return f"{question.asset}=real"
        assert question.topic == "scale", question  # a dividend and a split in one file
        ratios = [ratio for day, at, ratio, _ in self.splits if at == asset and today - 4 < day <= today]
        return f"{question.asset}=split:{np.prod(ratios)}"


def answering(account, vendor, today, call):
    """Returns the call's result."""
    for _ in range(9):
        try:
            return call()
        except dw.OrdersHeld as held:
            try:
                account.answer([vendor.answer(question, today) for question in held.questions])
            except dw.OrdersHeld:
                continue
        except dw.InputError as error:
            if "--missing 0" not in str(error):  # a zero on a missed day, which the reader finds first
                raise
            return answering(account, vendor, today, lambda: call(missing="0"))
    pytest.fail("the answers settle nothing")


def simulate(folder, seed, spec, rules, by_fills):
    random = np.random.default_rng(seed)
    vendor = Vendor(random)
    account = dw.LiveAccount.init(folder, spec, vendor.download(HISTORY - 1, HISTORY), **rules)
    shares, cash, traded = np.zeros(ASSETS), 2e6, 0
    account.deposit(cash)
    for today in range(HISTORY, HISTORY + DAYS):
        for _, asset, ratio, _ in (each for each in vendor.splits if each[0] == today):
            shares[asset] *= ratio
        if today in vendor.renames:
            vendor.names[vendor.renames[today]] += "X"
        luck, file = random.random() if today < HISTORY + DAYS - 1 else 1, vendor.download(today)
        if luck < 0.1:  # the job does not run
            continue
        if luck < 0.2 and not any(each[0] == today for each in vendor.ticks):  # it runs before the close
            file.iloc[-1] = (file.iloc[-1] * np.exp(random.normal(0, 0.005, ASSETS))).round(4)
        answering(account, vendor, today, lambda file=file, **reading: account.update(file, **reading))
        if luck < 0.2:
            continue

        holdings = None if by_fills else dict(zip(vendor.names, shares, strict=True)) | {"CASH": cash}
        listed = answering(
            account,
            vendor,
            today,
            lambda held=holdings, day=vendor.days[today]: account.orders(held, as_of=day),
        )
        for order in listed.table.itertuples():
            asset, signed = vendor.names.index(order.asset), order.shares * (1 if order.side == "buy" else -1)
            assert order.price == pytest.approx(vendor.traded[today, asset], rel=1e-9)
            shares[asset] += signed
            cash -= signed * order.price + order.fee
            assert cash > -1e-6
            traded += 1
        assert (shares >= 0).all()
        if by_fills:
            account.fill()
        if today not in [each[0] for each in vendor.ticks]:
            values = shares * vendor.traded[today]
            np.testing.assert_allclose(
                values / (values.sum() + cash), listed.weights[vendor.names], atol=2e-3
            )

    if not by_fills:
        account.orders(dict(zip(vendor.names, shares, strict=True)), cash=cash, as_of=vendor.days[-1])
    truth = pd.DataFrame(vendor.truth, vendor.days, vendor.names)
    expected, decision = dw.backtest(spec, truth, **rules), account.show()
    np.testing.assert_allclose(decision.weights[vendor.names], expected.next_weights, atol=1e-3)
    assert decision.backtest_wealth == pytest.approx(expected.wealth, rel=1e-3)
    assert account.performance().value == pytest.approx(cash + shares @ vendor.traded[-1])
    assert account.journal().amount.fillna(0).ne(0).sum() == 1  # no trade or split passed for a deposit
    assert traded > 30


@pytest.mark.parametrize(
    ("seed", "spec", "rules", "by_fills"),
    [
        (0, "olmar", {"fee": 0.001}, True),
        (1, "crp", {"fee": 0.001, "rebalance": "monthly"}, False),
        (2, "ons", {"fee": 0.0005, "lag": 1, "max_weight": 0.4}, True),
    ],
)
def test_a_year_of_faults_gives_no_wrong_order(seed, spec, rules, by_fills, folder):
    simulate(folder, seed, spec, rules, by_fills)
