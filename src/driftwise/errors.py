"""The errors that driftwise raises on purpose. The CLI prints their message and exits with 2."""

from collections.abc import Iterable
from difflib import get_close_matches


class DriftwiseError(Exception):
    """Base of every error whose message is written for the user."""


class InputError(DriftwiseError, ValueError):
    """An argument or option is unknown or out of range."""


class DataError(InputError):
    """A table of prices or events cannot be used as it is."""


class StrategyError(DriftwiseError):
    """A strategy broke its contract, for example with weights that are not a portfolio."""


class SolverError(DriftwiseError, ArithmeticError):
    """A numerical method failed on valid input."""


class StateError(DriftwiseError):
    """Saved state is missing, damaged, locked or from a newer release."""


class MissingExtraError(DriftwiseError, ImportError):
    """A feature needs an optional dependency."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(f"{feature} needs the '{extra}' extra. In a clone, run: pip install '.[{extra}]'")


def unknown_choice(what: str, given: object, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among the choices, with the nearest one suggested."""
    names = list(choices)
    nearest = get_close_matches(str(given), names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listed = ", ".join(names[:40]) + (f" and {len(names) - 40} more" if len(names) > 40 else "")
    return InputError(f"Unknown {what} {given!r}.{hint} Valid choices: {listed or 'none'}.")
