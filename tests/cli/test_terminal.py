import os
import subprocess
import sys
from xml.etree import ElementTree

import pandas as pd
import pytest

import driftwise as dw
from driftwise.cli.app import main
from driftwise.cli.bars import ProgressBars
from driftwise.cli.output import InertStream, print_table


def test_greek_reaches_a_file_whatever_the_code_page():
    command = [sys.executable, "-m", "driftwise", "list", "abo"]
    done = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert done.returncode == 0
    assert "ν" in done.stdout.decode()


def test_escape_codes_in_names_are_spelt_out(tmp_path, capsys):
    path = tmp_path / "prices.parquet"
    pd.DataFrame({"A\x1b[2J": [10.0, 11.0, 12.0] * 10, "B": [20.0, 21.0] * 15}).to_parquet(path)
    assert main(["backtest", str(path), "-s", "crp"]) == 0
    assert main(["backtest", str(path), "-s", "crp", "--asset-fees", "C=0.1"]) == 2
    print("headline\x1b]0;title\x07\rover", file=InertStream(sys.stdout))
    print_table(["\x9b1m"], [["\x1b[31m"]], "\x1b[1m")
    out, err = capsys.readouterr()
    assert r"A\x1b[2J" in out
    assert not set("\x1b\x07\r\x9b") & set(out + err)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_file_names_may_hold_any_bytes(tmp_path, capsys):
    folder = tmp_path / os.fsdecode(b"b\xf6rse")
    folder.mkdir()
    for name in (b"Nestl\xe9.csv", b"B.csv"):
        closes = pd.Series([10.0, 11.0, 12.0] * 10, pd.bdate_range("2020", periods=30, name="date"))
        closes.rename("close").to_csv(folder / os.fsdecode(name))
    assert main(["compare", str(folder), "djia", "-s", "crp"]) == 0
    assert main(["backtest", str(folder), "-s", "crp"]) == 0
    assert r"Nestl\udce9" in capsys.readouterr().out


def test_escape_codes_are_spelt_out_in_a_figure(tmp_path):
    prices = pd.DataFrame({"A": [10.0, 11.0, 12.0] * 10, "B": [20.0, 21.0] * 15})
    figure = dw.backtest("crp", prices).plot().update_layout(title="A\x1b[2J")
    ElementTree.parse(dw.write_figure(figure, tmp_path / "figure.svg"))
    assert r"A\x1b[2J" in (tmp_path / "figure.svg").read_text("utf-8")


def test_escape_codes_are_spelt_out_in_a_traceback(tmp_path):
    (tmp_path / "own.py").write_text(
        "import driftwise as dw\n"
        "class Own(dw.Strategy):\n"
        " def init(self, assets): raise ValueError(chr(27))\n"
        " def step(self, state, period): pass\n"
    )
    command = [sys.executable, "-m", "driftwise", "backtest", "djia", "-s", f"{tmp_path}/own.py:Own"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.endswith("ValueError: \\x1b\n")


def test_a_task_with_no_total_is_shown_at_once_even_inside_another(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    bars = ProgressBars()
    with bars("Outer", 10), bars("Inner", 10), bars("Compiling", None):
        shown = capsys.readouterr().err
    assert "Compiling" in shown
    assert "Inner" not in shown
