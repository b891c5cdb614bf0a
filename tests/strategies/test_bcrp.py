import numpy as np
import pytest

import driftwise as dw

REFERENCE = {  # the OLPS toolbox, in Octave
    "djia": 1.2399284384,
    "msci": 1.50569288799,
    "nyse-n": 120.320909939,
    "nyse-o": 250.597074923,
    "sp500": 4.06862732051,
    "tse": 6.77998807338,
}


def fitted(relatives):
    assets = [f"A{column}" for column in range(len(relatives[0]))]
    weights = dict(dw.BCRP().fit(np.array(relatives), assets).weights)
    return np.array([weights.get(asset, 0.0) for asset in assets])


@pytest.mark.parametrize(("dataset", "wealth"), REFERENCE.items())
def test_reference_wealth(dataset, wealth):
    assert dw.backtest("bcrp", dataset).wealth == pytest.approx(wealth, rel=1e-6)


def test_harvests_the_swings_of_an_asset_that_goes_nowhere():
    result = dw.backtest("bcrp", np.tile([[1.0, 2.0], [1.0, 0.5]], (10, 1)), kind="relatives")
    assert result.wealth == pytest.approx(1.125**10)


def test_an_asset_that_ends_worthless_can_still_deserve_a_share():
    # The derivative of 3 log(1 + b) + log(1 − b) is 0 at one half.
    assert fitted([[1.0, 2.0]] * 3 + [[1.0, 0.0]]) == pytest.approx([0.5, 0.5])


def test_a_period_that_ruins_every_asset_favours_none():
    assert fitted([[1.0, 1.1], [0.0, 0.0]]).tolist() == [0.0, 1.0]
    assert fitted([[0.0, 0.0]]).tolist() == [0.5, 0.5]


def test_identical_assets_share_equally():
    assert fitted([[2.0, 1.0, 2.0], [0.5, 1.0, 0.5]]) == pytest.approx([0.25, 0.5, 0.25])


def test_is_optimal_among_thousands_of_assets():
    relatives = np.exp(np.random.default_rng(0).normal(0, 0.1, (400, 3000)))
    weights = fitted(relatives)
    assert (weights > 0).sum() > 1
    assert (relatives / (relatives @ weights)[:, None]).mean(axis=0).max() == pytest.approx(1, abs=1e-11)
