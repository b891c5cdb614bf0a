import numpy as np

from driftwise.parameters import parameter
from driftwise.strategies.parts.patterns import NEAREST, Experts, PatternMatching


class BNN(PatternMatching):
    """Nearest-neighbour pattern matching: bet on what followed the past windows nearest to the latest.

    Györfi, Udina and Walk, "Nonparametric nearest neighbor based empirical portfolio selection strategies" (2008).
    """

    levels: int = parameter(10, "Experts for each window, taking 2% to 52% of the history.", low=1, high=1000)

    def experts(self) -> Experts:
        shares = 0.02 + 0.5 * np.arange(self.levels) / max(self.levels - 1, 1)
        return Experts(NEAREST, shares, whole_history=True)
