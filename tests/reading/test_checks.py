import logging

import numpy as np
import pandas as pd
import pytest

import driftwise as dw
from driftwise.cli.inputs import read_market
from driftwise.reading.options import ReadOptions


@pytest.fixture
def walk():
    steps = np.random.default_rng(3).normal(0, 0.01, (300, 4))
    return pd.DataFrame(
        50 * np.exp(steps.cumsum(axis=0)), pd.bdate_range("2022-01-03", periods=300), list("ABCD")
    )


def test_a_clean_market_has_no_findings(walk):
    assert dw.load(walk).findings == ()


def test_planted_faults_are_found_once_each(walk):
    walk.iloc[100:, 0] /= 4
    walk.iloc[98:100, 0] = np.nan
    walk.iloc[150, 1] *= 10
    walk.iloc[200:215, 2] = walk.iloc[199, 2]
    walk.iloc[250:, 3] *= 0.4
    findings = dw.load(walk, splits="real").findings
    days = walk.index
    assert [(found.kind, found.asset, found.date) for found in findings] == [
        ("spike", "B", days[150]),
        ("split", "A", days[100]),
        ("jump", "D", days[250]),
        ("stale", "C", days[200]),
    ]
    assert "on 2022-05-23, which may be an unadjusted 4-for-1 split" in findings[1].message
    assert "15 periods" in findings[3].message


def test_the_command_line_shows_them(walk, save, caplog):
    walk.iloc[100:] *= 10
    with caplog.at_level(logging.INFO, "driftwise"):
        read_market(str(save(walk.to_csv())), ReadOptions(splits="real"))
    assert caplog.messages[0].startswith("Read prices.csv: wide table, prices of 4 assets, 299 periods")
    assert sum("1-for-10 split" in message for message in caplog.messages) == 3
    assert "1 more" in caplog.messages[-1]
