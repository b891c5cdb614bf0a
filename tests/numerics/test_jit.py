import os
import shutil
import subprocess
import sys
from pathlib import Path

import driftwise

COUNT_COMPILES = """
from numba.core import event
import driftwise as dw
with event.install_recorder("numba:run_pass") as recorder:
    dw.backtest("abo", "djia", end=20).next_weights
print(len(recorder.buffer))
"""


def run(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_a_second_process_compiles_nothing():
    assert driftwise.backtest("abo", "djia", end=20).next_weights.sum() == 1
    assert run(COUNT_COMPILES) == "0"


def test_a_change_in_another_file_is_not_served_from_the_cache(tmp_path):
    package = shutil.copytree(Path(driftwise.__file__).parent, tmp_path / "driftwise")
    header = "from driftwise.numerics.jit import compiled\n"
    (package / "caller.py").write_text(
        f"{header}from driftwise.callee import g\n@compiled\ndef f():\n return g()\n"
    )
    for answer in ("1", "22"):
        (package / "callee.py").write_text(f"{header}@compiled\ndef g():\n return {answer}\n")
        code = "from driftwise.caller import f; print(f())"
        assert run(code, PYTHONPATH=str(tmp_path), NUMBA_CACHE_DIR=str(tmp_path / "cache")) == answer
