from collections.abc import Sequence

import numpy as np

from driftwise.arrays import Floats
from driftwise.engine.strategy import Hindsight
from driftwise.strategies.crp import CRP


class Best(Hindsight):
    """The single asset that grew most."""

    def fit(self, relatives: Floats, assets: Sequence[str]) -> CRP:
        with np.errstate(divide="ignore"):
            return CRP(weights={assets[np.log(relatives).sum(axis=0).argmax()]: 1.0})
