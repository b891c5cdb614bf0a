from collections.abc import Sequence

import numpy as np

from driftwise.arrays import Floats
from driftwise.engine.strategy import Hindsight
from driftwise.numerics.log_optimal import maximise_growth
from driftwise.strategies.crp import CRP


class BCRP(Hindsight):
    """Best constant rebalanced portfolio: the fixed weights that grew most, before fees."""

    def fit(self, relatives: Floats, assets: Sequence[str]) -> CRP:
        weights = np.empty(len(assets))
        survivable = relatives.any(axis=1)  # a period that ruins every asset favours none
        columns = np.ascontiguousarray(relatives.T.compress(survivable, axis=1), np.float64)
        maximise_growth(columns, np.array([columns.shape[1]]), weights[None])
        return CRP(weights={assets[i]: weights[i] for i in np.flatnonzero(weights).tolist()})
