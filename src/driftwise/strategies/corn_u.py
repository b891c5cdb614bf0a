import numpy as np

from driftwise.parameters import parameter
from driftwise.strategies.parts.patterns import CORRELATED, Experts, PatternMatching


class CORNU(PatternMatching):
    """CORN with an expert for each window length, averaged by wealth."""

    name = "corn-u"

    rho: float = parameter(0.1, "The lowest correlation between similar windows.", low=-1, high=1)

    def experts(self) -> Experts:
        return Experts(CORRELATED, np.array([self.rho]))
