import shutil
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import driftwise as dw
from driftwise import progress, sources
from driftwise.analysis.sweeping import store

GRID = {"window": "2:41"}


def prices():
    steps = np.random.default_rng(0).normal(0, 0.01, (60, 3))
    return pd.DataFrame(
        100 * np.exp(steps.cumsum(axis=0)), pd.bdate_range("2024-01-01", periods=60), list("ABC")
    )


def test_an_interrupted_sweep_resumes(tmp_path):
    done = []

    def interrupt(runs):
        done.append(runs)
        if sum(done) > 1:
            raise KeyboardInterrupt

    with progress.listening(lambda *_: nullcontext(interrupt)), pytest.raises(KeyboardInterrupt):
        dw.sweep("olmar", prices(), GRID, store=tmp_path, jobs=1)
    resumed, fresh = (dw.sweep("olmar", prices(), GRID, store=where, jobs=1) for where in (tmp_path, False))
    assert 1 < resumed.resumed == sum(done) < 40
    pd.testing.assert_frame_equal(resumed, fresh, check_exact=True)
    assert resumed.verdict == fresh.verdict


def test_a_kill_in_the_middle_of_a_write_loses_only_that_write(tmp_path):
    first = dw.sweep("olmar", prices(), GRID, store=tmp_path, jobs=1)
    half_written = (
        "import os, sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute('PRAGMA cache_size = 1');"
        "db.execute('UPDATE runs SET figures = zeroblob(100000)'); os._exit(9)"
    )
    size = (tmp_path / "sweeps.sqlite").stat().st_size
    subprocess.run([sys.executable, "-c", half_written, tmp_path / "sweeps.sqlite"], timeout=60)
    assert (tmp_path / "sweeps.sqlite").stat().st_size > size
    again = dw.sweep("olmar", prices(), GRID, store=tmp_path, jobs=1)
    assert again.resumed == 40
    pd.testing.assert_frame_equal(again, first, check_exact=True)


def test_nothing_stale_is_served(tmp_path, monkeypatch):
    def resumed(data, spec="olmar", **options):
        return dw.sweep(spec, data, store=tmp_path, jobs=1, **options).resumed

    edited = prices()
    edited.iloc[30, 1] *= 1.000001
    assert [resumed(prices()), resumed(prices())] == [0, 1]
    assert resumed(edited) == 0
    assert resumed(prices().set_axis(list("CBA"), axis=1)) == 0
    assert resumed(prices().set_axis(pd.date_range("2024-01-07", periods=60, freq="W"))) == 0
    assert resumed(prices(), "olmar:epsilon=10.000001") == 0
    for options in (
        {"fee": 1e-9},
        {"lag": 1},
        {"asset_fees": "A=0.01"},
        {"start": "2024-02"},
        {"end": "2024-02"},
    ):
        assert resumed(prices(), **options) == 0
    monkeypatch.setattr(store, "code_digest", lambda: "another release")
    assert resumed(prices()) == 0


def test_the_code_digest_follows_the_sources(tmp_path, monkeypatch):
    package = shutil.copytree(Path(dw.__file__).parent, tmp_path / "driftwise")
    monkeypatch.setattr(sources, "_ROOT", tmp_path)
    monkeypatch.setattr(sources, "_read", sources._read.__wrapped__)
    monkeypatch.setattr(store, "source_digest", sources.source_digest.__wrapped__)
    digests = [store.code_digest.__wrapped__()]
    for module in ("cli/app.py", "engine/ledger.py"):
        (package / module).write_text((package / module).read_text("utf-8") + "changed = True\n", "utf-8")
        digests.append(store.code_digest.__wrapped__())
    assert digests[0] == digests[1] != digests[2]


def test_a_users_own_code_is_never_served_from_the_store(tmp_path):
    class Mine(dw.CRP):
        name = "crp"

        def init(self, assets):
            return dw.CRP(weights={"A": 1}).init(assets)

    for _ in range(2):
        table = dw.sweep([Mine(), "crp"], prices(), store=tmp_path, jobs=1)
    assert table.resumed == 1
    assert table["wealth"].tolist() == [
        dw.backtest(spec, prices()).wealth for spec in ("crp:weights=A:1", "crp")
    ]
    assert store.is_built_in(dw.Mix(of=[dw.CRP(), dw.BAH()]))


def test_a_damaged_store_is_only_a_warning(tmp_path, caplog):
    (tmp_path / "sweeps.sqlite").write_text("not a database " * 100)
    assert dw.sweep("crp", prices(), store=tmp_path)["wealth"][0] == dw.backtest("crp", prices()).wealth
    assert "Cannot keep runs" in caplog.text


def test_the_cache_is_the_default_and_forgets_old_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(store.platformdirs, "user_cache_path", lambda name: tmp_path)
    assert [dw.sweep("crp", prices()).resumed for _ in range(2)] == [0, 1]
    monkeypatch.setattr(store, "DAYS_KEPT", -1)
    assert [dw.sweep("crp", prices(), store=where).resumed for where in (tmp_path, True)] == [1, 0]
