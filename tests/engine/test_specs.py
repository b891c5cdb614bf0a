import pickle

import pytest

import driftwise as dw
from driftwise.strategies import all_names, as_strategy


@pytest.mark.parametrize(
    "strategy",
    [
        *map(as_strategy, all_names()),
        dw.ABO(seed=3, noise=False, prior_width=2, response="log"),
        dw.CRP(weights={"BRK,B (new)": 1e30, "a+b=c:d": 0.1}),
        dw.Tuned(dw.ABO(seed=1, q=2), {"prior_width": (0.1, 3), "q": (1, 9)}),
    ],
    ids=lambda strategy: strategy.spec,
)
def test_a_spec_names_its_strategy_exactly(strategy):
    assert as_strategy(strategy.spec) == strategy == pickle.loads(pickle.dumps(strategy))


def test_specs_may_be_typed_loosely():
    assert as_strategy(" ABO: Seed = 1, response=LOG, q=3.0") == dw.ABO(seed=1, response="log", q=3)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("abbo", "Did you mean 'abo'.*bah"),
        ("abo:sed=1", "Did you mean 'seed'.*window"),
        ("abo:q=0", "q must be a whole number, at least 1"),
        ("abo:q=2.5", "whole number"),
        ("abo:prior_width=nan", "a number, at least 0.01"),
        ("abo:response=raw", "one of net, log, gross, excess"),
        ("abo:seed", "key=value"),
        ("abo:q=1,q=2", "each key once"),
        ("bah:window=3", "Valid choices: none"),
        ("crp:weights=0.5", "name their assets"),
        ("tuned:space=windw:2:9", "Did you mean 'window'"),
        ("tuned:space=window:9:2", "must rise"),
        ("tuned:strategy=best", "hindsight"),
    ],
)
def test_a_bad_spec_gets_the_valid_choices(spec, message):
    with pytest.raises(dw.InputError, match=message):
        as_strategy(spec)
