"""Targets, opens, impact, shorts, limits and benchmarks, in cases that can be worked out on paper."""

import math

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from scipy.optimize import minimize

import driftwise as dw

_ = np.nan


def table(**columns):
    frame = pd.DataFrame(columns, dtype=float)
    return frame.set_axis(pd.bdate_range("2021-01-04", periods=len(frame)))


def bars(closes, **fields):
    market = dw.load(closes)
    values = {name: np.broadcast_to(each, closes.shape).astype(float) for name, each in fields.items()}
    return dw.Market(
        market.moves, market.closes, market.assets, quoted_prices=closes.to_numpy(), field_values=values
    )


LONG_SHORT = dw.Targets(table(A=[1.5], B=[-0.5]))
FLAT = table(A=[100, 100], B=100, C=100, D=100)


def test_fixed_weights_leave_the_rest_in_cash():
    market = table(A=[100, 200], B=100)
    assert dw.backtest("crp:weights=A:0.3+B:0.3", market, cash=True).wealth == approx(1.3)
    assert dw.backtest("crp:weights=A:3+B:3", market, cash=True).wealth == approx(1.5)
    assert dw.backtest(dw.Targets(table(A=[0.3], B=[0.3])), market).wealth == approx(1.3)


@pytest.mark.parametrize("cash", [False, True])
def test_what_a_limit_cuts_buys_nothing_unwanted(cash):
    result = dw.backtest("crp:weights=A:0.6+B:0.4", FLAT.assign(A=[100, 200]), max_weight=0.3, cash=cash)
    assert result.wealth == approx(1.3)
    assert result.weights.iloc[0].tolist() == approx([0.3, 0.3, 0, 0, 0.4][: 4 + cash])
    assert result.summary()["in_cash"] == approx(0.4)


def test_the_old_holdings_earn_the_night():
    market = bars(table(A=[100, 121, 121]), open=[[90], [110], [140]])
    assert dw.backtest("crp", market, fill="open", end="2021-01-05").wealth == approx(1.1)
    assert dw.backtest(dw.Targets(table(A=[1, 0])), market, fill="open").wealth == approx(140 / 110)


@pytest.mark.parametrize("before", [100, _])
@pytest.mark.parametrize(("targets", "wealth"), [([0, 0, 0.5], 0.5), ([1, 1, 0], 0.4)])
def test_the_open_does_not_know_that_the_close_will_be_zero(tmp_path, before, targets, wealth):
    closes = table(A=[100, 100, before, 0], B=100)
    for asset, opens in {"A": [100, 100, before, 40], "B": 100}.items():
        file = pd.DataFrame({"Open": opens, "Close": closes[asset], "Adj Close": closes[asset] / 2})
        file.rename_axis("Date").to_csv(tmp_path / f"{asset}.csv")
    assert dw.backtest(dw.Targets(table(A=targets)), dw.load(tmp_path), fill="open").wealth == approx(wealth)


def test_a_short_gains_from_a_fall():
    assert dw.backtest(LONG_SHORT, table(A=[100, 110], B=[100, 80]), short=True).wealth == approx(1.25)


@pytest.mark.parametrize("price", [300, 350])
def test_ruin_ends_the_run_at_zero(price):
    result = dw.backtest(
        "crp:weights=A:1.5+B:-0.5", table(A=100, B=[100, price, 10, 20]), short=True, fee=1e-9
    )
    assert (result.wealth_path.tolist(), result.ruin) == ([0, 0, 0], pd.Timestamp("2021-01-05"))
    assert not result.weights.iloc[1:].any(axis=None)
    assert not result.next_weights.any()
    assert "ruined at 2021-01-05" in dw.evidence(result).verdict


def test_costs_beyond_all_wealth_are_ruin():
    market = bars(table(A=[100, 110, 100, 110], B=[100, 90, 100, 90]), volume=1)
    result = dw.backtest(dw.Targets(table(A=[1, 1, 0], B=[0, 0, 1])), market, impact=1, capital=1e12)
    assert result.wealth < 1e-3
    assert not result.wealth_path.isna().any()


@pytest.mark.parametrize(
    ("weights", "options", "wealth"),
    [
        ({"A": [1.5], "B": [-0.5]}, {"short": True}, 0.99),
        ({"A": [1.5]}, {"leverage": 2}, 0.99),
        ({"A": [1.5]}, {"leverage": 2, "interest": 0.04}, 0.97),
    ],
)
def test_borrowing_is_paid_by_the_calendar(weights, options, wealth):
    market = pd.DataFrame(100.0, pd.date_range("2021-01-04", "2022-01-04"), ["A", "B"])
    assert dw.backtest(dw.Targets(table(**weights)), market, borrow=0.02, **options).wealth == approx(
        wealth, abs=5e-4
    )


def test_impact_follows_the_square_root_law():
    closes = table(A=100 * np.cumprod([1, *[1.02, 0.98] * 15, 1]))
    market = bars(closes, volume=1e8 / closes)
    result = dw.backtest("crp", market, impact=1, start=str(closes.index[-1].date()))
    assert result.wealth == approx(1 - 0.002 * result.wealth**1.5, rel=1e-12)
    assert result.costs.iloc[0].to_dict() == approx({"fees": 0, "impact": 1 - result.wealth, "borrowing": 0})


def test_nothing_is_bought_before_its_impact_can_be_worked_out():
    result = dw.backtest("bah", bars(table(A=[100, 102, 102]), volume=1e6), impact=1)
    assert result.weights["A"].tolist() == approx([0, 1])
    assert result.wealth < 1


def test_a_rerun_at_the_capacity_ends_level_with_the_benchmark(random_bars):
    market = random_bars(1, closes=200, gaps=False)
    for fill, gains in {
        "close": market.relatives,
        "open": (market.prices / market.fields["open"])[1:],
    }.items():
        tomorrow, options = gains.set_axis(market.closes[:-1]), {"fill": fill, "fee": 0.001}
        oracle = dw.Targets(tomorrow.eq(tomorrow.max(axis=1), axis=0).astype(float))
        result = dw.backtest(oracle, market, impact=1, capital=1e3, **options)
        rerun = result.rerun(capital=result.summary()["capacity"])
        assert rerun.log_wealth == approx(rerun.benchmark.log_wealth, abs=1e-5)
        assert "at a capital of" in dw.evidence(result).verdict


def test_targets_trade_on_their_dates_alone():
    market = table(A=np.arange(100, 112), B=100)
    dates = pd.to_datetime(["2021-01-05 00:00", "2021-01-06 17:00", "2021-01-09 00:00", "2021-01-14 00:00"])
    targets = dw.Targets(pd.DataFrame({"a": [0.5, 0.5, 0.5, 0], "B": [0.5, 0.5, 0.5, _]}, dates))
    result = dw.backtest(targets, market)
    assert market.index[:-1][result.turnover.to_numpy() > 0].day.tolist() == [5, 7, 11, 14]
    assert not result.next_weights.any()
    weekly = result.rerun(rebalance="weekly")
    assert market.index[:-1][weekly.turnover.to_numpy() > 0].day.tolist() == [11, 18]


def test_targets_from_a_file_and_an_own_class_on_the_command_line(cli, tmp_path):
    table(A=[100, 110], B=[100, 80]).to_csv(tmp_path / "prices.csv")
    (tmp_path / "weights.csv").write_text("date,A,B\n2021-01-04,150%,-50%\n")
    (tmp_path / "mine.py").write_text(
        "import driftwise as dw\n"
        "class Pair(dw.Strategy):\n"
        "    size: float = 1.0\n"
        "    def init(self, assets): return dw.State(weights=[self.size, -self.size])\n"
        "    def step(self, state, period): pass\n"
    )
    specs = "-s", f"targets:file={tmp_path / 'weights.csv'}", "-s", f"{tmp_path / 'mine.py'}:Pair:size=0.5"
    answer = cli("compare", tmp_path / "prices.csv", *specs, "--short", "--json").json()
    assert [each["wealth"] for each in answer["results"]] == approx([1.25, 1.15])


def test_refit_sees_a_trailing_window_of_listed_assets():
    seen = []

    def last_winner(returns):
        seen.append((returns.index[-1].day, len(returns), list(returns)))
        return {returns.sum().idxmax(): 1.0}

    market = table(A=[1, 2, 2, 2, 2, 2, 2], B=[1, 1, 1, 1, 3, 3, 6], C=[_, _, _, 1, 1, 1, 1])
    assert dw.backtest(dw.Refit(last_winner, window=2, every=2), market).wealth == approx(2)
    assert seen == [(6, 2, ["A", "B"]), (8, 2, ["A", "B"]), (12, 2, ["A", "B", "C"])]


@pytest.mark.parametrize("rules", [{"cash": True}, {"interest": 0.03}])
@pytest.mark.parametrize("form", [lambda each: each, list, lambda each: each.reset_index(drop=True)])
def test_refit_is_not_shown_cash(rules, form):
    market = table(A=[1, 2, 1, 2, 1], B=[_, 4, 5, 4, 5])
    inverse = np.array([1 / 1.5, 1 / 0.45])  # of the distance between each one's two returns
    refit = dw.Refit(lambda returns: form(1 / returns.std()), window=2, every=1)
    weights = dw.backtest(refit, market, **rules).next_weights
    assert weights[["A", "B", "CASH"]].tolist() == approx([*inverse / inverse.sum(), 0])
    aside = dw.Refit(lambda returns: {"A": 0.25, "CASH": 0.75}, window=2)
    assert dw.backtest(aside, market, **rules).next_weights["CASH"] == approx(0.75)


def test_a_benchmark_that_needs_other_options_is_refused_as_such():
    market = table(A=[100, 110], B=[100, 80])
    for spec, rules in ("crp:weights=A:1.5+B:-0.5", {"short": True}), ("crp:weights=CASH:1", {"cash": True}):
        with pytest.raises(dw.InputError, match="benchmark obeys no option but the costs"):
            dw.backtest("crp", market, benchmark=spec, **rules).summary()
    free_cash = dw.backtest("crp", market, cash=True, fee={"A": 0.01, "CASH": 0})
    assert free_cash.benchmark.wealth == approx(0.95 / 1.01)


def test_refit_runs_a_skfolio_estimator(random_bars):
    from skfolio.optimization import InverseVolatility

    market = random_bars(0, gaps=False)
    inverse = 1 / (market.relatives.iloc[-20:] - 1).std()
    result = dw.backtest(dw.Refit(InverseVolatility(), window=20, every=13), market)
    assert result.next_weights.to_numpy() == approx((inverse / inverse.sum()).to_numpy())


@pytest.mark.parametrize("seed", range(40))
def test_limits_give_the_nearest_portfolio(seed):
    random, names = np.random.default_rng(seed), list("ABCDEFGH")
    wanted = random.dirichlet(np.ones(8) * 2) * (random.choice([1, 1, -1], 8) if seed % 2 else 1)
    least = -0.12 if seed % 2 else 0.03
    groups = dict(zip(names, "xxxyyyzz", strict=True))
    ranges = {"x": (min(wanted[:3].sum(), 0.1), 0.3), "y": (-0.05, 0.45)}
    weights = dw.backtest(
        dw.Targets(pd.DataFrame([wanted], columns=names)),
        pd.DataFrame(100.0, range(2), names),
        **{"short": seed % 2, "max_weight": 0.25, "min_weight": least, "groups": groups, "limits": ranges},
    ).weights.to_numpy()[0]
    members = np.array([[groups[name] == group for name in names] for group in ranges], float)
    lows, highs = np.array(list(ranges.values())).T
    assert weights.clip(least, 0.25) == approx(weights)
    assert np.clip(members @ weights, lows, highs) == approx(members @ weights)
    best = minimize(
        lambda x: ((x - wanted) ** 2 / abs(wanted)).sum(),
        wanted,
        bounds=[(max(least, 0), 0.25) if each > 0 else (least, 0) for each in wanted],
        constraints=[
            {"type": "eq", "fun": lambda x: x.sum() - wanted.sum()},
            {"type": "ineq", "fun": lambda x: np.r_[members @ x - lows, highs - members @ x]},
        ],
        tol=1e-12,
    )
    if best.success:  # else no portfolio with these signs has this net weight
        assert weights == approx(best.x, abs=1e-5)


def test_a_groups_least_weight_buys_what_it_must(tmp_path):
    (tmp_path / "groups.csv").write_text("Asset;Group\nC;bonds\nD;bonds\n")
    result = dw.backtest(
        "crp:weights=A:3+B:1", FLAT, groups=tmp_path / "groups.csv", limits="bonds=0.2:,A=0.5"
    )
    assert result.next_weights.tolist() == approx([0.5, 0.3, 0.1, 0.1])


def test_least_weights_do_not_break_the_leverage():
    result = dw.backtest(LONG_SHORT, FLAT, short=True, limits={"C": (0.5, None)})
    assert result.weights.iloc[0].abs().sum() <= 2 + 1e-9
    assert result.weights["C"].iloc[0] == approx(0.5)


@pytest.mark.parametrize("seed", range(6))
def test_no_option_but_costs_moves_the_benchmark(seed, random_bars):
    market, costs = random_bars(seed), {"fee": 0.002, "impact": 1.0}
    expected = dw.backtest("bah", market, **costs).wealth
    for options in (
        *(
            {"max_weight": 0.21},
            {"cash": True},
            {"interest": 0.05},
            {"band": 0.1},
            {"rebalance": 7},
            {"lag": 2},
        ),
        *({"fill": "open"}, {"short": True}, {"leverage": 0.5}, {"min_weight": 0.1}, {"risk_free": 0.03}),
    ):
        assert dw.evidence(dw.backtest("olmar", market, **costs, **options)).benchmark.wealth == expected
    assert dw.backtest("olmar", market).benchmark.wealth > expected


def test_the_risk_free_rate_adds_no_asset():
    plain, rated = (dw.backtest("crp", "djia", risk_free=rate) for rate in (0, 0.05))
    assert (rated.wealth, list(rated.weights)) == (plain.wealth, list(plain.weights))
    excess = plain.returns - (1.05 ** (1 / 252) - 1)
    assert rated.summary()["sharpe"] == approx(excess.mean() / excess.std() * math.sqrt(252))


def test_a_benchmark_is_an_asset_a_spec_or_a_series(random_bars):
    market = random_bars(2, gaps=False)
    prices = market.prices["B"]
    for benchmark, name in [
        ("B", "B"),
        ("crp:weights=B:1", "crp:weights=B:1.0"),
        (prices.rename("SPX"), "SPX"),
    ]:
        result = dw.backtest("olmar", market, benchmark=benchmark, max_weight=0.5)
        active = result.returns - prices.pct_change().dropna()
        figures, year = result.summary(), market.periods_per_year
        assert figures["tracking_error"] == approx(active.std() * math.sqrt(year))
        assert figures["information_ratio"] == approx(active.mean() / active.std() * math.sqrt(year))
        evidence = dw.evidence(result)
        assert f" {name} at {prices.iloc[-1] / prices.iloc[0]:.3g}" in evidence.verdict
        assert (
            evidence.by_fee([0.0])[name].tolist()
            == evidence.by_lag([1])[name].tolist()
            == [result.benchmark.wealth]
        )
        swept = dw.sweep("olmar", market, {"window": [3, 5]}, benchmark=benchmark, store=False)
        assert swept.winners["buy_and_hold"].tolist() == approx([result.benchmark.wealth])


@pytest.mark.parametrize(
    ("strategy", "options", "message"),
    [
        (dw.Targets(table(Z=[1])), {}, "Unknown asset in the targets 'Z'"),
        (dw.Targets(table(A=[1]).shift(400, freq="D")), {}, "are outside the market's"),
        (dw.Targets(table(A=[1]).shift(-400, freq="D")), {}, "are outside the market's"),
        (dw.Targets(pd.DataFrame({"A": [1.0]})), {}, "The prices have dates"),
        (LONG_SHORT, {}, "B has a weight of -0.5 at 2021-01-04"),
        ("targets", {}, "needs weights"),
        ("mix:of=bah+(crp:weights=A:2+B:-1)", {}, "need --short"),
        ("crp", {"impact": 1}, "impact needs prices and volumes"),
        ("crp", {"impact": 1, "volume": table(A=[5, 5])}, "none for B, C, D"),
        ("crp", {"fill": "open"}, "needs opening prices"),
        ("crp", {"min_weight": 0.3}, "min_weight cannot all hold"),
        ("crp", {"limits": "A=0.5:0.2"}, "limits of A cannot hold"),
        ("crp", {"limits": "A=-0.5:0.2"}, "needs short"),
        ("crp", {"limits": "Q=0.2"}, "Unknown asset or group in the limits 'Q'"),
        ("crp", {"limits": "x=0.5:", "groups": "A=x", "max_weight": 0.4}, "limits of x cannot hold"),
        ("crp", {"limits": "x=0.6:,B=0.6:", "groups": "A=x"}, "x, B cannot all hold"),
        ("crp", {"benchmark": "SPY"}, "for the benchmark 'SPY'"),
        ("crp", {"benchmark": table(X=[1, 2]).shift(9, freq="D")}, "Give a longer series"),
        ("missing.py:Mine", {}, "no such file"),
    ],
)
def test_what_cannot_be_run_is_refused(strategy, options, message):
    with pytest.raises(dw.InputError, match=message):
        dw.backtest(strategy, FLAT, **options)


def test_a_missing_open_is_refused():
    with pytest.raises(dw.InputError, match="A has a close but no open at 2021-01-06"):
        dw.backtest("crp", bars(table(A=[1, 2, 3]), open=[[_], [1], [_]]), fill="open")


@pytest.mark.parametrize("given", [["-s", "targets:file={}"], ["-s", "crp", "--signals", "score={}"]])
def test_no_output_replaces_a_file_that_an_option_names(cli, tmp_path, given):
    FLAT.to_csv(tmp_path / "prices.csv")
    (mine := tmp_path / "mine.csv").write_text(text := "date,A\n2021-01-04,1\n")
    run = cli(
        "backtest", tmp_path / "prices.csv", *(each.format(mine) for each in given), "--save-weights", mine
    )
    assert (run.status, "already read" in run.err, mine.read_text()) == (2, True, text)


@pytest.mark.parametrize("lag", [1, 3])
def test_a_strategy_is_shown_its_waiting_orders_as_the_limits_will_leave_them(lag):
    shown = []

    class Holder(dw.Strategy):
        from_holdings = True

        def init(self, assets):
            return dw.State(weights=np.ones(len(assets)))

        def step(self, state, period):
            shown.append(period.holdings.sum())
            state.weights = period.holdings

    result = dw.backtest(Holder(), table(A=[1] * 9, B=1), leverage=0.5, lag=lag)
    assert (shown, result.turnover.sum()) == (approx([0.5] * 8), approx(0.5))


def test_a_stock_named_cash_gets_no_remainder():
    assert dw.backtest("crp:weights=A:0.3+B:0.3", FLAT.assign(CASH=[100, 200])).wealth == approx(1)


def test_a_refit_that_wants_nothing_sells_everything():
    timing = dw.Refit(lambda returns: 1.0 * (returns.sum() > 0), window=1, every=1)
    assert dw.backtest(timing, table(A=[1, 2, 1, 8])).wealth == approx(0.5)
