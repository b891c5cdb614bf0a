import numpy as np
import pandas as pd
import pytest
from scipy import stats

import driftwise as dw

COVARIANCE = np.array([[4, 1, 0], [1, 1, 0], [0, 0, 9]]) * 1e-4
WEIGHTS = {"A": 0.5, "B": -0.2, "C": 0.3}


@pytest.fixture(scope="module")
def prices():
    returns = np.random.default_rng(0).multivariate_normal(np.zeros(3), COVARIANCE, 3000)
    return pd.DataFrame(
        100 * (1 + returns).cumprod(axis=0), pd.bdate_range("2010", periods=3000), list("ABC")
    )


@pytest.mark.parametrize("horizon", [1, 5])
def test_normal_returns_give_the_normal_answers(prices, horizon):
    weights, quantile = np.array(list(WEIGHTS.values())), stats.norm.ppf(0.975)
    variance, risk = weights @ COVARIANCE @ weights, dw.risk(prices, WEIGHTS, horizon=horizon, level=0.975)
    assert risk.volatility == pytest.approx(np.sqrt(horizon * variance), rel=0.12)
    assert risk.value_at_risk / risk.volatility == pytest.approx(quantile, rel=0.07)
    assert risk.expected_shortfall / risk.volatility == pytest.approx(
        stats.norm.pdf(quantile) / 0.025, rel=0.1
    )
    shares = risk.assets["risk_share"].sort_index().to_numpy()
    assert shares == pytest.approx(weights * (COVARIANCE @ weights) / variance, abs=0.1)
    assert shares.sum() == pytest.approx(1)


def test_its_volatility_is_the_risk_models(prices):
    model, weights = dw.RiskModel(prices.columns), pd.Series(WEIGHTS)
    model.update(prices.iloc[:300].pct_change().iloc[1:])
    risk = dw.risk(prices.iloc[:300].assign(other=1.0), weights[::-1])
    assert risk.volatility == pytest.approx(np.sqrt(weights @ model.covariance @ weights))


def test_the_worst_periods_are_those_of_holding_and_do_not_overlap(prices):
    worst = dw.risk(prices, WEIGHTS, horizon=10, capital=1000).worst
    outcomes = prices.pct_change(10) @ pd.Series(WEIGHTS)
    assert worst["end"][0] == outcomes.idxmin()
    assert worst["money"].to_numpy() == pytest.approx(-1000 * outcomes[worst["end"]].to_numpy())
    ordered = worst.sort_values("start")
    assert (ordered["start"].to_numpy()[1:] >= ordered["end"].to_numpy()[:-1]).all()


def test_a_late_listing_does_not_thin_the_tails(prices):
    late = prices.copy()
    late.iloc[:2800, 2] = np.nan
    whole, partial = (dw.risk(each, {"A": 0.1, "C": 0.9}) for each in (prices, late))
    assert partial.value_at_risk == pytest.approx(whole.value_at_risk, rel=0.15)
    assert (partial.worst["priced"] == 1).all()


def test_long_positions_cannot_lose_more_than_their_value(prices):
    risk = dw.risk(prices**5, {"C": 0.5}, horizon=500, level=0.9999)
    assert 0.45 < risk.value_at_risk <= risk.expected_shortfall <= 0.5 + 1e-12


def test_a_holdings_file_gives_money(prices, cli, tmp_path):
    prices.iloc[:300].to_csv(tmp_path / "prices.csv")
    (tmp_path / "held.csv").write_text("asset,shares\nA,100\nC,50\n")
    money = prices.iloc[299][["A", "C"]] * [100, 50]
    wanted = dw.risk(prices.iloc[:300], money / (money.sum() + 2000), horizon=5)
    command = (
        "risk",
        tmp_path / "prices.csv",
        "--holdings",
        tmp_path / "held.csv",
        "--cash",
        2000,
        "--horizon",
        5,
    )
    document = cli(*command, "--json").json()
    assert document["value"] == pytest.approx(money.sum() + 2000)
    assert document["money"]["value_at_risk"] == pytest.approx(wanted.value_at_risk * document["value"])
    assert f"{document['money']['expected_shortfall']:,.0f}" in cli(*command).out
    assert (
        "value at risk, 95%" in cli("risk", tmp_path / "prices.csv", "--weights", "A=1", "--level", 0.95).out
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either weights or holdings"),
        ({"weights": {"Z": 1}}, "Unknown asset 'Z'"),
        ({"weights": {"A": 60, "B": 40}}, "shares of wealth"),
        ({"weights": {"A": np.nan}}, "weight of A"),
        ({"weights": [0.5, 0.5]}, "by asset"),
        ({"weights": {"A": 0, "CASH": 1}}, "but cash"),
        ({"weights": {"A": 1}, "cash": 5}, "cash with holdings"),
        ({"weights": {"A": 1}, "horizon": 60}, "needs 120 periods"),
        ({"weights": {"A": 1}, "level": 99}, "level must be"),
        ({"weights": {"B": 1}}, "no price in the last 10"),
    ],
)
def test_what_cannot_be_measured_is_refused(prices, options, message):
    short = prices.iloc[:100].copy()
    short.iloc[80:, 1] = np.nan
    with pytest.raises(dw.InputError, match=message):
        dw.risk(short, **options)
