import numpy as np
import pandas as pd
import pytest

import driftwise as dw
from driftwise.numerics.log_optimal import maximise_growth
from driftwise.numerics.simplex import uniform
from driftwise.strategies.parts.windows import order_by_rank

DATASETS = ("djia", "msci", "sp500", "tse")
REFERENCE = {  # from an independent implementation with an exact solver
    "bk": (0.689040219659, 2.58888804497, 2.24146184755, 1.61896956196),
    "bnn": (0.905173198821, 13.3905363604, 3.0254823969, 2.24918649677),
    "corn": (0.790461796569, 10.8108835889, 5.45881447913, 10.3462514936),
    "corn-k": (0.778373606333, 80.2694312558, 8.68130479354, 1.63802633975),
    "corn-u": (0.834578487536, 26.2188185888, 6.43514968051, 3.66589872568),
}


@pytest.mark.parametrize("dataset", DATASETS)
@pytest.mark.parametrize("spec", REFERENCE)
def test_reference_wealth(spec, dataset):
    assert dw.backtest(spec, dataset).wealth == pytest.approx(
        REFERENCE[spec][DATASETS.index(dataset)], rel=1e-7
    )


# The definitions, with nothing carried from one period to the next. Each returns the rows that an expert selects.


def pairs(past, window):
    latest = past[-window:].ravel()
    return [(row, past[row - window : row].ravel(), latest) for row in range(window, len(past))]


def within(window, radius):
    return window, lambda past: [row for row, a, b in pairs(past, window) if np.linalg.norm(a - b) <= radius]


def nearest(window, share):
    def select(past):
        distances = [np.inf] * window + [np.linalg.norm(a - b) for _, a, b in pairs(past, window)]
        return np.argsort(distances, kind="stable")[: int(share * len(past))]

    return window, select


def correlated(window, rho):
    return window, lambda past: [
        row for row, a, b in pairs(past, window) if np.ptp(a) and np.ptp(b) and np.corrcoef(a, b)[0, 1] >= rho
    ]


WHOLE_HISTORY = 0, lambda past: range(len(past))


def play(expert, past):
    window, select = expert
    portfolio = uniform(past.shape[1])
    if len(past) > window + 1 and len(rows := np.array(select(past))):
        maximise_growth(past, rows, np.array([len(rows)]), portfolio[None])
    return portfolio


def by_definition(experts, relatives, richest):
    wealths, played = np.ones(len(experts)), []
    for period, moves in enumerate(relatives):
        portfolios = np.array([play(expert, relatives[:period]) for expert in experts])
        shares = wealths * (wealths >= np.sort(wealths)[-richest])
        played.append(shares @ portfolios / shares.sum())
        wealths *= portfolios @ moves
    return np.array(played)


def random_market(periods=50, assets=4):
    return np.exp(np.random.default_rng(0).normal(0, 0.1, (periods, assets)))


def run(spec, relatives):
    return dw.backtest(spec, relatives, kind="relatives")


DEFINITIONS = {
    "bk:window=3,levels=4,radius=0.8": (
        [WHOLE_HISTORY, *(within(k, 0.8 / level) for k in (1, 2, 3) for level in (1, 2, 3, 4))],
        0,
    ),
    "bnn:window=12,levels=2": (
        [WHOLE_HISTORY, *(nearest(k, p) for k in range(1, 13) for p in (0.02, 0.52))],
        0,
    ),
    "bnn:window=1,levels=1": ([WHOLE_HISTORY, nearest(1, 0.02)], 0),
    "corn:window=3,rho=-0.2": ([correlated(3, -0.2)], 0),
    "corn-u:window=2,rho=0.3": ([correlated(k, 0.3) for k in (1, 2)], 0),
    "corn-k:window=2,levels=4,rho=0.2,top=0.3": (
        [correlated(k, rho) for k in (1, 2) for rho in (0.2, 0.4, 0.6, 0.8)],
        3,
    ),
}


@pytest.mark.parametrize("market", ["ordinary", "flat and uniform periods", "twins"])
@pytest.mark.parametrize("spec", DEFINITIONS)
def test_other_parameters_follow_the_definitions(spec, market):
    relatives = random_market()
    if market == "twins":
        relatives[:, 3] = relatives[:, 0]
    elif market != "ordinary":
        relatives[[9, 20, 21, 22, 23, 40]], relatives[[15, 30, 31]] = 1.0, 1.01
    experts, richest = DEFINITIONS[spec]
    assert run(spec, relatives).weights.to_numpy() == pytest.approx(
        by_definition(experts, relatives, richest), abs=1e-7
    )


@pytest.mark.parametrize("spec", [*REFERENCE, "corn:rho=1"])
def test_learns_a_rotation(spec):
    relatives = np.tile(0.95 + 0.15 * np.eye(3), (60, 1))
    held = run(spec, relatives).weights.to_numpy()
    assert (held * relatives).sum(axis=1)[-10:] == pytest.approx(1.1, abs=2e-3)


def test_the_lowest_scores_come_first_and_earlier_rows_win_ties():
    random = np.random.default_rng(0)
    for _ in range(300):
        values = random.lognormal(0, random.choice([1e-9, 0.1, 30]), random.integers(1, 40))
        scores, ranks = random.choice([*values, 0, np.inf], 60), np.sort(random.integers(0, 61, 5))
        rows = np.empty(60, np.int64)
        order_by_rank(scores, ranks, rows, rows.copy())
        for rank in ranks:
            assert set(rows[:rank]) == set(np.argsort(scores, kind="stable")[:rank])


@pytest.mark.parametrize("spec", ["bk:window=3,radius=0.8", "bnn:window=3", "corn-u:window=3"])
def test_a_newcomer_gets_an_average_past_and_a_leaver_is_forgotten(spec):
    relatives = random_market(60, 5)
    prices = pd.DataFrame(np.vstack([np.ones(5), relatives.cumprod(axis=0)]), columns=list("ABCDE"))
    prices.iloc[:57, 4] = prices.iloc[20:, 0] = np.nan
    relatives[:57, 4] = relatives[:57, 1:4].mean(axis=1)
    changing = dw.backtest(spec, prices).trader.state.expert_weights
    assert changing == pytest.approx(run(spec, relatives[:, 1:]).trader.state.expert_weights, abs=1e-7)


def test_a_step_without_room_is_refused():
    class Cramped(dw.CORN):
        def reserve(self, state, periods):
            return state

    with pytest.raises(IndexError, match="reserve"):
        dw.backtest(Cramped(), "djia")
