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
        survivable = np.flatnonzero(relatives.any(axis=1))  # a period that ruins every asset favours none
        table = np.require(relatives, np.float64, ["C", "W"])
        maximise_growth(table, survivable, np.array([len(survivable)]), weights[None])
        return CRP(weights={assets[i]: weights[i] for i in np.flatnonzero(weights).tolist()})
