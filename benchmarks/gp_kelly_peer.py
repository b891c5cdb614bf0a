"""cvxportfolio's side of gp_kelly.py, which runs it as: PYTHON gp_kelly_peer.py INPUTS COST_AVERSION OUTPUT."""

import pickle
import sys
from pathlib import Path
from time import perf_counter

import cvxportfolio as cvx
import pandas as pd

inputs = pd.read_csv(sys.argv[1], header=[0, 1], index_col=0, parse_dates=True)
data = cvx.UserProvidedMarketData(inputs["returns"].assign(cash=0.0), inputs["money"], cash_key="cash")


def costs():
    return cvx.TransactionCost(a=0.0005, b=1.0), cvx.HoldingCost(short_fees=1.0)


trading, holding = costs()
objective = (
    cvx.ReturnsForecast(inputs["forecast"].fillna(0.0))
    - cvx.FullCovariance()
    - float(sys.argv[2]) * trading
    - holding
)
policy = cvx.SinglePeriodOptimization(objective, [cvx.LeverageLimit(2), cvx.NoCash()])
began = perf_counter()
run = cvx.MarketSimulator(market_data=data, costs=costs()).backtest(policy, "2015-12-31", initial_value=1e7)
weights = run.w_plus.drop(columns="cash").dropna()
result = weights.to_numpy().tolist(), list(weights.index.astype(str)), (perf_counter() - began) / len(weights)
Path(sys.argv[3]).write_bytes(pickle.dumps(result))
