import numpy as np

from driftwise.parameters import parameter
from driftwise.strategies.parts.patterns import WITHIN_DISTANCE, Experts, PatternMatching


class BK(PatternMatching):
    """Kernel pattern matching: bet on what followed the past windows within a distance of the latest.

    Györfi, Lugosi and Udina, "Nonparametric kernel-based sequential investment strategies" (2006).
    """

    levels: int = parameter(
        10, "Experts for each window. Level l has the radius divided by l.", low=1, high=1000
    )
    radius: float = parameter(
        1.0, "The largest Euclidean distance between similar windows.", above=0, high=1e100
    )

    def experts(self) -> Experts:
        return Experts(
            WITHIN_DISTANCE, (self.radius / np.arange(self.levels, 0, -1)) ** 2, whole_history=True
        )
