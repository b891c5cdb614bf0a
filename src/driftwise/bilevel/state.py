"""An optimiser's state, and its saved form."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from driftwise.arrays import Floats
from driftwise.bilevel.history import RoundLog
from driftwise.bilevel.problem import Problem
from driftwise.bilevel.solvers import Array
from driftwise.errors import StateError


class OptimizerState(NamedTuple):
    """Replaced whole at the end of a round, so that a round which fails changes nothing."""

    rounds: int
    params: Array | None
    hyper: Floats
    memory: Any
    moments: Floats
    true_gradients: Floats
    regret: Floats
    carried: dict[str, Array]


def saved(state: OptimizerState, history: RoundLog, problem: Problem) -> dict[str, Any]:
    def portable(value: Any) -> Any:
        return problem.for_saving(value) if isinstance(value, np.ndarray) else problem.keep(value)

    fields: dict[str, Any] = state._asdict() | {
        "history": history.rows(state.rounds),
        "buffers": problem.buffers(),
    }
    carried = {name: portable(value) for name, value in fields.pop("carried").items()}
    return {name: portable(value) for name, value in fields.items()} | {"carried": carried}


def upgraded(fields: Mapping[str, Any]) -> dict[str, Any]:
    """A saved state in today's form. Version 0.1.0 ran with the papers' settings, which carry nothing."""
    fields = {"paper": True, "carried": {}, **fields}
    if missing := [
        name for name in (*OptimizerState._fields, "history", "buffers", "parts") if name not in fields
    ]:
        raise StateError(f"This is not an optimiser's state_dict(): it lacks {', '.join(missing)}.")
    return fields | {"parts": re.sub(r"(decay=\d)\)", r"\1.0)", fields["parts"])}


def restored(
    fields: Mapping[str, Any], like: OptimizerState, history: RoundLog, problem: Problem, parts: str
) -> OptimizerState:
    """The state that `saved` gave, once it is known to fit. Refills `history`."""
    if fields["parts"] != parts:
        raise StateError(f"The state was saved by an optimiser with {fields['parts']}; this has {parts}.")

    def fitting(name: str, shape: tuple[int, ...]) -> Floats:
        array = np.array(problem.to_numpy(fields[name]), order="C")
        if array.shape != shape:
            raise StateError(
                f"The saved {name} has shape {array.shape}, not {shape}. "
                "Build the optimiser with the arguments of the one that was saved."
            )
        return array

    rounds, params = int(fields["rounds"]), fields["params"]
    values: dict[str, Any] = {
        name: fitting(name, value.shape) if isinstance(value, np.ndarray) else problem.keep(fields[name])
        for name, value in like._asdict().items()
        if name not in ("rounds", "params", "carried")
    }
    carried = {name: problem.like_params(value) for name, value in fields["carried"].items()}
    state = OptimizerState(
        rounds, None if params is None else problem.as_params(params), **values, carried=carried
    )
    rows = fitting("history", history.shape(rounds))
    problem.restore_buffers(fields["buffers"])
    history.restore(rounds, rows)
    return state
