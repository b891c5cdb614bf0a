import math

import numpy as np

from driftwise.parameters import parameter
from driftwise.strategies.parts.patterns import CORRELATED, Experts, PatternMatching


class CORNK(PatternMatching):
    """CORN with an expert for each window length and threshold, of which the richest are averaged."""

    name = "corn-k"

    rho: float = parameter(0.0, "The lowest threshold. The others rise evenly towards 1.", low=-1, high=1)
    levels: int = parameter(10, "Thresholds for each window.", low=1, high=1000)
    top: float = parameter(0.1, "The share of the experts that is averaged.", above=0, high=1)

    def experts(self) -> Experts:
        richest = math.ceil(self.top * self.window * self.levels * (1 - 1e-12))  # 0.1 × 30 is not quite 3
        thresholds = np.linspace(self.rho, 1, self.levels, endpoint=False)
        return Experts(CORRELATED, thresholds[::-1].copy(), richest=richest)
