"""An optimiser's domain and trials as values that JSON can hold."""

from ast import literal_eval
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from driftwise.bayesopt.search import Domain
from driftwise.bayesopt.spaces import Choice, Integer, Range, Real, Space
from driftwise.bayesopt.trials import Trial
from driftwise.domains import Box, Simplex
from driftwise.errors import InputError

FORMAT = 1


def describe_domain(domain: Domain) -> dict[str, Any]:
    if isinstance(domain, Space):
        return {"ranges": {name: _describe_range(name, each) for name, each in domain.ranges.items()}}
    if isinstance(domain, Box):
        return {"low": domain.low.tolist(), "high": domain.high.tolist()}
    return {"dimensions": int(domain.dimensions)}


def build_domain(described: dict[str, Any]) -> dict[str, Range] | Box | Simplex:
    if "ranges" in described:
        return {name: _build_range(**each) for name, each in described["ranges"].items()}
    return Box(**described) if "low" in described else Simplex(**described)


def describe_trial(trial: Trial) -> dict[str, Any]:
    return {
        "units": trial.units.tolist(),
        "time": trial.time.isoformat() if isinstance(trial.time, pd.Timestamp) else trial.time,
        "asked": trial.asked,
        "status": trial.status,
        "value": trial.value if trial.status == "done" else None,
        "shock": trial.shock,
        "optimum": None if trial.optimum is None else trial.optimum.tolist(),
    }


def build_trial(described: dict[str, Any]) -> Trial:
    time, status, optimum = described["time"], described["status"], described["optimum"]
    return Trial(
        units=np.array(described["units"], dtype=float),
        time=pd.Timestamp(time).as_unit("ns") if isinstance(time, str) else time,
        asked=described["asked"],
        status=status,
        value=float(described["value"]) if status == "done" else np.nan,
        shock=described["shock"],
        optimum=None if optimum is None else np.array(optimum, dtype=float),
    )


def _describe_range(name: str, given: Range) -> dict[str, Any]:
    if not isinstance(given, Choice):
        return {"kind": "integer" if isinstance(given, Integer) else "real"} | asdict(given)
    try:
        literal_eval(repr(given.values))
    except (ValueError, SyntaxError):
        raise InputError(
            f"To be saved, the choices of {name} must be text, numbers, None or tuples of those; got {given.values}."
        ) from None
    return {"kind": "choice", "values": repr(given.values)}


def _build_range(kind: str, **details: Any) -> Range:
    if kind == "choice":
        return Choice(literal_eval(details["values"]))
    return {"real": Real, "integer": Integer}[kind](**details)
