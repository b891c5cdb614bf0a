"""The poster's table, and paired tests that do not take events of the same days for independent."""

import math

import numpy as np
import pandas as pd
from scipy.special import stdtr

from driftwise.arrays import Floats, Ints
from driftwise.forecasting.timing import day_numbers

_LEAST_CLUSTERS = 5


def summarise(losses: pd.DataFrame) -> pd.DataFrame:
    """For each column, its mean and plain standard error, and its median and median absolute deviation."""
    median = losses.median()
    table = {
        "mean": losses.mean(),
        "se": losses.sem(),
        "median": median,
        "mad": (losses - median).abs().median(),
    }
    return pd.DataFrame(table).rename_axis("method")


def date_clusters(closes: pd.Index, bars: Ints, horizon: int) -> Ints:
    """Group events by runs of whole dates as long as the horizon, since their test bars overlap."""
    days = day_numbers(closes)
    return days[bars] // math.ceil(horizon * int(days[-1] + 1) / len(days))


def clustered_test(differences: Floats, clusters: Ints) -> tuple[float, float]:
    """The cluster-robust standard error of the mean, and the two-sided p of a t-test that it is zero."""
    _, members, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    if len(sizes) < _LEAST_CLUSTERS:
        return math.nan, math.nan
    mean, count = differences.mean(), len(differences)
    # The jackknife over clusters: the usual formula is too small when one crash holds many of the events.
    shifts = np.bincount(members, differences - mean) / (count - sizes)
    error = math.sqrt((len(sizes) - 1) / len(sizes) * (shifts @ shifts))
    if not error:
        return 0.0, float(mean == 0)
    return error, float(2 * stdtr(len(sizes) - 1, -abs(mean) / error))


def paired_tests(losses: pd.DataFrame, clusters: Ints, references: list[str]) -> pd.DataFrame:
    """Each method's mean loss less a reference's. `p_holm` allows for all the tests against that reference."""
    families = []
    for reference in references:
        differences = losses.drop(columns=reference).sub(losses[reference], axis=0)
        rows = [
            (reference, method, values.mean(), *clustered_test(values.to_numpy(), clusters))
            for method, values in differences.items()
        ]
        family = pd.DataFrame(rows, columns=["against", "method", "difference", "se", "p"])
        ranked = family["p"].sort_values()
        family["p_holm"] = (ranked * np.arange(len(ranked), 0, -1)).cummax().clip(upper=1)
        families.append(family)
    return pd.concat(families).set_index(["against", "method"])
