"""For runs that aim at lower risk: are their volatility and Sharpe ratio better than the benchmark's?"""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from driftwise.analysis import wording
from driftwise.analysis.bootstrap import Bootstrap
from driftwise.arrays import Floats
from driftwise.backtesting.metrics import ROUNDING
from driftwise.backtesting.result import Result
from driftwise.engine.strategy import nested

_LOW_RISK = ("min-variance", "risk-parity")
_SPELLS = 5  # the fewest blocks that volatility is resampled in


def has_volatility_target(result: Result) -> bool:
    return result.rules.volatility is not None


def aims_at_lower_risk(result: Result) -> bool:
    return has_volatility_target(result) or any(each.name in _LOW_RISK for each in nested(result.strategy))


@np.errstate(all="ignore")
def risk_table(results: Mapping[str, Result], benchmark: Result, bootstrap: Bootstrap | None) -> pd.DataFrame:
    """Each figure, the benchmark's, and the p-value of its being better, allowing for the other results.

    Those that aim at lower risk allow only for each other, since no other was a candidate.
    """
    table = pd.DataFrame(index=pd.Index(list(results), name="strategy"))
    theirs = benchmark.excess_returns[:, None]
    ours = np.array([result.excess_returns for result in results.values()]).reshape(-1, len(theirs)).T
    root, spread = math.sqrt(benchmark.periods_per_year), _spread(theirs, ddof=1).item()
    levels = {"volatility": np.nan_to_num(spread) * root, "sharpe": theirs.mean() / spread * root}
    gains = {
        "volatility": np.square(theirs - theirs.mean()) - np.square(ours - ours.mean(axis=0)),
        "sharpe": _sharpe_terms(ours) - _sharpe_terms(theirs),
    }
    aiming = np.array([aims_at_lower_risk(result) for result in results.values()])
    for figure, gain in gains.items():
        table[figure] = [result.figures[figure] for result in results.values()]
        table[f"benchmark_{figure}"] = levels[figure]
        table[f"{figure}_p"] = math.nan
        if bootstrap and results:
            # Calm and wild spells last for months, and short blocks would take one for a lasting difference.
            spell = max(bootstrap.block, min(len(gain) // _SPELLS, round(benchmark.periods_per_year)))
            test = bootstrap.in_blocks_of(spell) if figure == "volatility" else bootstrap
            p_values = test.luck(gain)[1]
            if aiming.any():
                p_values[aiming] = test.luck(gain[:, aiming])[1]
            table[f"{figure}_p"] = p_values
    return table


def on_risk(row: Mapping[str, float], subject: str, significance: float, tried: int) -> str:
    """The verdict on a row of `risk_table`."""
    volatility, their_volatility = row["volatility"], row["benchmark_volatility"]
    sharpe, their_sharpe = row["sharpe"], row["benchmark_sharpe"]
    if math.isnan(volatility):
        return ""
    sentences = [f"{subject} had a volatility of {volatility:.1%} a year, against {their_volatility:.1%}."]
    if volatility < their_volatility - ROUNDING:
        sentences.append(wording.on_luck(row["volatility_p"], significance, tried, "strategies", "The cut"))
    if not math.isnan(sharpe - their_sharpe):
        sentences.append(
            f"Its Sharpe ratio, or return for its risk, was {sharpe:.2f} against {their_sharpe:.2f}."
        )
    if sharpe > their_sharpe + ROUNDING:
        sentences.append(wording.on_luck(row["sharpe_p"], significance, tried, "strategies", "That gain"))
    return wording.paragraph(*sentences)


def _sharpe_terms(returns: Floats) -> Floats:
    """Terms whose mean is the Sharpe ratio, and varies as it does: the delta method of Ledoit and Wolf (2008)."""
    mean, spread = returns.mean(axis=0), _spread(returns)
    scores, sharpe = (returns - mean) / spread, mean / spread
    return np.asarray(sharpe + scores - sharpe / 2 * (np.square(scores) - 1))


def _spread(returns: Floats, ddof: int = 0) -> Floats:
    spread = np.sqrt(np.square(returns - returns.mean(axis=0)).sum(axis=0) / (len(returns) - ddof))
    return np.where(spread > ROUNDING, spread, np.nan)
