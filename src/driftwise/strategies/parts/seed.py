"""Tells a seed that the user chose from the default, which is the same number."""

from enum import IntEnum

from driftwise.engine.strategy import Strategy
from driftwise.parameters import parameters_of


class Seed(IntEnum):
    ANY = 0

    def __repr__(self) -> str:
        return str(self)


def is_random(strategy: Strategy) -> bool:
    return "seed" in parameters_of(type(strategy))


def is_unseeded(strategy: Strategy) -> bool:
    """Whether it takes a seed, and was given none."""
    return is_random(strategy) and vars(strategy)["seed"] is parameters_of(type(strategy))["seed"].default
