import json
import logging
import multiprocessing
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import BrokenExecutor
from contextlib import nullcontext

import loky
import pandas as pd
import pytest

import driftwise as dw
from driftwise import progress
from driftwise.analysis.sweeping import helper, local

GRID = {"window": "1:40", "epsilon": "2:9"}
OPTIONS = {"fees": [0, 0.001], "store": False}


@pytest.fixture(scope="module")
def on_one_core():
    return dw.sweep("olmar", ["djia", "msci"], GRID, jobs=1, **OPTIONS)


def assert_identical(table, expected):
    pd.testing.assert_frame_equal(pd.DataFrame(table), pd.DataFrame(expected), check_exact=True)


def witness(folder, fatal=False):
    """A strategy, defined as in a notebook, that holds this process back until a helper has run one too."""
    parent = os.getpid()

    class Witness(dw.Strategy):
        window: int = 2

        def init(self, assets):
            deadline = time.monotonic() + 60
            if os.getpid() != parent:
                (folder / "helped").touch()
                if fatal:
                    os._exit(1)
            while not (folder / "helped").exists() and time.monotonic() < deadline:
                time.sleep(0.02)
            return dw.CRP().init(assets)

        step = staticmethod(dw.CRP.step)

    return Witness()


def test_two_cores_give_what_one_does(on_one_core, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(local, "SECONDS_ALONE", 0)
    table = dw.sweep([witness(tmp_path), "olmar"], ["djia", "msci"], GRID, jobs=2, **OPTIONS)
    assert (tmp_path / "helped").exists()
    assert "one process fewer" not in caplog.text
    ours = table[table["strategy"] == "olmar"].reset_index(drop=True)
    assert_identical(ours.astype(on_one_core.dtypes), on_one_core)


def test_judging_on_two_threads_gives_what_one_does(on_one_core):
    table = dw.sweep("olmar", ["djia", "msci"], GRID, jobs=2, **OPTIONS)
    assert_identical(table.winners, on_one_core.winners)


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_a_helper_that_is_still_starting_does_not_hear_ctrl_c():
    script = (
        "import loky, os, signal; from driftwise.analysis.sweeping import helper; helper.block_interrupts();"
        "pool = loky.ProcessPoolExecutor(1); answer = pool.submit(abs, -1);"
        "os.kill(*pool._processes, signal.SIGINT); print(answer.result()); pool.shutdown()"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.stderr) == ("1\n", "")


def test_the_sweep_outlives_a_helper(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(local, "SECONDS_ALONE", 0)
    table = dw.sweep(witness(tmp_path, fatal=True), "djia", {"window": "1:6"}, jobs=2, store=False)
    assert table["wealth"].tolist() == [dw.backtest("crp", "djia").wealth] * 6
    assert "one process fewer" in caplog.text


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two workers, each a process of its own, all on loopback."""
    distributed = pytest.importorskip("distributed")
    file = tmp_path / "scheduler.json"
    common = [
        "--scheduler-file",
        file,
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    worker = ["worker", "--no-nanny", "--nthreads", "1", "--local-directory", tmp_path]
    processes = [
        subprocess.Popen([sys.executable, "-m", "dask", *role, *common], stderr=subprocess.DEVNULL)
        for role in (["scheduler", "--port", "0"], worker, worker)
    ]
    try:
        deadline = time.monotonic() + 60
        while not (file.exists() and file.read_text().rstrip().endswith("}")):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        with distributed.Client(json.loads(file.read_text())["address"], timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
            yield client, processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_dask_gives_the_same_even_if_a_worker_is_killed(on_one_core, cluster):
    client, (_, first, _) = cluster
    table = dw.sweep("olmar", ["djia", "msci"], GRID, scheduler=client.scheduler.address, **OPTIONS)
    assert_identical(table, on_one_core)
    assert_identical(table.winners, on_one_core.winners)
    executed = client.run(lambda dask_worker: dask_worker.state.executed_count).values()
    assert min(executed) > 0
    assert sum(executed) < len(table) / 5

    done = []

    def kill_midway(runs):
        done.append(runs)
        if sum(done) > 50:
            first.kill()

    with progress.listening(lambda *_: nullcontext(kill_midway)):
        table = dw.sweep("olmar", ["djia", "msci"], GRID, scheduler=client, **OPTIONS)
    assert len(client.nthreads()) == 1
    assert_identical(table, on_one_core)
    (plugins,) = client.run(lambda dask_worker: list(dask_worker.plugins)).values()
    assert not any(name.startswith("driftwise") for name in plugins)


def test_a_lost_scheduler_gets_one_message(cluster):
    client, (scheduler, *_) = cluster
    address, logger, records = client.scheduler.address, logging.getLogger("distributed.client"), []
    client.close()
    handler = logging.Handler()
    handler.emit = records.append
    logger.addHandler(handler)
    try:
        with (
            progress.listening(lambda *_: nullcontext(lambda runs: scheduler.kill())),
            pytest.raises(dw.DriftwiseError, match="scheduler was lost"),
        ):
            dw.sweep("olmar", ["djia", "msci"], GRID, scheduler=address, **OPTIONS)
    finally:
        logger.removeHandler(handler)
    assert not any(record.exc_info for record in records)


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("driftwise.analysis.sweeping.cluster.SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(dw.InputError, match="No Dask scheduler answers"):
            dw.sweep("crp", "djia", scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}", store=False)


def test_a_helper_ends_when_its_parents_pipe_closes():
    theirs, ours = multiprocessing.Pipe(duplex=False)
    pool = loky.ProcessPoolExecutor(1, initializer=helper.start, initargs=(theirs,))
    assert pool.submit(abs, -1).result() == 1
    waiting = pool.submit(time.sleep, 50)
    ours.close()  # as every system does when a process dies
    with pytest.raises(BrokenExecutor):
        waiting.result()
