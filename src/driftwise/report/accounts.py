"""What the command line and the page both say of a live account."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from driftwise.live.results import Performance


def real_return(real: "Performance") -> str:
    from driftwise.markets.calendar import date_text

    returns = real.returns
    benchmark = f" and the benchmark {returns['benchmark']:+.2%}" if "benchmark" in returns else ""
    return (
        f"Your money is worth {real.value:,.2f}. Since {date_text(real.paths.index[0])} it has made "
        f"{returns['real']:+.2%}, the model {returns['model']:+.2%}{benchmark}. Of the gap to the model, costs "
        f"are {real.costs:+.2%}, timing {real.timing:+.2%} and the rest {real.rest:+.2%}."
    )


def about_entry(entry: Mapping[Any, Any]) -> str:
    """A row of the journal, in a few words."""
    has: dict[str, Any] = {
        key: value
        for key, value in entry.items()
        if isinstance(value, list | dict | str) or (isinstance(value, int | float) and abs(value) > 0)
    }
    parts = [has.get("source"), *([] if "answers" in has else has.get("questions", [])[:3])]
    parts += [f"{asset}={answer}" for asset, answer in has.get("answers", {}).items()]
    parts += [f"{asset} split {ratio:g} for 1" for asset, ratio in has.get("splits", {}).items()]
    counts = {"new period(s)": has.get("new_periods"), "correction(s)": has.get("changes")}
    counts |= {"order(s)": len(has.get("orders", ())), "fill(s)": len(has.get("fills", ()))}
    parts += [f"{count} {noun}" for noun, count in counts.items() if count]
    parts += [f"{has['amount']:+,.2f}"] if "amount" in has else []
    return ", ".join(filter(None, parts))
