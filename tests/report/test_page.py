"""The report's file and its contents, without a browser."""

import html
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import driftwise as dw


def body(path):
    """The page without its scripts."""
    return re.sub("<script.*?</script>", "", path.read_text("utf-8").partition("</main>")[0], flags=re.DOTALL)


def code(path):
    return [html.unescape(each) for each in re.findall("<pre>(.*?)</pre>", body(path), re.DOTALL)]


def rerun(path, data=None):
    names = {"data": data}
    exec(code(path)[-1].replace("load(...", "load(data"), names)
    return names["result"]


@pytest.mark.parametrize(
    "command",
    [
        ["backtest", "-s", "olmar:window=3", "--fee", "0.001"],
        ["compare", "-s", "crp", "-s", "best"],
        ["sweep", "-s", "olmar", "--grid", "window=2:3", "--jobs", "1", "--no-store"],
        ["study", "--train", "20", "--rounds", "10", "--optimizers", "obbo"],
    ],
    ids=lambda command: command[0],
)
def test_each_command_writes_a_report_that_quotes_it(cli, prices, tmp_path, command):
    data, report, table = tmp_path / "Ann's $prices; 1.csv", tmp_path / "my report.html", prices(150)
    table.iloc[100:] *= 1.2
    table.to_csv(data)
    arguments = [command[0], str(data), *command[1:], "--report", str(report), "--json"]
    assert cli(*arguments).json()
    assert shlex.split(code(report)[0]) == ["driftwise", *arguments]
    assert dw.load(data).digest in body(report)

    before = data.read_bytes()
    for bad in (data, tmp_path / "missing" / "r.html"):
        refused = cli(*arguments[:-2], bad)
        assert (refused.status, refused.out) == (2, "")
        assert "name an .html file" in refused.err
    assert data.read_bytes() == before


def test_several_datasets_share_one_page_with_every_verdict_first(cli, tmp_path):
    done = cli("compare", "djia", "msci", "-s", "crp", "-s", "bah", "--report", tmp_path / "r.html", "--json")
    text = html.unescape(body(tmp_path / "r.html"))
    assert all(text.index(each["verdict"]) < text.index("<table>") for each in done.json()["evidence"])


def test_the_python_call_repeats_the_run(prices, tmp_path):
    path = tmp_path / "r.html"
    result = dw.backtest(
        "abo:seed=3", "djia", start=20, end=90, fee={"1": 0.01, "2": 0.0}, lag=1, interest=0.02
    )
    assert rerun(dw.write_report(result, path)).wealth == result.wealth

    comparison = dw.compare(["olmar:window=3", "bcrp"], prices(), start="1990-01-09", end="1990-02", band=0.1)
    assert list(rerun(dw.write_report(comparison, path), prices())["wealth"]) == list(comparison["wealth"])

    grid = {"window": "2:3", "lag": [0, 1]}
    sweep = dw.sweep(
        ["olmar:epsilon=3", "crp"], ["djia", "msci"], grid, start=9, end=600, jobs=1, store=False
    )
    source = code(dw.write_report(sweep, path))[-1].replace("folds=", "jobs=1, store=False, folds=")
    exec(source, names := {})
    assert names["result"].summary().equals(sweep.summary())


def test_the_hash_follows_the_numbers_alone(prices, tmp_path):
    table = prices()
    table.to_parquet(tmp_path / "p.parquet")
    assert dw.load(tmp_path / "p.parquet").digest == dw.load(table).digest
    changed = table.copy()
    changed.iloc[5, 1] *= 1 + 1e-12
    assert dw.load(changed).digest != dw.load(table).digest


def test_the_verdict_says_what_removes_a_lead(tmp_path):
    swings = np.array([[1.1, 1.0], [1 / 1.1, 1.0]] * 40)
    text = body(dw.write_report(dw.backtest("olmar:window=2", swings, kind="relatives"), tmp_path / "r.html"))
    late = dw.backtest("olmar:window=2", swings, kind="relatives", lag=1).wealth
    assert f"Traded one close later, it ends at {late:.3g} against" in text
    assert "Most of the lead does not outlast a delay." in text
    assert '"verdict significant"' not in text


def test_the_data_check_and_delistings_are_shown(prices, tmp_path):
    table = prices()
    table.iloc[30:, 0] /= 2
    table.iloc[20:, 1] = np.nan
    result = dw.backtest("crp", table, splits="real")
    text = html.unescape(body(dw.write_report(result, tmp_path / "r.html")))
    assert result.market.findings[0].message in text
    assert "<td>T1</td><td>no price</td>" in text


@pytest.mark.parametrize(("periods", "assets", "markets"), [(300, 500, 1), (25_000, 3, 1), (1500, 30, 6)])
def test_large_reports_stay_under_15_mb(prices, tmp_path, periods, assets, markets):
    specs = [f"olmar:window={window}" for window in range(2, 22)]
    comparison = dw.compare(specs, prices(periods, assets))
    path = dw.write_report([comparison] * markets, tmp_path / "r.html", reruns=0)
    assert path.stat().st_size < 15e6


def test_a_rerun_that_fails_is_named_and_the_rest_is_written(prices, tmp_path):
    class Named(dw.Strategy):
        def init(self, assets):
            return dw.State(weights=pd.Series({"T0": 0.5, "T1": 0.3, "T2": 0.2}))

        def step(self, state, period):
            assert not period.lag

    text = body(dw.write_report(dw.backtest(Named(), prices()), tmp_path / "r.html"))
    assert "named could not be run without its best asset" in text
    assert "named could not be run at lag 1: AssertionError" in text
    assert "Rerun it" in text


def test_the_python_call_keeps_how_the_data_was_read(cli, prices, tmp_path):
    table, path = prices(80, 4), tmp_path / "r.html"
    files = {name: tmp_path / f"{name}.csv" for name in ("prices", "score", "volume", "index")}
    table.to_csv(files["prices"], date_format="%d/%m/%Y")
    for name, frame in {"score": table, "volume": 1e5 * table, "index": table.mean(axis=1)}.items():
        frame.to_csv(files[name])
    options = [
        "--assets",
        "T3,T1",
        "--date-order",
        "dmy",
        "--signals",
        files["score"],
        "--volume",
        files["volume"],
    ]
    options += ["--impact", "1", "--benchmark", files["index"], "--end", "1990-03-10", "--report", path]
    expected = cli("backtest", files["prices"], "-s", "olmar", *options, "--json").json()
    result = rerun(path)
    assert (result.wealth, result.figures["alpha"]) == (expected["wealth"], expected["alpha"])
    assert result.market.digest in body(path)

    sliced = dw.backtest("up:samples=3,seed=0", dw.load("djia").rows(30, 90), benchmark="7")
    assert dw.evidence(rerun(dw.write_report(sliced, path))).verdict == dw.evidence(sliced).verdict


def test_the_python_call_names_the_file_of_a_users_strategy(tmp_path):
    file = tmp_path / "mine.py"
    file.write_text("import driftwise as dw\nclass Mine(dw.OLMAR):\n    pass\n")
    result = dw.backtest(f"{file}:Mine:window=3", "djia", end=30)
    assert rerun(dw.write_report(result, tmp_path / "r.html", reruns=0)).wealth == result.wealth


def test_a_page_follows_the_benchmark_and_shows_every_next_weight(prices, tmp_path):
    table = prices(60, 70)
    weights = pd.DataFrame([np.r_[-0.3, np.full(69, 0.01)]], table.index[-1:], table.columns)
    result = dw.backtest(dw.Targets(weights), table, short=True, benchmark="T5", capital=2000)
    text = body(dw.write_report(result, tmp_path / "r.html")).partition("Terms</h2>")[0]
    assert "buy-and-hold" not in text
    assert ">bah<" not in text
    assert "after the close of 1990-03-02" in text
    assert '<td>T0</td><td class="figure">-30.00%</td><td class="figure">-600</td>' in text
    assert text.count(">1.00%<") == 69


def test_a_sweeps_verdict_is_coloured_by_its_lead_out_of_sample(tmp_path):
    returns = np.random.default_rng(0).normal(0, 0.002, (600, 2))
    returns[:100, 0] += 0.01  # all of the edge lies before the first fold
    sweep = dw.sweep(["crp:weights=0:1", "crp:weights=1:1"], returns, kind="returns", jobs=1, store=False)
    assert sweep.winners["significant"][0]
    assert '"verdict significant"' not in body(dw.write_report(sweep, tmp_path / "r.html"))
    returns[100:, 0] += 0.01
    sweep = dw.sweep(["crp:weights=0:1", "crp:weights=1:1"], returns, kind="returns", jobs=1, store=False)
    assert '"verdict significant"' in body(dw.write_report(sweep, tmp_path / "r.html"))


def test_a_failed_write_leaves_the_old_report(prices, tmp_path, monkeypatch):
    path = tmp_path / "r.html"
    path.write_text("old")

    def fill_the_disk(self, text, **_):
        self.write_bytes(b"half")
        raise OSError("No space left")

    monkeypatch.setattr(Path, "write_text", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        dw.write_report(dw.backtest("bah", prices()), path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_other_things_are_refused(prices, tmp_path):
    with pytest.raises(dw.InputError, match="got a DataFrame"):
        dw.write_report(prices(), tmp_path / "r.html")
