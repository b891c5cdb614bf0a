import os
import subprocess
import sys

import pandas as pd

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


def test_a_task_with_no_total_is_shown_at_once_even_inside_another(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    bars = ProgressBars()
    with bars("Outer", 10), bars("Inner", 10), bars("Compiling", None):
        shown = capsys.readouterr().err
    assert "Compiling" in shown
    assert "Inner" not in shown
