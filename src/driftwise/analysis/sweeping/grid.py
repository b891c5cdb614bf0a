"""Reading the values of a grid, by each parameter's own declaration."""

from collections.abc import Iterable, Mapping
from decimal import Decimal, InvalidOperation
from itertools import islice
from typing import Any

from driftwise.errors import InputError
from driftwise.parameters import Parameter
from driftwise.strategies import split_outside_brackets

MOST_RUNS = 250_000  # each keeps about 3 kB


def too_many(what: str) -> InputError:
    return InputError(
        f"{what} makes more than {MOST_RUNS:,} runs, the most in one sweep. Use a coarser grid."
    )


def read_values(key: str, given: Any, declared: Parameter) -> list[Any]:
    """The distinct values in `given`: one value, an iterable, or text such as "2,5", "2:30", "0:1:0.25" or "all".

    They have the declared type, but their range is not checked: a run that breaks it fails alone.
    """
    if isinstance(given, str):
        parts = split_outside_brackets(given, ",")
        given = (value for part in parts for value in _expand(key, part, declared))
    elif isinstance(given, Mapping) or not isinstance(given, Iterable):
        given = [given]
    values = list(islice(given, MOST_RUNS + 1))
    if len(values) > MOST_RUNS:
        raise too_many(f"The grid of {key}")
    if not values:
        raise InputError(f"The grid of {key} is empty. Write {key}=1,2,5 or {key}=2:30.")
    typed = Parameter(declared.default, kind=declared.kind, read=declared.read)
    return list({repr(value): value for value in (typed.checked(each, key) for each in values)}.values())


def _expand(key: str, text: str, declared: Parameter) -> Iterable[Any]:
    if text.lower() == "all" and text.lower() not in declared.choices:
        if declared.kind is not bool and not declared.choices:
            raise InputError(
                f"{key} has no list of choices, so name its values, as {key}=1,2,5 or {key}=2:30."
            )
        return declared.choices or (False, True)
    try:
        numbers = [Decimal(part) for part in text.split(":")]  # so that 0.1:0.3:0.1 ends at exactly 0.3
    except InvalidOperation:
        return [text]
    if len(numbers) == 1:
        return [text]
    first, last, step = (*numbers, Decimal(1))[:3]
    bounded = all(number.is_finite() and abs(number.adjusted()) < 300 for number in numbers)
    if len(numbers) > 3 or not bounded or step <= 0 or first > last:
        raise InputError(
            f"Cannot read the range {key}={text}. Write LOW:HIGH or LOW:HIGH:STEP, with a step above 0."
        )
    steps = (last - first) / step
    if steps >= MOST_RUNS:
        raise too_many(f"{key}={text}")
    if len(numbers) == 2 and steps != int(steps):
        raise InputError(
            f"Steps of 1 do not lead from {first} to {last}. Give the step, as {key}={text}:STEP."
        )
    return (f"{(first + index * step).normalize():f}" for index in range(int(steps) + 1))
