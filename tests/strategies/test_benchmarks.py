import pytest

import driftwise as dw

# Final wealth of bah, crp and best from the OLPS toolbox in Octave.
REFERENCE = {
    "djia": (0.764361032318, 0.812726066459, 1.18836045056),
    "msci": (0.90635246269, 0.926836365956, 1.50402252615),
    "nyse-n": (18.0565479821, 31.5517059977, 83.506698304),
    "nyse-o": (14.4973082771, 27.0752463446, 54.1403643616),
    "sp500": (1.34164386564, 1.64871373863, 3.77918186942),
    "tse": (1.61291770885, 1.59522518861, 6.27922013329),
}


@pytest.mark.parametrize("dataset", REFERENCE)
def test_benchmarks_match_the_toolbox(dataset):
    wealths = [dw.backtest(name, dataset).wealth for name in ("bah", "crp", "best")]
    assert wealths == pytest.approx(REFERENCE[dataset], rel=1e-8)


def test_hindsight_covers_only_the_traded_range():
    market = dw.load("djia")
    assert dw.backtest("best", market, start=300).wealth == pytest.approx(
        market.relatives.loc[300:].prod().max()
    )
