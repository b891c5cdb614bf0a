import numpy as np

from driftwise.parameters import parameter
from driftwise.strategies.parts.patterns import CORRELATED, Experts, PatternMatching


class CORN(PatternMatching):
    """Correlation-driven pattern matching: bet on what followed the past windows correlated with the latest.

    Li, Hoi and Gopalkrishnan, "CORN: correlation-driven nonparametric learning approach for portfolio selection"
    (2011).
    """

    window: int = parameter(5, "The periods that are compared.", low=1, high=1000)
    rho: float = parameter(0.1, "The lowest correlation between similar windows.", low=-1, high=1)

    def experts(self) -> Experts:
        return Experts(CORRELATED, np.array([self.rho]), shortest=self.window)
