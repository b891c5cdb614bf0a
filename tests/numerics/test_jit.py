import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import numba
import numpy as np
import pytest

import driftwise
from driftwise.numerics import code_cache
from driftwise.numerics.jit import deferred, kernel
from driftwise.numerics.simplex import normalise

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


TOTAL = """
import numpy as np
from driftwise.numerics.simplex import total
print(total(np.arange(100.0)))
"""


def cached_files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_damaged_files_are_compiled_again_and_unused_ones_deleted(tmp_path):
    assert run(TOTAL, NUMBA_CACHE_DIR=str(tmp_path)) == "4950.0"
    first, second = cached_files(tmp_path)
    first.write_bytes(b"")
    second.write_bytes(second.read_bytes()[:-40] + bytes(40))
    unused = first.with_name("unused")
    unused.touch()
    os.utime(unused, (0, 0))
    assert run(TOTAL, NUMBA_CACHE_DIR=str(tmp_path)) == "4950.0"
    assert set(cached_files(tmp_path)) == {first, second}
    assert first.stat().st_size > 0


def test_a_file_under_another_name_is_not_served(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    code_cache.save("sum", 1)
    code_cache.save("product", 2)
    shutil.copy(*cached_files(tmp_path))
    assert (code_cache.load("sum"), code_cache.load("product")) in [(1, None), (None, 2)]


def test_a_cache_that_cannot_be_looked_into_only_warns(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    denied = Mock(side_effect=PermissionError(errno.EACCES, "Permission denied"))
    with monkeypatch.context() as patch:  # permissions would not bind root
        patch.setattr(Path, "stat", denied)
        patch.setattr(Path, "mkdir", denied)
        code_cache.save("sum", 1)
    assert "Cannot write" in caplog.text


def test_bounds_checks_are_not_served_unchecked_code(tmp_path):
    code = """
import numpy as np
from driftwise.numerics.simplex import dot
try:
    print(dot(np.ones(4), np.ones(8)[:3]))
except IndexError:
    print("caught")
"""
    answers = [run(code, NUMBA_CACHE_DIR=str(tmp_path), NUMBA_BOUNDSCHECK=checked) for checked in "01"]
    assert answers == ["4.0", "caught"]


def test_other_numba_code_compiles_and_can_call_ours():
    for spec in ("bah", "tco", "eg"):  # which leave optimised copies of `normalise` in the process
        driftwise.backtest(spec, "djia", lag=1)
    scope = {"normalise": normalise}
    exec("def scaled(x):\n normalise(x)\n return x", scope)
    assert scope["scaled"].__module__ is None
    assert numba.njit(scope["scaled"])(np.array([1.0, 3.0])).tolist() == [0.25, 0.75]


@deferred
def never_compiles(x) -> float:
    return object()


@kernel
def seldom(x):
    return never_compiles(x) if x < 0 else x


def test_a_deferred_function_is_compiled_only_when_reached_and_its_error_reaches_the_caller():
    assert seldom(2.0) == 2.0
    with pytest.raises(numba.TypingError, match="object"):
        seldom(-2.0)


def test_a_seed_gives_the_same_bits_on_another_processor():
    code = """
import driftwise as dw
print(dw.backtest("abo:first=mixed,response=log", "djia", end=120).trader.state.hyper.tolist())
market = dw.load("djia")
model = dw.RiskModel(market.assets)
model.update(market.moves[1:] - 1)
print(model.specific.tolist())
print(dw.backtest("crp", market, fee=0.001).record.charge_table.tolist())
"""
    without_fma = "glibc.cpu.hwcaps=-FMA,-AVX2"  # changes the system's exp and log
    assert run(code) == run(code, NUMBA_CPU_NAME="generic", GLIBC_TUNABLES=without_fma)


def test_a_square_is_a_product_of_the_same_type_and_other_powers_stay():
    @kernel
    def squares(x, n):
        return x**2, n**2, n**2.0

    assert repr(squares(1.5, 3)) == "(2.25, 9, 9.0)"
    (_, part), *_ = squares._parts.values()
    assert "int_power" not in str(part._final_module)
    assert kernel(lambda x, n: x**3 + 2**n)(1.5, 3) == 11.375
