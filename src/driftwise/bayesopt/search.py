"""The search of a domain for the point that a score rates highest."""

from collections.abc import Callable

import numpy as np

from driftwise.arrays import Floats
from driftwise.bayesopt.spaces import Space
from driftwise.domains import Box, Simplex

Domain = Box | Simplex | Space

SAMPLES = 128  # over the whole domain
ZOOMS = (0.1, 0.03, 0.01)  # how far each later round strays from the best candidates so far
NEIGHBOURS = 16  # of each of those, in each round
CENTRES = 3
SCORE_DECIMALS = 7  # so that ties go the same way on every machine


def search(
    domain: Domain,
    rate: Callable[[Floats], tuple[Floats, Floats]],
    starts: Floats,
    random: np.random.Generator,
) -> tuple[Floats, Floats]:
    """The unit points with the best score and with the best mean, which `rate` gives for rows of points."""
    units = np.vstack([starts, domain.sample(random, SAMPLES)])
    for zoom in ZOOMS:
        score, mean = np.round(rate(units), SCORE_DECIMALS)
        centres = units[[*np.argsort(-score, kind="stable")[:CENTRES], mean.argmax()]]
        near = np.repeat(centres, NEIGHBOURS, axis=0)
        # A few coordinates leap, since a short step changes no choice and no small whole number.
        leaps = random.random(near.shape) < 0.25 / domain.dimensions
        near += random.normal(0, zoom, near.shape) * np.where(leaps, 1 / zoom, 1)
        units = np.vstack([centres, domain.nearest(near)])
    score, mean = np.round(rate(units), SCORE_DECIMALS)
    return units[score.argmax()], units[mean.argmax()]
